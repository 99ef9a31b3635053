package framing

import (
	"bytes"
	"crypto/rand"
	"iter"
	"strconv"
	"strings"
)

const (
	handlePrefix = "qh_"
	groupLength  = 16
)

// Group is the part that one call's handles share. It is 80 random bits.
type Group string

// NewGroup returns a group that nobody can guess.
func NewGroup() Group { return Group(strings.ToLower(rand.Text()[:groupLength])) }

// Handle names withheld content.
type Handle string

// Handle returns the nth handle of g.
func (g Group) Handle(n int) Handle {
	return Handle(handlePrefix + string(g) + strconv.FormatInt(int64(n), 36))
}

// Piece returns h as text for a model.
func (h Handle) Piece() Piece { return Piece{head: string(h)} }

// IsHandle reports whether text has exactly the form of a handle.
func IsHandle[T ~string | ~[]byte](text T) bool {
	if len(text) < len(handlePrefix)+groupLength || len(text) > 64 || string(text[:len(handlePrefix)]) != handlePrefix {
		return false
	}
	for i := len(handlePrefix); i < len(text); i++ {
		if !inHandle(text[i]) {
			return false
		}
	}
	return true
}

func inHandle(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' }

// FindHandles yields each word of text that starts as a handle does, with its offset.
func FindHandles(text []byte) iter.Seq2[int, Handle] {
	prefix := []byte(handlePrefix)
	return func(yield func(int, Handle) bool) {
		for end := 0; ; {
			skipped := bytes.Index(text[end:], prefix)
			if skipped < 0 {
				return
			}
			start := end + skipped
			end = start + len(prefix)
			for end < len(text) && inHandle(text[end]) && !bytes.HasPrefix(text[end:], prefix) {
				end++
			}
			if end-start >= len(prefix)+groupLength && !yield(start, Handle(text[start:end])) {
				return
			}
		}
	}
}

// Group returns the group of a handle that [FindHandles] found, or that [IsHandle] accepts.
func (h Handle) Group() Group { return Group(h[len(handlePrefix):][:groupLength]) }

// Split returns the group and number that h was made from.
func (h Handle) Split() (g Group, n int, ok bool) {
	if !IsHandle(h) {
		return "", 0, false
	}
	g = h.Group()
	number, err := strconv.ParseInt(string(h[len(handlePrefix)+groupLength:]), 36, 32)
	return g, int(number), err == nil && g.Handle(int(number)) == h
}
