package httpapi

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
	"quarantine.example/quarantine/host/upstream"
)

const (
	notes = "/mcp/notes"
	tools = `[{"name":"echo","annotations":{"readOnlyHint":true}},{"name":"wait",` +
		`"annotations":{"readOnlyHint":true}},{"name":"write"},
		{"name":"route","annotations":{"readOnlyHint":true},"inputSchema":{"type":"object",` +
		`"properties":{"region":{"type":"string","x-mcp-header":"Region"}}}}]`
)

// notesPolicy offers a real process. It answers a call with its arguments, but leaves "wait", and all that is no call,
// to the test.
func notesPolicy(t *testing.T) (string, <-chan hosttest.Request) {
	left := make(chan hosttest.Request, 64)
	return webtest.Offer("notes", hosttest.Tools(strings.ReplaceAll(tools, "\n", ""), func(r hosttest.Request) {
		if r.Method() == "tools/call" && r.Tool() != "wait" {
			r.Reply(hosttest.TextResult(string(r.Arguments().Raw())))
		} else {
			left <- r
		}
	}).Command(t)) + "read_only = [\"echo\", \"wait\", \"route\"]\n", left
}

func startNotes(t *testing.T, l limits) (fixture, <-chan hosttest.Request) {
	policy, left := notesPolicy(t)
	return start(t, policy, l), left
}

func startWithSessions(t *testing.T, sessions int, l limits) (fixture, <-chan hosttest.Request) {
	policy, left := notesPolicy(t)
	return start(t, policy+fmt.Sprintln("[limits]\nsessions =", sessions), l), left
}

func later[T any](f func() T) <-chan T {
	done := make(chan T, 1)
	go func() { done <- f() }()
	return done
}

func wait(c webtest.Client) <-chan webtest.Response {
	return later(func() webtest.Response { return c.Call(notes, "wait", "{}") })
}

func ping(c webtest.Client) int { return c.Call(notes, "echo", "{}").Status }

func TestClientsWithTheSameIDsGetTheirOwnReplies(t *testing.T) {
	f, _ := startNotes(t, patient)
	var clients sync.WaitGroup
	for i := range 8 {
		c := f.With(contextHeader, fmt.Sprint("agent", i))
		if i%2 == 0 {
			c = c.Session(notes, "{}")
		}
		clients.Go(func() {
			for n := range 10 {
				arguments := fmt.Sprintf(`{"client":%d,"n":%d}`, i, n)
				r := c.Call(notes, "echo", arguments)
				if text, _ := hosttest.Unframe(r.Text()); text != arguments ||
					r.Clearance("context") != fmt.Sprint("agent", i) ||
					string(r.Get("id").Raw()) != "1" || r.Header.Get("Content-Type") != jsonType {
					t.Errorf("%s: got %s", arguments, r)
				}
			}
		})
	}
	clients.Wait()
}

func TestMCPGoClientWorksInBothEras(t *testing.T) {
	f, _ := startNotes(t, patient)
	for _, version := range []string{"2025-03-26", "2025-11-25", "2026-07-28"} {
		c, err := client.NewStreamableHttpClient(
			f.URL+notes,
			transport.WithHTTPHeaders(map[string]string{"Authorization": "Bearer " + f.Token}),
		)
		hosttest.Must(t, err)
		hosttest.Must(t, c.Start(t.Context()))
		_, err = c.Initialize(
			t.Context(),
			mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version}},
		)
		hosttest.Must(t, err)
		result, err := c.CallTool(
			t.Context(),
			mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "echo", Arguments: map[string]int{"n": 1}}},
		)
		hosttest.Must(t, err)
		if text, _ := hosttest.Unframe(mcp.GetTextFromContent(result.Content[0])); text != `{"n":1}` {
			t.Errorf("%s: got %+v", version, result)
		}
		hosttest.Must(t, c.Close())
	}
}

func TestEachRequestOfASessionNamesItsContext(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, "{}")
	a, b := c.With(contextHeader, "a"), c.With(contextHeader, "b")
	want(t, a.Call(notes, "echo", "{}"), 200, `"context":"a"`)
	want(t, a.Call(notes, "write", "{}"), 200, `"isError":true`, "approv")
	want(t, b.Call(notes, "write", "{}"), 200, `"verdict":"framed"`)
	want(t, c.Call(notes, "write", "{}"), 200, `"isError":true`, `"context":"client-http"`)

	// A log message names no call, so it taints all that it may be for, and the strictest decides whether it is shown.
	open := wait(c.With(contextHeader, "open"))
	first := take(t, left)
	sealed := later(func() webtest.Response {
		return c.With(contextHeader, "sealed", postureHeader, "sealed").Post(notes, webtest.Call("2", "wait", "{}"))
	})
	second := take(t, left)
	first.Send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"MARKER"}}`)
	second.Reply(`{"content":[]}`)
	got := take(t, sealed).String()
	want(t, f.Post("/v1/contexts", `{"name":"open"}`), 200, `"tainted":true`)
	first.Reply(`{"content":[]}`)
	if got += take(t, open).String(); strings.Contains(got, "MARKER") {
		t.Errorf("got %s", got)
	}
}

func TestOverlappingPostsMayShareAnID(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, "{}")
	post := func() (<-chan webtest.Response, hosttest.Request) {
		response := later(func() webtest.Response {
			return c.Post(notes, webtest.Call("7", "wait", "{}", `"_meta":{"progressToken":7}`))
		})
		return response, take(t, left)
	}
	const cancel = `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`
	first, atServer1 := post()
	second, atServer2 := post()
	third, atServer3 := post()
	want(t, c.Post(notes, cancel), 202) // it could mean any of them
	token := string(atServer2.Get("params").Get("_meta").Get("progressToken").Raw())
	atServer2.Send(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":` + token +
		`,"progress":2}}`)
	atServer2.Reply(hosttest.TextResult("for the second"))
	want(t, take(t, second), 200, `"id":7`, `"progressToken":7,"progress":2`, "for the second")
	atServer1.Reply(hosttest.TextResult("for the first"))
	want(t, take(t, first), 200, `"id":7`, "for the first")

	want(t, c.Post(notes, cancel), 202)
	want(t, take(t, third), 200)
	if got := take(t, left).Get("params").Get("requestId"); string(got.Raw()) != atServer3.ID() {
		t.Errorf("the server was told to cancel %s, and not %s", got.Raw(), atServer3.ID())
	}
	call := webtest.Call("7", "wait", "{}")
	want(t, c.Post(notes, "["+call+","+call+"]"), 400, "one id")
}

func TestAServersMessagesTakeTheRightStream(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, `{"roots":{}}`)
	general := c.Open("GET", notes, "")
	defer general.Close()
	opened := later(func() webtest.Stream {
		return c.Open("POST", notes, webtest.Call(`"a"`, "wait", "{}", `"_meta":{"progressToken":7}`))
	})
	server := take(t, left)
	server.Send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	server.Send(`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":7,"progress":1}}`)
	server.Send(`{"jsonrpc":"2.0","id":"r","method":"roots/list"}`)
	own := take(t, opened)
	for i, got := range []hosttest.Reply{general.Next(), own.Next(), own.Next()} {
		if method := []string{
			"notifications/tools/list_changed", "notifications/progress", "roots/list",
		}[i]; got.Get("method").Str() != method {
			t.Fatalf("want %s, got %s", method, got)
		}
	}
	want(t, c.Post(notes, `{"jsonrpc":"2.0","id":"r","result":{"roots":[]}}`), 202)
	if answer := take(t, left); answer.ID() != `"r"` {
		t.Errorf("the server got %s", answer.Raw())
	}
	server.Reply(hosttest.TextResult("done"))
	want(t, own.Rest(), 200, "done")

	want(t, c.Do("DELETE", notes, ""), 200)
	want(t, general.Rest(), 200)
	want(t, c.Call(notes, "echo", "{}"), 404, "initialize")
}

func TestWhatComesWithNoStreamOpenWaitsForOne(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, `{"roots":{}}`)
	plain := wait(c.With("Accept", jsonType))
	server := take(t, left)
	server.Send(`{"jsonrpc":"2.0","method":"notifications/tools/list_changed"}`)
	server.Reply(hosttest.TextResult("done"))
	if r := take(t, plain); r.Events != nil || r.Failed() {
		t.Errorf("a client that takes only JSON got %s", r)
	}
	want(t, c.Call(notes, "echo", "{}"), 200, "list_changed", "framed")
}

func TestAMessageTakesNoStreamOfAContextThatItWasNotJudgedFor(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, "{}")
	a, sealed := c.With(contextHeader, "a"), c.With(contextHeader, "sealed", postureHeader, "sealed")
	plain := wait(a.With("Accept", jsonType))
	server := take(t, left)
	server.Send(`{"jsonrpc":"2.0","method":"notifications/message","params":{"level":"info","data":"MARKER"}}`)
	server.Reply(hosttest.TextResult("done"))
	take(t, plain)
	if r := want(t, sealed.Call(notes, "echo", "{}"), 200); strings.Contains(r.String(), "MARKER") {
		t.Fatalf("a sealed context got %s", r)
	}
	want(t, a.Call(notes, "echo", "{}"), 200, "MARKER")
}

func TestAStatelessClientCannotChangeTheServerThatAllShare(t *testing.T) {
	f, _ := startNotes(t, patient)
	for _, method := range []string{"initialize", "logging/setLevel", "resources/subscribe", "resources/unsubscribe"} {
		want(
			t,
			f.Stateless(method, "").Post(notes, webtest.Message("1", method, webtest.Meta)),
			404,
			"-32601",
			"belongs to a session",
		)
	}
}

func TestAHeldCallIsPutToThePersonInBothEras(t *testing.T) {
	f, _ := startNotes(t, patient)
	const yes = `{"action":"accept","content":{"allow":"once"}}`
	c := f.Session(notes, `{"elicitation":{}}`)
	stream := c.Open("POST", notes, webtest.Call("1", "write", `{"n":1}`))
	want(t, c.Post(notes, `{"jsonrpc":"2.0","id":`+string(stream.Next().Get("id").Raw())+`,"result":`+yes+`}`), 202)
	want(t, stream.Rest(), 200, `"verdict":"framed"`)

	state := want(t, f.Call(notes, "write", `{"n":2}`), 200, "input_required").Result().Get("requestState").Raw()
	want(
		t,
		f.Call(
			notes,
			"write",
			`{"n":2}`,
			`"requestState":`+string(state),
			`"inputResponses":{"quarantine_approval":`+yes+`}`,
		),
		200,
		`"verdict":"framed"`,
	)
}

func TestCancellingReachesTheServerInBothEras(t *testing.T) {
	f, left := startNotes(t, patient)
	cancelled := func(call hosttest.Request) {
		t.Helper()
		if r := take(t, left); r.Method() != "notifications/cancelled" ||
			string(r.Get("params").Get("requestId").Raw()) != call.ID() {
			t.Errorf("the server got %s", r.Raw())
		}
	}
	c := f.Session(notes, "{}")
	reply := wait(c)
	call := take(t, left)
	want(t, c.Post(notes, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1}}`), 202)
	cancelled(call)
	if take(t, reply).Exists() {
		t.Error("a cancelled call got a reply")
	}

	reply = wait(c)
	take(t, left)
	want(t, c.Post(notes, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":1.0}}`), 202)
	take(t, left)
	if take(t, reply).Exists() {
		t.Error("a call that was cancelled under another spelling of its id got a reply")
	}

	body := webtest.Call("1", "wait", "{}", webtest.Meta)
	conn := f.dial(t,
		fmt.Sprintf(
			"POST %s HEADMcp-Protocol-Version: 2026-07-28\r\nMcp-Method: tools/call\r\nMcp-Name: wait\r\n"+
				"Content-Length: %d\r\n\r\n%s",
			notes, len(body), body,
		))
	call = take(t, left)
	hosttest.Must(t, conn.Close())
	cancelled(call)
}

func TestALongCallOutlastsTheDeadlines(t *testing.T) {
	l := limits{stall: time.Second, keepAlive: 1200 * time.Millisecond, idle: time.Second}
	f, left := startWithSessions(t, 1, l)
	replies := []<-chan webtest.Response{wait(f.Session(notes, "{}")), wait(f.Client)}
	calls := []hosttest.Request{take(t, left), take(t, left)}
	time.Sleep(2300 * time.Millisecond)
	for _, call := range calls {
		call.Reply(hosttest.TextResult("done"))
	}
	for _, reply := range replies {
		if r := want(t, take(t, reply), 200, "done"); r.Header.Get("Content-Type") != streamType {
			t.Error("nothing kept the response alive")
		}
	}
}

func TestADeadServerGivesAnErrorAndAFreshStart(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, "{}")
	for _, c := range []webtest.Client{c, f.Client} {
		reply := wait(c)
		take(t, left).Die()
		want(t, take(t, reply), 200, "the server ended", "may have run")
	}
	want(t, c.Call(notes, "echo", "{}"), 404, "send initialize")
	want(t, f.Session(notes, "{}").Call(notes, "echo", "{}"), 200, "framed")
	want(t, f.Call(notes, "echo", "{}"), 200, "framed")
}

func TestSessionsAreBounded(t *testing.T) {
	f, _ := startWithSessions(t, 2, patient)
	busy, idle := f.Session(notes, "{}"), f.Session(notes, "{}")
	defer busy.Open("GET", notes, "").Close()
	var third webtest.Client
	eventually(t, "the idle session gave way", func() bool {
		third = f.With("Mcp-Session-Id", f.Post(notes, webtest.Initialize("{}")).Header.Get("Mcp-Session-Id"))
		return ping(idle) == 404
	})
	defer third.Open("GET", notes, "").Close()
	want(t, f.Post(notes, webtest.Initialize("{}")), 503, "in use")
	want(t, busy.Call(notes, "echo", "{}"), 200)
}

func TestAnIdleSessionIsReaped(t *testing.T) {
	l := patient
	l.idle = 50 * time.Millisecond
	f, _ := startNotes(t, l)
	c := f.Session(notes, "{}")
	eventually(t, "the session ended", func() bool { time.Sleep(4 * l.idle); return ping(c) == 404 })
}

func TestAnEditOfThePolicyIsPickedUp(t *testing.T) {
	policy, _ := notesPolicy(t)
	f := start(t, "[servers.notes]\nprivate = true", patient)
	want(t, f.Call(notes, "echo", "{}"), 404, "a command or a url")
	hosttest.SetPolicy(t, f.host.Home(), policy+strings.Replace(policy, "notes", "other", 1))
	c := f.Session(notes, "{}")
	want(t, c.Call("/mcp/other", "echo", "{}"), 404, "session")
	hosttest.SetPolicy(t, f.host.Home(), `posture = "strict"`+"\n"+policy)
	want(t, c.Call(notes, "echo", "{}"), 200, "quarantined")
	stream := c.Open("GET", notes, "")
	hosttest.SetPolicy(t, f.host.Home(), webtest.Offer("notes", []string{"/no/such/program"}))
	want(t, stream.Rest(), 200) // with no request to prompt it
	want(t, f.Post(notes, webtest.Initialize("{}")), 500, "was not found")
	want(t, f.With(contextHeader, "clean").Call(notes, "echo", "{}"), 200, "was not found")
}

func TestStatelessHeadersMustMatchTheBody(t *testing.T) {
	f, left := startNotes(t, patient)
	want(
		t,
		f.Stateless("tools/list", "").Post(notes, webtest.Message("1", "tools/list", webtest.Meta)),
		200,
		"quarantine_read",
	)
	good, body := f.Stateless("tools/call", "route").
		With("Mcp-Param-Region", "west"),
		webtest.Call(
			"1",
			"route",
			`{"region":"west"}`,
			webtest.Meta,
		)
	want(t, good.Post(notes, body), 200, "framed")
	want(t, good.With("Mcp-Name", "=?base64?cm91dGU=?=", "Mcp-Session-Id", "ignored").Post(notes, body), 200, "framed")
	for _, header := range []string{"Mcp-Protocol-Version", "Mcp-Method", "Mcp-Name", "Mcp-Param-Region"} {
		for _, value := range []string{"", "2025-11-25"} {
			want(t, good.With(header, value).Post(notes, body), 400, `"id":1`, "-32020")
		}
	}
	want(t, good.Post(notes, webtest.Call("1", "route", "{}")), 400, "-32602")
	want(t, good.Post(notes, "["+body+"]"), 400, "batch")
	want(t, good.Do("GET", notes, ""), 405)
	for code, status := range map[string]int{"-32601": 404, "-32021": 400, "-32022": 400, "-32602": 200} {
		reply := wait(f.Client)
		call := take(t, left)
		call.Send(`{"jsonrpc":"2.0","id":` + call.ID() + `,"error":{"message":"no","code":` + code + `}}`)
		want(t, take(t, reply), status, code)
	}
}

func TestAMalformedMessageIsRefused(t *testing.T) {
	f, _ := startNotes(t, patient)
	c := f.Session(notes, "{}")
	for body, code := range map[string]string{
		`{"id":1`: "-32700", `{"id":1,"id":2,"method":"ping"}`: "-32700", `[]`: "-32600", `7`: "-32600",
		`{"id":1}`: "-32600",
		`{"method":"tools/call","params":{"name":"write"}}`: "-32600", `{"id":null,"method":"tools/call"}`: "-32600",
	} {
		want(t, c.Post(notes, body), 400, code)
	}
	want(t, f.Post(notes, webtest.Call("1", "echo", "{}")), 400, "initialize first")
	want(t, c.With("Mcp-Protocol-Version", "1999").Call(notes, "echo", "{}"), 400)
	if r := c.Post(notes,
		"[\n"+webtest.Call("1", "echo", "{\n}")+",\n"+webtest.Call("2", "echo", "{}")+"]"); len(r.Events) != 2 ||
		r.Failed() {
		t.Errorf("a batch got %s", r)
	}
}

func TestOnlyThePolicysHeadersGoUpstream(t *testing.T) {
	got := make(chan http.Header, 1)
	remote := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		request, _ := rawjson.Parse(body)
		got <- r.Header
		fmt.Fprintf(w, `{"jsonrpc":"2.0","id":%s,"result":{"content":[]}}`, request.Get("id").Raw())
	}))
	t.Cleanup(remote.Close)
	f := start(
		t,
		"[servers.notes]\nurl = \""+remote.URL+"\"\nheaders = [\"X-Key: ours\"]\nread_only = [\"echo\"]",
		patient,
	)
	want(t, f.With("Cookie", "MARKER", contextHeader, "MARKER").Call(notes, "echo", "{}"), 200, `"result"`)
	if h := take(t, got); h.Get("X-Key") != "ours" || h.Get("Mcp-Name") != "echo" ||
		strings.Contains(fmt.Sprint(h), f.Token) || strings.Contains(fmt.Sprint(h), "MARKER") {
		t.Errorf("the server got %v", h)
	}
}

func TestStoppingAnswersWhatIsInProgress(t *testing.T) {
	f, left := startNotes(t, patient)
	c := f.Session(notes, "{}")
	stream, quick := c.Open("GET", notes, ""), wait(c)
	call := take(t, left)
	stuck := wait(f.Client)
	take(t, left)
	stopped := later(func() bool { f.stop(); return true })
	stream.Rest()
	call.Reply(hosttest.TextResult("done"))
	want(t, take(t, quick), 200, "done")
	want(t, take(t, stuck), 200, "may have run")
	take(t, stopped)
}

func TestACommandDoesNotInheritAnotherServersSecret(t *testing.T) {
	t.Setenv("REMOTE_SECRET", "marker")
	t.Setenv("MODEL_KEY", "marker")
	t.Setenv("HOOK_SECRET", "marker")
	t.Setenv("ORDINARY", "kept")
	seen := filepath.Join(t.TempDir(), "seen")
	policy, err := clearance.ParsePolicy(fmt.Appendf(nil, `
servers.remote = { url = "https://remote.example/mcp", headers = ["Authorization: Bearer ${REMOTE_SECRET}"] }
model = { url = "https://model.example", name = "small", key_env = "MODEL_KEY" }
approvals = { webhook = "https://app.example", secret_env = "HOOK_SECRET" }
servers.local.command = ["sh", "-c", 'printf "$REMOTE_SECRET$MODEL_KEY$HOOK_SECRET,$ORDINARY" >"$0"', %q]`, seen))
	hosttest.Must(t, err)
	b, err := (&server{}).newBackend(backendKey{server: "local"}, policy)
	hosttest.Must(t, err)
	defer b.shared.Close()
	conn, err := b.dial(func(upstream.Message) {})
	hosttest.Must(t, err)
	hosttest.Must(t, conn.Close())
	if got, _ := os.ReadFile(seen); string(got) != ",kept" {
		t.Errorf("the command saw %q", got)
	}
}
