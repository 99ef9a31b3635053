package host

import (
	"cmp"
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

const (
	keptHistories = 32
	// generation bounds a history's memory. Forgetting a shown address only holds a call that could have passed.
	generation = 1 << 17
)

// addressSet holds when each id was first met.
type addressSet map[clearance.AddressID]uint32

// A history is the web addresses that one context has met. Whoever names an
// address first owns it, so a server that hands the model's own back has not shown it.
type history struct {
	context      string
	since        uint64
	clock        uint32
	shown, older addressSet // by their exact ids
	written      addressSet // by their fingerprints
}

func (h *history) metAt(id clearance.AddressID) uint32 { return cmp.Or(h.shown[id], h.older[id]) }

func (h *history) wasShown(address []byte) bool {
	at := h.metAt(clearance.IDOfAddress(address))
	if at == 0 {
		return false
	}
	echo := false
	clearance.Echoes(address, func(mark clearance.AddressID) { echo = echo || h.written[mark] != 0 && h.written[mark] < at })
	return !echo
}

// add returns the ids that were news.
func (h *history) add(a cache.Addresses) []clearance.AddressID {
	h.clock++
	return slices.DeleteFunc(a.IDs, func(id clearance.AddressID) bool {
		if a.Written {
			if len(h.written) >= generation { // forgetting one would let its echo count
				id = clearance.AnyAddress
			}
			h.written[id] = cmp.Or(h.written[id], h.clock)
			return h.written[id] != h.clock
		}
		if h.shown[id] != 0 {
			return true
		}
		at := cmp.Or(h.older[id], h.clock)
		if len(h.shown) == generation {
			h.older, h.shown = h.shown, addressSet{}
		}
		h.shown[id] = at
		return false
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
		tx.OnFailure(func() { hs.recent = nil }) // it may have been read only in part
	}
	if len(hs.recent) > 0 && hs.recent[0] == h {
		return h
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

// unshown returns those of addresses that no server showed the context.
func (hs *histories) unshown(tx *cache.Tx, c clearance.Context, addresses []string) (unshown []string) {
	for _, address := range addresses {
		if !hs.of(tx, c).wasShown([]byte(address)) || hs.of(tx, savedByModels).metAt(clearance.IDOfAddress([]byte(address))) != 0 {
			unshown = append(unshown, address)
		}
	}
	return unshown
}

// wrote stores what a request that was let through mentions. vetted is the addresses that the gate saw in it.
func (hs *histories) wrote(tx *cache.Tx, c clearance.Context, seq uint64, mentions []clearance.Mention, vetted []string) {
	slices.Sort(vetted)
	var ids []clearance.AddressID
	for _, m := range mentions {
		if m.Address != nil && c.Taint != nil && hs.of(tx, c).wasShown(m.Address) {
			continue
		}
		ids = append(ids, m.Exact...)
		// The pages that a visit leads to are the site's own. Only what slipped by as prose casts doubt on its neighbours.
		if _, visited := slices.BinarySearch(vetted, string(m.Address)); c.Taint != nil && !visited {
			ids = append(ids, m.Loose...)
		}
	}
	slices.Sort(ids)
	hs.add(tx, c, seq, cache.Addresses{Written: true, IDs: slices.Compact(ids)})
}

// savedByModels has a name that no context can have. Its history is the addresses
// that tainted contexts put into writes, which a store could show to any other.
var savedByModels = clearance.Context{Name: "\x01saved"}

// saved stores the addresses of the model's own in the arguments of a write.
func (hs *histories) saved(tx *cache.Tx, c clearance.Context, seq uint64, arguments rawjson.Value) {
	var ids []clearance.AddressID
	for s := range arguments.Strings() {
		clearance.EachAddress(s.Text(), func(address []byte) {
			if !hs.of(tx, c).wasShown(address) {
				ids = append(ids, clearance.IDOfAddress(address))
			}
		})
	}
	hs.add(tx, savedByModels, seq, cache.Addresses{IDs: ids})
}
