//go:build !race

package guestbench

import (
	"bytes"
	"errors"
	"strings"
	"testing"

	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/csv"
	"quarantine.example/quarantine/guests/datamark"
	"quarantine.example/quarantine/guests/html"
	"quarantine.example/quarantine/guests/inspect"
	"quarantine.example/quarantine/guests/jq"
	"quarantine.example/quarantine/guests/normalize"
	"quarantine.example/quarantine/guests/regex"
	"quarantine.example/quarantine/guests/sdk"
	"quarantine.example/quarantine/guests/secrets"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host/internal/sandbox"
)

var native = map[string]sdk.Func{
	"normalize": normalize.Run, "jq": jq.Run, "regex": regex.Run, "html": html.Run,
	"csv": csv.Run, "datamark": datamark.Run, "inspect": inspect.Run, "secrets": secrets.Run,
}

func load(tb testing.TB, wasm []byte) *sandbox.Module {
	tb.Helper()
	box, err := sandbox.New("")
	if err != nil {
		tb.Fatal(err)
	}
	tb.Cleanup(func() { box.Close() })
	module, err := box.Load(wasm)
	if err != nil {
		tb.Fatal(err)
	}
	return module
}

func builtin(tb testing.TB, name string) *sandbox.Module {
	tb.Helper()
	wasm, ok := guests.Module(name)
	if !ok {
		tb.Fatalf("no built-in guest is named %s", name)
	}
	return load(tb, wasm)
}

const (
	pageArgs = `{"base":"https://example.com/wiki/page","charset":"text/html; charset=utf-8"}`
	linkArgs = `{"pattern":"https?://[^\\s)\"]+"}`
)

// A sweep is a guest's call on each tool output that matches a pattern.
type sweep struct{ name, pattern, args string }

var sweeps = map[string][]sweep{
	"jq": {
		{"identity", "json/*", `{"query":"."}`},
		{"projection", "json/*", `{"query":"[.[] | objects, (arrays[] | objects) | {id, name}]"}`},
	},
	"regex":    {{"json", "json/*", linkArgs}, {"text", "text/*", linkArgs}},
	"html":     {{"pages", "html/*", pageArgs}},
	"csv":      {{"tables", "text/*.?sv", ""}},
	"datamark": {{"json", "json/*", ""}, {"text", "text/*", ""}},
	"inspect":  {{"json", "json/*", ""}, {"text", "text/*", ""}},
	"secrets":  {{"json", "json/*", secrets.JSONArgs}, {"text", "text/*", ""}, {"pages", "html/*", ""}},
}

// matchesSource checks that a guest's module gives what its source gives when run natively.
func matchesSource(t *testing.T, module *sandbox.Module, source sdk.Func, s sweep) {
	for path, input := range corpustest.Read(t, s.pattern) {
		want, err := source(input, []byte(s.args))
		if err != nil {
			t.Fatalf("%s: %v", path, err)
		}
		got, err := module.Run(t.Context(), input, []byte(s.args))
		if err != nil || !bytes.Equal(got.Output, want) {
			t.Errorf("%s: the module gave %d bytes and the error %v; its source gives %d other bytes",
				path, len(got.Output), err, len(want))
		}
	}
}

func TestModules(t *testing.T) {
	type call struct{ input, args, want string }
	deep := func(open, inner, end string, n int) string {
		return strings.Repeat(open, n) + inner + strings.Repeat(end, n)
	}
	for name, calls := range map[string][]call{
		"jq": {
			{`{"id":12345678901234567890,"n":1.10}`, `{"query":".id + 1, .n"}`, "12345678901234567891\n1.10"},
			{`0`, `{"query":"localtime | todate"}`, `"1970-01-01T00:00:00Z"`},
			{deep("[", "", "]", 5000), `{"query":"."}`, deep("[", "", "]", 5000)},
		},
		"regex": {{"failed=2", `{"pattern":"=(\\d+)","first":"true"}`, "2"}},
		"html": {
			{
				"<meta charset=euc-kr><h1>\xc7\xd1</h1><p hidden>MARK", "",
				"# 한\n\n[Characters of hidden text left out: 4]",
			},
			{deep("<div><b>", "x", "</i></p>", 250), "", "**x**"},
			{ // 1 MB of small cells must fit the memory limit
				"<table>" + strings.Repeat("<tr><td>12.5</td><td>abc</td></tr>", 30000), "",
				"|  |  |\n|---|---|" + strings.Repeat("\n| 12.5 | abc |", 30000),
			},
		},
		"csv":      {{"a;b\r\n1,5;2\r\n", "", `[{"a":"1,5","b":"2"}]`}},
		"datamark": {{"a b", "", "a^b"}},
		"inspect":  {{"a b", "", "[]"}, {"[INST] MARK", "", `["chat-template"]`}},
		"secrets": {
			{"A=" + secrettest.GitHub("a"), "", "2-42 github-pat\n"},
			{"A=key", `{"hide":"2-5 word"}`, "A=word"},
			// Text that is all near misses must stay within the fuel.
			{strings.Repeat("xoxb-1234567890-", 60_000), "", ""},
			{strings.Repeat(`\u0067`, 170_000), "", ""},
			{strings.Repeat("-----BEGIN PRIVATE KEY-----\n", 35_000), "", ""},
			{strings.Repeat("glpat-glrt-sk-proj-", 50_000), `{"hide":"0-950000 a"}`, "a"},
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			module := builtin(t, name)
			for _, c := range calls {
				if got, err := module.Run(t.Context(), []byte(c.input), []byte(c.args)); err != nil ||
					string(got.Output) != c.want {
					t.Errorf("%.60q: got %.60q and the error %v (%s), want %.60q", c.input, got.Output, err, got.Stderr,
						c.want)
				}
			}

			got, err := module.Run(t.Context(), nil, []byte(`{"unheard":1}`))
			if failure, ok := errors.AsType[*sandbox.Failure](err); !ok || failure.Kind != sandbox.FailArgs ||
				!bytes.Contains(got.Stderr, []byte(`unknown argument "unheard"`)) {
				t.Errorf("an unknown argument gave the error %v (%s)", err, got.Stderr)
			}

			for _, s := range sweeps[name] {
				t.Run(s.name, func(t *testing.T) { matchesSource(t, module, native[name], s) })
			}
		})
	}
}
