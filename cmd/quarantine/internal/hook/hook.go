// Package hook answers Claude Code's hook events. It translates each into one
// request to the service, and keeps the agent away from quarantine's own controls.
package hook

import (
	"context"
	"errors"
	"fmt"
	"io"
	"strings"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/service"
)

// server is the built-in tools' name in the policy and the log.
const server = "claude-code"

// maxEvent leaves room for a tool's input and its output, each at the host's limit.
const maxEvent = 64 << 20

// The events that matter here.
const (
	sessionStart  = "SessionStart"
	preToolUse    = "PreToolUse"
	postToolUse   = "PostToolUse"
	toolFailure   = "PostToolUseFailure"
	subagentStart = "SubagentStart"
	subagentStop  = "SubagentStop"
)

type event struct {
	Name     string         `json:"hook_event_name"`
	Session  string         `json:"session_id"`
	Agent    string         `json:"agent_id"`
	Dir      string         `json:"cwd"`
	Source   string         `json:"source"`
	Tool     string         `json:"tool_name"`
	Use      string         `json:"tool_use_id"`
	Input    jsontext.Value `json:"tool_input"`
	Response jsontext.Value `json:"tool_response"`
	Error    string         `json:"error"`
	Report   string         `json:"last_assistant_message"`
}

// A reply's zero value leaves everything to the client.
type reply struct {
	Continue   *bool    `json:"continue,omitzero"`
	StopReason string   `json:"stopReason,omitzero"`
	Message    string   `json:"systemMessage,omitzero"`
	Specific   specific `json:"hookSpecificOutput,omitzero"`
}

type specific struct {
	Event string `json:"hookEventName"`
	// Decision is never "allow", which would skip the client's own permissions.
	Decision string         `json:"permissionDecision,omitzero"`
	Reason   string         `json:"permissionDecisionReason,omitzero"`
	Output   jsontext.Value `json:"updatedToolOutput,omitzero"`
}

func deny(why string) *reply {
	return &reply{Specific: specific{Event: preToolUse, Decision: "deny", Reason: "[quarantine] Not run: " + why + "."}}
}

// Setting is what the hook knows of the process and the machine that it runs on.
type Setting struct {
	Service *service.Client
	Caller  host.Caller
	Places  Places
}

// Run reads one event and writes the reply, if it needs one. With an error the
// process must exit with code 2, which blocks a tool that has not run yet.
func Run(
	ctx context.Context, in io.Reader, out io.Writer, timeout time.Duration, prepare func() (Setting, error),
) error {
	late := fmt.Errorf("no answer came within %v", timeout)
	ctx, cancel := context.WithTimeoutCause(ctx, timeout, late)
	defer cancel()
	e, err := within(ctx, func() (e event, err error) {
		// What was decoded before an error still says how to fail.
		err = json.UnmarshalRead(io.LimitReader(in, maxEvent), &e, jsontext.AllowInvalidUTF8(true))
		if err != nil || e.Name == "" || e.Session == "" {
			err = errors.New("its input is not a Claude Code hook event, as JSON under 64 MiB")
		}
		return e, err
	})
	var r *reply
	if err == nil {
		r, err = within(ctx, func() (*reply, error) {
			s, err := prepare()
			if err != nil {
				return nil, err
			}
			s.Caller.Conversation = e.Session
			return handler{s, e, host.Agent{Caller: s.Caller, Sub: e.Agent}}.handle(ctx)
		})
	}
	if err != nil {
		if r, err = e.failClosed(err); err != nil {
			return err
		}
	}
	if r == nil {
		return nil
	}
	return json.MarshalEncode(jsontext.NewEncoder(out, jsontext.AllowInvalidUTF8(true)), r)
}

// within returns what f does, or an error if it panics or outlasts ctx. A client lets a tool run when its hook hangs.
func within[T any](ctx context.Context, f func() (T, error)) (value T, err error) {
	type result struct {
		value T
		err   error
	}
	done := make(chan result, 1)
	go func() {
		r := result{err: errors.New("it met an internal error")}
		defer func() {
			_ = recover() // the panic's value is dropped, since it could quote a web page
			done <- r
		}()
		r.value, r.err = f()
	}()
	select {
	case r := <-done:
		return r.value, r.err
	case <-ctx.Done():
		return value, context.Cause(ctx)
	}
}

// failClosed returns the safe answer to an event that could not be handled.
func (e event) failClosed(cause error) (*reply, error) {
	err := fmt.Errorf(`the hook failed: %w. The user can run "quarantine status" to see why`, cause)
	text := framing.Visible(err.Error())
	kind := kindOf(e.Tool)
	switch {
	case e.Name == postToolUse && kind == web:
		output := e.replaced("[quarantine] This output is withheld, because " + text + ".")
		return &reply{Message: "quarantine: " + text, Specific: output}, nil
	case e.Name == subagentStop,
		e.Name == toolFailure && kind == web,
		(e.Name == toolFailure || e.Name == postToolUse) && kind == delegates:
		// The model is about to read text whose taint is not stored.
		return &reply{Continue: new(false), StopReason: "quarantine: " + text}, nil
	}
	return nil, err
}

type handler struct {
	Setting
	event
	agent host.Agent
}

func (h handler) handle(ctx context.Context) (r *reply, err error) {
	switch h.Name {
	case sessionStart:
		opening := host.Opening{
			Caller:   h.Caller,
			New:      h.Source == "startup" || h.Source == "clear",
			Replaces: h.Source != "startup",
		}
		if h.Agent == "" {
			_, err = service.Begin.Call(ctx, h.Service, opening)
		}
	case subagentStart:
		_, err = service.Attach.Call(ctx, h.Service, host.Attachment{Agent: h.agent})
	case subagentStop:
		back := host.Handback{Agent: h.agent, Text: []byte(h.Report), Last: true}
		_, err = service.HandBack.Call(ctx, h.Service, back)
	case preToolUse, postToolUse, toolFailure:
		input, _ := rawjson.Parse(h.Input)
		if h.Tool == "" || input.Kind() != rawjson.Object {
			return nil, errors.New("the event names no tool, or its tool_input is not a JSON object")
		}
		if h.Name == preToolUse {
			return h.before(ctx, input)
		}
		return h.after(ctx, input)
	}
	return nil, err
}

func (h handler) before(ctx context.Context, input rawjson.Value) (_ *reply, err error) {
	if why := newRail(h.Places, h.Dir).check(h.Tool, input); why != "" {
		return deny(why + ". Only the user may do that, in their own terminal or editor. " +
			"Do not try another way; tell the user what you need"), nil
	}
	kind := classify(h.Tool, input, h.Dir)
	// Another agent may read this input, so the sub-agent's taint passes to the conversation first.
	if h.Agent != "" && (kind == delegates || sharesWork(h.Tool)) {
		if _, err := service.HandBack.Call(ctx, h.Service, host.Handback{Agent: h.agent, Text: h.Input}); err != nil {
			return nil, err
		}
	}
	switch {
	case kind == relayed:
		_, err = service.Attach.Call(ctx, h.Service, host.Attachment{Agent: h.agent, Use: h.Use})
		return nil, err
	case kind != web && kind != acts:
		return nil, nil
	}
	d, err := service.GateNative.Call(ctx, h.Service, h.call(kind, input))
	switch {
	case err != nil:
		return nil, err
	case d.Refusal != "":
		return deny(d.Refusal), nil
	case d.Held.ID != "":
		reason := d.Held.Prompt + "\n" + h.advice(d.Held)
		return &reply{Specific: specific{Event: preToolUse, Decision: "ask", Reason: reason}}, nil
	case !d.Allow:
		return nil, errors.New(`the service gave no decision; ` +
			`if it is older than this command, restart it after "quarantine stop"`)
	}
	return nil, nil
}

// advice tells the person how not to be asked again.
func (h handler) advice(a host.Approval) string {
	here := "this conversation"
	always := "every " + clearance.SafeName(a.Tool) + " call"
	if h.Agent != "" {
		here = "this sub-agent"
	}
	if a.Holds[0].Rule == clearance.RuleURL {
		always = "this site"
	}
	return fmt.Sprintf("To stop being asked in %s, the user can first run in another terminal: "+
		"quarantine approvals allow %s --for server (or --for always, for %s from now on)",
		here, a.ID, always)
}

func (h handler) call(kind kind, input rawjson.Value) host.NativeCall {
	arguments := input.Raw()
	if h.Tool == webSearch { // these filter the results, and are never visited
		arguments = rawjson.With(input,
			rawjson.Member{Name: "allowed_domains"}, rawjson.Member{Name: "blocked_domains"})
	}
	return host.NativeCall{
		Agent:     h.agent,
		Use:       h.Use,
		Server:    server,
		Tool:      h.Tool,
		Arguments: arguments,
		ReadOnly:  kind == web,
	}
}

func (h handler) after(ctx context.Context, input rawjson.Value) (_ *reply, err error) {
	kind := classify(h.Tool, input, h.Dir)
	result := host.NativeResult{Call: h.call(kind, input), Outside: kind == web}
	switch {
	case kind == delegates:
		return nil, h.collect(ctx)
	case kind != web && kind != acts:
		return nil, nil
	case kind == web && h.Name == toolFailure:
		result.Seen = true
		result.Content = []byte(h.Error)
	case kind == web:
		result.Content = h.webText()
	}
	admitted, err := service.EndNative.Call(ctx, h.Service, result)
	if err != nil || !result.Outside || result.Seen {
		return nil, err
	}
	return &reply{Specific: h.replaced(admitted.Text())}, nil
}

// collect merges the taint of the sub-agent whose text a tool returned, or of every sub-agent if it names none.
func (h handler) collect(ctx context.Context) error {
	response, _ := rawjson.Parse(h.Response)
	var texts []string
	for block := range response.Get("content").Elements() {
		texts = append(texts, block.Get("text").Str())
	}
	back := host.Handback{
		Agent: host.Agent{Caller: h.Caller, Sub: response.Get("agentId").Str()},
		Text:  []byte(strings.Join(texts, "\n")),
		Last:  true,
	}
	if response.Get("status").Str() == "async_launched" {
		return nil
	}
	_, err := service.HandBack.Call(ctx, h.Service, back)
	return err
}
