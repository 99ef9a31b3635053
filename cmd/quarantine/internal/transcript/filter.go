package transcript

import (
	"bufio"
	"bytes"
)

// A filter writes the records that are kept, with the bytes that set them apart.
type filter struct {
	out     *bufio.Writer // nil for no copy; it holds on to the first error
	dropped bool          // the last top-level value was left out, so its line end is too
	started bool          // the open array has an element
}

func (f *filter) write(b []byte) {
	if f.out != nil {
		_, _ = f.out.Write(b)
	}
}

// copy writes a record as far as its first kept steps go.
func (f *filter) copy(r *record, kept int) {
	steps := r.end - r.first
	drop := kept == 0 && steps > 0
	switch r.place {
	case topLevel, opening:
		if !f.dropped {
			f.write(r.gap)
		}
		f.dropped = drop
		f.started = false
	case element:
		if drop {
			break
		}
		comma := bytes.IndexByte(r.gap, ',')
		if f.started {
			f.write(r.gap)
		} else {
			f.write(r.gap[comma+1:])
		}
		f.started = true
	case closing:
		f.write(r.gap)
	}
	if kept == steps {
		f.write(r.raw)
	} else if kept > 0 {
		f.write(r.raw[:r.ends[kept-1]])
		f.write(r.raw[r.ends[steps-1]:])
	}
}
