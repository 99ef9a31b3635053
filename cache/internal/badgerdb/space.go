package badgerdb

import (
	"fmt"
	"os"
	"sync/atomic"

	"github.com/dustin/go-humanize"

	"quarantine.example/quarantine/cache/internal/engine"
)

// Badger writes through a memory map, where a full disk is a crash and not an
// error, so the store stops well before that.
const (
	freeFloor  = 64 << 20
	checkEvery = 4 << 20
	lastFloor  = 4 << 20 // for what the journal has already taken
)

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
		return fmt.Errorf("the disk that holds %s has under %s free, so %w",
			s.dir, humanize.IBytes(freeFloor), engine.ErrFull)
	}
	return nil
}

// take accounts for n bytes that are about to be written.
func (s *space) take(n int) error {
	unchecked := s.unchecked.Add(int64(n))
	if unchecked < checkEvery {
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
