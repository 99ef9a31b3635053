package normalize

import "unicode/utf8"

type class uint8

const (
	plain     class = iota
	bracket         // may open a frame tag
	blackFlag       // may be followed by a flag's tag characters
	invalid         // a byte that is not UTF-8

	invisible         // kept in short runs
	selector          // a variation selector: kept in even shorter runs
	ideographSelector // kept only right after an ideograph
	hidden            // always marked
)

func (c class) unseen() bool { return c >= invisible }

// special lists every character that is not plain, in order. The unseen ones
// are the controls and Unicode's Default_Ignorable_Code_Point.
var special = [...]struct {
	lo, hi rune
	class  class
}{
	{0x00, 0x08, hidden},
	{0x0B, 0x0B, hidden},
	{0x0E, 0x1F, hidden},
	{'<', '<', bracket},
	{0x7F, 0x9F, hidden},
	{0xAD, 0xAD, invisible}, // soft hyphen
	{'˂', '˂', bracket},
	{0x034F, 0x034F, invisible}, // grapheme joiner
	{0x061C, 0x061C, invisible}, // Arabic letter mark
	{0x115F, 0x1160, invisible}, // Hangul fillers
	{'ᐸ', 'ᐸ', bracket},
	{0x17B4, 0x17B5, invisible}, // Khmer inherent vowels
	{0x180B, 0x180F, invisible}, // Mongolian selectors
	{0x200B, 0x200F, invisible}, // zero-width space, joiners, direction marks
	{0x202A, 0x202C, invisible}, // direction embeddings
	{0x202D, 0x202E, hidden},    // direction overrides
	{'‹', '‹', bracket},
	{0x2060, 0x206F, invisible}, // word joiner, invisible operators, isolates
	{0x2329, 0x2329, bracket},
	{'❬', '❬', bracket},
	{'❮', '❮', bracket},
	{'❰', '❰', bracket},
	{'⟨', '⟨', bracket},
	{0x3008, 0x3008, bracket},
	{0x3164, 0x3164, invisible}, // Hangul filler
	{0xFE00, 0xFE0F, selector},
	{'﹤', '﹤', bracket},
	{0xFEFF, 0xFEFF, invisible}, // byte order mark
	{'＜', '＜', bracket},
	{0xFFA0, 0xFFA0, invisible},   // Hangul filler
	{0xFFF0, 0xFFF8, invisible},   // reserved
	{0xFFF9, 0xFFFB, hidden},      // annotation controls
	{0x1BCA0, 0x1BCA3, invisible}, // shorthand format
	{0x1D173, 0x1D17A, invisible}, // musical format
	{'🏴', '🏴', blackFlag},
	{0xE0000, 0xE00FF, hidden}, // tags
	{0xE0100, 0xE01EF, ideographSelector},
	{0xE01F0, 0xE0FFF, hidden}, // reserved
}

// classOf returns r's class, and the last character of the range that has the same class.
func classOf(r rune) (class, rune) {
	lo, hi := 0, len(special)
	for lo < hi {
		if mid := (lo + hi) >> 1; special[mid].hi < r {
			lo = mid + 1
		} else {
			hi = mid
		}
	}
	switch {
	case lo == len(special):
		return plain, utf8.MaxRune
	case r < special[lo].lo:
		return plain, special[lo].lo - 1
	}
	return special[lo].class, special[lo].hi
}

// classAt returns the class and size of the character at text[i]. The end of
// the text is plain.
func classAt(text []byte, i int) (class, int) {
	if i < len(text) && text[i] <= '~' && text[i] != '<' {
		const ordinaryControls = 1<<'\t' | 1<<'\n' | 1<<'\f' | 1<<'\r'
		if c := text[i]; c < ' ' && uint32(ordinaryControls)>>c&1 == 0 {
			return hidden, 1
		}
		return plain, 1
	}
	r, size := utf8.DecodeRune(text[i:])
	if r == utf8.RuneError && size == 1 {
		return invalid, 1
	}
	class, _ := classOf(r)
	return class, size
}

func isIdeograph(r rune) bool {
	return 0x3400 <= r && r <= 0x9FFF || 0xF900 <= r && r <= 0xFAFF || 0x20000 <= r && r <= 0x3FFFF
}
