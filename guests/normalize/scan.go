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
	ground state = iota << 8
	alarm
	oneInvisible
	twoInvisibles
	afterBracket
	afterBracketU
	firstPartial
)

const blockSize = 16

var theScanner = sync.OnceValue(newScanner)

// suspect returns the first stretch at or after in[i] that the editor must
// judge. It is empty, and at the end, if there is none.
func (s *scanner) suspect(in []byte, i int) (from, to int) {
	from = i
	at := ground
	next := &s.next
	for ; i <= len(in)-blockSize; i += blockSize {
		block := unsafe.Add(unsafe.Pointer(unsafe.SliceData(in)), i)
		if at == ground {
			from = i
			if w := (*[2]uint64)(block); unusual(w[0])|unusual(w[1]) == 0 {
				continue
			}
		}
		b := (*[blockSize]byte)(block)
		at = next[next[next[next[at+state(b[0])]+state(b[1])]+state(b[2])]+state(b[3])]
		at = next[next[next[next[at+state(b[4])]+state(b[5])]+state(b[6])]+state(b[7])]
		at = next[next[next[next[at+state(b[8])]+state(b[9])]+state(b[10])]+state(b[11])]
		at = next[next[next[next[at+state(b[12])]+state(b[13])]+state(b[14])]+state(b[15])]
		if at == alarm {
			return from, i + blockSize
		}
	}
	for _, c := range in[i:] {
		at = next[at+state(c)]
	}
	if at == alarm || at >= firstPartial {
		return from, len(in)
	}
	return len(in), len(in)
}

// unusual is zero if all eight bytes are white space or printable ASCII other than '<'.
func unusual(w uint64) uint64 {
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
		s.next[i] = alarm
	}
	for _, at := range []state{ground, oneInvisible, twoInvisibles, afterBracket, afterBracketU} {
		row := s.next[at:]
		for c := range rune(utf8.RuneSelf) {
			row[c] = after(at, c)
		}
		if at == afterBracket || at == afterBracketU {
			continue // any other character may be a look-alike
		}
		for c := rune(0xC2); c < 0xE0; c++ {
			row[c] = b.partial(at, c&0x1F<<6, 1, 0x80)
		}
		for c := rune(0xE0); c < 0xF0; c++ {
			row[c] = b.partial(at, c&0x0F<<12, 2, 0x800)
		}
		for c := rune(0xF0); c < 0xF5; c++ {
			row[c] = b.partial(at, c&0x07<<18, 3, 0x10000)
		}
	}
	return s
}

// after is the state that the whole character r leads to.
func after(at state, r rune) state {
	class, _ := classOf(r)
	switch {
	case class == bracket:
		return afterBracket
	case class == invisible || class == selector:
		switch at {
		case ground:
			return oneInvisible
		case oneInvisible:
			return twoInvisibles
		}
		return alarm
	case class != plain:
		return alarm
	case at == afterBracket && (isSlash(r) || isFiller(r)):
		return afterBracket
	case at == afterBracket && fold(r) == rune(tagName[0]):
		return afterBracketU
	case at == afterBracketU && (fold(r) == rune(tagName[1]) || isFiller(r)):
		return alarm
	}
	return ground
}

// A builder adds the states within characters, sharing equal ones.
type builder struct {
	*scanner
	known map[[64]state]state
}

// partial returns the state that awaits the last n bytes of a character whose
// bits so far are lo. Below least, an encoding of this length is overlong.
func (b builder) partial(at state, lo rune, n int, least rune) state {
	if lo+1<<(6*n) <= least || !utf8.ValidRune(lo) {
		return alarm
	}
	if n == 0 {
		return after(at, lo)
	}
	var row [64]state
	step := rune(1) << (6 * (n - 1))
	same := rune(-1) // characters up to here go where the previous byte's went
	for i := range row {
		first := lo + rune(i)*step
		if last := first + step - 1; last <= same && utf8.ValidRune(last) {
			row[i] = row[i-1]
		} else if row[i] = b.partial(at, first, n-1, least); row[i] != alarm {
			_, same = classOf(first)
		}
	}
	if known, ok := b.known[row]; ok {
		return known
	}
	added := state(b.rows << 8)
	b.rows++
	b.known[row] = added
	for c := range state(256) {
		b.next[added+c] = alarm
	}
	copy(b.next[added+0x80:], row[:])
	return added
}
