package html

import (
	"bytes"
	"slices"

	"golang.org/x/net/html"
	"golang.org/x/net/html/atom"
)

// A tree follows which elements are open, by the HTML standard's rules for
// omitted and misnested end tags, so that hidden text ends where it does in a
// browser. Where it simplifies those rules it leans toward hiding more.
//
// The standard searches the stack for each tag. Here each element carries the
// answers, so depth costs nothing. Index 0 is the root, and also means "none".
type tree struct {
	out     *markdown
	stack   []element
	tags    map[string]*tag
	foreign map[string]*tag
	spans   []span // formatting in effect, oldest first
	hiding  int    // elements and spans that hide what comes next
	markers int    // open elements with the marker trait
	quirks  bool
	attrs   attributes

	p, tr, tbody, table, template *tag
}

// A tag is one name's state.
type tag struct {
	atom   atom.Atom
	traits traits
	open   int   // the innermost element of this name
	spans  []int // its entries in tree.spans
}

type element struct {
	*tag
	outer int // the next element out with this name

	// The innermost element, this one included, that is:
	special, boundary, button, list, heading, html int
	itemStop                                       int // where a new list item stops looking for an open one

	span    int  // 1 + its entry in tree.spans
	hides   bool // it counts in tree.hiding
	shown   bool // out was told of its start
	tiny    bool // its text has no size
	removed bool // it has ended, and stays only until its children have
}

// walk tells out of the elements and text of page that a person would see.
func walk(page []byte, out *markdown) {
	t := &tree{out: out, stack: make([]element, 1, 64), tags: make(map[string]*tag, 64), foreign: map[string]*tag{}, quirks: true}
	t.stack[0].tag = &tag{}
	t.p, t.tr, t.tbody = t.tag([]byte("p")), t.tag([]byte("tr")), t.tag([]byte("tbody"))
	t.table, t.template = t.tag([]byte("table")), t.tag([]byte("template"))

	z := html.NewTokenizer(bytes.NewReader(page))
	for {
		z.AllowCDATA(t.top().traits&foreign != 0)
		switch kind := z.Next(); kind {
		case html.ErrorToken: // only ever the end of page
			t.popTo(1)
			return
		case html.DoctypeToken:
			t.quirks = len(t.stack) > 1 || !bytes.EqualFold(bytes.TrimSpace(z.Text()), []byte("html"))
		case html.TextToken:
			if t.top().traits&(foreign|neverShown) == 0 {
				t.reopenFormatting()
			}
			if top := t.top(); t.hiding == 0 && !top.tiny {
				out.text(z.Text())
			} else if top.atom == atom.Title && len(t.stack) == 2 && t.hiding == 1 {
				out.setTitle(z.Text())
			}
		case html.StartTagToken, html.SelfClosingTagToken:
			name, more := z.TagName()
			t.attrs.read(z, more)
			if t.start(name, kind == html.SelfClosingTagToken) {
				z.NextIsNotRawText()
			}
		case html.EndTagToken:
			name, _ := z.TagName()
			t.end(name)
		}
		for t.top().removed {
			t.popTo(len(t.stack) - 1)
		}
	}
}

func (t *tree) top() *element { return &t.stack[len(t.stack)-1] }

func (t *tree) tag(name []byte) *tag {
	g := t.tags[string(name)]
	if g == nil {
		a := atom.Lookup(name)
		g = &tag{atom: a, traits: htmlTraits(a)}
		t.tags[string(name)] = g
	}
	return g
}

func (t *tree) foreignTag(name []byte) *tag {
	g := t.foreign[string(name)]
	if g == nil {
		g = &tag{traits: foreignTraits(string(name))}
		t.foreign[string(name)] = g
	}
	return g
}

// innermost returns the innermost open element named g.
func (t *tree) innermost(g *tag) int {
	for t.stack[g.open].removed {
		g.open = t.stack[g.open].outer
	}
	return g.open
}

func (t *tree) inForeign() bool { return t.top().traits&(foreign|boundary) == foreign }

func (t *tree) leaveForeign() {
	for t.inForeign() {
		t.popTo(len(t.stack) - 1)
	}
}

// start handles a start tag, and reports whether it belongs to svg or math.
func (t *tree) start(name []byte, selfClosing bool) (isForeign bool) {
	g := t.tag(name)
	if g.traits&endsForeign != 0 {
		t.leaveForeign()
	}
	if t.inForeign() || g.atom == atom.Svg || g.atom == atom.Math {
		if t.push(t.foreignTag(name), &t.attrs); selfClosing {
			t.popTo(len(t.stack) - 1)
		}
		return true
	}
	if t.makeRoom(g) {
		if g.traits&(closesP|tablePart|neverShown) == 0 && g != t.table {
			t.reopenFormatting()
		}
		if t.push(g, &t.attrs); g.traits&void != 0 {
			t.popTo(len(t.stack) - 1)
		}
	}
	return false
}

// makeRoom ends the elements that g's start tag implies an end to, and reports whether g opens at all.
func (t *tree) makeRoom(g *tag) bool {
	if g.traits&tablePart != 0 {
		return t.makeRoomInTable(g)
	}
	top := t.top()
	switch g.atom {
	case atom.Html, atom.Head, atom.Body, atom.Frameset:
		// Pages hide these only until a script has run.
		return false
	case atom.Li, atom.Dd, atom.Dt:
		if open := t.stack[top.itemStop].atom; open == g.atom || g.atom != atom.Li && (open == atom.Dd || open == atom.Dt) {
			t.popTo(top.itemStop)
		}
	case atom.Table:
		if t.stack[top.boundary].atom == atom.Table {
			t.popTo(top.boundary)
		}
		if !t.quirks {
			t.endParagraph()
		}
	case atom.Form:
		if t.innermost(g) != 0 || t.stack[top.boundary].atom == atom.Table {
			return false
		}
	case atom.A, atom.Nobr:
		t.endFormatting(g)
	case atom.Button:
		t.popWithin(g.open, top.boundary)
	case atom.Option, atom.Optgroup:
		if top.atom == atom.Option {
			t.popTo(len(t.stack) - 1)
		}
		if t.top().tag == g && t.stack[t.top().boundary].atom == atom.Select {
			t.popTo(len(t.stack) - 1)
		}
	case atom.Rb, atom.Rp, atom.Rt:
		if top.atom == atom.Rb || top.atom == atom.Rp || top.atom == atom.Rt {
			t.popTo(len(t.stack) - 1)
		}
	}
	if g.traits&closesP != 0 {
		t.endParagraph()
	}
	if g.traits&t.top().traits&heading != 0 {
		t.popTo(len(t.stack) - 1)
	}
	return true
}

func (t *tree) makeRoomInTable(g *tag) bool {
	parent := t.table.open
	if parent <= t.template.open {
		return false
	}
	var path []*tag
	switch g.atom {
	case atom.Td, atom.Th:
		path = []*tag{t.tbody, t.tr}
	case atom.Tr:
		path = []*tag{t.tbody}
	}
	for _, want := range path {
		if parent++; parent == len(t.stack) || t.stack[parent].traits != want.traits {
			t.popTo(parent)
			t.push(want, &attributes{})
		}
	}
	t.popTo(parent + 1)
	return true
}

func (t *tree) endParagraph() bool {
	return t.popWithin(t.p.open, max(t.top().boundary, t.top().button))
}

func (t *tree) end(name []byte) {
	top := t.top()
	if top.traits&foreign != 0 && t.popWithin(t.foreignTag(name).open, top.html) {
		return
	}
	g := t.tag(name)
	switch {
	case g.traits&formatting != 0:
		t.endFormatting(g)
	case g.traits&heading != 0:
		t.popWithin(top.heading, top.boundary)
	case g.traits&tablePart != 0 || g == t.table:
		t.popWithin(g.open, max(t.table.open, t.template.open))
	case g == t.template:
		t.popWithin(g.open, 0)
	case g == t.p && t.endParagraph():
	case g == t.p || g.atom == atom.Br: // a stray one makes an empty element
		t.push(g, &attributes{})
		t.popTo(len(t.stack) - 1)
	case g.atom == atom.Li:
		t.popWithin(g.open, max(top.boundary, top.list))
	case g.atom == atom.Form:
		if form := t.innermost(g); form > top.boundary {
			if top.tag == t.p {
				t.endParagraph()
			}
			t.stack[form].removed = true
		}
	case g.traits&special != 0:
		t.popWithin(g.open, top.boundary)
	default:
		t.popWithin(t.innermost(g), top.special)
	}
}

// enter adds a bare element to the stack.
func (t *tree) enter(g *tag) *element {
	i := len(t.stack)
	t.stack = slices.Grow(t.stack, 1)[:i+1]
	e := &t.stack[i]
	*e = t.stack[i-1]
	e.tag, e.outer, g.open = g, g.open, i
	e.span, e.hides, e.shown, e.removed = 0, false, false, false
	if g.traits&foreign == 0 {
		e.html = i
	}
	if g.traits&special != 0 {
		t.indexSpecial(e, i)
	}
	return e
}

func (t *tree) push(g *tag, attrs *attributes) {
	e := t.enter(g)
	if attrs.size != inheritedSize {
		e.tiny = attrs.size == noSize
	}

	e.hides = g.traits&neverShown != 0 || attrs.hide(g.atom) || attrs.size == noSize && g.traits&(formatting|void) != 0
	// A hidden span can end inside a table that began unseen; its cells then have nowhere to go.
	if e.hides = e.hides || g == t.table && t.hiding > 0; e.hides {
		t.hiding++
	}
	if e.shown = t.hiding == 0; e.shown {
		t.out.start(g, attrs)
	}
	if g.traits&formatting != 0 {
		g.spans = append(g.spans, len(t.spans))
		t.spans = append(t.spans, span{tag: g, element: len(t.stack) - 1, markers: t.markers, hides: e.hides, shown: e.shown})
		e.span, e.hides, e.shown = len(t.spans), false, false
	}
}

func (t *tree) indexSpecial(e *element, i int) {
	e.special = i
	if e.traits&boundary != 0 {
		e.boundary = i
	}
	if e.traits&heading != 0 {
		e.heading = i
	}
	if e.traits&marker != 0 {
		t.markers++
	}
	switch e.atom {
	case atom.Address, atom.Dialog, atom.Div, atom.P:
		return
	case atom.Button:
		e.button = i
	case atom.Ol, atom.Ul:
		e.list = i
	}
	e.itemStop = i
}

// popWithin ends element i, unless there is none or it lies outside limit.
func (t *tree) popWithin(i, limit int) bool {
	if i == 0 || i < limit {
		return false
	}
	t.popTo(i)
	return true
}

// popTo ends element i and all inside it.
func (t *tree) popTo(i int) {
	for len(t.stack) > i {
		e := t.top()
		if e.span != 0 {
			t.spans[e.span-1].element = 0
		}
		if e.traits&marker != 0 {
			for len(t.spans) > 0 && t.spans[len(t.spans)-1].markers == t.markers {
				t.endSpan(&t.spans[len(t.spans)-1])
			}
			t.markers--
		}
		if e.hides {
			t.hiding--
		}
		if e.shown {
			t.out.end(e.tag)
		}
		e.open = min(e.open, e.outer)
		t.stack = t.stack[:len(t.stack)-1]
	}
}
