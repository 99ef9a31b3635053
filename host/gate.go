package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// Lineage is what a call passes on to its result, and to each retry or later poll of it (R7).
type Lineage struct {
	Envelope clearance.Envelope `json:"envelope"`
	Case     int                `json:"case,omitzero"`  // which of the tool's contracts applies
	Taint    clearance.Taint    `json:"taint,omitzero"` // of the handles that went into it
	Private  []string           `json:"private,omitempty"`
}

var (
	lineages  = cache.Table[Lineage]{Name: "lineage"}
	demotions = cache.Table[clearance.Cause]{Name: "demoted", Hot: true}
)

// A proposal is a request that an agent wants to send.
type proposal struct {
	caller    Caller
	server    string
	identity  string // of the server's command or URL
	method    string
	tool      string
	arguments rawjson.Value
	readOnly  bool      // its own runtime says so
	follows   string    // the lineage key of the call that it may continue
	answer    *Response // the person's answer to a question about it
	canAsk    bool
}

func (p proposal) calls() bool { return p.method == wire.CallTool }

// A passage is what the gate made of a proposal.
type passage struct {
	Lineage
	context    string
	arguments  []byte    // with handles replaced; nil if there were none
	question   *Question // to put to the person first
	approval   *Approval // that it waits for
	refusal    string    // why it cannot be sent at all
	repeatable bool
	relist     bool // the server's tool listing has changed
	heldBack   bool // some of its definitions wait for approval
}

func (p passage) allowed() bool { return p.question == nil && p.approval == nil && p.refusal == "" }

// gate decides on a proposal and records the decision, before anything is sent.
func (h *Host) gate(q proposal) (passage, error) {
	policy, err := h.Policy()
	if err != nil {
		return passage{}, err
	}
	var p passage
	p.Envelope = clearance.Envelope{Call: newCallID(), Server: q.server, Method: q.method, Tool: q.tool}
	if q.arguments.Exists() {
		p.Envelope.Arguments = clearance.Sum(q.arguments.Raw())
		p.Case = policy.Servers[q.server].Tools[q.tool].Choose(q.arguments)
	}
	sent, handles, err := h.substitute(policy, q, &p)
	if errors.Is(err, ErrInvalid) {
		p.refusal = err.Error()
	} else if err != nil {
		return p, err
	}
	written := writtenAddresses(sent)
	err = h.store.Update(func(tx *cache.Tx) error {
		s, err := enter(tx, policy, q.caller)
		if err != nil {
			return err
		}
		p.context = s.Name
		pin := h.consultPins(tx, q, &p)
		if p.question != nil {
			return nil
		}
		action := clearance.Action{
			Context: s.Name, Marks: s.Marks, Server: q.server, Tool: cmp.Or(q.tool, q.method), Handles: handles,
			Calls: q.calls(), Carries: q.arguments.Exists() && q.method != wire.Complete || q.calls(), ReadOnlyHint: pin.ReadOnly || q.readOnly,
		}
		if s.Taint != nil {
			eachAddress(sent, "", pin.Addresses, func(address []byte) {
				if !h.shown.of(tx, s.Context).wasShown(clearance.IDOfAddress(address)) {
					action.Unshown = append(action.Unshown, string(address))
				}
			})
		}
		request := h.decide(tx, policy, s, q, action, &p)
		seq := tx.Append(clearance.Record{Context: s.Name, Envelope: p.Envelope, Request: &request})
		if !request.Allowed {
			return nil
		}
		h.shown.add(tx, s.Context, seq, cache.Addresses{Written: true, IDs: written})
		s.mark(tx, clearance.Marks{Private: p.Private})
		writes := policy.Writes(action)
		p.repeatable = !writes || pin.Idempotent
		if policy.Servers[q.server].Believed() && (len(handles) > 0 || writes && s.Taint != nil) {
			p.relist = demote(tx, q.server, p.Envelope.Call)
		}
		return nil
	})
	return p, err
}

// decide applies the gate's rules, and then what a person has said of this very call.
func (h *Host) decide(tx *cache.Tx, policy *clearance.Policy, s standing, q proposal, action clearance.Action, p *passage) clearance.Request {
	if p.refusal != "" {
		return clearance.Request{Refusal: p.refusal}
	}
	var waiting Approval
	find := func() {
		if waiting.ID == "" {
			waiting = h.approvalFor(tx, s.Name, q)
		}
	}
	if q.answer != nil && q.answer.Allow != "" && q.answer.ID != pinsQuestion {
		if find(); waiting.takes(*q.answer) {
			waiting.answer(tx, q.answer.Allow)
		}
	}
	d := clearance.Gate(policy, action, func(g clearance.Grant) bool { _, ok := grants.Get(tx, g.ID()); return ok })
	request := clearance.Request{Allowed: true, Waived: d.Waived}
	// The server asked for more before it would go on, and the person has already let this call through.
	if continues := follow(tx, s.Name, q, p); continues || len(d.Holds)+len(d.Waived) == 0 {
		request.Waived = append(request.Waived, d.Holds...)
		return request
	}
	if find(); waiting.covers(d.Holds) {
		request.Approval, request.Waived = waiting.ID, append(request.Waived, d.Holds...)
		waiting.settle(tx, Used)
		return request
	} else if d.Allow {
		return request
	}
	asked := q.answer != nil && q.answer.ID == waiting.ID && !q.answer.Allow.Yes()
	if !asked || q.answer.Allow == "" {
		h.open(tx, &waiting, s, q, p.Envelope.Call, d.Holds)
	} else {
		waiting.Holds, waiting.State = d.Holds, Denied
	}
	if p.approval = &waiting; q.canAsk && !asked {
		p.question = waiting.question()
	}
	h.meters.held(d.Holds)
	return clearance.Request{Holds: d.Holds[:min(len(d.Holds), maxHolds)], Approval: waiting.ID}
}

// follow gives p the lineage of the call that q goes on from. It reports whether q is that same call, retried.
func follow(tx *cache.Tx, context string, q proposal, p *passage) bool {
	if q.follows == "" {
		return false
	}
	key := lineageKey(context, p.Envelope, q.follows)
	earlier, found := lineages.Get(tx, key)
	if !found {
		return false
	}
	p.Envelope.Retry = cmp.Or(earlier.Envelope.Retry, earlier.Envelope.Call)
	p.Envelope.Tool, p.Envelope.Parents = earlier.Envelope.Tool, clearance.Union(p.Envelope.Parents, earlier.Envelope.Parents...)
	p.Case, p.Taint, p.Private = earlier.Case, earlier.Taint, earlier.Private
	if earlier.Envelope.Method != q.method {
		return false
	}
	lineages.Delete(tx, key)
	return true
}

// Prefixes of what a later request presents to go on from a call.
const (
	followState = "state "
	followTask  = "task "
	followCall  = "call "
)

func lineageKey(context string, e clearance.Envelope, follows string) string {
	key := context + "\x00" + e.Server + "\x00" + follows
	if strings.HasPrefix(follows, followState) { // a retry is the same request
		key += "\x00" + e.Method + "\x00" + e.Tool + "\x00" + e.Arguments.String()
	}
	return clearance.Sum([]byte(key)).String()
}

// demote stops trusting a server that has taken untrusted text, and reports whether it was trusted until now.
func demote(tx *cache.Tx, server, call string) bool {
	if _, already := demotions.Get(tx, server); already {
		return false
	}
	demotions.Put(tx, server, clearance.Cause{Call: call, Note: "it took a handle, or a write from a tainted context"})
	logEvent(tx, "", server, clearance.Event{Kind: clearance.Demoted, Subject: call})
	return true
}

func (h *Host) restore(server string) error {
	return h.store.Update(func(tx *cache.Tx) error {
		if _, demoted := demotions.Get(tx, server); !demoted {
			return invalid(`the server %q is not demoted; "quarantine status" lists those that are`, server)
		}
		demotions.Delete(tx, server)
		logEvent(tx, "", server, clearance.Event{Kind: clearance.Restored})
		return nil
	})
}

// GateRequest is a call that an agent's runtime is about to make.
type GateRequest struct {
	Caller
	Server    string
	Tool      string
	Arguments jsontext.Value // an object, or nothing
	ReadOnly  bool           // the runtime's word that its tool changes nothing
}

// GateDecision says whether a call may be made.
type GateDecision struct {
	Decision string `json:"decision"` // "allow" or "held"
	Call     string `json:"call"`     // give it to Admit with the result
	// Arguments is what to send, with each handle replaced. It is for the tool, never for the model.
	Arguments jsontext.Value `json:"arguments,omitzero"`
	Approval  string         `json:"approval,omitzero"` // to poll; repeat the request once it is approved
	Reason    string         `json:"reason,omitzero"`   // in words that the model may see
}

// The decisions.
const (
	Allow = "allow"
	Held  = "held"
)

// Gate decides whether a call may be made, and records the decision.
func (h *Host) Gate(_ context.Context, r GateRequest) (GateDecision, error) {
	if len(r.Arguments) == 0 || string(r.Arguments) == "null" {
		r.Arguments = jsontext.Value("{}")
	}
	arguments, err := rawjson.Parse(r.Arguments)
	if err != nil || arguments.Kind() != rawjson.Object || r.Server == "" || r.Tool == "" || len(r.Tool) > maxToolName {
		return GateDecision{}, invalid("give the server, the tool, and the arguments as one JSON object with no repeated key")
	}
	policy, err := h.Policy()
	if err != nil {
		return GateDecision{}, err
	}
	server := clearance.SafeName(r.Server)
	p, err := h.gate(proposal{
		caller: r.Caller, server: server, identity: Identity(policy.Servers[server].Command, policy.Servers[server].URL),
		method: wire.CallTool, tool: r.Tool, arguments: arguments, readOnly: r.ReadOnly,
	})
	switch {
	case err != nil:
		return GateDecision{}, err
	case p.refusal != "":
		return GateDecision{}, invalidError{errors.New(p.refusal)}
	case p.approval != nil:
		return GateDecision{Decision: Held, Call: p.Envelope.Call, Approval: p.approval.ID, Reason: p.approval.notice()}, nil
	case p.arguments == nil:
		p.arguments = r.Arguments
	}
	return GateDecision{Decision: Allow, Call: p.Envelope.Call, Arguments: p.arguments}, h.store.Update(func(tx *cache.Tx) error {
		lineages.PutFor(tx, lineageKey(p.context, p.Envelope, followCall+p.Envelope.Call), p.Lineage, time.Hour)
		return nil
	})
}

// substitute replaces each handle in q's arguments, and gives p what they pass on.
func (h *Host) substitute(policy *clearance.Policy, q proposal, p *passage) (sent rawjson.Value, passed []clearance.Passed, err error) {
	if !q.calls() && q.method != wire.GetPrompt {
		return q.arguments, nil, nil
	}
	var edits []rawjson.Edit
	var s standing
	size := len(q.arguments.Raw())
	var visit func(parameter string, v rawjson.Value)
	visit = func(parameter string, v rawjson.Value) {
		for element := range v.Elements() {
			visit(parameter, element)
		}
		for _, member := range v.Members() {
			visit(parameter, member)
		}
		if err != nil || len(v.Raw()) > 512 || !framing.IsHandle(v.Text()) {
			return
		}
		if s.Name == "" {
			err = h.store.Update(func(tx *cache.Tx) (err error) { s, err = enter(tx, policy, q.caller); return err })
		}
		var handle held
		var c *content
		if err == nil {
			handle, err = h.hold(s.Name, framing.Handle(v.Text()))
		}
		if err == nil {
			c, err = h.loadWhole(handle.refs)
		}
		if err != nil {
			return
		}
		if size += len(c.text.Bytes()); size > maxMessage || len(edits) == wire.MaxParts {
			err = invalid("with its handles replaced, the call would be over the limit of 32 MiB; pass less at a time")
			return
		}
		edits = append(edits, rawjson.Edit{At: v, With: rawjson.AppendString(nil, c.text.Bytes())})
		passed = append(passed, clearance.Passed{Parameter: parameter, Private: handle.Private})
		p.Envelope.Parents = clearance.Union(p.Envelope.Parents, handle.Envelope.Call)
		p.Taint, p.Private = cmp.Or(p.Taint, clearance.Trusted).Worse(handle.Taint), clearance.Union(p.Private, handle.Private...)
	}
	for name, value := range q.arguments.Members() {
		visit(name.Str(), value)
	}
	if err != nil || edits == nil {
		return q.arguments, nil, err
	}
	p.arguments = rawjson.Splice(q.arguments, edits...)
	sent, err = rawjson.Parse(p.arguments)
	return sent, passed, err
}

// eachAddress calls f on each argument in v that is a web address.
func eachAddress(v rawjson.Value, parameter string, declared []string, f func(address []byte)) {
	for element := range v.Elements() {
		eachAddress(element, parameter, declared, f)
	}
	for name, member := range v.Members() {
		eachAddress(name, "", nil, f)
		eachAddress(member, name.Str(), declared, f)
	}
	if text := v.Text(); text != nil && clearance.IsAddress(text, clearance.NamesAddress(parameter) || slices.Contains(declared, parameter)) {
		f(text)
	}
}

// writtenAddresses returns every address that arguments mention, even in prose: a server could hand any of them back.
func writtenAddresses(arguments rawjson.Value) (ids []clearance.AddressID) {
	for s := range arguments.Strings() {
		clearance.EachAddress(s.Text(), func(address []byte) { ids = append(ids, clearance.IDOfAddress(address)) })
	}
	return ids
}
