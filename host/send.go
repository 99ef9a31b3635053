package host

import (
	"cmp"
	"context"
	"encoding/base64"
	"strings"

	"github.com/go-json-experiment/json"
	"github.com/go-json-experiment/json/jsontext"
	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/rescue"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

const (
	maxMessage  = upstream.MaxMessage
	maxToolName = 256
)

// Peer is one MCP connection: a client, and the server that it talks to.
type Peer struct {
	Caller
	Server   string // a safe name
	Identity string // see [Identity]
	Tools    ToolSet
	// The client said in initialize that it can put a question to its person: as a form, and as a page to open.
	CanAsk, CanOpen bool
}

// Call is what the host needs back with a request's reply. The relay keeps it,
// so a reply can be judged by a service that did not see its request.
type Call struct {
	Lineage
	Caller Caller
	ID     string // the request's id, as JSON
	Modern bool
	Params []byte // the request's, without its arguments
	// Declared is what a request of the stateless era says that its client can answer.
	Declared wire.Declared
	Sent     *clearance.Challenge // that the server's label must answer
	Asked    *clearance.Challenge // that the client, another host, wants our label to answer
}

// Outgoing is a client's request.
type Outgoing struct {
	Peer
	Data     []byte
	Response *Response // to the Question that this request last got
}

// Dispatch says what to do with a request: forward it, answer it, or ask the person first.
type Dispatch struct {
	Forward    bool
	Data       []byte // the reply; or, with Forward, the request if it is not the client's own bytes
	Call       Call
	Repeatable bool
	Piped      bool // its result goes through guests of the policy's choosing, which may take long
	Question   *Question
	Posture    clearance.Posture // in force for its context
	Relist     bool              // tell the client that the tool list has changed
	HeldBack   bool              // it calls a tool of a server whose definitions wait for approval
	Warning    string            // for the person who runs the relay
}

// Send gates and records a client's request. It answers the host's own tools itself.
func (h *Host) Send(ctx context.Context, o Outgoing) (_ Dispatch, err error) {
	defer rescue.Into(&err, &h.log)
	r, err := wire.ParseRequest(o.Data)
	if err != nil {
		return Dispatch{}, invalid("the request was not sent, because %v", err)
	}
	call := Call{ID: string(r.Root.Get("id").Raw()), Modern: r.Modern(), Declared: r.Declared()}
	if nonce := r.Meta.Get(wire.MetaNonce).Str(); nonce != "" && len(nonce) <= wire.MaxID {
		call.Asked = new(clearance.NewChallenge(nonce, r.Method, r.Params))
	}
	resumed, response, answers := h.resume(r)
	if answers {
		r, o.Response = resumed, response
	}
	// Only the server may get restored. All that the client or its model sees again is taken from r.
	restored, hadStandIns, err := h.standIns.restore(o.Server, r)
	if err != nil {
		return Dispatch{}, invalid("the request was not sent, because %v", err)
	}
	q := propose(o, restored)
	if len(q.tool) > maxToolName || len(r.Method) > maxToolName {
		return Dispatch{}, invalid("the request was not sent, because its method or tool has a name over %d bytes", maxToolName)
	}
	call.Caller = q.caller
	own := q.calls() && o.Tools.has(q.tool)
	if own { // its reply is the host's own, and needs no label
		call.Asked = nil
	}
	if own && q.tool != fetchTool {
		return h.ownTool(ctx, call, q)
	} else if own {
		q.server, q.identity, q.tool = ownServer, "", "fetch"
		q.readOnly, q.relayed = true, false
	}
	p, err := h.gate(ctx, q)
	if err != nil {
		return Dispatch{}, err
	}
	call.Lineage = p.Lineage
	d := Dispatch{Call: call, Posture: p.posture, Repeatable: p.repeatable, Piped: p.piped, Relist: p.relist, HeldBack: p.heldBack, Warning: h.Warning()}
	switch {
	case p.question != nil && r.Modern():
		d.Data = h.askInResult(call.ID, r, p.question)
	case p.question != nil:
		d.Question = p.question
	case !p.allowed:
		d.Data, d.Warning = h.turnBack(call, r, p), cmp.Or(p.warning(), d.Warning)
	case own:
		if p.arguments != nil {
			q.arguments, _ = rawjson.Parse(p.arguments)
		}
		q.tool = fetchTool
		return h.ownTool(ctx, call, q)
	default:
		d.Call.Params = echoable(r)
		return forward(d, restored, p, answers || hadStandIns)
	}
	return d, nil
}

func propose(o Outgoing, r wire.Request) proposal {
	q := proposal{caller: o.Caller, server: o.Server, identity: o.Identity, method: r.Method, answer: o.Response, canAsk: o.CanAsk, relayed: true}
	q.caller.Conversation, q.caller.ToolUse = cmp.Or(r.Conversation(), o.Conversation), r.ToolUse()
	if r.Modern() { // only these can be answered with a question
		q.canAsk = r.Declared().Form && (q.calls() || r.Method == wire.GetPrompt || r.Method == wire.ReadResource)
	}
	switch {
	case q.calls(), r.Method == wire.GetPrompt:
		q.tool, q.arguments = r.Params.Get("name").Str(), r.Params.Get("arguments")
	case strings.HasPrefix(r.Method, "tasks/"):
		task := r.Params.Get("taskId")
		q.follows = followTask + task.Str()
		if r.Method == wire.UpdateTask { // so that an approval is for this task alone
			q.arguments, _ = rawjson.Parse(rawjson.With(rawjson.Value{}, rawjson.Member{Name: "taskId", Value: task.Raw()}))
		}
	case !wire.Housekeeping(r.Method):
		q.arguments, _ = rawjson.Parse(rawjson.With(r.Params, rawjson.Member{Name: "_meta"}, rawjson.Member{Name: "requestState"}, rawjson.Member{Name: "inputResponses"}))
	}
	if q.follows == "" && (r.Params.Get("requestState").Exists() || r.Params.Get("inputResponses").Exists()) {
		q.follows = followState + r.Params.Get("requestState").Str()
	}
	return q
}

// forward finishes the dispatch of a request that may be sent.
func forward(d Dispatch, r wire.Request, p passage, changed bool) (_ Dispatch, err error) {
	var edits []rawjson.Member
	if p.arguments != nil {
		edits = append(edits, rawjson.Member{Name: "arguments", Value: p.arguments})
	}
	if p.labelled {
		nonce := rawjson.Member{Name: wire.MetaNonce, Value: rawjson.AppendString(nil, p.Envelope.Call)}
		edits = append(edits, rawjson.Member{Name: "_meta", Value: rawjson.With(r.Meta, nonce)})
	}
	if edits != nil {
		if r, err = r.With(edits...); err != nil {
			return d, invalid("the request was not sent, because %v", err)
		}
	}
	if p.labelled {
		d.Call.Sent = new(clearance.NewChallenge(p.Envelope.Call, r.Method, r.Params))
	}
	d.Forward = true
	if changed || edits != nil {
		d.Data = r.Root.Raw()
	}
	d.Repeatable = d.Repeatable && (r.Method == wire.CallTool || wire.Repeatable(r.Method)) && !r.Params.Get("task").Exists()
	return d, nil
}

// echoable returns the params of r that its reply may repeat.
func echoable(r wire.Request) []byte {
	params := rawjson.With(r.Params, rawjson.Member{Name: "arguments"}, rawjson.Member{Name: "_meta"}, rawjson.Member{Name: "inputResponses"})
	if len(params) <= len("{}") || len(params) >= 64<<10 {
		return nil
	}
	return params
}

func (p passage) warning() string {
	if p.approval == nil || p.approval.State != Pending {
		return ""
	}
	return "a call to " + p.Envelope.Label() + ` is held; to answer, run "quarantine approvals" in a terminal`
}

// turnBack answers a request that is held or refused.
func (h *Host) turnBack(call Call, r wire.Request, p passage) []byte {
	text := "Not run: " + p.refusal + "."
	if p.approval != nil {
		text = p.approval.notice()
	}
	notice := framing.New(h.frameKey, p.context, p.Envelope).Say("%s", text)
	if r.Method != wire.CallTool || r.Params.Get("task").Exists() {
		return wire.Failure(call.ID, mcp.INVALID_REQUEST, string(notice.Bytes()))
	}
	d := wire.Own(call.Modern)
	d.IsError, d.Extra = true, []framing.Piece{notice}
	meta := clearanceMeta(p.Envelope.Call, p.context, &clearance.Result{Verdict: clearance.Cleared, Taint: clearance.Trusted})
	return wire.Message(call.ID, "", "result", d.Append(nil, meta...))
}

// askKey names our question among a result's inputRequests.
const askKey = "quarantine_approval"

// askState is the requestState of our question. It carries the server's own
// round trip, if the request was in the middle of one. The nonce is its proof.
type askState struct {
	ID, Nonce string
	State     jsontext.Value `json:",omitzero"`
	Responses jsontext.Value `json:",omitzero"`
}

// statePrefix tells our requestState from a server's, which may be another host's.
func (h *Host) statePrefix() string { return "quarantine." + h.secretID("state") + "." }

// askInResult puts a question to a stateless client, which answers by sending its request again.
func (h *Host) askInResult(id string, r wire.Request, q *Question) []byte {
	state, _ := json.Marshal(askState{q.ID, q.Nonce, r.Params.Get("requestState").Raw(), r.Params.Get("inputResponses").Raw()}, jsontext.AllowInvalidUTF8(true))
	return wire.Message(id, "", "result", []byte(`{"resultType":"input_required","inputRequests":{"`+askKey+`":{"method":"`+wire.Elicit+`","params":`+
		string(q.Params)+`}},"requestState":"`+h.statePrefix()+base64.RawURLEncoding.EncodeToString(state)+`"}`))
}

// resume takes our question's state and answer out of a request, which is then as it was when we asked.
func (h *Host) resume(r wire.Request) (wire.Request, *Response, bool) {
	text := r.Params.Get("requestState").Str()
	if text == "" {
		return r, nil, false
	}
	encoded, ours := strings.CutPrefix(text, h.statePrefix())
	data, err := base64.RawURLEncoding.DecodeString(encoded)
	var state askState
	if !ours || err != nil || json.Unmarshal(data, &state, jsontext.AllowInvalidUTF8(true)) != nil {
		return r, nil, false
	}
	response := Question{ID: state.ID, Nonce: state.Nonce}.Respond(r.Params.Get("inputResponses").Get(askKey))
	resumed, err := r.With(rawjson.Member{Name: "requestState", Value: state.State}, rawjson.Member{Name: "inputResponses", Value: state.Responses})
	return resumed, response, err == nil
}
