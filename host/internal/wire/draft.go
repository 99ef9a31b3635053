// Package wire knows the shape of every MCP message. It rebuilds a server's
// message from an allow-list: numbers, booleans and words of the protocol are
// checked and copied, each piece of the server's own text becomes a Part for the
// host to judge, and everything else is left out. So a field that nobody thought
// of cannot reach the client.
package wire

import (
	"fmt"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

// MaxParts is the most pieces of content that one message may hold.
const MaxParts = 5000

// Options is what the shape of a message depends on.
type Options struct {
	Server      string
	Call        string
	ID          string        // of the request that it answers or belongs to, as JSON
	Modern      bool          // the client speaks 2026-07-28 or later
	Trusted     bool          // its content will be cleared, so links and data keep their form
	Structured  Structured    // what becomes of structuredContent
	OwnTools    []byte        // definitions to add to a tool listing, comma-separated
	PassMeta    []string      // _meta names that policy lets through
	PassMethod  bool          // policy lets this method through, though the host does not know it
	SampleTools bool          // a sampling request may offer tools, whose definitions no frame can hold
	Request     rawjson.Value // the params of the request that this answers
	Client      Declared
	ShowsText   bool                     // free text from this source would not be withheld
	StandIn     func(text []byte) string // what the client gets for a value that it must hand back and may not read
}

// Structured says what becomes of a tool result's structuredContent.
type Structured int

// The choices.
const (
	Move Structured = iota // into framed text, unless a text block holds the same
	Keep                   // it stays, for a program or because it is cleared
	Pipe                   // it is the input of the tool's pipeline
)

// Part is a piece of a server's own content, and the place for what replaces it.
type Part struct {
	Value rawjson.Value
	Form  clearance.Form
	Role  string // what it is, unless it is a text block
	Index int    // which block of the message it belongs to
	// Bare marks JSON that goes out with no frame, each string normalized,
	// because the client reads or echoes it.
	Bare    bool
	Piped   bool              // a tool's pipeline takes it
	Listing clearance.Listing // which definitions it holds, if any

	// Pieces is what the model gets in its place. Notice marks those that are
	// the host's words about it, and come after Pieces.
	Pieces []framing.Piece
	Notice []framing.Piece

	shown  rawjson.Value // a bare part, normalized; or media, as it came
	served [][]byte
}

// Show lets a bare part or media through, if r releases it to context.
func (p *Part) Show(r clearance.Ruling, context string) bool {
	text, ok := r.TextFor(context)
	switch {
	case !ok:
	case !p.Bare, string(text.Bytes()) == string(p.Value.Raw()):
		p.shown = p.Value
	default:
		p.shown, _ = rawjson.Parse(text.Bytes())
	}
	return p.shown.Exists()
}

func (p *Part) all() []framing.Piece {
	if len(p.Notice) == 0 {
		return p.Pieces
	}
	return append(p.Pieces[:len(p.Pieces):len(p.Pieces)], p.Notice...)
}

// Draft is a server's message, waiting for its parts to be judged.
type Draft struct {
	Options
	Parts []*Part
	// ToolResult, IsError and Moved say that it is a tool's result, that the tool
	// failed, and that its structuredContent is not passed on as such.
	ToolResult, IsError, Moved bool
	// Task and State are set when the call is not over, to the id of its task or
	// to the state that a retry will carry.
	Task  string
	State *string
	// Extra is the host's own words, to follow a tool result's content.
	Extra []framing.Piece
	// Verdict is the host's _meta for a tool result that is inside a task.
	Verdict []rawjson.Member
	// Omitted tells a person of something that was left out, which the server counts on.
	Omitted string

	err   error
	block int
	body  emit
	meta  emit
	void  *Part // if this is withheld, the whole message is

	questionBytes int // that count as meant for a person
	keyBytes      int // in the keys of its inputRequests

	introduces bool // it is where the server says who it is
	unprompted bool // it is the server's own request or notification
	probe      bool // it turns down a request that only asked what the server supports
}

// An emit appends JSON, or nothing if there is none to give. In an array it may
// append several elements.
type emit func(dst []byte) []byte

// A shape checks a value and returns how to write it, or nil if it does not fit.
type shape func(d *Draft, v rawjson.Value) emit

func (d *Draft) add(p *Part) *Part {
	if len(d.Parts) == MaxParts {
		d.refuse("it has more than %d pieces of content", MaxParts)
		return p
	}
	p.Index = d.block
	d.Parts = append(d.Parts, p)
	return p
}

func (d *Draft) refuse(format string, args ...any) {
	if d.err == nil {
		d.err = fmt.Errorf(format, args...)
	}
}

func (d *Draft) read(s shape, v rawjson.Value, what string) (*Draft, error) {
	if d.body = s(d, v); d.body == nil {
		d.refuse("it is not a well-formed %s", what)
	}
	d.meta = metaShape(d, v.Get("_meta"))
	return d, d.err
}

// Void reports whether the message has nothing left to say, now that its text is withheld.
func (d *Draft) Void() bool { return d.void != nil && !d.void.shown.Exists() }

// Size is about how many bytes Append will need.
func (d *Draft) Size() int {
	n := 1024
	for _, p := range d.Parts {
		if len(p.Pieces) == 1 && p.Pieces[0].Len() < len(p.Value.Raw())/2 && !p.shown.Exists() {
			n += p.Pieces[0].Len() * 5 / 4
		} else if len(p.Pieces) > 0 || p.shown.Exists() {
			n += len(p.Value.Raw()) + 256
		}
	}
	return n
}

// Append appends the message's body, as judged, with the host's own _meta members.
func (d *Draft) Append(dst []byte, meta ...rawjson.Member) []byte {
	dst = d.body(dst)
	bare := len(dst) - 1
	dst = append(rawjson.AppendName(dst[:bare], "_meta"), '{')
	empty := len(dst)
	if d.meta != nil {
		dst = d.meta(dst[:empty-1])
		dst = dst[:len(dst)-1]
	}
	for _, m := range meta {
		dst = append(rawjson.AppendName(dst, m.Name), m.Value...)
	}
	if len(dst) == empty {
		return append(dst[:bare], '}')
	}
	return append(dst, "}}"...)
}
