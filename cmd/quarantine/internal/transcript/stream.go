package transcript

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"
)

const (
	maxRecordBytes = 256 << 20
	// A batch of records waits for the resolver until it holds this much.
	batchBytes = 1 << 20
)

var errTooLarge = fmt.Errorf("a message or conversation is over %d MiB; write it as one message a line",
	maxRecordBytes>>20)

// A window keeps what the decoder has read until it is taken, since the
// filtered copy and the line numbers need the bytes between values too.
type window struct {
	r      io.Reader
	held   []byte
	offset int64 // of held[0]
	line   int   // of held[0]
}

func (w *window) Read(p []byte) (int, error) {
	if len(w.held) > maxRecordBytes {
		return 0, errTooLarge
	}
	n, err := w.r.Read(p)
	if cap(w.held)-len(w.held) < n {
		// Bytes that were taken are still in use, so they are never overwritten.
		w.held = append(make([]byte, 0, max(2*(len(w.held)+n), 128<<10)), w.held...)
	}
	w.held = append(w.held, p[:n]...)
	return n, err
}

// take gives the bytes up to an input offset.
func (w *window) take(offset int64) []byte {
	taken := w.held[:offset-w.offset]
	w.held = w.held[len(taken):]
	w.offset = offset
	w.line += lines(taken)
	return taken
}

func lines(b []byte) int { return bytes.Count(b, []byte("\n")) }

// A record is a top-level value, or an element or a bracket of a top-level array.
type record struct {
	place      place
	gap, raw   []byte // gap is what comes before raw
	first, end int    // its steps in the batch
	// For a conversation: where in raw each step ends.
	ends []int32
}

type place uint8

const (
	topLevel place = iota
	opening
	element
	closing
)

type checker struct {
	options Options
	allow   level
	summary Summary
	filter  filter
	matcher matcher

	input   window
	bom     int
	tree    tree
	records []record
	steps   []step
	flushed int64

	// The line of an offset in the current record, moved forward only.
	line   int
	lineAt int32

	bareMessages conversation // the bare messages
	claude       claudeState
	contexts     map[string]*exportContext
}

func (c *checker) run(r io.Reader) error {
	buffered := bufio.NewReaderSize(r, 64<<10)
	head, err := buffered.Peek(3)
	switch {
	case err != nil && !errors.Is(err, io.EOF):
		return err
	case string(head) == "\ufeff":
		c.filter.write(head)
		c.bom, _ = buffered.Discard(len(head))
	case bytes.IndexByte(head, 0) >= 0:
		return errors.New("line 1: the text is not UTF-8 (it looks like UTF-16); save the file as UTF-8")
	}
	c.input = window{r: buffered, line: 1}
	d := newDecoder(&c.input)
	for err = nil; err == nil; {
		if d.PeekKind() == '[' {
			err = c.readArray(d)
		} else {
			err = c.readRecord(d, topLevel, &c.bareMessages)
		}
	}
	if failed, ok := errors.AsType[resolveError](err); ok {
		return failed
	}
	if err == io.EOF { //nolint:errorlint // a failed read that wraps EOF is not the end
		c.records = append(c.records, record{gap: c.input.take(c.input.offset + int64(len(c.input.held)))})
		err = nil
	}
	return errors.Join(c.flush(), err)
}

func (c *checker) readArray(d *jsontext.Decoder) error {
	if err := c.readBracket(d, opening); err != nil {
		return err
	}
	for conv := new(conversation); d.PeekKind() != ']'; {
		if err := c.readRecord(d, element, conv); err != nil {
			return err
		}
	}
	return c.readBracket(d, closing)
}

func (c *checker) readBracket(d *jsontext.Decoder, at place) error {
	if _, err := d.ReadToken(); err != nil {
		return c.explain(err)
	}
	gap := c.input.take(d.InputOffset() - 1)
	return c.queue(record{place: at, gap: gap, raw: c.input.take(d.InputOffset())})
}

func (c *checker) readRecord(d *jsontext.Decoder, at place, conv *conversation) error {
	start, err := c.tree.index(d)
	if err != nil {
		return c.explain(err)
	}
	r := record{place: at, gap: c.input.take(start), first: len(c.steps)}
	c.line, c.lineAt = c.input.line, 0
	r.raw = c.input.take(d.InputOffset())
	if !utf8.Valid(r.raw) {
		for line := range bytes.Lines(r.raw) {
			if !utf8.Valid(line) {
				break
			}
			c.line++
		}
		return fmt.Errorf("line %d: the text is not UTF-8; save the file as UTF-8", c.line)
	}
	c.tree.raw = r.raw
	if err := c.interpret(&r, conv); err != nil {
		return fmt.Errorf("line %d: %w", c.line, err)
	}
	r.end = len(c.steps)
	return c.queue(r)
}

func (c *checker) queue(r record) error {
	c.records = append(c.records, r)
	if c.input.offset-c.flushed >= batchBytes {
		return c.flush()
	}
	return nil
}

// explain words a decoder's error, whose own text would quote the file.
func (c *checker) explain(err error) error {
	syntax, ok := errors.AsType[*jsontext.SyntacticError](err)
	switch {
	case errors.Is(err, errTooLarge):
		return fmt.Errorf("line %d: %w", c.input.line, errTooLarge)
	case !ok:
		return err
	}
	before := c.input.held[:min(max(syntax.ByteOffset-c.input.offset, 0), int64(len(c.input.held)))]
	cause := "this is not valid JSON; fix or remove it"
	if errors.Is(err, jsontext.ErrDuplicateName) {
		cause = "an object has a key twice, so readers may differ on its meaning; remove one"
	} else if errors.Is(err, io.ErrUnexpectedEOF) {
		before = bytes.TrimRight(c.input.held, " \t\r\n")
		cause = "the file ends inside a JSON value; it may have been cut short"
	}
	return fmt.Errorf("line %d: %s", c.input.line+lines(before), cause)
}

// flush resolves the batch's sources, then labels, reports and copies its steps in order.
func (c *checker) flush() error {
	if err := c.matcher.resolveAll(c.steps); err != nil {
		return resolveError{err}
	}
	for i := range c.records {
		r := &c.records[i]
		kept := 0
		for j := r.first; j < r.end; j++ {
			if allowed := c.label(&c.steps[j]); allowed {
				kept++
			}
		}
		c.filter.copy(r, kept)
	}
	clear(c.records)
	clear(c.steps)
	c.records = c.records[:0]
	c.steps = c.steps[:0]
	c.flushed = c.input.offset
	if c.options.Progress != nil {
		c.options.Progress(c.input.offset + int64(c.bom))
	}
	return nil
}

type resolveError struct{ error }

func (e resolveError) Error() string { return "asking the host about sources: " + e.error.Error() }
func (e resolveError) Unwrap() error { return e.error }

// label carries taint forward through a step, and reports whether the step is allowed.
func (c *checker) label(s *step) bool {
	if s.problem == DanglingSource && s.export {
		s.thread.dangling = true
	} else if s.problem == "" && s.thread.dangling {
		s.problem = DanglingSource // every later step of an export repeats the source
	}
	if s.problem != "" {
		s.taint = unknown
	}
	if s.parent != nil {
		s.taint = max(s.taint, s.parent.taint)
	}
	s.thread.taint = max(s.thread.taint, s.taint)
	if s.file != nil {
		s.file.taint = max(s.file.taint, s.thread.taint)
	}
	allowed := s.thread.taint <= c.allow
	if s.kind != "" {
		step := Step{
			Line:    s.line,
			Kind:    s.kind,
			Sources: s.sources,
			Taint:   taints[s.thread.taint],
			Problem: s.problem,
			Allowed: allowed,
		}
		c.summary.count(step)
		if c.options.Step != nil {
			c.options.Step(step)
		}
	}
	return allowed
}
