package badgerdb

import (
	"bytes"
	"encoding/binary"
	"errors"
	"hash/crc32"
	"io/fs"
	"iter"
	"os"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/ristretto/v2/z"

	"quarantine.example/quarantine/cache/internal/disk"
	"quarantine.example/quarantine/cache/internal/engine"
)

// These are small enough that Badger takes any full journal as one transaction, and any key in it.
const (
	journalBytes   = 64_000
	journalChanges = 4000
)

// A journal holds the latest commits until Badger takes them all at once. A commit
// there passes through two other goroutines, which costs more than judging a small result.
//
// The file is a run of entries, each a CRC-32C of the rest, the length of its changes (both
// 4 bytes), its version (8 bytes) and the changes. Whatever follows the run is left over.
// The file ends in the last version that Badger had on disk, twice, the second time with every bit flipped.
type journal struct {
	mu      sync.Mutex
	file    *z.MmapFile
	end     int     // of the last entry
	pending changes // of every entry
	count   int64   // of those
	version uint64  // of the last commit
}

const (
	entryHead   = 16
	trailerSize = 16
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

// changes is a run of writes. Each is three varints, then a key and a value: the key's length,
// the value's length plus one (zero deletes), and the Unix time at which it expires (zero for never).
type changes []byte

type change struct {
	key, value []byte
	expires    uint64
	deletes    bool
}

func (cs changes) with(c change) changes {
	size := uint64(len(c.value)) + 1
	if c.deletes {
		size = 0
	}
	cs = binary.AppendUvarint(cs, uint64(len(c.key)))
	cs = binary.AppendUvarint(cs, size)
	cs = binary.AppendUvarint(cs, c.expires)
	cs = append(cs, c.key...)
	return append(cs, c.value...)
}

func (cs changes) all() iter.Seq[change] {
	return func(yield func(change) bool) {
		number := func() uint64 {
			n, size := binary.Uvarint(cs)
			if size <= 0 {
				size = len(cs) // so no key fits
			}
			cs = cs[size:]
			return n
		}
		for len(cs) > 0 {
			key := number()
			value := number()
			c := change{expires: number(), deletes: value == 0}
			if key == 0 || key > uint64(len(cs)) || value > uint64(len(cs))-key+1 {
				return
			}
			c.key = cs[:key:key]
			cs = cs[key:]
			if !c.deletes {
				c.value = cs[: value-1 : value-1]
				cs = cs[value-1:]
			}
			if !yield(c) {
				return
			}
		}
	}
}

// last returns a copy of what cs leaves at key, and whether cs changes it at all.
func (cs changes) last(key []byte) (value []byte, changed bool) {
	for c := range cs.all() {
		if bytes.Equal(c.key, key) {
			value, changed = c.value, true
		}
	}
	return bytes.Clone(value), changed
}

// recover takes in the entries of a journal's file that go on from j.version. A torn one was never acknowledged.
func (j *journal) recover(file []byte) {
	le := binary.LittleEndian
	for len(file) >= entryHead {
		end := entryHead + uint64(le.Uint32(file[4:]))
		if end > uint64(len(file)) || crc32.Checksum(file[4:end], castagnoli) != le.Uint32(file) {
			return
		}
		if le.Uint64(file[8:]) == j.version+1 {
			j.pending = append(j.pending, file[entryHead:end]...)
			j.version++
		}
		file = file[end:]
	}
}

// openJournal gives Badger what a killed process left in the journal.
func (db *DB) openJournal() error {
	j, path := &db.journal, db.path("db", "JOURNAL")
	left, err := os.ReadFile(path)
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return disk.Explain(err)
	}
	j.version = db.version.Load()
	db.cutShort = syncedVersion(left) > j.version
	j.recover(left)
	if left != nil { // the kill may also have come before a sync that was owed
		if err := db.syncBadger(); err != nil {
			return err
		}
	}
	// Zeros claim the disk's space now. They also wipe the entries that a
	// power loss cut off from Badger, which must never seem to follow.
	fresh := make([]byte, journalBytes+trailerSize)
	setSyncedVersion(fresh, max(syncedVersion(left), j.version))
	if err := disk.WriteFile(path, fresh); err != nil {
		return err
	}
	j.file, err = z.OpenMmapFile(path, os.O_RDWR, 0)
	return disk.Explain(err)
}

// syncedVersion reads a journal's trailer. It returns zero if there is none.
func syncedVersion(file []byte) uint64 {
	if len(file) != journalBytes+trailerSize {
		return 0
	}
	version := binary.LittleEndian.Uint64(file[journalBytes:])
	if binary.LittleEndian.Uint64(file[journalBytes+8:]) != ^version {
		return 0
	}
	return version
}

func setSyncedVersion(file []byte, version uint64) {
	binary.LittleEndian.PutUint64(file[journalBytes:], version)
	binary.LittleEndian.PutUint64(file[journalBytes+8:], ^version)
}

// noteSynced records that Badger has all commits up to version on disk.
func (j *journal) noteSynced(version uint64) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.file != nil {
		setSyncedVersion(j.file.Data, version)
	}
}

// record stores a transaction's changes.
func (db *DB) record(cs changes, count int64) error {
	j, size, le := &db.journal, entryHead+len(cs), binary.LittleEndian
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.end+size > journalBytes || j.count+count > journalChanges {
		if err := db.drain(); err != nil {
			return err
		}
	}
	if size > journalBytes || count > journalChanges {
		err := db.toBadger(cs, j.version+1)
		if err == nil {
			db.inventories.remember(cs)
		}
		return err
	}
	db.inventories.remember(cs)
	j.version++
	entry := j.file.Data[j.end:][:size]
	le.PutUint32(entry[4:], uint32(len(cs)))
	le.PutUint64(entry[8:], j.version)
	copy(entry[entryHead:], cs)
	le.PutUint32(entry, crc32.Checksum(entry[4:], castagnoli))
	j.end += size
	j.count += count
	j.pending = append(j.pending, cs...)
	return nil
}

// settle brings Badger up to date, for a reader that goes through it.
func (db *DB) settle() error {
	db.journal.mu.Lock()
	defer db.journal.mu.Unlock()
	return db.drain()
}

// drain is settle for a caller that holds the journal's lock.
func (db *DB) drain() error {
	j := &db.journal
	if len(j.pending) == 0 {
		return nil
	}
	err := db.toBadger(j.pending, j.version)
	if err == nil {
		j.end, j.count, j.pending = 0, 0, j.pending[:0]
	}
	return err
}

// toBadger commits cs as this version. The caller holds the journal's lock.
func (db *DB) toBadger(cs changes, version uint64) error {
	if err := db.space.above(lastFloor); err != nil {
		return err
	}
	txn := db.badger.NewTransactionAt(db.version.Load(), true)
	defer txn.Discard()
	put := func(c change) error {
		if c.deletes {
			return txn.Delete(c.key)
		}
		return txn.SetEntry(&badger.Entry{Key: c.key, Value: c.value, ExpiresAt: c.expires})
	}
	undo := db.inventories.apply(cs, version)
	_ = put(change{key: []byte(versionKey), value: db.inventories.sums()}) // the first always fits
	for c := range cs.all() {
		if err := put(c); err != nil {
			undo()
			return engine.ErrTooLarge
		}
	}
	if err := txn.CommitAt(version, nil); err != nil {
		undo()
		return errWrite
	}
	db.journal.version = version
	db.version.Store(version)
	return nil
}

// pendingAt returns what the journal leaves at key, and whether it changes it at all.
func (j *journal) pendingAt(key []byte) ([]byte, bool) {
	j.mu.Lock()
	defer j.mu.Unlock()
	return j.pending.last(key)
}

// closeJournal leaves the file only if Badger could not take what it holds.
func (db *DB) closeJournal() error {
	if db.journal.file == nil {
		return nil
	}
	if err := db.settle(); err != nil {
		return errors.Join(err, db.journal.file.Close(-1))
	}
	return disk.Explain(db.journal.file.Delete())
}
