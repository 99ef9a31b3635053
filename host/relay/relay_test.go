package relay_test

import (
	"fmt"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// scene is a relay whose server says only what the test tells it to.
type scene struct {
	*hosttest.Client
	t    *testing.T
	seen chan hosttest.Request
}

const policy = "[servers.s]\nallow = [\"*\"]"

func newScene(t *testing.T, posture clearance.Posture) scene {
	t.Parallel()
	return connect(t, hosttest.Open(t, policy), posture)
}

func connect(t *testing.T, h *host.Host, posture clearance.Posture) scene {
	s := scene{t: t, seen: make(chan hosttest.Request, 256)}
	peer := host.Peer{Caller: host.Caller{Context: "c", Posture: posture}, Server: "s"}
	s.Client = hosttest.Connect(t, h, peer, hosttest.Server(func(r hosttest.Request) { s.seen <- r }).Dial)
	r, wait := s.call("warm")
	r.Reply(hosttest.TextResult("the guest is loaded, so that nothing below waits for it"))
	wait()
	return s
}

func (s scene) request(method, params string) (hosttest.Request, func() hosttest.Reply) {
	_, wait := s.Start(method, params)
	return <-s.seen, wait
}

func (s scene) call(token string) (hosttest.Request, func() hosttest.Reply) {
	return s.request("tools/call", `{"name":"t","_meta":{"progressToken":"`+token+`"}}`)
}

// since returns what the client has got after its first n lines, once all that r's server has said is through.
func (s scene) since(n int) []string {
	r, wait := s.request("ping", "{}")
	r.Reply("{}")
	wait()
	lines := s.Received()
	return lines[n : len(lines)-1]
}

func (s scene) wantError(reply hosttest.Reply, cause string) {
	s.t.Helper()
	if !strings.Contains(reply.Get("error").Get("message").Str(), cause) {
		s.t.Errorf("want an error that says %q, got %s", cause, reply)
	}
}

func (s scene) finish(r hosttest.Request, wait func() hosttest.Reply) {
	s.t.Helper()
	r.Reply(hosttest.TextResult("done"))
	if reply := wait(); reply.Failed() {
		s.t.Errorf("a call that nothing touched got %s", reply)
	}
}

func progress(token string, n int) string {
	return fmt.Sprintf(
		`{"jsonrpc":"2.0","method":"notifications/progress","params":{"progressToken":%q,"progress":%d}}`,
		token,
		n,
	)
}

// longerThanSuspicion outlasts the wait after which a damaged line is blamed on a call.
const longerThanSuspicion = 2500 * time.Millisecond

func TestCallsRunInParallelAndKeepTheirOwnOrder(t *testing.T) {
	s := newScene(t, clearance.Frame)
	const calls, steps = 40, 5
	var all sync.WaitGroup
	start := make(chan struct{})
	for i := range calls { // none is answered until all have reached the server
		token := fmt.Sprint("t", i)
		r, wait := s.call(token)
		all.Go(func() {
			<-start
			for n := range steps {
				r.Send(progress(token, n))
			}
			r.Reply(hosttest.TextResult(token))
			reply := wait()
			lines, at := s.Received(), 0
			for n := range steps {
				next := slices.Index(lines, progress(token, n))
				if next < at || next > slices.Index(lines, reply.String()) {
					t.Errorf("step %d of %s is out of order", n, token)
				}
				at = next
			}
			if text, _ := hosttest.Unframe(reply.Text()); text != token {
				t.Errorf("%s got %s", token, reply)
			}
		})
	}
	close(start)
	all.Wait()
}

func TestATasksNewsFollowsItsCreation(t *testing.T) {
	s := newScene(t, clearance.Frame)
	for i := range 20 {
		n := len(s.Received())
		r, _ := s.request("tools/call", `{"name":"t","task":{},"_meta":{"progressToken":"p"}}`)
		r.Send(
			`{"jsonrpc":"2.0","id":` + r.ID() +
				`,"result":{"task":{"taskId":"7","status":"working","statusMessage":"begun"}}}` + "\n" +
				progress("p", i),
		)
		if got := s.since(n); len(got) != 2 || got[1] != progress("p", i) {
			t.Fatalf("got %s", got)
		}
	}
}

func TestALogOnStdoutFailsNoCall(t *testing.T) {
	s := newScene(t, clearance.Frame)
	r, wait := s.call("p")
	for _, line := range []string{"listening", "{", "{ id: 2, ok: true }", "{'id': 2}", "[info] ready", "[]", "2",
		"got " + string(r.Raw()), `{"level":"info","id":` + r.ID() + `,"error":null}`, strings.Repeat("[", 20<<20)} {
		r.Send(line)
	}
	time.Sleep(longerThanSuspicion)
	r.Send(`sending {"jsonrpc":"2.0","id":` + r.ID() + `,"result":{}}`)
	s.finish(r, wait)
	if got := s.since(2); len(got) != 0 {
		t.Errorf("the client got %.200s", got)
	}
}

func TestADamagedReplyFailsItsOwnCall(t *testing.T) {
	t.Parallel()
	h := hosttest.Open(t, policy)
	var all sync.WaitGroup
	for _, c := range []struct{ line, cause string }{
		{`{"jsonrpc":"2.0","result":{"content":[`, "not valid JSON"},
		{`working...{"jsonrpc":"2.0","id":2,"result":{}}`, "not valid JSON"},
		{`{"jsonrpc":"2.0","id":3`, "not valid JSON"},
		{`{"jsonrpc":"2.0","id":null,"error":{"code":-32700,"message":"x"}}`, "no usable id"},
		{`{"jsonrpc":"2.0","id":"2","result":{}}`, "no usable id"},
		{`{"jsonrpc":"2.0","id":9,"result":{}}{"jsonrpc":"2.0","id":2,"result":{}}`, "on one line"},
		{`{"jsonrpc":"2.0","id":9,"result":{"a":"{"jsonrpc":"2.0","id":2,"result":{}}`, "on one line"},
	} {
		s := connect(t, h, clearance.Frame)
		r, lost := s.call("lost")
		slow, wait := s.call("slow")
		r.Send(c.line + "\n" + progress("slow", 1))
		all.Go(func() {
			s.wantError(lost(), c.cause)
			s.finish(slow, wait)
		})
	}
	all.Wait()
}

func TestACancelledCallGetsNothingMore(t *testing.T) {
	s := newScene(t, clearance.Frame)
	r, _ := s.call("p")
	cancel := `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + r.ID() + `,"reason":"x"}}`
	if s.Send(cancel); strings.TrimSpace(string((<-s.seen).Raw())) != cancel {
		t.Error("the cancellation was changed")
	}
	r.Send(progress("p", 1))
	r.Reply(hosttest.TextResult("late"))
	if got := s.since(1); len(got) != 0 {
		t.Errorf("got %s", got)
	}
}

func TestSubscriptionsWorkWhereTextIsWithheld(t *testing.T) {
	s := newScene(t, clearance.Sealed)
	const updated = `{"jsonrpc":"2.0","method":"notifications/resources/updated","params":{"uri":"notes://%s"%s}}`
	r, wait := s.request("resources/subscribe", `{"uri":"notes://a"}`)
	r.Reply("{}")
	wait()
	listen, _ := s.request("subscriptions/listen", `{"notifications":{"resourceSubscriptions":["notes://b"]}}`)
	want := []string{
		fmt.Sprintf(updated, "a", ""),
		fmt.Sprintf(updated, "b", `,"_meta":{"io.modelcontextprotocol/subscriptionId":`+listen.ID()+`}`),
		`{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + listen.ID() + `}}`,
	}
	r.Send(fmt.Sprintf(updated, "other", "") + "\n" + strings.Join(want, "\n"))
	listen.Reply("{}") // it is over
	if got := s.since(2); !slices.Equal(got, want) {
		t.Errorf("got %s", got)
	}
}

func TestABatchIsAnsweredAsOne(t *testing.T) {
	s := newScene(t, clearance.Frame)
	s.Send(`[{"jsonrpc":"2.0","id":"a","method":"ping"},{"jsonrpc":"2.0","id":"b","method":"ping"},7]`)
	r, other := <-s.seen, <-s.seen
	r.Reply("{}")
	other.Reply("{}")
	for len(s.Received()) == 1 {
		time.Sleep(time.Millisecond)
	}
	if got := s.Received()[1]; got[0] != '[' || strings.Count(got, `"result":{}`) != 2 ||
		strings.Count(got, `"id":null,"error"`) != 1 {
		t.Errorf("got %s", got)
	}
}

func TestABadRequestIsAnsweredAndNotSent(t *testing.T) {
	s := newScene(t, clearance.Frame)
	r, wait := s.call("p")
	for _, c := range []struct{ line, id, cause string }{
		{`{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{`, `"x"`, "not valid JSON"},
		{`{"method":"tools/call","params":{"a":"}},"jsonrpc":"2.0","id":"x"}`, `"x"`, "not valid JSON"},
		{
			`{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{"name":"a","Name":"b"}}`, `"x"`,
			"another letter case",
		},
		{`{"jsonrpc":"2.0","id":"x","method":"ping","method":"tools/call"}`, `"x"`, "repeats a key"},
		{`{"jsonrpc":"2.0","method":"tools/call","params":{"name":"a"}}`, "null", "with an id"},
		{strings.Repeat("[", 20<<20), "null", "deeper than 512"},
		{string(r.Raw()), r.ID(), "still in progress"},
	} {
		n := len(s.Received())
		if s.Send(c.line); len(s.Received()) != n+1 {
			t.Fatalf("%.80s got no reply", c.line)
		}
		if got := s.Received()[n]; !strings.Contains(got, `"id":`+c.id+`,"error"`) || !strings.Contains(got, c.cause) ||
			len(s.seen) > 0 {
			t.Errorf("%.80s got %s", c.line, got)
		}
	}
	s.wantError(wait(), "still in progress")
}
