package cache

import (
	"cmp"
	"errors"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/dustin/go-humanize"
)

// Badger writes through a memory map, where a full disk is a crash and not an
// error, so the store stops well before that.
const (
	freeFloor  = 64 << 20
	checkEvery = 4 << 20
	lastFloor  = 4 << 20 // for what the journal has already taken
)

// ErrFull is the error for a disk with too little room.
var ErrFull = errors.New("nothing can be recorded; free some space")

type space struct {
	dir       string
	measured  atomic.Uint64 // the version at which Badger's size was last taken, plus one
	unchecked atomic.Int64  // bytes written since free space was last enough
}

func (s *space) check() error {
	err := s.above(freeFloor)
	if err == nil {
		s.unchecked.Store(0)
	}
	return err
}

func (s *space) above(floor uint64) error {
	if free, err := freeBytes(s.dir); err == nil && free < floor {
		s.unchecked.Store(checkEvery)
		return fmt.Errorf("the disk that holds %s has under %s free, so %w", s.dir, humanize.IBytes(freeFloor), ErrFull)
	}
	return nil
}

// take accounts for n bytes that are about to be written.
func (s *space) take(n int) error {
	if s.unchecked.Add(int64(n)) < checkEvery {
		return nil
	}
	return s.check()
}

// folderBytes returns the disk space that the files in dir take.
func folderBytes(dir string) (n int64) {
	files, _ := os.ReadDir(dir)
	for _, file := range files {
		if info, err := file.Info(); err == nil {
			n += diskBytes(info)
		}
	}
	return n
}

const tendsPerCheck = 10

// Tend does the store's upkeep: it signs the log, keeps to the quota and looks for damage.
// Call it about once a second, from one goroutine.
func (s *Store) Tend() error {
	quota, crowded, unsettled := s.payloads.limit(), false, s.use(s.settle)
	if version := s.version.Load() + 1; s.space.measured.Swap(version) != version {
		u := s.Usage()
		// Badger grows between two looks, and writes new tables before it drops the old, the more the larger it is.
		s.payloads.others.Store(u.Log + u.Log/2 + u.Archive + 4*memTableBytes)
		crowded = quota > 0 && u.Log > quota/4 && u.Records > s.archive.end.Load()+batchSegments*segmentRecords
	}
	s.payloads.sweep()
	if err := cmp.Or(s.space.check(), unsettled); err != nil {
		return err
	}
	s.tended++
	if s.tended%tendsPerCheck == 0 {
		if err := s.checkNextTable(); err != nil {
			return err
		}
	}
	_, err := s.Checkpoint()
	if err == nil && crowded {
		_, err = s.archiveBatch(time.Now())
		s.space.measured.Store(0)
	}
	return err
}
