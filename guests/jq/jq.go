// Package jq is the guest that runs a jq query over JSON.
package jq

import (
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/itchyny/gojq"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/sdk"
)

// Run runs the argument query on each JSON value of input, and returns the
// results as compact JSON, one a line. With raw, strings are printed bare.
// With parts, input is texts of those sizes, and the query gets one array of them.
func Run(input, args []byte) ([]byte, error) {
	var (
		query, parts string
		raw          bool
	)
	err := arguments.Parse(args,
		arguments.String("query", &query).Required(), arguments.Bool("raw", &raw), arguments.String("parts", &parts))
	if err != nil {
		return nil, err
	}
	read := decode
	if parts != "" {
		sizes, err := parseSizes(parts)
		if err != nil {
			return nil, sdk.BadArgs(err)
		}
		read = func(input []byte) ([]any, error) { return decodeParts(input, sizes) }
	}
	// All input is read first, so that no query can skip or catch a syntax error.
	values, notJSON := read(input)
	inputs := gojq.NewIter(values...)
	code, err := compile(query, inputs)
	if err != nil {
		return nil, sdk.BadArgs(err)
	}
	if notJSON != nil {
		return nil, notJSON
	}

	e := encoder{out: make([]byte, 0, len(input))}
	for value, ok := inputs.Next(); ok; value, ok = inputs.Next() {
		results := code.Run(value)
		for result, ok := results.Next(); ok; result, ok = results.Next() {
			if err, failed := result.(error); failed {
				if halt, ok := errors.AsType[*gojq.HaltError](err); ok && halt.ExitCode() == 0 {
					return trimFinalNewline(e.out), nil
				}
				return nil, fmt.Errorf("the query failed: %w", err)
			}
			if s, ok := result.(string); ok && raw {
				e.out = append(e.out, s...)
			} else {
				e.value(result)
			}
			e.out = append(e.out, '\n')
		}
	}
	return trimFinalNewline(e.out), nil
}

func compile(query string, inputs gojq.Iter) (*gojq.Code, error) {
	if strings.TrimSpace(query) == "" {
		return nil, errors.New(`the query is empty; "." gives the whole input`)
	}
	parsed, err := gojq.Parse(query)
	if syntax, ok := errors.AsType[*gojq.ParseError](err); ok {
		return nil, fmt.Errorf("invalid query at byte %d: %w", syntax.Offset, err)
	} else if err != nil {
		return nil, fmt.Errorf("invalid query: %w", err)
	}
	code, err := gojq.Compile(parsed, gojq.WithInputIter(inputs))
	if err != nil {
		return nil, fmt.Errorf("invalid query: %w", err)
	}
	if readsClock(query, inputs) {
		return nil, errors.New("a guest has no clock; write the time into the query in the place of now")
	}
	return code, nil
}

var wordNow = regexp.MustCompile(`\bnow\b`)

// readsClock reports whether a valid query calls now. A guest's clock is fixed, so a query for recent items would
// give a wrong answer with no error. If the word is only a key, a string or the query's own name, any other will do.
func readsClock(query string, inputs gojq.Iter) bool {
	if !strings.Contains(query, "now") {
		return false
	}
	renamed, err := gojq.Parse(wordNow.ReplaceAllString(query, "now_renamed"))
	if err == nil {
		_, err = gojq.Compile(renamed, gojq.WithInputIter(inputs))
	}
	return err != nil
}

func trimFinalNewline(out []byte) []byte { return out[:max(len(out)-1, 0)] }
