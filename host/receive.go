package host

import (
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/rescue"
	"quarantine.example/quarantine/host/internal/wire"
)

// Incoming is something that a server sent, or failed to send.
type Incoming struct {
	Peer
	Call     Call // the request that it answers or belongs to, if any
	Reply    bool // it is that request's reply
	Data     []byte
	Fault    string // why it is not to be passed on, in the relay's own words
	NotRun   bool   // the server provably did not act on the request
	Attempts []clearance.Attempt
}

// Outcome tells a model what became of a call whose reply it does not get.
func (in Incoming) Outcome() string {
	if in.NotRun {
		return "The call did not run."
	}
	return "The call may have run; check before repeating it."
}

// Delivery is what may be sent on. It is empty if nothing may.
type Delivery struct {
	Data     []byte
	ToServer bool   // it turns down the server's own request
	Pinned   bool   // it holds definitions, which were held against the pins
	HeldBack bool   // some of them wait for approval
	Warning  string // for the person who runs the relay
}

// Receive judges and records a server's message, and returns what the client may get in its place.
func (h *Host) Receive(ctx context.Context, in Incoming) (_ Delivery, err error) {
	defer rescue.Into(&err, &h.log)
	caller, envelope := in.Caller, clearance.Envelope{Server: in.Server, Method: "unknown"}
	if in.Call.ID != "" {
		caller, envelope.Retry = in.Call.Caller, cmp.Or(in.Call.Envelope.Retry, in.Call.Envelope.Call)
		envelope.Parents = in.Call.Envelope.Parents
	}
	if in.Reply {
		envelope = in.Call.Envelope
	}
	if !in.Call.Modern {
		in.Call.Declared = wire.Declared{Form: in.CanAsk, URL: in.CanOpen}
	}
	a, err := h.admit(ctx, caller, envelope)
	if err != nil {
		return Delivery{}, err
	}
	var root rawjson.Value
	if in.Data != nil {
		a.take(in.Data)
	}
	if in.Fault != "" {
		err = errors.New(in.Fault)
	} else if root, err = rawjson.Parse(in.Data); err != nil {
		err = notPassedOn(err)
	}
	var d Delivery
	switch {
	case err != nil:
		_ = a.assess(in.Call, rawjson.Value{}, in.Attempts)
	case in.Reply:
		d, err = a.reply(in, root)
	default:
		d, err = a.unprompted(in, root)
	}
	if err != nil && !a.committed {
		return a.turnDown(in, root, err)
	}
	return d, err
}

func notPassedOn(cause error) error {
	return errors.New("the server's message was not passed on, because " + cause.Error())
}

// turnDown records a message that is not passed on, and tells whoever waits for it.
func (a *admission) turnDown(in Incoming, root rawjson.Value, cause error) (Delivery, error) {
	a.refuse(cause.Error())
	d := Delivery{Warning: a.envelope.Label() + ": " + cause.Error()}
	switch id := root.Get("id"); {
	case in.Reply:
		text := a.framer.Say("%s: %s. %s", clearance.Quoted(a.envelope.Label()), cause, in.Outcome())
		d.Data = wire.Failure(in.Call.ID, mcp.INTERNAL_ERROR, string(text.Bytes()))
	case id.Exists() && root.Get("method").Exists():
		code := mcp.INVALID_REQUEST
		if a.envelope.Method == "unknown" {
			code = mcp.METHOD_NOT_FOUND
		}
		d.Data, d.ToServer = wire.Failure(string(id.Raw()), code, "quarantine: "+cause.Error()), true
	}
	if err := a.commit(nil); err != nil {
		return Delivery{}, err
	}
	return d, nil
}

// assess gives the result its taint and privacy, and returns the label that came with it, if that is confirmed.
func (a *admission) assess(call Call, result rawjson.Value, attempts []clearance.Attempt) *clearance.Label {
	name := a.envelope.Server
	server, e := a.policy.Servers[name], clearance.Evidence{Attempts: attempts}
	if label := result.Get("_meta").Get(wire.MetaLabel); label.Exists() && len(server.Keys) > 0 {
		e.Labelled, e.Label = true, clearance.Confirm(label.Raw(), server.Keys, *cmp.Or(call.Sent, &clearance.Challenge{}), result)
	}
	var private bool
	e.Raised, private = wire.Raised(result)
	if server.Believed() {
		a.update(func(tx *cache.Tx) { _, e.Demoted = demotions.Get(tx, name) })
	}
	a.result.Taint, a.result.Path = server.Assess(name, e)
	a.inherit(call.Lineage)
	if server.Private || private || e.Label != nil && e.Label.Private {
		a.result.Private = clearance.Union(a.result.Private, name)
	}
	return e.Label
}

// inherit gives the result the taint and privacy of the handles that went into its call.
func (a *admission) inherit(l Lineage) {
	a.result.Taint, a.result.Private = a.result.Taint.Worse(cmp.Or(l.Taint, clearance.Trusted)), l.Private
}

// shaping returns the tool's contract, and what else the shape of a message depends on.
func (a *admission) shaping(call Call) (clearance.Contract, wire.Options) {
	server := a.policy.Servers[a.envelope.Server]
	contract := server.Tools[a.envelope.Tool].Case(call.Case)
	o := wire.Options{
		Server: a.envelope.Server, Call: a.envelope.Call, ID: call.ID, Modern: call.Modern, Trusted: a.result.Taint == clearance.Trusted,
		PassMeta: server.PassMeta, PassMethod: slices.Contains(server.PassMethods, a.envelope.Method),
		Client: call.Declared, StandIn: func(text []byte) string { return a.host.standIns.hide(a.envelope.Server, text) },
	}
	if call.Params != nil {
		o.Request, _ = rawjson.Parse(call.Params)
	}
	verdict, _ := clearance.Table(clearance.Subject{Taint: a.result.Taint}, a.posture)
	o.ShowsText = verdict != clearance.Quarantined
	o.SampleTools = o.Trusted || slices.Contains(server.PassMethods, wire.Sample) && verdict == clearance.Framed
	switch {
	case contract.Structured() && len(contract.Pipeline) > 0:
		o.Structured = wire.Pipe
	case len(contract.Pipeline) == 0 && (o.Trusted || server.KeepStructured && verdict == clearance.Framed):
		o.Structured = wire.Keep
	}
	return contract, o
}

func (a *admission) reply(in Incoming, root rawjson.Value) (out Delivery, err error) {
	call, result, failure := in.Call, root.Get("result"), root.Get("error")
	label := a.assess(call, result, in.Attempts)
	if result.Kind() != rawjson.Object && !failure.Exists() || root.Get("method").Exists() {
		return out, notPassedOn(errors.New("it holds neither a result nor an error"))
	}
	contract, o := a.shaping(call)
	var d *wire.Draft
	method := call.Envelope.Method
	if call.Asked == nil { // another host brings its own tools, and does its own paging
		o.OwnTools = in.Tools.definitions(a.policy, method)
	}
	if method == wire.ListTools && o.OwnTools != nil && string(failure.Get("code").Raw()) == "-32601" { // the server has no tools, but we do
		result, _ = rawjson.Parse([]byte(`{"tools":[],"ttlMs":0,"cacheScope":""}`))
		failure = rawjson.Value{}
	}
	failed := failure.Exists() && failure.Kind() != rawjson.Null
	if failed {
		d, err = wire.Error(method, failure, o)
	} else {
		d, err = wire.Result(method, result, o)
	}
	if err != nil {
		return out, notPassedOn(err)
	}
	if d.State != nil || call.Asked != nil {
		a.pageBytes = 0
	}
	a.process(a.contents(d, label != nil), contract)
	if d.Void() {
		return out, notPassedOn(errors.New("its text is withheld (" + string(a.result.Reason) + ")"))
	}
	if d.ToolResult && d.Moved && !d.IsError && a.promisedSchema(in.Peer) {
		d.IsError = true // or the client would discard the result as malformed
		d.Extra = append(d.Extra, a.framer.Say("The call succeeded. It is marked as an error only because its structured data is no longer cleared."))
	}
	out.Warning = a.omitted(d)
	a.pin(d, in.Peer, wire.PageOf(o.Request, result), a.keepsStructured(), &out)
	a.awaitMore(call, d)
	if err := a.commit(d); err != nil {
		return Delivery{}, err
	}
	out.Data, err = a.encodeReply(call, d, failed, label)
	return out, err
}

func (a *admission) omitted(d *wire.Draft) string {
	if d.Omitted == "" {
		return ""
	}
	return a.envelope.Label() + ": " + d.Omitted
}

// keepsStructured reports whether this server's results pass with their structuredContent, so that its output schemas may be listed.
func (a *admission) keepsStructured() bool {
	server := a.policy.Servers[a.envelope.Server]
	for _, tool := range server.Tools {
		if len(tool.Pipeline) > 0 || len(tool.Cases) > 0 {
			return false
		}
	}
	return server.Trust == clearance.TrustAll && a.result.Taint == clearance.Trusted || server.KeepStructured && a.posture == clearance.Frame
}

// awaitMore keeps the lineage of a call that a retry or a task will finish (R7).
func (a *admission) awaitMore(call Call, d *wire.Draft) {
	follows, life := followTask+d.Task, a.host.store.Keep()
	if d.State != nil {
		follows, life = followState+*d.State, time.Hour
	} else if d.Task == "" {
		return
	}
	lineage := call.Lineage
	lineage.Taint, lineage.Private = a.result.Taint, a.result.Private
	a.also = append(a.also, func(tx *cache.Tx) error {
		lineages.PutFor(tx, lineageKey(a.Name, a.envelope, follows), lineage, life)
		return nil
	})
}

func (a *admission) encodeReply(call Call, d *wire.Draft, failed bool, confirmed *clearance.Label) ([]byte, error) {
	out := make([]byte, 0, d.Size())
	if failed {
		return append(d.Append(wire.Envelope(out, call.ID, "", "error")), '}'), nil
	}
	var meta []rawjson.Member
	if d.ToolResult {
		d.Verdict = a.meta()
		meta = slices.Clip(d.Verdict)
	}
	if call.Asked != nil {
		result, err := rawjson.Parse(d.Append(nil))
		if err != nil {
			return nil, err
		}
		label := clearance.Label{Taint: a.result.Taint, Private: len(a.result.Private) > 0}
		if confirmed != nil {
			label.First = cmp.Or(confirmed.First, &confirmed.Key)
		}
		signed, err := label.Sign(a.host.store.Key(), *call.Asked, result)
		if err != nil {
			return nil, err
		}
		meta = append(meta, rawjson.Member{Name: wire.MetaLabel, Value: signed})
	}
	return append(d.Append(wire.Envelope(out, call.ID, "", "result"), meta...), '}'), nil
}

// unprompted handles a server's own request or notification.
func (a *admission) unprompted(in Incoming, root rawjson.Value) (Delivery, error) {
	method, id, params := root.Get("method").Str(), root.Get("id"), root.Get("params")
	if wire.Known(method) || slices.Contains(a.policy.Servers[in.Server].PassMethods, method) {
		e := a.envelope
		e.Method = method
		a.identify(e)
	}
	_ = a.assess(Call{Lineage: in.Call.Lineage}, params, nil)
	// A request's id passes unchanged, so a notification may not carry one.
	if wantsID := wire.IsRequest(method); wire.Known(method) && wantsID != id.Exists() ||
		id.Exists() && (id.Kind() != rawjson.String && id.Kind() != rawjson.Number || len(id.Raw()) > wire.MaxID) {
		return Delivery{}, notPassedOn(errors.New("its id is missing, out of place or too long"))
	}
	_, o := a.shaping(in.Call)
	d, err := wire.Params(method, params, o)
	if err != nil {
		return Delivery{}, notPassedOn(err)
	}
	if !d.ToolResult { // only an agent can ask for the next page
		a.pageBytes, a.quiet = 0, !id.Exists()
	}
	a.process(a.contents(d, false), clearance.Contract{})
	if d.Void() && id.Exists() {
		return Delivery{}, notPassedOn(errors.New("its text is withheld (" + string(a.result.Reason) + ")"))
	}
	if err := a.commit(d); err != nil || d.Void() {
		return Delivery{}, err
	}
	if d.ToolResult {
		d.Verdict = a.meta()
	}
	data := append(d.Append(wire.Envelope(make([]byte, 0, d.Size()), string(id.Raw()), method, "params")), '}')
	return Delivery{Data: data, Warning: a.omitted(d)}, nil
}
