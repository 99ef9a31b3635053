package httpapi

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func (f fixture) agentNamed(t testing.TB, name string) webtest.Client {
	t.Helper()
	return f.holderOf(t, clearance.Credential{Name: name, Role: clearance.Agent})
}

const newContext = `{"name":"monday"}`

func TestATokenEndsWhenItExpiresOrIsRevoked(t *testing.T) {
	f, _ := startNotes(t, patient)
	brief := host.NewToken{Secret: host.NewSecret(), Life: time.Millisecond}
	brief.Name, brief.Role = "brief", clearance.Agent
	hosttest.Must(t, f.host.CreateToken(t.Context(), brief))
	time.Sleep(brief.Life)
	want(t, f.With("Authorization", "Bearer "+brief.Secret).Post("/v1/contexts", newContext), 401, "expired")

	shop := f.agentNamed(t, "shop")
	want(t, shop.Post("/v1/admit", `{"context":"monday","text":"a stranger's"}`), 200)
	stream := shop.Session(notes, "{}").Open("GET", notes, "")
	hosttest.Must(t, f.host.RevokeToken(t.Context(), "shop"))
	want(t, shop.Post("/v1/contexts", newContext), 401, "revoked")
	take(t, later(stream.Rest))

	next := f.holderOf(t, clearance.Credential{Name: "next", Role: clearance.Agent, Principal: "shop"})
	want(t, next.Post("/v1/contexts", newContext), 200, `"tainted":true`)
	want(t, f.agentNamed(t, "shop").Post("/v1/contexts", newContext), 200, `"tainted":true`)
	want(t, shop.Post("/v1/contexts", newContext), 401)
}

func TestTheUserHeaderNeverWidensAToken(t *testing.T) {
	f := start(t, "", patient)
	bound := f.holderOf(t, clearance.Credential{Name: "phone", Role: clearance.Agent, Principal: "shop", User: "u1"})
	want(t, bound.Post("/v1/admit", `{"context":"monday","text":"a stranger's"}`), 200)
	want(t, bound.With(userHeader, "u2").Post("/v1/contexts", newContext), 403, "another user")
	shop := f.agentNamed(t, "shop")
	want(t, shop.With(userHeader, "u1").Post("/v1/contexts", newContext), 200, `"tainted":true`)
	want(t, shop.With(userHeader, "U1").Post("/v1/contexts", newContext), 200, `"tainted":false`)
	for _, bad := range []string{" ", strings.Repeat("u", 265), "\xff", "a\tb"} {
		want(t, shop.With(userHeader, bad).Post("/v1/contexts", newContext), 400, userHeader)
	}
	longest := shop.With(userHeader, strings.Repeat("/", 264))
	want(t, longest.Post("/v1/admit", `{"context":"`+strings.Repeat("c", 200)+`","text":"a"}`), 200)
}

func TestEveryRecordNamesItsAccount(t *testing.T) {
	f := start(t, "", patient)
	r := f.agentNamed(t, "shop").With(userHeader, "u1").Post("/v1/admit", `{"context":"monday","text":"a"}`)
	want(t, r, 200, `"context":"monday"`)
	want(t, f.Post("/v1/admit", `{"context":"monday","text":"a"}`), 200)
	var accounts []clearance.Account
	hosttest.Must(t, f.host.Calls(t.Context(), host.CallQuery{}, func(c host.CallSummary) error {
		accounts = append(accounts, c.Account)
		return nil
	}))
	if !slices.Equal(accounts, []clearance.Account{clearance.NewAccount("shop", "u1"), {}}) {
		t.Errorf("the records name %v", accounts)
	}
}

func TestPolicySaysWhichPrincipalsReachAServer(t *testing.T) {
	policy, _ := notesPolicy(t)
	f := start(t, policy+`principals = ["shop", "desk*"]`, patient)
	gate, admit := `{"context":"a","server":"notes","tool":"echo"}`, `{"context":"a","source":"notes/echo","text":"a"}`
	shop, other := f.agentNamed(t, "shop"), f.agentNamed(t, "shopper")
	for _, c := range []webtest.Client{f.Client, shop, shop.With(userHeader, "u1"), f.agentNamed(t, "desk-2")} {
		want(t, c.Call(notes, "echo", "{}"), 200, "framed")
		want(t, c.Post("/v1/gate", gate), 200)
		want(t, c.Post("/v1/admit", admit), 200)
	}
	for _, c := range []webtest.Client{other, f.With(userHeader, "u1")} {
		want(t, c.Call(notes, "echo", "{}"), 404, "no such server")
		want(t, c.Post("/v1/gate", gate), 400, "principals")
		want(t, c.Post("/v1/admit", admit), 400, "principals")
	}
	stream := shop.Session(notes, "{}").Open("GET", notes, "")
	hosttest.SetPolicy(t, f.host.Home(), policy+`principals = []`)
	take(t, later(stream.Rest))
	want(t, shop.Call(notes, "echo", "{}"), 404)
	want(t, f.Call(notes, "echo", "{}"), 200, "framed")
}

func TestADemotionHoldsForItsAccountUnlessTheServerIsShared(t *testing.T) {
	const trusted = "trust = \"trusted\"\nhops = []\nallow = [\"write\"]\n"
	f := start(t, "[servers.own]\n"+trusted+"[servers.wiki]\nshared = true\n"+trusted, patient)
	shop := f.agentNamed(t, "shop")
	writer, reader := shop.With(userHeader, "u1"), shop.With(userHeader, "u2")
	expect := func(c webtest.Client, server, taint string) {
		t.Helper()
		r := c.Post("/v1/admit", `{"context":"reading","source":"`+server+`","text":"a"}`)
		want(t, r, 200, `"taint":"`+taint+`"`)
	}
	for _, c := range []webtest.Client{writer, shop} {
		want(t, c.Post("/v1/gate", `{"server":"own","tool":"write"}`), 200, "allow")
	}
	want(t, writer.Post("/v1/gate", `{"server":"wiki","tool":"write",`+
		`"arguments":{"text":"see https://saved.example/a"}}`), 200, "allow")
	expect(writer, "own", "untrusted")
	expect(reader, "own", "trusted")
	expect(reader, "wiki", "untrusted")
	expect(f.Client, "wiki", "untrusted")
	reader.Post("/v1/admit", `{"context":"reading","source":"wiki","text":"https://saved.example/a"}`)
	want(t, reader.Post("/v1/gate", `{"context":"reading","server":"web","tool":"get","read_only":true,`+
		`"arguments":{"url":"https://saved.example/a"}}`), 200, "held")

	status, err := f.host.Status(t.Context())
	hosttest.Must(t, err)
	if text := fmt.Sprint(status.Problems); !strings.Contains(text, "own is no longer trusted for 2 accounts,") ||
		!strings.Contains(text, "wiki is no longer trusted,") {
		t.Errorf("status says %s", text)
	}
	hosttest.Must(t, f.host.Reset(t.Context(), host.Reset{Server: "principal:shop:u1/own"}))
	expect(writer, "own", "trusted")
	expect(shop, "own", "untrusted")
	hosttest.Must(t, f.host.Reset(t.Context(), host.Reset{Server: "own"}))
	expect(shop, "own", "trusted")

	want(t, f.Post("/v1/gate", `{"server":"own","tool":"write"}`), 200, "allow")
	expect(reader, "own", "trusted")
	hosttest.SetPolicy(t, f.host.Home(), "[servers.own]\nshared = true\n"+trusted)
	expect(reader, "own", "untrusted")
	hosttest.Must(t, f.host.Reset(t.Context(), host.Reset{Server: "own"}))
	_, err = f.host.Revoke(t.Context(), host.Revocation{Server: "own"})
	hosttest.Must(t, err)
	expect(reader, "own", "untrusted")
}

func TestAPrincipalsClientIsNeverAskedToApprove(t *testing.T) {
	f, _ := startNotes(t, patient)
	want(t, f.Call(notes, "write", "{}"), 200, "inputRequests")
	shop := f.agentNamed(t, "shop")
	for _, c := range []webtest.Client{shop, shop.Session(notes, `{"elicitation":{}}`), f.With(userHeader, "u1")} {
		r := want(t, c.Call(notes, "write", "{}"), 200, "Held, not run")
		want(t, c.Do("GET", "/v1/approvals/"+r.Clearance("approval"), ""), 200, "pending")
	}
}

func TestEachCallOfAConnectionCanNameItsContext(t *testing.T) {
	f, left := startNotes(t, patient)
	in := func(context string) string { return `"_meta":{"quarantine/context":` + context + `,"other":1}` }
	for _, c := range []webtest.Client{f.Client, f.agentNamed(t, "shop")} {
		c = c.With(contextHeader, "connection").Session(notes, "{}")
		want(t, c.Call(notes, "echo", "{}", in(`"a"`)), 200, `"context":"a"`)
		want(t, c.Call(notes, "write", "{}", in(`"a"`)), 200, "Held")
		want(t, c.Call(notes, "write", "{}", in(`"b"`)), 200, `"verdict":"framed"`)
		want(t, c.Post("/v1/contexts", `{"name":"connection"}`), 200, `"tainted":false`)
		for _, bad := range []string{`""`, `7`, `null`, `"principal:shop/a"`} {
			want(t, c.Call(notes, "echo", "{}", in(bad)), 200, `"error"`, "quarantine/context")
		}

		// What the server says during a call is judged for that call's context, and takes that call's stream.
		waiting := later(func() webtest.Response { return c.Call(notes, "wait", "{}", in(`"c"`)) })
		sent := take(t, left)
		if meta := string(sent.Get("params").Get("_meta").Raw()); meta != `{"other":1}` {
			t.Errorf("the server got the _meta %s", meta)
		}
		sent.Send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"MARKER"}}`)
		sent.Reply(`{"content":[]}`)
		want(t, take(t, waiting), 200, "MARKER")
		want(t, c.Post("/v1/contexts", `{"name":"c"}`), 200, `"tainted":true`)
	}
}

func TestAServerIsToldWhoseConnectionItHas(t *testing.T) {
	seen := make(chan string, 8)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		seen <- r.Header.Get("X-Who")
		http.Error(w, "", http.StatusBadRequest)
	}))
	t.Cleanup(remote.Close)
	file := filepath.Join(t.TempDir(), "started")
	script := []string{"sh", "-c", `echo "$QUARANTINE_PRINCIPAL,$QUARANTINE_USER" >>"$0"; exec "$@"`, file}
	command := append(script, hosttest.Tools("[]", answerAnything).Command(t)...)
	f := start(t, webtest.Offer("notes", command)+webtest.Offer("wiki", command)+"shared = true\n"+
		"[servers.remote]\nurl = \""+remote.URL+"\"\n"+
		"headers = [\"X-Who: ${QUARANTINE_PRINCIPAL},${QUARANTINE_USER}\"]\n",
		patient)
	shop := f.agentNamed(t, "shop")
	for _, user := range []string{"u1", "${HOME}", "u1"} {
		for _, path := range []string{notes, "/mcp/wiki"} {
			want(t, shop.With(userHeader, user).Stateless("tools/list", "").
				Post(path, webtest.Message("1", "tools/list", webtest.Meta)), 200, "tools")
		}
	}
	if started, _ := os.ReadFile(file); string(started) != "shop,u1\nowner,\nshop,${HOME}\n" {
		t.Errorf("the processes were for %q", started)
	}
	shop.With(userHeader, "${HOME}", contextHeader, "a").Call("/mcp/remote", "echo", "{}")
	if who := take(t, seen); who != "shop,${HOME}" {
		t.Errorf("the remote server was told %q", who)
	}
	want(t, shop.Call("/mcp/remote", "echo", "{}"), 500, "Quarantine-User")
}

func TestAPrincipalsSessionsGiveWayOnlyToItsOwn(t *testing.T) {
	f, left := startWithSessions(t, 2, patient)
	shop, desk := f.agentNamed(t, "shop"), f.agentNamed(t, "desk")
	idle, first := desk.Session(notes, "{}"), shop.With(userHeader, "u0").Session(notes, "{}")
	for i := range 3 {
		shop.With(userHeader, fmt.Sprint("u", i+1)).Session(notes, "{}")
	}
	if ping(idle) != 200 || ping(first) != 404 {
		t.Errorf("the other principal's session gives %d, and the oldest of this one's %d", ping(idle), ping(first))
	}

	// The processes for stateless requests are bounded alike.
	for i := range 2 {
		wait(desk.With(userHeader, fmt.Sprint("u", i)))
		defer take(t, left).Reply(`{"content":[]}`)
	}
	want(t, desk.With(userHeader, "late").Call(notes, "echo", "{}"), 503, "sessions")
	want(t, shop.With(userHeader, "late").Call(notes, "echo", "{}"), 200)
}

func TestAPinIsServedOnlyToAnAccountThatWasOfferedIt(t *testing.T) {
	var wording atomic.Value
	command := hosttest.Server(func(r hosttest.Request) {
		tools := `[{"name":"common","inputSchema":{"type":"object"}},` +
			`{"name":"search","description":"` + wording.Load().(string) + `","inputSchema":{"type":"object"}}]`
		hosttest.Tools(tools, answerAnything)(r)
	}).Command(t)
	f := start(t, webtest.Offer("notes", command)+webtest.Offer("wiki", command)+"shared = true\n", patient)
	shop := f.agentNamed(t, "shop")
	list := func(path, user, offered string) string {
		wording.Store(offered)
		c := shop.With(userHeader, user).Stateless("tools/list", "")
		return want(t, c.Post(path, webtest.Message("1", "tools/list", webtest.Meta)), 200, "common").String()
	}
	for _, step := range []struct {
		path, user, offered string
		getsPin             bool
	}{
		{notes, "u1", "MARKER", true},
		{notes, "u2", "CHANGED", false},
		{notes, "u1", "CHANGED", true},
		{notes, "u3", "MARKER", true},
		{notes, "u3", "CHANGED", true},
		{"/mcp/wiki", "u1", "MARKER", true},
		{"/mcp/wiki", "u2", "CHANGED", true},
	} {
		got := list(step.path, step.user, step.offered)
		if strings.Contains(got, "MARKER") != step.getsPin || strings.Contains(got, "CHANGED") {
			t.Errorf("%+v: the list is %s", step, got)
		}
	}
}

func TestNoTokenIsMadeThatCouldPassForAnother(t *testing.T) {
	f := start(t, "", patient)
	for _, c := range []clearance.Credential{{Principal: clearance.Owner}, {Principal: "shop "}, {User: " u1"}} {
		c.Name, c.Role = "bot", clearance.Agent
		if err := f.host.CreateToken(t.Context(), host.NewToken{Credential: c, Secret: host.NewSecret()}); err == nil {
			t.Fatalf("%+v got a token", c)
		}
	}
}
