// Package csv is the guest that turns a delimited table into JSON.
package csv

import (
	"bytes"
	"fmt"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/guests/internal/arguments"
	"quarantine.example/quarantine/guests/internal/text"
	"quarantine.example/quarantine/guests/sdk"
)

// Run returns a JSON array with one object for each row, keyed by the header in
// column order. With header=false each row is an array. Values are strings.
func Run(input, args []byte) ([]byte, error) {
	var (
		separator string
		header    = true
		skip      int
	)
	err := arguments.Parse(args,
		arguments.String("separator", &separator),
		arguments.Bool("header", &header),
		arguments.Count("skip", &skip))
	if err != nil {
		return nil, err
	}
	if separator != "" {
		if _, err := parseSeparator(separator); err != nil {
			return nil, sdk.BadArgs(err)
		}
	}
	input, err = text.Decode(input)
	if err != nil {
		return nil, err
	}
	if zero := bytes.IndexByte(input, 0); zero >= 0 {
		return nil, fmt.Errorf("line %d holds a zero byte, so this is not a text table; save it as UTF-8 CSV",
			text.Line(input, zero))
	}
	t, err := newTable(text.Unfence(input), separator, skip)
	if err != nil {
		return nil, err
	}
	if header {
		return objects(t)
	}
	return arrays(t)
}

func arrays(t table) ([]byte, error) {
	out := append(make([]byte, 0, 2*len(t.text)), '[')
	for row, err := range t.rows() {
		if err != nil {
			return nil, err
		}
		out = appendComma(out)
		out = append(out, '[')
		for _, field := range row.fields {
			out = appendComma(out)
			out = appendQuoted(out, field)
		}
		out = append(out, ']')
	}
	return append(out, ']'), nil
}

func objects(t table) ([]byte, error) {
	out := append(make([]byte, 0, 3*len(t.text)), '[')
	var head *header
	for row, err := range t.rows() {
		if err != nil {
			return nil, err
		}
		if head == nil {
			head, err = newHeader(row)
		} else {
			out, err = head.appendObject(appendComma(out), row)
		}
		if err != nil {
			if line, ok := t.headerBelowTitle(); ok {
				err = fmt.Errorf("if the header is on line %d, below a title, pass skip=%d; as it stands, %w",
					line, line-1, err)
			}
			return nil, err
		}
	}
	return append(out, ']'), nil
}

type header struct {
	line int
	keys [][]byte // each as `"name":`, or nil for a column with no name
}

func newHeader(r row) (*header, error) {
	h := &header{line: r.line, keys: make([][]byte, len(r.fields))}
	columns := make(map[string]int, len(r.fields))
	for i, name := range r.fields {
		// Data frames save their index as a first column with no name.
		name = strings.TrimSpace(name)
		if name == "" && i > 0 {
			continue
		}
		if earlier, taken := columns[name]; taken {
			return nil, fmt.Errorf("line %d: columns %d and %d are both named %q; rename one, or %s",
				r.line, earlier+1, i+1, name, asArrays)
		}
		columns[name] = i
		h.keys[i] = append(appendQuoted(nil, name), ':')
	}
	// Separators at the end of a line make no column.
	for h.keys[len(h.keys)-1] == nil {
		h.keys = h.keys[:len(h.keys)-1]
	}
	return h, nil
}

const asArrays = "pass header=false to get every row as an array"

func (h *header) appendObject(out []byte, r row) ([]byte, error) {
	if len(r.fields) < len(h.keys) {
		return nil, fmt.Errorf("line %d has %d of the %d fields that the header on line %d names; "+
			"complete or remove it, or %s",
			r.line, len(r.fields), len(h.keys), h.line, asArrays)
	}
	out = append(out, '{')
	for i, field := range r.fields {
		if i < len(h.keys) && h.keys[i] != nil {
			out = appendComma(out)
			out = append(out, h.keys[i]...)
			out = appendQuoted(out, field)
		} else if !blank(field) {
			return nil, fmt.Errorf("line %d has a value in column %d, which the header on line %d does not name; "+
				"quote values that hold the separator, name the column, or %s",
				r.line, i+1, h.line, asArrays)
		}
	}
	return append(out, '}'), nil
}

// appendComma appends a comma unless out ends where an array or object begins.
func appendComma(out []byte) []byte {
	if last := out[len(out)-1]; last == '[' || last == '{' {
		return out
	}
	return append(out, ',')
}

func appendQuoted(out []byte, s string) []byte {
	out, _ = jsontext.AppendQuote(out, s) // fails only on invalid UTF-8
	return out
}
