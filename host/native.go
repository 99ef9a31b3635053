package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

// This file serves a client's hook, which sees what no relay does: the client's
// own tools, its sub-agents, and where its conversations begin.

// Agent is one model in a client: a conversation's own, or one of its sub-agents.
type Agent struct {
	Caller
	Sub string // the client's id for the sub-agent
}

// Opening is the start or the resumption of a conversation.
type Opening struct {
	Caller
	New      bool // the model has read nothing yet
	Replaces bool // it takes the place of the conversation that the client had until now
}

// A succession is the conversations that one client process has had in turn.
type succession struct {
	Current string   `json:"current"`
	Former  []string `json:"former,omitempty"`
}

func (s succession) then(conversation string, replaces bool) succession {
	if replaces && s.Current != "" {
		s.Former = clearance.Union(s.Former, s.Current)
	}
	return succession{conversation, without(s.Former, conversation)}
}

// A nativeUse is what the gate made of a tool use.
type nativeUse struct {
	Call     string `json:"call"`
	Approval string `json:"approval,omitzero"`
	EndedBy  string `json:"ended_by,omitzero"` // the operation, which may have to be repeated
}

var (
	successions = cache.Table[succession]{Name: "succession", Hot: true}
	nativeUses  = cache.Table[nativeUse]{Name: "native"}
	// unreported holds, by parent, the children that have not given their last report.
	unreported = cache.Table[[]string]{Name: "unreported"}
)

const conversationStarted clearance.EventKind = "conversation-started"

// Begin takes a client's word that a conversation begins. A new one sheds the
// taint that was only presumed of it, and nothing else.
func (h *Host) Begin(_ context.Context, o Opening) error {
	return h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		if o.Client != "" {
			line, _ := successions.Get(tx, o.Client)
			successions.Put(tx, o.Client, line.then(o.Conversation, o.Replaces))
		}
		s, err := enter(tx, p, o.Caller)
		if err == nil && o.New && s.Taint != nil && s.Taint.Presumed {
			s.Taint = nil
			contexts.Put(tx, s.Name, s.Context)
			logEvent(tx, s.Name, "", clearance.Event{Kind: conversationStarted})
		}
		return err
	})
}

func without(names []string, name string) []string {
	return slices.DeleteFunc(slices.Clone(names), func(other string) bool { return other == name })
}

// succeeded gives a caller the conversation that its client has now. A relay
// outlives the conversation that it was started in, and goes on naming that one.
func succeeded(tx *cache.Tx, c Caller) Caller {
	if c.Conversation != "" && c.Client != "" {
		if line, _ := successions.Get(tx, c.Client); slices.Contains(line.Former, c.Conversation) {
			c.Conversation = line.Current
		}
	}
	return c
}

func childName(parent, sub string) string {
	if len(parent) > 120 {
		parent = clearance.Sum([]byte(parent)).String()
	}
	return implicitName(parent+"/", sub)
}

// callerOf returns the caller that stands for a, whose context then exists: naming
// one that does not would start it clean. A child takes on its parent's marks each
// time, since the client passes messages down where no hook sees them.
func (h *Host) callerOf(ctx context.Context, a Agent) (Caller, error) {
	var parent standing
	var earlier []string
	err := h.update(func(tx *cache.Tx, p *clearance.Policy) (err error) {
		line, _ := successions.Get(tx, a.Client)
		earlier = line.Former
		if a.Sub == "" && slices.Contains(earlier, a.Conversation) { // it was resumed, and Begin was not told
			successions.Put(tx, a.Client, line.then(a.Conversation, true))
		}
		parent, err = enter(tx, p, succeeded(tx, a.Caller))
		return err
	})
	if err != nil || a.Sub == "" {
		return a.Caller, err
	}
	child := Caller{Context: childName(parent.Name, a.Sub)}
	if _, err := h.CreateContext(ctx, NewContext{Name: child.Context, Parent: parent.Name, Posture: parent.posture}); err != nil {
		return child, err
	}
	return child, h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		if active, _ := unreported.Get(tx, parent.Name); !slices.Contains(active, child.Context) {
			unreported.Put(tx, parent.Name, append(active, child.Context))
		}
		s, err := enter(tx, p, child)
		if err != nil {
			return err
		}
		for _, conversation := range earlier { // a sub-agent can outlive the conversation that started it
			if self, found := contexts.Get(tx, childName(Caller{Conversation: conversation}.Name(), a.Sub)); found {
				s.mark(tx, self.Marks)
			}
		}
		return nil
	})
}

// Attachment is an agent, and the id of an MCP tool use of its own, if it has one.
type Attachment struct {
	Agent Agent
	Use   string
}

// Attach creates an agent's context if need be, and makes one MCP request count as that agent's.
func (h *Host) Attach(ctx context.Context, a Attachment) error {
	caller, err := h.callerOf(ctx, a.Agent)
	if err != nil || a.Use == "" {
		return err
	}
	return h.Bind(ctx, Binding{ToolUse: a.Use, Context: caller.Name()})
}

// Handback is text that passes from a sub-agent to its conversation, or to another sub-agent.
type Handback struct {
	Agent Agent // with no Sub, it is not known which
	Text  []byte
	Last  bool // the sub-agent has stopped
}

// HandBack gives a conversation the marks of the sub-agent that it hears from.
func (h *Host) HandBack(ctx context.Context, b Handback) error {
	if done, err := h.hasReported(b.Agent); done || err != nil {
		return err
	}
	caller, err := h.callerOf(ctx, b.Agent)
	if err != nil {
		return err
	}
	children := []string{caller.Name()}
	if b.Agent.Sub == "" {
		if children, _, err = unreported.Load(h.store, caller.Name()); err != nil {
			return err
		}
	}
	var parent string
	for _, child := range children {
		admitted, err := h.Report(withStep(ctx, child), Report{Child: child, Text: b.Text})
		if err != nil {
			return err
		}
		parent = admitted.Context
	}
	if !b.Last || b.Agent.Sub == "" {
		return nil
	}
	return h.store.Update(func(tx *cache.Tx) error {
		active, _ := unreported.Get(tx, parent)
		unreported.Put(tx, parent, without(active, caller.Name()))
		return nil
	})
}

// hasReported reports whether a is a sub-agent that has done nothing since its last report.
func (h *Host) hasReported(a Agent) (done bool, err error) {
	err = h.store.Update(func(tx *cache.Tx) error {
		child, found := contexts.Get(tx, childName(succeeded(tx, a.Caller).Name(), a.Sub))
		active, _ := unreported.Get(tx, child.Parent)
		done = a.Sub != "" && found && !slices.Contains(active, child.Name)
		return nil
	})
	return done, err
}

// NativeCall is a use of a tool that is built into a client.
type NativeCall struct {
	Agent     Agent
	Use       string // the client's id for it
	Server    string // the client's name in the policy
	Tool      string
	Arguments jsontext.Value
	ReadOnly  bool
}

func (n NativeCall) request(c Caller) GateRequest {
	return GateRequest{Caller: c, Server: n.Server, Tool: n.Tool, Arguments: n.Arguments, ReadOnly: n.ReadOnly}
}

func (n NativeCall) key(c Caller) string {
	return clearance.Sum([]byte(c.Name() + "\x00" + n.Use)).String()
}

// NativeDecision says whether a built-in tool may run. The zero value does not let it.
type NativeDecision struct {
	Allow   bool
	Refusal string   // why it may not, for the model
	Held    Approval // what to ask the person, if its ID is set
}

const handleRefusal = "its input holds a qh_ handle, which a built-in tool would take as literal text. " +
	"Pass the handle in an argument to a guarded MCP tool, or use quarantine_read or quarantine_derive on it"

// GateNative puts a built-in tool's use through the gate. It replaces no handle,
// because a client shows its model the input that a tool ran with.
func (h *Host) GateNative(ctx context.Context, n NativeCall) (NativeDecision, error) {
	caller, err := h.callerOf(ctx, n.Agent)
	if err != nil {
		return NativeDecision{}, err
	}
	if found, err := h.namesHandle(caller.Name(), n.Arguments); err != nil || found {
		return NativeDecision{Refusal: handleRefusal}, err
	}
	gated, err := h.Gate(ctx, n.request(caller))
	if err != nil {
		return NativeDecision{}, err
	}
	d := NativeDecision{Allow: gated.Decision == Allow}
	if !d.Allow {
		if d.Held, err = h.Approval(ctx, gated.Approval); err != nil {
			return NativeDecision{}, err
		}
	}
	if d.Held.State == Denied {
		return NativeDecision{Refusal: d.Held.declinedReason()}, nil
	}
	err = h.store.Update(func(tx *cache.Tx) error {
		nativeUses.PutFor(tx, n.key(caller), nativeUse{Call: gated.Call, Approval: gated.Approval}, day)
		return nil
	})
	if err != nil {
		return NativeDecision{}, err
	}
	return d, nil
}

// namesHandle reports whether the gate would take anything in arguments for a handle.
func (h *Host) namesHandle(context string, arguments []byte) (bool, error) {
	root, _ := rawjson.Parse(arguments) // the gate refuses what does not parse
	reader := h.handlesOf(context)
	for _, place := range handlePlaces(root) {
		if uses, err := reader.uses(place); err != nil || uses != nil {
			return true, err
		}
	}
	return false, nil
}

// NativeResult is the end of a built-in tool's use.
type NativeResult struct {
	Call    NativeCall
	Outside bool // Content comes from outside, and is to be admitted
	Seen    bool // the model gets Content as it is, whatever the verdict
	Content []byte
}

// EndNative records that a built-in tool ran, and admits what it brought in.
func (h *Host) EndNative(ctx context.Context, r NativeResult) (Admitted, error) {
	n := r.Call
	caller, err := h.callerOf(ctx, n.Agent)
	if err != nil {
		return Admitted{}, err
	}
	source := clearance.Envelope{Server: n.Server, Tool: n.Tool}.Source()
	var use nativeUse
	err = h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		s, err := enter(tx, p, caller)
		if err != nil {
			return err
		}
		use = endUse(tx, n.key(caller), OperationOf(ctx).Key)
		if r.Seen {
			s.mark(tx, clearance.Marks{Taint: &clearance.Cause{Source: source, Call: use.Call, Note: "it read an error of " + source + ", which cannot be framed"}})
		}
		return nil
	})
	if err == nil && use.Approval != "" {
		use.Call, err = h.letThrough(withStep(ctx, "approval"), n.request(caller), use.Approval)
	}
	if err != nil || !r.Outside {
		return Admitted{}, err
	}
	request := AdmitRequest{Caller: caller, Source: source, Content: r.Content, Call: use.Call}
	admitted, err := h.Admit(ctx, request)
	if errors.Is(err, ErrInvalid) && request.Call != "" { // the gate's note has expired, and with no handles it passed nothing on
		request.Call = ""
		return h.Admit(ctx, request)
	}
	return admitted, err
}

// endUse returns what the gate made of a tool use, unless another operation has ended it.
func endUse(tx *cache.Tx, key, operation string) nativeUse {
	use, found := nativeUses.Get(tx, key)
	if !found || use.EndedBy != "" && use.EndedBy != operation {
		return nativeUse{}
	}
	use.EndedBy = cmp.Or(operation, newCallID())
	nativeUses.PutFor(tx, key, use, 5*time.Minute)
	return use
}

// letThrough records a held call that ran, which only the person's yes in the
// client's prompt can have made it do. It returns the call that the gate then allowed.
func (h *Host) letThrough(ctx context.Context, r GateRequest, approval string) (call string, err error) {
	err = h.command(ctx, func(tx *cache.Tx) error {
		if a, found := approvals.Get(tx, approvalKey(approval)); found && a.ID == approval && a.current(tx).State != Approved {
			a.answer(tx, clearance.Once)
		}
		return nil
	})
	if err != nil {
		return "", err
	}
	gated, err := h.Gate(ctx, r)
	if gated.Decision == Allow {
		call = gated.Call
	}
	return call, cmp.Or(err, h.store.Update(func(tx *cache.Tx) error {
		// Neither may stay open, though the call's input or its context changed while it waited.
		for _, id := range clearance.Union([]string{approval}, cmp.Or(gated.Approval, approval)) {
			if a, found := approvals.Get(tx, approvalKey(id)); found && a.State != Used {
				a.settle(tx, Used)
			}
		}
		return nil
	}))
}
