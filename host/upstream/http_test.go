package upstream

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"
)

func serve(t testing.TB, h http.Handler) *httptest.Server {
	s := httptest.NewServer(h)
	t.Cleanup(func() { s.CloseClientConnections(); s.Close() })
	return s
}

func remoteAt(url string) Dial { return HTTP(HTTPOptions{URL: url, backoff: time.Millisecond}) }

// scripted serves h, which gets the request's raw id and its number, from 1.
func scripted(t *testing.T, h func(w http.ResponseWriter, r *http.Request, id string, n int)) string {
	var count atomic.Int32
	return serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		h(w, r, gjson.GetBytes(body, "id").Raw, int(count.Add(1)))
	})).URL + "/mcp?key=" + marker
}

func stream(w http.ResponseWriter, events string) {
	w.Header().Set("Content-Type", "text/event-stream")
	fmt.Fprint(w, events)
	w.(http.Flusher).Flush()
}

func TestHTTPSession(t *testing.T) {
	t.Parallel()
	events, deleted := make(chan string, 2), make(chan string, 1)
	sample := sampleServer(events)
	real := server.NewStreamableHTTPServer(sample, server.WithStateful(true))
	s := serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		id := r.Header.Get(mcp.HeaderSessionID)
		if id != "" && r.Header.Get(mcp.HeaderProtocolVersion) != "2025-11-25" || r.Header.Get("X-Key") != "k" {
			t.Errorf("%s has headers %v", r.Method, r.Header)
		}
		if r.Method == http.MethodDelete {
			deleted <- id
		}
		real.ServeHTTP(w, r)
	}))
	p := open(t, HTTP(HTTPOptions{URL: s.URL, Header: http.Header{"x-key": {"k"}}}))

	// Sent at once, these must still arrive in order.
	p.send(initialize).send(initialized).send(toolCall("1", "wait", "", "")).expect("id", "0")
	await(t, events)
	p.send(toolCall(`"b"`, "echo", `"text":"hi"`, `"progressToken":5`))
	p.expect("params.progressToken", "5")
	if m := p.expect("result.content.0.text", `"hi"`); m.For != `"b"` {
		t.Errorf("For is %q", m.For)
	}
	p.send(cancellation("1"))
	await(t, events)

	ask := p.send(toolCall("2", "roots", "", "")).expect("method", `"roots/list"`)
	p.send(`{"jsonrpc":"2.0","id":` + gjson.GetBytes(ask.Data, "id").Raw + `,"result":{"roots":[{"uri":"file:///a"}]}}`)
	p.expect("id", "2", "result.content.0.text", `"file:///a"`)

	sample.DeleteTools("roots")
	p.expect("method", `"notifications/tools/list_changed"`)
	p.end()
	if await(t, deleted) == "" {
		t.Error("DELETE named no session")
	}
}

func TestHTTPSessionExpiry(t *testing.T) {
	t.Parallel()
	var current atomic.Pointer[server.StreamableHTTPServer]
	restart := func() { current.Store(server.NewStreamableHTTPServer(sampleServer(nil), server.WithStateful(true))) }
	restart()
	p := open(t,
		remoteAt(
			serve(t,
				http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) { current.Load().ServeHTTP(w, r) })).URL,
		))
	p.handshake().send(toolCall("1", "echo", "", "")).expect("id", "1")
	restart()
	p.send(toolCall("2", "echo", `"text":"a"`, "")).send(toolCall("3", "echo", `"text":"a"`, ""))
	attempts := append(
		p.expect("result.content.0.text", `"a"`).Attempts,
		p.expect("result.content.0.text", `"a"`).Attempts...)
	if !slices.Contains(attempts, Attempt{Retry, 404}) {
		t.Errorf("attempts: %v", attempts)
	}
	p.end()
}

func TestHTTPStateless(t *testing.T) {
	t.Parallel()
	events := make(chan string, 2)
	sample := sampleServer(events)
	real := server.NewStreamableHTTPServer(sample)
	var posts atomic.Int32
	p := open(t, remoteAt(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		posts.Add(1)
		real.ServeHTTP(w, r)
	})).URL))
	regional := toolCall("1", "echo", `"text":"hi","region":"Zürich"`, modernMeta)
	p.send(regional).expect("id", "1", "error.code", "-32020") // in a 400, before the listing is known
	p.send(`{"jsonrpc":"2.0","id":2,"method":"tools/list","params":{"_meta":{`+modernMeta+`}}}`).
		expect("result.tools.#", "3")
	p.send(regional).expect("result.content.0.text", `"hi"`)

	p.send(toolCall("3", "wait", "", modernMeta))
	await(t, events)
	p.send(cancellation("3"))
	await(t, events)

	p.send(listenRequest("4")).expect("method", `"notifications/subscriptions/acknowledged"`)
	sample.DeleteTools("roots")
	if m := p.expect("method", `"notifications/tools/list_changed"`); m.For != "4" {
		t.Errorf("For is %q", m.For)
	}
	p.end()
	if n := posts.Load(); n != 5 {
		t.Errorf("%d HTTP requests for 5 MCP requests", n)
	}
}

func listenRequest(id string) string {
	return `{"jsonrpc":"2.0","id":` + id +
		`,"method":"subscriptions/listen","params":{"notifications":{"toolsListChanged":true},"_meta":{` + modernMeta +
		`}}}`
}

func TestOlderSSE(t *testing.T) {
	t.Parallel()
	for _, transport := range []string{"", "sse"} {
		s := serve(t, server.NewSSEServer(sampleServer(nil)))
		p := open(t, HTTP(HTTPOptions{URL: s.URL + "/sse", Transport: transport})).handshake()
		if m := p.send(toolCall("1", "echo", `"text":"hi"`, "")).expect("result.content.0.text", `"hi"`); m.For != "1" {
			t.Errorf("For is %q", m.For)
		}
		s.CloseClientConnections()
		// A call that only reads gets through, whether or not the stream's end has been seen.
		_ = p.Send([]byte(toolCall("2", "echo", `"text":"hi"`, "")), true)
		p.echoed()
		p.end()
	}
}

func TestNothingGoesToAnotherOrigin(t *testing.T) {
	t.Parallel()
	other := scripted(
		t,
		func(http.ResponseWriter, *http.Request, string, int) { t.Error("the other origin was reached") },
	)
	url := scripted(t, func(w http.ResponseWriter, r *http.Request, id string, _ int) {
		switch {
		case r.Method == http.MethodGet:
			stream(w, "event: endpoint\ndata: "+other+"\n\n")
		case id == "1":
			http.Redirect(w, r, other, http.StatusTemporaryRedirect)
		case r.URL.Path == "/mcp":
			http.Redirect(w, r, "/mcp/", http.StatusTemporaryRedirect)
		default:
			fmt.Fprint(w, reply(id))
		}
	})
	p := open(t, remoteAt(url))
	p.send(toolCall("1", "echo", "", "")).fault("1", "redirect is not followed")
	p.send(toolCall("2", "echo", "", "")).expect("id", "2")
	open(t, HTTP(HTTPOptions{URL: url, Transport: "sse"})).send(initialize).fault("0", "another origin")
}

func TestRetries(t *testing.T) {
	t.Parallel()
	status := func(code int) func(http.ResponseWriter) {
		return func(w http.ResponseWriter) { http.Error(w, marker, code) }
	}
	for name, c := range map[string]struct {
		fail   func(http.ResponseWriter)
		status int
	}{
		"502": {status(502), 502}, "503": {status(503), 503}, "504": {status(504), 504},
		"broken connection": {func(http.ResponseWriter) { panic(http.ErrAbortHandler) }, 0},
		"empty stream":      {func(w http.ResponseWriter) { stream(w, ": "+marker+"\n\n") }, 0},
		"cut-off body": {
			func(w http.ResponseWriter) { w.Header().Set("Content-Length", "99"); fmt.Fprint(w, "{") }, 0,
		},
	} {
		t.Run(name, func(t *testing.T) {
			var seen sync.Map
			var total atomic.Int32
			p := open(t, remoteAt(scripted(t, func(w http.ResponseWriter, _ *http.Request, id string, n int) {
				if _, again := seen.LoadOrStore(id, true); again {
					t.Errorf("id %s was used twice", id)
				}
				if total.Add(1); n == 4 {
					fmt.Fprint(w, " "+reply(id))
				} else {
					c.fail(w)
				}
			})))
			if m := p.send(toolCall("1", "write", "", modernMeta)).
				fault("1", ""); m.NotRun || m.Attempts != nil ||
				total.Load() != 1 {
				t.Fatal("a call that is not repeatable was repeated")
			}
			_ = p.Send([]byte(toolCall("2", "read", "", modernMeta)), true)
			attempt := Attempt{Retry, c.status}
			if name == "empty stream" {
				attempt.Kind = Reconnect
			}
			if m := p.next(); string(m.Data) != " "+reply("2") ||
				!slices.Equal(m.Attempts, []Attempt{attempt, attempt}) {
				t.Fatalf("got %s after %v", m.Data, m.Attempts)
			}
			_ = p.Send([]byte(toolCall("3", "read", "", modernMeta)), true)
			if m := p.fault("3", ""); m.NotRun || len(m.Attempts) != maxRetries {
				t.Errorf("gave up after %v", m.Attempts)
			}
			p.end()
		})
	}
}

func TestUnsentCallIsRetried(t *testing.T) {
	t.Parallel()
	r, _ := newRemote(HTTPOptions{URL: "http://user:" + marker + "@127.0.0.1/" + marker, backoff: time.Millisecond})
	r.client.Transport = &http.Transport{
		DialContext: func(context.Context, string, string) (net.Conn, error) { return nil, errors.New(marker) },
	}
	p := open(t, func(deliver func(Message)) (Conn, error) { return newHTTPConn(r, deliver), nil })
	if m := p.send(toolCall("1", "write", "", "")).
		fault("1", "could not be reached"); !m.NotRun ||
		len(m.Attempts) != maxRetries {
		t.Errorf("gave up after %v", m.Attempts)
	}
}

func TestACallThatWasSeenOnceMayHaveRun(t *testing.T) {
	t.Parallel()
	url := scripted(t, func(w http.ResponseWriter, _ *http.Request, _ string, _ int) {
		w.Header().Set("Connection", "close")
		w.WriteHeader(http.StatusBadGateway)
	})
	r, _ := newRemote(HTTPOptions{URL: url, backoff: time.Millisecond})
	var dials atomic.Int32
	r.client.Transport = &http.Transport{
		DialContext: func(ctx context.Context, network, address string) (net.Conn, error) {
			if dials.Add(1) > 1 {
				return nil, errors.New(marker)
			}
			return new(net.Dialer).DialContext(ctx, network, address)
		},
	}
	p := open(t, func(deliver func(Message)) (Conn, error) { return newHTTPConn(r, deliver), nil })
	_ = p.Send([]byte(toolCall("1", "read", "", "")), true)
	if p.fault("1", "could not be reached").NotRun {
		t.Error("only its last attempt was not sent")
	}
}

func TestANewSessionGetsTheOldOnesSettings(t *testing.T) {
	t.Parallel()
	var session atomic.Int32
	got := make(chan string, 100)
	p := open(t, remoteAt(serve(t, http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		method, id := gjson.GetBytes(body, "method").Str, gjson.GetBytes(body, "id").Raw
		switch {
		case method == "initialize":
			w.Header().Set(mcp.HeaderSessionID, fmt.Sprint(session.Add(1)))
		case id == "":
			w.WriteHeader(http.StatusAccepted)
			return
		case method == "tools/call" && session.Load() == 1:
			w.WriteHeader(http.StatusNotFound)
			return
		case session.Load() == 2:
			got <- method + gjson.GetBytes(body, "params.[uri,level]").Raw
		}
		fmt.Fprint(w, reply(id))
	})).URL)).handshake()
	for _, request := range [][2]string{
		{"resources/subscribe", `"uri":"a:1"`}, {"resources/subscribe", `"uri":"a:2"`},
		{"resources/unsubscribe", `"uri":"a:1"`},
		{"logging/setLevel", `"level":"info"`}, {"logging/setLevel", `"level":"debug"`}, {"tools/call", `"name":"t"`},
	} {
		p.send(`{"jsonrpc":"2.0","id":1,"method":"`+request[0]+`","params":{`+request[1]+`}}`).expect("id", "1")
	}
	settings := []string{await(t, got), await(t, got)}
	slices.Sort(settings)
	if want := []string{`logging/setLevel["debug"]`, `resources/subscribe["a:2"]`}; !slices.Equal(settings, want) {
		t.Errorf("the new session got %v", settings)
	}
	if call := await(t, got); call != "tools/call[]" {
		t.Errorf("the new session then got %s", call)
	}
	p.end()
}

func TestResumption(t *testing.T) {
	t.Parallel()
	p := open(t, remoteAt(scripted(t, func(w http.ResponseWriter, r *http.Request, id string, _ int) {
		switch last := r.Header.Get(mcp.HeaderLastEventID); {
		case r.Method == http.MethodPost:
			stream(w, "id: a"+id+"\nretry: 5\ndata:\n\nid: lost\ndata: {\"cut\n")
		case last == "a1":
			stream(w, "id: b1\ndata: {\"method\":\"notifications/message\"}\n\n")
		case last == "b1":
			stream(w, "id: c1\ndata: "+reply("1")+"\n\n")
			<-r.Context().Done()
		case last == "a2":
			stream(w, "")
		case last == "a3":
			http.Error(w, marker, http.StatusMethodNotAllowed)
		default:
			t.Errorf("resumed after %q", last)
		}
	})))
	p.send(toolCall("1", "write", "", "")).expect("method", `"notifications/message"`)
	if m := p.expect("id", "1"); !slices.Equal(m.Attempts, []Attempt{{Resume, 0}, {Resume, 0}}) {
		t.Errorf("attempts: %v", m.Attempts)
	}
	p.send(toolCall("2", "write", "", "")).fault("2", "without a reply")
	p.send(toolCall("3", "write", "", "")).fault("3", "could not be resumed")
	p.send(toolCall("4", "write", "", modernMeta)).fault("4", "without a reply")
	p.end()
}

func TestResponsesWithNoReply(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		status      int
		body, fault string
		data        bool
	}{
		"web page":     {200, "<p>" + marker, "no MCP reply", false},
		"accepted":     {202, "", "no MCP reply", false},
		"another id":   {200, reply("9"), "no MCP reply", true},
		"unauthorized": {401, `{"error":"` + marker + `"}`, "credentials", false},
		"server error": {500, marker, "status 500", false},
		"error, no id": {
			400, `{"jsonrpc":"2.0","id":null,"error":{"code":-32000,"message":"` + marker + `"}}`, "status 400", true,
		},
		"rate limited":  {429, marker, "wait a while", false},
		"deeply nested": {200, strings.Repeat("[", 1<<20), "no MCP reply", true},
	} {
		t.Run(name, func(t *testing.T) {
			p := open(t, remoteAt(scripted(t, func(w http.ResponseWriter, _ *http.Request, _ string, _ int) {
				w.WriteHeader(c.status)
				fmt.Fprint(w, c.body)
			})))
			_ = p.Send([]byte(toolCall("1", "read", "", "")), true)
			if c.data && p.expect().For != "1" {
				t.Error("the body is not tied to its request")
			}
			if m := p.fault("1", c.fault); m.Attempts != nil {
				t.Errorf("attempts: %v", m.Attempts)
			}
		})
	}
}

func TestHTTPSizeLimit(t *testing.T) {
	t.Parallel()
	p := open(t, remoteAt(scripted(t, func(w http.ResponseWriter, _ *http.Request, id string, _ int) {
		head := `{"result":"`
		switch id {
		case "2":
			stream(w, "data: ")
		case "3":
			fmt.Fprint(w, "{\n\"id\":3,\r\n\"result\":{}}\n")
			return
		}
		_, _ = io.Copy(w, padded(head, MaxMessage+2*chunkSize, `","id":`+id+"}\n\n"))
	})))
	p.send(toolCall("1", "read", "", "")).fault("1", "32 MiB")
	p.send(toolCall("2", "read", "", "")).fault("2", "32 MiB")
	p.send(toolCall("3", "read", "", "")).expect("id", "3")
}

func TestHTTPCloseDeliversLateReplies(t *testing.T) {
	t.Parallel()
	p := open(t, remoteAt(scripted(t, func(w http.ResponseWriter, _ *http.Request, id string, _ int) {
		time.Sleep(100 * time.Millisecond)
		fmt.Fprint(w, reply(id))
	})))
	_ = p.send("[" + toolCall("1", "a", "", "") + "," + toolCall("2", "a", "", "") + "]").Close()
	if ids := p.expect().For + p.expect().For; ids != "12" && ids != "21" {
		t.Errorf("replies to %s", ids)
	}
	p.end()
}

func TestBadOptions(t *testing.T) {
	for _, o := range []HTTPOptions{
		{}, {URL: "example.com/" + marker}, {URL: "http://a b/" + marker}, {URL: "http://a", Transport: "ws"},
	} {
		if _, err := HTTP(o)(nil); err == nil || strings.Contains(err.Error(), marker) {
			t.Errorf("%q: %v", o.URL, err)
		}
	}
}

func TestParseHeader(t *testing.T) {
	t.Setenv("TOKEN", "${INNER}\n")
	t.Setenv("BROKEN", marker+"\r\nX: y")
	for spec, want := range map[string]string{
		"authorization: Bearer ${TOKEN}": "Authorization=Bearer ${INNER}",
		" X-A :a:$b ":                    "X-A=a:$b",
		"X-A: ${NOT_SET_ANYWHERE}":       `"NOT_SET_ANYWHERE", which is not set`,
		"X-A: ${" + marker:               "names no variable",
		"X-A: ${BROKEN}":                 "line break",
		"Bearer " + marker:               "no valid name",
	} {
		name, value, err := parseHeader(spec, os.Getenv)
		if err == nil && name+"="+value != want ||
			err != nil && (!strings.Contains(err.Error(), want) || strings.Contains(err.Error(), marker)) {
			t.Errorf("%q: got %q, %q, %v", spec, name, value, err)
		}
	}
}
