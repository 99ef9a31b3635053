package csv

import (
	"bufio"
	"bytes"
	"encoding/csv"
	"errors"
	"fmt"
	"io"
	"iter"
	"slices"
	"strings"

	"quarantine.example/quarantine/guests/internal/text"
)

// A table is text and the way to split it.
type table struct {
	text      []byte
	skipped   int // lines of the input that come before text
	separator rune
}

type row struct {
	line   int
	fields []string // valid until the next row
}

// newTable drops the first skip lines of input, and finds its separator unless one is given.
func newTable(input []byte, separator string, skip int) (table, error) {
	t := table{text: normalizeLineEnds(input)}
	if declared, ok := declaredSeparator(t.text); ok {
		skip = max(skip, 1)
		if separator == "" {
			separator = declared
		}
	}
	for ; t.skipped < skip; t.skipped++ {
		if len(t.text) == 0 {
			return t, fmt.Errorf("skip is %d, but the input ends at line %d", skip, t.skipped)
		}
		_, t.text, _ = bytes.Cut(t.text, []byte("\n"))
	}
	var err error
	if separator == "" {
		t.separator, err = t.detectSeparator()
	} else {
		t.separator, err = parseSeparator(separator)
	}
	if err == nil && t.separator == '|' && t.hasRuleLine() {
		err = fmt.Errorf("line %d is the rule of a Markdown or console table, not a row; remove it, "+
			"or use the regex guest", t.firstLine()+1)
	}
	return t, err
}

// normalizeLineEnds rewrites the line ends that encoding/csv does not know, going by the first line's.
func normalizeLineEnds(input []byte) []byte {
	switch end := input[max(bytes.IndexAny(input, "\r\n"), 0):]; {
	case bytes.HasPrefix(end, []byte("\r\r\n")): // as Python's csv module writes on Windows
		return bytes.ReplaceAll(input, []byte("\r\r\n"), []byte("\n"))
	case bytes.HasPrefix(end, []byte("\r")) && !bytes.HasPrefix(end, []byte("\r\n")): // as Excel for Mac saves
		return bytes.ReplaceAll(input, []byte("\r"), []byte("\n"))
	}
	return input
}

// hasRuleLine reports whether the second line is like |---|---|.
func (t table) hasRuleLine() bool {
	_, rest, _ := bytes.Cut(bytes.TrimSpace(t.text), []byte("\n"))
	second, _, _ := bytes.Cut(rest, []byte("\n"))
	return bytes.Contains(second, []byte("---")) && len(bytes.Trim(second, "|-+: \r")) == 0
}

// rows yields the rows that are not blank. It stops after an error.
func (t table) rows() iter.Seq2[row, error] {
	return func(yield func(row, error) bool) {
		trimSpace := t.hasSpaceAfterSeparators()
		reader := t.newReader(bytes.NewReader(t.text), trimSpace)
		var retryBuffer bufio.Reader
		for {
			start := reader.InputOffset()
			fields, err := reader.Read()
			if errors.Is(err, io.EOF) {
				return
			}
			line := t.skipped + startLine(reader, err)
			if errors.Is(err, csv.ErrBareQuote) {
				// A quote inside a bare value, as in 5" nail, is plain text. Only this row
				// is read leniently, since leniency lets an unclosed quote swallow the rest.
				retryBuffer.Reset(bytes.NewReader(t.text[start:reader.InputOffset()]))
				fields, err = readLeniently(t.newReader(&retryBuffer, trimSpace))
			}
			if err != nil {
				yield(row{}, fmt.Errorf("line %d has a quoted value that does not end at a separator; "+
					`close it, and write a quote inside it as ""`, line))
				return
			}
			if !slices.ContainsFunc(fields, filled) {
				continue
			}
			if !yield(row{line, fields}, nil) {
				return
			}
		}
	}
}

func (t table) newReader(r io.Reader, trimSpace bool) *csv.Reader {
	reader := csv.NewReader(r)
	reader.Comma = t.separator
	reader.FieldsPerRecord = -1
	reader.ReuseRecord = true
	reader.TrimLeadingSpace = trimSpace
	return reader
}

// startLine returns the first line of the row that reader has just read, or has failed to read with err.
func startLine(reader *csv.Reader, err error) int {
	if syntax, ok := errors.AsType[*csv.ParseError](err); ok {
		return syntax.StartLine
	}
	if err != nil {
		return 0
	}
	line, _ := reader.FieldPos(0)
	return line
}

// readLeniently reads one row that may have quotes inside bare values. A quote that is never closed is still an error.
func readLeniently(reader *csv.Reader) ([]string, error) {
	reader.LazyQuotes = true
	fields, err := reader.Read()
	if err == nil && strings.HasSuffix(fields[len(fields)-1], "\n") {
		return nil, csv.ErrQuote
	}
	return fields, err
}

// hasSpaceAfterSeparators reports whether the first row has a space after every
// separator, as people type it. Those spaces are then not part of the values.
func (t table) hasSpaceAfterSeparators() bool {
	first, _, _ := bytes.Cut(bytes.TrimSpace(t.text), []byte("\n"))
	separator := string(t.separator)
	n := bytes.Count(first, []byte(separator))
	return n > 0 && filled(separator) && n == bytes.Count(first, []byte(separator+" "))
}

func blank(field string) bool  { return strings.TrimSpace(field) == "" }
func filled(field string) bool { return !blank(field) }

// firstLine is the number of the first line that is not empty.
func (t table) firstLine() int {
	return t.skipped + text.Line(t.text, len(t.text)-len(bytes.TrimLeft(t.text, " \r\n")))
}
