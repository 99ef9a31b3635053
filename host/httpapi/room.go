package httpapi

import (
	"cmp"
	"math"
	"net/http"

	"quarantine.example/quarantine/clearance"
)

// This file bounds the sessions and server processes of each principal. None gives way to another principal's.

var errNoRoom = refusal(http.StatusServiceUnavailable, "all of this principal's sessions are in use; "+
	"end one with DELETE, use the stateless protocol, or raise sessions under [limits]")

// sessionsOf returns how many sessions an account's principal may have.
func sessionsOf(p *clearance.Policy, a clearance.Account) int {
	return cmp.Or(p.Limits.Of(a.PrincipalName()).Sessions, math.MaxInt)
}

// reserve finds room for a session. Many clients never end theirs, so the one that has been idle longest gives way.
func (s *server) reserve(a clearance.Account, limit int) bool {
	s.mu.Lock()
	defer s.mu.Unlock()
	principal := a.PrincipalName()
	count := s.starting[principal]
	var oldest *session
	for _, n := range s.sessions {
		if n.account.PrincipalName() != principal {
			continue
		}
		count++
		if n.users == 0 && (oldest == nil || n.used.Before(oldest.used)) {
			oldest = n
		}
	}
	if count >= limit {
		if oldest == nil {
			return false
		}
		s.endSession(oldest)
	}
	s.starting[principal]++
	return true
}

// unreserve is for a caller that holds s.mu.
func (s *server) unreserve(a clearance.Account) {
	principal := a.PrincipalName()
	s.starting[principal]--
	if s.starting[principal] == 0 {
		delete(s.starting, principal)
	}
}

// maxRemoteUsers is how many of a principal's users keep their connections to a server with a url.
const maxRemoteUsers = 256

// makeRoomForUser bounds how many of a principal's users can each have a process, or connections, for
// their stateless requests to one server. The caller holds s.mu.
func (s *server) makeRoomForUser(key backendKey, limit int) bool {
	count := 0
	var oldest *backend
	for _, b := range s.backends {
		if b.server != key.server || b.account.PrincipalName() != key.account.PrincipalName() {
			continue
		}
		if b.users > 0 && !b.stateless.Load() { // its sessions are counted already
			continue
		}
		count++
		if b.users == 0 && (oldest == nil || b.used.Before(oldest.used)) {
			oldest = b
		}
	}
	if count >= limit && oldest != nil {
		s.retire(oldest)
	}
	return count < limit || oldest != nil
}
