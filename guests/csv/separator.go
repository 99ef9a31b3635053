package csv

import (
	"bytes"
	"errors"
	"fmt"
	"slices"
	"strings"
	"unicode/utf8"
)

// sampleRows is how many rows decide the separator.
const sampleRows = 50

// declaredSeparator reads Excel's first line, such as sep=;.
func declaredSeparator(text []byte) (string, bool) {
	const key = "sep="
	first, _, _ := bytes.Cut(text, []byte("\n"))
	first = bytes.Trim(first, "\"\r")
	if len(first) <= len(key) || !bytes.EqualFold(first[:len(key)], []byte(key)) {
		return "", false
	}
	r, _ := utf8.DecodeRune(first[len(key):])
	return string(r), len(bytes.Trim(first[len(key):], string(r))) == 0
}

func parseSeparator(s string) (rune, error) {
	switch strings.ToLower(s) {
	case "tab", `\t`:
		return '\t', nil
	case "comma":
		return ',', nil
	case "semicolon":
		return ';', nil
	case "pipe":
		return '|', nil
	}
	r, size := utf8.DecodeRuneInString(s)
	if size != len(s) || strings.ContainsRune("\x00\"\r\n\uFFFD", r) {
		return 0, errors.New(`argument "separator" must be comma, semicolon, tab, pipe or one character other than a quote or line break`)
	}
	return r, nil
}

// A shape is how the first rows of a table split at one separator.
type shape struct {
	rows      int
	first     int  // fields in the first row
	usual     int  // the most common number of fields
	usualRows int  // rows that have that many
	broken    bool // the quoting does not fit this separator
}

func (t table) shape() shape {
	var s shape
	widths := map[int]int{}
	for row, err := range t.rows() {
		if s.broken = err != nil; s.broken || s.rows == sampleRows {
			break
		}
		width := len(row.fields)
		if s.rows++; s.rows == 1 {
			s.first = width
		}
		if widths[width]++; widths[width] >= s.usualRows {
			s.usual, s.usualRows = width, widths[width]
		}
	}
	return s
}

// The evidence for a separator, weakest first.
const (
	noFit       = iota
	splitsBody  // most rows, but not the first: there may be a title
	splitsFirst // the first row
	splitsBoth  // the first row and most others
	splitsEvenly
)

func (s shape) fit() int {
	body := s.usual > 1 && 2*s.usualRows >= s.rows
	switch {
	case s.usual > 1 && s.usualRows == s.rows && !s.broken:
		return splitsEvenly
	case s.first > 1 && body:
		return splitsBoth
	case s.first > 1 && s.usual > 1:
		return splitsFirst
	case body:
		return splitsBody
	}
	return noFit
}

// detect picks the separator that fits best, and refuses to choose between two that fit perfectly.
func (t table) detect() (rune, error) {
	// Trying a separator costs as much as reading the rows, which is all the work in a small table.
	if len(t.text) < 16<<10 && !slices.ContainsFunc([]byte("\t;|"), func(c byte) bool { return bytes.IndexByte(t.text, c) >= 0 }) {
		return ',', nil
	}
	best, bestFit, rival := ',', noFit, rune(0)
	var fallback rune
	for _, t.separator = range "\t;,|" {
		s := t.shape()
		if s.first > 1 && fallback == 0 {
			fallback = t.separator
		}
		switch fit := s.fit(); {
		case fit > bestFit:
			best, bestFit = t.separator, fit
		case fit == splitsEvenly && best != '\t': // values hold commas far more often than tabs
			rival = t.separator
		}
	}
	if rival != 0 {
		return 0, fmt.Errorf("line %d and the rows after it split evenly at both %q and %q; pass separator to choose", t.firstLine(), best, rival)
	}
	if bestFit == noFit && fallback != 0 {
		return fallback, nil
	}
	return best, nil
}

// headerBelowTitle returns the line of the first row that fills every column, unless that is the first row.
func (t table) headerBelowTitle() (line int, ok bool) {
	columns, seen := t.shape().usual, 0
	for row, err := range t.rows() {
		if seen++; err != nil || seen > sampleRows {
			break
		}
		if len(row.fields) == columns && !slices.ContainsFunc(row.fields, blank) {
			return row.line, seen > 1
		}
	}
	return 0, false
}
