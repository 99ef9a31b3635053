package upstream

import (
	"crypto/rand"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

var errMalformedReply = words.Of("the server's reply is broken JSON or repeats a member, so it was dropped; " +
	"see the server's log")

// Shared lets many clients use one connection. It gives their requests ids of
// its own on the way up, and puts theirs back on the way down.
type Shared struct {
	// Idle is how long the connection is kept with no request in flight. Set it
	// before the first use.
	Idle time.Duration

	dial    Dial
	prefix  string // of our ids, which no client can then name
	dialing sync.Mutex
	reaping sync.WaitGroup

	mu     sync.Mutex
	link   *link
	serial uint64
	closed bool
}

// link is one connection to the shared server, from dial to close. Shared.mu guards it.
type link struct {
	conn     Conn
	ready    chan struct{}              // closed once conn is set
	requests map[string]*pendingRequest // by the key of our id
	busy     map[*client]struct{}
	asked    map[string]*client // who got the server's request, by the key
	used     time.Time
	reaper   *time.Timer
	dead     bool
}

// A pendingRequest is a request that awaits its reply.
type pendingRequest struct {
	client    *client
	link      *link
	ours      string // raw JSON: our id for it, and its progress token
	id, token string // raw JSON: the client's
}

func (f *pendingRequest) ourKey() string { return f.ours[:len(f.ours)-1] }

// Share returns a Shared that dials on first use, and again after the
// connection has died or been idle.
func Share(d Dial) *Shared {
	return &Shared{Idle: 10 * time.Minute, dial: d, prefix: `"` + rand.Text()[:12] + "-"}
}

// Dial is a [Dial] that starts nothing. Its Conn ends if the server dies while
// it has a request in flight, and closing it cancels its requests.
func (s *Shared) Dial(deliver func(Message)) (Conn, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if s.closed {
		return nil, ErrClosed
	}
	return &client{shared: s, deliver: deliver}, nil
}

// Close ends the connection for good.
func (s *Shared) Close() error {
	s.dialing.Lock()
	s.mu.Lock()
	l := s.link
	s.link = nil
	s.closed = true
	s.mu.Unlock()
	s.dialing.Unlock()
	defer s.reaping.Wait()
	if l == nil {
		return nil
	}
	return l.conn.Close()
}

// connect returns the live link, dialing if there is none.
func (s *Shared) connect() (*link, error) {
	s.dialing.Lock()
	defer s.dialing.Unlock()
	s.mu.Lock()
	l, closed := s.link, s.closed
	if l != nil {
		l.used = time.Now()
	}
	s.mu.Unlock()
	if closed {
		return nil, ErrClosed
	}
	if l != nil {
		return l, nil
	}
	l = &link{
		ready:    make(chan struct{}),
		requests: map[string]*pendingRequest{},
		busy:     map[*client]struct{}{},
		asked:    map[string]*client{},
	}
	defer close(l.ready)
	conn, err := s.dial(func(m Message) { s.receive(l, m) })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.conn = conn
	l.used = time.Now()
	if !l.dead {
		s.link = l
		l.reaper = time.AfterFunc(s.Idle, func() { s.reap(l) })
	}
	return l, nil
}

func (s *Shared) reap(l *link) {
	s.mu.Lock()
	defer s.mu.Unlock()
	switch left := s.Idle - time.Since(l.used); {
	case s.link != l:
	case len(l.requests) > 0:
		l.reaper.Reset(s.Idle)
	case left > 0:
		l.reaper.Reset(left)
	default:
		s.link = nil
		s.reaping.Go(func() { _ = l.conn.Close() })
	}
}

// register records a request of c's. The caller holds mu.
func (s *Shared) register(l *link, c *client, f *jsonrpc.Route) *pendingRequest {
	s.serial++
	pending := &pendingRequest{
		client: c, link: l, ours: s.prefix + strconv.FormatUint(s.serial, 10) + `"`,
		id: strings.Clone(f.ID.Raw), token: strings.Clone(f.OfferedToken.Raw),
	}
	if c.requests == nil {
		c.requests = map[string]*pendingRequest{}
	}
	c.requests[jsonrpc.Key(f.ID.Raw)] = pending
	l.requests[pending.ourKey()] = pending
	l.busy[c] = struct{}{}
	return pending
}

// forget drops a request. The caller holds Shared.mu.
func (f *pendingRequest) forget() {
	l, c := f.link, f.client
	if l.requests[f.ourKey()] != f {
		return
	}
	delete(l.requests, f.ourKey())
	delete(c.requests, jsonrpc.Key(f.id))
	if len(c.requests) == 0 {
		delete(l.busy, c)
	}
	l.used = time.Now()
}

func (s *Shared) receive(l *link, m Message) {
	if m.Data == nil {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.routeFault(l, m)
		return
	}
	messages, _ := jsonrpc.Split(m.Data)
	for _, data := range messages {
		m.Data = data
		f := jsonrpc.Read(m.Data)
		s.mu.Lock()
		to, out, edits := s.route(l, m, f)
		s.mu.Unlock()
		if len(edits) > 0 {
			out.Data = jsonrpc.Splice(out.Data, edits...)
		}
		if to != nil {
			to.post(out)
		} else if f.IsRequest() {
			l.refuse(f)
		}
	}
}

func (s *Shared) routeFault(l *link, m Message) {
	switch pending := l.requests[jsonrpc.Key(m.For)]; {
	case m.Closed:
		l.dead = true
		if s.link == l {
			s.link = nil
		}
		if l.reaper != nil {
			l.reaper.Stop()
		}
		for c := range l.busy {
			c.closed = true
			c.post(m)
		}
		for _, pending := range l.requests {
			pending.forget()
		}
	case m.Request: // no reply was lost
	case pending != nil:
		pending.forget()
		m.For = pending.id
		pending.client.post(m)
	case m.For == "": // it may belong to any client, and holds no content, so all get it
		for c := range l.busy {
			c.post(m)
		}
	}
}

// route finds the client that m is for, if any, and the edits that restore its
// ids. The caller holds mu.
func (s *Shared) route(l *link, m Message, f *jsonrpc.Route) (*client, Message, []jsonrpc.Edit) {
	ref := m.For // what ties it to a request
	switch {
	case !f.Method.Exists():
		named := f.ID.Raw
		if l.requests[jsonrpc.Key(named)] == nil {
			id, request := jsonrpc.Salvage(m.Data)
			if request { // a log line that quotes someone's request
				return nil, m, nil
			}
			named = id
		}
		if pending := l.requests[jsonrpc.Key(named)]; pending != nil {
			pending.forget()
			m.For = pending.id
			if f.Ambiguous || named != f.ID.Raw {
				return pending.client, Message{For: pending.id, Fault: errMalformedReply, Attempts: m.Attempts}, nil
			}
			return pending.client, m, f.Renames(pending.ourKey(), pending.id)
		}
		unattributed := named == "" && m.For == ""
		if unattributed && len(l.busy) == 1 && !jsonrpc.WellFormed(m.Data) && jsonrpc.LooksLikeMCP(m.Data) {
			s.routeFault(l, Message{Fault: errMalformedReply}) // it may be the one reply that is awaited
		}
		// The reply to a request that is gone, or an error that names none.
		if named != "" || m.For == "" && f.Answers() {
			return nil, m, nil
		}
	case f.Ambiguous:
		return nil, m, nil
	case f.Method.Str == jsonrpc.Cancelled:
		if c := l.asked[jsonrpc.Key(f.RequestID.Raw)]; c != nil {
			c.answered(l, jsonrpc.Key(f.RequestID.Raw))
			m.For = ""
			return c, m, nil
		}
		ref = f.RequestID.Raw
	case f.Method.Str == jsonrpc.Progress:
		ref = f.ProgressToken.Raw
	case f.Subscription.Exists():
		ref = f.Subscription.Raw
	}
	// A message that names no request may be about any call that was ever made, even if only one is in flight.
	pending := l.requests[jsonrpc.Key(ref)]
	if pending == nil {
		return nil, m, nil
	}
	m.For = pending.id
	edits := f.Renames(pending.ourKey(), pending.id)
	switch {
	case f.Method.Str == jsonrpc.Progress && pending.token == "":
		return nil, m, nil
	case f.Method.Str == jsonrpc.Progress:
		edits = append(edits, jsonrpc.Edit{At: f.ProgressToken, With: pending.token})
	case f.Method.Str == jsonrpc.Cancelled:
		pending.forget()
	}
	if f.IsRequest() && !pending.client.ask(l, jsonrpc.Key(f.ID.Raw)) {
		return nil, m, nil
	}
	return pending.client, m, edits
}

var errNoOneClient = words.Of("the connection is shared, and this request belongs to no one client")

// refuse answers a server's request that is no one client's, so that the
// server does not wait for ever.
func (l *link) refuse(f *jsonrpc.Route) {
	reply := jsonrpc.Failure(f.ID.Raw, mcp.INTERNAL_ERROR, errNoOneClient)
	if f.Method.Str == "ping" {
		reply = jsonrpc.Message(f.ID.Raw, "", "result", []byte("{}"))
	}
	send := func() {
		<-l.ready
		if l.conn != nil {
			_ = l.conn.Send(reply, false)
		}
	}
	select {
	case <-l.ready:
		send()
	default:
		go send()
	}
}
