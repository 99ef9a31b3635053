package cache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"time"

	"github.com/dgraph-io/badger/v4"
)

// The first byte of each key in Badger says what it holds.
const (
	recordKey     = "l" // seq: the record's link and body
	checkpointKey = "k" // seq: a signed checkpoint
	callKey       = "i" // call, then 'q' or 'r': the seq of its request or result
	contextKey    = "x" // context, 0, seq: a record that a trace rests on
	releasedKey   = "d" // digest, seq: a result that released this text with no frame
	addressKey    = "u" // context, 0, seq: ids of web addresses
	payloadKey    = "p" // digest: where a payload is
	tableKey      = "t" // table, '/', key: JSON
	versionKey    = "v" // the inventories' sums; each commit sets it, so no compaction can lower Badger's last version
)

func withSeq(prefix string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, len(prefix)+8), prefix...), seq)
}

func seqOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// Tx is a set of changes that are stored together or not at all. Its first
// error sticks and is returned by Update, so its methods return none.
type Tx struct {
	store   *Store
	tip     Checkpoint
	changes changes
	count   int64
	durable bool
	err     error
	undo    []func()
}

// OnFailure has f called, before any other Update, if tx is not stored.
func (tx *Tx) OnFailure(f func()) { tx.undo = append(tx.undo, f) }

// Durable has tx survive a power loss too, which takes a wait for the disk.
// It is for the rare change whose loss would let something through.
func (tx *Tx) Durable() { tx.durable = true }

// Update runs f with the store to itself, and stores what f wrote unless f
// fails. When Update returns nil, the changes survive a kill of this process.
// If only the wait for the disk fails, it returns an error though they are stored.
func (s *Store) Update(f func(tx *Tx) error) error {
	owed, err := s.update(f)
	if err != nil || owed <= s.synced.Load() {
		return err
	}
	s.syncing.Lock()
	defer s.syncing.Unlock()
	if owed <= s.synced.Load() { // one wait for the disk serves all who queued behind the last
		return nil
	}
	owed = s.owed.Load()
	if err = s.use(s.syncBadger); err == nil {
		s.synced.Store(owed)
	}
	return err
}

// update returns how many durable transactions must be on disk first, since what f wrote may rest on any of them.
func (s *Store) update(f func(tx *Tx) error) (owed uint64, err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return 0, err
	}
	tx, stored := &Tx{store: s, tip: s.tip, changes: s.scratch[:0]}, false
	defer func() { // also after a panic, which net/http survives
		if !stored {
			tx.rollBack()
		}
	}()
	err = f(tx)
	if tx.err != nil {
		err = tx.err
	}
	if err == nil && tx.count > 0 {
		err = tx.commit()
		owed = s.owed.Load()
	}
	stored = err == nil
	return owed, err
}

func (tx *Tx) commit() error {
	s := tx.store
	if err := cmp.Or(s.injected(), s.checkInPlace(), s.space.take(len(tx.changes))); err != nil {
		return err
	}
	if err := s.record(tx.changes, tx.count); err != nil {
		return err
	}
	if tx.tip.Seq != s.tip.Seq {
		s.setTip(tx.tip)
	}
	if tx.durable {
		s.owed.Add(1)
	}
	return nil
}

func (tx *Tx) rollBack() {
	if tx.count > 0 {
		tx.store.hot.Purge() // it holds what tx wrote
	}
	for _, undo := range tx.undo {
		undo()
	}
}

// These stand for Badger's own errors, which can quote the value.
var (
	errWrite    = errors.New(`the store did not take a write; run "quarantine status"`)
	errTooLarge = errors.New("its record is too large to store; ask for less at a time")
)

func (tx *Tx) fail(err error) {
	if tx.err == nil {
		tx.err = err
	}
}

func (tx *Tx) change(c change) {
	if tx.count++; tx.count > tx.store.db.MaxBatchCount() {
		tx.fail(errTooLarge)
		return
	}
	tx.changes = tx.changes.with(c)
}

func (tx *Tx) set(key, value []byte, ttl time.Duration) {
	c := change{key: key, value: value}
	if ttl > 0 {
		c.expires = uint64(time.Now().Add(ttl).Unix()) + 1 // it is rounded down
	}
	tx.change(c)
}

// get returns the value at key as tx has left it, or nil.
func (tx *Tx) get(key []byte) ([]byte, error) {
	if value, changed := tx.changes.last(key); changed {
		return value, nil
	}
	return tx.store.get(key)
}

// view calls read on the store as it stands. read must not use the store in any
// other way, and may be called again, if Badger could have dropped the versions that it saw.
func (s *Store) view(read func(*badger.Txn) error) error {
	return s.use(func() error {
		if err := cmp.Or(s.injected(), s.settle()); err != nil {
			return err
		}
		return s.viewBadger(read)
	})
}

// use runs f unless the store is damaged or closed, and keeps it open meanwhile.
func (s *Store) use(f func() error) error {
	s.using.RLock()
	defer s.using.RUnlock()
	if err := s.usable(); err != nil {
		return err
	}
	return f()
}

func (s *Store) viewBadger(read func(*badger.Txn) error) error {
	for {
		version := s.version.Load()
		err := s.viewBadgerAt(version, read)
		if version >= s.discard.Load() {
			return err
		}
	}
}

func (s *Store) viewBadgerAt(version uint64, read func(*badger.Txn) error) (err error) {
	defer func() { // Badger panics on some kinds of damage
		if recover() != nil {
			err = s.markDamaged()
		}
	}()
	txn := s.db.NewTransactionAt(version, false)
	defer txn.Discard()
	return read(txn)
}

// get returns nil for a key that is not there.
func (s *Store) get(key []byte) (value []byte, err error) {
	err = s.use(func() (err error) {
		if err := s.injected(); err != nil {
			return err
		}
		if v := s.inventories.of(key); v != nil {
			value, err = s.getListed(v, key)
			return err
		}
		var changed bool
		if value, changed = s.journal.pendingAt(key); !changed {
			value, _, err = s.getFromBadger(key)
		}
		return err
	})
	return value, err
}

// getFromBadger also returns the version that wrote the value, which is zero if there is none.
func (s *Store) getFromBadger(key []byte) (value []byte, version uint64, err error) {
	err = s.viewBadger(func(txn *badger.Txn) error {
		value, version = nil, 0
		item, err := txn.Get(key)
		if errors.Is(err, badger.ErrKeyNotFound) {
			return nil
		}
		if err == nil {
			version = item.Version()
			value, err = item.ValueCopy([]byte{})
		}
		if err != nil {
			return s.damaged()
		}
		return nil
	})
	return value, version, err
}

// Stop ends a scan early, with no error.
var Stop = errors.New("stop") //nolint:staticcheck // a signal, like fs.SkipAll

// scan calls f on each key with this prefix, starting at from. The slices are valid
// only during the call. It reads a page at a time, so a slow f holds nothing in Badger.
func (s *Store) scan(prefix string, from []byte, reverse bool, f func(key, value []byte) error) error {
	var page []byte
	var ends []int // of each key and each value in page
	var last []byte
	for limit, more := 4, true; more; limit = min(4*limit, 1024) {
		err := s.view(func(txn *badger.Txn) error {
			it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix), Reverse: reverse})
			defer it.Close()
			it.Seek(from)
			if it.Valid() && bytes.Equal(it.Item().Key(), last) {
				it.Next()
			}
			for page, ends = page[:0], ends[:0]; it.Valid() && len(ends) < 2*limit && len(page) < 1<<20; it.Next() {
				page = append(page, it.Item().Key()...)
				ends = append(ends, len(page))
				if it.Item().Value(func(value []byte) error { page = append(page, value...); return nil }) != nil {
					return s.damaged()
				}
				ends = append(ends, len(page))
			}
			more = it.Valid()
			return nil
		})
		for i, start := 0, 0; i < len(ends) && err == nil; i, start = i+2, ends[i+1] {
			last = append(last[:0], page[start:ends[i]]...)
			err = f(page[start:ends[i]], page[ends[i]:ends[i+1]])
		}
		from = last
		if err != nil {
			return ignoreStop(err)
		}
	}
	return nil
}

func ignoreStop(err error) error {
	if errors.Is(err, Stop) {
		return nil
	}
	return err
}
