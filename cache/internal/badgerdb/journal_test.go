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

	"quarantine.example/quarantine/cache/internal/engine"
)

func wantValues(t testing.TB, db *DB, want string) {
	t.Helper()
	if all, err := values(db, plain); err != nil || strings.Join(all, " ") != want {
		t.Fatalf("got %q, %v; want %q", all, err, want)
	}
}

func TestReadersSeeWhatOnlyTheJournalHolds(t *testing.T) {
	db := open(t, t.TempDir())
	put(t, db, keyOf(plain, "a"), "old")
	put(t, db, keyOf(plain, "b"), "gone")
	must(t, db.settle())
	put(t, db, keyOf(plain, "a"), "new")
	update(t, db, func(w engine.Writer) { w.Delete(keyOf(plain, "b")) })
	a, err := load(db, keyOf(plain, "a"))
	must(t, err)
	b, err := load(db, keyOf(plain, "b"))
	must(t, err)
	if string(a) != "new" || b != nil || len(db.journal.pending) == 0 {
		t.Fatalf("got %q and %q, with %d bytes in the journal", a, b, len(db.journal.pending))
	}
	wantValues(t, open(t, snapshot(t, db)), "new")
	wantValues(t, db, "new")
}

func TestAKillKeepsEveryCommitOfAnySize(t *testing.T) {
	db := open(t, t.TempDir())
	var want []string
	for i, size := range []int{1, 30_000, 30_000, 30_000, 1, journalBytes, 1, 200_000, 1} {
		want = append(want, fmt.Sprint(i, strings.Repeat("x", size)))
		put(t, db, keyOf(plain, i), want[i])
		wantValues(t, open(t, snapshot(t, db)), strings.Join(want, " "))
	}
}

func TestTheJournalNeverHoldsMoreThanBadgerTakes(t *testing.T) {
	db := open(t, t.TempDir())
	for i := range 3 {
		update(t, db, func(w engine.Writer) {
			for n := range 2500 {
				w.Set([]byte{'z', byte(i), byte(n), byte(n >> 8)}, nil, 0)
			}
		})
	}
	must(t, db.settle())
}

func TestATornEntryEndsTheJournal(t *testing.T) {
	db := open(t, t.TempDir())
	put(t, db, keyOf(plain, "a"), "first")
	from := db.journal.end
	put(t, db, keyOf(plain, "b"), "second")
	for at := from; at < db.journal.end; at++ {
		var j journal
		file := bytes.Clone(db.journal.file.Data)
		file[at] ^= 1
		j.version = db.version.Load()
		j.recover(file)
		if !bytes.Equal(j.pending, db.journal.pending[:from-entryHead]) {
			t.Fatalf("with byte %d changed, it recovered %q", at, j.pending)
		}
	}
}

func TestLeftOverEntriesAreNeverApplied(t *testing.T) {
	db := open(t, t.TempDir())
	beforeAll := snapshot(t, db)
	put(t, db, keyOf(plain, "a"), "one")
	put(t, db, keyOf(plain, "a"), "two")
	must(t, db.settle())
	put(t, db, keyOf(plain, "a"), "six") // in the place of the first, so that the second follows it
	wantValues(t, open(t, snapshot(t, db)), "six")

	// A power loss can keep the journal and lose what Badger took before it.
	must(t, os.WriteFile(filepath.Join(beforeAll, "db", "JOURNAL"), db.journal.file.Data, 0o600))
	wantValues(t, open(t, beforeAll), "")
}

func putDurably(t testing.TB, db *DB, name, value string) {
	t.Helper()
	update(t, db, func(w engine.Writer) {
		w.Set(keyOf(plain, name), []byte(value), 0)
		w.Durable()
	})
}

func TestADurableCommitIsSyncedBeforeItReturns(t *testing.T) {
	db := open(t, t.TempDir())
	put(t, db, keyOf(plain, "a"), "usual")
	if db.commits.synced.Load() != 0 || len(db.journal.pending) == 0 {
		t.Fatal("an ordinary commit waited for the disk")
	}
	putDurably(t, db, "b", "durable")
	dir := snapshot(t, db)
	must(t, os.Remove(filepath.Join(dir, "db", "JOURNAL"))) // which is never synced
	wantValues(t, open(t, dir), "usual durable")
	if db.commits.synced.Load() != 1 {
		t.Error("it did not wait for the disk")
	}
}

func FuzzJournal(f *testing.F) {
	db := open(f, f.TempDir())
	put(f, db, keyOf(plain, "a"), "first")
	update(f, db, func(w engine.Writer) { w.Delete(keyOf(plain, "a")) })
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
	entry := []byte("\x0f\x00\x00\x00" + "\x08\x00\x00\x00\x00\x00\x00\x00" +
		"\x01\x03\x05k\"\"" + "\x06\x00\x00" + "tcold/")
	j := journal{version: 7}
	checksum := binary.LittleEndian.AppendUint32(nil, crc32.Checksum(entry, crc32.MakeTable(crc32.Castagnoli)))
	j.recover(slices.Concat(checksum, entry))
	want := []change{{key: []byte("k"), value: []byte(`""`), expires: 5}, {key: []byte("tcold/"), deletes: true}}
	if got := slices.Collect(j.pending.all()); !reflect.DeepEqual(got, want) || j.version != 8 {
		t.Fatalf("got %v at version %d", got, j.version)
	}
}

func TestADamagedLogOfBadgersIsALossAfterAKill(t *testing.T) {
	db := open(t, t.TempDir())
	for _, value := range []string{"first", "ZqXjKvWp", "last"} {
		putDurably(t, db, value, value)
	}
	for _, damaged := range []bool{false, true} {
		dir := snapshot(t, db)
		logs, _ := filepath.Glob(filepath.Join(dir, "db", "*.mem"))
		data, err := os.ReadFile(logs[0])
		must(t, err)
		if damaged {
			data[bytes.LastIndex(data, []byte("ZqXjKvWp"))] ^= 1
		}
		must(t, os.WriteFile(logs[0], data, 0o600))
		cutShort := open(t, dir).CutShort()
		if cutShort != damaged {
			t.Errorf("damaged is %t, and CutShort is %t", damaged, cutShort)
		}
	}
}
