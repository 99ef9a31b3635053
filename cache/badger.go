package cache

import (
	"bytes"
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
	"github.com/dgraph-io/badger/v4/table"
)

// ErrLocked is the error for a store that another process has open.
var ErrLocked = errors.New("another process has the store open")

// Badger pools the buffers that it builds tables in, each several times the size of the largest table, so tables are kept small.
const memTableBytes = 4 << 20

// checkAtOnce is the size of the largest store that is checked whole before its first use. Tests lower it.
var checkAtOnce int64 = 64 << 20

// suspect, in db/, says that damage was found there.
const suspect = "SUSPECT"

// badgerOptions are sized for a laptop. The store orders its own commits, so it needs no oracle.
func badgerOptions(dir string) badger.Options {
	o := badger.DefaultOptions(dir).
		WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithMemTableSize(memTableBytes).WithBaseTableSize(512 << 10).WithNumMemtables(3).WithNumCompactors(2).
		WithValueThreshold(64 << 10).WithValueLogFileSize(32 << 20).WithVerifyValueChecksum(true).
		WithBlockCacheSize(4 << 20).WithChecksumVerificationMode(options.OnBlockRead)
	o.TableSizeMultiplier = 1
	return o
}

// openBadger looks for damage at once, because Badger reads a damaged block as
// missing keys, and a missing context would come back clean.
func (s *Store) openBadger() error {
	o := badgerOptions(s.path("db"))
	if _, err := os.Stat(s.path("db", suspect)); err == nil {
		// A compaction would turn the damage into sound tables that lack some keys.
		if err := s.start(o.WithNumCompactors(0)); err != nil {
			return err
		}
		if err := errors.Join(s.check(s.db.VerifyChecksum), s.closeBadger()); err != nil {
			return err
		}
		_ = os.Remove(s.path("db", suspect)) // if it stays, the next start is slow too
	}
	if err := s.start(o); err != nil {
		return err
	}
	// All of a large store is too much to hold up the first reply for.
	first, large := s.db.VerifyChecksum, folderBytes(s.path("db")) > checkAtOnce
	if large {
		first = s.checkState
	}
	if err := s.check(first); err != nil {
		return errors.Join(err, s.closeBadger())
	}
	if large {
		s.checking.Go(func() { _ = s.check(s.db.VerifyChecksum) }) // every later use reports it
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
		return nil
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

// damaged leaves out Badger's own message, which may quote stored bytes.
func (s *Store) damaged() error {
	return fmt.Errorf(`the store in %s is damaged; after "quarantine stop", restore that folder from a backup, `+
		"or move it aside to start an empty one, which taints every context", s.path("db"))
}

// check makes the store unusable if verify fails.
func (s *Store) check(verify func() error) (err error) {
	defer func() {
		if recover() != nil || err != nil {
			err = s.damaged()
			s.damage.Store(new(err))
			_ = os.WriteFile(s.path("db", suspect), nil, 0o600) // without it, the next start finds the damage again
		}
	}()
	return verify()
}

// checkState verifies the files that can hold what a decision rests on: tables and addresses.
func (s *Store) checkState() error {
	for _, info := range s.db.Tables() {
		if bytes.Compare(info.Right, []byte(tableKey)) < 0 || info.Left[0] > addressKey[0] {
			continue
		}
		path := table.NewFilename(info.ID, s.path("db"))
		data, err := os.ReadFile(path)
		var t *table.Table
		if err == nil {
			t, err = table.OpenInMemoryTable(data, info.ID, &table.Options{Compression: s.db.Opts().Compression, BlockSize: s.db.Opts().BlockSize})
		}
		if err == nil {
			err = t.VerifyChecksum()
		}
		if err != nil { // or a compaction has just replaced it
			return s.db.VerifyChecksum()
		}
	}
	return nil
}

// syncBadger makes all that is committed survive a power loss. Badger's own Sync
// leaves out the logs that filled up meanwhile, and holds up every write while it runs.
func (s *Store) syncBadger() error {
	if err := s.settle(); err != nil {
		return err
	}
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
