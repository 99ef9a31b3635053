package badgerdb

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"os"
	"testing"
	"time"

	"quarantine.example/quarantine/cache/internal/engine"
	"quarantine.example/quarantine/clearance"
)

func putBlob(t testing.TB, db *DB, data []byte) clearance.Digest {
	t.Helper()
	text := clearance.NewText(data)
	must(t, db.Update("", func(w engine.Writer) error { return w.PutBlob(text.Digest(), data) }))
	return text.Digest()
}

func readBlob(db *DB, digest clearance.Digest) error {
	return db.View(func(r engine.Reader) error {
		_, err := r.Blob(digest)
		return err
	})
}

func TestExpiryFreesTheDisk(t *testing.T) {
	db := open(t, t.TempDir())
	db.Retain(time.Hour, 1<<30)
	digest := putBlob(t, db, bytes.Repeat([]byte("secret "), 1<<17))
	must(t, db.Maintain(always))
	if err := readBlob(db, digest); err != nil || folderBytes(db.path("payloads")) < 7<<17 {
		t.Fatal("it should still be kept:", err)
	}
	db.Retain(time.Nanosecond, 1<<30)
	must(t, db.Maintain(always))
	if err := readBlob(db, digest); !errors.Is(err, engine.ErrExpired) || folderBytes(db.path("payloads")) > 0 {
		t.Fatalf("got %v, with %d bytes left", err, folderBytes(db.path("payloads")))
	}
}

func TestAPayloadThatWasCutIsNotReturned(t *testing.T) {
	db := open(t, t.TempDir())
	digest := putBlob(t, db, []byte("first"))
	must(t, os.Truncate(db.payloads.path(db.payloads.last().id), 3))
	if err := readBlob(db, digest); !errors.Is(err, engine.ErrDamaged) {
		t.Errorf("got %v", err)
	}
}

func TestTheQuotaHoldsPayloadsAndLogTogether(t *testing.T) {
	const quota = 64 << 20
	db := open(t, t.TempDir())
	db.Retain(time.Hour, quota)
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, 2<<20)
	var digests []clearance.Digest
	for range 40 {
		_, _ = random.Read(data)
		digests = append(digests, putBlob(t, db, data))
		fill(t, db, 2500)
		must(t, db.Sync())
		must(t, db.Maintain(always))
		used := folderBytes(db.path("db")) + folderBytes(db.path("archive")) + folderBytes(db.path("payloads"))
		if used > quota {
			t.Fatalf("%d bytes on disk: %+v", used, db.Usage())
		}
	}
	oldest, newest := readBlob(db, digests[0]), readBlob(db, digests[39])
	if !errors.Is(oldest, engine.ErrExpired) || newest != nil || db.Usage().Archive == 0 {
		t.Errorf("oldest: %v, newest: %v, %+v", oldest, newest, db.Usage())
	}
	wantRecords(t, db, 100_000)
}

func TestPayloadsGetTheirQuarterBesideAnyLog(t *testing.T) {
	const quota, size = 64 << 20, 256 << 10
	db := open(t, t.TempDir())
	db.Retain(time.Hour, quota)
	db.payloads.others.Store(2 * quota)
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, size)
	var digests []clearance.Digest
	for i := range 200 {
		_, _ = random.Read(data)
		digests = append(digests, putBlob(t, db, data))
		db.payloads.sweep()
		err := readBlob(db, digests[max(0, i+1-quota/4/size)])
		if err != nil || db.Usage().Blobs > quota/3 {
			t.Fatalf("after payload %d, with %d bytes kept: %v", i, db.Usage().Blobs, err)
		}
	}
}

func TestSweepDeletesExpiredPayloadsOnlyOfAClosedStore(t *testing.T) {
	db := open(t, t.TempDir())
	putBlob(t, db, []byte("secret"))
	wantKept := func(keep time.Duration, want bool) {
		t.Helper()
		Sweep(db.dir, func() time.Duration { return keep })
		if kept := folderBytes(db.path("payloads")) > 0; kept != want {
			t.Errorf("with payloads kept for %v, kept is %t", keep, kept)
		}
	}
	wantKept(time.Nanosecond, true) // its segment is being written
	must(t, db.Close())
	wantKept(0, true)
	wantKept(time.Hour, true)
	wantKept(time.Nanosecond, false)
}
