package jq

import (
	"encoding/json"
	"slices"
	"strconv"
	"strings"
	"unicode/utf8"

	"github.com/itchyny/gojq"
)

// An encoder writes what gojq.Marshal does, without its allocation for every
// object. It leaves escapes and computed numbers to gojq.
type encoder struct {
	out     []byte
	members []member // of every open object
}

type member struct {
	name  string
	value any
}

func (e *encoder) value(value any) {
	switch v := value.(type) {
	case nil:
		e.out = append(e.out, "null"...)
	case bool:
		e.out = strconv.AppendBool(e.out, v)
	case json.Number:
		e.out = append(e.out, v...)
	case string:
		e.string(v)
	case []any:
		e.out = append(e.out, '[')
		for i, item := range v {
			if i > 0 {
				e.out = append(e.out, ',')
			}
			e.value(item)
		}
		e.out = append(e.out, ']')
	case map[string]any:
		e.object(v)
	default:
		e.marshal(v)
	}
}

func (e *encoder) object(object map[string]any) {
	first := len(e.members)
	for name, value := range object {
		e.members = append(e.members, member{name, value})
	}
	members := e.members[first:]
	slices.SortFunc(members, func(a, b member) int { return strings.Compare(a.name, b.name) })
	e.out = append(e.out, '{')
	for i, m := range members {
		if i > 0 {
			e.out = append(e.out, ',')
		}
		e.string(m.name)
		e.out = append(e.out, ':')
		e.value(m.value)
	}
	e.out = append(e.out, '}')
	e.members = e.members[:first]
}

func (e *encoder) string(s string) {
	var bits byte // every byte ORed together, to tell whether s is all ASCII
	for i := range len(s) {
		c := s[i]
		if c < ' ' || c == '"' || c == '\\' || c == 0x7F {
			e.marshal(s)
			return
		}
		bits |= c
	}
	if bits >= utf8.RuneSelf && !utf8.ValidString(s) {
		e.marshal(s)
		return
	}
	e.out = append(e.out, '"')
	e.out = append(e.out, s...)
	e.out = append(e.out, '"')
}

func (e *encoder) marshal(value any) {
	encoded, _ := gojq.Marshal(value) // it has no way to fail
	e.out = append(e.out, encoded...)
}
