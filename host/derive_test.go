package host_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

const trackerIssues = `{"issues":[{"number":39,"state":"closed","created":"2026-11-02T09:12:00Z","title":"a"},` +
	`{"number":9007199254740993,"state":"open","created":"2026-12-20T16:40:00Z","title":"` + planted + `","` + planted +
	`":1},` +
	`{"number":41,"state":"` + planted + `","created":"2026-12-18T08:05:00Z","title":"c"}]}`

func TestASealedAgentWorksWithWhatItNeverReads(t *testing.T) {
	b := newBed(t, anyTool, nil)
	a := b.agent("c", clearance.Sealed)
	handle := a.handle(trackerIssues)
	a.expectValue(a.jq(handle, `[.issues[] | select(.state == "open")] | length`, `{"type":"integer"}`), "1")
	newest := a.jq(handle, `.issues | max_by(.created)`, "null")
	a.expect(newest, clearance.Quarantined)
	a.expectValue(a.jq(a.handleIn(newest), ".number", `{"type":"integer"}`), "9007199254740993")
	a.expect(a.jq(a.handleIn(newest), ".title", `{"type":"boolean"}`), clearance.Quarantined, "does not fit")
	a.expectNothingPlanted()
	if c, err := b.Context(t.Context(), host.Caller{Context: "c"}); err != nil || c.Taint != nil {
		t.Errorf("the context should be clean; got %+v, %v", c, err)
	}
}

func TestDerivedTextGetsTheVerdictTable(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Frame)
	handle := a.handleIn(a.text("get", "name,n\n"+strings.Repeat("row,1\n", 10_000)))
	table := a.derive(handle, "csv", "{}", "null")
	a.expect(table, clearance.Framed, `{"name":"row","n":"1"}`, "That was page 1")
	a.expectValue(a.jq(a.handleIn(table), "length", `{"type":"integer"}`), "10000")
}

func TestR3TheBudgetIsSharedByAllThatComesFromOneCall(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Sealed)
	handle := a.handle("[1,2,3,4,5]")
	a.expect(
		a.jq(handle, ".", `{"type":"array","items":{"type":"integer"},"maxItems":5}`),
		clearance.Quarantined,
		"320 bits",
	)
	for i := range 4 {
		handle = a.handleIn(a.jq(handle, ".", "null")) // a new handle brings no new budget
		a.expectValue(a.jq(handle, fmt.Sprintf(".[%d]", i), `{"type":"integer"}`), fmt.Sprint(i+1))
	}
	a.expect(a.jq(handle, "true", `{"enum":[true]}`), clearance.Quarantined, "only 0 of this source's 256")
	a.expectValue(a.jq(a.handle("[1]"), ".[0]", `{"type":"integer"}`), "1")
}

func TestTheSizeOfDerivedTextSpellsNothing(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Sealed)
	reply := a.derive(a.handle("731"), "jq", `{"query":"\"x\" * .","raw":true}`, "null")
	if again := a.read(a.handleIn(reply)); strings.Contains(reply.Text()+again.Text(), "731 ") ||
		!strings.Contains(again.Text(), "under 1 KB") {
		t.Errorf("got %s, then %s", reply, again)
	}
}

func TestBadDerivationsSayWhatToDo(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Sealed)
	handle := a.handle(`"` + planted + `"`)
	for want, reply := range map[string]hosttest.Reply{
		"no such guest; use one of": a.derive(handle, "../key", "{}", "null"),
		"args must be one JSON":     a.derive(handle, "jq", "[]", "null"),
		"not a bounded type":        a.jq(handle, ".", `{"type":"string"}`),
		"try again on the same":     a.jq(handle, "error", "null"),
		"not both":                  a.Call("quarantine_derive", `{"handle":"a","handles":["b"],"guest":"jq"}`),
		"not issued":                a.jq("", ".", "null"),
	} {
		if !reply.Result().Get("isError").True() || !strings.Contains(reply.Text(), want) {
			t.Errorf("want %q, got %s", want, reply)
		}
	}
	a.expectNothingPlanted()
}

func TestR3NoMarkerReachesASealedClient(t *testing.T) {
	files := hosttest.Corpus(t, "json/")
	a := newBed(t, anyTool+`tools.contract.clear = { "$[*].id" = { type = "integer" }, "$.id" = { type = "integer" } }`,
		map[string][]byte{"liar": sandboxtest.Print(`"` + planted + `"`), "echo": sandboxtest.Echo()}).agent("c",
		clearance.Sealed)
	const bytes = `{"type":"array","items":{"type":"integer","minimum":0,"maximum":255},"maxItems":%d}`
	cleared := map[string][]string{
		"json/issue-comments.json": {`"id":9007199254740993`},
		"json/pull-request.json":   {`"id":3100452`},
	}
	for name, data := range files {
		root, err := rawjson.Parse(data)
		if err != nil {
			t.Fatalf("%s: %v", name, err)
		}
		var edits []rawjson.Edit
		for s := range root.Strings() {
			if s.Str() != "id" { // with that name marked too, the contract would find nothing to clear
				edits = append(edits, rawjson.Edit{At: s, With: []byte(hosttest.Quote(planted + s.Str()))})
			}
		}
		marked := strings.NewReplacer("\n", "", "\r", "").Replace(string(rawjson.Splice(root, edits...)))
		a.expect(a.get("get", `{"content":[],"structuredContent":`+marked+`}`), clearance.Quarantined)
		a.expect(a.text("contract", marked), clearance.Quarantined, cleared[name]...)
		handle := a.handle(marked)
		a.expect(a.read(handle), clearance.Quarantined)
		a.expect(a.derive(handle, "liar", "{}", `{"type":"boolean"}`), clearance.Quarantined)
		a.expect(a.derive(handle, "echo", "{}", `{"type":"object","properties":{}}`), clearance.Quarantined)
		// One pass over the file gives a handle to a string or a key; the rest works on that.
		first := a.handleIn(a.jq(handle, `first((.. | strings), (.. | objects | keys[]), "`+planted+`")`, "null"))
		for query, schema := range map[string]string{
			".": `{"enum":["open"]}`, "error": "null", "halt_error": "null", "debug | stderr": `{"type":"null"}`,
			"tonumber": `{"type":"boolean"}`,
			"{(.): 1}": `{"type":"object","properties":{"a":{"type":"boolean"}}}`, "explode": fmt.Sprintf(bytes, 4096),
			"ascii_downcase": `{"type":"string","format":"date"}`,
		} {
			a.expect(a.jq(first, query, schema), clearance.Quarantined)
		}
	}
	a.expectNothingPlanted()
}

const issueContract = anyTool + `
[servers.s.tools.list]
pipeline = [{ guest = "jq", args = { query = ".issues" } }]
clear = { "$[*].number" = { type = "integer" }, "$[*].state" = { enum = ["open", "closed"] } }
[servers.s.tools.titles]
input = "structured"
pipeline = [{ guest = "jq", args = { query = ".issues[:2] | map({number, title})" } }]
clear = { "$[*].number" = { type = "integer" } }
[[servers.s.tools.titles.case]]
when = { count = true }
pipeline = [{ guest = "jq", args = { query = ".issues | length" } }]
clear = { "$" = { type = "integer" } }
`

func TestAContractClearsValuesInPlace(t *testing.T) {
	b := newBed(t, issueContract, nil)
	sealed, open := b.agent("sealed", clearance.Sealed), b.agent("open", clearance.Frame)
	shape := func(r hosttest.Reply) string {
		text := r.Blocks()[0]
		for _, handle := range hosttest.Handles(text) {
			text = strings.Replace(text, `"`+handle+`"`, "H", 1)
		}
		return text
	}
	list := sealed.text("list", trackerIssues)
	if want := `[{"number":39,"state":"closed","_other":H},{"number":9007199254740993,"state":"open","_other":H},` +
		`{"number":41,"state":H,"_other":H}]`; shape(list) != want {
		t.Errorf("got %s, want %s", shape(list), want)
	}
	sealed.expectValue(
		sealed.jq(hosttest.Handles(list.Text())[1], ".created", `{"type":"string","format":"date-time"}`),
		`"2026-12-20T16:40:00Z"`,
	)

	both := strings.TrimSuffix(hosttest.TextResult(trackerIssues), "}") + `,"structuredContent":` + trackerIssues + "}"
	if got := sealed.get("titles", both); shape(got) != `[{"number":39,"title":H},{"number":9007199254740993,`+
		`"title":H}]` || len(got.Blocks()) != 2 {
		t.Errorf("got %s", got)
	}
	sealed.expectValue(sealed.Call("titles", `{"count":true,"result":`+hosttest.Quote(both)+`}`), "3")
	sealed.expectNothingPlanted()

	framed := open.get("titles", both)
	titles, err := rawjson.Parse([]byte(framed.Text()))
	hosttest.Must(t, err)
	var got []string
	for issue := range titles.Elements() {
		title, ok := hosttest.Unframe(issue.Get("title").Str())
		got = append(got, fmt.Sprint(string(issue.Get("number").Raw()), " ", title, " ", ok))
	}
	if want := "39 a true;9007199254740993 " + planted + " true"; strings.Join(got, ";") != want ||
		framed.Clearance("verdict") != "framed" {
		t.Errorf("got %s", framed)
	}
	if _, err := b.Verify(t.Context(), true); err != nil {
		t.Error(err)
	}
}

func TestASuggestedContractWorks(t *testing.T) {
	b := newBed(t, anyTool, nil)
	a := b.agent("c", clearance.Sealed)
	call := a.text("odd.name",
		`{"total":2,"items":[{"id":1,"at":"2026-01-02","x":1.5,"mixed":1,"bad key\"":1},{"id":2,"at":null,"x":1,`+
			`"mixed":"a"}]}`).Clearance("call")
	draft, err := b.SuggestContract(t.Context(), call)
	hosttest.Must(t, err)
	if strings.Contains(draft, "mixed") || strings.Contains(draft, "bad") {
		t.Errorf("the draft clears too much:\n%s", draft)
	}
	hosttest.SetPolicy(t, b.Home(), draft)
	trial, err := b.TestPolicy(t.Context(), host.Trial{Call: call})
	hosttest.Must(t, err)
	if text := trial.Text(); !strings.Contains(text, `{"at":"2026-01-02","id":1,"x":1.5,"_other":"qh_`) ||
		len(trial.Steps) != 1 ||
		trial.Steps[0].Fuel == 0 {
		t.Errorf("the draft\n%s\ngives %s in %+v", draft, text, trial.Steps)
	}
}

func TestR2OnlyWhatTheHostFetchedIsWitnessed(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch r.URL.Path {
		case "/page":
			w.Header().Set("Content-Type", "text/html; charset=ISO-8859-1")
			fmt.Fprint(w, "<h1>Caf\xe9</h1><a href=/next>on</a><p hidden>"+planted+"</p><script>"+planted+"</script>")
		case "/data":
			w.Header().Set("Content-Type", "application/json")
			fmt.Fprint(w, `{"a":"<b>"}`)
		case "/binary":
			w.Header().Set("Content-Type", "application/"+planted)
		default:
			http.NotFound(w, r)
		}
	}))
	t.Cleanup(site.Close)
	b := newBed(t, fmt.Sprintf("allow_urls = [%q]", site.URL)+anyTool, nil)
	strict, sealed := b.agent("strict", clearance.Strict), b.agent("sealed", clearance.Sealed)
	fetch := func(a bedAgent, path string) hosttest.Reply {
		return a.Call("quarantine_fetch", `{"url":"`+site.URL+path+`"}`)
	}

	strict.expect(
		fetch(strict, "/page"),
		clearance.Framed,
		"# Café",
		"[on]("+site.URL+"/next)",
		`source="quarantine/fetch"`,
	)
	strict.expect(strict.text("extract", "# Café"), clearance.Quarantined)
	strict.expect(fetch(strict, "/data"), clearance.Framed, `{"a":"<b>"}`)
	if missing, binary := fetch(strict, "/none"), fetch(strict, "/binary"); !missing.Failed() ||
		!strings.Contains(missing.Text(), "status 404. Retry: no") || !binary.Failed() {
		t.Errorf("got %s and %s", missing, binary)
	}
	withheld := fetch(sealed, "/page")
	sealed.expect(withheld, clearance.Quarantined, "witnessed")
	sealed.expectValue(
		sealed.derive(
			sealed.handleIn(withheld),
			"regex",
			`{"pattern":"(?s)^# Café.*","replace":"true"}`,
			`{"type":"boolean"}`,
		),
		"true",
	)
	strict.expectNothingPlanted()

	// This site is on loopback, so without the policy's word it is not reached.
	hosttest.SetPolicy(t, b.Home(), "")
	if refused := fetch(sealed, "/page"); !refused.Failed() ||
		!strings.Contains(refused.Text(), "not on the public internet") {
		t.Errorf("got %s", refused)
	}
	if _, err := b.Verify(t.Context(), true); err != nil {
		t.Error(err)
	}
}
