package upstream

import (
	"crypto/rand"
	"errors"
	"strconv"
	"strings"
	"sync"
	"time"

	"github.com/tidwall/gjson"
)

var errMalformedReply = errors.New("the server's reply is broken JSON or repeats a member, so it was dropped; see the server's log")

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

// link is one life of the shared connection. Shared.mu guards it.
type link struct {
	conn    Conn
	ready   chan struct{}      // closed once conn is set
	flights map[string]*flight // by idKey of our id
	busy    map[*client]struct{}
	asked   map[string]*client // who got the server's request, by idKey
	used    time.Time
	reaper  *time.Timer
	dead    bool
}

// flight is a request that awaits its reply.
type flight struct {
	client    *client
	link      *link
	ours      string // raw JSON: our id for it, and its progress token
	id, token string // raw JSON: the client's
}

func (f *flight) ourKey() string { return f.ours[:len(f.ours)-1] }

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
	s.link, s.closed = nil, true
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
	l = &link{ready: make(chan struct{}), flights: map[string]*flight{}, busy: map[*client]struct{}{}, asked: map[string]*client{}}
	defer close(l.ready)
	conn, err := s.dial(func(m Message) { s.receive(l, m) })
	if err != nil {
		return nil, err
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	l.conn, l.used = conn, time.Now()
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
	case len(l.flights) > 0:
		l.reaper.Reset(s.Idle)
	case left > 0:
		l.reaper.Reset(left)
	default:
		s.link = nil
		s.reaping.Go(func() { _ = l.conn.Close() })
	}
}

// takeOff records a request of c's. The caller holds mu.
func (s *Shared) takeOff(l *link, c *client, f *frame) *flight {
	s.serial++
	fl := &flight{
		client: c, link: l, ours: s.prefix + strconv.FormatUint(s.serial, 10) + `"`,
		id: strings.Clone(f.id.Raw), token: strings.Clone(f.wantsProgress.Raw),
	}
	if c.flights == nil {
		c.flights = map[string]*flight{}
	}
	c.flights[idKey(f.id)], l.flights[fl.ourKey()], l.busy[c] = fl, fl, struct{}{}
	return fl
}

// land forgets a request. The caller holds Shared.mu.
func (f *flight) land() {
	l, c := f.link, f.client
	if l.flights[f.ourKey()] != f {
		return
	}
	delete(l.flights, f.ourKey())
	delete(c.flights, idKey(gjson.Parse(f.id)))
	if len(c.flights) == 0 {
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
	for _, m.Data = range split(m.Data) {
		f := parseFrame(view(m.Data))
		s.mu.Lock()
		to, out, edits := s.route(l, m, f)
		s.mu.Unlock()
		if len(edits) > 0 {
			out.Data = splice(out.Data, edits...)
		}
		if to != nil {
			to.post(out)
		} else if f.isRequest() {
			l.refuse(f)
		}
	}
}

func (s *Shared) routeFault(l *link, m Message) {
	switch fl := l.flights[idKey(gjson.Parse(m.For))]; {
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
		for _, fl := range l.flights {
			fl.land()
		}
	case m.Request: // no reply was lost
	case fl != nil:
		fl.land()
		m.For = fl.id
		fl.client.post(m)
	case m.For == "": // it may be anyone's, and says nothing of the content
		for c := range l.busy {
			c.post(m)
		}
	}
}

// route finds the client that m is for, if any, and the edits that restore its
// ids. The caller holds mu.
func (s *Shared) route(l *link, m Message, f *frame) (*client, Message, []edit) {
	ref := gjson.Parse(m.For) // what ties it to a request
	switch {
	case !f.method.Exists():
		named := f.id
		if l.flights[idKey(named)] == nil {
			id, request := Salvage(m.Data)
			if request { // a log line that quotes someone's request
				return nil, m, nil
			}
			named = gjson.Parse(id)
		}
		if fl := l.flights[idKey(named)]; fl != nil {
			fl.land()
			if m.For = fl.id; f.ambiguous || named.Raw != f.id.Raw {
				return fl.client, Message{For: fl.id, Fault: errMalformedReply, Attempts: m.Attempts}, nil
			}
			return fl.client, m, f.renames(fl.ourKey(), fl.id)
		}
		if !named.Exists() && m.For == "" && len(l.busy) == 1 && !validJSON(m.Data) && LooksLikeMCP(m.Data) {
			s.routeFault(l, Message{Fault: errMalformedReply}) // it may be the one reply that is awaited
		}
		// The reply to a request that is gone, or an error that names none.
		if named.Exists() || m.For == "" && (f.result.Exists() || f.err.Exists()) {
			return nil, m, nil
		}
	case f.ambiguous:
		return nil, m, nil
	case f.method.Str == methodCancelled:
		if c := l.asked[idKey(f.requestID)]; c != nil {
			c.answered(l, idKey(f.requestID))
			m.For = ""
			return c, m, nil
		}
		ref = f.requestID
	case f.method.Str == methodProgress:
		ref = f.progress
	case f.subscription.Exists():
		ref = f.subscription
	}
	// A message that names no request may be about any call that was ever made, even if only one is in flight.
	fl := l.flights[idKey(ref)]
	if fl == nil {
		return nil, m, nil
	}
	m.For = fl.id
	edits := f.renames(fl.ourKey(), fl.id)
	switch {
	case f.method.Str == methodProgress && fl.token == "":
		return nil, m, nil
	case f.method.Str == methodProgress:
		edits = append(edits, edit{f.progress, fl.token})
	case f.method.Str == methodCancelled:
		fl.land()
	}
	if f.isRequest() && !fl.client.ask(l, idKey(f.id)) {
		return nil, m, nil
	}
	return fl.client, m, edits
}

// refuse answers a server's request that is no one client's, so that the
// server does not wait for ever.
func (l *link) refuse(f *frame) {
	answer := `"error":{"code":-32603,"message":"the connection is shared, and this request belongs to no one client"}`
	if f.method.Str == "ping" {
		answer = `"result":{}`
	}
	reply := []byte(`{"jsonrpc":"2.0","id":` + f.id.Raw + `,` + answer + `}`)
	send := func() {
		if <-l.ready; l.conn != nil {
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
