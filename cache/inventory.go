package cache

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
)

// An inventory lists what Badger should hold of one table. Badger takes a damaged
// block for missing keys, or falls back to their older values, and reports no error.
// So a table that decisions rest on is read against its inventory.
//
// The journal's lock guards it.
type inventory struct {
	entries map[string]inventoryEntry // by key
	// sum covers the entries that never expire. Each commit stores it, because a
	// compaction turns a damaged file into sound ones that lack some keys.
	sum     uint64
	pruneAt int // the size at which expired entries are next dropped
}

type inventoryEntry struct {
	version uint64 // of the commit that last wrote it
	expires uint64 // Unix time, or zero for never
}

func (e inventoryEntry) expired() bool {
	return e.expires != 0 && e.expires <= uint64(time.Now().Unix())
}

// share is what e adds to its inventory's sum.
func (e inventoryEntry) share(key []byte) uint64 {
	if e.version == 0 || e.expires != 0 {
		return 0
	}
	digest := clearance.Sum(withSeq(string(key), e.version))
	return binary.BigEndian.Uint64(digest[:])
}

// set lists key, or with a zero entry takes it off the list.
func (v *inventory) set(key []byte, e inventoryEntry) {
	v.sum += e.share(key) - v.entries[string(key)].share(key)
	if e.version == 0 {
		delete(v.entries, string(key))
		return
	}
	v.entries[string(key)] = e
	if len(v.entries) < v.pruneAt {
		return
	}
	for key, e := range v.entries {
		if e.expired() {
			delete(v.entries, key)
		}
	}
	v.pruneAt = 2*len(v.entries) + 1024
}

// inventories holds an inventory for each table that has one, by the table's name.
type inventories map[string]*inventory

// of returns the inventory that covers key, or nil.
func (all inventories) of(key []byte) *inventory {
	rest, isTable := bytes.CutPrefix(key, []byte(tableKey))
	if !isTable {
		return nil
	}
	name, _, _ := bytes.Cut(rest, []byte("/"))
	return all[string(name)]
}

// apply lists the changes of one commit. undo takes them back, for a commit that fails.
func (all inventories) apply(cs changes, version uint64) (undo func()) {
	type earlier struct {
		key   []byte
		entry inventoryEntry
	}
	var replaced []earlier
	for c := range cs.all() {
		v := all.of(c.key)
		if v == nil {
			continue
		}
		replaced = append(replaced, earlier{c.key, v.entries[string(c.key)]})
		if c.deletes {
			v.set(c.key, inventoryEntry{})
		} else {
			v.set(c.key, inventoryEntry{version, c.expires})
		}
	}
	return func() {
		for i := len(replaced) - 1; i >= 0; i-- {
			all.of(replaced[i].key).set(replaced[i].key, replaced[i].entry)
		}
	}
}

// sums returns the value of versionKey.
func (all inventories) sums() []byte {
	sums := make(map[string]uint64, len(all))
	for name, v := range all {
		sums[name] = v.sum
	}
	data, _ := json.Marshal(sums) // it cannot fail
	return data
}

// eachEntry calls f on every key of a table.
func eachEntry(txn *badger.Txn, table string, f func(key []byte, e inventoryEntry)) {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(tablePrefix(table))})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		f(item.Key(), inventoryEntry{item.Version(), item.ExpiresAt()})
	}
}

// takeInventories lists the tables, and holds them against the sums that the last commit stored.
func (s *Store) takeInventories() error {
	return s.viewBadger(func(txn *badger.Txn) error {
		stored, err := storedSums(txn)
		if err != nil {
			return s.markDamaged()
		}
		for name, v := range s.inventories {
			eachEntry(txn, name, v.set)
			if sum, found := stored[name]; found && sum != v.sum {
				return s.markDamaged()
			}
		}
		return nil
	})
}

// storedSums returns none for a store whose last commit was made by a release that kept none.
func storedSums(txn *badger.Txn) (sums map[string]uint64, err error) {
	item, err := txn.Get([]byte(versionKey))
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	data, err := item.ValueCopy(nil)
	if err != nil || len(data) == 0 {
		return nil, err
	}
	return sums, json.Unmarshal(data, &sums)
}

// getListed is get for a key that v covers.
func (s *Store) getListed(v *inventory, key []byte) ([]byte, error) {
	s.journal.mu.Lock() // so that Badger and v stand at the same commit
	defer s.journal.mu.Unlock()
	if value, changed := s.journal.pending.last(key); changed {
		return value, nil
	}
	listed, found := v.entries[string(key)]
	if !found {
		return nil, nil
	}
	value, version, err := s.getFromBadger(key)
	switch {
	case err != nil, listed.expired():
		return nil, err
	case version != listed.version:
		return nil, s.markDamaged()
	}
	return value, nil
}

// checkInventory fails if a scan of the table would miss an entry, or find one that is out of date.
func (s *Store) checkInventory(table string) error {
	v := s.inventories[table]
	if v == nil {
		return nil
	}
	return s.use(func() error {
		for {
			s.journal.mu.Lock()
			version, want := s.version.Load(), v.sum
			s.journal.mu.Unlock()
			var sum uint64
			err := s.viewBadgerAt(version, func(txn *badger.Txn) error {
				eachEntry(txn, table, func(key []byte, e inventoryEntry) { sum += e.share(key) })
				return nil
			})
			if err != nil || sum == want {
				return err
			}
			if version >= s.discard.Load() {
				return s.markDamaged()
			}
		}
	})
}
