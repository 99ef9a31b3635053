package badgerdb

import (
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
)

var vital = Table[string]{Name: "vital"}

const vitalKeys = 3000

func openVital(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, zerolog.Nop(), vital.Name)
	must(t, err)
	t.Cleanup(func() { _ = db.Close() })
	return s
}

// layered returns an open store with two table files: every key is "old" in the first,
// and in the second it is "new" or deleted. Some keys of each expire.
func layered(t *testing.T) (db *DB, newest string) {
	dir := t.TempDir()
	for _, value := range []string{"old", "new"} {
		s = openVital(t, dir)
		must(t, db.Update(func(tx *Tx) error {
			for i := range vitalKeys {
				vital.PutFor(tx, fmt.Sprint(i), value, time.Duration(i%2)*time.Hour)
				if value == "new" && i%10 == 0 {
					vital.Delete(tx, fmt.Sprint(i))
				}
			}
			return nil
		}))
		must(t, db.Close())
	}
	s = openVital(t, dir)
	tables, _ := filepath.Glob(db.path("db", "*.sst"))
	return s, tables[len(tables)-1]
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
	must(t, errors.Join(err, file.Close(), os.Chtimes(path, info.ModTime(), info.ModTime())))
}

func TestDamageWhileOpenNeverGivesAWrongAnswer(t *testing.T) {
	defer func(was int64) { blockCacheBytes = was }(blockCacheBytes)
	blockCacheBytes = 1
	random, noticed := rand.New(rand.NewPCG(1, 1)), 0
	for range 12 {
		s, newest := layered(t)
		flip(t, newest, 0.8*random.Float64())
		for i := range vitalKeys {
			value, found, err := vital.Load(s, fmt.Sprint(i))
			if err != nil {
				wantError(t, db.Update(func(*Tx) error { return nil }), "is damaged")
				noticed++
				break
			}
			if found != (i%10 != 0) || found && value != "new" {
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
		"verify": func(db *DB, _ string) error { _, err := db.Verify(nil); return err },
		"status": func(db *DB, path string) error {
			must(t, os.Chtimes(path, time.Now(), time.Now()))
			return db.Check()
		},
		"upkeep": func(db *DB, _ string) (err error) {
			for range 2 * tendsPerCheck {
				err = db.Tend()
			}
			return err
		},
	} {
		t.Run(name, func(t *testing.T) {
			s, newest := layered(t)
			flip(t, newest, 0.3)
			wantError(t, check(s, newest), "is damaged")
			_ = db.Close()
			_, err := Open(db.dir, zerolog.Nop(), vital.Name)
			wantError(t, err, "is damaged")
		})
	}
}

// A compaction drops a damaged block and leaves only sound files.
func TestAKeyThatBadgerLostIsMissedByScansAndAtTheNextStart(t *testing.T) {
	s, _ := layered(t)
	version := db.version.Load() + 1
	txn := db.badger.NewTransactionAt(version, true)
	must(t, errors.Join(txn.Delete([]byte(vital.key("2"))), txn.CommitAt(version, nil)))
	db.version.Store(version)
	_, err := vital.All(s)
	wantError(t, err, "is damaged")
	_ = db.Close()
	_, err = Open(db.dir, zerolog.Nop(), vital.Name)
	wantError(t, err, "is damaged")
}

func TestTheInventoryFollowsKillsAndFailedCommits(t *testing.T) {
	s := openVital(t, t.TempDir())
	must(t, db.Update(func(tx *Tx) error { vital.Put(tx, "a", "kept"); return nil }))
	wantError(t, db.Update(func(tx *Tx) error {
		for i := range 100 {
			vital.Put(tx, fmt.Sprint(i), string(make([]byte, 9000)))
		}
		vital.Delete(tx, "a")
		return nil
	}), "too large")
	must(t, db.Update(func(tx *Tx) error { vital.Put(tx, "b", "kept"); return nil }))
	killed := openVital(t, snapshot(t, s))
	must(t, killed.Close())
	for _, s := range []*Store{s, openVital(t, killed.dir)} {
		if all, err := vital.All(s); len(all) != 2 || err != nil {
			t.Errorf("got %q, %v", all, err)
		}
	}
}

func TestAStoreWhoseFolderWasReplacedLeavesTheNewOneAlone(t *testing.T) {
	old := open(t, t.TempDir())
	fill(t, old, 10)
	position := old.Position()
	if reached, err := old.Reached(position); !reached || err != nil {
		t.Fatal("a store does not know its own position:", err)
	}
	must(t, errors.Join(os.RemoveAll(old.dir), os.Mkdir(old.dir, 0o700)))
	s := open(t, old.dir)
	fill(t, s, 20)
	wantError(t, old.Tend(), "removed or replaced")
	must(t, old.Close())
	s = reopen(t, s)
	if reached, err := db.Reached(position); reached || err != nil || db.Lost() != "" {
		t.Errorf("reached %t, %v; lost %q", reached, err, db.Lost())
	}
	wantVerified(t, s, 20)

	backup := snapshot(t, s)
	fill(t, s, 1)
	restored := open(t, backup)
	must(t, restored.Update(func(tx *Tx) error { tx.Append(sample(2)); return nil }))
	if reached, err := restored.Reached(db.Position()); reached || err != nil {
		t.Errorf("an older copy that has grown since: reached %t, %v", reached, err)
	}
}

func TestPayloadsGetTheirQuarterBesideAnyLog(t *testing.T) {
	const quota, size = 64 << 20, 256 << 10
	s := open(t, t.TempDir())
	db.Retain(time.Hour, quota)
	db.payloads.others.Store(2 * quota)
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, size)
	var digests []clearance.Digest
	for i := range 200 {
		_, _ = random.Read(data)
		digests = append(digests, store(t, s, data))
		db.payloads.sweep()
		if _, err := db.Payload(digests[max(0, i+1-quota/4/size)]); err != nil || db.Usage().Payloads > quota/3 {
			t.Fatalf("after payload %d, with %d bytes kept: %v", i, db.Usage().Payloads, err)
		}
	}
}

func TestSweepDeletesExpiredPayloadsOnlyOfAClosedStore(t *testing.T) {
	s := open(t, t.TempDir())
	store(t, s, []byte("secret"))
	sweep := func(keep time.Duration) int64 {
		Sweep(db.dir, func() time.Duration { return keep })
		return folderBytes(db.path("payloads"))
	}
	if sweep(time.Nanosecond) == 0 {
		t.Error("it deleted a segment that is being written")
	}
	must(t, db.Close())
	if sweep(0) == 0 || sweep(time.Hour) == 0 || sweep(time.Nanosecond) != 0 {
		t.Error("it should go once it is known to have expired, and no sooner")
	}
}
