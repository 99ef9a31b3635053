package relay

import (
	"cmp"
	"context"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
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
			r.toServer(failure(m.For, mcp.INVALID_REQUEST, m.Fault.Error()))
		}
	case m.Fault != nil:
		if !r.takeReply(m.For, m) && m.For == "" {
			r.suspect("", m.Fault)
		}
	default:
		if messages := split(m.Data); messages == nil {
			r.route(m)
		} else {
			for _, m.Data = range messages {
				r.route(m)
			}
		}
	}
}

func (r *Relay) route(m upstream.Message) {
	switch e := peek(m.Data); {
	case !e.versioned && e.extras: // a log in JSON has ids, methods and errors too
		r.stray(envelope{}, m)
	case e.hasMethod && !e.answers:
		r.unprompted(e, m)
	case !e.answers || !r.takeReply(e.id, m):
		r.stray(e, m)
	}
}

// takeReply has m judged as the reply to the call with this id, if there is one.
func (r *Relay) takeReply(id string, m upstream.Message) bool {
	r.mu.Lock()
	c := r.calls[idKey(id)]
	if c == nil || !c.forwarded {
		r.mu.Unlock()
		return false
	}
	deliver := r.judgeReply(c, m)
	r.blame()
	brief := len(r.calls) == 0 && len(m.Data) <= briefBytes && !c.piped
	r.mu.Unlock()
	if brief || c.task || c.method == wire.Initialize { // what follows the last two makes sense only after them
		deliver()
	} else {
		go deliver()
	}
	return true
}

// briefBytes bounds a message that is judged while others wait, which then takes well under a millisecond.
const briefBytes = 48 << 10

// judgeReply settles c, and returns what delivers the host's word on m. The caller holds r.mu, and calls that without it.
func (r *Relay) judgeReply(c *call, m upstream.Message) (deliver func()) {
	r.settle(c)
	in := host.Incoming{Peer: r.Peer, Call: c.Call, Reply: true, Data: m.Data}
	if m.Fault != nil {
		in.Fault, in.NotRun = m.Fault.Error(), m.NotRun
	}
	for _, a := range m.Attempts {
		in.Attempts = append(in.Attempts, clearance.Attempt(a))
	}
	r.work.Add(1)
	return func() {
		defer r.work.Done()
		d, err := r.receive(in)
		if err != nil {
			d.Data = failure(c.id, mcp.INTERNAL_ERROR, "The result is withheld, because it could not be recorded: "+err.Error()+". "+in.Outcome())
		}
		r.reply(c, d.Data)
	}
}

func (r *Relay) receive(in host.Incoming) (host.Delivery, error) {
	d, err := r.Guard.Receive(context.Background(), in)
	if err != nil {
		r.warn(err.Error())
		return host.Delivery{}, err
	}
	if d.Warning != "" {
		r.suspectRest(in.Data)
	}
	r.warn(d.Warning)
	if d.HeldBack {
		r.mu.Lock()
		r.heldBack = true
		r.mu.Unlock()
	}
	return d, nil
}

func (r *Relay) unprompted(e envelope, m upstream.Message) {
	in, belongs := host.Incoming{Data: m.Data}, ""
	r.mu.Lock()
	c := r.calls[idKey(cmp.Or(e.params.Get(`_meta.io\.modelcontextprotocol/subscriptionId`).Raw, m.For))]
	switch e.method {
	case wire.Progress:
		if c = r.progress[idKey(e.params.Get("progressToken").Raw)]; c == nil {
			in.Fault = "a progress notification was ignored, because its token belongs to no request"
		}
		r.acquit(c)
	case wire.Updated:
		in.Call = r.subscribed[e.params.Get("uri").Str]
	case wire.Cancelled: // this is how a server ends a subscription
		if ended := r.calls[idKey(e.params.Get("requestId").Raw)]; ended != nil && ended.method == wire.Listen && r.settle(ended) {
			c = ended
			defer r.reply(c, nil)
		}
	}
	if c != nil && c.forwarded {
		belongs = c.id
		if in.Call.ID == "" {
			in.Call = c.Call
		}
	}
	r.mu.Unlock()
	if delivered := r.judge(in, belongs); !delivered && usableID(e.id) != "" { // the server must not wait for ever
		r.toServer(failure(e.id, mcp.INVALID_REQUEST, "The request could not be read or recorded, and was not passed on."))
	}
}

// judge passes on what the host makes of a message that is not a reply, and reports whether that was anything.
func (r *Relay) judge(in host.Incoming, belongs string) bool {
	r.mu.Lock()
	in.Peer = r.Peer
	r.mu.Unlock()
	d, _ := r.receive(in)
	switch {
	case d.Data == nil:
		return false
	case d.ToServer:
		r.toServer(d.Data)
	default:
		r.Deliver(Message{Data: d.Data, For: belongs})
	}
	return true
}
