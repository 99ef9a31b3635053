package cache

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"path/filepath"

	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/cache/internal/engine"
)

// This file ties a store to the keys that encrypt it.

const keysFile = "keys"

const withoutKeys = `the store cannot be read without its own keys; restore that file from a backup that is ` +
	`no older than db/, or move it, db/ and archive/ aside to start an empty store, which taints every context`

// createKeys makes the key file of a store that has encrypted nothing yet, and of no other.
func createKeys(dir string, format int) error {
	files, err := os.ReadDir(filepath.Join(dir, "db"))
	if format == Format && (len(files) > 0 || err != nil && !os.IsNotExist(err)) {
		return nil
	}
	return crypt.CreateFile(filepath.Join(dir, keysFile))
}

func openRing(file *crypt.File) (*crypt.Ring, error) {
	ring, err := crypt.NewRing(file)
	if errors.Is(err, crypt.ErrNoKeys) || errors.Is(err, crypt.ErrBadKeys) {
		return nil, fmt.Errorf("%w, and %s", err, withoutKeys)
	}
	return ring, err
}

// keysUsed holds [crypt.Ring.Next] as the engine's data needs it. Without it, another store's
// keys or an older copy of this one's would make entries read as expired.
var keysUsed = Table[crypt.KeyID]{Name: "keys"}

const keysUsedKey = "next"

func (s *Store) loadRing() (err error) {
	if s.ring, err = openRing(&crypt.File{Path: s.path(keysFile)}); err != nil {
		return err
	}
	var noted, others []engine.Pair
	err = s.engine.View(func(r engine.Reader) (err error) {
		noted, _, err = r.List(engine.Range{Prefix: []byte(keysUsed.key("")), Limit: 1})
		if err == nil && len(noted) == 0 {
			others, _, err = r.List(engine.Range{Prefix: []byte(tableKey), Limit: 1})
		}
		return err
	})
	if err != nil {
		return err
	}
	if len(others) > 0 {
		return fmt.Errorf("%s is from before this store was encrypted; restore the whole folder from that backup, "+
			`with its file "format"`, s.path("db"))
	}
	if len(noted) == 0 {
		return s.noteKeysUsed()
	}
	used, _, err := keysUsed.decode(s, noted[0].Key, noted[0].Value)
	if err != nil {
		return fmt.Errorf("%s is another store's, and %s", s.path(keysFile), withoutKeys)
	}
	if used > s.ring.Next() {
		return fmt.Errorf("%s is older than the data, and %s", s.path(keysFile), withoutKeys)
	}
	s.keysNoted.Store(uint64(used))
	return nil
}

func (s *Store) noteKeysUsed() error {
	next := s.ring.Next()
	if uint64(next) == s.keysNoted.Load() {
		return nil
	}
	err := s.Update("", func(tx *Tx) error {
		keysUsed.Put(tx, keysUsedKey, next)
		return nil
	})
	if err == nil {
		s.keysNoted.Store(uint64(next))
	}
	return err
}

// maintainKeys destroys the keys that are due.
func (s *Store) maintainKeys() error {
	if err := s.ring.Check(); err != nil {
		return err
	}
	return cmp.Or(s.ring.Expire(), s.noteKeysUsed())
}
