package normalize

import (
	"sync"
	"unicode/utf8"
	"unsafe"
)

// A scanner passes over text that certainly needs no mark, and leaves the rest
// to the editor. It is a table-driven automaton over bytes, because Go compiles
// each branch to a costly jump in Wasm and a table needs none.
type scanner struct {
	next [1 << 16]state // indexed by state + byte
	rows int
}

// A state is the offset of its row in the table.
type state uint16

// The states between characters. Those within a character follow them.
const (
	clean   state = iota << 8
	suspect       // the editor must check this text; no byte leads out of this state
	oneInvisible
	twoInvisibles
	afterBracket  // what may open a frame tag
	afterBracketU // that, and the first letter of the tag's name
	firstPartial
)

const blockSize = 16

var sharedScanner = sync.OnceValue(newScanner)

// nextSuspectRange returns the first range at or after in[i] that the editor must
// check. If there is none, both results are len(in).
func (s *scanner) nextSuspectRange(in []byte, i int) (from, to int) {
	from = i
	current := clean
	next := &s.next
	for ; i <= len(in)-blockSize; i += blockSize {
		block := unsafe.Add(unsafe.Pointer(unsafe.SliceData(in)), i)
		if current == clean {
			from = i
			if w := (*[2]uint64)(block); unusualBytes(w[0])|unusualBytes(w[1]) == 0 {
				continue
			}
		}
		b := (*[blockSize]byte)(block)
		current = next[next[next[next[current+state(b[0])]+state(b[1])]+state(b[2])]+state(b[3])]
		current = next[next[next[next[current+state(b[4])]+state(b[5])]+state(b[6])]+state(b[7])]
		current = next[next[next[next[current+state(b[8])]+state(b[9])]+state(b[10])]+state(b[11])]
		current = next[next[next[next[current+state(b[12])]+state(b[13])]+state(b[14])]+state(b[15])]
		if current == suspect {
			return from, i + blockSize
		}
	}
	for _, c := range in[i:] {
		current = next[current+state(c)]
	}
	if current == suspect || current >= firstPartial {
		return from, len(in)
	}
	return len(in), len(in)
}

// unusualBytes is zero if all eight bytes are white space or printable ASCII other than '<'.
func unusualBytes(w uint64) uint64 {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	// No sum carries unless a high bit is set in w, which decides the result anyway.
	printable := w + (0x80-' ')*ones
	space := (w + (0x80-'\t')*ones) &^ (w + (0x7F-'\r')*ones) & ((w ^ '\v'*ones) + 0x7F*ones)
	notBracket := (w ^ '<'*ones) + 0x7F*ones
	return (w | (w + ones) | ^((printable | space) & notBracket)) & highs
}

func newScanner() *scanner {
	s := &scanner{rows: int(firstPartial >> 8)}
	b := builder{s, map[[64]state]state{}}
	for i := range firstPartial {
		s.next[i] = suspect
	}
	for _, current := range []state{clean, oneInvisible, twoInvisibles, afterBracket, afterBracketU} {
		row := s.next[current:]
		for c := range rune(utf8.RuneSelf) {
			row[c] = stateAfter(current, c)
		}
		if current == afterBracket || current == afterBracketU {
			continue // any other character may be a look-alike
		}
		for c := rune(0xC2); c < 0xE0; c++ {
			row[c] = b.partial(current, c&0x1F<<6, 1, 0x80)
		}
		for c := rune(0xE0); c < 0xF0; c++ {
			row[c] = b.partial(current, c&0x0F<<12, 2, 0x800)
		}
		for c := rune(0xF0); c < 0xF5; c++ {
			row[c] = b.partial(current, c&0x07<<18, 3, 0x10000)
		}
	}
	return s
}

// stateAfter returns the state that the whole character r leads to.
func stateAfter(current state, r rune) state {
	class, _ := classOf(r)
	switch {
	case class == bracket:
		return afterBracket
	case class == invisible || class == selector:
		switch current {
		case clean:
			return oneInvisible
		case oneInvisible:
			return twoInvisibles
		}
		return suspect
	case class != plain:
		return suspect
	case current == afterBracket && (isSlash(r) || isFiller(r)):
		return afterBracket
	case current == afterBracket && fold(r) == rune(tagName[0]):
		return afterBracketU
	case current == afterBracketU && (fold(r) == rune(tagName[1]) || isFiller(r)):
		return suspect
	}
	return clean
}

// A builder adds the states within characters, sharing equal ones.
type builder struct {
	*scanner
	known map[[64]state]state
}

// partial returns the state that awaits the last n bytes of a character whose
// bits so far are lo. Below minRune, an encoding of this length is overlong.
func (b builder) partial(current state, lo rune, n int, minRune rune) state {
	if lo+1<<(6*n) <= minRune || !utf8.ValidRune(lo) {
		return suspect
	}
	if n == 0 {
		return stateAfter(current, lo)
	}
	var row [64]state
	step := rune(1) << (6 * (n - 1))
	sameUntil := rune(-1) // characters up to this one lead to the same state as the previous byte's
	for i := range row {
		first := lo + rune(i)*step
		if last := first + step - 1; last <= sameUntil && utf8.ValidRune(last) {
			row[i] = row[i-1]
			continue
		}
		row[i] = b.partial(current, first, n-1, minRune)
		if row[i] != suspect {
			_, sameUntil = classOf(first)
		}
	}
	if known, ok := b.known[row]; ok {
		return known
	}
	added := state(b.rows << 8)
	b.rows++
	b.known[row] = added
	for c := range state(256) {
		b.next[added+c] = suspect
	}
	copy(b.next[added+0x80:], row[:])
	return added
}
