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
	tx := &Tx{store: s, tip: s.tip}
	defer func() {
		for _, undo := range tx.undo {
			if err != nil {
				undo()
			}
		}
	}()
	if err = f(tx); tx.err != nil {
		err = tx.err
	}
	if tx.txn == nil {
		return err
	}
	defer tx.txn.Discard()
	if err == nil {
		err = s.space.take(tx.size)
	}
	if err == nil && tx.txn.CommitAt(s.version.Load()+1, nil) != nil {
		err = errWrite
	}
	if err != nil {
		s.hot.Purge() // it holds what f wrote
		return err
	}
	s.version.Add(1)
	s.tip = tx.tip
	return nil
}

// errWrite stands for Badger's own errors, which can quote the value.
var errWrite = errors.New(`the store did not take a write; run "quarantine status"`)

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
	if tx.size += len(key) + len(value); tx.writer().SetEntry(entry) != nil {
		tx.fail(errWrite)
	}
}

// get returns nil for a key that is not there.
func (s *Store) get(key []byte) ([]byte, error) {
	if err := s.usable(); err != nil {
		return nil, err
	}
	txn := s.db.NewTransactionAt(s.version.Load(), false)
	defer txn.Discard()
	return s.getIn(txn, key)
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

// scan calls f on each key with this prefix, starting at from. The slices are valid only during the call.
func (s *Store) scan(prefix string, from []byte, reverse bool, f func(key, value []byte) error) error {
	if err := s.usable(); err != nil {
		return err
	}
	txn := s.db.NewTransactionAt(s.version.Load(), false)
	defer txn.Discard()
	it := txn.NewIterator(badger.IteratorOptions{Prefix: []byte(prefix), Reverse: reverse})
	defer it.Close()
	for it.Seek(from); it.Valid() && bytes.HasPrefix(it.Item().Key(), []byte(prefix)); it.Next() {
		item := it.Item()
		if err := item.Value(func(value []byte) error { return f(item.Key(), value) }); err != nil {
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
