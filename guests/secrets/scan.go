package secrets

import (
	"encoding/binary"
	"slices"
	"strings"
	"sync"
	"unsafe"
)

// Go is slow in Wasm, above all at branches, so most of a text is never looked at. Each format has an anchor: four
// bytes of its prefix, from which at least shortestRun bytes follow with no space, quote or line break. Eight bytes in
// every stride are tested for being inside such a run, and only then are the places before them looked up.
const (
	anchorSize  = 4
	shortestRun = 20
	stride      = shortestRun - 8 + 1
	filterBits  = 17
)

// An index finds formats by their anchors.
type index struct {
	filter   [1 << filterBits]byte // not zero at the hash of each anchor
	byAnchor map[uint32][]anchored
	byFirst  [128][]*format // by their first character
}

type anchored struct {
	*format
	offset int // of the anchor in its prefix
}

// The anchors that belong to no format.
var (
	beginAnchor  = anchorOf(pemBegin[pemAnchorOffset:])
	endAnchor    = anchorOf(pemEnd[pemAnchorOffset:])
	escapeAnchor = anchorOf(`\u00`)
)

func anchorOf(text string) uint32 { return binary.LittleEndian.Uint32([]byte(text)) }

func hash(anchor uint32) uint32 { return anchor * 0x9E3779B1 >> (32 - filterBits) }

var sharedIndex = sync.OnceValue(func() *index {
	x := &index{byAnchor: map[uint32][]anchored{}}
	x.filter[hash(beginAnchor)], x.filter[hash(endAnchor)], x.filter[hash(escapeAnchor)] = 1, 1, 1
	for i := range formats {
		f := &formats[i]
		x.byFirst[f.prefix[0]] = append(x.byFirst[f.prefix[0]], f)
		offset := f.anchorOffset()
		for _, text := range f.starts(offset + anchorSize) {
			anchor := anchorOf(text[offset:])
			x.filter[hash(anchor)] = 1
			x.byAnchor[anchor] = append(x.byAnchor[anchor], anchored{f, offset})
		}
	}
	return x
})

// anchorOffset chooses the end of the prefix where it can, since a prefix often starts with a common word.
func (f *format) anchorOffset() int {
	if strings.Contains(f.prefix, "/") { // which JSON may escape
		return 0
	}
	return max(0, min(len(f.prefix)-anchorSize, f.shortest()-shortestRun))
}

// Find returns the secrets in text, in order. isJSON says that all of text is JSON.
func Find(text []byte, isJSON bool) []Finding {
	s := scanner{index: sharedIndex(), text: text, isJSON: isJSON}
	for at := 0; ; {
		at = s.nextWindow(at)
		if at < 0 {
			return merge(s.found, s.keys)
		}
		for end := at + stride; at < end; at++ {
			if anchor := binary.LittleEndian.Uint32(text[at:]); at >= s.done && s.filter[hash(anchor)] != 0 {
				s.tryAnchor(at, anchor)
			}
		}
		at = max(at, s.done)
	}
}

type scanner struct {
	*index
	text   []byte
	isJSON bool
	found  []Finding // tokens
	done   int       // no token starts before this

	// Keys are kept apart, since tokens may lie between what look like the lines of one.
	keys     []Finding
	keysDone int
}

// merge puts tokens and keys in order, and makes one finding of those that overlap.
func merge(tokens, keys []Finding) (merged []Finding) {
	if keys == nil {
		return tokens
	}
	all := slices.Concat(tokens, keys)
	slices.SortStableFunc(all, func(a, b Finding) int { return a.From - b.From })
	for _, f := range all {
		if last := len(merged) - 1; last >= 0 && f.From < merged[last].To {
			merged[last].To = max(merged[last].To, f.To)
		} else {
			merged = append(merged, f)
		}
	}
	return merged
}

// nextWindow returns the start of the first stride bytes from at on in which an anchor may start, or -1.
func (s *scanner) nextWindow(at int) int {
	filter, start := &s.filter, unsafe.Pointer(unsafe.SliceData(s.text))
	for last := len(s.text) - shortestRun; at <= last; at += stride {
		window := (*[shortestRun]byte)(unsafe.Add(start, at))
		if !mayBeInSecret(binary.LittleEndian.Uint64(window[stride-1:])) {
			continue
		}
		a, b := binary.LittleEndian.Uint64(window[0:]), binary.LittleEndian.Uint64(window[4:])
		c := binary.LittleEndian.Uint64(window[8:])
		hits := filter[hash(uint32(a))] | filter[hash(uint32(a>>8))] | filter[hash(uint32(a>>16))] |
			filter[hash(uint32(a>>24))] | filter[hash(uint32(b))] | filter[hash(uint32(b>>8))] |
			filter[hash(uint32(b>>16))] | filter[hash(uint32(b>>24))] | filter[hash(uint32(c))] |
			filter[hash(uint32(c>>8))] | filter[hash(uint32(c>>16))] | filter[hash(uint32(c>>24))] |
			filter[hash(uint32(c>>32))]
		if hits != 0 {
			return at
		}
	}
	return -1
}

// mayBeInSecret reports whether eight bytes could be part of a token, or of a PEM key's first or last line.
func mayBeInSecret(w uint64) bool {
	const ones, highs = 0x0101010101010101, 0x8080808080808080
	belowPlus := ^(w + (0x80-'+')*ones) & highs // a carry comes only from a byte that is not ASCII
	letters := w & (0x40 * ones)
	small := letters & (w << 1)
	noLetter := (letters - 1) >> 63
	return w&highs|nonZero(belowPlus)&(nonZero(small)|noLetter) == 0
}

// nonZero is 1 unless w is 0. It takes no branch.
func nonZero(w uint64) uint64 { return (w | -w) >> 63 }

func (s *scanner) tryAnchor(at int, anchor uint32) {
	switch anchor {
	case beginAnchor:
		s.tryKey(at - pemAnchorOffset)
	case endAnchor:
		s.tryKeysEnd(at - pemAnchorOffset)
	case escapeAnchor:
		s.tryEscaped(at)
	}
	for _, a := range s.byAnchor[anchor] {
		if from := at - a.offset; from >= s.done {
			if _, to := s.match(a.format, from); to > 0 {
				s.tryToken(from)
			}
		}
	}
}

// tryEscaped looks for a token whose prefix has the escape at text[at] in it, and so may show no anchor.
func (s *scanner) tryEscaped(at int) {
	const longestPrefix = 32
	for n := 1; n < deepestEscape && at > 0 && s.text[at-1] == '\\'; n++ {
		at--
	}
	if c, _ := s.charAt(at); !inPrefix.has(c) {
		return
	}
	from := at
	for from > 0 && at-from < longestPrefix && inPrefix.has(s.text[from-1]) {
		from--
	}
	for ; from <= at; from++ {
		if from >= s.done {
			s.tryToken(from)
		}
	}
}

// tryToken takes the longest token of any format at text[from], unless it is a placeholder.
func (s *scanner) tryToken(from int) {
	longest, body := Finding{From: from}, 0
	first, _ := s.charAt(from)
	for _, f := range s.byFirst[first] {
		if start, to := s.match(f, from); to > longest.To {
			longest.To, longest.Kind, body = to, f.kind, start
		}
	}
	if longest.To == 0 {
		return
	}
	s.done = longest.To
	if !isPlaceholder(s.text[body:longest.To]) {
		s.found = append(s.found, longest)
	}
}
