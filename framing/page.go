package framing

import (
	"bytes"
	"unicode"
	"unicode/utf8"
)

// FrameCost is about what a frame's two lines add to a block.
const FrameCost = 160

// A Cut is bytes From to To of one of the texts that were paginated.
type Cut struct{ Text, From, To int }

// Paginate splits texts, in order, into pages of at most limit bytes and one
// frame. A limit of 0 gives one page.
func Paginate(texts [][]byte, limit int) [][]Cut {
	pages := [][]Cut{nil}
	room := limit + FrameCost
	for i, text := range texts {
		for from := 0; ; {
			last := &pages[len(pages)-1]
			room -= FrameCost
			if limit == 0 || len(text)-from <= room {
				*last = append(*last, Cut{i, from, len(text)})
				room -= len(text) - from
				break
			}
			if len(*last) == 0 || room > limit/4 { // a sliver is not worth a frame
				to := from + boundary(text[from:], room)
				*last = append(*last, Cut{i, from, to})
				from = to
			}
			pages = append(pages, nil)
			room = limit + FrameCost
		}
	}
	return pages
}

// boundary returns where to cut text, at most at limit: after a line if one ends
// near, and never inside a character, a CRLF or an emoji sequence.
func boundary(text []byte, limit int) int {
	if line := bytes.LastIndexByte(text[:limit], '\n'); line >= limit*3/4 {
		return line + 1
	}
	for back := 1; back < utf8.UTFMax && limit > 1 && !utf8.RuneStart(text[limit]); back++ {
		limit--
	}
	for at := limit; at > limit/2; {
		next, _ := utf8.DecodeRune(text[at:])
		before, size := utf8.DecodeLastRune(text[:at])
		switch {
		case unicode.In(next, unicode.M, unicode.Cf), unicode.Is(unicode.Cf, before) && before != endOfFlag:
		case before == '\r' && next == '\n':
		case '\U0001F3FB' <= next && next <= '\U0001F3FF': // a skin tone
		case isFlagHalf(next) && endsInFlagHalf(text[:at]):
		default:
			return at
		}
		at -= size
	}
	return limit
}

const endOfFlag = '\U000E007F'

func isFlagHalf(r rune) bool { return '\U0001F1E6' <= r && r <= '\U0001F1FF' }

// endsInFlagHalf reports whether text ends in an odd number of the letters that flags are pairs of.
func endsInFlagHalf(text []byte) (odd bool) {
	for r, size := utf8.DecodeLastRune(text); isFlagHalf(r); r, size = utf8.DecodeLastRune(text) {
		text = text[:len(text)-size]
		odd = !odd
	}
	return odd
}
