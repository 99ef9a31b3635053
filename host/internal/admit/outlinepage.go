package admit

import (
	"bytes"
	"fmt"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/wire"
)

// An outlineSource finds the contract of a long outline again, for its later pages.
type outlineSource struct {
	Pack    string            `json:"pack,omitzero"`
	Case    int               `json:"case,omitzero"`
	Posture clearance.Posture `json:"posture"` // a pack's contracts depend on it
	Digest  clearance.Digest  `json:"digest"`  // of the contract, which decides where pages end
}

func digestOf(c clearance.Contract) clearance.Digest {
	data, _ := json.Marshal(c.Clear, json.Deterministic(true)) // the policy was refused if this fails
	data = fmt.Appendln(data, c.Ask)
	for _, stage := range c.Pipeline {
		data = fmt.Appendln(data, stage.Guest, stage.JSONArgs())
	}
	return clearance.Sum(data)
}

// contractOf returns the contract that cut the first page of a handle's outline.
func (a *admission) contractOf(h openHandle) (clearance.Contract, error) {
	source := h.refs[0].Outline
	tool, _ := a.policy.Server(h.Envelope.Server, source.Pack).ContractsOf(h.Envelope.Tool, source.Posture)
	contract := tool.Case(source.Case)
	if digestOf(contract) != source.Digest {
		return contract, invalid.Because(words.Of("the tool's contract has changed since page 1; call the tool again"))
	}
	return contract, nil
}

const (
	handleSize = 24 // with its quotes
	// fieldsOnPage leaves room among a record's blocks for those that lead to the fields.
	fieldsOnPage = wire.MaxParts * 2 / 5
)

// A layout says how much of a page each field of an outline takes.
type layout struct {
	pageBytes int  // zero if there are no pages
	frames    bool // free text is shown, and not withheld
}

func (a *admission) layoutOf(c *content, pageBytes int) layout {
	return layout{pageBytes, a.best(c) == clearance.Framed}
}

// framedSize is about the size of text in a frame in a JSON string.
func framedSize(text []byte) int {
	size := len(text) + framing.FrameCost
	for _, escaped := range []byte("\"\\\n\r\t") {
		size += bytes.Count(text, []byte{escaped})
	}
	return size
}

// overflows reports whether a field's frame would not fit on a page. It then has a handle, and pages of its own.
func (l layout) overflows(f clearance.Field) bool {
	return l.frames && l.pageBytes > 0 && f.Type == nil && f.Ask == nil && framedSize(f.Text) > l.pageBytes
}

func (l layout) sizeOf(f clearance.Field) int {
	size := handleSize
	if f.Type != nil {
		size = len(f.Text)
	} else if l.frames && f.Ask == nil && !l.overflows(f) {
		size = framedSize(f.Text)
	}
	return max(size, l.pageBytes/fieldsOnPage)
}

// A shaped is a content, and its outline.
type shaped struct {
	*content
	shape clearance.Outline
}

// paginate returns the contents of each page. A content that is too long for one is
// split into several of the same shape, so that each page holds only whole JSON texts.
func (l layout) paginate(contract clearance.Contract, all []shaped) [][]*content {
	pages, room := [][]*content{nil}, l.pageBytes
	add := func(c *content, size int) {
		if size > room && len(pages[len(pages)-1]) > 0 {
			pages, room = append(pages, nil), l.pageBytes
		}
		pages[len(pages)-1] = append(pages[len(pages)-1], c)
		room -= size
	}
	for _, s := range all {
		size := max(s.shape.Size(l.sizeOf), l.pageBytes/fieldsOnPage)
		if size <= l.pageBytes {
			add(s.content, size)
			continue
		}
		for _, part := range contract.Split(s.text.Bytes(), l.pageBytes, l.sizeOf) {
			add(s.partOf(clearance.NewText(part)), l.pageBytes)
		}
	}
	return pages
}

// partOf returns text, which was cut from c, as a content of its own.
func (c *content) partOf(text clearance.Text) *content {
	chain := c.chain.Cut(c.text.Digest(), text.Digest())
	part := newContent(c.part, ref{Span: clearance.Whole(text), Chain: chain, Marker: c.Marker}, text)
	part.unstored = true
	return part
}

// firstPage returns the outlines that fit on the first page, and notes the rest in t.
func (t *transformed) firstPage(all []shaped) []shaped {
	if t.pageBytes == 0 || len(all) == 0 {
		return all
	}
	pages := t.layoutOf(all[0].content, t.pageBytes).paginate(t.contract, all)
	if len(pages) == 1 {
		return all
	}
	ticket := t.request.Ticket
	source := &outlineSource{ticket.Pack, ticket.Case, t.context.InForce, digestOf(t.contract)}
	for i, s := range all {
		if i >= len(pages[0]) || pages[0][i] != s.content { // no field of page 1 carries its steps into the record
			t.leads = append(t.leads, s.block())
		}
		s.Outline = source
		t.paged.contents = append(t.paged.contents, s.content)
	}
	t.paged.pages = len(pages)
	first, _ := shapesOf(t.contract, pages[0])
	return first
}

// pagedOutlines is the outlines of a result that has more than one page.
type pagedOutlines struct {
	contents []*content
	pages    int
}

// pagesOf returns the parts of a handle's outlines, and which of them each page holds.
func (l layout) pagesOf(contract clearance.Contract, contents []*content) (parts []*content, pages [][]framing.Cut) {
	for _, c := range contents {
		c.part.Piped = true
	}
	all, _ := shapesOf(contract, contents)
	for _, page := range l.paginate(contract, all) {
		var cuts []framing.Cut
		for _, c := range page {
			cuts = append(cuts, framing.Cut{Text: len(parts), To: len(c.text.Bytes())})
			parts = append(parts, c)
		}
		pages = append(pages, cuts)
	}
	return parts, pages
}

// parseOutlinePage returns one page of the outlines behind a handle, for their contract to clear anew.
func (a *admission) parseOutlinePage(h openHandle, page int) (parsed, error) {
	contract, err := a.contractOf(h)
	if err != nil {
		return parsed{}, err
	}
	l := a.layoutOf(newContent(wire.Part{}, h.refs[0], clearance.Text{}), h.PageBytes)
	b := book{handle: h, name: h.handle.String() + "/handles"}
	if l.frames { // a child may have another posture, and a frame takes more room than a handle
		b.name = h.handle.String() + "/frames"
	}
	b.cut = func(contents []*content, _ *pending) ([]*content, [][]framing.Cut, error) {
		parts, pages := l.pagesOf(contract, contents)
		return parts, pages, nil
	}
	result, err := a.parsePage(b, page)
	for _, c := range result.contents {
		c.part.Piped = true
		c.unstored = true // the handles of its fields name it as a payload of its own
	}
	result.contract, result.fieldBytes = contract, h.PageBytes
	return result, err
}
