package httpapi

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// wantRetry checks a refusal, and returns its Retry-After.
func wantRetry(t *testing.T, r webtest.Response, status int, cause string) int {
	t.Helper()
	seconds, err := strconv.Atoi(want(t, r, status, cause).Header.Get("Retry-After"))
	if err != nil || seconds < 1 {
		t.Errorf("no Retry-After: %s", r)
	}
	return seconds
}

// slowRate is so slow that no test sees it give another request.
const slowRate = "rate = 0.001\n"

func startLimited(t *testing.T, settings string) (fixture, <-chan hosttest.Request) {
	policy, left := notesPolicy(t)
	return start(t, policy+"[limits]\n"+settings, patient), left
}

func batchOf(calls int) string {
	var messages []string
	for i := range calls {
		messages = append(messages, webtest.Call(strconv.Itoa(100+i), "echo", "{}"))
	}
	return "[" + strings.Join(messages, ",") + "]"
}

func TestARateHoldsForOnePrincipalAndFollowsEdits(t *testing.T) {
	f := start(t, "[limits]\n"+slowRate+"burst = 2\n[limits.principals.big]\nrate = 0", patient)
	shop := f.agentOf(t, "shop")
	second := f.holderOf(t, clearance.Credential{Name: "shop-2", Role: clearance.Agent, Principal: "shop"})
	want(t, admitText(shop), 200)
	want(t, admitText(shop.With(userHeader, "u1")), 200)
	for _, c := range []webtest.Client{shop, shop.With(userHeader, "u2"), second} {
		if seconds := wantRetry(t, admitText(c), 429, "rate"); seconds < 500 || seconds > 1000 {
			t.Errorf("Retry-After is %d", seconds)
		}
	}
	want(t, shop.Do("GET", "/no-such-route", ""), 429)
	want(t, shop.Do("GET", healthPath, ""), 200)
	want(t, admitText(f.agentOf(t, "other")), 200)
	want(t, f.approver(t, "desk", "shop", "").Do("GET", "/v1/approvals", ""), 200)
	big := f.agentOf(t, "big")
	for range 5 {
		want(t, admitText(big), 200)
	}
	hosttest.SetPolicy(t, f.host.Home(), "[limits]\nrate = 1000")
	want(t, admitText(shop), 200)
}

func TestAnApproverIsCountedApartFromAnAgentOfItsName(t *testing.T) {
	issuer := hosttest.NewIssuer(t)
	f := start(t, issuer.Policy()+"role_claim = 'scope'\napprover_roles = ['approve']\n[limits]\n"+slowRate, patient)
	agent, approver := f.bearing(issuer.Token(nil)), f.bearing(issuer.Token(hosttest.Claims{"scope": "approve"}))
	want(t, admitText(agent), 200)
	want(t, admitText(agent), 429)
	want(t, approver.Do("GET", "/v1/approvals", ""), 200)
	want(t, approver.Do("GET", "/v1/approvals", ""), 429)
}

func TestALimitIsAppliedBeforeTheBodyIsRead(t *testing.T) {
	f, left := startLimited(t, "concurrent = 1")
	inProgress := wait(f.Client)
	call := take(t, left)
	for _, head := range []string{
		"POST /v1/admit HEADContent-Length: 100\r\n\r\n",
		"POST /mcp/notes HEADContent-Length: 100\r\n\r\n",
		"POST /mcp/notes HEADMcp-Session-Id: any\r\nContent-Length: 1000000\r\n\r\n",
		"POST /mcp/notes HEADMcp-Method: subscriptions/listen\r\nTransfer-Encoding: chunked\r\n\r\n",
	} {
		status := make([]byte, len("HTTP/1.1 429"))
		if _, err := io.ReadFull(f.dial(t, head), status); string(status) != "HTTP/1.1 429" {
			t.Errorf("%q: got %q, %v", head, status, err)
		}
	}
	wantRetry(t, admitText(f.Client), 429, "in progress")
	want(t, admitText(f.agentOf(t, "other")), 200)
	call.Reply(hosttest.TextResult("done"))
	want(t, take(t, inProgress), 200, "done")
	eventually(t, "the place was free", func() bool { return admitText(f.Client).Status == 200 })
}

func TestEachMessageOfABatchCountsAgainstTheRate(t *testing.T) {
	f, _ := startLimited(t, slowRate+"burst = 10")
	c := f.Session(notes, "{}") // which takes two
	wantRetry(t, c.Post(notes, batchOf(11)), 429, "in parts")
	if r := want(t, c.Post(notes, batchOf(4)), 200); len(r.Events) != 4 {
		t.Errorf("got %s", r)
	}
	wantRetry(t, c.Post(notes, batchOf(4)), 429, "rate")
}

func TestEachCallOfABatchCountsAsInProgress(t *testing.T) {
	f, left := startLimited(t, "concurrent = 4")
	c := f.Session(notes, "{}")
	wantRetry(t, c.Post(notes, batchOf(5)), 429, "in parts")
	slow := later(func() webtest.Response { return c.Post(notes, strings.ReplaceAll(batchOf(2), "echo", "wait")) })
	calls := []hosttest.Request{take(t, left), take(t, left)}
	wantRetry(t, c.Post(notes, batchOf(3)), 429, "in progress")
	for _, call := range calls {
		call.Reply(hosttest.TextResult("done"))
	}
	want(t, take(t, slow), 200, "done")
}

// confirm has the server put a question to the client in the middle of call, and the client answer it.
func confirm(t *testing.T, c webtest.Client, call hosttest.Request, stream <-chan webtest.Stream) webtest.Stream {
	t.Helper()
	call.Send(`{"jsonrpc":"2.0","id":"q","method":"ping"}`)
	s := take(t, stream)
	want(t, c.Post(notes, `{"jsonrpc":"2.0","id":`+string(s.Next().Get("id").Raw())+`,"result":{}}`), 202)
	return s
}

func openWait(c webtest.Client) <-chan webtest.Stream {
	return later(func() webtest.Stream { return c.Open("POST", notes, webtest.Call("7", "wait", "{}")) })
}

func TestAPrincipalAtItsLimitCanStillAnswerAndCancel(t *testing.T) {
	f, left := startLimited(t, "concurrent = 1")
	c := f.Session(notes, "{}")
	opened := openWait(c)
	stream := confirm(t, c, take(t, left), opened)
	wantRetry(t, c.Call(notes, "echo", "{}"), 429, "in progress")
	wantRetry(t, c.With("Mcp-Method", wire.Listen).Call(notes, "echo", "{}"), 429, "in progress")
	want(t, c.Post(notes, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`), 202)
	stream.Rest()
	eventually(t, "the place was free", func() bool { return ping(c) == 200 })
}

func TestACallCountsUntilItEndsThoughItsClientHangsUp(t *testing.T) {
	for name, end := range map[string]func(webtest.Client, hosttest.Request){
		"reply": func(_ webtest.Client, call hosttest.Request) { call.Reply(hosttest.TextResult("done")) },
		"cancel": func(c webtest.Client, _ hosttest.Request) {
			c.Post(notes, `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":7}}`)
		},
		"delete": func(c webtest.Client, _ hosttest.Request) { c.Do("DELETE", notes, "") },
		"death":  func(_ webtest.Client, call hosttest.Request) { call.Die() },
	} {
		t.Run(name, func(t *testing.T) {
			f, left := startLimited(t, "concurrent = 1")
			c := f.Session(notes, "{}")
			opened := openWait(c)
			call := take(t, left)
			confirm(t, c, call, opened).Close()
			for range promptRefusals { // which gives the service time to see that the client has left
				wantRetry(t, admitText(f.Client), 429, "in progress")
			}
			end(c, call)
			eventually(t, "the place was free", func() bool { return admitText(f.Client).Status == 200 })
		})
	}
}

func TestRequestsThatOnlyWaitHaveALimitOfTheirOwn(t *testing.T) {
	f, left := startLimited(t, "concurrent = 1\nwaiting = 3")
	held := holdMail(t, f.Client, "a@mail.example", "hello")
	c := f.Session(notes, "{}")
	stream := c.Open("GET", notes, "")
	defer stream.Close()
	listen := func() webtest.Response {
		return f.Stateless(wire.Listen, "").Post(notes, webtest.Message("1", wire.Listen, webtest.Meta))
	}
	listening := later(listen)
	take(t, left)
	waiting := waitOn(t, f.Client, held+"?wait=60")
	want(t, admitText(f.Client), 200)
	eventually(t, "three were waiting", func() bool { return f.Do("GET", held+"?wait=0", "").Status == 429 })
	wantRetry(t, listen(), 429, "streams and waits")
	wantRetry(t, c.Do("GET", notes, ""), 429, "streams and waits")
	if status := ping(c); status != 200 {
		t.Errorf("a call got %d", status)
	}
	f.stop()
	take(t, listening)
	take(t, waiting)
}

func TestAClientThatIgnoresRetryAfterIsSlowed(t *testing.T) {
	f := start(t, "[limits]\n"+slowRate, patient)
	const requests = 2 * promptRefusals
	started := time.Now()
	for range requests {
		f.Do("GET", "/metrics", "")
	}
	if took := time.Since(started); took < 2*refusalPause {
		t.Errorf("%d refusals took only %v", requests, took)
	}
}

func TestIdlePrincipalsAreForgotten(t *testing.T) {
	l := &ledger{meters: map[payer]*meter{}}
	limit := clearance.Limit{Rate: 0.1, Burst: 1}
	for i := range 100 {
		s := &share{payer: payer{name: fmt.Sprint(i)}, limit: limit}
		hosttest.Must(t, l.change(s, oneWorking, 1))
		if i > 0 {
			l.release(s)
		}
	}
	if l.forgetIdle(time.Now()); len(l.meters) != 100 {
		t.Errorf("%d are left of 100 that have used up their rate", len(l.meters))
	}
	if l.forgetIdle(time.Now().Add(time.Minute)); len(l.meters) != 1 || l.atWork() != 1 {
		t.Errorf("%d are left, and only one is at work", len(l.meters))
	}
}

func TestMadeUpUsersOfARemoteServerAreForgotten(t *testing.T) {
	h := hosttest.Open(t, "[servers.far]\nurl = 'https://mcp.example'") // which is never dialed
	policy, err := h.Policy()
	hosttest.Must(t, err)
	s := &server{Options: Options{Host: h}, stopping: t.Context(), backends: map[backendKey]*backend{}}
	defer s.retireAll()
	add := func(principal string, user int) {
		_, err := s.addBackend(backendKey{"far", clearance.NewAccount(principal, strconv.Itoa(user))}, policy)
		hosttest.Must(t, err)
	}
	add("other", 0)
	for user := range maxRemoteUsers + 10 {
		add("shop", user)
	}
	if len(s.backends) != maxRemoteUsers+1 {
		t.Errorf("%d are kept", len(s.backends))
	}
}

func TestADeclaredLengthTakesMemoryOnlyAsTheBodyComes(t *testing.T) {
	steps := 0
	for have := 0; have <= upstream.MaxMessage; steps++ {
		room := roomFor(have, upstream.MaxMessage)
		if room < 1 || room > 8*have+stride+1 {
			t.Fatalf("%d bytes are given room for %d more", have, room)
		}
		have += room
	}
	if steps > 4 || roomFor(0, 100) != 101 || roomFor(0, -1) < 1 {
		t.Errorf("the largest body takes %d steps, or a small one takes more than one", steps)
	}
}
