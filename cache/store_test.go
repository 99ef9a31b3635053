package cache

import (
	"bytes"
	"errors"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t testing.TB, err error, words string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), words) {
		t.Fatalf("got error %v, want one with %q", err, words)
	}
}

func open(t testing.TB, dir string) *Store {
	t.Helper()
	s, err := Open(dir, zerolog.Nop())
	must(t, err)
	t.Cleanup(func() { _ = s.Close() })
	return s
}

func reopen(t testing.TB, s *Store) *Store {
	t.Helper()
	must(t, s.Close())
	return open(t, s.dir)
}

// sample returns each kind of record in turn.
func sample(seq uint64) clearance.Record {
	digest := clearance.Sum(withSeq("", seq))
	r := clearance.Record{Context: "talk", Envelope: clearance.Envelope{Call: fmt.Sprintf("c_%020d", (seq+3)/4), Server: "notes", Method: "tools/call", Tool: "read"}}
	switch seq % 4 {
	case 1:
		r.Request = &clearance.Request{Allowed: true}
	case 2:
		r.Result = &clearance.Result{Payload: digest, Taint: clearance.Untrusted, Exposure: clearance.Untrusted, Verdict: clearance.Framed,
			Blocks: []clearance.Block{{Steps: []clearance.Step{{Guest: "normalize", Input: digest, Output: digest}}}}}
	case 3:
		r.Envelope, r.Note = clearance.Envelope{}, &clearance.Note{Kind: clearance.Thought, Text: digest}
	default:
		r.Envelope, r.Event = clearance.Envelope{}, &clearance.Event{Kind: clearance.Answered, Subject: digest.String()}
	}
	return r
}

func fill(t testing.TB, s *Store, records int) {
	t.Helper()
	for ; records > 0; records -= 500 {
		must(t, s.Update(func(tx *Tx) error {
			for range min(records, 500) {
				tx.Append(sample(tx.Last() + 1))
			}
			return nil
		}))
	}
}

func sign(t testing.TB, s *Store) {
	t.Helper()
	_, err := s.Checkpoint()
	must(t, err)
}

func wantVerified(t testing.TB, s *Store, records uint64) {
	t.Helper()
	if n, err := s.Verify(nil); err != nil || n != records {
		t.Fatalf("verified %d records, want %d: %v", n, records, err)
	}
}

// snapshot copies an open store, which is what a kill would leave.
func snapshot(t testing.TB, s *Store) string {
	t.Helper()
	dir := t.TempDir()
	must(t, os.CopyFS(dir, os.DirFS(s.dir)))
	return dir
}

var names = Table[string]{Name: "names", Hot: true}

func TestAFailedUpdateLeavesNothing(t *testing.T) {
	s := open(t, t.TempDir())
	for name, fail := range map[string]func(*Tx) error{
		"error": func(*Tx) error { return errors.New("no") },
		"panic": func(*Tx) error { panic("no") },
		"too large": func(tx *Tx) error {
			for i := range 100 {
				names.Put(tx, fmt.Sprint(i), strings.Repeat("marker ", 5_000))
			}
			return nil
		},
	} {
		undone := false
		func() {
			defer func() { _ = recover() }()
			err := s.Update(func(tx *Tx) error {
				tx.OnFailure(func() { undone = true })
				names.Put(tx, "a", "clean")
				tx.Append(sample(1))
				return fail(tx)
			})
			if err == nil || strings.Contains(err.Error(), "marker") {
				t.Errorf("%s: got %v", name, err)
			}
		}()
		must(t, s.Update(func(tx *Tx) error {
			if _, found := names.Get(tx, "a"); found || tx.Last() != 0 || !undone {
				t.Errorf("%s: found %t, last record %d, undone %t", name, found, tx.Last(), undone)
			}
			return nil
		}))
	}
}

func TestTheLargestTransactionIsStored(t *testing.T) {
	s := open(t, t.TempDir())
	r, step := sample(2), clearance.Step{Guest: "jq", Args: strings.Repeat("x", 5000)}
	for range 5000 {
		r.Result.Blocks = append(r.Result.Blocks, r.Result.Blocks[0])
	}
	must(t, s.Update(func(tx *Tx) error {
		seq := tx.Append(r)
		for i := range uint64(5000) {
			digest := clearance.Sum(withSeq("", i))
			if tx.Index(Written{digest: digest, place: [4]int64{math.MaxInt64, 1 << 25, 1 << 25, math.MaxInt64}}); i < 1024 {
				tx.Released(digest, seq)
			}
			if i < 256 {
				tx.Remember(r.Call, clearance.Chain{Input: digest, Steps: []clearance.Step{step}})
			}
		}
		return nil
	}))
	s = open(t, snapshot(t, s))
	if got, err := s.Results(r.Call); err != nil || len(got[0].Result.Blocks) != 5001 {
		t.Fatal(err)
	}
	wantVerified(t, s, 1)
}

func TestCloseWaitsForNoReaderAndFailsThemAll(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 2000)
	var started, readers sync.WaitGroup
	closed := make(chan struct{})
	for i := range 8 {
		started.Add(1)
		readers.Go(func() {
			var err error
			for begin := sync.OnceFunc(started.Done); err == nil; {
				err = s.Entries(1, false, func(e Entry) error {
					if begin(); i == 0 {
						<-closed // a client that has stopped reading
					}
					_, err := s.Record(e.Seq)
					return err
				})
			}
			if !errors.Is(err, errClosed) {
				t.Error(err)
			}
		})
	}
	started.Wait()
	must(t, s.Close())
	close(closed)
	readers.Wait()
	if _, err := s.Write(clearance.NewText([]byte("late"))); !errors.Is(err, errClosed) {
		t.Error(err)
	}
}

func TestOpenRefusesWhatItCannotTrust(t *testing.T) {
	s := open(t, t.TempDir())
	if _, err := Open(s.dir, zerolog.Nop()); !errors.Is(err, ErrLocked) {
		t.Errorf("a second Open got %v", err)
	}
	must(t, s.Close())
	for _, c := range [][3]string{{"format", "3\n", "upgrade"}, {"format", "", "damaged"}, {"key", "short", "damaged"}, {"db/MANIFEST", "not a manifest", "damaged"}} {
		dir := snapshot(t, s)
		must(t, os.WriteFile(filepath.Join(dir, c[0]), []byte(c[1]), 0o600))
		_, err := Open(dir, zerolog.Nop())
		wantError(t, err, c[2])
	}
}

func TestDamagedStateNeverReadsAsMissing(t *testing.T) {
	s := open(t, t.TempDir())
	const keys = 3000
	fill(t, s, 1000)
	must(t, s.Update(func(tx *Tx) error {
		for i := range keys {
			names.Put(tx, fmt.Sprint(i), clearance.Sum(fmt.Append(nil, i)).String())
		}
		return nil
	}))
	must(t, s.Close())
	tables, _ := filepath.Glob(s.path("db", "*.sst"))
	good, err := os.ReadFile(tables[0])
	must(t, err)
	defer func(was int64) { checkAtOnce = was }(checkAtOnce)
	for _, checkAtOnce = range []int64{checkAtOnce, 0} {
		for at := 100; at < len(good); at += len(good) / 5 {
			bad := bytes.Clone(good)
			bad[at] ^= 0x55
			must(t, os.WriteFile(tables[0], bad, 0o600))
			for range 2 {
				_, err = Open(s.dir, zerolog.Nop())
				wantError(t, err, "is damaged")
			}
			must(t, os.WriteFile(tables[0], good, 0o600))
			s = open(t, s.dir)
			if all, err := names.All(s); len(all) != keys {
				t.Fatalf("after the file was restored: %d keys, %v", len(all), err)
			}
			must(t, s.Close())
		}
	}
}

func store(t testing.TB, s *Store, data []byte) clearance.Digest {
	t.Helper()
	text := clearance.NewText(data)
	w, err := s.Write(text)
	must(t, errors.Join(err, s.Update(func(tx *Tx) error { tx.Index(w); return nil })))
	return text.Digest()
}

func TestExpiryFreesTheDisk(t *testing.T) {
	s := open(t, t.TempDir())
	s.Retain(time.Hour, 1<<30)
	digest := store(t, s, bytes.Repeat([]byte("secret "), 1<<17))
	must(t, s.Tend())
	if _, err := s.Payload(digest); err != nil || folderBytes(s.path("payloads")) < 7<<17 {
		t.Fatal("it should still be kept:", err)
	}
	s.Retain(time.Nanosecond, 1<<30)
	must(t, s.Tend())
	if _, err := s.Payload(digest); !errors.Is(err, ErrExpired) || folderBytes(s.path("payloads")) > 0 {
		t.Fatalf("got %v, with %d bytes left", err, folderBytes(s.path("payloads")))
	}
}

func TestADamagedPayloadIsNotReturned(t *testing.T) {
	s := open(t, t.TempDir())
	digest := store(t, s, []byte("first"))
	for _, content := range []string{"fir5t", "fir"} {
		must(t, os.WriteFile(s.payloads.path(s.payloads.last().id), []byte(content), 0o600))
		if _, err := s.Payload(digest); !errors.Is(err, ErrDamaged) {
			t.Errorf("%s: got %v", content, err)
		}
	}
}

func TestTheQuotaHoldsPayloadsAndLogTogether(t *testing.T) {
	const quota = 64 << 20
	s := open(t, t.TempDir())
	s.Retain(time.Hour, quota)
	random, data := rand.NewChaCha8([32]byte{}), make([]byte, 2<<20)
	var digests []clearance.Digest
	for range 40 {
		_, _ = random.Read(data)
		digests = append(digests, store(t, s, data))
		fill(t, s, 2500)
		must(t, s.Tend())
		if used := folderBytes(s.path("db")) + folderBytes(s.path("archive")) + folderBytes(s.path("payloads")); used > quota {
			t.Fatalf("%d bytes on disk: %+v", used, s.Usage())
		}
	}
	_, oldest := s.Payload(digests[0])
	if _, newest := s.Payload(digests[39]); !errors.Is(oldest, ErrExpired) || newest != nil || s.Usage().Archive == 0 {
		t.Errorf("oldest: %v, newest: %v, %+v", oldest, newest, s.Usage())
	}
	wantVerified(t, s, 100_000)
}
