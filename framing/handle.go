package framing

import (
	"crypto/rand"
	"iter"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
)

const (
	handlePrefix = "qh_"
	groupLength  = 16
	maxHandle    = 64
)

// Handle names withheld content. The zero value names none.
type Handle struct {
	group  string // shared by one call's handles: 80 random bits
	number int
}

// NewHandle returns the first handle of a group that nobody can guess.
func NewHandle() Handle { return Handle{group: strings.ToLower(rand.Text()[:groupLength])} }

// Next returns the handle that follows h in its group.
func (h Handle) Next() Handle { return Handle{h.group, h.number + 1} }

// Group returns what h shares with the other handles of its call.
func (h Handle) Group() string { return h.group }

// Number returns h's place in its group, from 0.
func (h Handle) Number() int { return h.number }

// IsZero reports whether h names nothing.
func (h Handle) IsZero() bool { return h.group == "" }

func (h Handle) String() string {
	if h.IsZero() {
		return ""
	}
	return handlePrefix + h.group + strconv.FormatInt(int64(h.number), 36)
}

// Words implements [words.Worded].
func (h Handle) Words() words.Phrase { return words.Name(h.String()) }

// Piece returns h as text for a model.
func (h Handle) Piece() Piece { return Piece{head: h.String()} }

// ParseHandle returns the handle that text spells exactly.
func ParseHandle(text string) (Handle, bool) {
	if !LooksLikeHandle(text) {
		return Handle{}, false
	}
	number, err := strconv.ParseInt(text[len(handlePrefix)+groupLength:], 36, 32)
	h := Handle{GroupOf(text), int(number)}
	if err != nil || h.String() != text {
		return Handle{}, false
	}
	return h, true
}

// GroupOf returns the group of a word that [FindHandles] found.
func GroupOf(word string) string { return word[len(handlePrefix):][:groupLength] }

// LooksLikeHandle reports whether all of text has the form of a handle.
func LooksLikeHandle[T ~string | ~[]byte](text T) bool {
	if len(text) < len(handlePrefix)+groupLength || len(text) > maxHandle {
		return false
	}
	for i := len(handlePrefix); i < len(text); i++ {
		if !inHandle(text[i]) {
			return false
		}
	}
	return string(text[:len(handlePrefix)]) == handlePrefix
}

func inHandle(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' }

// FindHandles yields each word of text that starts as a handle does, with its offset.
func FindHandles(text []byte) iter.Seq2[int, string] {
	return clearance.FindWords(text, handlePrefix, groupLength)
}
