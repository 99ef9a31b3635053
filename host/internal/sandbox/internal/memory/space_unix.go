//go:build (linux || darwin) && (amd64 || arm64)

package memory

import (
	"unsafe"

	"golang.org/x/sys/unix"
)

// A space is a range of addresses outside Go's heap. It never moves, and only
// the pages that were touched are resident.
type space struct {
	bytes  []byte
	usable int
}

const anonymous = unix.MAP_PRIVATE | unix.MAP_ANON | unix.MAP_NORESERVE

func (s *space) extend(size int) (err error) {
	if s.bytes == nil {
		if s.bytes, err = unix.Mmap(-1, 0, Max, unix.PROT_NONE, anonymous); err != nil {
			return err
		}
	}
	if size <= s.usable {
		return nil
	}
	if err = unix.Mprotect(s.bytes[s.usable:size], unix.PROT_READ|unix.PROT_WRITE); err == nil {
		s.usable = size
	}
	return err
}

// discard zeroes whole pages by giving them back.
func (s *space) discard(from, to int) error { return mapOver(s.bytes[from:to], -1, anonymous) }

func (s *space) free() {
	_ = unix.Munmap(s.bytes) // fails only if nothing is mapped
	*s = space{}
}

func mapOver(b []byte, fd, flags int) error {
	address := unsafe.Pointer(unsafe.SliceData(b))
	_, err := unix.MmapPtr(fd, 0, address, uintptr(len(b)), unix.PROT_READ|unix.PROT_WRITE, flags|unix.MAP_FIXED)
	return err
}
