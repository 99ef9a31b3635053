package cache

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"time"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
)

// ErrLocked is the error for a store that another process has open.
var ErrLocked = errors.New("another process has the store open")

// Badger pools the buffers that it builds tables in, each several times the size of the largest table, so tables are kept small.
const memTableBytes = 4 << 20

// blockCacheBytes is lowered by tests, so that reads meet the damage that they make.
var blockCacheBytes int64 = 4 << 20

// checkAtOnce is the size of the largest store that is checked whole before its first use. Tests lower it.
var checkAtOnce int64 = 64 << 20

// badgerOptions are sized for a laptop. The store orders its own commits, so it needs no oracle.
func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir).
		WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithMemTableSize(memTableBytes).WithBaseTableSize(512 << 10).WithNumMemtables(3).WithNumCompactors(2).
		WithValueThreshold(64 << 10).WithValueLogFileSize(32 << 20).WithVerifyValueChecksum(true).
		WithBlockCacheSize(blockCacheBytes).WithChecksumVerificationMode(options.OnBlockRead)
	o.TableSizeMultiplier = 1
	return o
}

// openBadger looks for damage at once, because Badger reads a damaged block as missing keys.
func (s *Store) openBadger() error {
	o := badgerOptions(s.path("db"))
	if _, err := os.Stat(s.path("db", suspect)); err == nil {
		// A compaction would turn the damage into sound tables that lack some keys.
		if err := s.start(o.WithNumCompactors(0)); err != nil {
			return err
		}
		if err := errors.Join(s.checkTables(everyTable), s.closeBadger()); err != nil {
			return err
		}
		_ = os.Remove(s.path("db", suspect)) // if it stays, the next start is slow too
	}
	if err := s.start(o); err != nil {
		return err
	}
	// All of a large store is too much to hold up the first reply for.
	first, large := everyTable, folderBytes(s.path("db")) > checkAtOnce
	if large {
		first = stateTables
	}
	err := s.checkTables(first)
	if err == nil {
		err = s.takeInventories()
	}
	if err != nil {
		return errors.Join(err, s.closeBadger())
	}
	if large {
		s.checking.Go(func() { _ = s.Check() }) // every later use reports damage
	}
	return nil
}

func (s *Store) start(o badger.Options) (err error) {
	defer func() { // Badger panics on some kinds of damage
		if recover() != nil {
			err = s.damaged()
		}
	}()
	// A kill between creating and sizing one of these leaves a file that Badger refuses.
	for _, path := range s.badgerLogs() {
		if info, err := os.Stat(path); err == nil && info.Size() == 0 {
			_ = os.Remove(path)
		}
	}
	if s.db, err = badger.OpenManaged(o); err == nil {
		s.version.Store(s.db.MaxVersion())
		s.folder, err = os.Stat(s.path("db"))
		return writeError(err)
	}
	if strings.Contains(err.Error(), "Another process is using") {
		return fmt.Errorf(`%w in %s; end it with "quarantine stop"`, ErrLocked, s.dir)
	}
	// Badger flattens the errors that it wraps.
	for _, cause := range []string{"permission denied", "not permitted", "read-only", "no space", "quota exceeded", "too many open", "allocate memory"} {
		if strings.Contains(err.Error(), cause) {
			return writeError(err)
		}
	}
	return s.damaged()
}

// badgerLogs returns Badger's write-ahead and value logs.
func (s *Store) badgerLogs() (paths []string) {
	files, _ := os.ReadDir(s.path("db"))
	for _, file := range files {
		if slices.Contains([]string{".mem", ".vlog"}, filepath.Ext(file.Name())) {
			paths = append(paths, s.path("db", file.Name()))
		}
	}
	return paths
}

// syncBadger makes all that is committed survive a power loss. Badger's own Sync
// leaves out the logs that filled up meanwhile, and holds up every write while it runs.
func (s *Store) syncBadger() error {
	if err := s.settle(); err != nil {
		return err
	}
	version := s.version.Load()
	if err := cmp.Or(s.injected(), s.syncLogs()); err != nil {
		return err
	}
	s.journal.noteSynced(version)
	return nil
}

func (s *Store) syncLogs() error {
	if runtime.GOOS != "linux" && s.db.Sync() != nil { // only Linux promises that syncing a file syncs its memory map
		return errWrite
	}
	if runtime.GOOS == "windows" { // it cannot sync a file that it opened to read
		return nil
	}
	for _, path := range s.badgerLogs() {
		if err := syncFile(path); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return writeError(err)
		}
	}
	return nil
}

// closeBadger does not wait for ever, as Badger does when it cannot write a table. Its logs are then read at the next start.
func (s *Store) closeBadger() error {
	closed := make(chan error, 1)
	go func() { closed <- s.db.Close() }()
	select {
	case err := <-closed:
		return writeError(err)
	case <-time.After(15 * time.Second):
		return writeError(errors.New("the store could not be closed in time"))
	}
}

// Compact frees the space of large values that have expired or been archived. It is slow, and seldom needed.
func (s *Store) Compact() {
	s.archive.moving.Lock() // which Close waits for
	defer s.archive.moving.Unlock()
	for s.usable() == nil && s.space.check() == nil && s.db.RunValueLogGC(0.5) == nil {
		continue
	}
}
