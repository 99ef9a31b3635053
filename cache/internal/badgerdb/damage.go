package badgerdb

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"sync"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/table"

	"quarantine.example/quarantine/cache/internal/disk"
)

// suspect, in db/, says that damage was found there.
const suspect = "SUSPECT"

// damaged leaves out Badger's own message, which may quote stored bytes.
func (db *DB) damaged() error {
	return fmt.Errorf(`the store in %s is damaged; after "quarantine stop", restore that folder from a backup, `+
		"or move it aside to start an empty one, which taints every context", db.path("db"))
}

// markDamaged makes the store unusable, and returns the error that every use now gets.
func (db *DB) markDamaged() error {
	if err := db.checkInPlace(); err != nil {
		return err
	}
	err := db.damaged()
	db.unusable.CompareAndSwap(nil, &err)
	_ = os.WriteFile(db.path("db", suspect), nil, 0o600) // without it, the next start finds the damage again
	return err
}

// ErrReplaced is the error of an engine whose folder is gone.
var ErrReplaced = errors.New("was removed or replaced while it was in use")

// checkInPlace makes the store unusable if its folder has been removed or replaced.
// Whatever it wrote by name from then on could land in another store.
func (db *DB) checkInPlace() error {
	now, err := os.Stat(db.path("db"))
	if err == nil && os.SameFile(now, db.folder) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = fmt.Errorf(`%s %w; run "quarantine stop", and try again`, db.path("db"), ErrReplaced)
	db.unusable.CompareAndSwap(nil, &err)
	return err
}

// tableChecks remembers which of Badger's table files have been found sound.
type tableChecks struct {
	mu    sync.Mutex
	sound map[uint64]fs.FileInfo // by id, as the file was then
	next  int                    // whose turn it is to be checked again
}

// A tableFilter says whether to check a table file. changed says that it is new or
// has been written to since its last check.
type tableFilter func(t badger.TableInfo, changed bool) bool

func everyTable(badger.TableInfo, bool) bool { return true }

func changedTables(_ badger.TableInfo, changed bool) bool { return changed }

// vitalTables selects the files that can hold a key with an inventory.
func (db *DB) vitalTables(t badger.TableInfo, _ bool) bool {
	for prefix := range db.inventories.byPrefix {
		if string(t.Right) >= prefix && (string(t.Left) < prefix || bytes.HasPrefix(t.Left, []byte(prefix))) {
			return true
		}
	}
	return false
}

// Check implements [engine.Engine].
func (db *DB) Check(everywhere bool) error {
	if everywhere {
		return db.checkTables(everyTable)
	}
	return db.checkTables(changedTables)
}

// checkNextTable checks one file, each in its turn, since a failing disk changes no file's time.
func (db *DB) checkNextTable() error {
	db.checks.next++
	turn := db.checks.next % max(len(db.badger.Tables()), 1)
	return db.checkTables(func(badger.TableInfo, bool) bool {
		turn--
		return turn == -1
	})
}

func (db *DB) checkTables(selects tableFilter) error {
	db.checks.mu.Lock()
	defer db.checks.mu.Unlock()
	return db.use(func() error {
		sound := map[uint64]fs.FileInfo{}
		for _, t := range db.badger.Tables() {
			then := db.checks.sound[t.ID]
			now, _ := os.Stat(table.NewFilename(t.ID, db.path("db")))
			changed := then == nil || now == nil || !now.ModTime().Equal(then.ModTime()) || now.Size() != then.Size()
			if selects(t, changed) {
				if err := db.checkTable(t.ID); err != nil {
					return err
				}
				then = now
			}
			sound[t.ID] = then
		}
		db.checks.sound = sound
		return nil
	})
}

// checkTable reads the file itself, because Badger's cache can hold sound copies of damaged blocks.
func (db *DB) checkTable(id uint64) error {
	data, err := os.ReadFile(table.NewFilename(id, db.path("db")))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return disk.Explain(err)
	}
	if err == nil && db.isSoundTable(id, data) {
		return nil
	}
	inUse := slices.ContainsFunc(db.badger.Tables(), func(t badger.TableInfo) bool { return t.ID == id })
	if !inUse { // a compaction has just replaced it
		return nil
	}
	return db.markDamaged()
}

func (db *DB) isSoundTable(id uint64, data []byte) (sound bool) {
	defer func() { _ = recover() }() // Badger panics on most kinds of damage
	options := &table.Options{Compression: db.badger.Opts().Compression, BlockSize: db.badger.Opts().BlockSize}
	t, err := table.OpenInMemoryTable(data, id, options)
	return err == nil && t.VerifyChecksum() == nil
}
