package html

import (
	"bytes"
	"strings"
)

// A writer lays out Markdown's lines. It puts off every break, list marker and
// space until there is text to follow it, so empty elements leave no trace.
type writer struct {
	out    []byte
	breaks int  // line ends owed: 1 for a new line, 2 for a new paragraph
	hard   bool // the one owed is a br
	space  bool
	inLine bool // the current line has text

	indents  []indent
	tooDeep  int // indents past maxIndents, which are not written
	headings int // open ones, inside which all is one line
	hashes   int // heading level owed

	marks  []openMark
	raised bool // the next text begins a superscript
}

// An indent is an open list item or quotation.
type indent struct {
	marker string
	used   bool
}

const (
	quoteMarker = "> "
	// maxIndents keeps the output linear in the input: every line repeats its indents.
	maxIndents = 16
)

func (w *writer) indent(marker string) {
	if len(w.indents) == maxIndents || w.headings > 0 || w.tooDeep > 0 {
		w.tooDeep++
	} else {
		w.indents = append(w.indents, indent{marker: marker})
	}
}

func (w *writer) outdent() {
	if w.tooDeep > 0 {
		w.tooDeep--
	} else if len(w.indents) > 0 {
		w.indents = w.indents[:len(w.indents)-1]
	}
}

func (w *writer) itemIsEmpty() bool {
	last := len(w.indents) - 1
	return last >= 0 && !w.indents[last].used && w.indents[last].marker != quoteMarker
}

func (w *writer) breakLines(n int) {
	switch {
	case w.headings > 0:
		w.space = true
	case !w.itemIsEmpty():
		w.breaks, w.hard = max(w.breaks, n), false
	}
}

func (w *writer) lineBreak() {
	if w.hard {
		w.breakLines(2)
	} else if w.breaks == 0 {
		w.breakLines(1)
		w.hard = w.breaks == 1
	}
}

func (w *writer) startHeading(level int) {
	if w.breakLines(2); w.headings == 0 {
		w.hashes = level
	}
	w.headings++
}

func (w *writer) endHeading() {
	if w.headings = max(w.headings-1, 0); w.headings == 0 {
		w.hashes = 0
	}
	w.breakLines(2)
}

// startLine pays the breaks that are owed, and reports whether a line began.
func (w *writer) startLine() bool {
	if w.inLine && w.breaks == 0 {
		return false
	}
	if w.inLine {
		w.closeMarks(0)
		if w.hard {
			w.out = append(w.out, "  "...)
		}
		if w.out = append(w.out, '\n'); w.breaks > 1 {
			w.blankLine()
		}
	}
	w.writeIndents()
	if w.hashes > 0 {
		w.out = append(w.out, "###### "[6-w.hashes:]...)
	}
	w.breaks, w.hashes, w.hard, w.space, w.inLine = 0, 0, false, false, true
	return true
}

func (w *writer) writeIndents() {
	for i := range w.indents {
		in := &w.indents[i]
		if in.used && in.marker != quoteMarker {
			w.out = append(w.out, strings.Repeat(" ", len(in.marker))...)
		} else {
			w.out = append(w.out, in.marker...)
		}
		in.used = true
	}
}

func (w *writer) blankLine() {
	for _, in := range w.indents {
		if !in.used {
			break
		}
		if in.marker == quoteMarker {
			w.out = append(w.out, quoteMarker...)
		} else {
			w.out = append(w.out, strings.Repeat(" ", len(in.marker))...)
		}
	}
	w.out = append(bytes.TrimRight(w.out, " "), '\n')
}

// lines writes finished Markdown as a block of its own.
func (w *writer) lines(block []byte) {
	if len(block) == 0 {
		return
	}
	if !w.itemIsEmpty() {
		w.breaks, w.hard = 2, false
	}
	w.hashes = 0
	w.startLine()
	w.closeMarks(0)
	if len(w.indents) == 0 {
		w.out = append(w.out, block...)
	} else {
		first := true
		for line := range bytes.Lines(block) {
			if line[0] == '\n' {
				w.blankLine()
				continue
			}
			if !first {
				w.writeIndents()
			}
			w.out, first = append(w.out, line...), false
		}
	}
	w.breaks = 2
}
