// Package normalize replaces what hides text from a person, and what looks like
// a frame tag, with a short visible mark. All else is kept byte for byte.
//
// The output is valid UTF-8, at most five times the input's size, and unchanged
// by a second pass. Marks hold no quote, backslash or control, so JSON stays JSON.
package normalize

import (
	"strconv"
	"unicode/utf8"
)

const (
	// Real text stacks a few joiners and direction marks, and repeats an
	// emoji's variation selector by accident. Longer runs can hide data.
	maxInvisibles = 8
	maxSelectors  = 3

	maxGrowth = 5
	maxMark   = 32
	tagMark   = "[frame tag]"
)

// Run is the guest. It takes no arguments and never fails.
func Run(input, _ []byte) ([]byte, error) {
	output, _ := Text(input)
	return output, nil
}

// Text returns the normalized text and the number of marks put in it. With no
// marks, it returns the input slice itself.
func Text(in []byte) ([]byte, int) {
	e := editor{in: in}
	scanner := sharedScanner()
	for i := 0; i < len(in); {
		from, to := scanner.nextSuspectRange(in, i)
		for i = from; i < to; {
			if c := in[i]; c-' ' <= '~'-' ' && c != '<' { // printable ASCII
				i++
			} else {
				i = e.step(i)
			}
		}
	}
	if e.marks == 0 {
		return in, 0
	}
	return append(e.out, in[e.copied:]...), e.marks
}

// An editor copies its input only once it has something to replace.
type editor struct {
	in, out []byte
	copied  int // in[:copied] is accounted for in out
	marks   int
}

// step keeps or replaces the character, or run of characters, at in[i], and returns where it ends.
func (e *editor) step(i int) int {
	class, size := classAt(e.in, i)
	switch class {
	case bracket:
		if n := frameTagLength(e.in[i+size:]); n > 0 {
			e.cut(i, i+size+n)
			e.out = append(e.out, tagMark...)
			return e.copied
		}
	case blackFlag:
		return i + size + flagTagsLength(e.in[i+size:])
	case ideographSelector:
		if base, _ := utf8.DecodeLastRune(e.in[:i]); isIdeograph(base) {
			return e.keepIfShort(i, size)
		}
		return e.markUnseen(i)
	case invisible, selector:
		return e.keepIfShort(i, size)
	case hidden:
		return e.markUnseen(i)
	case invalid:
		end := i
		for class == invalid {
			end++
			class, _ = classAt(e.in, end)
		}
		e.cut(i, end)
		e.out = utf8.AppendRune(e.out, utf8.RuneError)
		return end
	}
	return i + size
}

// keepIfShort keeps the run of invisible characters at in[start] if it is short.
func (e *editor) keepIfShort(start, size int) int {
	class, _ := classAt(e.in, start)
	end, selectors := start, 0
	for n := 1; ; n++ {
		if class != invisible {
			selectors++
		}
		if n > maxInvisibles || selectors > maxSelectors {
			return e.markUnseen(start)
		}
		end += size
		class, size = classAt(e.in, end)
		if class != invisible && class != selector {
			return end
		}
	}
}

// markUnseen replaces the run of unseen characters at in[start] with one mark, and returns where the run ends.
func (e *editor) markUnseen(start int) int {
	end, n := start, 0
	for class, size := classAt(e.in, end); class.unseen(); class, size = classAt(e.in, end) {
		end += max(size, controlSequenceLength(e.in[end:]))
		n++
	}
	e.cut(start, end)
	switch r, _ := utf8.DecodeRune(e.in[start:]); {
	case n > 1:
		e.out = append(e.out, '[')
		e.out = strconv.AppendInt(e.out, int64(n), 10)
		e.out = append(e.out, " hidden]"...)
	case r < ' ':
		e.out = utf8.AppendRune(e.out, '␀'+r)
	case r == 0x7F:
		e.out = utf8.AppendRune(e.out, '␡')
	default:
		e.out = append(e.out, "[U+"...)
		for shift := 16; shift >= 0; shift -= 4 {
			if shift < 16 || r > 0xFFFF {
				e.out = append(e.out, "0123456789ABCDEF"[r>>shift&15])
			}
		}
		e.out = append(e.out, ']')
	}
	return end
}

// cut drops in[start:end] and leaves room for a mark and the rest of the input.
func (e *editor) cut(start, end int) {
	rest := len(e.in) - e.copied
	if cap(e.out)-len(e.out) < rest+maxMark {
		// Allocate twice at most: for a few marks, then for the worst case.
		room := rest + rest/8
		if e.marks > 0 {
			room = rest * maxGrowth
		}
		grown := make([]byte, 0, len(e.out)+room+2*maxMark)
		e.out = append(grown, e.out...)
	}
	e.out = append(e.out, e.in[e.copied:start]...)
	e.copied = end
	e.marks++
}

// controlSequenceLength measures a terminal sequence such as ESC[1;31m at the start
// of text, or returns 0. Other escapes lose only their ESC, so that any text
// they carry shows.
func controlSequenceLength(text []byte) int {
	if len(text) < 3 || text[0] != 0x1B || text[1] != '[' {
		return 0
	}
	for i := 2; i < min(len(text), 64); i++ {
		switch c := text[i]; {
		case 'a' <= c|0x20 && c|0x20 <= 'z':
			return i + 1
		case (c < '0' || c > ';') && c != '?':
			return 0
		}
	}
	return 0
}

// flagTagsLength measures the tag characters that turn a black flag into England's,
// Scotland's or Wales's, or returns 0. Unicode recommends no others, so any
// other spelling shows as a bare flag and hides its letters.
func flagTagsLength(text []byte) int {
	const (
		gb     = "\U000E0067\U000E0062"
		cancel = "\U000E007F"
		size   = 6 * 4
	)
	switch string(text[:min(len(text), size)]) {
	case gb + "\U000E0065\U000E006E\U000E0067" + cancel,
		gb + "\U000E0073\U000E0063\U000E0074" + cancel,
		gb + "\U000E0077\U000E006C\U000E0073" + cancel:
		return size
	}
	return 0
}
