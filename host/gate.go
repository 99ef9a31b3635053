package host

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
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
	relayed   bool // it came through MCP, where a server names the tools
	// admitsLater says that its result comes to Admit, with only the call's id.
	admitsLater bool
	operation   Operation
}

func (p proposal) calls() bool { return p.method == wire.CallTool }

// A passage is what the gate made of a proposal.
type passage struct {
	Lineage
	allowed    bool
	context    string
	posture    clearance.Posture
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

// gate decides on a proposal and records the decision, before anything is sent.
func (h *Host) gate(ctx context.Context, q proposal) (passage, error) {
	policy, err := h.Policy()
	if err != nil {
		return passage{}, err
	}
	q.operation = OperationOf(ctx)
	g := gating{host: h, policy: policy, proposal: q}
	g.Envelope = clearance.Envelope{Call: callID(ctx), Server: q.server, Method: q.method, Tool: q.tool}
	tool := policy.Servers[q.server].Tools[q.tool]
	if q.arguments.Exists() {
		g.Envelope.Arguments = clearance.Sum(q.arguments.Raw())
		g.Case = tool.Choose(q.arguments)
	}
	g.piped = len(tool.Case(g.Case).Pipeline) > 0
	g.sent, g.handles, err = h.substitute(policy, q, &g.passage)
	if errors.Is(err, ErrInvalid) {
		g.refusal = err.Error()
	} else if err != nil {
		return passage{}, err
	}
	g.mentions = clearance.Mentions(g.sent)
	if g.earlier, _, err = h.earlierRecords(ctx, g.Envelope.Call); err != nil {
		return passage{}, err
	}
	if g.allowedEarlier() {
		g.proposal.canAsk, g.proposal.answer = false, nil
	}
	if err := h.store.Update(g.run); err != nil {
		return passage{}, err
	}
	return g.passage, nil
}

// A gating is one proposal on its way through the gate.
type gating struct {
	passage
	host     *Host
	policy   *clearance.Policy
	proposal proposal
	standing standing
	action   clearance.Action
	sent     rawjson.Value // the arguments, with handles replaced
	handles  []clearance.Passed
	mentions []clearance.Mention
	earlier  *clearance.Record // the decision of an earlier try of the operation
}

func (g *gating) allowedEarlier() bool { return g.earlier != nil && g.earlier.Request.Allowed }

func (g *gating) run(tx *cache.Tx) (err error) {
	q, shown := g.proposal, &g.host.shown
	if g.standing, err = enter(tx, g.policy, q.caller); err != nil {
		return err
	}
	s := &g.standing
	g.context, g.posture, g.Reset = s.Name, s.posture, s.Reset
	pin := g.host.consultPins(tx, q, &g.passage)
	if g.question != nil {
		return nil
	}
	retry := follow(tx, s.Context, q, &g.passage)
	tool := cmp.Or(q.tool, q.method)
	if q.method == wire.UpdateTask { // it gives the tool more input, as a retry does
		tool = cmp.Or(g.Envelope.Tool, tool)
		pins, _ := pinSets.Get(tx, pinKey(q.server, q.identity))
		pin, _ = pins.Tool(tool)
	}
	g.action = clearance.Action{
		Context: s.Name, Marks: s.Marks, Server: q.server, Tool: tool, Handles: g.handles,
		Calls: q.calls() || q.method == wire.UpdateTask, Carries: q.arguments.Exists() && q.method != wire.Complete || q.calls(),
		ReadOnlyHint: pin.ReadOnly || q.readOnly,
	}
	var addresses []string
	if s.Taint != nil {
		addresses = addressesIn(nil, g.sent, clearance.AnySlot, pin.Addresses)
		g.action.Unshown = shown.unshown(tx, s.Context, addresses)
	}
	request, err := g.decide(tx, clearance.Gate(g.policy, g.action, granted(tx)), retry)
	if err != nil {
		return err
	}
	g.allowed = request.Allowed
	writes, server := g.policy.Writes(g.action), g.policy.Servers[q.server]
	taintedWrite := writes && s.Taint != nil
	demotes := g.allowed && server.Believed() && (len(g.handles) > 0 || taintedWrite)
	g.labelled, g.repeatable = len(server.Keys) > 0, !writes || pin.Idempotent
	if g.earlier != nil && g.allowedEarlier() == g.allowed { // the earlier try stored all the rest
		g.relist = demotes
		return nil
	}
	seq := tx.Append(clearance.Record{Context: s.Name, Envelope: g.Envelope, Request: &request})
	if !g.allowed {
		return nil
	}
	if q.admitsLater {
		lineages.PutFor(tx, lineageKey(s.Name, g.Envelope, followCall+g.Envelope.Call), g.Lineage, time.Hour)
	}
	if retry != nil && q.method != wire.UpdateTask { // a task is polled again
		retry.spend(tx, retry.key, q.operation.Key)
	}
	s.mark(tx, clearance.Marks{Private: g.Private})
	if taintedWrite && len(g.mentions) > 0 {
		shown.saved(tx, s.Context, seq, g.sent)
	}
	shown.wrote(tx, s.Context, seq, g.mentions, addresses) // last: a history read after it would miss what tx adds
	if demotes {
		g.relist = demote(tx, q.server, g.Envelope.Call)
	}
	return nil
}

// decide goes on from the gate's rules to what a person has said of this very call.
func (g *gating) decide(tx *cache.Tx, d clearance.Decision, retry *retry) (clearance.Request, error) {
	answer := g.proposal.answer
	if answer != nil && answer.ID == pinsQuestion {
		answer = nil
	}
	switch {
	case g.refusal != "":
		return g.refuse(g.refusal), nil
	case g.allowedEarlier():
		isNew := func(h clearance.Hold) bool { return !slices.Contains(g.earlier.Request.Waived, h) }
		d.Holds = slices.DeleteFunc(d.Holds, isNew)
		return g.allow(d), nil
	case answer == nil && len(d.Holds)+len(d.Waived) == 0:
		return g.allow(d), nil
	case answer == nil && retry != nil && containsAll(retry.Approved, d.Holds):
		return g.allow(d), nil
	case answer != nil && endedByReset(tx, answer.ID):
		return g.refuse("its conversation was reset while it waited for the user"), nil
	case len(d.Holds) > maxHolds: // a person must see every reason that they waive
		return g.refuse(fmt.Sprintf("it needs approval for over %d reasons, too many to show; split it into smaller calls", maxHolds)), nil
	}
	return g.consultPerson(tx, d, answer)
}

// consultPerson takes a person's answer, uses an earlier one, or has the call wait for one.
func (g *gating) consultPerson(tx *cache.Tx, d clearance.Decision, answer *Response) (clearance.Request, error) {
	a := g.host.approvalFor(tx, g.standing.Context, g.proposal)
	answered := answer != nil && approvalKey(answer.ID) == approvalKey(a.ID)
	if answered && answer.Allow != "" && a.takes(*answer) {
		a.answer(tx, answer.Allow)
		if a.State == Denied { // they are at the client, where they may change their mind and be asked again
			a.endWithin(tx, 0)
		}
		d = clearance.Gate(g.policy, g.action, granted(tx)) // the answer may have given grants
	}
	switch {
	case answered && answer.Allow == clearance.No: // even if a grant was given while they were being asked
		a.State, d.Holds = Denied, a.Holds
	case a.declined():
		a.endWithin(tx, declinedFor)
		d.Holds = a.Holds
	case a.covers(d.Holds):
		a.settle(tx, Used)
		tx.Durable()
		request := g.allow(d)
		request.Approval = a.ID
		return request, nil
	case d.Allow:
		if a.State == Pending {
			a.settle(tx, Used)
		}
		return g.allow(d), nil
	default:
		if err := g.hold(tx, &a, d.Holds); err != nil {
			return clearance.Request{}, err
		}
		if dismissed := answered && answer.Allow == ""; g.proposal.canAsk && !dismissed {
			g.question = a.question()
		}
	}
	g.approval = &a
	g.host.meters.held(d.Holds)
	return clearance.Request{Holds: d.Holds, Approval: a.ID}, nil
}

// allow lets the call through. The holds that are left in d are those that a person lifted from it alone.
func (g *gating) allow(d clearance.Decision) clearance.Request {
	g.Approved = d.Holds
	return clearance.Request{Allowed: true, Waived: append(d.Waived, d.Holds...)}
}

func (g *gating) refuse(why string) clearance.Request {
	g.refusal = why
	return clearance.Request{Refusal: why}
}

func containsAll(all, some []clearance.Hold) bool {
	return !slices.ContainsFunc(some, func(h clearance.Hold) bool { return !slices.Contains(all, h) })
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
func (h *Host) Gate(ctx context.Context, r GateRequest) (GateDecision, error) {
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
	p, err := h.gate(ctx, proposal{
		caller: r.Caller, server: server, identity: Identity(policy.Servers[server].Command, policy.Servers[server].URL),
		method: wire.CallTool, tool: r.Tool, arguments: arguments, readOnly: r.ReadOnly, admitsLater: true,
	})
	switch {
	case err != nil:
		return GateDecision{}, err
	case p.approval != nil:
		return GateDecision{Decision: Held, Call: p.Envelope.Call, Approval: p.approval.ID, Reason: p.approval.notice()}, nil
	case !p.allowed:
		return GateDecision{}, invalidError{errors.New(p.refusal)}
	case p.arguments == nil:
		p.arguments = r.Arguments
	}
	return GateDecision{Decision: Allow, Call: p.Envelope.Call, Arguments: p.arguments}, nil
}
