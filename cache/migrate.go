package cache

import (
	"bytes"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/go-json-experiment/json"
	"github.com/gofrs/flock"
	"github.com/rs/zerolog"

	"quarantine.example/quarantine/cache/internal/badgerdb"
	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/cache/internal/disk"
	"quarantine.example/quarantine/cache/internal/engine"
	"quarantine.example/quarantine/clearance"
)

// A store of format 2 is encrypted by copying it, since Badger's old files would keep the plain text.
//
// Writing the new format is the one step that commits. Before it, the old store is whole, an older release can
// still use it, and the copy is thrown away at the next try. After it, each step that is left can be repeated.
const (
	partialCopy   = "encrypting"
	completeCopy  = "encrypted"
	migrationLock = "encrypting.lock"
	// cutShortFile says that the old store had lost commits, which its copy cannot show.
	cutShortFile = "cut-short"
)

// migrationStep is called after each step of a migration. Tests stop one there.
var migrationStep = func() {}

type migration struct {
	dir   string
	vital []string
	ring  *crypt.Ring
}

func (m *migration) path(name string) string { return filepath.Join(m.dir, name) }

func exists(path string) bool {
	_, err := os.Lstat(path)
	return !errors.Is(err, fs.ErrNotExist)
}

// Migrating reports whether a migration of the store in dir has begun and not ended.
func Migrating(dir string) bool { return exists(filepath.Join(dir, migrationLock)) }

// migrate encrypts a store of format 2, or finishes doing so.
func migrate(dir string, format int, vital []string, log zerolog.Logger) error {
	m := &migration{dir: dir, vital: vital}
	if format == Format && !exists(m.path(completeCopy)) && !Migrating(dir) {
		return nil
	}
	lock := flock.New(m.path(migrationLock))
	locked, err := lock.TryLock()
	if err != nil {
		return disk.Explain(err)
	} else if !locked {
		return fmt.Errorf("%w in %s, to encrypt it; try again when it has finished", ErrLocked, dir)
	}
	log.Info().Msg("encrypting the store, which is done once")
	err = errors.Join(m.run(), lock.Close())
	if err == nil {
		_ = os.Remove(lock.Path()) // whoever takes it now finds nothing to do
	}
	return err
}

func (m *migration) run() error {
	format, err := readFormat(m.dir) // another process may have got there first
	if err != nil {
		return err
	}
	if m.ring, err = openRing(&crypt.File{Path: m.path(keysFile)}); err != nil {
		return err
	}
	if format == plainFormat {
		if err := m.copyAndCommit(); err != nil {
			return fmt.Errorf("the store could not be encrypted, and is as it was: %w", err)
		}
	}
	if !exists(m.path(completeCopy)) {
		return nil
	}
	return runSteps(
		func() error { return badgerdb.Replace(m.dir, m.path(completeCopy), migrationStep) },
		func() error { return badgerdb.ConvertArchive(m.dir, m) },
		m.sealNotes,
		func() error { return disk.Explain(os.RemoveAll(m.path(completeCopy))) },
	)
}

func runSteps(steps ...func() error) error {
	for _, step := range steps {
		if err := step(); err != nil {
			return err
		}
		migrationStep()
	}
	return nil
}

func (m *migration) copyAndCommit() error {
	old, err := badgerdb.Open(m.dir, m.vital...)
	if err != nil {
		return err
	}
	defer old.Close() // which keeps an older release out until the format does
	defer os.RemoveAll(m.path(partialCopy))
	return runSteps(
		func() error {
			if !old.CutShort() {
				return nil
			}
			return disk.WriteFile(m.path(cutShortFile), nil)
		},
		func() error {
			return disk.Explain(errors.Join(os.RemoveAll(m.path(partialCopy)), os.RemoveAll(m.path(completeCopy))))
		},
		func() error { return old.CopyTo(m.path(partialCopy), m) },
		func() error { return disk.Rename(m.path(partialCopy), m.path(completeCopy)) },
		func() error { return writeFormat(m.dir) },
	)
}

// Value implements [badgerdb.Converter].
func (m *migration) Value(key, value []byte, expires time.Time) ([]byte, error) {
	if !bytes.HasPrefix(key, []byte(tableKey)) {
		return value, nil
	}
	if string(key) == keysUsed.key(keysUsedKey) {
		return nil, fmt.Errorf("%s is encrypted already; write %d in %s", m.path("db"), Format, m.path(formatFile))
	}
	life := crypt.Life{Written: time.Now(), Retained: bytes.HasPrefix(key, []byte(derivations.key("")))}
	if !expires.IsZero() {
		life.For = max(expires.Sub(life.Written), time.Second)
	}
	return m.ring.Seal(nil, key, value, life)
}

// Blob implements [badgerdb.Converter]. A payload that was damaged reads as damaged afterwards too.
func (m *migration) Blob(digest clearance.Digest, data []byte, written, expires time.Time) ([]byte, error) {
	life := crypt.Life{Written: written, Retained: true}
	if !expires.IsZero() {
		life.For = max(expires.Sub(written), time.Second)
	}
	return m.ring.Seal(nil, payloadName(digest), data, life)
}

// Record implements [badgerdb.Converter].
func (m *migration) Record(r engine.Record) ([]byte, error) { return sealIfQuoting(m.ring, r) }

// Added implements [badgerdb.Converter].
func (m *migration) Added() (engine.Pair, error) {
	key := []byte(keysUsed.key(keysUsedKey))
	next, _ := json.Marshal(m.ring.Next()) // it cannot fail
	value, err := m.ring.Seal(nil, key, next, crypt.Life{Written: time.Now()})
	return engine.Pair{Key: key, Value: value}, err
}

// sealNotes encrypts the hook's lists of files, whose names came from calls' arguments.
func (m *migration) sealNotes() error {
	files, _ := os.ReadDir(m.path("hook")) // there may be no such folder
	for _, file := range files {
		if filepath.Ext(file.Name()) != ".files" {
			continue
		}
		if err := m.sealNote(filepath.Join(m.path("hook"), file.Name())); err != nil {
			return err
		}
	}
	return nil
}

// sealNote changes a list in place, since a hook may be adding to it: it appends the
// sealed lines, and only then writes line breaks over the plain ones.
func (m *migration) sealNote(path string) error {
	old, err := os.ReadFile(path)
	if errors.Is(err, fs.ErrNotExist) { // a hook has dropped it
		return nil
	} else if err != nil {
		return disk.Explain(err)
	}
	added, blanked := []byte("\n"), []byte(nil)
	for line := range bytes.Lines(old) {
		text := bytes.TrimSuffix(line, []byte("\n"))
		if len(text) == 0 || isSealedLine(text) {
			blanked = append(blanked, line...)
			continue
		}
		sealed, err := sealLine(m.ring, []byte(noteName), text)
		if err != nil {
			return err
		}
		added = fmt.Appendf(added, "%s\n", sealed)
		blanked = append(blanked, bytes.Repeat([]byte("\n"), len(line))...)
	}
	if bytes.Equal(blanked, old) {
		return nil
	}
	return runSteps(
		func() error { return disk.Append(path, added) },
		func() error { return disk.Overwrite(path, blanked) },
	)
}
