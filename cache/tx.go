package cache

import (
	"bytes"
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
)

func withSeq(prefix string, seq uint64) []byte {
	return binary.BigEndian.AppendUint64(append(make([]byte, 0, len(prefix)+8), prefix...), seq)
}

func seqOf(key []byte) uint64 { return binary.BigEndian.Uint64(key[len(key)-8:]) }

// Tx is a set of changes that are stored together or not at all. Its first
// error sticks and is returned by Update, so its methods return none.
type Tx struct {
	store *Store
	txn   *badger.Txn
	tip   Checkpoint
	size  int
	err   error
	undo  []func()
}

// OnFailure has f called, before any other Update, if tx is not stored.
func (tx *Tx) OnFailure(f func()) { tx.undo = append(tx.undo, f) }

// Update runs f with the store to itself, and stores what f wrote unless f
// fails. When Update returns nil, the changes survive a kill of this process.
func (s *Store) Update(f func(tx *Tx) error) (err error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	if err := s.usable(); err != nil {
		return err
	}
	tx, stored := &Tx{store: s, tip: s.tip}, false
	defer func() { // also after a panic, which net/http survives
		if tx.txn != nil {
			tx.txn.Discard()
		}
		if !stored {
			tx.rollBack()
		}
	}()
	err = f(tx)
	if tx.err != nil {
		err = tx.err
	}
	if err == nil && tx.txn != nil {
		err = tx.commit()
	}
	stored = err == nil
	return err
}

func (tx *Tx) commit() error {
	s := tx.store
	if err := s.space.take(tx.size); err != nil {
		return err
	}
	if tx.txn.CommitAt(s.version.Load()+1, nil) != nil {
		return errWrite
	}
	s.version.Add(1)
	s.tip = tx.tip
	return nil
}

func (tx *Tx) rollBack() {
	if tx.txn != nil {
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

func (tx *Tx) writer() *badger.Txn {
	if tx.txn == nil {
		tx.txn = tx.store.db.NewTransactionAt(tx.store.version.Load(), true)
	}
	return tx.txn
}

func (tx *Tx) set(key, value []byte, ttl time.Duration) {
	entry := badger.NewEntry(key, value)
	if ttl > 0 {
		entry = entry.WithTTL(ttl + time.Second) // Badger rounds down
	}
	tx.size += len(key) + len(value)
	if tx.writer().SetEntry(entry) != nil {
		tx.fail(errTooLarge)
	}
}

// view calls read on the store as it stands. read must not use the store in any
// other way, and may be called again, if Badger could have dropped the versions that it saw.
func (s *Store) view(read func(*badger.Txn) error) error {
	s.using.RLock()
	defer s.using.RUnlock()
	if err := s.usable(); err != nil {
		return err
	}
	for {
		txn := s.db.NewTransactionAt(s.version.Load(), false)
		err := read(txn)
		txn.Discard()
		if txn.ReadTs() >= s.discard.Load() {
			return err
		}
	}
}

// get returns nil for a key that is not there.
func (s *Store) get(key []byte) (value []byte, err error) {
	err = s.view(func(txn *badger.Txn) (err error) {
		value, err = s.getIn(txn, key)
		return err
	})
	return value, err
}

func (s *Store) getIn(txn *badger.Txn, key []byte) ([]byte, error) {
	item, err := txn.Get(key)
	if errors.Is(err, badger.ErrKeyNotFound) {
		return nil, nil
	}
	var value []byte
	if err == nil {
		value, err = item.ValueCopy([]byte{})
	}
	if err != nil {
		return nil, s.damaged()
	}
	return value, nil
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
