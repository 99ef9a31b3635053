package wire

import (
	"bytes"
	"crypto/ed25519"
	"slices"
	"strconv"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// Fill is what takes the place of one part.
type Fill struct {
	Pieces  []framing.Piece  // what the model gets of its text
	Notices []framing.Piece  // the host's words about it, which follow
	Ruling  clearance.Ruling // on a bare part or media, which no piece can hold
	Served  clearance.Served // in the place of definitions
}

func (f Fill) all() []framing.Piece { return slices.Concat(f.Pieces, f.Notices) }

// Filling is all that the host puts into a draft, for one context.
type Filling struct {
	Context string
	Parts   []Fill          // by their slots
	Notices []framing.Piece // that follow a tool result's content
	IsError bool            // the host marks a tool result as failed
	// Schemas lets tools be listed with their outputSchema. Clients reject a
	// result that was promised one and has no structuredContent.
	Schemas   bool
	Clearance *Clearance // for a tool result's _meta
}

// Clearance is the host's word on a tool result, for a program.
type Clearance struct {
	Call    string
	Verdict clearance.Verdict
	Taint   clearance.Taint
	Private bool
	// Approval is what a call that was held waits for, or was denied by.
	Approval string
}

// An emit writes JSON, or nothing if there is none to give. In an array it may write several elements.
type emit func(w *writer)

// A writer encodes one draft with one filling.
type writer struct {
	Filling
	draft *Draft
	dst   []byte
}

func (w *writer) write(json string) { w.dst = append(w.dst, json...) }

func (w *writer) copy(json []byte) { w.dst = append(w.dst, json...) }

func (w *writer) comma() {
	if w.dst[len(w.dst)-1] != ',' { // an element that writes several may follow one
		w.dst = rawjson.AppendComma(w.dst)
	}
}

func (w *writer) string(pieces ...framing.Piece) { w.dst = framing.AppendJSON(w.dst, pieces...) }

// member adds a member to the object that is open, unless e has nothing to say.
func (w *writer) member(name string, e emit) {
	start := len(w.dst)
	w.dst = rawjson.AppendName(w.dst, name)
	w.keepIfAny(start, e)
}

// element adds elements to the array that is open, unless e has nothing to say.
func (w *writer) element(e emit) {
	start := len(w.dst)
	w.comma()
	w.keepIfAny(start, e)
}

func (w *writer) keepIfAny(start int, e emit) {
	if !w.try(e) {
		w.dst = w.dst[:start]
	}
}

// try runs e, and reports whether it wrote anything.
func (w *writer) try(e emit) bool {
	before := len(w.dst)
	if e != nil {
		e(w)
	}
	return len(w.dst) > before
}

// fill returns nothing for a part that was dropped from the draft.
func (w *writer) fill(p *Part) Fill {
	if p == nil || p.Slot >= len(w.draft.parts) || w.draft.parts[p.Slot] != p {
		return Fill{}
	}
	return w.Parts[p.Slot]
}

// shown returns a bare part normalized, or media as it came, if its ruling releases it.
func (w *writer) shown(p *Part) rawjson.Value { return shown(*p, w.fill(p).Ruling, w.Context) }

func shown(p Part, r clearance.Ruling, context string) rawjson.Value {
	text, ok := r.TextFor(context, p.Form)
	switch {
	case !ok:
		return rawjson.Value{}
	case p.Bare && bytes.Equal(text.Bytes(), p.Value.Raw()), !p.Bare && bytes.Equal(text.Bytes(), p.Value.Text()):
		return p.Value
	}
	normalized, _ := rawjson.Parse(text.Bytes())
	return normalized
}

// Void reports whether the message has nothing left to say, now that its text is withheld.
func (d *Draft) Void(f Filling) bool {
	w := writer{Filling: f, draft: d}
	return d.void != nil && !w.shown(d.void).Exists()
}

// size is about how many bytes the message needs.
func (d *Draft) size(f Filling) int {
	n := 1024
	for i, fill := range f.Parts {
		text := 0
		for _, piece := range fill.Pieces {
			text += piece.Len() + 64
		}
		escaped := 0 // the size that it came in is a good guess, unless much of it is left out
		if i < len(d.parts) {
			escaped = len(d.parts[i].Value.Raw()) + 256
		}
		if fill.Ruling.Verdict() != clearance.Quarantined || escaped/2 < text && text < escaped {
			n += escaped
		} else {
			n += text + text/4
		}
	}
	return n
}

// Body returns the result or the params alone.
func (d *Draft) Body(f Filling) []byte {
	w := writer{Filling: f, draft: d, dst: make([]byte, 0, d.size(f))}
	w.body(nil)
	return w.dst
}

// Message returns the whole message.
func (d *Draft) Message(f Filling) []byte { return d.message(f, nil) }

// LabelledMessage returns the whole message, with a label that answers another host's challenge.
func (d *Draft) LabelledMessage(
	f Filling, label clearance.Label, key ed25519.PrivateKey, challenge clearance.Challenge,
) ([]byte, error) {
	if d.member != "result" {
		return d.Message(f), nil
	}
	result, err := rawjson.Parse(d.Body(f))
	if err != nil {
		return nil, err
	}
	signed, err := label.Sign(key, challenge, result)
	if err != nil {
		return nil, err
	}
	return d.message(f, literal(string(signed))), nil
}

func (d *Draft) message(f Filling, label emit) []byte {
	w := writer{Filling: f, draft: d}
	w.dst = jsonrpc.Begin(make([]byte, 0, d.size(f)), d.id, d.method, d.member)
	w.body(label)
	w.write("}")
	return w.dst
}

func (w *writer) body(label emit) {
	w.draft.body(w)
	w.reopen()
	w.member("_meta", func(w *writer) {
		start := len(w.dst)
		if w.try(w.draft.meta) {
			w.reopen()
		} else {
			w.write("{")
		}
		if w.draft.method == "" {
			w.clearance()
		}
		w.member(MetaLabel, label)
		w.write("}")
		if len(w.dst)-start == len("{}") {
			w.dst = w.dst[:start]
		}
	})
	w.write("}")
}

// reopen lets members be added to the object that was just closed.
func (w *writer) reopen() { w.dst = w.dst[:len(w.dst)-1] }

// clearance adds the host's members to the _meta that is open.
func (w *writer) clearance() {
	c := w.Clearance
	if c == nil {
		return
	}
	w.member(MetaClearance, func(w *writer) {
		w.write("{")
		w.member("call", quoted(c.Call))
		w.member("verdict", quoted(string(c.Verdict)))
		w.member("taint", quoted(string(c.Taint)))
		w.member("context", quoted(clearance.OwnName(w.Context)))
		if c.Approval != "" {
			w.member("approval", quoted(c.Approval))
		}
		w.write("}")
	})
	trust := `{"untrusted":` + strconv.FormatBool(c.Taint != clearance.Trusted)
	if c.Private {
		trust += `,"sensitive":true`
	}
	w.member(MetaTrust, literal(trust+"}"))
}
