package admit

import (
	"slices"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// An outline is a pipeline's output that has its contract's shape, cut into fields.
type outline struct {
	clearance.Outline
	whole  *content
	fields []*content
}

func (o outline) freeFields() []*content {
	return slices.DeleteFunc(slices.Clone(o.fields), func(c *content) bool { return c.typ != nil })
}

// cutOutlines sorts the contents into outlines and texts.
func (t *transformed) cutOutlines() {
	if len(t.contract.Clear) == 0 || t.taint == clearance.Trusted || t.taint == clearance.Unknown {
		t.texts = t.contents
		return
	}
	shapes, frames, size := make([]*clearance.Outline, len(t.contents)), make([]int, len(t.contents)), 0
	for i, c := range t.contents {
		if c.part.Piped && !c.failed() {
			if shape, ok := t.contract.Outline(c.text.Bytes()); ok {
				shapes[i] = &shape
			}
		}
		if c.Form == clearance.FreeText && t.best(c) == clearance.Framed {
			frames[i] = countFreeFields(shapes[i])
			size += len(c.text.Bytes()) + frames[i]*framing.FrameCost
		}
	}
	long := t.pageBytes > 0 && size > t.pageBytes // a client would cut it inside one of its frames
	blocks := len(t.leads)
	for i, c := range t.contents {
		switch shape := shapes[i]; {
		case shape == nil || long && frames[i] > 0:
			t.texts = append(t.texts, c)
		case blocks+len(shape.Fields) > wire.MaxParts:
			t.texts = append(t.texts, c)
			t.crowded = c
		default:
			t.outlines = append(t.outlines, t.cut(c, *shape))
			blocks += 1 + len(shape.Fields)
		}
	}
}

// countFreeFields counts the fields of free text. With no outline, the whole is one.
func countFreeFields(shape *clearance.Outline) (n int) {
	if shape == nil {
		return 1
	}
	for _, f := range shape.Fields {
		if f.Type == nil {
			n++
		}
	}
	return n
}

func (t *transformed) cut(whole *content, shape clearance.Outline) outline {
	t.keep(whole)
	o := outline{Outline: shape, whole: whole}
	for _, f := range shape.Fields {
		text := clearance.NewText(f.Text)
		span := clearance.Whole(text)
		if f.Value.Exists() {
			span = clearance.SpanOf(whole.text.Digest(), f.Value)
			span.Quoted = span.Quoted && f.Type == nil
		} else { // it gathers members from all over its object
			t.payloads = append(t.payloads, text)
		}
		chain := whole.chain.Cut(whole.text.Digest(), text.Digest())
		field := newContent(whole.part, ref{Span: span, Chain: chain, Marker: whole.Marker}, text)
		field.typ = f.Type
		o.fields = append(o.fields, field)
	}
	return o
}

// judgeOutlines renders each outline as its JSON shape, with cleared values in
// place, and a frame or a handle for each other field.
func (j *judged) judgeOutlines() {
	var lastWithHandle *content
	for _, o := range j.outlines {
		j.addBlock(o.whole.block())
		j.expose(clearance.Bounded) // the server chose the shape
		fillings := make([]framing.Filling, len(o.fields))
		for i, field := range o.fields {
			r := j.rule(field)
			if r.Verdict() == clearance.Quarantined {
				fillings[i].Piece = j.issue(field).Piece()
				lastWithHandle = o.whole
			} else {
				fillings[i].Piece = j.render(field, r, framing.Details{})
				fillings[i].Value = r.Verdict() == clearance.Cleared
			}
		}
		j.show(o.whole, framing.Fill(o.Outline, fillings))
	}
	if j.crowded != nil {
		j.remark(j.crowded, j.framer.Say(words.Of("This result has over %s fields, too many for its contract to clear "+
			"one by one; ask for less at a time.", words.Number(wire.MaxParts))))
	}
	if lastWithHandle != nil {
		j.remark(lastWithHandle, j.framer.Handles())
	}
}
