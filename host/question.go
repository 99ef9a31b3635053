package host

import (
	"cmp"
	"fmt"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// Question is something to ask the person, through the agent's client.
type Question struct {
	ID, Nonce string
	Params    []byte // of elicitation/create
}

// Response is the person's answer to a Question. An empty Allow means that they could not be asked.
type Response struct {
	ID, Nonce string
	Allow     clearance.Answer
}

// Respond reads the result of elicitation/create as the answer to q.
func (q Question) Respond(result rawjson.Value) *Response {
	r := &Response{ID: q.ID, Nonce: q.Nonce}
	switch result.Get("action").Str() {
	case "accept":
		if r.Allow.UnmarshalText(result.Get("content").Get("allow").Text()) != nil {
			r.Allow = clearance.No
		}
	case "decline":
		r.Allow = clearance.No
	}
	return r
}

func newQuestion(id, nonce, message, help string, choices ...clearance.Answer) *Question {
	b := rawjson.AppendString([]byte(`{"message":`), message)
	b = append(b, `,"requestedSchema":{"type":"object","required":["allow"],"properties":{"allow":{"type":"string","title":"Allow?","description":`...)
	b = append(rawjson.AppendString(b, help), `,"enum":[`...)
	for _, choice := range choices {
		b = rawjson.AppendString(rawjson.AppendComma(b), choice)
	}
	return &Question{id, nonce, append(b, "]}}}}"...)}
}

func (a Approval) question() *Question {
	const help = "once: this call. server: this server, in this conversation."
	for _, hold := range a.Holds {
		if _, lasts := clearance.Always.Grant(a.Context, a.Server, a.Tool, hold); lasts {
			return newQuestion(a.ID, a.Nonce, a.Prompt, help+" always: this tool or site, from now on.", clearance.Once, clearance.ForServer, clearance.Always, clearance.No)
		}
	}
	return newQuestion(a.ID, a.Nonce, a.Prompt, help, clearance.Once, clearance.ForServer, clearance.No)
}

func (a Approval) declinedReason() string {
	return "the user declined this call (" + a.ID + "). Do not repeat it; go on without it, or ask the user what they want"
}

// notice is what the model is told. It does not say how to approve.
func (a Approval) notice() string {
	if a.State == Denied {
		return "Not run: " + a.declinedReason() + "."
	}
	return fmt.Sprintf("Held, not run: untrusted text may be behind this call and %s, so it needs the user's approval (%s). Tell the user, and repeat exactly this call once they say that it is approved.",
		framing.Explain(a.Holds), a.ID)
}

func prompt(a Approval, unlisted bool, taint *clearance.Cause, arguments rawjson.Value) string {
	why := framing.Explain(a.Holds)
	var origins []string
	for _, hold := range a.Holds {
		if hold.Rule == clearance.RuleURL {
			origins = append(origins, cmp.Or(hold.Subject, "one whose site is unclear"))
		}
	}
	if origins != nil {
		why += " (" + strings.Join(origins, ", ") + ")"
	}
	if taint != nil {
		why += "; this conversation is tainted because " + taint.String()
	}
	name := clearance.SafeName(a.Tool)
	if len(a.Tool) > clearance.MaxName {
		name += "…"
	}
	called := clearance.Quoted(a.Server + "/" + name)
	if unlisted {
		called = "something that " + a.Server + " has not listed,"
	}
	return fmt.Sprintf("quarantine: the agent wants to call %s with %s\nHeld because %s.", called, preview(arguments), why)
}

// preview shortens each argument on its own, so that a long one cannot push another out of sight.
func preview(arguments rawjson.Value) string {
	const most = 24
	var shown []string
	each := max(60, 600/max(arguments.Len(), 1))
	for name, value := range arguments.Members() {
		if len(shown) == most {
			shown = append(shown, fmt.Sprintf("and %d more", arguments.Len()-most))
			break
		}
		label := framing.Line(name.Text(), 40)
		if clearance.SafeName(label) != label {
			label = strconv.Quote(label)
		}
		line := label + "=" + framing.Line(value.Raw(), each)
		if strings.HasSuffix(line, "…") {
			line += fmt.Sprintf(" (%d bytes)", len(value.Raw()))
		}
		shown = append(shown, line)
	}
	if arguments.Exists() && arguments.Kind() != rawjson.Object {
		return framing.Line(arguments.Raw(), each)
	}
	return cmp.Or(strings.Join(shown, ", "), "no arguments")
}
