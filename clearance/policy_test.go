package clearance

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"

	"quarantine.example/quarantine/clearance/rawjson"
)

const fullPolicy = `posture = "strict"
page_bytes = 0
allow_urls = ["HTTPS://Go.dev:443/"]
keep_payloads = "1.5d"
quota = "500MB"

[servers.tracker] # a comment
private = true
hops = []
[servers.tracker.tools.list]
clear = { "$.total" = { type = "integer" } }
[[servers.tracker.tools.list.case]]
when = { kind = "issues", id = 9007199254740993 }
pipeline = [{ guest = "jq", args = { query = "map({number, title})" } }]
clear = { "$[*].number" = { type = "integer" }, "$[*]['a.b']" = { enum = ["x"] } }
`

func mustPolicy(t *testing.T, file string) *Policy {
	t.Helper()
	p, err := ParsePolicy([]byte(file))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func TestPolicyReadsAsPeopleSaveIt(t *testing.T) {
	want := mustPolicy(t, fullPolicy)
	if want.Posture != Strict || want.PageBytes != 0 || want.AllowURLs[0] != "https://go.dev" ||
		want.KeepPayloads != Duration(36*time.Hour) ||
		want.Quota != 500e6 ||
		!want.Servers["tracker"].Opening(nil).IsZero() {
		t.Errorf("got %+v", want)
	}
	utf16, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fullPolicy)
	for name, file := range map[string]string{
		"BOM": "\ufeff" + fullPolicy, "CRLF": strings.ReplaceAll(fullPolicy, "\n", "\r\n"), "UTF-16": utf16,
		"letter case": strings.Replace(fullPolicy, `posture = "strict"`, `Posture = "STRICT"`, 1),
	} {
		if got := mustPolicy(t, file); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
	if got := mustPolicy(t, ""); !reflect.DeepEqual(got, DefaultPolicy()) {
		t.Errorf("an empty file gives %+v", got)
	}
}

func TestPolicyErrorsNameTheirCause(t *testing.T) {
	for file, want := range map[string]string{
		"\n\npostur = 'frame'":                             `line 3: unknown key "postur"`,
		"[servers.a]\nprivat = true":                       `line 2: unknown key "servers.a.privat"`,
		"[servers.a.tools.b]\n\npipelin = []":              `line 3: unknown key`,
		"\nposture = 'loose'":                              `line 2: unknown posture "loose"`,
		"[servers.a]\n\ntrust = 'yes'":                     `line 3: unknown trust`,
		"servers = { a = { trust = 'yes' } }":              `line 1: unknown trust`,
		"[servers.a.tools.'*']\npipeline = []":             `line 1: "*" cannot stand for every tool`,
		"posture = 3":                                      `unknown posture "3"`,
		"posture = 'sealed'\nPosture = 'frame'":            "twice",
		"page_bytes = '40000'":                             "line 1: page_bytes does not take a TOML string",
		"[servers.a]\nallow = 'x'":                         "allow does not take a TOML string",
		"page_bytes = -1":                                  "page_bytes must be",
		"quota = '1,5GB'":                                  "not a size",
		"keep_payloads = 7":                                "line 1",
		"allow_urls = ['https://go.dev/doc']":              "not an origin",
		"allow_urls = ['go.dev']":                          "not an origin",
		"[servers.a]\ntrust = 'labelled'":                  "needs keys",
		"[servers.a]\nkeys = ['x']":                        "not a host's key",
		"[servers.a]\nhops = ['direct']":                   "unknown hop",
		"[servers.'a b']":                                  `becomes "a_b"`,
		"[servers.a.tools.b.clear]\nx = {type='null'}":     "write a path",
		"[servers.a.tools.b.clear]\n'$' = {type='string'}": "bounded only by",
		"[[servers.a.tools.b.case]]\ninput = 'text'":       "give when",
		"[guests.a]":                                       "give the path",
	} {
		if _, err := ParsePolicy([]byte(file)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, want %q", file, err, want)
		}
	}
}

func TestArgumentsChooseAContract(t *testing.T) {
	tool := mustPolicy(t, fullPolicy).Servers["tracker"].Tools["list"]
	for arguments, want := range map[string]int{
		`{"id":9007199254740993,"kind":"issues","page":2}`: 1, `{"id":9007199254740992,"kind":"issues"}`: 0,
		`{"kind":"issues"}`: 0,
	} {
		if parsed, _ := rawjson.Parse([]byte(arguments)); tool.Choose(parsed) != want {
			t.Errorf("%s chose case %d", arguments, tool.Choose(parsed))
		}
	}
	if stages := tool.Case(0).Pipeline; len(stages) != 1 || stages[0].Guest != "jq" {
		t.Errorf("values must come from a guest even with no pipeline; got %+v", stages)
	}
}

func TestR3AnOutlineShowsOnlyKeysThatPolicyWrote(t *testing.T) {
	contract := mustPolicy(t, fullPolicy).Servers["tracker"].Tools["list"].Case(1)
	o, ok := contract.Outline(
		[]byte(`[{"number":1,"title":"t","a.b":"x","obey":{"number":2}},{"number":"two","_other":1},"loose"]`),
	)
	if want := `[{"number":,"title":,"a.b":,"_other":},{"number":,"_other":},]`; !ok || string(o.Skeleton()) != want {
		t.Fatalf("got %s, want %s", o.Skeleton(), want)
	}
	var fields []string
	for _, f := range o.Fields {
		if f.Type == nil {
			fields = append(fields, string(f.Text))
		}
	}
	if want := []string{"t", `{"obey":{"number":2}}`, "two", `{"_other":1}`, "loose"}; !reflect.DeepEqual(fields,
		want) {
		t.Errorf("the free text is %q, want %q", fields, want)
	}
	for _, output := range []string{"not JSON", `{"number":1}`} {
		if _, ok := contract.Outline([]byte(output)); ok {
			t.Errorf("%s has none of the declared shape", output)
		}
	}
}
