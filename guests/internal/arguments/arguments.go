// Package arguments reads a built-in guest's arguments, one JSON object.
//
// A command line can only give strings, so a boolean or a count may be spelled
// as one. A null is the same as leaving the argument out.
package arguments

import (
	"bytes"
	"errors"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/guests/sdk"
)

// A Param is one argument that a guest accepts.
type Param struct {
	name     string
	want     string // describes a valid value, for errors
	required bool
	set      func(value string, kind jsontext.Kind) bool
}

// Required returns p as an argument that must be given.
func (p Param) Required() Param {
	p.required = true
	return p
}

// String accepts text.
func String(name string, dst *string) Param {
	return Func(name, func(s string) { *dst = s })
}

// Func accepts text and passes it to set, so that a guest can tell an empty value from a missing one.
func Func(name string, set func(string)) Param {
	return Param{name: name, want: "a string", set: func(value string, kind jsontext.Kind) bool {
		set(value)
		return kind == '"'
	}}
}

// Bool accepts true or false.
func Bool(name string, dst *bool) Param {
	return Param{name: name, want: "true or false", set: func(value string, _ jsontext.Kind) bool {
		var err error
		*dst, err = strconv.ParseBool(value)
		return err == nil
	}}
}

// Count accepts a whole number that is not negative.
func Count(name string, dst *int) Param {
	return Param{name: name, want: "a whole number, 0 or more", set: func(value string, _ jsontext.Kind) bool {
		var err error
		*dst, err = strconv.Atoi(value)
		return err == nil && *dst >= 0
	}}
}

// Parse stores the members of args, which may be empty, through params. Its error is an [sdk.BadArgs].
func Parse(args []byte, params ...Param) error {
	given := make([]bool, len(params))
	args = bytes.TrimSpace(args)
	if len(args) > 0 && string(args) != "{}" {
		problem := read(args, params, given)
		if problem != "" {
			return usage(problem, params)
		}
	}
	for i, p := range params {
		if p.required && !given[i] {
			return usage("missing argument "+strconv.Quote(p.name), params)
		}
	}
	return nil
}

func read(args []byte, params []Param, given []bool) (problem string) {
	const malformed = "arguments must be one JSON object that gives each name once"
	dec := jsontext.NewDecoder(bytes.NewBuffer(args))
	first, err := dec.ReadToken()
	if err != nil || first.Kind() != '{' {
		return malformed
	}
	for {
		tok, err := dec.ReadToken()
		if err != nil {
			return malformed
		}
		if tok.Kind() == '}' {
			break
		}
		name := tok.String()
		i := slices.IndexFunc(params, func(p Param) bool { return p.name == name })
		if i < 0 {
			return "unknown argument " + strconv.Quote(name)
		}
		tok, err = dec.ReadToken()
		if err != nil {
			return malformed
		}
		if tok.Kind() == 'n' {
			continue
		}
		given[i] = true
		valid := params[i].set(tok.String(), tok.Kind())
		if !valid {
			return "argument " + strconv.Quote(name) + " must be " + params[i].want
		}
	}
	_, err = dec.ReadToken()
	if !errors.Is(err, io.EOF) {
		return malformed
	}
	return ""
}

func usage(problem string, params []Param) error {
	if len(params) == 0 {
		return sdk.BadArgs(errors.New(problem + "; this guest takes no arguments"))
	}
	names := make([]string, len(params))
	for i, p := range params {
		names[i] = p.name
		if p.required {
			names[i] += " (required)"
		}
	}
	return sdk.BadArgs(errors.New(problem + "; accepted: " + strings.Join(names, ", ")))
}
