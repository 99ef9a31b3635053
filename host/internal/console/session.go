package console

import (
	"crypto/rand"
	"maps"
	"net/http"
	"sync"
	"time"

	"quarantine.example/quarantine/clearance"
)

const (
	// CodeLife is how long a sign-in address works.
	CodeLife = 2 * time.Minute
	// sessionIdle is how long a session lasts with no page open.
	sessionIdle = 12 * time.Hour
)

// keyring holds codes and sessions, in memory only, and by digest so that a lookup's timing tells nothing.
type keyring struct {
	mu       sync.Mutex
	codes    map[clearance.Digest]code
	sessions map[clearance.Digest]time.Time // when each was last used
}

type code struct {
	expires time.Time
	session clearance.Digest // that it was exchanged for
}

func digestOf(secret string) clearance.Digest { return clearance.Sum([]byte(secret)) }

func (k *keyring) newCode(now time.Time) string {
	k.mu.Lock()
	defer k.mu.Unlock()
	if k.codes == nil {
		k.codes, k.sessions = map[clearance.Digest]code{}, map[clearance.Digest]time.Time{}
	}
	maps.DeleteFunc(k.codes, func(_ clearance.Digest, c code) bool { return now.After(c.expires) })
	maps.DeleteFunc(k.sessions, func(_ clearance.Digest, used time.Time) bool { return now.Sub(used) > sessionIdle })
	secret := rand.Text()
	k.codes[digestOf(secret)] = code{expires: now.Add(CodeLife)}
	return secret
}

// exchange gives a session for a code. The code passes through the browser's
// command line, where another process could read it and get in first. So a second
// use ends the first one's session, unless it comes from that very session.
func (k *keyring) exchange(secret, current string, now time.Time) (session string, err error) {
	k.mu.Lock()
	defer k.mu.Unlock()
	c, found := k.codes[digestOf(secret)]
	switch {
	case !found || now.After(c.expires):
		return "", refusal{http.StatusUnauthorized, "that sign-in link has expired"}
	case c.session == digestOf(current):
		return current, nil
	case c.session != clearance.Digest{}:
		delete(k.sessions, c.session)
		const reused = "that sign-in link was used before, so whoever used it is now signed out too"
		return "", refusal{http.StatusUnauthorized, reused}
	}
	session = rand.Text()
	c.session = digestOf(session)
	delete(k.sessions, digestOf(current))
	k.codes[digestOf(secret)] = c
	k.sessions[c.session] = now
	return session, nil
}

// use reports whether a session is live, and keeps it so.
func (k *keyring) use(session string, now time.Time) bool {
	k.mu.Lock()
	defer k.mu.Unlock()
	used, found := k.sessions[digestOf(session)]
	if !found || now.Sub(used) > sessionIdle {
		return false
	}
	k.sessions[digestOf(session)] = now
	return true
}

func (k *keyring) end(session string) {
	k.mu.Lock()
	defer k.mu.Unlock()
	delete(k.sessions, digestOf(session))
}

func (c *Console) signIn(r *http.Request) (string, error) {
	secret, err := body[string](r)
	if err != nil {
		return "", err
	}
	return c.keys.exchange(secret, sessionOf(r), time.Now())
}

func (c *Console) signOut(r *http.Request, _ struct{}) error {
	c.keys.end(sessionOf(r))
	return nil
}
