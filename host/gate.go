package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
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
	labelled   bool      // its server signs labels, which must answer a nonce
	repeatable bool
	piped      bool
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
	p.piped = len(policy.Servers[q.server].Tools[q.tool].Case(p.Case).Pipeline) > 0
	sent, handles, err := h.substitute(policy, q, &p)
	if errors.Is(err, ErrInvalid) {
		p.refusal = err.Error()
	} else if err != nil {
		return p, err
	}
	mentions := clearance.Mentions(sent)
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
		var addresses []string
		if s.Taint != nil {
			addresses = addressesIn(nil, sent, clearance.AnySlot, pin.Addresses)
			action.Unshown = h.shown.unshown(tx, s.Context, addresses)
		}
		request := h.decide(tx, policy, s, q, action, &p)
		seq := tx.Append(clearance.Record{Context: s.Name, Envelope: p.Envelope, Request: &request})
		if !request.Allowed {
			return nil
		}
		s.mark(tx, clearance.Marks{Private: p.Private})
		writes := policy.Writes(action)
		if writes && s.Taint != nil && len(mentions) > 0 {
			h.shown.saved(tx, s.Context, seq, sent)
		}
		h.shown.wrote(tx, s.Context, seq, mentions, addresses) // last: a history read after it would miss what tx adds
		p.labelled = len(policy.Servers[q.server].Keys) > 0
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
	d := clearance.Gate(policy, action, granted(tx))
	continues := follow(tx, s.Name, q, p)
	answered := q.answer != nil && q.answer.ID != pinsQuestion
	// The server asked for more before it would go on, and the person has already let this call through.
	if !answered && (continues || len(d.Holds)+len(d.Waived) == 0) {
		return clearance.Request{Allowed: true, Waived: append(d.Waived, d.Holds...)}
	}
	if len(d.Holds) > maxHolds { // a person must see every reason that they waive
		p.refusal = fmt.Sprintf("it needs approval for over %d reasons, too many to show; split it into smaller calls", maxHolds)
		return clearance.Request{Refusal: p.refusal}
	}
	waiting := h.approvalFor(tx, s.Name, q)
	answered = answered && approvalKey(q.answer.ID) == approvalKey(waiting.ID)
	if answered && q.answer.Allow != "" && waiting.takes(*q.answer) {
		waiting.answer(tx, q.answer.Allow)
	}
	switch {
	case answered && q.answer.Allow == clearance.No: // even if a grant was given while they were being asked
		waiting.State, d.Holds = Denied, waiting.Holds
	case waiting.covers(d.Holds):
		waiting.settle(tx, Used)
		tx.Durable()
		return clearance.Request{Allowed: true, Approval: waiting.ID, Waived: append(d.Waived, d.Holds...)}
	case d.Allow:
		if waiting.State == Pending {
			waiting.settle(tx, Used)
		}
		return clearance.Request{Allowed: true, Waived: d.Waived}
	default:
		h.open(tx, &waiting, s, q, p.Envelope.Call, d.Holds)
		if dismissed := answered && q.answer.Allow == ""; q.canAsk && !dismissed {
			p.question = waiting.question()
		}
	}
	p.approval = &waiting
	h.meters.held(d.Holds)
	return clearance.Request{Holds: d.Holds, Approval: waiting.ID}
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
	server := clearance.ServerName(r.Server)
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
