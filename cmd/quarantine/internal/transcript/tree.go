package transcript

import (
	"bytes"
	"io"
	"iter"

	"github.com/go-json-experiment/json/jsontext"
)

// A tree indexes one JSON value, so that a single strict pass serves every look-up.
type tree struct {
	raw   []byte
	nodes []node // in document order
}

// A node's offsets are into raw.
type node struct {
	keyStart, keyEnd int32 // with the quotes
	start, end       int32
	next             int32 // the first node that is not inside this one
	escapedKey       bool
}

func newDecoder(r io.Reader) *jsontext.Decoder {
	// JavaScript runtimes write half a surrogate pair when they cut a string.
	// Duplicate names stay refused: two readers could see two different results.
	return jsontext.NewDecoder(r, jsontext.AllowInvalidUTF8(true))
}

// index reads the next value, and gives the input offset at which it starts.
func (t *tree) index(d *jsontext.Decoder) (int64, error) {
	t.nodes = t.nodes[:0]
	base := int64(-1)
	err := t.read(d, &base, node{}, true)
	return base, err
}

func (t *tree) read(d *jsontext.Decoder, base *int64, n node, descend bool) error {
	kind := jsontext.Kind(0)
	if descend {
		kind = d.PeekKind()
	}
	var err error
	size := 1
	if kind == '{' || kind == '[' {
		_, err = d.ReadToken()
	} else {
		var raw jsontext.Value
		raw, err = d.ReadValue()
		size = len(raw)
	}
	if err != nil {
		return err
	}
	start := d.InputOffset() - int64(size)
	if *base < 0 {
		*base = start
	}
	n.start = int32(start - *base)
	self := len(t.nodes)
	t.nodes = append(t.nodes, n)
	if kind == '{' || kind == '[' {
		for d.PeekKind() != kind+2 { // the closing bracket
			child := node{}
			inside := true
			if kind == '{' {
				key, err := d.ReadValue()
				if err != nil {
					return err
				}
				child.keyEnd = int32(d.InputOffset() - *base)
				child.keyStart = child.keyEnd - int32(len(key))
				inside = structural(key)
				if !inside && bytes.IndexByte(key, '\\') >= 0 {
					child.escapedKey, inside = true, true
				}
			}
			if err := t.read(d, base, child, inside); err != nil {
				return err
			}
		}
		if _, err := d.ReadToken(); err != nil {
			return err
		}
	}
	t.nodes[self].end = int32(d.InputOffset() - *base)
	t.nodes[self].next = int32(len(t.nodes))
	return nil
}

// structural lists the members that are looked into. Others are only validated.
func structural(key []byte) bool {
	switch string(key) {
	case `"messages"`, `"input"`, `"message"`, `"content"`, `"output"`, `"tool_calls"`, `"function_call"`,
		`"sources"`, `"attachment"`, `"data"`, `"resource"`, `"_meta"`, `"annotations"`:
		return true
	}
	return false
}

// A value is a node of a tree. The zero value is one that is absent.
type value struct {
	t *tree
	i int32
}

func (t *tree) root() value { return value{t: t} }

func (v value) exists() bool { return v.t != nil }

func (v value) raw() []byte {
	if v.t == nil {
		return nil
	}
	n := &v.t.nodes[v.i]
	return v.t.raw[n.start:n.end]
}

// kind is the value's first byte, and 'n' (null) if it is absent.
func (v value) kind() byte {
	if v.t == nil {
		return 'n'
	}
	return v.t.raw[v.t.nodes[v.i].start]
}

func (v value) isNull() bool { return v.kind() == 'n' }

// text is a string's content, and nil for any other value.
func (v value) text() []byte {
	if v.kind() != '"' {
		return nil
	}
	return unquote(v.raw())
}

func (v value) is(s string) bool { return string(v.text()) == s }

func unquote(quoted []byte) []byte {
	if bytes.IndexByte(quoted, '\\') < 0 {
		return quoted[1 : len(quoted)-1]
	}
	// The only error left is half a surrogate pair, which becomes U+FFFD.
	text, _ := jsontext.AppendUnquote(make([]byte, 0, len(quoted)), quoted)
	return text
}

func (v value) key() []byte {
	n := &v.t.nodes[v.i]
	if n.escapedKey {
		return unquote(v.t.raw[n.keyStart:n.keyEnd])
	}
	return v.t.raw[n.keyStart+1 : n.keyEnd-1]
}

// children are an object's members or an array's elements.
func (v value) children() iter.Seq[value] {
	return func(yield func(value) bool) {
		if v.t == nil {
			return
		}
		for i := v.i + 1; i < v.t.nodes[v.i].next; i = v.t.nodes[i].next {
			if !yield(value{v.t, i}) {
				return
			}
		}
	}
}

func (v value) isEmpty() bool { return v.t == nil || v.t.nodes[v.i].next == v.i+1 }

func (v value) get(key string) value {
	if v.kind() != '{' {
		return value{}
	}
	nodes := v.t.nodes
	for i := v.i + 1; i < nodes[v.i].next; i = nodes[i].next {
		if n := &nodes[i]; int(n.keyEnd-n.keyStart) == len(key)+2 || n.escapedKey {
			if member := (value{v.t, i}); string(member.key()) == key {
				return member
			}
		}
	}
	return value{}
}
