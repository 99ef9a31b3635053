package httpapi

import (
	"crypto/rand"
	"net/http"
	"slices"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/host/relay"
)

var errNoSession = refusal(http.StatusNotFound,
	"the session has ended: it was idle, its server ended, or the policy changed; send initialize to start a new one")

// initialize starts a session, with a connection to the server that is its own.
func (s *server) initialize(x *exchange, b *backend, m message) error {
	if !s.reserve() {
		return refusal(http.StatusServiceUnavailable,
			"all %d sessions are in use; end one with DELETE, or use the stateless protocol", s.limits.sessions).
			answering(m.ID.Raw, mcp.INTERNAL_ERROR)
	}
	n := &session{id: rand.Text(), backend: b, attached: 1}
	peer := b.peer
	peer.Caller = x.caller
	deliver := func(m relay.Message) { n.announce(nil, m) }
	var err error
	n.relay, err = relay.New(relay.Config{Guard: s.guard, Peer: peer, Dial: b.dial, Deliver: deliver, Log: s.Log})
	if err != nil {
		s.Log.Error().Err(err).Str("server", b.peer.Server).Msg("a server did not start")
		// Not 502 or 503, which invite a retry.
		err = refusal(http.StatusInternalServerError, "%v", err).answering(m.ID.Raw, mcp.INTERNAL_ERROR)
	}
	if err := s.register(n, err); err != nil {
		return err
	}
	defer s.detach(n)
	x.w.Header().Set(mcp.HeaderSessionID, n.id)
	err = n.post(x, []message{m})
	if !n.started.Load() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.endSession(n)
	}
	return err
}

// reserve finds room for a session. Many clients never end theirs, so the one that has been idle longest gives way.
func (s *server) reserve() bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	if len(s.sessions)+s.starting >= s.limits.sessions {
		var oldest *session
		for _, n := range s.sessions {
			if n.attached == 0 && (oldest == nil || n.used.Before(oldest.used)) {
				oldest = n
			}
		}
		if oldest == nil {
			return false
		}
		s.endSession(oldest)
	}
	s.starting++
	return true
}

// register fills a reserved place with n, unless it failed to start.
func (s *server) register(n *session, failure error) error {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.starting--
	if failure != nil {
		return failure
	} else if s.backends[n.backend.peer.Server] != n.backend {
		go n.relay.Kill()
		return errNoSession
	}
	s.sessions[n.id] = n
	go func() {
		<-n.relay.Done()
		s.mu.Lock()
		defer s.mu.Unlock()
		if s.sessions[n.id] == n {
			s.Log.Warn().Err(n.relay.Err()).Str("server", n.backend.peer.Server).Msg("a session ended with its server")
			s.endSession(n)
		}
	}()
	return nil
}

// attach returns the session that r names, and keeps it from being idle until detach.
func (s *server) attach(r *http.Request, b *backend) (*session, error) {
	id, version := r.Header.Get(mcp.HeaderSessionID), r.Header.Get(mcp.HeaderProtocolVersion)
	if id == "" {
		return nil, badRequest("the %s header is missing; "+
			"send initialize first, and then the id from its response", mcp.HeaderSessionID)
	} else if version != "" && !slices.Contains(mcp.LegacyProtocolVersions(), version) {
		return nil, badRequest("the %s header names no revision that has sessions; "+
			"send the one that initialize returned", mcp.HeaderProtocolVersion)
	}
	s.mu.Lock()
	defer s.mu.Unlock()
	n := s.sessions[id]
	if n == nil || n.backend != b || n.relay.Err() != nil {
		return nil, errNoSession
	}
	n.attached++
	return n, nil
}

func (s *server) detach(n *session) {
	s.mu.Lock()
	defer s.mu.Unlock()
	n.attached--
	n.used = time.Now()
}

// endSession forgets n, and ends its server. The caller holds s.mu.
func (s *server) endSession(n *session) {
	if s.sessions[n.id] == n {
		delete(s.sessions, n.id)
		s.closing.Go(func() { _ = n.relay.Close() }) // its calls are told why
	}
}

func (s *server) reapSessions() {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, n := range s.sessions {
		if n.attached == 0 && time.Since(n.used) > s.idle {
			s.endSession(n)
		}
	}
}
