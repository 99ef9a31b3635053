package host

import (
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

const (
	keptHistories = 16
	// generation bounds a history's memory. Forgetting a shown address only holds a call that could have passed.
	generation = 1 << 17
)

type addressSet map[clearance.AddressID]struct{}

func (s addressSet) has(id clearance.AddressID) bool { _, ok := s[id]; return ok }

// A history is the web addresses that one context has met. Whoever names an
// address first owns it, so a server that hands the model's own back has not shown it.
type history struct {
	context      string
	since        uint64
	shown, older addressSet
	written      addressSet
}

func (h *history) wasShown(id clearance.AddressID) bool { return h.shown.has(id) || h.older.has(id) }

// add returns the ids that were news.
func (h *history) add(a cache.Addresses) []clearance.AddressID {
	return slices.DeleteFunc(a.IDs, func(id clearance.AddressID) bool {
		switch {
		case h.written.has(id), a.Written && h.wasShown(id):
			return true
		case a.Written:
			h.written[id] = struct{}{}
			return false
		case len(h.shown) == generation:
			h.older, h.shown = h.shown, addressSet{}
		}
		known := len(h.shown)
		h.shown[id] = struct{}{}
		return len(h.shown) == known
	})
}

// histories holds the histories in use, the latest first. Its methods run inside an Update.
type histories struct{ recent []*history }

func (hs *histories) find(c clearance.Context) *history {
	for _, h := range hs.recent {
		if h.context == c.Name && h.since == c.Since {
			return h
		}
	}
	return nil
}

// of returns a context's history, reading it from the store the first time that the gate needs it.
func (hs *histories) of(tx *cache.Tx, c clearance.Context) *history {
	h := hs.find(c)
	if h == nil {
		h = &history{context: c.Name, since: c.Since, shown: addressSet{}, written: addressSet{}}
		tx.EachAddresses(c.Name, c.Since, func(a cache.Addresses) { h.add(a) })
	}
	others := slices.DeleteFunc(hs.recent, func(other *history) bool { return other.context == c.Name })
	hs.recent = slices.Insert(others[:min(len(others), keptHistories-1)], 0, h)
	return h
}

// add stores the addresses that came with record seq.
func (hs *histories) add(tx *cache.Tx, c clearance.Context, seq uint64, a cache.Addresses) {
	if len(a.IDs) == 0 {
		return
	}
	if h := hs.find(c); h != nil {
		tx.OnFailure(func() { hs.recent = nil })
		a.IDs = h.add(a)
	}
	if len(a.IDs) > 0 {
		tx.AddAddresses(c.Name, seq, a)
	}
}
