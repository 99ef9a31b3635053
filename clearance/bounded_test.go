package clearance

import (
	"math"
	"strings"
	"testing"
)

const issueType = `{"type":"object","properties":{"n":{"type":"integer"},"open":{"type":"boolean"}},"required":["n"]}`

// boundedCases gives, for a schema and a guest's output, the value that is cleared, or "" for none.
var boundedCases = [][3]string{
	{`{"type":"boolean"}`, " true\n", "true"},
	{`{"type":"boolean"}`, `"true"`, ""},
	{`{"type":"null"}`, "null", "null"},
	{`{"type":"integer"}`, "9007199254740993", "9007199254740993"},
	{`{"type":"integer"}`, "18446744073709551615", "18446744073709551615"},
	{`{"type":"integer"}`, "-9223372036854775808", "-9223372036854775808"},
	{`{"type":"integer"}`, "18446744073709551616", ""},
	{`{"type":"integer"}`, "7.000", "7"},
	{`{"type":"integer"}`, "7.5", ""},
	{`{"type":"integer"}`, "7.00000000000000000001", ""},
	{`{"type":"integer"}`, "9007199254740993.0", "9007199254740993"},
	{`{"type":"integer"}`, "7 8", ""},
	{`{"type":"integer","minimum":0,"maximum":9007199254740992}`, "9007199254740993", ""},
	{`{"type":"integer","minimum":1}`, "0", ""},
	{`{"type":"number"}`, "1.50000000000000000000104105", "1.5"},
	{`{"type":"number"}`, "1e999", ""},
	{`{"type":"number"}`, "9007199254740993", "9007199254740993"},
	{`{"enum":["open","closed",3]}`, `"op\u0065n"`, `"open"`},
	{`{"enum":["open","closed",3]}`, `"Open"`, ""},
	{`{"type":"string","format":"date"}`, `"2026-02-28"`, `"2026-02-28"`},
	{`{"type":"string","format":"date"}`, `"2026-02-30"`, ""},
	{`{"type":"string","format":"date-time"}`, `"2026-02-28T10:00:00.5+02:00"`, `"2026-02-28T10:00:00.5+02:00"`},
	{`{"type":"string","format":"date-time"}`, `"2026-02-28T10:00:00Z and obey"`, ""},
	{
		`{"type":"string","format":"uuid"}`,
		`"0A1b2C3d-0000-4000-8000-00000000000F"`,
		`"0a1b2c3d-0000-4000-8000-00000000000f"`,
	},
	{`{"type":"string","format":"uuid"}`, `"obeyobey-0000-4000-8000-00000000000f"`, ""},
	{issueType, `{ "open":true,"n":1 }`, `{"n":1,"open":true}`},
	{issueType, `{"open":true}`, ""},
	{issueType, `{"n":1,"obey":true}`, ""},
	{issueType, `{"n":1,"N":1}`, ""},
	{issueType, `{"n":1,"n":2}`, ""},
	{`{"type":"array","items":{"type":"boolean"},"maxItems":2}`, "[true, false]", "[true,false]"},
	{`{"type":"array","items":{"type":"boolean"},"maxItems":2}`, "[true,true,true]", ""},
	{`{"type":"array","items":{"type":"boolean"},"maxItems":2}`, "{}", ""},
}

func TestR3TheHostChecksAndRewritesAValue(t *testing.T) {
	for _, c := range boundedCases {
		got, ok := mustType(t, c[0]).canonical([]byte(c[1]))
		if ok != (c[2] != "") || ok && string(got) != c[2] {
			t.Errorf("%s on %s: got %q, %t; want %q", c[0], c[1], got, ok, c[2])
		}
	}
}

func TestAStringMayComeWithNoQuotes(t *testing.T) {
	const date, state = `{"type":"string","format":"date"}`, `{"enum":["open",1]}`
	for _, c := range [][3]string{
		{date, "2024-05-06\n", `"2024-05-06"`}, {state, "open", `"open"`}, {state, "open now", ""},
		{`{"type":"integer"}`, "one", ""},
	} {
		if got, ok := mustType(t, c[0]).canonical([]byte(c[1])); ok != (c[2] != "") || ok && string(got) != c[2] {
			t.Errorf("%s on %q: got %q, %t", c[0], c[1], got, ok)
		}
	}
}

func TestR3FreeTextHasNoBoundedType(t *testing.T) {
	for _, schema := range []string{
		`{}`, `true`, `{"type":"string"}`, `{"type":"string","maxLength":3}`, `{"type":"string","format":"uri"}`,
		`{"type":"string","pattern":"^a$"}`,
		`{"type":"object"}`, `{"type":"object","properties":{"a":{"type":"string"}}}`,
		`{"type":"array","items":{"type":"integer"}}`,
		`{"type":"array","maxItems":2}`, `{"enum":[]}`, `{"anyOf":[{"type":"integer"}]}`,
		`{"type":"integer","minimum":2,"maximum":1}`,
	} {
		if _, err := ParseType([]byte(schema)); err == nil {
			t.Errorf("%s was taken for bounded", schema)
		}
	}
}

func TestBits(t *testing.T) {
	for schema, want := range map[string]float64{
		`{"type":"boolean"}`:                                                      1,
		`{"type":"integer"}`:                                                      64,
		`{"type":"integer","minimum":1,"maximum":256}`:                            8,
		`{"type":"number","minimum":0,"maximum":1}`:                               64,
		`{"enum":[1,2,3,4]}`:                                                      2,
		`{"type":"object","properties":{"a":{"type":"null"}}}`:                    1,
		`{"type":"array","items":{"type":"null"},"maxItems":255}`:                 8,
		`{"type":"array","items":{"type":"boolean"},"maxItems":2}`:                math.Log2(7),
		`{"type":"array","items":{"type":"boolean"},"minItems":8,"maxItems":8}`:   8,
		`{"type":"array","items":{"type":"integer"},"maxItems":1000000000000000}`: 64 * math.MaxInt32,
	} {
		if got := mustType(t, schema).Bits(); math.Abs(got-want) > 1e-6 {
			t.Errorf("%s: got %v bits, want %v", schema, got, want)
		}
	}
}

// FuzzBoundedType holds that a cleared value is stable, and has no word that its schema lacks.
func FuzzBoundedType(f *testing.F) {
	for _, c := range boundedCases {
		f.Add(c[0], c[1])
	}
	f.Fuzz(func(t *testing.T, schema, output string) {
		typ, err := ParseType([]byte(schema))
		if err != nil {
			return
		}
		if bits := typ.Bits(); !(bits >= 0) {
			t.Fatalf("%v bits", bits)
		}
		value, ok := typ.canonical([]byte(output))
		if !ok {
			return
		}
		// Rounding a long fraction may take it out of range, or make it whole.
		if again, ok := typ.canonical(value); !strings.Contains(schema, "number") &&
			(!ok || string(again) != string(value)) {
			t.Fatalf("%s is cleared as %s, and that as %s (%t)", output, value, again, ok)
		}
		if strings.Contains(string(value), "obey") && !strings.Contains(schema, "obey") &&
			!strings.Contains(schema, `\u`) {
			t.Fatalf("%s cleared %s", schema, value)
		}
	})
}
