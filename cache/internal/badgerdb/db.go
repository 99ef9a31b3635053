// Package badgerdb is the store's embedded engine. Only one process can have it open.
//
// In its folder:
//
//	db/        Badger: records and values; and JOURNAL, the commits on their way there
//	payloads/  blobs, in append-only segments that expire whole
//	archive/   old records, moved out of Badger
//
// Blobs are indexed in Badger but kept beside it: deleting a segment frees
// its space at once, which no Badger compaction promises.
package badgerdb

import (
	"cmp"
	"errors"
	"io/fs"
	"math"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"

	"quarantine.example/quarantine/cache/internal/engine"
)

// The first bytes of the engine's own keys.
const (
	recordKey  = "l" // seq: the record's link and body
	payloadKey = "p" // digest: where a blob is
	// versionKey holds the inventories' sums. Each commit sets it, so no compaction can lower Badger's last version.
	versionKey = "v"
)

// DB implements [engine.Engine].
type DB struct {
	dir      string
	folder   fs.FileInfo // db/, as it was opened
	badger   *badger.DB
	version  atomic.Uint64 // of Badger's last commit, at which readers read
	discard  atomic.Uint64 // Badger may drop what a read at an earlier version needs
	using    sync.RWMutex  // shared by each use of Badger, so that Close waits for it
	unusable atomic.Pointer[error]

	journal     journal
	inventories inventories
	commits     commits
	payloads    payloads
	archive     archive
	space       space
	checks      tableChecks
	checking    sync.WaitGroup
	cutShort    bool // see [DB.CutShort]
	maintained  int  // how often Maintain has run
}

// Open opens the engine in dir, which must exist.
//
// vital is the prefixes, each ending in the key's first slash, under which a missing or outdated value could
// let something through. Their keys are listed in memory, so that damage to them is always an error.
func Open(dir string, vital ...string) (*DB, error) {
	db := &DB{dir: dir, space: space{dir: dir}, inventories: newInventories(vital)}
	if err := db.space.check(); err != nil {
		return nil, err
	}
	if err := db.openBadger(); err != nil {
		return nil, err
	}
	for _, step := range []func() error{db.openPayloads, db.openArchive, db.openJournal, db.findLast} {
		if err := step(); err != nil {
			return nil, errors.Join(err, db.Close())
		}
	}
	return db, nil
}

// CutShort reports whether commits that were on disk were missing at Open.
// Badger ends its own log at a damaged entry, and reports no error.
func (db *DB) CutShort() bool { return db.cutShort }

func (db *DB) findLast() error {
	var last engine.Record
	records, err := db.records(math.MaxUint64, true, 1)
	if len(records) > 0 {
		last = engine.Record{Seq: records[0].Seq, Link: records[0].Link}
	}
	db.commits.last.Store(&last)
	return err
}

// Close implements [engine.Engine].
func (db *DB) Close() error {
	db.archive.moving.Lock()
	defer db.archive.moving.Unlock()
	db.checking.Wait()
	db.commits.mu.Lock()
	defer db.commits.mu.Unlock()
	db.using.Lock()
	defer db.using.Unlock()
	was := db.unusable.Swap(&engine.ErrClosed)
	if was == &engine.ErrClosed {
		return nil
	}
	if db.checkInPlace() != nil { // Badger writes and deletes by name as it closes
		return db.payloads.close()
	}
	db.payloads.sweep()
	return errors.Join(db.payloads.close(), db.closeJournal(), db.closeBadger())
}

func (db *DB) path(name ...string) string { return filepath.Join(db.dir, filepath.Join(name...)) }

func (db *DB) usable() error {
	if err := db.unusable.Load(); err != nil {
		return *err
	}
	return nil
}

// use runs f unless the engine is damaged or closed, and keeps it open meanwhile.
func (db *DB) use(f func() error) error {
	db.using.RLock()
	defer db.using.RUnlock()
	if err := db.usable(); err != nil {
		return err
	}
	return f()
}

// Sync implements [engine.Engine].
func (db *DB) Sync() error {
	if err := db.checkInPlace(); err != nil {
		return err
	}
	return db.use(func() error {
		if err := db.syncBadger(); err != nil {
			return err
		}
		db.journal.mu.Lock() // so that discard never goes back
		defer db.journal.mu.Unlock()
		db.discard.Store(db.version.Load())
		db.badger.SetDiscardTs(db.discard.Load())
		return nil
	})
}

// Usage implements [engine.Engine].
func (db *DB) Usage() engine.Usage {
	return engine.Usage{Log: folderBytes(db.path("db")), Archive: db.archive.size(), Blobs: db.payloads.size()}
}

// How many calls of Maintain there are to each of these.
const (
	checkEveryNth   = 10
	compactEveryNth = 600
)

// Maintain implements [engine.Engine].
func (db *DB) Maintain(due func(engine.Record) bool) error {
	if err := db.checkInPlace(); err != nil {
		return err
	}
	unsettled := db.use(db.settle)
	crowded := db.measure()
	db.payloads.sweep()
	if err := cmp.Or(db.space.check(), unsettled); err != nil {
		return err
	}
	db.maintained++
	if db.maintained%checkEveryNth == 0 {
		if err := db.checkNextTable(); err != nil {
			return err
		}
	}
	if db.maintained%compactEveryNth == 0 {
		db.compact()
	}
	if !crowded {
		return nil
	}
	db.space.measured.Store(0)
	_, err := db.archiveBatch(due)
	return err
}

// measure notes how much of the quota is left for blobs, and reports whether records should be archived.
func (db *DB) measure() (crowded bool) {
	version := db.version.Load() + 1
	measured := db.space.measured.Swap(version)
	if measured == version {
		return false
	}
	u, quota := db.Usage(), db.payloads.limit()
	// Badger grows between two looks, and writes new tables before it drops the old, the more the larger it is.
	db.payloads.others.Store(u.Log + u.Log/2 + u.Archive + 4*memTableBytes)
	return quota > 0 && u.Log > quota/4 && db.Last().Seq > db.archive.end.Load()+batchSegments*segmentRecords
}
