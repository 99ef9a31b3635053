package clearance

import (
	"fmt"
	"slices"

	"quarantine.example/quarantine/clearance/rawjson"
)

// OrNull returns the type that admits t's values and null.
func (t *Type) OrNull() *Type {
	nullable := *t
	nullable.nullable = true
	return &nullable
}

// Schema returns t as JSON Schema, in the spelling that endpoints for structured output demand.
func (t *Type) Schema() []byte { return t.appendSchema(nil) }

func (t *Type) appendSchema(dst []byte) []byte {
	if t.nullable {
		plain := *t
		plain.nullable = false
		return fmt.Appendf(dst, `{"anyOf":[%s,{"type":"null"}]}`, plain.Schema())
	}
	switch t.kind {
	case "enum":
		return t.appendEnumSchema(dst)
	case "object":
		properties, required := []byte("{"), []byte("[")
		for _, p := range t.properties {
			properties = p.typ.appendSchema(rawjson.AppendName(properties, p.name))
			if p.required {
				required = rawjson.AppendString(rawjson.AppendComma(required), p.name)
			}
		}
		return fmt.Appendf(dst, `{"type":"object","properties":%s},"required":%s],"additionalProperties":false}`,
			properties, required)
	case "array":
		return fmt.Appendf(dst, `{"type":"array","items":%s,"minItems":%d,"maxItems":%d}`,
			t.items.Schema(), t.minItems, t.maxItems)
	}
	if formatBits[t.kind] != 0 {
		return fmt.Appendf(dst, `{"type":"string","format":%q}`, t.kind)
	}
	dst = fmt.Appendf(dst, `{"type":%q`, t.kind)
	if t.min != nil {
		dst = fmt.Appendf(dst, `,"minimum":%s`, t.min.Text('f', -1))
	}
	if t.max != nil {
		dst = fmt.Appendf(dst, `,"maximum":%s`, t.max.Text('f', -1))
	}
	return append(dst, '}')
}

func (t *Type) appendEnumSchema(dst []byte) []byte {
	dst = append(dst, '{')
	if !slices.ContainsFunc(t.enum, func(v rawjson.Value) bool { return v.Kind() != rawjson.String }) {
		dst = append(dst, `"type":"string",`...)
	}
	dst = append(dst, `"enum":[`...)
	for _, choice := range t.enum {
		dst = append(rawjson.AppendComma(dst), choice.Raw()...)
	}
	return append(dst, "]}"...)
}

// HasOptional reports whether t has a property, at any depth, that is not required.
func (t *Type) HasOptional() bool {
	if t.items != nil {
		return t.items.HasOptional()
	}
	return slices.ContainsFunc(t.properties, func(p property) bool { return !p.required || p.typ.HasOptional() })
}
