package framing

import (
	"crypto/rand"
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
		if c := text[i]; (c < '0' || c > '9') && (c < 'a' || c > 'z') {
			return false
		}
	}
	return true
}

// Split returns the group and number that h was made from.
func (h Handle) Split() (g Group, n int, ok bool) {
	if !IsHandle(h) {
		return "", 0, false
	}
	g = Group(h[len(handlePrefix):][:groupLength])
	number, err := strconv.ParseInt(string(h[len(handlePrefix)+groupLength:]), 36, 32)
	return g, int(number), err == nil && g.Handle(int(number)) == h
}
