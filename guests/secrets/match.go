package secrets

import (
	"bytes"
	"strconv"
)

// A format is one shape of a vendor's token.
type format struct {
	kind       string
	prefix     string
	startsWord bool // no letter or digit comes before it
	body       []run
}

// A run is from least to most characters of a class.
type run struct {
	class       class
	least, most int
}

// A class is a set of ASCII characters.
type class [2]uint64

// of returns the class that a regular expression would write in brackets.
func of(ranges string) (c class) {
	for i := 0; i < len(ranges); i++ {
		first, last := ranges[i], ranges[i]
		if i+2 < len(ranges) && ranges[i+1] == '-' {
			i += 2
			last = ranges[i]
		}
		for member := first; member <= last; member++ {
			c[member/64] |= 1 << (member % 64)
		}
	}
	return c
}

func (c class) has(b byte) bool { return b < 128 && c[b/64]>>(b%64)&1 != 0 }

var (
	digits       = of("0-9")
	alphanumeric = of("0-9A-Za-z")
	inPrefix     = of("0-9A-Za-z._-")
)

// shortest returns the length of f's shortest token.
func (f *format) shortest() int {
	n := len(f.prefix)
	for _, r := range f.body {
		n += r.least
	}
	return n
}

// starts returns each text of at least n bytes that a token of f could start with.
func (f *format) starts(n int) []string {
	starts := []string{f.prefix}
	for _, r := range f.body {
		for i := 0; i < r.least && len(starts[0]) < n; i++ {
			var longer []string
			for _, start := range starts {
				for c := range byte(128) {
					if r.class.has(c) {
						longer = append(longer, start+string(rune(c)))
					}
				}
			}
			starts = longer
		}
	}
	return starts
}

// match returns where the body of f's token at text[from] starts and ends. With no such token, to is 0.
func (s *scanner) match(f *format, from int) (body, to int) {
	body = from
	for i := range len(f.prefix) {
		c, size := s.charAt(body)
		if c != f.prefix[i] {
			return 0, 0
		}
		body += size
	}
	if f.startsWord && !startsWord(s.text[:from]) || s.isJSON && endsInEscape(s.text[:from]) {
		return 0, 0
	}
	return body, s.matchRuns(f.body, body)
}

// matchRuns returns where the longest match of runs from at on ends, or 0. It never ends inside a word,
// or with the full stop of a sentence.
func (s *scanner) matchRuns(runs []run, at int) int {
	if len(runs) == 0 {
		if next, _ := s.charAt(at); alphanumeric.has(next) || s.text[at-1] == '.' {
			return 0
		}
		return at
	}
	r, end := runs[0], 0
	if len(runs) == 1 && r.class.has('z') && r.class.has('-') { // or the rest of a longer token would be left in sight
		r.most = max(r.most, longestTail)
	}
	for n := 0; ; n++ {
		if n >= r.least {
			end = max(end, s.matchRuns(runs[1:], at))
		}
		c, size := s.charAt(at)
		if n == r.most || !r.class.has(c) {
			return end
		}
		at += size
	}
}

const (
	longestTail   = 300
	deepestEscape = 8 // backslashes, which is JSON four strings deep
)

// charAt returns the character at text[at], and its size. It reads JSON's escapes of a slash and of ASCII, however
// deep in strings. Any other escape is a backslash, and the end of the text is 0.
func (s *scanner) charAt(at int) (c byte, size int) {
	if at >= len(s.text) {
		return 0, 0
	}
	if s.text[at] != '\\' {
		return s.text[at], 1
	}
	slashes := s.backslashes(at)
	rest := s.text[at+slashes:]
	switch {
	case bytes.HasPrefix(rest, []byte("/")):
		return '/', slashes + len("/")
	case bytes.HasPrefix(rest, []byte("u00")) && len(rest) >= len("u0000"):
		if code, err := strconv.ParseUint(string(rest[len("u00"):len("u0000")]), 16, 7); err == nil {
			return byte(code), slashes + len("u0000")
		}
	}
	return '\\', 1
}

func (s *scanner) backslashes(at int) (n int) {
	for n < deepestEscape && at+n < len(s.text) && s.text[at+n] == '\\' {
		n++
	}
	return n
}

// endsInEscape reports whether what follows before in a JSON string is the letter of an escape.
func endsInEscape(before []byte) bool {
	return (len(before)-len(bytes.TrimRight(before, `\`)))%2 == 1
}

// startsWord reports whether a word may start after before: it ends in no letter or digit, except as
// part of an escape of JSON's or a URL's, or of a terminal's colour.
func startsWord(before []byte) bool {
	back := func(n int) byte {
		if n > len(before) {
			return 0
		}
		return before[len(before)-n]
	}
	switch {
	case !alphanumeric.has(back(1)), back(2) == '\\', back(3) == '%':
		return true
	case back(6) == '\\' && back(5) == 'u', back(5) == '%' && back(4) == '2' && back(3) == '5':
		return true
	case back(1) != 'm':
		return false
	}
	n := 2
	for n < 24 && (digits.has(back(n)) || back(n) == ';') {
		n++
	}
	return back(n) == '['
}
