package framing

import (
	"slices"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

// Piece is text that a model may see. Only this package makes one, from a
// ruling or from the host's own words.
type Piece struct {
	head, tail string
	body       []byte
}

// Len returns the length of the text.
func (p Piece) Len() int { return len(p.head) + len(p.body) + len(p.tail) }

// Framed reports whether p is a frame.
func (p Piece) Framed() bool { return p.tail != "" }

// Bytes returns the text.
func (p Piece) Bytes() []byte {
	if p.head == "" {
		return p.body
	}
	return slices.Concat([]byte(p.head), p.body, []byte(p.tail))
}

// AppendJSON appends the pieces as one JSON string, a line break between them.
func AppendJSON(dst []byte, pieces ...Piece) []byte {
	dst = append(dst, '"')
	for i, p := range pieces {
		if i > 0 {
			dst = append(dst, `\n`...)
		}
		dst = rawjson.AppendEscaped(dst, p.head)
		dst = rawjson.AppendEscaped(dst, p.body)
		dst = rawjson.AppendEscaped(dst, p.tail)
	}
	return append(dst, '"')
}

// Filling is what stands in one field of an outline.
type Filling struct {
	Piece Piece
	Value bool // it is a cleared JSON value, not text
}

// Null fills the field of an answer that the quarantined model did not give.
func Null() Filling { return Filling{Piece{head: "null"}, true} }

// Fill returns an outline as JSON, with a filling for each of its fields.
func Fill(o clearance.Outline, fillings []Filling) Piece {
	var out []byte
	done := 0
	for i, field := range o.Fields {
		out = append(out, o.Skeleton()[done:field.At]...)
		done = field.At
		if f := fillings[i]; f.Value {
			out = append(out, f.Piece.Bytes()...)
		} else {
			out = AppendJSON(out, f.Piece)
		}
	}
	return Piece{body: append(out, o.Skeleton()[done:]...)}
}
