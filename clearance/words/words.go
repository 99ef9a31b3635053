// Package words holds the host's own words, which a model and a person believe.
//
// A [Phrase] is made only of constants, numbers and single identifiers. So code
// that puts a server's text into a notice or an error does not compile (R10).
package words

import (
	"errors"
	"strconv"
	"strings"
)

// Phrase is text that no stranger chose. It can serve as an error.
type Phrase struct{ text string }

// Worded is a value that can be spoken of in the host's own words.
type Worded interface{ Words() Phrase }

// constant has no name outside this package, so only a constant converts to it.
type constant string

// Of returns format, with the next of args in the place of each %s.
func Of(format constant, args ...Worded) Phrase {
	text, rest := "", string(format)
	for _, arg := range args {
		var before string
		before, rest, _ = strings.Cut(rest, "%s")
		text += before + arg.Words().text
	}
	return Phrase{text + rest}
}

// Number returns n in decimal.
func Number[T ~int | ~uint32](n T) Phrase { return Phrase{strconv.Itoa(int(n))} }

// MaxName is the length of the longest name.
const MaxName = 64

// Name returns one identifier, such as a server's name or a call's id. Anything
// but ASCII letters, digits, dots and hyphens becomes an underscore.
func Name[T ~string](name T) Phrase {
	safe := strings.Map(func(r rune) rune {
		if 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9' || r == '.' || r == '-' {
			return r
		}
		return '_'
	}, string(name))
	return Phrase{safe[:min(len(safe), MaxName)]}
}

// Trusted takes text at its caller's word. It is for what the person or their machine chose, such
// as a path, and for a question that only a person reads. The linter has each use give its reason.
func Trusted(text string) Phrase { return Phrase{text} }

// From returns the words that err carries. Any other error's text could quote a stranger, and is left out.
func From(err error) Phrase {
	var worded Worded
	if errors.As(err, &worded) {
		return worded.Words()
	}
	return Of("an unexpected error came up")
}

// Join returns the phrases with a separator between them.
func Join(phrases []Phrase, separator constant) Phrase {
	texts := make([]string, len(phrases))
	for i, p := range phrases {
		texts[i] = p.text
	}
	return Phrase{strings.Join(texts, string(separator))}
}

// Words implements [Worded].
func (p Phrase) Words() Phrase { return p }

// IsZero reports whether p is empty.
func (p Phrase) IsZero() bool { return p.text == "" }

func (p Phrase) String() string { return p.text }

func (p Phrase) Error() string { return p.text }

// Wrap returns an error that reads as p, and that [errors.Is] takes for cause.
func (p Phrase) Wrap(cause error) error { return wrapped{p, cause} }

type wrapped struct {
	Phrase
	cause error
}

func (w wrapped) Unwrap() error { return w.cause }

// MarshalText is for the store.
func (p Phrase) MarshalText() ([]byte, error) { return []byte(p.text), nil }

// UnmarshalText is for the store. The linter refuses a call of it.
func (p *Phrase) UnmarshalText(text []byte) error {
	p.text = string(text)
	return nil
}

// GobEncode is for the service's socket.
func (p Phrase) GobEncode() ([]byte, error) { return p.MarshalText() }

// GobDecode is for the service's socket. The linter refuses a call of it.
func (p *Phrase) GobDecode(text []byte) error {
	p.text = string(text)
	return nil
}
