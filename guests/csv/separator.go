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
		return 0, errors.New(`argument "separator" must be comma, semicolon, tab, pipe ` +
			`or one character other than a quote or line break`)
	}
	return r, nil
}

// A shape is how the first rows of a table split at one separator.
type shape struct {
	rows      int
	first     int  // fields in the first row
	usual     int  // the most common number of fields
	usualRows int  // rows that have that many
	badQuotes bool // the quoting does not fit this separator
}

func (t table) shape() shape {
	var s shape
	widths := map[int]int{}
	for row, err := range t.rows() {
		s.badQuotes = err != nil
		if s.badQuotes || s.rows == sampleRows {
			break
		}
		width := len(row.fields)
		s.rows++
		if s.rows == 1 {
			s.first = width
		}
		widths[width]++
		if widths[width] >= s.usualRows {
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
	case s.usual > 1 && s.usualRows == s.rows && !s.badQuotes:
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

// detectSeparator picks the separator that fits best, and refuses to choose between two that fit perfectly.
func (t table) detectSeparator() (rune, error) {
	// Trying a separator costs as much as reading the rows, which is all the work in a small table.
	inText := func(c byte) bool { return bytes.IndexByte(t.text, c) >= 0 }
	if len(t.text) < 16<<10 && !slices.ContainsFunc([]byte("\t;|"), inText) {
		return ',', nil
	}
	best, bestFit := ',', noFit
	var tied rune     // another separator that fits as perfectly as best
	var fallback rune // the first that splits the first row
	for _, separator := range "\t;,|" {
		t.separator = separator
		s := t.shape()
		if s.first > 1 && fallback == 0 {
			fallback = t.separator
		}
		switch fit := s.fit(); {
		case fit > bestFit:
			best, bestFit = t.separator, fit
		case fit == splitsEvenly && best != '\t': // values hold commas far more often than tabs
			tied = t.separator
		}
	}
	if tied != 0 {
		return 0, fmt.Errorf("line %d and the rows after it split evenly at both %q and %q; pass separator to choose",
			t.firstLine(), best, tied)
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
		seen++
		if err != nil || seen > sampleRows {
			break
		}
		if len(row.fields) == columns && !slices.ContainsFunc(row.fields, blank) {
			return row.line, seen > 1
		}
	}
	return 0, false
}
