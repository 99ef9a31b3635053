package cache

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
)

// suspect, in db/, says that damage was found there.
const suspect = "SUSPECT"

// damaged leaves out Badger's own message, which may quote stored bytes.
func (s *Store) damaged() error {
	return fmt.Errorf(`the store in %s is damaged; after "quarantine stop", restore that folder from a backup, `+
		"or move it aside to start an empty one, which taints every context", s.path("db"))
}

// markDamaged makes the store unusable, and returns the error that every use now gets.
func (s *Store) markDamaged() error {
	if err := s.checkInPlace(); err != nil {
		return err
	}
	err := s.damaged()
	s.damage.CompareAndSwap(nil, &err)
	_ = os.WriteFile(s.path("db", suspect), nil, 0o600) // without it, the next start finds the damage again
	return err
}

// checkInPlace makes the store unusable if its folder has been removed or replaced.
// Whatever it wrote by name from then on could land in another store.
func (s *Store) checkInPlace() error {
	now, err := os.Stat(s.path("db"))
	if err == nil && os.SameFile(now, s.folder) || err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	err = fmt.Errorf(`%s was removed or replaced while it was in use; run "quarantine stop", and try again`, s.path("db"))
	s.damage.CompareAndSwap(nil, &err)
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

// stateTables selects the files that can hold what a decision rests on: tables and addresses.
func stateTables(t badger.TableInfo, _ bool) bool {
	return bytes.Compare(t.Right, []byte(tableKey)) >= 0 && t.Left[0] <= addressKey[0]
}

// Check looks for damage in the files that have changed since they were last checked.
func (s *Store) Check() error { return s.checkTables(changedTables) }

// checkNextTable checks one file, each in its turn, since a failing disk changes no file's time.
func (s *Store) checkNextTable() error {
	s.checks.next++
	turn := s.checks.next % max(len(s.db.Tables()), 1)
	return s.checkTables(func(badger.TableInfo, bool) bool {
		turn--
		return turn == -1
	})
}

func (s *Store) checkTables(selects tableFilter) error {
	s.checks.mu.Lock()
	defer s.checks.mu.Unlock()
	return s.use(func() error {
		sound := map[uint64]fs.FileInfo{}
		for _, t := range s.db.Tables() {
			then := s.checks.sound[t.ID]
			now, _ := os.Stat(table.NewFilename(t.ID, s.path("db")))
			changed := then == nil || now == nil || !now.ModTime().Equal(then.ModTime()) || now.Size() != then.Size()
			if selects(t, changed) {
				if err := s.checkTable(t.ID); err != nil {
					return err
				}
				then = now
			}
			sound[t.ID] = then
		}
		s.checks.sound = sound
		return nil
	})
}

// checkTable reads the file itself, because Badger's cache can hold sound copies of damaged blocks.
func (s *Store) checkTable(id uint64) error {
	data, err := os.ReadFile(table.NewFilename(id, s.path("db")))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return writeError(err)
	}
	if err == nil && s.isSoundTable(id, data) {
		return nil
	}
	inUse := slices.ContainsFunc(s.db.Tables(), func(t badger.TableInfo) bool { return t.ID == id })
	if !inUse { // a compaction has just replaced it
		return nil
	}
	return s.markDamaged()
}

func (s *Store) isSoundTable(id uint64, data []byte) (sound bool) {
	defer func() { _ = recover() }() // Badger panics on most kinds of damage
	options := &table.Options{Compression: s.db.Opts().Compression, BlockSize: s.db.Opts().BlockSize}
	t, err := table.OpenInMemoryTable(data, id, options)
	return err == nil && t.VerifyChecksum() == nil
}
