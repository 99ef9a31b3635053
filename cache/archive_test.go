package cache

import (
	"fmt"
	"math"
	"os"
	"path/filepath"
	"sync"
	"testing"
	"time"
)

func archiveAll(t testing.TB, s *Store) int {
	t.Helper()
	moved, err := s.Archive(time.Now().Add(time.Hour))
	must(t, err)
	return moved
}

// wantEntries reads the log from one record to either end.
func wantEntries(t testing.TB, s *Store, from, last uint64) {
	t.Helper()
	up, down := max(from, 1), min(from, last)
	for _, reverse := range []bool{false, true} {
		err := s.Entries(from, reverse, func(e Entry) error {
			if reverse && e.Seq == down {
				down--
			} else if !reverse && e.Seq == up {
				up++
			} else {
				t.Errorf("from %d, reverse %t: record %d is out of order", from, reverse, e.Seq)
				return Stop
			}
			return nil
		})
		if err != nil {
			t.Error(err)
		}
	}
	if down != 0 || up <= last {
		t.Errorf("from %d: it stopped at %d and %d", from, down, up)
	}
}

func TestArchivedRecordsStillReadAndVerify(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 1100)
	moved, err := s.Archive(time.Now().Add(-time.Hour))
	if moved != 0 || err != nil {
		t.Fatalf("moved %d new records: %v", moved, err)
	}
	s = reopen(t, s)
	before := s.Usage()
	moved = archiveAll(t, s)
	after := s.Usage()
	if moved != 1023 || after.Log >= before.Log || after.Archive == 0 {
		t.Fatalf("moved %d: %+v, then %+v", moved, before, after)
	}
	for round := range uint64(2) {
		last := 1100 + 300*round
		for _, from := range []uint64{0, 1, 255, 256, 700, 1023, 1024, last, math.MaxUint64} {
			wantEntries(t, s, from, last)
		}
		wantVerified(t, s, last)
		proof, err := s.Prove(2)
		must(t, err)
		if proof.Body == "" {
			t.Fatal("the proof has no record")
		}
		results, err := s.Results(sample(1098).Call, "", sample(2).Call, sample(2).Call[:20], sample(1030).Call)
		must(t, err)
		for i, want := range []uint64{1098, 0, 2, 0, 1030} {
			if results[i].Seq != want {
				t.Fatalf("result %d is record %d, want %d", i, results[i].Seq, want)
			}
		}
		s = reopen(t, s)
		fill(t, s, 300)
		archiveAll(t, s)
	}
}

func TestReadersMissNothingWhileRecordsAreArchived(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 3000)
	for _, reverse := range []bool{false, true} {
		last, count := s.Last(), uint64(0)
		move := sync.OnceFunc(func() { archiveAll(t, s) })
		var from uint64
		if reverse {
			from = last
		}
		must(t, s.Entries(from, reverse, func(Entry) error {
			count++
			move()
			return nil
		}))
		if count != last {
			t.Errorf("reverse %t: read %d of %d records", reverse, count, last)
		}
		fill(t, s, 3000)
	}
}

func TestVerifyNamesAMissingOrDamagedArchive(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 1100)
	archiveAll(t, s)
	for _, first := range []int{256, 768} {
		path := s.path("archive", fmt.Sprintf("%012d.log.gz", first))
		data, err := os.ReadFile(path)
		must(t, err)
		must(t, os.Remove(path))
		s = reopen(t, s)
		archiveAll(t, s)
		_, err = s.Verify(nil)
		wantError(t, err, fmt.Sprintf("record %d is missing", first))
		must(t, os.WriteFile(path, data[:len(data)-9], 0o600))
		_, err = s.Verify(nil)
		wantError(t, err, filepath.Base(path)+" is damaged")
		must(t, os.WriteFile(path, data, 0o600))
		wantVerified(t, s, 1100)
	}
}

func TestArchivingNamesTheRecordThatStopsIt(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 300)
	overwrite(t, s, recordKey(255), []byte("damaged"))
	_, err := s.Archive(time.Now().Add(time.Hour))
	wantError(t, err, "record 255 cannot be read")
}
