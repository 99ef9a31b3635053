package host

import (
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// outlineEach renders each pipeline's output that has the contract's shape, and returns the rest of cs.
func (a *admission) outlineEach(cs []*content, contract clearance.Contract) (rest []*content) {
	if len(contract.Clear) == 0 || a.result.Taint == clearance.Trusted {
		return cs
	}
	outlines, frames := make([]*clearance.Outline, len(cs)), make([]int, len(cs))
	size := 0
	for i, c := range cs {
		if a.piped(c) && c.Failure == "" {
			if o, ok := contract.Outline(c.text.Bytes()); ok {
				outlines[i] = &o
			}
		}
		if c.Form == clearance.FreeText && a.best(c) == clearance.Framed {
			frames[i] = freeFields(outlines[i])
			size += len(c.text.Bytes()) + frames[i]*framing.FrameCost
		}
	}
	long := a.pageBytes > 0 && size > a.pageBytes // a client would cut it inside one of its frames
	var last *wire.Part                           // that holds a handle
	var crowded *wire.Part                        // the last with no room for its fields
	for i, c := range cs {
		switch o := outlines[i]; {
		case o == nil || long && frames[i] > 0:
			rest = append(rest, c)
		case len(a.result.Blocks)+len(o.Fields) > wire.MaxParts:
			rest, crowded = append(rest, c), c.part
		case a.outline(c, *o):
			last = c.part
		}
	}
	if crowded != nil {
		crowded.Notice = append(crowded.Notice, a.framer.Say("This result has over %d fields, too many for its contract to clear one by one; ask for less at a time.", wire.MaxParts))
	}
	if last != nil {
		last.Notice = append(last.Notice, a.framer.Handles())
	}
	return rest
}

// freeFields counts the fields of free text. With no outline, the whole is one.
func freeFields(o *clearance.Outline) (n int) {
	if o == nil {
		return 1
	}
	for _, f := range o.Fields {
		if f.Type == nil {
			n++
		}
	}
	return n
}

// outline renders c as its JSON shape, with cleared values in place and a frame or a handle for each other field.
// It reports whether it issued a handle.
func (a *admission) outline(c *content, o clearance.Outline) (handles bool) {
	a.record(c, clearance.Ruling{}, false)
	a.expose(clearance.Bounded) // the server chose the shape
	a.keep(c, c.text)
	fields := make([]*content, len(o.Fields))
	var free []*content
	for i, f := range o.Fields {
		fields[i] = a.field(c, f)
		if f.Type == nil {
			free = append(free, fields[i])
		}
	}
	a.normalize(free)
	fillings := make([]framing.Filling, len(fields))
	for i, f := range fields {
		r := a.judge(f)
		a.record(f, r, true)
		if r.Verdict() == clearance.Quarantined {
			fillings[i].Piece, handles = a.issue(f).Piece(), true
		} else {
			fillings[i] = framing.Filling{Piece: a.piece(f, r, framing.Details{}), Value: r.Verdict() == clearance.Cleared}
		}
	}
	c.part.Pieces = append(c.part.Pieces, framing.Fill(o, fillings))
	return handles
}

// field cuts f out of whole.
func (a *admission) field(whole *content, f clearance.Field) *content {
	text := clearance.NewText(f.Text)
	span := clearance.Whole(text)
	if f.Value.Exists() {
		span = clearance.SpanOf(whole.text.Digest(), f.Value)
		span.Quoted = span.Quoted && f.Type == nil
	} else { // it gathers members from all over its object
		a.write(text)
	}
	c := newContent(whole.part, ref{Span: span, Chain: whole.chain.Cut(whole.text.Digest(), text.Digest()), Marker: whole.Marker}, text)
	c.typ, c.original = f.Type, text
	return c
}
