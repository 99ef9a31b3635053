package host

import (
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// ownHandles is how many withheld text blocks get a notice and a handle each. More share one.
const ownHandles = 8

// release judges each of cs and renders it into its part.
func (a *admission) release(cs []*content) {
	for _, c := range cs {
		c.original = c.text
	}
	a.normalize(cs)
	var framed, withheld []*content
	var rulings []clearance.Ruling
	var reason clearance.Reason
	for _, c := range cs {
		r := a.judge(c)
		a.record(c, r, true)
		switch {
		case c.bare() || c.Form == clearance.Media:
			if !c.part.Show(r, a.Name) {
				a.withhold(r.Reason(), c)
			} else if !c.bare() && r.Verdict() == clearance.Framed {
				c.part.Notice = append(c.part.Notice, a.framer.BeforeMedia(c.Role))
			}
		case r.Verdict() == clearance.Cleared:
			a.render(c, r, framing.Details{})
		case r.Verdict() == clearance.Framed:
			framed, rulings = append(framed, c), append(rulings, r)
		case c.Form == clearance.FreeText && c.Failure == "":
			withheld, reason = append(withheld, c), r.Reason()
		default:
			a.withhold(r.Reason(), c)
		}
	}
	if len(withheld) > ownHandles {
		a.withhold(reason, withheld...)
	} else {
		for _, c := range withheld {
			a.withhold(reason, c)
		}
	}
	a.firstPage(framed, rulings)
}

// firstPage renders as much of the framed text as fits one page, with a handle for the rest.
func (a *admission) firstPage(cs []*content, rulings []clearance.Ruling) {
	pages := paginate(cs, a.pageBytes)
	var rest framing.Handle
	if len(pages) > 1 {
		rest = a.issue(cs...)
	}
	for i, cut := range pages[0] {
		c, details := cs[cut.Text], framing.Details{Page: 1, Pages: len(pages)}
		if c.Page != nil {
			details = *c.Page
		}
		if len(cs) == 1 && rest != "" {
			details.Original = string(rest)
		}
		a.render(c, rulings[cut.Text].Slice(cut.From, cut.To), details)
		if rest != "" && i == len(pages[0])-1 {
			c.part.Notice = append(c.part.Notice, a.framer.More(rest, 1, len(pages)))
		}
	}
}

func paginate(cs []*content, limit int) [][]framing.Cut {
	texts := make([][]byte, len(cs))
	for i, c := range cs {
		texts[i] = c.text.Bytes()
	}
	return framing.Paginate(texts, limit)
}

func (a *admission) render(c *content, r clearance.Ruling, d framing.Details) {
	c.part.Pieces = append(c.part.Pieces, a.piece(c, r, d))
}

func (a *admission) piece(c *content, r clearance.Ruling, d framing.Details) framing.Piece {
	d.Role, d.Marker, d.Changed = c.Role, c.Marker, c.Changed
	if d.Changed > 0 && d.Original == "" && r.Verdict() == clearance.Framed {
		d.Original = string(a.issue(c))
	}
	piece, _ := a.framer.Render(r, d)
	return piece
}

// withhold puts one notice, with one handle, in the place of cs.
func (a *admission) withhold(reason clearance.Reason, cs ...*content) {
	if a.quiet {
		return
	}
	first := cs[0]
	w := framing.Withholding{Reason: reason, Posture: a.posture, Kind: first.Role, Derived: a.issued.Derived, Detail: first.Failure, Handle: a.issue(cs...)}
	if first.Role == "" || len(cs) > 1 {
		w.Kind = "text"
	}
	if reason == clearance.ReasonUnknown {
		w.Detail = a.result.Path.Lost
	}
	for _, c := range cs {
		w.Size += len(c.original.Bytes())
	}
	first.part.Notice = append(first.part.Notice, a.framer.Withheld(w))
}

// releaseOne releases a result's only block, as a cleared value if it fits its type.
func (a *admission) releaseOne(c *content, d *wire.Draft) {
	if c.typ != nil {
		if r := a.judge(c); r.Reason() == clearance.ReasonBounded {
			a.record(c, r, true)
			a.render(c, r, framing.Details{})
			return
		}
		c.typ = nil
		if c.Failure == "" && a.result.Taint == clearance.Untrusted {
			d.Extra = append(d.Extra, a.framer.Say("The output does not fit the schema, so it is free text."))
		}
	}
	a.release([]*content{c})
}
