package host_test

import (
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

// planted stands for a stranger's words.
const planted = "ZEBRAWORD"

// bed is a host, with a relay to a server for each context that a test uses.
type bed struct {
	*host.Host
	t *testing.T
}

func newBed(t *testing.T, policy string, customGuests map[string][]byte) bed {
	t.Parallel()
	for name := range customGuests {
		policy += fmt.Sprintf("\n[guests.%s]\npath = %q", name, name+".wasm")
	}
	b := bed{hosttest.Open(t, policy), t}
	for name, wasm := range customGuests {
		b.install(name, wasm)
	}
	return b
}

func (b bed) install(name string, wasm []byte) {
	path := filepath.Join(b.Home(), name+".wasm")
	hosttest.Must(b.t, os.WriteFile(path+".new", wasm, 0o600))
	hosttest.Must(b.t, os.Rename(path+".new", path))
}

// agent connects to the server "s", whose every tool gives the result in its argument "result".
func (b bed) agent(context string, posture clearance.Posture) bedAgent {
	echo := hosttest.Tools("[]", func(r hosttest.Request) { r.Reply(r.Arguments().Get("result").Str()) })
	peer := host.Peer{Caller: host.Caller{Context: context, Posture: posture}, Server: "s", Tools: host.AllTools}
	return bedAgent{hosttest.Connect(b.t, b.Host, peer, echo.Dial), b.t}
}

// steps returns the steps that were recorded for a reply.
func (b bed) steps(r hosttest.Reply) (steps []clearance.Step) {
	detail, err := b.Show(b.t.Context(), r.Clearance("call"))
	hosttest.Must(b.t, err)
	for _, block := range detail.Result.Result.Blocks {
		steps = append(steps, block.Steps...)
	}
	return steps
}

type bedAgent struct {
	*hosttest.Client
	t *testing.T
}

// anyTool is policy that lets a tainted context go on calling the server's tools.
const anyTool = "\n[servers.s]\nread_only = ['*']\n"

func (a bedAgent) get(tool, result string) hosttest.Reply {
	return a.Call(tool, `{"result":`+hosttest.Quote(result)+`}`)
}

func (a bedAgent) text(tool, text string) hosttest.Reply {
	return a.get(tool, hosttest.TextResult(text))
}

// handle returns the handle that text is withheld behind.
func (a bedAgent) handle(text string) string { return a.handleIn(a.text("get", text)) }

func (a bedAgent) handleIn(r hosttest.Reply) string {
	a.t.Helper()
	handles := hosttest.Handles(r.Text())
	if len(handles) == 0 {
		a.t.Fatalf("there is no handle in %.600s", r)
	}
	return handles[0]
}

func (a bedAgent) derive(handle, guest, args, schema string) hosttest.Reply {
	return a.Call(
		"quarantine_derive",
		fmt.Sprintf(`{"handle":%q,"guest":%q,"args":%s,"schema":%s}`, handle, guest, args, schema),
	)
}

func (a bedAgent) jq(handle, query, schema string) hosttest.Reply {
	return a.derive(handle, "jq", `{"query":`+hosttest.Quote(query)+`}`, schema)
}

func (a bedAgent) read(handle string) hosttest.Reply {
	return a.Call("quarantine_read", `{"handle":"`+handle+`"}`)
}

// expect checks a reply's verdict, and that its text holds each of parts.
func (a bedAgent) expect(r hosttest.Reply, verdict clearance.Verdict, parts ...string) {
	a.t.Helper()
	if r.Clearance("verdict") != string(verdict) {
		a.t.Errorf("want %s, got %.900s", verdict, r)
	}
	for _, part := range parts {
		if !strings.Contains(r.Text(), part) {
			a.t.Errorf("want %q in %.900s", part, r.Text())
		}
	}
}

func (a bedAgent) expectValue(r hosttest.Reply, value string) {
	a.t.Helper()
	if r.Text() != value || r.Clearance("verdict") != "cleared" || r.Clearance("taint") != "untrusted" {
		a.t.Errorf("want the cleared value %s, still untrusted; got %.900s", value, r)
	}
}

// expectNothingPlanted checks all that the agent has ever been sent.
func (a bedAgent) expectNothingPlanted() {
	a.t.Helper()
	for _, line := range a.Received() {
		if at := strings.Index(strings.ToUpper(line), planted); at >= 0 {
			a.t.Fatalf("the marker reached the client: %.400s", line[max(at-200, 0):])
		}
	}
}

func TestR1EveryReleasedByteCameFromARecordedStep(t *testing.T) {
	b := newBed(t,
		anyTool+
			`tools.get.pipeline = [{ guest = "jq", args = { query = ".body", raw = true } }, { guest = "datamark" }]`,
		nil)
	a, sent := b.agent("c", ""), "{\"body\":\"two\\u001b words\"}"
	reply := a.text("get", sent)
	a.expect(reply, clearance.Framed, `words-joined-by="^"`, `changed="1"`, "^words")
	shown, _ := hosttest.Unframe(reply.Text())
	at, names := clearance.Sum([]byte(sent)), ""
	for _, step := range b.steps(reply) {
		if step.Input != at || step.Module == (clearance.Digest{}) || step.Fuel == 0 {
			t.Errorf("this step does not follow from the last: %+v", step)
		}
		at, names = step.Output, names+" "+step.Guest
	}
	if names != " jq datamark normalize" || at != clearance.Sum([]byte(shown)) {
		t.Errorf("the steps%s do not end in what was shown, %q", names, shown)
	}
	// The handle in the frame stands for the text before normalize.
	a.expectValue(
		a.derive(a.handleIn(reply), "regex", `{"pattern":"^two\\x1b.*$","replace":"true"}`, `{"type":"boolean"}`),
		"true",
	)
}

func TestR2AValidExtractIsStillUnobserved(t *testing.T) {
	b := newBed(t, anyTool+`tools.research.pipeline = [{ guest = "jq", args = { query = ".extract" } }]`, nil)
	page := `{"title":"T","url":"https://site.example/a","extract":"` + planted + `"}`
	result := strings.TrimSuffix(hosttest.TextResult(page), "}") + `,"structuredContent":` + page + "}"
	first, second, third := b.agent("first", clearance.Strict), b.agent("second", clearance.Frame), b.agent("third",
		clearance.Strict)

	withheld := first.get("research", result)
	first.expect(
		withheld,
		clearance.Quarantined,
		"Withheld 11 bytes of text from s",
		"strict posture",
		"quarantine_derive",
	)
	first.expect(first.read(first.handleIn(withheld)), clearance.Quarantined)
	framed, again := second.get("research", result), third.get("research", result)
	second.expect(framed, clearance.Framed, planted)
	third.expect(again, clearance.Quarantined)
	if b.steps(withheld)[0].Cached || !b.steps(framed)[0].Cached || !b.steps(again)[0].Cached {
		t.Error("the guest should have run for the first context alone")
	}
	first.expectNothingPlanted()
	third.expectNothingPlanted()
}

func TestR4AHandleWorksOnlyForItsContext(t *testing.T) {
	b := newBed(t, anyTool+"tools.get.accepts_untrusted = ['result']", nil)
	owner := b.agent("owner", clearance.Sealed)
	handle := owner.handle(`{"n":1,"text":"` + planted + `"}`)
	_, err := b.CreateContext(t.Context(), host.NewContext{Name: "child", Parent: "owner", Posture: clearance.Frame})
	hosttest.Must(t, err)
	for _, other := range []bedAgent{b.agent("other", ""), b.agent("child", "")} {
		for _, reply := range []hosttest.Reply{
			other.read(handle), other.jq(handle, ".n", `{"type":"integer"}`), other.get("get", handle),
			other.read(handle + "0"),
		} {
			if !reply.Failed() || !strings.Contains(reply.Text(), "not issued to this context") {
				t.Errorf("got %s", reply)
			}
		}
		other.expectNothingPlanted()
	}
	owner.expectValue(owner.jq(handle, ".n", `{"type":"integer"}`), "1")
}

func TestR5OnlyTheSameChainIsAHit(t *testing.T) {
	b := newBed(t, anyTool, map[string][]byte{"g": sandboxtest.Print("1")})
	a := b.agent("c", clearance.Sealed)
	try := func(change, tool, input, args string, hit bool, want string) {
		t.Helper()
		reply := a.derive(a.handleIn(a.text(tool, input)), "g", args, `{"enum":[1,2]}`)
		if a.expectValue(reply, want); b.steps(reply)[0].Cached != hit {
			t.Errorf("%s: a hit should be %t", change, hit)
		}
	}
	try("first", "get", "x", `{"a":1,"b":2}`, false, "1")
	try("another call with the same result", "get", "x", `{"b":2, "a":1}`, true, "1")
	try("arguments", "get", "x", `{"a":2}`, false, "1")
	try("input", "get", "y", `{"a":1,"b":2}`, false, "1")
	try("source", "other", "x", `{"a":1,"b":2}`, false, "1")
	b.install("g", sandboxtest.Print("2"))
	try("module", "get", "x", `{"a":1,"b":2}`, false, "2")
}

func TestADamagedCacheEntryIsAMissAndIsLogged(t *testing.T) {
	t.Parallel()
	home := hosttest.Home(t, "[servers.s.tools.t]\npipeline = [{ guest = 'g' }]\n[guests.g]\npath = 'g.wasm'")
	hosttest.Must(t, os.WriteFile(filepath.Join(home, "g.wasm"), sandboxtest.Print("the guest's output"), 0o600))
	var log strings.Builder
	h, err := host.Open(host.Options{Home: home, Log: zerolog.New(zerolog.SyncWriter(&log))})
	hosttest.Must(t, err)
	for range 2 {
		got, err := h.Admit(
			t.Context(),
			host.AdmitRequest{Caller: host.Caller{Context: "c"}, Source: "s/t", Content: []byte("x")},
		)
		if hosttest.Must(t, err); !strings.Contains(got.Text(), "the guest's output") {
			t.Errorf("got %s", got.Text())
		}
		segments, _ := filepath.Glob(filepath.Join(home, "payloads", "*"))
		data, err := os.ReadFile(segments[0])
		hosttest.Must(t, err)
		for i := 30; i < len(data); i += 30 { // which is less than any payload takes
			data[i] ^= 1
		}
		hosttest.Must(t, os.WriteFile(segments[0], data, 0o600))
	}
	if hosttest.Must(t, h.Close()); strings.Count(log.String(), "cached derivation is damaged") != 1 {
		t.Errorf("the log holds %s", log.String())
	}
}

func TestRunawayGuestsAreStoppedAndOtherCallsGoOn(t *testing.T) {
	runaways := map[string][]byte{
		"loop":    sandboxtest.Loop(),
		"recurse": sandboxtest.Recurse(),
		"grow":    sandboxtest.Grow(),
		"flood":   sandboxtest.Flood(),
		"trap":    sandboxtest.Trap(planted),
		"fail":    sandboxtest.Fail(planted),
		"invalid": []byte(planted),
	}
	policy := anyTool
	for name := range runaways {
		policy += fmt.Sprintf("tools.%s.pipeline = [{ guest = %q }]\n", name, name)
	}
	a := newBed(t, policy, runaways).agent("c", "")
	for name := range runaways {
		_, wait := a.Start(
			"tools/call",
			`{"name":"`+name+`","arguments":{"result":`+hosttest.Quote(hosttest.TextResult(planted))+`}}`,
		)
		a.expect(a.text("plain", "fine"), clearance.Framed, "fine")
		reply := wait()
		a.expect(reply, clearance.Quarantined, "a guest failed on it", "Next:")
		// The pipeline may have been there to take something out, so its input stays withheld.
		a.expect(a.read(a.handleIn(reply)), clearance.Quarantined)
		a.expect(a.derive(a.handleIn(reply), "normalize", "{}", "null"), clearance.Quarantined)
	}
	a.expectNothingPlanted()
}

func TestErrorResultsSkipThePipeline(t *testing.T) {
	b := newBed(t, anyTool+`tools.get.pipeline = [{ guest = "g" }]`, map[string][]byte{"g": sandboxtest.Trap("")})
	a := b.agent("c", "")
	reply := a.get("get", `{"isError":true,"content":[{"type":"text","text":"no such issue"}]}`)
	if a.expect(reply, clearance.Framed, "no such issue"); !reply.Failed() || len(b.steps(reply)) != 1 {
		t.Errorf("got %s", reply)
	}
}

func TestAPolicyEditTakesEffectAndABrokenOneDoesNot(t *testing.T) {
	t.Parallel()
	home := hosttest.Home(t, "")
	h, err := host.Open(host.Options{Home: home})
	hosttest.Must(t, err)
	expect := func(verdict clearance.Verdict, warning string) {
		t.Helper()
		got, err := h.Admit(t.Context(), host.AdmitRequest{Caller: host.Caller{Context: "c"}, Content: []byte("x")})
		if hosttest.Must(t, err); got.Verdict != verdict || !strings.Contains(h.Warning(), warning) ||
			warning == "" && h.Warning() != "" {
			t.Errorf("got %s with the warning %q", got.Verdict, h.Warning())
		}
	}
	expect(clearance.Framed, "")
	hosttest.SetPolicy(t, home, `posture = "sealed"`)
	expect(clearance.Quarantined, "")
	hosttest.SetPolicy(t, home, `postur = "frame"`)
	expect(clearance.Quarantined, "line 1: unknown key")
	hosttest.Must(t, h.Close())
	h, err = host.Open(host.Options{Home: home})
	hosttest.Must(t, err)
	defer h.Close()
	expect(clearance.Quarantined, "line 1: unknown key")
	hosttest.SetPolicy(t, home, `posture = "frame"`)
	expect(clearance.Framed, "")

	if _, err := hosttest.Open(t, "x = 1").
		Admit(t.Context(), host.AdmitRequest{}); err == nil ||
		!strings.Contains(err.Error(), "line 1") {
		t.Errorf("with no good policy ever, got %v", err)
	}
}

func TestACallRevokedInFlightReleasesNothing(t *testing.T) {
	b := newBed(t, "[servers.s]\ntrust = 'trusted'\nhops = []", nil)
	who := host.Caller{Context: "c"}
	d, err := b.Gate(t.Context(), host.GateRequest{Caller: who, Server: "s", Tool: "get"})
	hosttest.Must(t, err)
	_, err = b.Revoke(t.Context(), host.Revocation{Call: d.Call})
	hosttest.Must(t, err)
	got, err := b.Admit(
		t.Context(),
		host.AdmitRequest{Caller: who, Source: "s/get", Call: d.Call, Content: []byte(planted)},
	)
	if err == nil || !strings.Contains(err.Error(), "revoked") {
		t.Errorf("got %s, %v", got.Result, err)
	}
}
