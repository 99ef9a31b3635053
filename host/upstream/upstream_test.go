package upstream

import (
	"context"
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// marker stands for text that a server chose, which no fault may quote.
const marker = "MARKER7f3a"

const (
	initialize = `{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"protocolVersion":"2025-11-25",` +
		`"capabilities":{"roots":{}},"clientInfo":{"name":"t","version":"1"}}}`
	initialized = `{"jsonrpc":"2.0","method":"notifications/initialized"}`
	modernMeta  = `"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
		`"io.modelcontextprotocol/clientInfo":{"name":"t","version":"1"},` +
		`"io.modelcontextprotocol/clientCapabilities":{}`
)

// roles are what the test binary does when it is started as a child.
var roles = map[string]func(){
	"mcp": func() { _ = server.ServeStdio(sampleServer(nil)) },
}

func TestMain(m *testing.M) {
	if role := roles[os.Getenv("UPSTREAM_TEST_ROLE")]; role != nil {
		role()
		os.Exit(0)
	}
	os.Exit(m.Run())
}

func self(role string) Dial {
	return Command(os.Args[:1], []string{"UPSTREAM_TEST_ROLE=" + role, "GORACE=atexit_sleep_ms=0"}, os.Stderr)
}

// sampleServer is a real MCP server. Its tool "wait" reports to events.
func sampleServer(events chan<- string) *server.MCPServer {
	s := server.NewMCPServer("sample", "1", server.WithToolCapabilities(true))
	schema := `{"type":"object","properties":{"text":{"type":"string"},"region":{"type":"string",` +
		`"x-mcp-header":"Region"}}}`
	s.AddTool(
		mcp.NewToolWithRawSchema("echo", "", []byte(schema)),
		func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			text := r.GetString("text", "")
			if meta := r.Params.Meta; meta != nil && meta.ProgressToken != nil {
				_ = s.SendNotificationToClient(
					ctx,
					jsonrpc.Progress,
					map[string]any{"progressToken": meta.ProgressToken, "progress": 1, "message": text},
				)
				time.Sleep(30 * time.Millisecond) // mcp-go writes notifications from another goroutine
			}
			return mcp.NewToolResultText(text), nil
		},
	)
	s.AddTool(mcp.NewTool("wait"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		events <- "started"
		<-ctx.Done()
		events <- "cancelled"
		return nil, ctx.Err()
	})
	s.AddTool(mcp.NewTool("roots"), func(ctx context.Context, _ mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		r, err := s.RequestRoots(ctx, mcp.ListRootsRequest{})
		if err != nil {
			return nil, err
		}
		return mcp.NewToolResultText(r.Roots[0].URI), nil
	})
	return s
}

func toolCall(id, name, args, meta string) string {
	return fmt.Sprintf(
		`{"jsonrpc":"2.0","id":%s,"method":"tools/call","params":{"name":%q,"arguments":{%s},"_meta":{%s}}}`,
		id,
		name,
		args,
		meta,
	)
}

func cancellation(id string) string {
	return `{"jsonrpc":"2.0","method":"notifications/cancelled","params":{"requestId":` + id + `}}`
}

func reply(id string) string { return `{"jsonrpc":"2.0","id":` + id + `,"result":{}}` }

// peer is the user of a Conn.
type peer struct {
	Conn
	t   testing.TB
	got chan Message
}

func open(t testing.TB, d Dial) *peer {
	t.Helper()
	p := &peer{t: t, got: make(chan Message, 1000)}
	var err error
	if p.Conn, err = d(func(m Message) { p.got <- m }); err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { Kill(p.Conn) })
	return p
}

func (p *peer) send(msg string) *peer {
	p.t.Helper()
	if err := p.Send([]byte(msg), false); err != nil {
		p.t.Fatal(err)
	}
	return p
}

func await[T any](t testing.TB, c <-chan T) T {
	t.Helper()
	select {
	case v := <-c:
		return v
	case <-time.After(20 * time.Second):
		t.Fatal("nothing came")
		panic("unreachable")
	}
}

func (p *peer) next() Message {
	p.t.Helper()
	return await(p.t, p.got)
}

// expect takes the next message and compares the raw JSON at pairs of path and value.
func (p *peer) expect(pairs ...string) Message {
	p.t.Helper()
	m := p.next()
	if m.Data == nil {
		p.t.Fatalf("got %+v, want data", m)
	}
	for i := 0; i < len(pairs); i += 2 {
		if got := gjson.GetBytes(m.Data, pairs[i]).Raw; got != pairs[i+1] {
			p.t.Fatalf("%s is %.200s, want %.200s, in %.400s", pairs[i], got, pairs[i+1], m.Data)
		}
	}
	return m
}

// fault takes the next message, which must be a fault for id that says words.
func (p *peer) fault(id, words string) Message {
	p.t.Helper()
	m := p.next()
	if m.Fault == nil || m.For != id || !strings.Contains(m.Fault.Error(), words) ||
		strings.Contains(m.Fault.Error(), marker) {
		p.t.Fatalf(
			"got data %.200q and fault %v for %q, want a fault for %q with %q",
			m.Data,
			m.Fault,
			m.For,
			id,
			words,
		)
	}
	return m
}

func (p *peer) handshake() *peer {
	p.t.Helper()
	p.send(initialize).send(initialized).expect("id", "0", "error", "")
	return p
}

// end closes the connection and checks that nothing else was delivered.
func (p *peer) end() {
	p.t.Helper()
	_ = p.Close()
	if m := p.next(); !m.Closed {
		p.t.Fatalf("got data %.200q and fault %v, want the end", m.Data, m.Fault)
	}
}
