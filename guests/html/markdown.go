package html

import (
	"bytes"
	"strconv"
	"strings"

	"golang.org/x/net/html/atom"
)

// markdown turns visible elements and text into Markdown.
type markdown struct {
	*writer // the page's, or a table cell's
	style   style
	lists   []list
	tables  []*table
	flat    int // open tables past maxTableDepth, written as plain blocks
	pre     codeBlock

	links
	title []byte
	sawH1 bool
}

type list struct {
	ordered, started bool
	next             int
}

type codeBlock struct {
	depth    int // open elements since, and including, the one that began it
	language string
	text     []byte
}

func newMarkdown(pageSize int) *markdown {
	return &markdown{writer: &writer{out: make([]byte, 0, pageSize/2)}}
}

func (m *markdown) setTitle(title []byte) {
	if m.title == nil {
		m.title = bytes.Clone(title)
	}
}

// finish returns the page, under its title if it has no top heading of its own.
func (m *markdown) finish() []byte {
	m.closeMarks(0)
	if m.sawH1 || len(bytes.TrimSpace(m.title)) == 0 {
		return m.out
	}
	page := &writer{out: make([]byte, 0, 2*len(m.title)+len(m.out)+4)}
	page.startHeading(1)
	page.words(m.title, &style{})
	page.endHeading()
	page.lines(m.out)
	return page.out
}

func (m *markdown) text(text []byte) {
	if m.pre.depth > 0 {
		m.pre.text = append(m.pre.text, text...)
	} else {
		m.words(text, &m.style)
	}
}

func (m *markdown) start(g *tag, attrs *attributes) {
	switch {
	case g.traits&formatting != 0:
		if m.pre.depth > 0 && m.pre.language == "" {
			m.pre.language = attrs.language()
		}
		if g.atom == atom.A {
			m.style.setLink(m.address(attrs.href))
		}
		m.style.count(g.atom, +1)
	case m.pre.depth > 0:
		m.pre.depth++
		if text := m.pre.text; g.atom == atom.Br || (g.traits&closesP != 0 || g.atom == atom.Tr) && len(text) > 0 && text[len(text)-1] != '\n' {
			m.pre.text = append(text, '\n')
		}
	case g.traits&heading != 0:
		m.sawH1 = m.sawH1 || g.atom == atom.H1
		if t := m.table(); t != nil {
			t.hasHeading = true
		}
		m.startHeading(int(g.atom.String()[1] - '0'))
	case g.traits&tablePart != 0 || g.atom == atom.Table:
		m.startTablePart(g.atom, attrs)
	default:
		m.startOther(g, attrs)
	}
}

func (m *markdown) startOther(g *tag, attrs *attributes) {
	switch g.atom {
	case atom.Pre, atom.Listing, atom.Xmp, atom.Plaintext:
		m.pre = codeBlock{depth: 1, language: attrs.language(), text: m.pre.text[:0]}
	case atom.Ul, atom.Ol, atom.Menu, atom.Dir:
		m.breakAroundList()
		m.lists = append(m.lists, list{ordered: g.atom == atom.Ol, next: number(attrs.start, 1)})
	case atom.Li:
		m.startItem()
	case atom.Blockquote:
		m.breakLines(2)
		m.indent(quoteMarker)
	case atom.Br:
		m.lineBreak()
	case atom.Hr:
		m.lines([]byte("---"))
	case atom.Img:
		m.image(attrs)
	case atom.Input:
		if is(attrs.kind, "checkbox") && m.itemIsEmpty() {
			box := "[ ]"
			if attrs.checked {
				box = "[x]"
			}
			m.verbatim(box, &style{})
			m.space = true
		}
	case atom.Base:
		m.rebase(attrs.href)
	case atom.Sup:
		m.raised = true
	default:
		m.edge(g, +1)
	}
}

func (m *markdown) end(g *tag) {
	switch {
	case g.traits&formatting != 0:
		if g.atom == atom.A {
			m.style.setLink("")
		}
		m.style.count(g.atom, -1)
	case m.pre.depth > 0:
		if m.pre.depth--; m.pre.depth == 0 {
			m.endCodeBlock()
		}
	case g.traits&heading != 0:
		m.endHeading()
	case g.traits&tablePart != 0 || g.atom == atom.Table:
		m.endTablePart(g.atom)
	default:
		m.endOther(g)
	}
}

func (m *markdown) endOther(g *tag) {
	switch g.atom {
	case atom.Ul, atom.Ol, atom.Menu, atom.Dir:
		m.lists = m.lists[:len(m.lists)-1]
		m.breakAroundList()
	case atom.Li:
		m.outdent()
		m.breakLines(1)
	case atom.Blockquote:
		m.outdent()
		m.breakLines(2)
	case atom.Sup:
		m.raised = false
	default:
		m.edge(g, -1)
	}
}

// edge handles either end of an element that is treated alike at both.
func (m *markdown) edge(g *tag, delta int) {
	switch {
	case g.traits&closesP != 0:
		m.breakLines(2)
	case g.atom == atom.Option || g.atom == atom.Button || g.atom == atom.Textarea:
		m.space = true
	default:
		m.style.count(g.atom, delta)
	}
}

func (m *markdown) breakAroundList() {
	if len(m.lists) > 0 {
		m.breakLines(1)
	} else {
		m.breakLines(2)
	}
}

func (m *markdown) startItem() {
	marker := "- "
	m.breakLines(1)
	if len(m.lists) > 0 {
		l := &m.lists[len(m.lists)-1]
		if l.ordered {
			marker = strconv.Itoa(l.next) + ". "
			l.next++
		}
		if l.started {
			m.breaks = min(m.breaks, 1)
		}
		l.started = true
	}
	m.indent(marker)
}

func (m *markdown) endCodeBlock() {
	code := bytes.TrimRight(bytes.TrimLeft(m.pre.text, "\n"), " \t\n")
	if len(code) == 0 {
		return
	}
	if t := m.table(); t != nil {
		t.layout = true
	}
	fence := strings.Repeat("`", max(3, longestBacktickRun(code)+1))
	m.lines(bytes.Join([][]byte{[]byte(fence + m.pre.language), code, []byte(fence)}, []byte{'\n'}))
}

func (m *markdown) image(attrs *attributes) {
	alt := bytes.TrimSpace(attrs.alt)
	src := m.address(attrs.src)
	switch {
	case attrs.formula():
		m.style.open[code]++
		m.words(alt, &m.style)
		m.style.open[code]--
	case attrs.hasAlt && len(alt) == 0: // declared to be decoration
	case src == "" || m.style.open[code] > 0:
		m.words(alt, &m.style)
	default:
		var label writer
		label.words(alt, &style{})
		m.verbatim("!["+string(label.out)+"]("+src+")", &m.style)
	}
}
