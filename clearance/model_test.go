package clearance

import (
	"strings"
	"testing"
)

func TestAModelsPolicyIsRefusedWithItsCause(t *testing.T) {
	const named = "[model]\nurl = 'http://127.0.0.1:1/v1'\nname = 'small'\n"
	const tool = "[servers.a.tools.b]\nclear = { '$.c' = { type = 'boolean' } }\n"
	for file, want := range map[string]string{
		"[model]\nname = 'small'":                    "line 1: give the model's url",
		"[model]\nurl = '127.0.0.1:8080'":            "line 2: write the model's url",
		"[model]\nurl = 'https://me:word@a.example'": "take the password out",
		"[model]\nurl = 'https://a.example'":         "give the model's name",
		named + "key_env = 'sk-key'":                 "line 4: key_env is the name",
		named + "parallel = 0":                       "line 4: parallel must be",
		named + "URL = 'http://127.0.0.1:2'":         "set twice",
		tool + "ask = { '$.c' = 'So?' }":             "needs a [model] table",
		named + tool + "ask = { '$.other' = 'So?' }": "give the answer's type in clear",
		named + tool + "ask = { '$.c' = '' }":        "give a question",
	} {
		if _, err := ParsePolicy([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q gave %v, want %q", file, err, want)
		}
	}
}

func TestATypeIsWrittenAsStrictEndpointsWantIt(t *testing.T) {
	typ, err := ParseType([]byte(`{"type":"object","required":["n"],"properties":{` +
		`"n":{"type":"integer","minimum":-1,"maximum":1e2},` +
		`"days":{"type":"array","maxItems":2,"items":{"type":"string","format":"date"}},"e":{"enum":[1,"a"]}}}`))
	if err != nil {
		t.Fatal(err)
	}
	want := `{"type":"object","properties":{"n":{"type":"integer","minimum":-1,"maximum":100},` +
		`"days":{"type":"array","items":{"type":"string","format":"date"},"minItems":0,"maxItems":2},` +
		`"e":{"enum":[1,"a"]}},"required":["n"],"additionalProperties":false}`
	if got := string(typ.Schema()); got != want || !typ.HasOptional() {
		t.Errorf("got %s", got)
	}
}
