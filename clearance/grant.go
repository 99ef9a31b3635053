package clearance

import (
	"fmt"
	"slices"
)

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
	Account        // whose calls it is for; the zero value is the owner's alone
	Rule    Rule   `json:"rule"`
	Context string `json:"context,omitzero"`
	Server  string `json:"server,omitzero"`
	Tool    string `json:"tool,omitzero"`
	Subject string `json:"subject,omitzero"`
	// To is empty only in a grant that the first release stored. No answer gives such a one (R11).
	To Destination `json:"to,omitzero"`
}

// Grant returns the standing grant that this answer to h gives, if it gives one.
func (a Answer) Grant(context, server, tool string, h Hold) (Grant, bool) {
	g := Grant{Account: AccountOf(context), Rule: h.Rule, Server: server, Subject: h.Subject, To: h.To}
	switch a {
	case ForServer:
		g.Context = context
		return g, h.To != "" && context != ""
	case Always:
		g.Tool = tool
		return g, h.To != "" && tool != ""
	}
	return Grant{}, false
}

// Grants returns the standing grants that this answer to some holds gives.
func (a Answer) Grants(context, server, tool string, holds []Hold) (all []Grant) {
	for _, h := range holds {
		if g, ok := a.Grant(context, server, tool, h); ok {
			all = append(all, g)
		}
	}
	return all
}

// Broad reports whether g covers any command or destination.
func (g Grant) Broad() bool { return g.To == "" && (g.Rule != RuleURL || g.Subject == "") }

// ID names g in storage and to people.
func (g Grant) ID() string {
	text := fmt.Appendf(nil, "%q %q %q %q %q", g.Rule, g.Context, g.Server, g.Tool, g.Subject)
	if g.To != "" {
		text = fmt.Appendf(text, " %q", g.To)
	}
	if !g.IsOwner() {
		text = fmt.Appendf(text, " for %q", g.Label())
	}
	return "g_" + Sum(text).String()[:24]
}

// Waived reports whether a standing grant lifts h from a call.
func (h Hold) Waived(context, server, tool string, granted func(Grant) bool) bool {
	for _, answer := range []Answer{Always, ForServer} {
		if g, ok := answer.Grant(context, server, tool, h); ok && granted(g) {
			return true
		}
	}
	return AccountOf(context).IsOwner() &&
		slices.ContainsFunc(h.grantsWithoutDestination(context, server, tool), granted)
}

// grantsWithoutDestination returns the grants of the first release that lift h.
func (h Hold) grantsWithoutDestination(context, server, tool string) []Grant {
	all := []Grant{{Rule: h.Rule, Context: context, Server: server}}
	switch {
	case h.Rule != RuleURL:
		return append(all, Grant{Rule: h.Rule, Server: server, Tool: tool, Subject: h.Subject})
	case h.Subject != "":
		return append(all, Grant{Rule: h.Rule, Subject: h.Subject})
	}
	return all
}
