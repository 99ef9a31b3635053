//go:build !((linux || darwin) && (amd64 || arm64))

package memory

import "slices"

// A space is a slice on Go's heap.
type space struct{ bytes []byte }

func (s *space) extend(size int) error {
	if more := size - len(s.bytes); more > 0 || s.bytes == nil {
		s.bytes = slices.Grow(s.bytes, max(more, 1))[:size]
	}
	return nil
}

func (s *space) discard(from, to int) error {
	clear(s.bytes[from:to])
	return nil
}

func (s *space) free() { s.bytes = nil }
