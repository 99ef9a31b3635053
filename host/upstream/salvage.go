package upstream

import (
	"bytes"
	"unicode/utf8"

	"github.com/tidwall/gjson"
)

// maxID bounds an id that is picked out of a message that cannot be parsed.
const maxID = 1024

// Salvage returns the raw top-level id of a broken message, or "" if none can be
// made out, and whether it names a method, which makes the id the sender's own.
func Salvage(data []byte) (id string, request bool) {
	var s idScanner
	s.write(data)
	if s.id == "" && (!s.done || len(bytes.TrimSpace(data[s.stop+1:])) > 0) {
		return trailingID(data), s.method
	}
	return s.id, s.method
}

// LooksLikeMCP tells a damaged message from a line of a log, such as an object as Node or Python prints it.
func LooksLikeMCP(line []byte) bool {
	return bytes.Contains(line, []byte(`"jsonrpc"`)) || len(line) > 1 && line[0] == '{' && line[1] != ' ' && line[1] != '\''
}

// trailingID finds the id of a message that ends in `"jsonrpc":"2.0","id":7}`,
// for when a stray quote or brace has hidden the structure before it.
func trailingID(data []byte) string {
	i := bytes.LastIndex(data, []byte(`"jsonrpc"`))
	if i < 0 {
		return ""
	}
	s := idScanner{depth: 1}
	s.write(data[i:])
	if !s.done {
		return ""
	}
	return s.id
}

// idScanner picks the id out of the first JSON object in a stream of bytes, in
// constant memory and without requiring valid JSON.
type idScanner struct {
	id     string
	method bool
	done   bool // the object has ended
	stop   int  // where, in the last write

	depth             int
	inString, escaped bool
	wantID            bool   // token is the value of "id"
	token             []byte // the top-level key or value being read
}

func (s *idScanner) write(p []byte) {
	for i := 0; i < len(p) && !s.done; i++ {
		c := p[i]
		switch {
		case s.inString:
			s.inString = s.escaped || c != '"'
			s.escaped = !s.escaped && c == '\\'
			s.keep(c)
		case c == '{':
			s.depth++
		case s.depth == 0:
		case c == '[':
			s.depth++
		case s.depth > 1 && (c == '}' || c == ']'):
			s.depth--
		case s.depth == 1 && (c == ',' || c == '}'):
			s.endValue()
			s.done, s.stop = c == '}', i
		case s.depth == 1 && c == ':':
			s.wantID = string(s.token) == `"id"`
			s.method = s.method || string(s.token) == `"method"`
			s.token = s.token[:0]
		case c > ' ':
			s.inString = c == '"'
			s.keep(c)
		}
	}
}

func (s *idScanner) keep(c byte) {
	if s.depth == 1 && len(s.token) <= maxID {
		s.token = append(s.token, c)
	}
}

// endValue takes an id only once it is complete: a cut-off 12 is not request 1.
func (s *idScanner) endValue() {
	if s.wantID && s.id == "" && len(s.token) <= maxID && utf8.Valid(s.token) && gjson.ValidBytes(s.token) {
		if v := gjson.ParseBytes(s.token); v.Type == gjson.String || v.Type == gjson.Number {
			s.id = v.Raw
		}
	}
	s.wantID, s.token = false, s.token[:0]
}

func (s *idScanner) tooLarge() Message {
	return Message{For: s.id, Fault: ErrTooLarge, Request: s.method}
}

func tooLarge(data []byte) Message {
	var s idScanner
	s.write(data)
	return s.tooLarge()
}
