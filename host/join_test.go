package host_test

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

func (a bedAgent) join(query, schema string, handles ...string) hosttest.Reply {
	return a.Call("quarantine_derive", fmt.Sprintf(`{"handles":["%s"],"guest":"jq","args":{"query":%s},"schema":%s}`,
		strings.Join(handles, `","`), hosttest.Quote(query), schema))
}

func TestHandlesAreJoinedAsOneArray(t *testing.T) {
	b := newBed(t, anyTool, nil)
	a := b.agent("c", clearance.Sealed)
	issues := a.handle(`[{"n":1},{"n":9007199254740993}]`)
	note := a.handleIn(a.text("note", `fixes #9007199254740993 "],[`+planted))
	query := `.[1] as $note | .[0][].n | select(. as $n | $note | contains("#\($n) "))`
	first := a.join(query, anInteger, issues, note)
	a.expectValue(first, "9007199254740993")
	const tiny = `{"type":"integer","minimum":0,"maximum":3}`
	for _, handles := range []string{
		fmt.Sprintf(`"handle":[%q,%q]`, issues, note),
		`"handles":` + hosttest.Quote(fmt.Sprintf(`[%q,%q]`, issues, note)),
	} {
		a.expectValue(a.Call("quarantine_derive",
			`{`+handles+`,"guest":"jq","args":{"query":"length"},"schema":`+tiny+`}`), "2")
	}
	a.expectValue(a.join("length", tiny, issues), "1")
	a.expectFailure(a.join(".", "null", issues, "qh_0123456789abcdefg"), "handle 2 of the list: that handle was not")
	a.expectFailure(a.join(".", "null", issues, b.agent("other", clearance.Sealed).handle("1")), "not issued")
	a.expectFailure(a.join(".", "null", slices.Repeat([]string{note}, 257)...), "1 to 256 handles")
	a.expectNothingPlanted()
	b.expectReplay()
	bundle, err := b.Export(t.Context(), first.Clearance("call"))
	hosttest.Must(t, err)
	if v, err := bundle.Verify(t.Context(), b.Key()); err != nil || v.Steps != 2 {
		t.Errorf("the bundle gave %+v, %v", v, err)
	}
}

func TestR3AJoinIsChargedToEverySource(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Sealed)
	spent, fresh, third := a.handle("1"), a.handle("2"), a.handle("3")
	a.expectValue(a.jq(spent, ".", anInteger), "1")
	a.expectValue(a.join("add", anInteger, fresh, spent, spent), "4")
	derived := a.handleIn(a.jq(a.handleIn(a.join(".", "null", fresh, spent)), ".[1]", "null"))
	a.expectValue(a.jq(derived, ".", anInteger), "1")
	a.expectValue(a.join(".[1]", anInteger, third, derived), "1")
	for handle, left := range map[string]int{spent: 0, fresh: 64, third: 192, derived: 0} {
		a.expectLeft(handle, left)
	}
	a.expect(a.join(".[0]", anInteger, third, spent), clearance.Quarantined, "only 0 of")
	a.expectLeft(third, 192)
}

func TestR5AJoinIsCachedByItsWholeChain(t *testing.T) {
	b := newBed(t, anyTool, nil)
	a := b.agent("c", clearance.Sealed)
	one, two := a.handle("1"), a.handle("23")
	cached := func(want string, handles ...string) bool {
		reply := a.join(".[0]", `{"enum":[1,12,23]}`, handles...)
		a.expectValue(reply, want)
		return !slices.ContainsFunc(b.steps(reply), func(s clearance.Step) bool { return !s.Cached })
	}
	got := []bool{
		cached("1", one, two), cached("1", one, two), cached("23", two, one),
		cached("12", a.handle("12"), a.handle("3")),          // the same bytes, cut elsewhere
		cached("1", one, a.handleIn(a.jq(two, ".", "null"))), // the same parts, made otherwise
	}
	if !slices.Equal(got, []bool{false, true, false, false, false}) {
		t.Errorf("the hits were %v", got)
	}
}

func TestAJoinTakesTheWorstOfItsSources(t *testing.T) {
	site := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprint(w, strings.Repeat("line\n", 10_000))
	}))
	t.Cleanup(site.Close)
	b := newBed(t, fmt.Sprintf("allow_urls = [%q]", site.URL)+anyTool+`tools.broken.pipeline = [{ guest = "jq", `+
		`args = { query = "error" } }]`+"\n[servers.vault]\nprivate = true\n"+
		"[servers.open]\ntrust = 'trusted'\nhops = ['retrying']\n", nil)
	a := b.agent("c", clearance.Strict)
	from := func(source string) string {
		got, err := b.Admit(t.Context(), host.AdmitRequest{
			Caller: host.Caller{Context: "c"}, Source: source, Content: []byte(planted),
		})
		hosttest.Must(t, err)
		return hosttest.Handles(got.Text())[0]
	}
	page := a.handleIn(a.Call("quarantine_fetch", `{"url":"`+site.URL+`"}`))
	a.expect(a.join(".[1][:4]", "null", page, page), clearance.Framed, "line")
	a.expect(a.join(".[1]", "null", page, from("s")), clearance.Quarantined, "unobserved", "quarantine/join")
	a.expect(a.join("1", anInteger, page, from("open")), clearance.Quarantined, "taint is unknown")
	a.expect(a.join("1", anInteger, page, a.handleIn(a.text("broken", "1"))), clearance.Quarantined, "a guest failed")
	a.expectValue(a.join("1", `{"enum":[1]}`, page, from("vault")), "1")
	if c, err := b.Context(t.Context(), host.Caller{Context: "c"}); err != nil || !slices.Contains(c.Private, "vault") {
		t.Errorf("the context should have read private data; got %+v, %v", c, err)
	}
	a.expectNothingPlanted()
}

func TestRevokingAnySourceRevokesAJoin(t *testing.T) {
	b := newBed(t, anyTool, nil)
	a := b.agent("c", clearance.Sealed)
	kept, revoked := a.handle("1"), a.text("other", "2")
	joined := a.handleIn(a.join(".", "null", kept, a.handleIn(revoked)))
	_, err := b.Revoke(t.Context(), host.Revocation{Call: revoked.Clearance("call")})
	hosttest.Must(t, err)
	a.expectFailure(a.jq(joined, ".[0]", anInteger), "revoked")
	a.expectFailure(a.join(".[0]", anInteger, kept, a.handleIn(revoked)), "revoked")
	a.expectValue(a.jq(kept, ".", anInteger), "1")
}
