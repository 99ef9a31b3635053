package relay

import (
	"context"
	"crypto/rand"
	"errors"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// Handle takes one message or batch from the client, and keeps data. Messages
// reach the server in the order of these calls. It waits for the gate, but never
// for the server, a guest or a person.
func (r *Relay) Handle(data []byte) {
	messages := split(data)
	if messages == nil {
		r.handle(data, nil)
		return
	}
	b := &batch{waiting: 1} // held open until all of it has been read
	for _, m := range messages {
		r.handle(m, b)
	}
	r.reply(&call{batch: b}, nil)
}

// Refuse answers a client's message that its transport could not carry.
func (r *Relay) Refuse(m upstream.Message) {
	if text := "The message was not sent: " + m.Fault.Error(); m.Request || m.For == "" {
		r.reply(&call{id: m.For}, failure(m.For, mcp.INVALID_REQUEST, text))
	} else { // it answered a request of the server's, which would otherwise wait for ever
		r.toServer(failure(m.For, mcp.INTERNAL_ERROR, text))
	}
}

func (r *Relay) handle(data []byte, b *batch) {
	e := peek(data)
	if e.id == "" && !wellFormed(data) { // its id may come after the damage
		if id, request := upstream.Salvage(data); id != "" {
			e.id, e.hasMethod = id, request
		}
	}
	c := &call{id: usableID(e.id), method: e.method, batch: b}
	switch {
	case e.hasMethod && c.id != "":
		r.request(c, e, data)
	case e.hasMethod && !wire.IsRequest(e.method):
		r.notify(e, data)
	case e.answers && !e.hasMethod:
		r.respond(e, data)
	default: // a request with no id would pass the gate unseen
		if b != nil {
			b.expect()
		}
		code, text := mcp.INVALID_REQUEST, "it is not a JSON-RPC request with an id, a notification or a response"
		if _, err := rawjson.Parse(data); err != nil {
			code, text = mcp.PARSE_ERROR, err.Error()
		}
		r.reply(c, failure(c.id, code, "The message was not sent, because "+text+"."))
	}
}

// respond passes on the client's response to a request. A server could find a request of its own in a broken one.
func (r *Relay) respond(e envelope, data []byte) {
	if r.answered(e.id, data) {
		return
	}
	if _, err := wire.ParseFromClient(data); err != nil {
		data = failure(e.id, mcp.INTERNAL_ERROR, "The client's response was not sent, because "+err.Error()+".")
	}
	r.toServer(data)
}

func (r *Relay) notify(e envelope, data []byte) {
	if _, err := wire.ParseRequest(data); err != nil {
		r.warn("a notification from the client was dropped, because " + err.Error())
		return
	}
	if e.method == wire.Cancelled {
		r.mu.Lock()
		c := r.calls[idKey(e.params.Get("requestId").Raw)]
		known := c != nil && r.settle(c)
		local := known && !c.forwarded
		if local && c.abandon != nil {
			c.abandon()
		}
		r.mu.Unlock()
		if known {
			r.reply(c, nil)
		}
		if local {
			return
		}
	}
	r.toServer(data)
}

// describe notes what a request's params say of c, and reports whether it may call one of the host's own tools.
func (c *call) describe(e envelope) (own bool) {
	for name, value := range e.params.ForEach { // one pass, which skips the arguments
		switch name.Str {
		case "name":
			own = e.method == wire.CallTool && strings.HasPrefix(value.Str, wire.OwnPrefix)
		case "uri":
			c.uri = strings.Clone(value.Str)
		case "task":
			c.task = value.IsObject()
		case "_meta":
			c.token = idKey(value.Get("progressToken").Raw)
		}
	}
	return own
}

func (r *Relay) request(c *call, e envelope, data []byte) {
	if c.batch != nil {
		c.batch.expect()
	}
	own := c.describe(e)
	r.mu.Lock()
	if e.method == wire.Initialize {
		request, _ := wire.ParseRequest(data)
		declared := request.Declared()
		r.Peer.CanAsk, r.Peer.CanOpen = declared.Form, declared.URL
	}
	peer, refusal := r.Peer, ""
	switch {
	case r.ended != nil:
		refusal = r.ended.Error()
	case r.calls[idKey(c.id)] != nil:
		refusal = "its id belongs to a request that is still in progress"
	default:
		r.calls[idKey(c.id)] = c
		r.work.Add(1)
	}
	r.mu.Unlock()
	if refusal != "" {
		r.reply(c, failure(c.id, mcp.INVALID_REQUEST, "The request was not sent: "+refusal+"."))
		return
	}
	defer r.work.Done()
	out := host.Outgoing{Peer: peer, Data: data}
	if own { // it may run a guest, or fetch
		r.aside(c, func(ctx context.Context) { r.dispatch(ctx, c, out) })
	} else {
		r.dispatch(context.Background(), c, out)
	}
}

// aside goes on with c in a goroutine, which a cancellation of c stops.
func (r *Relay) aside(c *call, f func(context.Context)) {
	ctx, cancel := context.WithCancel(r.ctx)
	r.mu.Lock()
	c.abandon = cancel
	if r.calls[idKey(c.id)] != c {
		cancel()
	}
	r.mu.Unlock()
	r.work.Add(1)
	go func() {
		defer r.work.Done()
		defer cancel()
		f(ctx)
	}()
}

func (r *Relay) dispatch(ctx context.Context, c *call, out host.Outgoing) {
	d, err := r.Guard.Send(ctx, out)
	if errors.Is(err, host.ErrInvalid) {
		r.answer(c, failure(c.id, mcp.INVALID_REQUEST, err.Error()))
		return
	} else if err != nil {
		if ctx.Err() == nil {
			r.warn(err.Error())
		}
		r.answer(c, failure(c.id, mcp.INTERNAL_ERROR, "The request was not sent: "+err.Error()))
		return
	}
	r.warn(d.Warning)
	r.relist(c, d)
	switch {
	case d.Question != nil:
		r.aside(c, func(ctx context.Context) {
			if out.Response = r.ask(ctx, c, *d.Question); out.Response != nil {
				r.dispatch(ctx, c, out)
			} else {
				r.answer(c, failure(c.id, mcp.INTERNAL_ERROR, "The request was not sent: the connection ended before the user answered."))
			}
		})
	case d.Forward:
		if d.Data != nil {
			out.Data = d.Data
		}
		r.forward(c, d, out.Data)
	default:
		r.answer(c, d.Data)
	}
}

// relist tells the client when a demotion or an approval has changed what tools/list would say.
func (r *Relay) relist(c *call, d host.Dispatch) {
	if c.method != wire.CallTool || d.Call.Envelope.Server != r.Peer.Server || d.Call.Modern {
		return
	}
	r.mu.Lock()
	changed := d.Relist || r.heldBack && !d.HeldBack
	r.heldBack = d.HeldBack
	r.mu.Unlock()
	if changed {
		r.Deliver(Message{Data: wire.Message("", string(mcp.MethodNotificationToolsListChanged), "params", []byte("{}")), For: c.id})
	}
}

func (r *Relay) forward(c *call, d host.Dispatch, data []byte) {
	r.mu.Lock()
	wanted, err := r.calls[idKey(c.id)] == c, r.ended
	if wanted && err == nil {
		c.Call, c.forwarded, c.piped = d.Call, true, d.Piped
		if c.token != "" {
			r.progress[c.token] = c
		}
		switch c.method {
		case wire.Subscribe:
			r.subscribed[c.uri] = d.Call
		case wire.Unsubscribe:
			delete(r.subscribed, c.uri)
		}
	}
	r.mu.Unlock()
	if wanted && err == nil {
		err = r.conn.Send(data, d.Repeatable)
	}
	if err != nil {
		r.answer(c, failure(c.id, mcp.INTERNAL_ERROR, "The request was not sent: "+err.Error()))
	}
}

// questionPrefix starts the ids of the relay's own requests. The rest is random, so a server cannot use or cancel one.
const questionPrefix = `"quarantine-`

// ask puts a question to the person through the client. It returns nil if the call ends first.
func (r *Relay) ask(ctx context.Context, c *call, q host.Question) *host.Response {
	id, answer := r.questionID()+rand.Text()+`"`, make(chan []byte, 1)
	r.mu.Lock()
	gone := r.clientEOF
	if !gone {
		r.questions[idKey(id)] = answer
	}
	r.mu.Unlock()
	if gone {
		return q.Respond(rawjson.Value{})
	}
	r.Deliver(Message{Data: wire.Message(id, wire.Elicit, "params", q.Params), For: c.id})
	select {
	case data := <-answer:
		reply, _ := rawjson.Parse(data)
		return q.Respond(reply.Get("result"))
	case <-ctx.Done():
	case <-r.serverGone:
	}
	r.answered(id, nil)
	r.Deliver(Message{Data: wire.Message("", wire.Cancelled, "params", []byte(`{"requestId":`+id+`}`))})
	return nil
}

// questionID tells this relay's questions from those of a server that is another relay.
func (r *Relay) questionID() string { return questionPrefix + r.name + "-" }

// answered passes a client's response to the question that waits for it. It
// reports whether the id is of this relay's making: no server may see that answer, even a late one.
func (r *Relay) answered(id string, data []byte) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	if answer := r.questions[idKey(id)]; answer != nil {
		delete(r.questions, idKey(id))
		answer <- data
	}
	return strings.HasPrefix(idKey(id), r.questionID())
}
