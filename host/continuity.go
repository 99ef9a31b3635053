package host

import (
	"context"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Position names the log as it stands. Of two positions of one log, the later sorts last.
func (h *Host) Position() string { return h.store.Position() }

var replacedCause = clearance.Cause{Note: "the state folder was replaced while it ran, so what it has read is not known"}

// lostSources stands for whatever private servers it may have read.
const lostSources = "a-lost-store"

// Rejoin is for a process that has worked with a store before, and knew its log at position.
// If this store is another one, or an older copy, it marks the caller's context as tainted and private,
// and reports true.
func (h *Host) Rejoin(_ context.Context, c Caller, position string) (replaced bool, err error) {
	reached, err := h.store.Reached(position)
	if reached || err != nil {
		return false, err
	}
	return true, h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		s, err := enter(tx, p, c)
		if err != nil {
			return err
		}
		s.mark(tx, clearance.Marks{Taint: &replacedCause, Private: []string{lostSources}})
		logEvent(tx, s.Name, "", clearance.Event{Kind: clearance.StoreReplaced})
		return nil
	})
}

// noteLoss taints every context if the log is behind its signed head.
func (h *Host) noteLoss() error {
	if h.store.Lost() == "" {
		return nil
	}
	h.log.Error().Msg(h.store.Lost())
	return h.store.Update(func(tx *cache.Tx) error {
		losses.Put(tx, "log", logEvent(tx, "", "", clearance.Event{Kind: clearance.LogLost, Detail: h.store.Lost()}))
		return nil
	})
}
