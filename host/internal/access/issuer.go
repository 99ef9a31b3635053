package access

import (
	"context"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/rs/zerolog"
	"golang.org/x/time/rate"

	"quarantine.example/quarantine/clearance"
)

var errIssuerDown = fmt.Errorf("%w: the issuer's keys cannot be fetched; try again, or see the service's log",
	ErrUnchecked)

const (
	// Keys that are in use are fetched again at refreshAge, while they still serve. At maxAge they serve no longer,
	// so that cutting us off from the issuer cannot keep a removed key alive.
	refreshAge = time.Minute
	maxAge     = 15 * time.Minute
	// Anyone can send a JWT with an unknown key, so the fetches have a rate.
	fetchEvery = 5 * time.Second
	fetchBurst = 5
)

// A keySet is what an issuer published at one time. It never changes.
type keySet struct {
	keys    []jose.JSONWebKey
	fetched time.Time
}

// verify returns the payload of signed, if one of the keys signed it.
func (s *keySet) verify(signed *jose.JSONWebSignature) (payload []byte, ok bool) {
	if s == nil {
		return nil, false
	}
	header := signed.Signatures[0].Header
	for _, key := range s.keys {
		if header.KeyID != "" && header.KeyID != key.KeyID || key.Algorithm != "" && key.Algorithm != header.Algorithm {
			continue
		}
		if payload, err := signed.Verify(key); err == nil {
			return payload, true
		}
	}
	return nil, false
}

func (s *keySet) has(id string) bool {
	return s != nil && slices.ContainsFunc(s.keys, func(key jose.JSONWebKey) bool { return key.KeyID == id })
}

// An issuer keeps the keys of one OpenID provider up to date. It asks for them only when a JWT needs them.
type issuer struct {
	policy  *clearance.OIDC
	client  *http.Client
	log     zerolog.Logger
	now     func() time.Time
	fetches *rate.Limiter

	mu       sync.Mutex
	latest   *keySet
	down     bool          // the last fetch failed
	fetching chan struct{} // is closed when the fetch in progress ends; nil if there is none
}

func newIssuer(policy *clearance.OIDC, log zerolog.Logger, now func() time.Time) *issuer {
	fetches := rate.NewLimiter(rate.Every(fetchEvery), fetchBurst)
	return &issuer{policy: policy, client: newIssuerClient(), log: log, now: now, fetches: fetches}
}

// keys returns the keys that can be relied on now, or nil. It never waits.
func (i *issuer) keys() *keySet {
	i.mu.Lock()
	defer i.mu.Unlock()
	if i.latest == nil {
		return nil
	}
	age := i.now().Sub(i.latest.fetched)
	if age >= maxAge {
		return nil
	}
	if age >= refreshAge {
		i.startFetch()
	}
	return i.latest
}

// verify returns the payload of signed, and the set that holds its key.
func (i *issuer) verify(ctx context.Context, signed *jose.JSONWebSignature) ([]byte, *keySet, error) {
	tried := i.keys()
	if payload, ok := tried.verify(signed); ok {
		return payload, tried, nil
	}
	reached := i.refresh(ctx) // the key may be new
	keys := i.keys()
	if keys != tried {
		if payload, ok := keys.verify(signed); ok {
			return payload, keys, nil
		}
	}
	if keys == nil || !reached && !keys.has(signed.Signatures[0].Header.KeyID) {
		return nil, nil, errIssuerDown
	}
	return nil, nil, errSignature
}

// refresh waits for a fetch, if the rate allows one. It reports whether the latest one succeeded.
func (i *issuer) refresh(ctx context.Context) bool {
	i.mu.Lock()
	i.startFetch()
	fetching := i.fetching
	i.mu.Unlock()
	if fetching != nil {
		select {
		case <-fetching:
		case <-ctx.Done():
			return false
		}
	}
	i.mu.Lock()
	defer i.mu.Unlock()
	return !i.down
}

// startFetch starts a fetch, unless one is in progress or there have been too many. The caller holds i.mu.
func (i *issuer) startFetch() {
	started := i.now()
	if i.fetching != nil || !i.fetches.AllowN(started, 1) {
		return
	}
	i.fetching = make(chan struct{})
	go func() {
		keys, err := fetchKeys(i.client, i.policy)
		i.mu.Lock()
		defer i.mu.Unlock()
		i.down = err != nil
		if i.down {
			i.log.Error().Err(err).Str("issuer", i.policy.Issuer).Msg("the issuer's keys cannot be fetched")
		} else {
			i.latest = &keySet{keys, started}
		}
		close(i.fetching)
		i.fetching = nil
	}()
}
