package badgerdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/go-json-experiment/json"
	lru "github.com/hashicorp/golang-lru/v2/simplelru"

	"quarantine.example/quarantine/clearance"
)

// An inventory lists what Badger should hold under one prefix. Badger takes a damaged
// block for missing keys, or falls back to their older values, and reports no error.
// So what decisions rest on is read against its inventory.
//
// The journal's lock guards it.
type inventory struct {
	prefix  string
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
	digest := clearance.Sum(binary.BigEndian.AppendUint64(bytes.Clone(key), e.version))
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

// inventories is all of them, and the values that were last used. The journal's lock guards it.
type inventories struct {
	byPrefix map[string]*inventory
	recent   *lru.LRU[string, change] // the journal included; no other process can make it stale
}

func newInventories(prefixes []string) inventories {
	all := inventories{byPrefix: map[string]*inventory{}}
	all.recent, _ = lru.NewLRU[string, change](4096, nil) // it fails only for no size
	for _, prefix := range prefixes {
		all.byPrefix[prefix] = &inventory{prefix: prefix, entries: map[string]inventoryEntry{}}
	}
	return all
}

// of returns the inventory that covers key, or nil.
func (all inventories) of(key []byte) *inventory { return all.byPrefix[string(groupOf(key))] }

// remember takes the values that a commit leaves.
func (all inventories) remember(cs changes) {
	for c := range cs.all() {
		if all.of(c.key) != nil {
			all.recent.Add(string(c.key), change{value: bytes.Clone(c.value), expires: c.expires})
		}
	}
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
	sums := make(map[string]uint64, len(all.byPrefix))
	for prefix, v := range all.byPrefix {
		sums[prefix] = v.sum
	}
	data, _ := json.Marshal(sums) // it cannot fail
	return data
}

// eachEntry calls f on every key with a prefix.
func eachEntry(txn *badger.Txn, prefix string, f func(key []byte, e inventoryEntry)) {
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix)})
	defer it.Close()
	for it.Rewind(); it.Valid(); it.Next() {
		item := it.Item()
		f(item.Key(), inventoryEntry{item.Version(), item.ExpiresAt()})
	}
}

// takeInventories lists the keys, and holds them against the sums that the last commit stored.
func (db *DB) takeInventories() error {
	return db.viewBadger(func(txn *badger.Txn) error {
		stored, err := storedSums(txn)
		if err != nil {
			return db.markDamaged()
		}
		for prefix, v := range db.inventories.byPrefix {
			eachEntry(txn, prefix, v.set)
			if sum, found := stored[prefix]; found && sum != v.sum {
				return db.markDamaged()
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
func (db *DB) getListed(v *inventory, key []byte) ([]byte, error) {
	db.journal.mu.Lock() // so that Badger and v stand at the same commit
	defer db.journal.mu.Unlock()
	if c, known := db.inventories.recent.Get(string(key)); known && !(inventoryEntry{expires: c.expires}).expired() {
		return c.value, nil
	}
	if value, changed := db.journal.pending.last(key); changed {
		return value, nil
	}
	listed, found := v.entries[string(key)]
	if !found {
		db.inventories.recent.Add(string(key), change{})
		return nil, nil
	}
	value, version, err := db.getFromBadger(key)
	switch {
	case err != nil, listed.expired():
		return nil, err
	case version != listed.version:
		return nil, db.markDamaged()
	}
	db.inventories.recent.Add(string(key), change{value: value, expires: listed.expires})
	return value, nil
}

// checkInventory fails if a list of v's keys would miss one, or find one that is out of date.
func (db *DB) checkInventory(v *inventory) error {
	return db.use(func() error {
		for {
			db.journal.mu.Lock()
			version, want := db.version.Load(), v.sum
			db.journal.mu.Unlock()
			var sum uint64
			err := db.viewBadgerAt(version, func(txn *badger.Txn) error {
				eachEntry(txn, v.prefix, func(key []byte, e inventoryEntry) { sum += e.share(key) })
				return nil
			})
			if err != nil || sum == want {
				return err
			}
			if version >= db.discard.Load() {
				return db.markDamaged()
			}
		}
	})
}
