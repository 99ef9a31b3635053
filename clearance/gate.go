package clearance

import (
	"fmt"
	"slices"

	"quarantine.example/quarantine/clearance/words"
)

// Rule is one of the gate's rules. Each has a check in [Gate], and its reason in [Hold.Words].
type Rule string

// The gate's rules, in their documented order.
const (
	RuleWrite   Rule = "write"
	RuleURL     Rule = "url"
	RulePrivate Rule = "private"
	RuleHandle  Rule = "handle"
)

// Hold is one reason that a call waits for a person.
type Hold struct {
	Rule Rule `json:"rule"`
	// Subject is the origin for RuleURL (empty if it is ambiguous), the private
	// source for RulePrivate, and the parameter for RuleHandle.
	Subject string `json:"subject,omitzero"`
}

// Words says why h holds a call. A model reads it, so it names no origin or
// parameter: a stranger's text may have chosen those.
func (h Hold) Words() words.Phrase {
	switch h.Rule {
	case RuleWrite:
		return words.Of("it is not read-only")
	case RuleURL:
		return words.Of("it names a web address that no server showed")
	case RulePrivate:
		return words.Of("it could carry private data from %s", words.Name(h.Subject))
	case RuleHandle:
		return words.Of("it passes withheld text by handle")
	}
	return words.Of("the rule %s holds it", words.Name(h.Rule))
}

// Waived reports whether a standing grant lifts h from a call.
func (h Hold) Waived(context, server, tool string, granted func(Grant) bool) bool {
	return slices.ContainsFunc([]Answer{ForServer, Always}, func(answer Answer) bool {
		g, ok := answer.Grant(context, server, tool, h)
		return ok && granted(g)
	})
}

// Passed is a handle in a call's arguments.
type Passed struct {
	Parameter string
	Private   []string
}

// Action is a request that an agent wants to send, with all that the gate needs to know.
type Action struct {
	Context      string
	Marks        Marks
	Server       string
	Tool         string   // the tool's name, or for another request its method
	Calls        bool     // it calls a tool, which may write
	Carries      bool     // a model may have chosen its arguments
	ReadOnlyHint bool     // as pinned
	Unshown      []string // web addresses in its arguments that the context was not shown
	Handles      []Passed
}

// Writes reports whether a is a call to a tool that is not read-only.
func (p *Policy) Writes(a Action) bool {
	return a.Calls && !a.ReadOnlyHint && !listed(p.Servers[a.Server].ReadOnly, a.Tool)
}

// Decision is the gate's answer. The zero value holds the call.
type Decision struct {
	Allow  bool
	Holds  []Hold // what holds it
	Waived []Hold // what would have, but for a person's grant
}

// Gate decides whether a may be sent. granted reports whether a standing grant exists.
func Gate(p *Policy, a Action, granted func(Grant) bool) Decision {
	var d Decision
	seen := map[Hold]bool{}
	hold := func(rule Rule, subject string) {
		h := Hold{rule, subject}
		if seen[h] {
			return
		}
		seen[h] = true
		if h.Waived(a.Context, a.Server, a.Tool, granted) {
			d.Waived = append(d.Waived, h)
		} else {
			d.Holds = append(d.Holds, h)
		}
	}
	server := p.Servers[a.Server]
	leaks := func(sources []string) {
		for _, source := range sources {
			if !server.Private && source != a.Server {
				hold(RulePrivate, source)
			}
		}
	}
	if a.Marks.Taint != nil {
		if p.Writes(a) && !listed(server.Allow, a.Tool) {
			hold(RuleWrite, "")
		}
		for _, address := range a.Unshown {
			if origin := originOf(address); origin == "" || !slices.Contains(p.AllowURLs, origin) {
				hold(RuleURL, origin)
			}
		}
		if a.Carries {
			leaks(a.Marks.Private)
		}
	}
	for _, handle := range a.Handles {
		leaks(handle.Private)
		if !slices.Contains(server.Tools[a.Tool].AcceptsUntrusted, handle.Parameter) {
			hold(RuleHandle, handle.Parameter)
		}
	}
	d.Allow = len(d.Holds) == 0
	return d
}

// Answer is what a person says to a held call.
type Answer string

// The answers.
const (
	Once      Answer = "once"
	ForServer Answer = "server"
	Always    Answer = "always"
	No        Answer = "no"
)

// UnmarshalText accepts an answer in any letter case.
func (a *Answer) UnmarshalText(text []byte) error {
	return oneOf(a, "answer", text, Once, ForServer, Always, No)
}

// Yes reports whether a lets the call through.
func (a Answer) Yes() bool { return a == Once || a == ForServer || a == Always }

// Grant is a standing waiver of one rule. An empty field matches anything.
type Grant struct {
	Rule    Rule   `json:"rule"`
	Context string `json:"context,omitzero"`
	Server  string `json:"server,omitzero"`
	Tool    string `json:"tool,omitzero"`
	Subject string `json:"subject,omitzero"`
}

// Grant returns the standing grant that this answer to h gives, if it gives one.
func (a Answer) Grant(context, server, tool string, h Hold) (Grant, bool) {
	switch {
	case a == ForServer:
		return Grant{Rule: h.Rule, Context: context, Server: server}, true
	case a == Always && h.Rule == RuleURL:
		return Grant{Rule: h.Rule, Subject: h.Subject}, h.Subject != ""
	case a == Always:
		return Grant{Rule: h.Rule, Server: server, Tool: tool, Subject: h.Subject}, tool != ""
	}
	return Grant{}, false
}

// ID names g in storage and to people.
func (g Grant) ID() string {
	return "g_" + Sum(fmt.Appendf(nil, "%q %q %q %q %q", g.Rule, g.Context, g.Server, g.Tool, g.Subject)).String()[:24]
}
