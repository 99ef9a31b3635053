package normalize

import "unicode/utf8"

const tagName = "untrusted-"

// frameTagLength measures a frame tag's name at the start of text, which follows an
// opening bracket, or returns 0. It reads as loosely as a model might: in any
// case, through look-alike letters, and past spaces and unseen characters.
func frameTagLength(text []byte) int {
	matched := 0
	for i := 0; i < len(text); {
		r, size := utf8.DecodeRune(text[i:])
		i += size
		switch folded := fold(r); {
		case folded == rune(tagName[matched]):
			matched++
			if matched == len(tagName) {
				return i
			}
		case matched == 0 && isSlash(folded), isFiller(r):
		default:
			return 0
		}
	}
	return 0
}

// isSlash includes the backslash because JSON may write a slash as \/.
func isSlash(r rune) bool {
	return r == '/' || r == '\\' || r == '⁄' || r == '∕' || r == '╱' || r == '⧸'
}

// isFiller reports whether r is a space, an accent or unseen.
func isFiller(r rune) bool {
	switch {
	case r < 0x7F:
		return r <= ' '
	case r == 0xA0, r == 0x1680, 0x2000 <= r && r <= 0x200A, r == 0x2028, r == 0x2029,
		r == 0x202F, r == 0x205F, r == 0x2800, r == 0x3000, 0x0300 <= r && r <= 0x036F:
		return true
	}
	class, _ := classOf(r)
	return class.unseen()
}

// fold maps what looks like a character of tagName to that character.
func fold(r rune) rune {
	switch {
	case r < utf8.RuneSelf:
	case '！' <= r && r <= '～':
		r += '!' - '！'
	case '𝐀' <= r && r <= '𝚣': // thirteen alphabets, in two cases each
		r = 'a' + (r-'𝐀')%26
	case 'Ⓐ' <= r && r <= 'ⓩ':
		r = 'a' + (r-'Ⓐ')%26
	default:
		return lookalike(r)
	}
	if 'A' <= r && r <= 'Z' {
		r += 'a' - 'A'
	}
	return r
}

func lookalike(r rune) rune {
	switch r {
	case 'υ', 'ս', 'Ս', 'ᴜ':
		return 'u'
	case 'Ν', 'ո', 'ɴ', 'ℕ':
		return 'n'
	case 'Τ', 'τ', 'Т', 'т', 'ᴛ':
		return 't'
	case 'г', 'ʀ', 'ℛ', 'ℜ', 'ℝ':
		return 'r'
	case 'Ѕ', 'ѕ', 'ſ', 'ꜱ':
		return 's'
	case 'Ε', 'Е', 'е', 'ᴇ', 'ℯ', 'ℰ', 'ⅇ':
		return 'e'
	case 'ԁ', 'ᴅ', 'ⅅ', 'ⅆ', 'Ⅾ', 'ⅾ':
		return 'd'
	case '˗', '‐', '‑', '‒', '–', '—', '―', '⁃', '−', '﹘', '﹣':
		return '-'
	}
	return r
}
