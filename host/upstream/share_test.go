package upstream

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"
)

// puppet is a server that the test plays.
type puppet struct {
	deliver func(Message)
	got     chan string
	closed  chan struct{}
}

func (p *puppet) Send(msg []byte, _ bool) error { p.got <- string(msg); return nil }
func (p *puppet) Close() error                  { close(p.closed); return nil }
func (p *puppet) say(format string, a ...any) {
	p.deliver(Message{Data: fmt.Appendf(nil, format, a...)})
}

// took returns the raw JSON at path in the next message that the server got.
func (p *puppet) took(t *testing.T, path string) string {
	t.Helper()
	return gjson.Get(await(t, p.got), path).Raw
}

func sharePuppets(t testing.TB) (*Shared, chan *puppet) {
	started := make(chan *puppet, 10)
	s := Share(func(deliver func(Message)) (Conn, error) {
		p := &puppet{deliver, make(chan string, 100), make(chan struct{})}
		started <- p
		return p, nil
	})
	t.Cleanup(func() { _ = s.Close() })
	return s, started
}

func TestShareRealServers(t *testing.T) {
	t.Parallel()
	for name, dial := range map[string]Dial{
		"stdio": self("mcp"),
		"http":  remoteAt(serve(t, server.NewStreamableHTTPServer(sampleServer(nil))).URL),
	} {
		t.Run(name, func(t *testing.T) {
			s := Share(dial)
			defer s.Close()
			listener := open(t, s.Dial).send(listenRequest("1"))
			listener.expect(`params._meta.io\.modelcontextprotocol/subscriptionId`, "1")
			var all []*peer
			for i := range 10 {
				all = append(all,
					open(t, s.Dial).send(toolCall("1", "echo", fmt.Sprintf(`"text":"%d"`, i),
						modernMeta+`,"progressToken":"p"`)))
			}
			for i, p := range all {
				text := fmt.Sprintf(`"%d"`, i)
				m := p.expect()
				if gjson.GetBytes(m.Data, "params.message").Raw == text &&
					gjson.GetBytes(m.Data, "params.progressToken").Raw == `"p"` {
					m = p.expect()
				}
				if gjson.GetBytes(m.Data, "[id,result.content.0.text]").Raw != "[1,"+text+"]" || m.For != "1" {
					t.Errorf("client %d got %s", i, m.Data)
				}
				p.end()
			}
		})
	}
}

func TestShareChangesOnlyIDs(t *testing.T) {
	s, started := sharePuppets(t)
	const up = ` { "params" : {"arguments":{"id":1,"n":1e400,"t":"` + "\xff" +
		`"}, "_meta":{ "progressToken" : %s}}, "method":"m", "\u0069d" : %s }`
	const id, token = "9007199254740993", `"\u0070"`
	p := open(t, s.Dial).send(fmt.Sprintf(up, token, id))
	srv := await(t, started)
	got := await(t, srv.got)
	ours := gjson.Get(got, "id").Raw
	if ours == id || got != fmt.Sprintf(up, ours, ours) {
		t.Fatalf("the server got %s", got)
	}
	for _, c := range []struct{ down, want string }{
		{`{"method":"notifications/progress","params":{"progress":1.0, "progressToken":%[1]s}}`, token},
		{`{"method":"n","params":{"_meta":{"io.modelcontextprotocol\/subscriptionId":%[1]s}}}`, id},
		{
			`	{"result":{"id":9007199254740993,"_meta":{"io.modelcontextprotocol/subscriptionId":%[1]s}},` +
				`"id": %[1]s}`,
			id,
		},
	} {
		srv.say(c.down, ours)
		if m := p.next(); string(m.Data) != fmt.Sprintf(c.down, c.want) || m.For != id {
			t.Errorf("got %s for %s", m.Data, m.For)
		}
	}
	srv.say("%s", reply(ours))
	p.end()
}

func TestShareRefusesWhatCouldBeReadTwoWays(t *testing.T) {
	s, started := sharePuppets(t)
	p := open(t, s.Dial).send(toolCall("1", "a", "", ""))
	srv := await(t, started)
	ours := srv.took(t, "id")
	for _, msg := range []string{
		`{"id":2,"method":"m","id":3}`, `{"id":2,"method":"m","ID":3}`, `{"id":2,"method":"m","\u0069d":3}`,
		`{"id":2,"method":"m","params":{},"params":{}}`, `{"id":2,"method":"m"}{"id":3,"method":"m"}`,
		`{"id":2,"method":"m","params":{"_meta":{"progressToken":1,"progressToken":2}}}`,
		`{"method":"notifications/cancelled","params":{"requestId":1,"requestId":2}}`,
		`{"id":null,"method":"m"}`, `[]`, toolCall("1.0", "a", "", ""),
	} {
		if p.Send([]byte(msg), false) == nil {
			t.Errorf("%s was sent", msg)
		}
	}
	srv.say(`{"id":%s,"result":{},"id":2}`, ours)
	p.fault("1", "repeats a member")
}

func TestShareKeepsClientsApart(t *testing.T) {
	s, started := sharePuppets(t)
	a, b := open(t, s.Dial), open(t, s.Dial)
	a.send(toolCall("1", "a", "", ""))
	srv := await(t, started)
	idA := srv.took(t, "id")

	srv.deliver(Message{Data: []byte(`[{"method":"notifications/message"},{"id":1,"method":"roots/list"}]`), For: idA})
	a.expect("method", `"notifications/message"`)
	a.expect("id", "1", "method", `"roots/list"`)
	b.send(`{"id":1,"result":"b"}`).send(cancellation("1")).send(cancellation(idA))
	a.send(`{"id":1,"result":"a"}`)
	if got := srv.took(t, "result"); got != `"a"` {
		t.Fatalf("the server took %s", got)
	}

	b.send(toolCall("1", "b", "", ""))
	idB := srv.took(t, "id")
	srv.say(`{"method":"notifications/message"}`)
	srv.say(`{"id":2,"method":"roots/list"}`)
	if srv.took(t, "error.code") == "" {
		t.Error("the server's request was left open")
	}
	srv.deliver(Message{Data: []byte(`{"method":"notifications/message"}`), For: idB})
	b.expect("method", `"notifications/message"`)
	srv.say(`received {"id":%s,"method":"tools/call"}`, idA)

	a.end()
	if got := srv.took(t, "params.requestId"); got != idA {
		t.Errorf("closing cancelled %s", got)
	}
	// Now b is alone, but these are still not its own.
	srv.say("%s", reply(idA))
	srv.say(`{"result":"a"b","jsonrpc":"2.0","id":%s}`, idA)
	srv.say(`{"method":"notifications/progress","params":{"progressToken":%s}}`, idA)
	srv.deliver(Message{Data: []byte(`{"method":"notifications/message"}`), For: idA})
	srv.deliver(Message{Fault: ErrTooLarge, For: idB})
	b.fault("1", "32 MiB")
	b.end()
}

func TestShareRestartsAndReaps(t *testing.T) {
	t.Parallel()
	s, started := sharePuppets(t)
	s.Idle = 50 * time.Millisecond
	idle, busy := open(t, s.Dial), open(t, s.Dial)
	if len(started) > 0 {
		t.Fatal("started before use")
	}
	busy.send(toolCall("1", "a", "", ""))
	await(t, started).deliver(Message{Closed: true, Fault: errors.New("died")})
	if !busy.fault("", "died").Closed || !errors.Is(busy.Send([]byte(initialized), false), ErrClosed) {
		t.Error("not closed")
	}
	for range 2 {
		idle.send(toolCall("1", "a", "", ""))
		srv := await(t, started)
		if within(3*s.Idle, srv.closed) {
			t.Fatal("reaped in the middle of a call")
		}
		srv.say("%s", reply(srv.took(t, "id")))
		idle.expect("id", "1")
		await(t, srv.closed)
	}
	_ = s.Close()
	if err := idle.Send([]byte(initialized), false); !errors.Is(err, ErrClosed) {
		t.Errorf("Send after Close: %v", err)
	}
}

func TestShareDropsSlowClient(t *testing.T) {
	t.Parallel()
	s, started := sharePuppets(t)
	release := make(chan struct{})
	slow := open(t, func(deliver func(Message)) (Conn, error) {
		return s.Dial(func(m Message) { <-release; deliver(m) })
	}).send(toolCall("1", "a", "", ""))
	quick := open(t, s.Dial).send(toolCall("1", "a", "", ""))
	srv := await(t, started)
	idSlow, idQuick := srv.took(t, "id"), srv.took(t, "id")
	noise := []byte(`{"method":"n"}` + strings.Repeat(" ", 1<<20))
	for range 70 {
		srv.deliver(Message{Data: noise, For: idSlow})
	}
	srv.say("%s", reply(idQuick))
	quick.expect("id", "1")
	if got := srv.took(t, "params.requestId"); got != idSlow {
		t.Errorf("cancelled %s", got)
	}
	close(release)
	m := slow.next()
	if !m.Closed {
		m = slow.next()
	}
	if !errors.Is(m.Fault, errSlowClient) {
		t.Errorf("got %v", m.Fault)
	}
}

func BenchmarkShareOneCallPerConn(b *testing.B) {
	s, started := sharePuppets(b)
	open(b, s.Dial).send(initialized)
	srv := <-started
	<-srv.got
	call, got := []byte(toolCall("1", "echo", "", modernMeta)), make(chan Message, 2)
	text := strings.Repeat("x", 1<<10)
	b.ReportAllocs()
	for b.Loop() {
		c, _ := s.Dial(func(m Message) { got <- m })
		_ = c.Send(call, false)
		srv.say(`{"result":{"text":"%s"},"id":%s}`, text, gjson.Get(<-srv.got, "id").Raw)
		<-got
		_ = c.Close()
		<-got
	}
}

func TestShareGivesNobodyWhatNamesNoRequest(t *testing.T) {
	s, started := sharePuppets(t)
	a, b := open(t, s.Dial), open(t, s.Dial)
	a.send(toolCall("1", "a", "", ""))
	srv := await(t, started)
	srv.say("%s", reply(srv.took(t, "id")))
	a.expect("id", "1")
	b.send(toolCall("1", "b", "", ""))
	idB := srv.took(t, "id")
	srv.say(`{"method":"notifications/message","params":{"data":%q}}`, marker)
	srv.say("a line of the log about %s", marker)
	srv.say(`{"jsonrpc":"2.0","result":{"text":"%s`, marker)
	b.fault("", "broken JSON") // it may have been b's reply, which must not be awaited for ever
	srv.say("%s", reply(idB))
	b.expect("id", "1")
}
