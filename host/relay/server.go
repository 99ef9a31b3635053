package relay

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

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
		if r.warn("a message from the server was dropped: " + m.Fault.Error()); m.For != "" {
			r.toServer(failure(m.For, mcp.INVALID_REQUEST, m.Fault.Error()))
		}
	case m.Fault != nil:
		if !r.takeReply(m.For, m) && m.For == "" {
			r.suspect(m.Fault)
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
	e := peek(m.Data)
	if e.hasMethod && !e.answers {
		r.unprompted(e, m)
		return
	}
	if e.id != "" && (e.answers || looksLikeMCP(m.Data)) && r.takeReply(e.id, m) {
		return
	}
	problem := "it answers no request that is in progress"
	switch broken := !gjson.ValidBytes(m.Data); {
	case broken && looksLikeMCP(m.Data):
		if id, request := upstream.Salvage(m.Data); !request && r.takeReply(cmp.Or(id, m.For), m) {
			return
		}
		problem = "it is not valid JSON"
		r.suspect(errors.New("the server sent a message that is not valid JSON, which seems to have been this call's reply"))
	case e.id == "" && e.answers && looksLikeMCP(m.Data): // the server could not read some request's id
		if r.takeReply(m.For, m) {
			return
		}
		r.suspect(errors.New("the server sent an error with no id, which seems to have been this call's reply"))
	case e.id == "" || !e.answers:
		problem = "it is not an MCP message; a server's own log belongs on its stderr"
	}
	r.judge(host.Incoming{Data: m.Data, Fault: "a line from the server was ignored, because " + problem}, "")
}

// looksLikeMCP tells a damaged message from a line of a log.
func looksLikeMCP(data []byte) bool {
	if bytes.Contains(data, []byte(`"jsonrpc"`)) {
		return true
	}
	data = bytes.TrimSpace(data)
	return bytes.HasPrefix(data, []byte("{")) && !bytes.HasPrefix(data, []byte("{'")) && !gjson.ValidBytes(data)
}

// takeReply has m judged as the reply to the call with this id, if there is one.
func (r *Relay) takeReply(id string, m upstream.Message) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	c := r.calls[idKey(id)]
	if c == nil || !c.forwarded {
		return false
	}
	r.judgeReply(c, m)
	r.blame()
	return true
}

// judgeReply settles c, and delivers what the host makes of m. The caller holds r.mu.
func (r *Relay) judgeReply(c *call, m upstream.Message) {
	r.settle(c)
	in := host.Incoming{Peer: r.Peer, Call: c.Call, Reply: true, Data: m.Data}
	if m.Fault != nil {
		in.Fault = m.Fault.Error()
	}
	for _, a := range m.Attempts {
		in.Attempts = append(in.Attempts, clearance.Attempt(a))
	}
	r.work.Go(func() {
		d, err := r.receive(in)
		if err != nil {
			d.Data = failure(c.id, mcp.INTERNAL_ERROR, "The result is withheld, because it could not be recorded: "+err.Error()+". The call may have run; check before repeating it.")
		}
		r.reply(c, d.Data)
	})
}

func (r *Relay) receive(in host.Incoming) (host.Delivery, error) {
	d, err := r.Guard.Receive(context.Background(), in)
	if err != nil {
		r.warn(err.Error())
		return host.Delivery{}, err
	}
	if r.warn(d.Warning); d.HeldBack {
		r.mu.Lock()
		r.heldBack = true
		r.mu.Unlock()
	}
	return d, nil
}

func (r *Relay) unprompted(e envelope, m upstream.Message) {
	in := host.Incoming{Data: m.Data}
	r.mu.Lock()
	c := r.calls[idKey(cmp.Or(e.params.Get(`_meta.io\.modelcontextprotocol/subscriptionId`).Raw, m.For))]
	if e.method == wire.Progress {
		if c = r.progress[idKey(e.params.Get("progressToken").Raw)]; c == nil {
			in.Fault = "a progress notification was ignored, because its token belongs to no request"
		}
	}
	belongs := ""
	if c != nil && c.forwarded {
		in.Call, belongs = c.Call, c.id
	}
	r.mu.Unlock()
	if delivered := r.judge(in, belongs); !delivered && e.id != "" && gjson.Valid(e.id) { // the server must not wait for ever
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

// When a damaged message names no call, it may have been the reply to any that
// was in progress. The last of them to go unanswered gets the error, after a
// short wait; after a long one, all that are left do.
const (
	shortWait = 2 * time.Second
	longWait  = 30 * time.Second
)

type suspicion struct {
	cause error
	calls []*call
	since time.Time
}

func (r *Relay) suspect(cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &suspicion{cause: cause, since: time.Now()}
	for _, c := range r.calls {
		if c.forwarded && c.method != wire.Listen {
			s.calls = append(s.calls, c)
		}
	}
	if len(s.calls) == 0 || len(r.suspects) == 256 {
		return
	}
	r.suspects = append(r.suspects, s)
	for _, wait := range []time.Duration{shortWait, longWait} {
		time.AfterFunc(wait, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.blame()
		})
	}
}

// blame fails the calls that a damaged message must have been meant for. The caller holds r.mu.
func (r *Relay) blame() {
	r.suspects = slices.DeleteFunc(r.suspects, func(s *suspicion) bool {
		s.calls = slices.DeleteFunc(s.calls, func(c *call) bool { return r.calls[idKey(c.id)] != c })
		if waited := time.Since(s.since); waited < shortWait || len(s.calls) > 1 && waited < longWait {
			return len(s.calls) == 0
		}
		for _, c := range s.calls {
			r.judgeReply(c, upstream.Message{Fault: s.cause})
		}
		return true
	})
}
