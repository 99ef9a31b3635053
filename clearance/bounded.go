package clearance

import (
	"math"
	"math/big"
	"slices"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
)

// Budget is how many bits the types that a model declares may clear from one
// source call. There is a limit because enough numbers can encode a text.
const Budget = 256

// Type is a bounded type: a subset of JSON Schema that admits no free text (R3).
type Type struct {
	kind       string // a JSON Schema type, a string format, or "enum"
	nullable   bool
	enum       []rawjson.Value
	min, max   *big.Float
	properties []property
	items      *Type
	minItems   int
	maxItems   int
}

type property struct {
	name     string
	typ      *Type
	required bool
}

// formatBits is the capacity of each format, in the one spelling that is released.
var formatBits = map[string]float64{"date": 22, "date-time": 80, "uuid": 128}

// ParseType reads a JSON Schema and refuses one that is not bounded.
func ParseType(schema []byte) (*Type, error) {
	v, err := rawjson.Parse(schema)
	if err != nil {
		return nil, words.Of("cannot read the schema: %s", words.From(err))
	}
	return parseType(v)
}

func parseType(v rawjson.Value) (t *Type, err error) {
	if v.Kind() != rawjson.Object {
		return nil, words.Of(`a schema is an object, such as {"type":"integer"}`)
	}
	for name := range v.Members() {
		switch name.Str() {
		case "type", "enum", "format", "minimum", "maximum", "properties", "required", "items", "minItems", "maxItems",
			"additionalProperties", "title", "description", "$schema":
		default:
			return nil, words.Of("a bounded schema takes only type, enum, format, minimum, maximum, " +
				"properties, required, items, minItems and maxItems")
		}
	}
	t = &Type{kind: v.Get("type").Str()}
	if enum := v.Get("enum"); enum.Exists() {
		t.kind, t.enum = "enum", slices.Collect(enum.Elements())
		if len(t.enum) == 0 {
			return nil, words.Of("enum needs a list of at least one value")
		}
		return t, nil
	}
	switch t.kind {
	case "boolean", "null":
	case "integer", "number":
		err = t.parseRange(v)
	case "string":
		t.kind = v.Get("format").Str()
		if formatBits[t.kind] == 0 {
			err = words.Of("a string is bounded only by enum, or by the format date-time, date or uuid")
		}
	case "object":
		err = t.parseObject(v)
	case "array":
		err = t.parseArray(v)
	default:
		err = words.Of("type must be one of boolean, integer, number, null, string, object and array, or give an enum")
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func (t *Type) parseRange(v rawjson.Value) error {
	for name, bound := range map[string]**big.Float{"minimum": &t.min, "maximum": &t.max} {
		if n := v.Get(name); n.Exists() {
			*bound = number(n)
			if *bound == nil {
				return words.Of("%s must be a number that fits 64 bits", words.Name(name))
			}
		}
	}
	if t.min != nil && t.max != nil && t.min.Cmp(t.max) > 0 {
		return words.Of("minimum is above maximum")
	}
	return nil
}

func (t *Type) parseObject(v rawjson.Value) error {
	if v.Get("properties").Kind() != rawjson.Object {
		return words.Of("an object is bounded only by its declared properties")
	}
	required := map[string]bool{}
	for name := range v.Get("required").Elements() {
		required[name.Str()] = true
	}
	for name, schema := range v.Get("properties").Members() {
		typ, err := parseType(schema)
		if err != nil {
			return err
		}
		t.properties = append(t.properties, property{name.Str(), typ, required[name.Str()]})
	}
	return nil
}

func (t *Type) parseArray(v rawjson.Value) (err error) {
	limit := number(v.Get("maxItems"))
	if limit == nil || limit.Sign() < 0 || !v.Get("items").Exists() {
		return words.Of("an array is bounded only by items and maxItems")
	}
	count := func(f *big.Float) int {
		n, _ := f.Int64()
		return int(min(max(n, 0), math.MaxInt32))
	}
	t.maxItems = count(limit)
	if least := number(v.Get("minItems")); least != nil {
		t.minItems = min(count(least), t.maxItems)
	}
	t.items, err = parseType(v.Get("items"))
	return err
}

// Bits returns t's capacity: the base-2 logarithm of how many values it admits.
func (t *Type) Bits() float64 {
	switch t.kind {
	case "null":
		return 0
	case "boolean":
		return 1
	case "enum":
		return math.Log2(float64(len(t.enum)))
	case "integer":
		if t.min != nil && t.max != nil {
			width, _ := new(big.Float).Sub(t.max, t.min).Float64()
			return min(math.Log2(math.Floor(width)+1), 64)
		}
		return 64
	case "number": // a range barely narrows a float: most of them lie near zero
		return 64
	case "object":
		var bits float64
		for _, p := range t.properties {
			b := p.typ.Bits()
			if !p.required {
				b += math.Log2(1 + math.Exp2(-b)) // absence is one more value
			}
			bits += b
		}
		return bits
	case "array":
		each, lengths := t.items.Bits(), float64(t.maxItems-t.minItems+1)
		if each == 0 {
			return math.Log2(lengths)
		}
		// The longest arrays, and a geometric series for the shorter ones.
		return each*float64(t.maxItems) + math.Log2((1-math.Exp2(-each*lengths))/(1-math.Exp2(-each)))
	}
	return formatBits[t.kind]
}
