package state

import (
	"errors"
	"math"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Walk calls f, in order, on a context's records from number from on. Where a child begins
// come its parent's results so far. A record that is missing is passed as its number alone.
func (s *State) Walk(context string, from uint64, f func(clearance.Record) error) error {
	return s.walk(context, from, math.MaxUint64, f)
}

func (s *State) walk(context string, from, until uint64, f func(clearance.Record) error) error {
	return s.Store.History(context, from, func(seq uint64) error {
		if seq >= until {
			return cache.Stop
		}
		r, err := s.Store.Record(seq)
		// A lost record's number is used again, perhaps by another context.
		if errors.Is(err, cache.ErrNoRecord) || err == nil && r.Context != context {
			return f(clearance.Record{Seq: seq})
		} else if err != nil {
			return err
		}
		if r.Event == nil || r.Event.Kind != clearance.ContextCreated || r.Event.Subject == "" {
			return f(r)
		}
		return s.walk(r.Event.Subject, 0, seq, func(r clearance.Record) error {
			if r.Note != nil {
				return nil
			}
			return f(r)
		})
	})
}

// SeenAfter returns the worst that a context has seen once it has come to r, as things stand now (R9).
func (s *State) SeenAfter(before clearance.Taint, r clearance.Record) (clearance.Taint, error) {
	switch {
	case r.Event != nil && r.Event.Kind == clearance.ContextReset:
		return clearance.Trusted, nil
	case r.Event != nil || r.Note != nil:
		return before, nil
	}
	revoked, err := s.IsRevoked(r.Call)
	return before.Worse(clearance.Seen(r.Result, revoked)), err
}
