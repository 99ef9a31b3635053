package html

import (
	"bytes"
	"slices"
	"strings"

	"golang.org/x/net/html/atom"
)

// A mark is a kind of inline markup, outermost first.
type mark int

const (
	link mark = iota
	strong
	emphasis
	struck
	code
	markKinds
)

var delimiters = [markKinds]string{link: "[", strong: "**", emphasis: "*", struck: "~~", code: "`"}

// A style is the markup that text should have.
type style struct {
	open         [markKinds]int // elements that ask for each mark
	links, codes int            // how often each has begun or ended, to tell one from the next
	address      string         // of the open link, until it is written
}

func (s *style) count(name atom.Atom, delta int) {
	switch name {
	case atom.B, atom.Strong:
		s.open[strong] += delta
	case atom.I, atom.Em:
		s.open[emphasis] += delta
	case atom.S, atom.Strike, atom.Del:
		s.open[struck] += delta
	case atom.Code, atom.Tt, atom.Kbd, atom.Samp:
		s.open[code] += delta
		s.codes++
	}
}

func (s *style) setLink(address string) {
	s.links++
	s.address = address
}

type openMark struct {
	mark
	start   int // where its text begins in the output
	serial  int
	address string
}

func (o *openMark) wanted(s *style) bool {
	if o.mark == link {
		return o.serial == s.links
	}
	return s.open[o.mark] > 0
}

// prepare writes all that must come before a piece of text, and reports whether that text begins a line.
func (w *writer) prepare(s *style) (atStart bool) {
	atStart = w.startLine()
	var have [markKinds]bool
	keep := 0
	for ; keep < len(w.marks) && w.marks[keep].wanted(s); keep++ {
		// A link cannot begin inside code, and two pieces of code with a space between stay two.
		if o := &w.marks[keep]; o.mark == code && (s.address != "" || w.space && o.serial != s.codes) {
			break
		}
		have[w.marks[keep].mark] = true
	}
	w.closeMarks(keep)
	if w.space {
		w.out, w.space, w.raised = append(w.out, ' '), false, false
	}
	// A link over several blocks is written once, or its address would be repeated without bound.
	if s.address != "" {
		if last := len(w.out) - 1; last >= 0 && w.out[last] == '!' {
			w.out = append(w.out[:last], `\!`...)
		}
		w.out = append(w.out, delimiters[link]...)
		w.marks = append(w.marks, openMark{mark: link, serial: s.links, address: s.address})
		s.address, w.raised = "", false
	}
	for m := strong; m < markKinds && !have[code]; m++ {
		if s.open[m] > 0 && !have[m] {
			w.out = append(w.out, delimiters[m]...)
			w.marks = append(w.marks, openMark{mark: m, start: len(w.out), serial: s.codes})
		}
	}
	if w.raised && !atStart { // or 10² would read as 102
		w.out = append(w.out, '^')
	}
	w.raised = false
	return atStart
}

// closeMarks closes all but the first keep.
func (w *writer) closeMarks(keep int) {
	for i := len(w.marks) - 1; i >= keep; i-- {
		switch o := &w.marks[i]; {
		case o.mark == link:
			w.out = append(append(append(w.out, "]("...), o.address...), ')')
		case o.mark == code && bytes.IndexByte(w.out[o.start:], '`') >= 0:
			fence := strings.Repeat("`", longestBacktickRun(w.out[o.start:]))
			w.out = slices.Insert(w.out, o.start, []byte(fence+" ")...)
			w.out = append(w.out, " `"+fence...)
		default:
			w.out = append(w.out, delimiters[o.mark]...)
		}
	}
	w.marks = w.marks[:keep]
}

func longestBacktickRun(text []byte) int {
	longest, run := 0, 0
	for _, c := range text {
		if run++; c != '`' {
			run = 0
		}
		longest = max(longest, run)
	}
	return longest
}

func (w *writer) verbatim(markdown string, s *style) {
	w.prepare(s)
	w.out = append(w.out, markdown...)
}

func isSpace(c byte) bool {
	return c <= ' ' && (c == ' ' || c == '\n' || c == '\t' || c == '\r' || c == '\f' || c == 0)
}

// notable holds the bytes that words cannot always copy as they are.
var notable = [256]bool{
	0: true, '\t': true, '\n': true, '\f': true, '\r': true, ' ': true,
	'\\': true, '*': true, '_': true, '`': true, '[': true, ']': true, '<': true, '&': true, '~': true,
}

// words writes text with its spaces collapsed, escaped only where Markdown would take it for markup.
func (w *writer) words(text []byte, s *style) {
	for len(text) > 0 && isSpace(text[0]) {
		text, w.space = text[1:], true
	}
	if len(text) == 0 {
		return
	}
	end := len(text)
	for isSpace(text[end-1]) {
		end--
	}
	text, spaceAfter := text[:end], end < len(text)

	atStart := w.prepare(s)
	literal := s.open[code] > 0
	out, copied := w.out, 0
	if atStart && len(w.marks) == 0 && w.headings == 0 {
		if copied = blockMarker(text); copied >= 0 {
			out = append(append(out, text[:copied]...), '\\')
		}
		copied = max(copied, 0)
	}
	for i, c := range text {
		if !notable[c] || c == ' ' && text[i+1] > ' ' && text[i-1] > ' ' {
			continue
		}
		if isSpace(c) {
			out, copied = append(out, text[copied:i]...), i+1
			if !isSpace(text[i-1]) {
				out = append(out, ' ')
			}
		} else if !literal && isMarkup(text, i) {
			out, copied = append(append(out, text[copied:i]...), '\\'), i
		}
	}
	w.out, w.space = append(out, text[copied:]...), spaceAfter
}

// blockMarker returns the byte that would make a line a heading, quotation, list or rule, or -1.
func blockMarker(line []byte) int {
	endsAt := func(i int) bool { return i == len(line) || isSpace(line[i]) }
	switch c := line[0]; c {
	case '>':
		return 0
	case '#', '-', '+', '=':
		if endsAt(1) || line[1] == c {
			return 0
		}
		return -1
	}
	digits := 0
	for digits < len(line) && '0' <= line[digits] && line[digits] <= '9' {
		digits++
	}
	if digits > 0 && digits < len(line) && (line[digits] == '.' || line[digits] == ')') && endsAt(digits+1) {
		return digits
	}
	return -1
}

func isMarkup(text []byte, i int) bool {
	last := i == len(text)-1
	switch text[i] {
	case '_':
		return i == 0 || last || !isAlphanumeric(text[i-1]) || !isAlphanumeric(text[i+1])
	case '<':
		return last || !isSpace(text[i+1]) && text[i+1] != '='
	case '~':
		return !last && text[i+1] == '~'
	case '&':
		end := i + 1
		for end < len(text) && (isAlphanumeric(text[end]) || text[end] == '#') {
			end++
		}
		return end > i+1 && end < len(text) && text[end] == ';'
	}
	return true
}

func isAlphanumeric(c byte) bool { return 'a' <= c|0x20 && c|0x20 <= 'z' || '0' <= c && c <= '9' }
