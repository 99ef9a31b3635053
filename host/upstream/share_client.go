package upstream

import (
	"slices"
	"sync"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

const (
	queueOverhead = 1 << 10 // charged for each queued message, to bound their number
	maxAsked      = 256     // of the server's requests that one client may leave open
)

var (
	errUnroutable = words.Of("the message is not valid JSON-RPC, or repeats a member, so it was not sent; correct it")
	errIDInUse    = words.Of("a request with this id is still in flight, so this one was not sent; use a new id")
	errSlowClient = words.Of("the client fell too far behind in reading and was disconnected")
)

// client is one user of a Shared.
type client struct {
	shared  *Shared
	deliver func(Message)
	sending sync.Mutex // keeps a cancellation behind its request

	// Guarded by Shared.mu.
	requests map[string]*pendingRequest // by the key of the client's id
	asked    map[string]*link           // the server's requests that it may answer
	closed   bool

	mu      sync.Mutex
	queue   []Message
	backlog int // above zero while drain runs
	last    bool
}

func (c *client) Send(msg []byte, repeatable bool) error {
	if !jsonrpc.WellFormed(msg) {
		return errUnroutable
	}
	c.sending.Lock()
	defer c.sending.Unlock()
	messages, _ := jsonrpc.Split(msg)
	for _, one := range messages {
		if err := c.send(one, repeatable); err != nil {
			return err
		}
	}
	return nil
}

func (c *client) send(msg []byte, repeatable bool) error {
	f := jsonrpc.Read(msg)
	s := c.shared
	if f.Ambiguous || !f.Method.Exists() && !f.IsReply() || f.ID.Exists() && jsonrpc.Key(f.ID.Raw) == "" ||
		f.IsRequest() && f.Method.Str == jsonrpc.Cancelled {
		return errUnroutable
	}
	s.mu.Lock()
	closed := c.closed
	var l *link
	switch pending := c.requests[jsonrpc.Key(f.RequestID.Raw)]; {
	case f.IsReply():
		if l = c.asked[jsonrpc.Key(f.ID.Raw)]; l != nil {
			c.answered(l, jsonrpc.Key(f.ID.Raw))
		}
	case f.Method.Str == jsonrpc.Cancelled && pending != nil:
		pending.forget()
		l = pending.link
		msg = jsonrpc.Splice(msg, jsonrpc.Edit{At: f.RequestID, With: pending.ours})
	}
	s.mu.Unlock()
	switch {
	case closed:
		return ErrClosed
	case l != nil:
		return l.conn.Send(msg, repeatable)
	case f.IsReply() || f.Method.Str == jsonrpc.Cancelled:
		return nil // it names nothing of this client's
	}
	l, err := s.connect()
	if err != nil {
		return err
	}
	if !f.IsRequest() {
		return l.conn.Send(msg, repeatable)
	}
	return c.request(l, msg, f, repeatable)
}

func (c *client) request(l *link, msg []byte, f *jsonrpc.Route, repeatable bool) error {
	s := c.shared
	s.mu.Lock()
	if c.requests[jsonrpc.Key(f.ID.Raw)] != nil {
		s.mu.Unlock()
		return errIDInUse
	}
	if l.dead {
		s.mu.Unlock()
		return words.Of("the server ended before the call was sent; see its log for the cause, then try again")
	}
	pending := s.register(l, c, f)
	s.mu.Unlock()
	id := jsonrpc.Edit{At: f.ID, With: pending.ours}
	token := jsonrpc.Edit{At: f.OfferedToken, With: pending.ours}
	err := l.conn.Send(jsonrpc.Splice(msg, id, token), repeatable)
	if err != nil {
		s.mu.Lock()
		pending.forget()
		s.mu.Unlock()
	}
	return err
}

// ask lets c answer the server's request key. The caller holds Shared.mu.
func (c *client) ask(l *link, key string) bool {
	if len(c.asked) >= maxAsked || l.asked[key] != nil {
		return false
	}
	if c.asked == nil {
		c.asked = map[string]*link{}
	}
	c.asked[key] = l
	l.asked[key] = c
	return true
}

func (c *client) answered(l *link, key string) {
	delete(c.asked, key)
	delete(l.asked, key)
}

func (c *client) Close() error {
	c.sending.Lock()
	defer c.sending.Unlock()
	c.shared.mu.Lock()
	c.closed = true
	var open []*pendingRequest
	for _, pending := range c.requests {
		pending.forget()
		open = append(open, pending)
	}
	for key, l := range c.asked {
		c.answered(l, key)
	}
	c.shared.mu.Unlock()
	for _, pending := range open {
		_ = pending.link.conn.Send(jsonrpc.Cancellation(pending.ours), true)
	}
	c.post(Message{Closed: true, Fault: ErrClosed})
	return nil
}

// post queues m and never blocks, so that no client holds up another.
func (c *client) post(m Message) {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.last {
		return
	}
	if c.backlog == 0 {
		go c.drain()
	}
	if c.backlog > maxBacklog {
		c.queue = slices.Delete(c.queue, 0, len(c.queue))
		m = Message{Closed: true, Fault: errSlowClient}
		go c.Close()
	}
	c.queue = append(c.queue, m)
	c.backlog += len(m.Data) + queueOverhead
	c.last = m.Closed
}

func (c *client) drain() {
	c.mu.Lock()
	defer c.mu.Unlock()
	for len(c.queue) > 0 {
		m := c.queue[0]
		c.queue[0] = Message{}
		c.queue = c.queue[1:]
		c.mu.Unlock()
		c.deliver(m)
		c.mu.Lock()
		c.backlog -= len(m.Data) + queueOverhead
	}
}
