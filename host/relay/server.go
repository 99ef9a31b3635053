package relay

import (
	"cmp"
	"context"
	"slices"
	"strings"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// fromServer judges notifications and requests in the order that they came, and
// replies in parallel. So whatever came before a reply is delivered before it.
func (r *Relay) fromServer(m upstream.Message) {
	switch {
	case m.Closed:
		r.end(m.Fault)
	case m.Fault != nil && m.Request:
		r.warn("a message from the server was dropped: " + m.Fault.Error())
		if m.For != "" {
			r.failServer(m.For, mcp.INVALID_REQUEST, words.From(m.Fault))
		}
	case m.Fault != nil:
		if !r.takeReply(m.For, m) && m.For == "" {
			r.notePossibleLoss("", m.Fault)
		}
	default:
		messages, _ := jsonrpc.Split(m.Data)
		for _, m.Data = range messages {
			r.route(m)
		}
	}
}

func (r *Relay) route(m upstream.Message) {
	switch e := jsonrpc.Read(m.Data); {
	case !e.Versioned && e.Extras: // a log in JSON has ids, methods and errors too
		r.stray(&jsonrpc.Route{}, m)
	case e.Method.Exists() && !e.Answers():
		r.unprompted(e, m)
	case !e.Answers() || !r.takeReply(e.ID.Raw, m):
		r.stray(e, m)
	}
}

// briefBytes bounds a message that is judged while others wait, which then takes well under a millisecond.
const briefBytes = 48 << 10

// takeReply has m judged as the reply to the call with this id, if there is one.
func (r *Relay) takeReply(id string, m upstream.Message) bool {
	r.mu.Lock()
	c := r.calls[jsonrpc.Key(id)]
	if !c.forwarded() {
		r.mu.Unlock()
		return false
	}
	deliver := r.judgeReply(c, m)
	r.failLostCalls()
	brief := len(r.calls) == 0 && len(m.Data) <= briefBytes && !c.piped
	r.mu.Unlock()
	if brief || c.task || c.method == wire.Initialize { // what follows the last two makes sense only after them
		deliver()
	} else {
		go deliver()
	}
	return true
}

// judgeReply ends c's time in progress, and returns what delivers the host's word on m.
// The caller holds r.mu, and calls that without it.
func (r *Relay) judgeReply(c *call, m upstream.Message) (deliver func()) {
	r.remove(c)
	c.unanswered = nil
	in := host.Incoming{Peer: r.Peer, Call: c.sent, Reply: true, Data: m.Data}
	if m.Fault != nil {
		in.Fault, in.NotRun = words.From(m.Fault), m.NotRun
	}
	for _, a := range m.Attempts {
		in.Attempts = append(in.Attempts, clearance.Attempt(a))
	}
	ctx := context.Background()
	if c.piped && !c.counted {
		ctx = c.withProgress(ctx)
	}
	r.work.Add(1)
	return func() {
		defer r.work.Done()
		d, err := r.receive(ctx, in)
		if err != nil {
			text := words.Of("The result is withheld, because it could not be recorded: %s. %s", guardError(err),
				in.Outcome())
			d.Message = c.failure(mcp.INTERNAL_ERROR, text)
		}
		c.finish(d.Message)
	}
}

func (r *Relay) receive(ctx context.Context, in host.Incoming) (host.Delivery, error) {
	d, err := r.Guard.Receive(ctx, in)
	if err != nil {
		r.warn(err.Error())
		return host.Delivery{}, err
	}
	if d.Warning != "" {
		r.noteRunTogether(in.Data)
	}
	r.warn(d.Warning)
	if d.HeldBack {
		r.mu.Lock()
		r.heldBack = true
		r.mu.Unlock()
	}
	return d, nil
}

// unprompted handles a server's own request or notification.
func (r *Relay) unprompted(e *jsonrpc.Route, m upstream.Message) {
	in, deliver := host.Incoming{Data: m.Data}, r.Deliver
	r.mu.Lock()
	c := r.calls[jsonrpc.Key(cmp.Or(e.Subscription.Raw, m.For))] // that it belongs to
	var subscriber *call
	switch e.Method.Str {
	case jsonrpc.Progress:
		c = r.progress[jsonrpc.Key(e.ProgressToken.Raw)]
		if c == nil {
			in.Fault = words.Of("a progress notification was ignored, because its token belongs to no request")
			break
		}
		if c.alias != "" {
			in.Data = jsonrpc.Splice(in.Data, jsonrpc.Edit{At: e.ProgressToken, With: c.token})
		}
		c.counted = true
		r.noteStillRunning(c)
	case wire.Updated:
		subscriber = r.subscribed[e.URI.Str]
	case jsonrpc.Cancelled: // this is how a server ends a subscription
		if ended := r.calls[jsonrpc.Key(e.RequestID.Raw)]; ended != nil && ended.method == jsonrpc.Listen {
			c = ended
			r.remove(c)
			defer c.finish(host.Released{})
		}
	}
	if c.forwarded() {
		deliver = c.Deliver
	}
	readers := r.readers(cmp.Or(subscriber, c), &in)
	r.mu.Unlock()
	d, id := r.receiveFor(readers, in), jsonrpc.UsableID(e.ID.Raw)
	switch {
	case !d.Message.IsZero():
		deliver(Message{Data: d.Message, Method: strings.Clone(e.Method.Str), ID: id, Readers: readers})
	case d.Refusal != nil:
		r.toServer(d.Refusal)
	case id != "":
		r.failServer(id, mcp.INVALID_REQUEST,
			words.Of("The request could not be read or recorded, and was not passed on."))
	}
}

// readers completes in, and returns whom it may be meant for: the caller of its call, if it
// has one, and otherwise that of any request in progress. The caller holds r.mu.
func (r *Relay) readers(of *call, in *host.Incoming) (readers []host.Caller) {
	in.Peer = r.Peer
	if of.forwarded() {
		in.Call = of.sent
		return []host.Caller{of.Caller}
	}
	for _, c := range r.calls {
		if !slices.Contains(readers, c.Caller) {
			readers = append(readers, c.Caller)
		}
	}
	if readers == nil {
		return []host.Caller{r.latest}
	}
	return readers
}

// receiveFor has a message judged for each of its readers. Each takes its taint,
// and the strictest decides what is shown.
func (r *Relay) receiveFor(readers []host.Caller, in host.Incoming) (strictest host.Delivery) {
	for i, reader := range readers {
		in.Caller = reader
		d, err := r.receive(context.Background(), in)
		if err != nil {
			return host.Delivery{}
		}
		if i == 0 || d.Posture.Stricter(strictest.Posture) != strictest.Posture {
			strictest = d
		}
	}
	return strictest
}
