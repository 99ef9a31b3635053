package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"runtime/debug"
	"slices"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

func textBlocks(n int, text func(i int) string) string {
	blocks := make([]string, n)
	for i := range blocks {
		blocks[i] = `{"type":"text","text":` + hosttest.Quote(text(i)) + "}"
	}
	return `{"content":[` + strings.Join(blocks, ",") + "]}"
}

func (a bedAgent) page(handle string, n int) hosttest.Reply {
	return a.Call("quarantine_read", fmt.Sprintf(`{"handle":%q,"page":%d}`, handle, n))
}

func TestALongTextInTheSmallestPagesCanBeRead(t *testing.T) {
	if build, _ := debug.ReadBuildInfo(); testing.Short() ||
		slices.Contains(build.Settings, debug.BuildSetting{Key: "-race", Value: "true"}) {
		t.Skip("it reads 32 MiB")
	}
	b := newBed(t, "page_bytes = 256"+anyTool, nil)
	a := b.agent("c", clearance.Frame)
	const pages = 130_000
	first, err := b.Admit(
		t.Context(),
		host.AdmitRequest{
			Caller:  host.Caller{Context: "c"},
			Content: []byte(strings.Repeat("x", 256*(pages-1)) + "the end"),
		},
	)
	hosttest.Must(t, err)
	handle := hosttest.Handles(first.Text())[0]
	a.expect(a.page(handle, pages), clearance.Framed, "\nthe end\n")
	a.expect(a.page(handle, 2), clearance.Framed, "That was page 2 of 130000")
	a.expect(a.page(handle, pages+1), clearance.Quarantined, "pages 1 to 130000")
}

const echoContract = anyTool + `tools.list = { pipeline = [{ guest = "echo" }], clear = { "$.n" = { type = "integer" ` +
	`}, "$[*].n" = { type = "integer" } } }`

func TestThousandsOfOutlinesAreRecorded(t *testing.T) {
	a := newBed(t, echoContract, map[string][]byte{"echo": sandboxtest.Echo()}).agent("c", clearance.Sealed)
	result := textBlocks(5000, func(i int) string { return fmt.Sprintf(`{"%s":%d}`, planted, i) })
	a.expect(a.get("list", result), clearance.Quarantined, `{"_other":"qh_`)
	a.expectNothingPlanted()
}

func TestAnOutlineWithTooManyFieldsAndNoPagesSaysSo(t *testing.T) {
	guests := map[string][]byte{"echo": sandboxtest.Echo()}
	a := newBed(t, "page_bytes = 0"+echoContract, guests).agent("c", clearance.Sealed)
	a.expect(
		a.text("list", "["+strings.Repeat(`{"n":1},`, 5000)+`{"n":1}]`),
		clearance.Quarantined,
		"over 5000 fields",
		"qh_",
	)
}

func TestOutlinesShareOnePage(t *testing.T) {
	a := newBed(t, "page_bytes = 2000"+echoContract, map[string][]byte{"echo": sandboxtest.Echo()}).agent("c",
		clearance.Frame)
	reply := a.get("list",
		textBlocks(40, func(i int) string { return fmt.Sprintf(`{"n":%d,"body":"%s"}`, i, strings.Repeat("x", 500)) }))
	if a.expect(reply, clearance.Framed, `{"n":0,"_other":"<`, "That was page 1 of"); len(reply.Text()) > 2500 {
		t.Errorf("the reply has %d bytes", len(reply.Text()))
	}
}

func TestR9AShapeAloneIsABoundedValue(t *testing.T) {
	b := newBed(t, echoContract, map[string][]byte{"echo": sandboxtest.Echo()})
	detail, err := b.Show(t.Context(), b.agent("c", clearance.Sealed).text("list", "[{},{}]").Clearance("call"))
	if hosttest.Must(t, err); detail.Result.Result.Exposure != clearance.Bounded {
		t.Errorf("got %+v", detail.Result.Result)
	}
}

func TestEmptyTextWorksEverywhere(t *testing.T) {
	b := newBed(t, anyTool, map[string][]byte{"echo": sandboxtest.Echo()})
	a := b.agent("c", clearance.Sealed)
	handle := a.handle("")
	for range 2 { // the second comes from the cache
		a.expect(a.read(a.handleIn(a.derive(handle, "echo", "{}", "null"))), clearance.Quarantined, "under 1 KB")
	}
	open := b.agent("open", clearance.Frame)
	open.expect(open.get("get", textBlocks(3, func(int) string { return "" })), clearance.Framed)
	_, err := b.Verify(t.Context(), true)
	hosttest.Must(t, err)
}

func TestAHandleIsPassedOnExactlyOrNotAtAll(t *testing.T) {
	b := newBed(
		t,
		anyTool+`tools.put.accepts_untrusted = ["body"]`,
		map[string][]byte{"latin": sandboxtest.Print("caf\xe9")},
	)
	a := b.agent("c", clearance.Sealed)
	put := func(handles ...string) (host.GateDecision, error) {
		arguments := `{"body":["` + strings.Join(handles, `","`) + `"]}`
		return b.Gate(
			t.Context(),
			host.GateRequest{Caller: host.Caller{Context: "c"}, Server: "s", Tool: "put", Arguments: []byte(arguments)},
		)
	}
	some := hosttest.Handles(a.get("get", textBlocks(2, func(i int) string { return fmt.Sprint("café ", i) })).Text())
	if d, err := put(some[1], a.handle("other"), some[0]); err != nil ||
		string(d.Arguments) != `{"body":["café 1","other","café 0"]}` {
		t.Errorf("got %s, %v", d.Arguments, err)
	}
	if d, err := put(a.handleIn(a.derive(some[0], "latin", "{}", "null"))); err == nil ||
		!strings.Contains(err.Error(), "not UTF-8") {
		t.Errorf("got %s, %v", d.Arguments, err)
	}
}

func TestReadingAWithheldImageGivesTheTrueReason(t *testing.T) {
	a := newBed(t, anyTool, nil).agent("c", clearance.Strict)
	handle := a.handleIn(a.get("get", `{"content":[{"type":"image","mimeType":"image/png","data":"AAAA"}]}`))
	a.expect(a.read(handle), clearance.Quarantined, "the strict posture does not show")
}

func TestR4AChildsOwnSchemaClearsNoWordsForItsParent(t *testing.T) {
	b := newBed(t, anyTool, nil)
	parent := host.Caller{Context: "planner", Posture: clearance.Sealed}
	_, err := b.Context(t.Context(), parent)
	hosttest.Must(t, err)
	b.agent(parent.Context, parent.Posture).handle("")
	for i, c := range []struct {
		value, schema string
		want          clearance.Verdict
	}{
		{"42", `{"type":"integer"}`, clearance.Cleared},
		{`["2026-01-02",true]`, `{"enum":[["2026-01-02",true]]}`, clearance.Cleared},
		{`"` + planted + `"`, `{"enum":["` + planted + `"]}`, clearance.Quarantined},
		{
			`{"` + planted + `":true}`, `{"type":"object","properties":{"` + planted + `":{"type":"boolean"}}}`,
			clearance.Quarantined,
		},
		{
			"[" + strings.Repeat("90,", 40) + "90]", `{"enum":[[` + strings.Repeat("90,", 40) + `90]]}`,
			clearance.Quarantined,
		},
	} {
		name := fmt.Sprint("reader", i)
		_, err := b.CreateContext(
			t.Context(),
			host.NewContext{Name: name, Parent: parent.Context, Posture: clearance.Frame},
		)
		hosttest.Must(t, err)
		child := b.agent(name, "")
		child.expectValue(child.jq(child.handle("0"+strings.Repeat(" ", 50_000)), c.value, c.schema), c.value)
		report, err := b.Report(t.Context(), host.Report{Child: name, Text: []byte(c.value)})
		if err != nil || report.Verdict != c.want || strings.Contains(report.Text(), planted) {
			t.Errorf("%s: want %s, got %s, %v", c.value, c.want, report.Result, err)
		}
	}
}

func TestATrialOfACaseThatIsNotThereIsRefused(t *testing.T) {
	b := newBed(t, issueContract, nil)
	call := b.agent("c", clearance.Sealed).text("titles", trackerIssues).Clearance("call")
	if _, err := b.TestPolicy(t.Context(), host.Trial{Call: call, Case: 2}); err == nil ||
		!strings.Contains(err.Error(), "no case 2") {
		t.Errorf("got %v", err)
	}
}

func TestManyBlocksArePagedWithNothingLost(t *testing.T) {
	a := newBed(t, "page_bytes = 3000"+anyTool, nil).agent("c", clearance.Frame)
	var want, got strings.Builder
	reply := a.get("get", textBlocks(600, func(i int) string {
		text := strings.Repeat(fmt.Sprint(i, "é "), i%7*i%400)
		want.WriteString(text)
		return text
	}))
	for handle, page := a.handleIn(reply), 2; !reply.Failed(); page++ {
		for _, block := range reply.Blocks() {
			if text, ok := hosttest.Unframe(block); ok {
				got.WriteString(text)
			}
		}
		reply = a.page(handle, page)
	}
	if got.String() != want.String() {
		t.Errorf("got %d bytes of %d, then %s", got.Len(), want.Len(), reply)
	}
}

func TestAPolicySavedByRenamingNeverLapses(t *testing.T) {
	b := newBed(t, `posture = "sealed"`, nil)
	sealed := func() {
		if p, err := b.Policy(); err != nil || p.Posture != clearance.Sealed {
			t.Errorf("got %+v, %v", p, err)
		}
	}
	sealed()
	path := filepath.Join(b.Home(), "config.toml")
	hosttest.Must(t, os.Rename(path, path+"~"))
	time.AfterFunc(time.Millisecond, func() { _ = os.Rename(path+"~", path) })
	sealed()
}

func TestAPanicFailsOnlyItsMessage(t *testing.T) {
	var unopened host.Host
	_, sent := unopened.Send(t.Context(), host.Outgoing{Data: []byte(`{"jsonrpc":"2.0","id":1,"method":"tools/list"}`)})
	_, received := unopened.Receive(t.Context(), host.Incoming{})
	for _, err := range []error{sent, received} {
		if err == nil || !strings.Contains(err.Error(), "a bug in quarantine") {
			t.Errorf("got %v", err)
		}
	}
}
