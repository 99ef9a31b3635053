package badgerdb

import (
	"bytes"
	"encoding/binary"
	"fmt"
	"hash/crc32"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"
)

var cold = Table[string]{Name: "cold"}

func put(t testing.TB, db *DB, key, value string) {
	t.Helper()
	must(t, db.Update(func(tx *Tx) error { cold.Put(tx, key, value); return nil }))
}

func wantValues(t testing.TB, db *DB, want string) {
	t.Helper()
	if all, err := cold.All(s); err != nil || strings.Join(all, " ") != want {
		t.Fatalf("got %q, %v; want %q", all, err, want)
	}
}

func TestReadersSeeWhatOnlyTheJournalHolds(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "a", "old")
	put(t, s, "b", "gone")
	must(t, db.settle())
	put(t, s, "a", "new")
	must(t, db.Update(func(tx *Tx) error { cold.Delete(tx, "b"); return nil }))
	a, _, _ := cold.Load(s, "a")
	if _, found, err := cold.Load(s, "b"); a != "new" || found || err != nil || len(db.journal.pending) == 0 {
		t.Fatalf("got %q, %v, %v", a, found, err)
	}
	wantValues(t, open(t, snapshot(t, s)), "new")
	wantValues(t, s, "new")
}

func TestAKillKeepsEveryCommitOfAnySize(t *testing.T) {
	s := open(t, t.TempDir())
	var want []string
	for i, size := range []int{1, 30_000, 30_000, 30_000, 1, journalBytes, 1, 200_000, 1} {
		want = append(want, fmt.Sprint(i, strings.Repeat("x", size)))
		put(t, s, fmt.Sprint(i), want[i])
		wantValues(t, open(t, snapshot(t, s)), strings.Join(want, " "))
	}
}

func TestTheJournalNeverHoldsMoreThanBadgerTakes(t *testing.T) {
	s := open(t, t.TempDir())
	for i := range 3 {
		must(t, db.Update(func(tx *Tx) error {
			for n := range 2500 {
				tx.set([]byte{'z', byte(i), byte(n), byte(n >> 8)}, nil, 0)
			}
			return nil
		}))
	}
	must(t, db.settle())
}

func TestATornEntryEndsTheJournal(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "a", "first")
	from := db.journal.end
	put(t, s, "b", "second")
	for at := from; at < db.journal.end; at++ {
		var j journal
		file := bytes.Clone(db.journal.file.Data)
		file[at] ^= 1
		j.version = db.version.Load()
		if j.recover(file); !bytes.Equal(j.pending, db.journal.pending[:from-entryHead]) {
			t.Fatalf("with byte %d changed, it recovered %q", at, j.pending)
		}
	}
}

func TestLeftOverEntriesAreNeverApplied(t *testing.T) {
	s := open(t, t.TempDir())
	beforeAll := snapshot(t, s)
	put(t, s, "a", "one")
	put(t, s, "a", "two")
	must(t, db.settle())
	put(t, s, "a", "six") // in the place of the first, so that the second follows it
	wantValues(t, open(t, snapshot(t, s)), "six")

	// A power loss can keep the journal and lose what Badger took before it.
	must(t, os.WriteFile(filepath.Join(beforeAll, "db", "JOURNAL"), db.journal.file.Data, 0o600))
	wantValues(t, open(t, beforeAll), "")
}

func TestADurableCommitIsSyncedBeforeItReturns(t *testing.T) {
	s := open(t, t.TempDir())
	put(t, s, "a", "usual")
	if db.synced.Load() != 0 || len(db.journal.pending) == 0 {
		t.Fatal("an ordinary commit waited for the disk")
	}
	must(t, db.Update(func(tx *Tx) error { cold.Put(tx, "b", "durable"); tx.Durable(); return nil }))
	dir := snapshot(t, s)
	must(t, os.Remove(filepath.Join(dir, "db", "JOURNAL"))) // which is never synced
	if wantValues(t, open(t, dir), "usual durable"); db.synced.Load() != 1 {
		t.Error("it did not wait for the disk")
	}
}

func FuzzJournal(f *testing.F) {
	s := open(f, f.TempDir())
	put(f, s, "a", "first")
	must(f, db.Update(func(tx *Tx) error { cold.Delete(tx, "a"); return nil }))
	f.Add(bytes.Clone(db.journal.file.Data[:db.journal.end]))
	f.Add(bytes.Clone(db.journal.pending))
	f.Add([]byte("\x01\x8c")) // a number that is cut short
	f.Fuzz(func(t *testing.T, data []byte) {
		new(journal).recover(data)
		var once, twice changes
		for c := range changes(data).all() {
			once = once.with(c)
		}
		for c := range once.all() {
			twice = twice.with(c)
		}
		if !bytes.Equal(once, twice) || len(once) > len(data) {
			t.Fatalf("%q was written as %q, and then as %q", data, once, twice)
		}
	})
}

func TestTheJournalOfFormat2StaysReadable(t *testing.T) {
	entry := []byte("\x0f\x00\x00\x00" + "\x08\x00\x00\x00\x00\x00\x00\x00" + "\x01\x03\x05k\"\"" + "\x06\x00\x00" + "tcold/")
	j := journal{version: 7}
	j.recover(append(binary.LittleEndian.AppendUint32(nil, crc32.Checksum(entry, crc32.MakeTable(crc32.Castagnoli))), entry...))
	want := []change{{key: []byte("k"), value: []byte(`""`), expires: 5}, {key: []byte("tcold/"), deletes: true}}
	if got := slices.Collect(j.pending.all()); !reflect.DeepEqual(got, want) || j.version != 8 {
		t.Fatalf("got %v at version %d", got, j.version)
	}
}

func TestADamagedLogOfBadgersIsALossAfterAKill(t *testing.T) {
	s := open(t, t.TempDir())
	for _, value := range []string{"first", "ZqXjKvWp", "last"} {
		must(t, s.Update(func(tx *Tx) error { cold.Put(tx, value, value); tx.Durable(); return nil }))
	}
	for _, damaged := range []bool{false, true} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(s.dir)))
		logs, _ := filepath.Glob(filepath.Join(dir, "db", "*.mem"))
		data, err := os.ReadFile(logs[0])
		must(t, err)
		if damaged {
			data[bytes.LastIndex(data, []byte("ZqXjKvWp"))] ^= 1
		}
		must(t, os.WriteFile(logs[0], data, 0o600))
		if lost := open(t, dir).Lost(); damaged != (lost != "") {
			t.Errorf("damaged is %t, and the loss is %q", damaged, lost)
		}
	}
}
