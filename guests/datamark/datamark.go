// Package datamark is the guest that puts a marker between words, so that
// every stretch of a text shows a model that it is data.
package datamark

import (
	"errors"
	"strings"
	"unicode"
	"unicode/utf8"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/sdk"
)

// DefaultMarker is the marker when the arguments give none.
const DefaultMarker = "^"

const maxMarker = 8

// Marker returns the marker that Run uses for args. It is safe to write
// between the double quotes of a frame's attribute.
func Marker(args []byte) (string, error) {
	marker := DefaultMarker
	if err := arguments.Parse(args, arguments.String("marker", &marker)); err != nil {
		return "", err
	}
	forbidden := func(r rune) bool { return !unicode.IsPrint(r) || strings.ContainsRune(` "<>&\`, r) }
	if marker == "" || utf8.RuneCountInString(marker) > maxMarker || strings.ContainsFunc(marker, forbidden) {
		return "", sdk.BadArgs(
			errors.New(`argument "marker" must be 1 to 8 visible characters, none of them " < > & or \`))
	}
	return marker, nil
}

// Run replaces each run of spaces between two words of a line with the marker.
// Line breaks, indentation and trailing spaces stay as they are.
func Run(input, args []byte) ([]byte, error) {
	marker, err := Marker(args)
	if err != nil {
		return nil, err
	}
	out := make([]byte, 0, len(input))
	copied := 0   // input before this offset is in out
	wordEnd := -1 // where the last word of this line ends
	for i := 0; i < len(input); {
		r, size := rune(input[i]), 1
		if r >= utf8.RuneSelf {
			r, size = utf8.DecodeRune(input[i:])
		}
		switch {
		case r == '\n' || r == '\r':
			wordEnd = -1
		case r == ' ' || (r < ' ' || r > '~') && unicode.IsSpace(r):
			// A space is replaced only once another word follows it.
		default:
			if wordEnd >= 0 && wordEnd < i {
				out = append(out, input[copied:wordEnd]...)
				out = append(out, marker...)
				copied = i
			}
			wordEnd = i + size
		}
		i += size
	}
	return append(out, input[copied:]...), nil
}
