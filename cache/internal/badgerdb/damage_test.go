package badgerdb

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"quarantine.example/quarantine/cache/internal/engine"
	"quarantine.example/quarantine/clearance"
)

const manyKeys = 3000

// layered returns an open engine with two table files: every key is "old" in the first,
// and in the second it is "new" or deleted. Some keys of each expire.
func layered(t *testing.T) (db *DB, newest string) {
	dir := t.TempDir()
	for _, value := range []string{"old", "new"} {
		db = open(t, dir, vital)
		update(t, db, func(w engine.Writer) {
			for i := range manyKeys {
				w.Set(keyOf(vital, i), []byte(value), time.Duration(i%2)*time.Hour)
				if value == "new" && i%10 == 0 {
					w.Delete(keyOf(vital, i))
				}
			}
		})
		must(t, db.Close())
	}
	db = open(t, dir, vital)
	tables, _ := filepath.Glob(db.path("db", "*.sst"))
	return db, tables[len(tables)-1]
}

// flip changes one bit in place, as a failing disk would: the file's time stays.
func flip(t *testing.T, path string, share float64) {
	info, err := os.Stat(path)
	must(t, err)
	file, err := os.OpenFile(path, os.O_RDWR, 0)
	must(t, err)
	at, b := int64(share*float64(info.Size())), make([]byte, 1)
	_, err = file.ReadAt(b, at)
	must(t, err)
	_, err = file.WriteAt([]byte{b[0] ^ 4}, at)
	must(t, err)
	must(t, file.Close())
	must(t, os.Chtimes(path, info.ModTime(), info.ModTime()))
}

// withManyKeys returns a closed engine that has one table file.
func withManyKeys(t *testing.T, prefix string) (dir, table string) {
	db := open(t, t.TempDir(), vital)
	fill(t, db, 1000)
	update(t, db, func(w engine.Writer) {
		for i := range manyKeys {
			key := keyOf(prefix, i)
			w.Set(key, []byte(clearance.Sum(key).String()), 0)
		}
	})
	must(t, db.Close())
	tables, _ := filepath.Glob(db.path("db", "*.sst"))
	return db.dir, tables[0]
}

func TestDamagedStateNeverReadsAsMissing(t *testing.T) {
	defer func(was int64) { checkAtOnce = was }(checkAtOnce)
	for _, c := range []struct {
		prefix      string
		checkAtOnce int64
	}{{plain, checkAtOnce}, {vital, 0}} {
		checkAtOnce = c.checkAtOnce
		dir, table := withManyKeys(t, c.prefix)
		good, err := os.ReadFile(table)
		must(t, err)
		for at := 100; at < len(good); at += len(good) / 5 {
			bad := bytes.Clone(good)
			bad[at] ^= 0x55
			must(t, os.WriteFile(table, bad, 0o600))
			for range 2 {
				_, err = Open(dir, vital)
				wantError(t, err, "is damaged")
			}
			must(t, os.WriteFile(table, good, 0o600))
			db := open(t, dir, vital)
			if all, err := values(db, c.prefix); len(all) != manyKeys {
				t.Fatalf("after the file was restored: %d keys, %v", len(all), err)
			}
			must(t, db.Close())
		}
	}
}

// A large store checks the files that hold no vital key only after it has opened.
func TestAListWaitsForTheFirstCheckOfALargeStore(t *testing.T) {
	defer func(was int64) { checkAtOnce = was }(checkAtOnce)
	checkAtOnce = 0
	dir, table := withManyKeys(t, plain)
	flip(t, table, 0.7)
	db, err := Open(dir)
	if err == nil { // otherwise the check was over before Open was
		defer db.Close()
		_, err = values(db, plain)
	}
	wantError(t, err, "is damaged")
}

func TestDamageWhileOpenNeverGivesAWrongAnswer(t *testing.T) {
	defer func(was int64) { blockCacheBytes = was }(blockCacheBytes)
	blockCacheBytes = 1
	random, noticed := rand.New(rand.NewPCG(1, 1)), 0
	for range 12 {
		db, newest := layered(t)
		flip(t, newest, 0.8*random.Float64())
		for i := range manyKeys {
			value, err := load(db, keyOf(vital, i))
			if err != nil {
				wantError(t, db.Update("", func(engine.Writer) error { return nil }), "is damaged")
				noticed++
				break
			}
			found := value != nil
			if found != (i%10 != 0) || found && string(value) != "new" {
				t.Fatalf("key %d reads %q, %t", i, value, found)
			}
		}
	}
	if noticed < 6 {
		t.Errorf("only %d of the flips were met by a read", noticed)
	}
}

func TestDamageWhileOpenIsFoundByEveryCheck(t *testing.T) {
	for name, check := range map[string]func(db *DB, path string) error{
		"everywhere": func(db *DB, _ string) error { return db.Check(true) },
		"what has changed": func(db *DB, path string) error {
			if err := os.Chtimes(path, time.Now(), time.Now()); err != nil {
				return err
			}
			return db.Check(false)
		},
		"maintenance": func(db *DB, _ string) (err error) {
			for range 2 * checkEveryNth {
				err = db.Maintain(always)
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			db, newest := layered(t)
			flip(t, newest, 0.3)
			wantError(t, check(db, newest), "is damaged")
			_ = db.Close()
			_, err := Open(db.dir, vital)
			wantError(t, err, "is damaged")
		})
	}
}

// A compaction drops a damaged block and leaves only sound files.
func TestAKeyThatBadgerLostIsMissedByScansAndAtTheNextStart(t *testing.T) {
	db, _ := layered(t)
	version := db.version.Load() + 1
	txn := db.badger.NewTransactionAt(version, true)
	must(t, txn.Delete(keyOf(vital, 2)))
	must(t, txn.CommitAt(version, nil))
	db.version.Store(version)
	_, err := values(db, vital)
	wantError(t, err, "is damaged")
	_ = db.Close()
	_, err = Open(db.dir, vital)
	wantError(t, err, "is damaged")
}

func TestTheInventoryFollowsKillsAndFailedCommits(t *testing.T) {
	db := open(t, t.TempDir(), vital)
	put(t, db, keyOf(vital, "a"), "kept")
	err := db.Update("", func(w engine.Writer) error {
		for i := range 100 {
			w.Set(keyOf(vital, i), make([]byte, 9000), 0)
		}
		w.Delete(keyOf(vital, "a"))
		return nil
	})
	if !errors.Is(err, engine.ErrTooLarge) {
		t.Fatalf("got %v", err)
	}
	put(t, db, keyOf(vital, "b"), "kept")
	killed := open(t, snapshot(t, db), vital)
	must(t, killed.Close())
	for _, db := range []*DB{db, open(t, killed.dir, vital)} {
		if all, err := values(db, vital); len(all) != 2 || err != nil {
			t.Errorf("got %q, %v", all, err)
		}
	}
}
