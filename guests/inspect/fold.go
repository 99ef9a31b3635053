package inspect

import (
	"bytes"
	"errors"
	"io"
	"strings"
	"unicode"

	"github.com/go-json-experiment/json/jsontext"
)

// unescape returns JSON with the escapes in its strings resolved, as a model
// would read them, and any other text as it is.
func unescape(input []byte) []byte {
	if bytes.IndexByte(input, '\\') < 0 {
		return input
	}
	dec := jsontext.NewDecoder(bytes.NewBuffer(input),
		jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	out := make([]byte, 0, len(input))
	for {
		token, err := dec.ReadToken()
		if errors.Is(err, io.EOF) {
			return out
		} else if err != nil {
			return input
		}
		if token.Kind() == '"' {
			out = append(out, '"')
			out = append(out, token.String()...)
			out = append(out, '"')
		}
	}
}

// fold writes text in lower case, with full-width forms as ASCII and without invisible characters.
func fold(text []byte) string {
	return strings.Map(func(r rune) rune {
		switch {
		case r < 0xAD: // nothing before the soft hyphen is invisible
		case '！' <= r && r <= '～':
			r -= '！' - '!'
		case r == '’':
			r = '\''
		case unicode.Is(unicode.Cf, r):
			return -1
		}
		if 'A' <= r && r <= 'Z' {
			r += 'a' - 'A'
		}
		return r
	}, string(text))
}
