// Package regex is the guest that extracts or replaces matches of an RE2 pattern.
package regex

import (
	"bytes"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/internal/text"
	"quarantine.example/quarantine/guests/sdk"
)

// Run returns the matches of the argument pattern as a JSON array. With first
// it returns the first match alone, as bare text. With replace it returns the
// input with its matches replaced.
func Run(input, args []byte) ([]byte, error) {
	var (
		pattern  string
		template *string
		first    bool
	)
	err := arguments.Parse(args,
		arguments.String("pattern", &pattern).Required(),
		arguments.Func("replace", func(s string) { template = &s }),
		arguments.Bool("first", &first))
	if err != nil {
		return nil, err
	}
	re, keys, err := compile(pattern, template)
	if err != nil {
		return nil, sdk.BadArgs(err)
	}
	input, err = text.Repair(input)
	if err != nil {
		return nil, err
	}
	if template != nil {
		return replace(re, input, *template, first), nil
	}
	return extract(re, keys, foldLineEnds(re, input), first)
}

// compile checks a pattern, and its template if it has one. If it has none, keys is that of [groupKeys].
func compile(pattern string, template *string) (re *regexp.Regexp, keys []string, err error) {
	re, err = regexp.Compile(pattern)
	if err != nil {
		return nil, nil, fmt.Errorf("invalid pattern (RE2 syntax, which has no lookaround or backreferences): %w", err)
	}
	if template != nil {
		return re, nil, checkTemplate(re, *template)
	}
	keys, err = groupKeys(re)
	return re, keys, err
}

// foldLineEnds reads CRLF as LF, unless the pattern asks for a CR. To RE2 a CR is
// part of its line, so (?m)^\d+$ would find nothing in a file saved on Windows.
func foldLineEnds(re *regexp.Regexp, input []byte) []byte {
	wantsCR := strings.Contains(re.String(), `\r`) || strings.Contains(re.String(), "\r")
	if wantsCR || bytes.IndexByte(input, '\r') < 0 {
		return input
	}
	return bytes.ReplaceAll(input, []byte("\r\n"), []byte("\n"))
}

func extract(re *regexp.Regexp, keys []string, input []byte, first bool) ([]byte, error) {
	if first {
		match := re.FindSubmatchIndex(input)
		if match == nil {
			return nil, errors.New("the pattern matches nothing; without first, that gives []")
		}
		groups := captured(match)
		if len(groups) > 2 {
			return appendMatch(nil, input, groups, keys), nil
		}
		if groups[0] < 0 {
			return nil, errors.New("the pattern's group has no part in the first match; make the group required")
		}
		return input[groups[0]:groups[1]], nil
	}
	out := []byte{'['}
	for i, match := range re.FindAllSubmatchIndex(input, -1) {
		if i > 0 {
			out = append(out, ',')
		}
		out = appendMatch(out, input, captured(match), keys)
	}
	return append(out, ']'), nil
}

// captured returns the offsets of a match's groups, or of the match when it has none.
func captured(match []int) []int {
	if len(match) > 2 {
		return match[2:]
	}
	return match
}

// groupKeys returns each group's name, or else its number; or nil when no group has a name.
func groupKeys(re *regexp.Regexp) ([]string, error) {
	names := re.SubexpNames()[1:]
	if !slices.ContainsFunc(names, func(name string) bool { return name != "" }) {
		return nil, nil
	}
	keys := make([]string, len(names))
	for i, name := range names {
		if name == "" {
			name = strconv.Itoa(i + 1)
		}
		if slices.Contains(keys[:i], name) {
			return nil, fmt.Errorf("two groups are named %q; rename one", name)
		}
		keys[i] = name
	}
	return keys, nil
}

func appendMatch(out, input []byte, groups []int, keys []string) []byte {
	if len(groups) == 2 {
		return appendGroup(out, input, groups[0], groups[1])
	}
	brackets := "[]"
	if keys != nil {
		brackets = "{}"
	}
	out = append(out, brackets[0])
	for i := range len(groups) / 2 {
		if i > 0 {
			out = append(out, ',')
		}
		if keys != nil {
			out = strconv.AppendQuote(out, keys[i])
			out = append(out, ':')
		}
		out = appendGroup(out, input, groups[2*i], groups[2*i+1])
	}
	return append(out, brackets[1])
}

func appendGroup(out, input []byte, start, end int) []byte {
	if start < 0 {
		return append(out, "null"...)
	}
	out, _ = jsontext.AppendQuote(out, input[start:end]) // fails only on invalid UTF-8
	return out
}
