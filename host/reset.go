package host

import (
	"cmp"
	"context"
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Reset says what a person declares clean.
type Reset struct {
	Context string            // one context
	All     bool              // or all of them
	Server  string            // or a trusted server that was demoted
	Posture clearance.Posture // the context's posture from now on, if it changes
}

// Reset takes a person's word that a context is a new conversation, or that a server holds no untrusted text.
func (h *Host) Reset(ctx context.Context, r Reset) error {
	if r.Server != "" {
		return h.restore(ctx, clearance.ServerName(r.Server))
	} else if err := r.Posture.UnmarshalText([]byte(r.Posture)); err != nil {
		return invalidError{err}
	}
	names := []string{r.Context}
	if r.All {
		names = nil
		err := contexts.Each(h.store, func(name string, _ clearance.Context) error {
			names = append(names, name)
			return nil
		})
		if err != nil {
			return err
		}
	}
	for some := range slices.Chunk(names, 500) {
		err := h.command(withStep(ctx, some[0]), func(tx *cache.Tx) error { return h.reset(tx, some, r.Posture) })
		if err != nil {
			return err
		}
	}
	return h.store.Update(func(tx *cache.Tx) error {
		if r.All {
			losses.Delete(tx, "log")
		}
		return nil
	})
}

// reset ends the conversations of these contexts, and with them what a person answered there.
func (h *Host) reset(tx *cache.Tx, names []string, posture clearance.Posture) error {
	given, err := grants.All(h.store)
	if err != nil {
		return err
	}
	for _, name := range names {
		c, found := contexts.Get(tx, name)
		if !found {
			return noContext(name)
		}
		c.Marks, c.Members, c.Posture = clearance.Marks{}, clearance.Marks{}, cmp.Or(posture, c.Posture)
		c.Since = logEvent(tx, name, "", clearance.Event{Kind: clearance.ContextReset, Detail: string(posture)})
		c.Reset = c.Since
		contexts.Put(tx, name, c)
		tx.Durable() // it may tighten the posture
		for _, g := range given {
			if g.Context == name {
				g.withdraw(tx)
			}
		}
	}
	return nil
}
