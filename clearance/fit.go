package clearance

import (
	"bytes"
	"encoding/hex"
	"math"
	"math/big"
	"strconv"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance/rawjson"
)

// maxBare is the longest text that is taken for a string with no quotes.
const maxBare = 1 << 10

// canonical checks data against t and writes the value anew. Spacing, order and
// spelling could all carry text, so none of the guest's bytes are released.
func (t *Type) canonical(data []byte) ([]byte, bool) {
	v, err := rawjson.Parse(data)
	if err != nil && len(data) <= maxBare { // as regex writes a match, and jq a raw string
		v, err = rawjson.Parse(rawjson.AppendString(nil, bytes.TrimSpace(data)))
	}
	if err != nil {
		return nil, false
	}
	return t.fit(nil, v)
}

func (t *Type) fit(dst []byte, v rawjson.Value) ([]byte, bool) {
	if t.nullable && v.Kind() == rawjson.Null {
		return append(dst, "null"...), true
	}
	switch t.kind {
	case "null":
		return append(dst, "null"...), v.Kind() == rawjson.Null
	case "boolean":
		return strconv.AppendBool(dst, v.True()), v.Kind() == rawjson.Bool
	case "enum":
		for _, choice := range t.enum {
			if rawjson.Equal(choice, v) {
				return append(dst, rawjson.Canonical(choice.Raw())...), true
			}
		}
		return nil, false
	case "integer", "number":
		return t.fitNumber(dst, v)
	case "object":
		return t.fitObject(dst, v)
	case "array":
		if n := v.Len(); v.Kind() != rawjson.Array || n < t.minItems || n > t.maxItems {
			return nil, false
		}
		dst = append(dst, '[')
		for element := range v.Elements() {
			var ok bool
			if dst, ok = t.items.fit(rawjson.AppendComma(dst), element); !ok {
				return nil, false
			}
		}
		return append(dst, ']'), true
	}
	text, ok := fitFormat(t.kind, v.Text())
	return rawjson.AppendString(dst, text), ok
}

func (t *Type) fitNumber(dst []byte, v rawjson.Value) ([]byte, bool) {
	n := number(v)
	if n == nil || t.min != nil && n.Cmp(t.min) < 0 || t.max != nil && n.Cmp(t.max) > 0 {
		return nil, false
	}
	if i, accuracy := n.Int64(); accuracy == big.Exact && n.IsInt() {
		return strconv.AppendInt(dst, i, 10), true
	}
	if u, accuracy := n.Uint64(); accuracy == big.Exact && n.IsInt() {
		return strconv.AppendUint(dst, u, 10), true
	}
	f, _ := n.Float64()
	if math.Abs(f) >= 1<<53 { // written so that nobody takes it for an exact integer
		return strconv.AppendFloat(dst, f, 'e', -1, 64), t.kind == "number"
	}
	return append(dst, jsontext.Float(f).String()...), t.kind == "number"
}

func (t *Type) fitObject(dst []byte, v rawjson.Value) ([]byte, bool) {
	undeclared := v.Len()
	if v.Kind() != rawjson.Object || undeclared > len(t.properties) {
		return nil, false
	}
	dst = append(dst, '{')
	for _, p := range t.properties {
		member, ok := v.Get(p.name), !p.required
		if member.Exists() {
			undeclared--
			dst, ok = p.typ.fit(rawjson.AppendName(dst, p.name), member)
		}
		if !ok {
			return nil, false
		}
	}
	return append(dst, '}'), undeclared == 0
}

// number returns v, with enough precision to tell whether it is whole. An
// integer past 64 bits is refused, never rounded, and so is what no float64 can hold.
func number(v rawjson.Value) *big.Float {
	if v.Kind() != rawjson.Number || len(v.Raw()) > 64 {
		return nil
	}
	s := string(v.Raw())
	if i, err := strconv.ParseInt(s, 10, 64); err == nil {
		return new(big.Float).SetInt64(i)
	}
	if u, err := strconv.ParseUint(s, 10, 64); err == nil {
		return new(big.Float).SetUint64(u)
	}
	mantissa, _, _ := strings.Cut(strings.ToLower(s), "e")
	switch f, err := strconv.ParseFloat(s, 64); {
	case err != nil || !strings.ContainsAny(s, ".eE"), f == 0 && strings.Trim(mantissa, "-0.") != "":
		return nil
	case f == 0:
		return new(big.Float)
	}
	n, _, _ := big.ParseFloat(s, 10, 256, big.ToNearestEven)
	return n
}

func fitFormat(format string, text []byte) (string, bool) {
	if len(text) > 40 {
		return "", false
	}
	if format == "uuid" {
		if len(text) != 36 || text[8] != '-' || text[13] != '-' || text[18] != '-' || text[23] != '-' {
			return "", false
		}
		digits, err := hex.DecodeString(string(bytes.ReplaceAll(text, []byte("-"), nil)))
		return string(bytes.ToLower(text)), err == nil && len(digits) == 16
	}
	layout := time.RFC3339Nano
	if format == "date" {
		layout = time.DateOnly
	}
	when, err := time.Parse(layout, string(text))
	return when.Format(layout), err == nil
}

// Fits reports whether v is of type t. It clears nothing: only Judge does.
func (t *Type) Fits(v rawjson.Value) bool {
	_, ok := t.fit(nil, v)
	return ok
}

// Wordless reports whether data is JSON with no key or string of its author's own
// wording, and about how many bits it carries, at four to a digit.
func Wordless(data []byte) (bits float64, ok bool) {
	v, err := rawjson.Parse(data)
	if err != nil || bytes.IndexByte(data, '{') >= 0 {
		return 0, false
	}
	for s := range v.Strings() {
		formatted := false
		for format := range formatBits {
			_, fits := fitFormat(format, s.Text())
			formatted = formatted || fits
		}
		if !formatted {
			return 0, false
		}
	}
	return 4 * float64(len(data)), true
}
