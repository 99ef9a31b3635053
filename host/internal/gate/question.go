package gate

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/admit"
)

// Question is something to ask the person, through the agent's client.
type Question struct {
	ID, Nonce string
	Form      admit.Form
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

// forPerson is for a question's text. It quotes a call or a definition, with all that could hide spelled out.
func forPerson(text string) words.Phrase {
	return words.Trusted(text) //nolint:forbidigo // only a person reads a question
}

func (a Approval) question() *Question {
	form := admit.Form{
		Message: forPerson(a.Prompt),
		Help:    words.Of("once: this call. server: this server, in this conversation."),
		Choices: []clearance.Answer{clearance.Once, clearance.ForServer},
	}
	canLast := func(h clearance.Hold) bool {
		_, lasts := clearance.Always.Grant(a.Context, a.Server, a.Tool, h)
		return lasts
	}
	if slices.ContainsFunc(a.Holds, canLast) {
		form.Help = words.Of("%s always: this tool or site, from now on.", form.Help)
		form.Choices = append(form.Choices, clearance.Always)
	}
	form.Choices = append(form.Choices, clearance.No)
	return &Question{ID: a.ID, Nonce: a.Nonce, Form: form}
}

func prompt(a Approval, unlisted bool, taint *clearance.Cause, arguments rawjson.Value) string {
	why := framing.Explain(a.Holds).String()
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
	return fmt.Sprintf("quarantine: the agent wants to call %s with %s\nHeld because %s.", called, preview(arguments),
		why)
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
