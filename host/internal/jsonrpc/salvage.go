package jsonrpc

import (
	"bytes"
)

// maxID bounds an id that is picked out of a message that cannot be parsed.
const maxID = 1024

// Salvage returns the raw top-level id of a broken message, or "" if none can be
// made out, and whether it names a method, which makes the id the sender's own.
func Salvage(data []byte) (id string, request bool) {
	var s Scanner
	s.Scan(data)
	if s.ID == "" && (!s.done || len(bytes.TrimSpace(data[s.stop+1:])) > 0) {
		return trailingID(data), s.HasMethod
	}
	return s.ID, s.HasMethod
}

// SalvageID gives the envelope of a broken message the id that [Salvage] finds in it, if any.
func (e *Envelope) SalvageID(data []byte) {
	id, request := Salvage(data)
	if id == "" {
		return
	}
	e.ID = View([]byte(id))
	if request && !e.Method.Exists() {
		e.Method = View([]byte(`""`))
	}
}

// LooksLikeMCP tells a damaged message from a line of a log, such as an object as Node or Python prints it.
func LooksLikeMCP(line []byte) bool {
	compact := len(line) > 1 && line[0] == '{' && line[1] != ' ' && line[1] != '\''
	return compact || bytes.Contains(line, []byte(`"jsonrpc"`))
}

// trailingID finds the id of a message that ends in `"jsonrpc":"2.0","id":7}`,
// for when a stray quote or brace has hidden the structure before it.
func trailingID(data []byte) string {
	i := bytes.LastIndex(data, []byte(`"jsonrpc"`))
	if i < 0 {
		return ""
	}
	s := Scanner{depth: 1}
	s.Scan(data[i:])
	if !s.done {
		return ""
	}
	return s.ID
}

// Scanner picks the id out of the first JSON object in a stream of bytes, in
// constant memory and without requiring valid JSON.
type Scanner struct {
	ID        string // as JSON
	HasMethod bool
	done      bool // the object has ended
	stop      int  // where, in the last write

	depth             int
	inString, escaped bool
	wantID            bool   // token is the value of "id"
	token             []byte // the top-level key or value being read
}

// Scan reads the next part of the stream.
func (s *Scanner) Scan(p []byte) {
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
			s.HasMethod = s.HasMethod || string(s.token) == `"method"`
			s.token = s.token[:0]
		case c > ' ':
			s.inString = c == '"'
			s.keep(c)
		}
	}
}

func (s *Scanner) keep(c byte) {
	if s.depth == 1 && len(s.token) <= maxID {
		s.token = append(s.token, c)
	}
}

// endValue takes an id only once it is complete: a cut-off 12 is not request 1.
func (s *Scanner) endValue() {
	if s.wantID && s.ID == "" && len(s.token) <= maxID {
		s.ID = UsableID(string(s.token))
	}
	s.wantID, s.token = false, s.token[:0]
}
