package cache

import (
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
	if moved, err := s.Archive(time.Now().Add(-time.Hour)); moved != 0 || err != nil {
		t.Fatalf("moved %d new records: %v", moved, err)
	}
	s = reopen(t, s)
	before := s.Usage()
	if moved, after := archiveAll(t, s), s.Usage(); moved != 1023 || after.Log >= before.Log || after.Archive == 0 {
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
		if r, err := s.Results(sample(1098).Call, "", sample(2).Call, sample(2).Call[:20], sample(1030).Call); err != nil ||
			r[0].Seq != 1098 || r[1].Seq != 0 || r[2].Seq != 2 || r[3].Seq != 0 || r[4].Seq != 1030 || proof.Body == "" {
			t.Fatal(r, err)
		}
		s = reopen(t, s)
		fill(t, s, 300)
		archiveAll(t, s)
	}
}

func TestArchivingSurvivesAKillAtAnyPoint(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 1100)
	must(t, s.Close())
	whole := snapshot(t, s)
	s = open(t, s.dir)
	archiveAll(t, s)
	// Badger drops table by table, so any part of the records can be left.
	for _, gone := range [][2]uint64{{0, 0}, {1, 100}, {300, 800}} {
		dir := t.TempDir()
		must(t, os.CopyFS(dir, os.DirFS(whole)))
		must(t, os.CopyFS(filepath.Join(dir, "archive"), os.DirFS(s.path("archive"))))
		killed := open(t, dir)
		for seq := gone[0]; seq < gone[1]; seq++ {
			overwrite(t, killed, withSeq(recordKey, seq), nil)
		}
		wantVerified(t, killed, 1100)
		archiveAll(t, killed)
		wantVerified(t, killed, 1100)
		if left, _ := killed.get(withSeq(recordKey, 900)); left != nil {
			t.Error("Badger still holds an archived record")
		}
	}
}

func TestReadersMissNothingWhileRecordsAreArchived(t *testing.T) {
	s := open(t, t.TempDir())
	fill(t, s, 3000)
	for _, reverse := range []bool{false, true} {
		last, count := s.Last(), uint64(0)
		move := sync.OnceFunc(func() { archiveAll(t, s) })
		must(t, s.Entries(map[bool]uint64{true: last}[reverse], reverse, func(Entry) error {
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
	for segment, want := range map[uint64]string{1: "record 256 is missing", 3: "record 768 is missing"} {
		path := s.archivePath(segment)
		data, err := os.ReadFile(path)
		must(t, err)
		must(t, os.Remove(path))
		s = reopen(t, s)
		archiveAll(t, s)
		_, err = s.Verify(nil)
		wantError(t, err, want)
		must(t, os.WriteFile(path, data[:len(data)-9], 0o600))
		_, err = s.Verify(nil)
		wantError(t, err, filepath.Base(path)+" is damaged")
		must(t, os.WriteFile(path, data, 0o600))
		wantVerified(t, s, 1100)
	}
}
