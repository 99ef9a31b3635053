// Package secrets finds credentials by formats that identify themselves: a vendor's prefix, or a PEM private key's
// first or last line. It never goes by a variable's name or by entropy.
package secrets

//go:generate go run ./internal/generate

import (
	"errors"
	"strconv"
	"strings"

	"quarantine.example/quarantine/guests/internal/arguments"
)

// A Finding is the place of one secret in a text.
type Finding struct {
	From, To int
	Kind     string
}

// Run is the guest. It lists the secrets in its input, as [ParseFindings] reads them.
// Given the argument "hide", as [HideArgs] writes it, it replaces them instead.
func Run(input, args []byte) ([]byte, error) {
	var isJSON, isBase64 bool
	var replacements string
	switch string(args) { // the host's usual arguments need no parser
	case "{}":
	case JSONArgs:
		isJSON = true
	case Base64Args:
		isBase64 = true
	default:
		err := arguments.Parse(args, arguments.Bool("json", &isJSON), arguments.Bool("base64", &isBase64),
			arguments.String("hide", &replacements))
		if err != nil {
			return nil, err
		}
	}
	if replacements != "" {
		return hide(input, replacements)
	}
	var findings []Finding
	if isBase64 {
		findings = findInBase64(input)
	} else {
		findings = Find(input, isJSON)
	}
	var list []byte
	for _, f := range findings {
		list = append(appendPlace(list, f.From, f.To, f.Kind), '\n')
	}
	return list, nil
}

// JSONArgs says that the input is JSON, so that its escapes are no part of a secret's own spelling.
const JSONArgs = `{"json":true}`

var errPlaces = errors.New(`write each place as "FROM-TO WORD", in order and inside the input`)

// ParseFindings reads the guest's list for an input of size bytes.
func ParseFindings(list []byte, size int) ([]Finding, error) {
	return parsePlaces(strings.Fields(string(list)), size)
}

// A Replacement is a word to put in the place of a secret. It needs no escape in JSON.
type Replacement struct {
	From, To int
	With     string
}

// HideArgs returns the arguments that have the guest make replacements, which are in order and do not overlap.
func HideArgs(replacements []Replacement) string {
	args := []byte(`{"hide":"`)
	for i, r := range replacements {
		if i > 0 {
			args = append(args, ' ')
		}
		args = appendPlace(args, r.From, r.To, r.With)
	}
	return string(args) + `"}`
}

func hide(input []byte, replacements string) ([]byte, error) {
	places, err := parsePlaces(strings.Fields(replacements), len(input))
	if err != nil {
		return nil, err
	}
	return Replace(input, places, func(f Finding) string { return f.Kind }), nil
}

// Replace returns text with each of findings replaced by the word that with gives for it.
func Replace(text []byte, findings []Finding, with func(Finding) string) []byte {
	out, copied := make([]byte, 0, len(text)), 0
	for _, f := range findings {
		out = append(out, text[copied:f.From]...)
		out = append(out, with(f)...)
		copied = f.To
	}
	return append(out, text[copied:]...)
}

func appendPlace(dst []byte, from, to int, word string) []byte {
	dst = append(strconv.AppendInt(dst, int64(from), 10), '-')
	dst = append(strconv.AppendInt(dst, int64(to), 10), ' ')
	return append(dst, word...)
}

// parsePlaces reads pairs of a range and a word. Each word becomes a Kind.
func parsePlaces(fields []string, size int) (places []Finding, err error) {
	for end := 0; len(fields) > 0; fields = fields[2:] {
		first, last, _ := strings.Cut(fields[0], "-")
		from, fromErr := strconv.Atoi(first)
		to, toErr := strconv.Atoi(last)
		if len(fields) < 2 || fromErr != nil || toErr != nil || from < end || to <= from || to > size {
			return nil, errPlaces
		}
		places = append(places, Finding{from, to, fields[1]})
		end = to
	}
	return places, nil
}
