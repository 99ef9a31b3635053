package secrets

import "bytes"

const (
	pemKind         = "private-key"
	pemBegin        = "-----BEGIN "
	pemEnd          = "-----END "
	pemDashes       = "-----"
	pemAnchorOffset = len("---") // "--BE" is rarer than a row of dashes

	longestLabel = 40
	shortestLine = 40 // of base64, but for the last
	wholeLine    = 64 // or more, in a key that nobody has wrapped anew
	longestKey   = 16 << 10
	shortestKey  = 60  // an Ed25519 key has 64 characters
	longestGap   = 300 // between two lines: a line number, a file's name, or the fields of an encrypted key
)

var base64Chars = of("0-9A-Za-z+/=")

// A key is what follows the first line of a PEM private key.
type key struct {
	lines []Finding
	size  int  // of its base64
	end   int  // after its last line, or 0 if it is cut off
	plain bool // it has only line breaks between its lines
}

// tryKey looks for a private key at text[from]. One that is written plainly is one finding. Of any other, each line
// of base64 is, so that its escapes, indentation or line numbers are never taken for part of it.
func (s *scanner) tryKey(from int) {
	if from < s.keysDone {
		return
	}
	body := s.afterLabel(from, pemBegin)
	if body == 0 {
		return
	}
	s.addKey(from, s.readKey(body, from > 0 && s.text[from-1] == '+'))
}

// tryKeysEnd looks for the lines of a key that ends at text[at] and lacks its start, as in a diff or a file's tail.
func (s *scanner) tryKeysEnd(at int) {
	if at < s.keysDone {
		return
	}
	end := s.afterLabel(at, pemEnd)
	if end == 0 {
		return
	}
	if first := s.firstLineBefore(at); first >= 0 {
		k := s.readKey(first, false)
		k.plain = false
		s.addKey(first, k)
	}
	s.keysDone = end
}

// firstLineBefore returns the start of the whole lines of base64 that lead up to text[end], or -1.
func (s *scanner) firstLineBefore(end int) int {
	first, last := -1, 0
	start := max(s.keysDone, end-longestKey)
	for at := start; at < end; {
		next := s.afterBase64(at)
		mayBeCut := start > s.keysDone && at == start // inside a word or an escape
		switch {
		case next-at >= wholeLine && !mayBeCut && !isPlaceholder(s.text[at:next]): // such as a row of equals signs
			if first < 0 || at-last > longestGap {
				first = at
			}
			last = next
		case bytes.HasPrefix(s.text[at:], []byte(pemEnd)): // of a certificate
			first, next = -1, at+len(pemEnd)
		case next == at:
			size, _ := s.gapAt(at)
			next += size
		}
		at = next
	}
	if end-last > longestGap {
		return -1
	}
	return first
}

// addKey notes a key that starts at text[from], unless it is too short or a placeholder.
func (s *scanner) addKey(from int, k key) {
	if k.size < shortestKey {
		return
	}
	first := s.text[k.lines[0].From:k.lines[0].To]
	s.keysDone = max(k.end, k.lines[len(k.lines)-1].To)
	switch {
	case isPlaceholder(first):
	case k.plain && k.end > 0:
		s.keys = append(s.keys, Finding{from, k.end, pemKind})
	default:
		s.keys = append(s.keys, k.lines...)
	}
}

// afterLabel returns the end of a private key's first or last line at text[at], or 0 if there is none.
func (s *scanner) afterLabel(at int, start string) int {
	rest, ok := bytes.CutPrefix(s.text[at:], []byte(start))
	label, _, closed := bytes.Cut(rest[:min(len(rest), longestLabel)], []byte(pemDashes))
	if !ok || !closed || !bytes.Contains(label, []byte("PRIVATE KEY")) {
		return 0
	}
	return at + len(start) + len(label) + len(pemDashes)
}

// readKey reads up to the key's last line, or as far as lines of base64 go. inDiff says that each starts with a plus.
func (s *scanner) readKey(at int, inDiff bool) key {
	k := key{plain: true}
	var short []Finding // the words since the last whole line, one of which may end the key
	for last := at; at < len(s.text) && at-last <= longestGap; {
		if inDiff && s.text[at] == '+' {
			k.plain = false
			at++
		}
		word := Finding{at, s.afterBase64(at), pemKind}
		switch size := word.To - word.From; {
		case size >= shortestLine:
			k.plain = k.plain && short == nil
			k.lines, k.size = append(k.lines, word), k.size+size
			short, last = nil, word.To
		case size > 0:
			short = append(short, word)
		case bytes.HasPrefix(s.text[at:], []byte(pemEnd)), bytes.HasPrefix(s.text[at:], []byte(pemBegin)):
			k.end = s.afterLabel(at, pemEnd)
			k.addLast(s.text, short)
			return k
		default:
			size, isBreak := s.gapAt(at)
			k.plain = k.plain && isBreak
			word.To += size
		}
		at = word.To
	}
	return k
}

// addLast adds the words that could be the key's short last line.
func (k *key) addLast(text []byte, words []Finding) {
	const longestLineNumber = 7
	for _, word := range words {
		size := word.To - word.From
		isNumber := size <= longestLineNumber && len(bytes.Trim(text[word.From:word.To], "0123456789")) == 0
		if k.end > 0 && k.lines != nil && !isNumber {
			k.lines, k.size = append(k.lines, word), k.size+size
		}
	}
}

func (s *scanner) afterBase64(at int) int {
	for {
		c, size := s.charAt(at)
		if !base64Chars.has(c) {
			return at
		}
		at += size
	}
}

// gapAt measures a character or an escape that is not base64, and reports whether it is a plain line break.
func (s *scanner) gapAt(at int) (size int, isBreak bool) {
	c, size := s.charAt(at)
	if c != '\\' || size > 1 {
		return size, (c == '\n' || c == '\r') && size == 1
	}
	slashes := s.backslashes(at)
	switch letter, _ := s.charAt(at + slashes); letter {
	case 'n', 'r', 't':
		return slashes + 1, s.isJSON && slashes == 1 && letter != 't'
	case 'u':
		return min(slashes+len("u0000"), len(s.text)-at), false
	}
	return slashes, false
}
