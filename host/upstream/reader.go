package upstream

import (
	"bytes"
	"errors"
	"io"
	"runtime/debug"
	"sync"

	"quarantine.example/quarantine/host/internal/jsonrpc"
)

const (
	chunkSize    = 64 << 10
	pooledChunks = 32 // of one line
	bom          = "\ufeff"
)

type chunk = [chunkSize]byte

// chunks hold a long line until its length is known. The collector empties the
// pool, so an idle process keeps none.
var chunks = sync.Pool{New: func() any { return new(chunk) }}

// Reader reads newline-delimited messages in bounded memory.
type Reader struct {
	src        io.Reader
	buf        *chunk
	start, end int // buf[start:end] is unread
	err        error
	whole      bool      // newlines end nothing
	pipe       io.Reader // to enlarge at the first long line

	full  []*chunk         // the line so far, ahead of buf
	parts [][]byte         // scratch space for joining it
	skip  *jsonrpc.Scanner // set while passing over a line that is too long
}

// NewReader returns a Reader of r, which needs no buffering.
func NewReader(r io.Reader) *Reader {
	return &Reader{src: r, pipe: r, buf: chunks.Get().(*chunk)}
}

// Next returns the next line that is not blank, without its line ending or a
// byte order mark. A line over [MaxMessage] gives a Message whose Fault is
// [ErrTooLarge], and reading can go on. After the last line, terminated or
// not, the error is the source's, such as [io.EOF].
func (r *Reader) Next() (Message, error) {
	for {
		m, err := r.line()
		if len(m.Data) > MaxMessage {
			return tooLarge(new(jsonrpc.Scanner), m.Data), nil
		}
		if err != nil || m.Fault != nil || len(bytes.TrimSpace(m.Data)) > 0 {
			return m, err
		}
	}
}

// line returns the next line, which may be blank or a little over the limit.
func (r *Reader) line() (Message, error) {
	tail, ok := r.lineEnd()
	if !ok {
		return Message{}, r.err
	}
	if s := r.skip; s != nil {
		r.skip = nil
		return tooLarge(s, tail), nil
	}
	line := bytes.TrimPrefix(r.join(tail), []byte(bom))
	return Message{Data: bytes.TrimSuffix(line, []byte("\r"))}, nil
}

// tooLarge returns the fault of a message, all of which s has scanned but for rest.
func tooLarge(s *jsonrpc.Scanner, rest []byte) Message {
	s.Scan(rest)
	return Message{For: s.ID, Fault: ErrTooLarge, Request: s.HasMethod}
}

// free gives back the buffer of a Reader that will not be used again.
func (r *Reader) free() {
	chunks.Put(r.buf)
	r.buf = nil
}

// lineEnd reads to the end of a line and returns the part of it that is in buf.
func (r *Reader) lineEnd() (tail []byte, ok bool) {
	searched := r.start
	for {
		if i := bytes.IndexByte(r.buf[searched:r.end], '\n'); i >= 0 && !r.whole {
			tail = r.buf[r.start : searched+i]
			r.start = searched + i + 1
			return tail, true
		}
		if r.err != nil {
			tail = r.buf[r.start:r.end]
			r.start = r.end
			return tail, len(tail) > 0 || len(r.full) > 0 || r.skip != nil
		}
		if r.start > 0 {
			r.end = copy(r.buf[:], r.buf[r.start:r.end])
			r.start = 0
		} else if r.end == chunkSize {
			r.setAside()
		}
		searched = r.end
		var n int
		n, r.err = r.src.Read(r.buf[r.end:])
		r.end += n
	}
}

// setAside makes room when one line fills buf.
func (r *Reader) setAside() {
	r.end = 0
	if r.pipe != nil {
		GrowPipe(r.pipe)
		r.pipe = nil
	}
	if r.skip == nil && len(r.full) < MaxMessage/chunkSize {
		r.full = append(r.full, r.buf)
		r.buf = chunks.Get().(*chunk)
		return
	}
	if r.skip == nil {
		r.skip = new(jsonrpc.Scanner)
		for _, c := range r.full {
			r.skip.Scan(c[:])
		}
		r.release()
	}
	r.skip.Scan(r.buf[:])
}

// join copies the line into a slice of its own.
func (r *Reader) join(tail []byte) []byte {
	if len(r.full) == 0 {
		return bytes.Clone(tail)
	}
	for _, c := range r.full {
		r.parts = append(r.parts, c[:])
	}
	r.parts = append(r.parts, tail)
	line := bytes.Join(r.parts, nil)
	r.release()
	return line
}

func (r *Reader) release() {
	long := len(r.full) > pooledChunks
	for _, c := range r.full[:min(len(r.full), pooledChunks)] {
		chunks.Put(c)
	}
	clear(r.full)
	clear(r.parts)
	r.full, r.parts = r.full[:0], r.parts[:0]
	if long {
		// Otherwise the chunks add to peak memory while the joined line is being processed.
		debug.FreeOSMemory()
	}
}

// readBody reads all of src as one message.
func readBody(src io.Reader) (Message, error) {
	r := NewReader(src)
	defer r.free()
	r.whole = true
	m, _ := r.Next()
	if !errors.Is(r.err, io.EOF) {
		return Message{}, r.err
	}
	return m, nil
}
