package cache

import (
	"fmt"
	"sync/atomic"

	"github.com/dustin/go-humanize"
)

// Badger writes through a memory map, where a full disk is a crash and not an
// error, so the store stops well before that.
const (
	freeFloor  = 64 << 20
	checkEvery = 4 << 20
)

type space struct {
	dir       string
	unchecked atomic.Int64 // bytes written since free space was last enough
}

func (s *space) check() error {
	if free, err := freeBytes(s.dir); err == nil && free < freeFloor {
		s.unchecked.Store(checkEvery)
		return fmt.Errorf("the disk that holds %s has under %s free, so nothing can be recorded; free some space", s.dir, humanize.IBytes(freeFloor))
	}
	s.unchecked.Store(0)
	return nil
}

// take accounts for n bytes that are about to be written.
func (s *space) take(n int) error {
	if s.unchecked.Add(int64(n)) < checkEvery {
		return nil
	}
	return s.check()
}
