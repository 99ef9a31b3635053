package httpapi

import (
	"math"
	"net/http"
	"sync"
	"time"

	"golang.org/x/time/rate"

	"quarantine.example/quarantine/clearance"
)

// A payer is whom requests are counted against: an agent's principal, or an approver by its own name.
type payer struct {
	role clearance.Role
	name string
}

func payerOf(c clearance.Credential) payer {
	if c.Role == clearance.Agent {
		return payer{c.Role, c.Account().PrincipalName()}
	}
	return payer{c.Role, c.Name}
}

// A load is a number of requests in progress, of each kind.
type load struct{ working, waiting int }

// A ledger counts what each payer is asking of the service.
type ledger struct {
	mu      sync.Mutex
	meters  map[payer]*meter
	working int // of all payers
}

// A meter is one payer's part of the ledger.
type meter struct {
	load
	requests *rate.Limiter // nil with no rate
	refusals *rate.Limiter // of those that are sent at once
}

// A share is what one HTTP request holds of its payer's limit.
type share struct {
	payer   payer
	limit   clearance.Limit
	load    load
	counted int // against the rate
}

// handOver moves all that s holds to a new share, which can outlast the request.
func (s *share) handOver() *share {
	next := *s
	s.load = load{}
	return &next
}

// change has s hold want in place of what it holds, and counts more requests against the rate. It does all or nothing.
func (l *ledger) change(s *share, want load, requests int) error {
	l.mu.Lock()
	defer l.mu.Unlock()
	m := l.meter(s.payer)
	working, waiting := want.working-s.load.working, want.waiting-s.load.waiting
	switch limit := s.limit; {
	case exceeds(0, want.working, limit.Concurrent), limit.Rate > 0 && exceeds(s.counted, requests, limit.Burst):
		return overLimit(1, "this batch is larger than the principal's limits let through at once; send it in parts")
	case exceeds(m.working, working, limit.Concurrent):
		return overLimit(1, "this principal is at its limit of %d requests in progress; wait for one to finish",
			limit.Concurrent)
	case exceeds(m.waiting, waiting, limit.Waiting):
		return overLimit(1, "this principal is at its limit of %d open streams and waits; close one", limit.Waiting)
	}
	if err := m.spend(s, requests); err != nil {
		return err
	}
	m.working += working
	m.waiting += waiting
	l.working += working
	s.load = want
	s.counted += requests
	return nil
}

// release gives back all that s holds.
func (l *ledger) release(s *share) { _ = l.change(s, load{}, 0) } // asking for less never fails

func exceeds(have, more, limit int) bool { return limit > 0 && more > 0 && have+more > limit }

func overLimit(seconds int, format string, args ...any) refused {
	return refusal(http.StatusTooManyRequests, format, args...).retryIn(seconds)
}

// meter returns p's meter. The caller holds l.mu.
func (l *ledger) meter(p payer) *meter {
	m := l.meters[p]
	if m == nil {
		m = &meter{refusals: rate.NewLimiter(promptRefusals, promptRefusals)}
		l.meters[p] = m
	}
	return m
}

func (m *meter) spend(s *share, requests int) error {
	limit := s.limit
	if requests == 0 || limit.Rate == 0 {
		return nil
	}
	if m.requests == nil || m.requests.Limit() != rate.Limit(limit.Rate) || m.requests.Burst() != limit.Burst {
		m.requests = rate.NewLimiter(rate.Limit(limit.Rate), limit.Burst)
	}
	now := time.Now()
	if m.requests.AllowN(now, requests) {
		return nil
	}
	need := float64(s.counted + requests) // a retry pays for all of a batch
	seconds := math.Ceil((need - m.requests.TokensAt(now)) / limit.Rate)
	return overLimit(int(seconds), "this principal is over its rate of %g requests a second; wait as Retry-After says",
		limit.Rate)
}

// promptRefusals is how many of a payer's requests in a second are refused without a pause.
const promptRefusals = 20

// keepsAsking notes a refusal, and reports whether p is getting too many.
func (l *ledger) keepsAsking(p payer) bool {
	l.mu.Lock()
	defer l.mu.Unlock()
	return !l.meter(p).refusals.Allow()
}

func (l *ledger) atWork() int {
	l.mu.Lock()
	defer l.mu.Unlock()
	return l.working
}

// forgetIdle drops each meter that a new one could stand for.
func (l *ledger) forgetIdle(now time.Time) {
	full := func(r *rate.Limiter) bool { return r == nil || r.TokensAt(now) >= float64(r.Burst()) }
	l.mu.Lock()
	defer l.mu.Unlock()
	for p, m := range l.meters {
		if m.load == (load{}) && full(m.requests) && full(m.refusals) {
			delete(l.meters, p)
		}
	}
}
