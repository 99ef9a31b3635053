//go:build !race

package guestbench

import (
	"bytes"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/guests/csv"
	"quarantine.example/quarantine/guests/datamark"
	"quarantine.example/quarantine/guests/html"
	"quarantine.example/quarantine/guests/inspect"
	"quarantine.example/quarantine/guests/jq"
	"quarantine.example/quarantine/guests/normalize"
	"quarantine.example/quarantine/guests/regex"
	"quarantine.example/quarantine/guests/sdk"
	"quarantine.example/quarantine/host/sandbox"
)

var native = map[string]sdk.Func{
	"normalize": normalize.Run, "jq": jq.Run, "regex": regex.Run, "html": html.Run,
	"csv": csv.Run, "datamark": datamark.Run, "inspect": inspect.Run,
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

func corpus(tb testing.TB, name string) []byte {
	tb.Helper()
	data, err := os.ReadFile(filepath.Join("..", "..", "..", "..", "shared", "corpus", name))
	if errors.Is(err, os.ErrNotExist) {
		tb.Skip("no corpus of real tool outputs at ../shared/corpus")
	} else if err != nil {
		tb.Fatal(err)
	}
	return data
}

// A job is a guest's call on a corpus file.
type job struct{ name, file, args string }

const (
	pageArgs = `{"base":"https://example.com/wiki/page","charset":"text/html; charset=utf-8"}`
	linkArgs = `{"pattern":"https?://[^\\s)\"]+"}`
)

var jobs = map[string][]job{
	"normalize": {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
	"jq": {
		{"small", "json/jira-sprints.json", `{"query":".values | map({id, name})"}`},
		{"large", "json/github-search-repositories.json", `{"query":".items | map({id, full_name, stargazers_count})"}`},
		{"large-identity", "json/wikidata-entities-q6-q42-p31.json", `{"query":"."}`},
	},
	"regex":    {{"small", "json/jira-sprints.json", linkArgs}, {"large", "text/en-testing-guide-emoji.md", linkArgs}},
	"html":     {{"small", "html/en-mozilla-1.expected.html", pageArgs}, {"large", "html/en-wikipedia-mycenaean-greek.html", pageArgs}, {"large-links", "html/ja-wikipedia.html", pageArgs}},
	"csv":      {{"small", "text/unemployment.tsv", ""}, {"large", "text/airports.csv", ""}},
	"datamark": {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
	"inspect":  {{"small", "json/jira-sprints.json", ""}, {"large", "text/en-testing-guide-emoji.md", ""}},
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
			{"<meta charset=euc-kr><h1>\xc7\xd1</h1><p hidden>MARK", "", "# 한"},
			{deep("<div><b>", "x", "</i></p>", 20000), "", "**x**"},
		},
		"csv":      {{"a;b\r\n1,5;2\r\n", "", `[{"a":"1,5","b":"2"}]`}},
		"datamark": {{"a b", "", "a^b"}},
		"inspect":  {{"a b", "", "[]"}, {"[INST] MARK", "", `["chat-template"]`}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			module := builtin(t, name)
			for _, c := range calls {
				if got, err := module.Run(t.Context(), []byte(c.input), []byte(c.args)); err != nil || string(got.Output) != c.want {
					t.Errorf("%.60q: got %.60q and the error %v (%s), want %.60q", c.input, got.Output, err, got.Stderr, c.want)
				}
			}

			got, err := module.Run(t.Context(), nil, []byte(`{"unheard":1}`))
			if failure, ok := errors.AsType[*sandbox.Failure](err); !ok || failure.Kind != sandbox.FailExit || !bytes.Contains(got.Stderr, []byte(`unknown argument "unheard"`)) {
				t.Errorf("an unknown argument gave the error %v (%s)", err, got.Stderr)
			}

			for _, j := range jobs[name] {
				t.Run(j.name, func(t *testing.T) {
					input := corpus(t, j.file)
					want, err := native[name](input, []byte(j.args))
					if err != nil {
						t.Fatal(err)
					}
					if got, err := module.Run(t.Context(), input, []byte(j.args)); err != nil || !bytes.Equal(got.Output, want) {
						t.Errorf("the module gave %d bytes and the error %v; its source gives %d other bytes", len(got.Output), err, len(want))
					}
				})
			}
		})
	}
}
