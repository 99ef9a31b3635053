//go:build amd64 || arm64

package memory

import (
	"bytes"
	"encoding/binary"
	"io"
	"os"
	"slices"
	"unsafe"

	"golang.org/x/sys/unix"
)

// A file holds an image for copy-on-write mapping.
type file struct{ fd, pagemap int }

// An entry of /proc/self/pagemap describes one page.
const (
	entrySize   = 8
	pagePresent = 1 << 63
	pageSwapped = 1 << 62
	pageOfFile  = 1 << 61
)

// newFile stores data and returns a read-only view of it, or nil if this
// kernel cannot show which pages were written.
func newFile(data []byte) (*file, []byte) {
	f := &file{-1, -1}
	view, err := f.store(data)
	if err != nil || !f.showsWrites() {
		f.close(view)
		return nil, nil
	}
	return f, view
}

func (f *file) store(data []byte) (view []byte, err error) {
	if f.pagemap, err = unix.Open("/proc/self/pagemap", unix.O_RDONLY|unix.O_CLOEXEC, 0); err != nil {
		return nil, err
	}
	if f.fd, err = unix.MemfdCreate("guest", unix.MFD_CLOEXEC); err != nil {
		return nil, err
	}
	if err = unix.Ftruncate(f.fd, int64(len(data))); err != nil {
		return nil, err
	}
	zero := make([]byte, 64<<10)
	for at := 0; at < len(data); at += len(zero) {
		part := data[at : at+len(zero)]
		if bytes.Equal(part, zero) {
			continue // a hole takes no memory
		}
		if n, err := unix.Pwrite(f.fd, part, int64(at)); err != nil || n != len(part) {
			return nil, io.ErrShortWrite
		}
	}
	return unix.Mmap(f.fd, 0, len(data), unix.PROT_READ, unix.MAP_SHARED)
}

// showsWrites tries the mechanism out. An emulator may offer a pagemap that is
// empty, or that describes other addresses than ours.
func (f *file) showsWrites() bool {
	const pattern = 0b01001101
	size := os.Getpagesize()
	pages, err := unix.Mmap(-1, 0, 8*size, unix.PROT_NONE, anonymous)
	if err != nil {
		return false
	}
	defer func() { _ = unix.Munmap(pages) }()
	for i := range 8 {
		if f.mapOver(pages[i*size:][:size]) != nil {
			return false
		}
		if pattern>>i&1 != 0 {
			pages[i*size]++
		}
	}
	seen := 0
	err = f.written(pages, new([]byte), func(from, _ int) { seen |= 1 << (from / size) })
	return err == nil && seen == pattern
}

func (f *file) close(view []byte) {
	_ = unix.Munmap(view)
	_ = unix.Close(f.fd)
	_ = unix.Close(f.pagemap)
}

func (f *file) mapOver(b []byte) error { return mapOver(b, f.fd, unix.MAP_PRIVATE) }

// written visits each page of b that may ever have been written. Such a page
// is private, and so either swapped out or present and not a file's.
func (f *file) written(b []byte, scratch *[]byte, visit func(from, to int)) error {
	size := os.Getpagesize()
	pages := len(b) / size
	*scratch = slices.Grow((*scratch)[:0], pages*entrySize)
	entries := (*scratch)[:pages*entrySize]
	first := uintptr(unsafe.Pointer(unsafe.SliceData(b))) / uintptr(size)
	if n, err := unix.Pread(f.pagemap, entries, int64(first)*entrySize); err != nil {
		return err
	} else if n != len(entries) {
		return io.ErrUnexpectedEOF
	}
	for i := range pages {
		entry := binary.NativeEndian.Uint64(entries[i*entrySize:])
		if entry&(pagePresent|pageSwapped) != 0 && entry&(pageSwapped|pageOfFile) != pageOfFile {
			visit(i*size, (i+1)*size)
		}
	}
	return nil
}

func (l *Linear) restoreWritten() error {
	return l.image.file.written(l.Bytes(), &l.scratch, l.restore)
}
