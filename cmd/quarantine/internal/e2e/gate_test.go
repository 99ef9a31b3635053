package e2e

import (
	"context"
	"fmt"
	"os/exec"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/upstream"
)

const gateTools = `[{"name":"get","annotations":{"readOnlyHint":true}},{"name":"wait",` +
	`"annotations":{"readOnlyHint":true}},{"name":"put"}]`

// A gateServer counts the writes that reach it. A write's result is empty, so it taints nothing.
type gateServer struct {
	writes, waiting atomic.Int32
	release         chan struct{}
}

func (s *gateServer) serve(r hosttest.Request) {
	switch r.Tool() {
	case "put":
		s.writes.Add(1)
		r.Reply(`{"content":[]}`)
		return
	case "wait":
		s.waiting.Add(1)
		<-s.release
	}
	r.Reply(hosttest.TextResult("a stranger's words"))
}

func (s *gateServer) wrap(m *hosttest.Machine, flags ...string) *hosttest.Process {
	p := m.Wrap(hosttest.Tools(gateTools, s.serve), flags...)
	p.Initialize("{}")
	return p
}

func gateHeld(r hosttest.Reply) bool {
	return r.Failed() && strings.Contains(r.Text(), "Held, not run")
}

func TestGateHoldsEveryWriteAfterATaintingResult(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var apart gateServer
	other := apart.wrap(m, "--name", "b", "--context", "other")
	for round := range 4 {
		s, context := gateServer{release: make(chan struct{})}, fmt.Sprint("round", round)
		wraps := []*hosttest.Process{
			s.wrap(m, "--name", "a", "--context", context),
			s.wrap(m, "--name", "b", "--context", context),
		}
		var calls sync.WaitGroup
		for i := range 50 {
			_, wait := wraps[i%2].Start("tools/call", `{"name":"wait"}`)
			calls.Go(func() {
				read := wait()
				if r := wraps[1-i%2].Call("put", fmt.Sprintf(`{"n":%d}`, i)); read.Clearance("verdict") != "framed" ||
					!gateHeld(r) {
					t.Errorf("after %s, a write got %s", read, r)
				}
				if r := other.Call("put", "{}"); r.Failed() {
					t.Errorf("another context was tainted: %s", r)
				}
			})
		}
		// Each wrap sends in order, so once these are back all 50 are in flight.
		if a, b := wraps[0].Call("put", "{}"), wraps[1].Call("put", "{}"); a.Failed() || b.Failed() {
			t.Errorf("a write was held before anything was read: %s, %s", a, b)
		}
		close(s.release)
		if calls.Wait(); s.writes.Load() != 2 || s.waiting.Load() != 50 {
			t.Errorf("%d writes and %d reads arrived", s.writes.Load(), s.waiting.Load())
		}
	}
}

func TestGateHoldsAfterTheServiceIsKilled(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s, apart gateServer
	other := apart.wrap(m, "--name", "b", "--context", "other")
	for round := range 3 {
		context := fmt.Sprint("round", round)
		reader, writer, service := s.wrap(m, "--name", "a", "--context", context), s.wrap(m, "--name", "b", "--context",
			context), m.Service()
		read := reader.Call("get", "{}")
		hosttest.Must(t, service.Kill())
		if first := writer.Call("put", "{}"); read.Clearance("verdict") != "framed" || !first.Failed() {
			// It may meet the dying service.
			t.Errorf("after %s, a write got %s", read, first)
		}
		if r := writer.Call("put", "{}"); !gateHeld(r) || s.writes.Load() != 0 {
			t.Errorf("got %s", r)
		}
		if r := other.Call("put", "{}"); r.Failed() {
			t.Errorf("a clean context did not stay so: %s", r)
		}
	}
	m.Run("", "verify")
}

func TestGateContextPrecedence(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	contextOf := func(flags ...string) string { return s.wrap(m, flags...).Call("get", "{}").Clearance("context") }
	got := []string{contextOf("--name", "a")}
	shell := exec.Command(
		"sh",
		append(
			[]string{"-c", `"$@"; exit`, "sh", m.Binary, "wrap", "--name", "b", "--"},
			hosttest.Tools(gateTools, s.serve).Command(t)...)...)
	shell.Env = m.Env
	got = append(got, hosttest.Start(t, shell).Call("put", "{}").Clearance("context"))
	m.Env = append(m.Env, "CLAUDE_CODE_SESSION_ID=s1")
	got = append(got, contextOf())
	m.Env = append(m.Env, "QUARANTINE_CONTEXT=env")
	got = append(got, contextOf(), contextOf("--context", "flag"))
	if !strings.HasPrefix(got[0], "client-") ||
		!slices.Equal(got, []string{got[0], got[0], "conversation-s1", "env", "flag"}) {
		t.Errorf("got %q", got)
	}
	if list := m.Run("", "context"); !strings.Contains(list, "tainted: it read text from a/get") {
		t.Errorf("got\n%s", list)
	}
}

func TestGateChildReportsOnTheCommandLine(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	m.Run("", "context", "create", "planner", "--posture", "sealed")
	m.Run("", "context", "create", "reader", "--parent", "planner", "--posture", "frame")
	m.Run("42 guests", "admit", "--context", "reader")
	planner := s.wrap(m, "--context", "planner")
	if got := m.Run("42\n", "context", "report", "reader", "--schema", `{"type":"integer"}`); got != "42\n" ||
		planner.Call("put", "{}").Failed() {
		t.Errorf("got %q, or the planner was tainted", got)
	}
	if got := m.Run("many guests\n", "context", "report", "reader"); strings.Contains(got, "many") ||
		!gateHeld(planner.Call("put", "{}")) {
		t.Errorf("got %q, or the planner was not tainted", got)
	}
}

// gatePerson gives a real client's answers, in turn.
type gatePerson chan string

func (p gatePerson) Elicit(_ context.Context, r mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	if len(p) == 0 || !strings.Contains(r.Params.Message, "notes/put") {
		return nil, fmt.Errorf("a needless prompt: %s", r.Params.Message)
	}
	return &mcp.ElicitationResult{
		ElicitationResponse: mcp.ElicitationResponse{
			Action:  mcp.ElicitationResponseActionAccept,
			Content: map[string]string{"allow": <-p},
		},
	}, nil
}

func TestGateAsksARealClientInBothEras(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	for _, version := range []string{"2025-11-25", "2026-07-28"} {
		var writes atomic.Int32
		notes := server.NewMCPServer("notes", "1")
		notes.AddTool(mcp.NewTool("put"), func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			writes.Add(1)
			return mcp.NewToolResultText("saved"), nil
		})
		bridge := hosttest.Server(func(r hosttest.Request) {
			conn, err := upstream.InProcess(notes)(func(m upstream.Message) {
				if m.Data != nil {
					r.Send(strings.TrimSpace(string(m.Data)))
				}
			})
			if err == nil {
				t.Cleanup(func() { _ = conn.Close() })
				_ = conn.Send(r.Raw(), false) // a failure shows as no reply
			}
		})
		person := make(gatePerson, 1)
		args := append([]string{"wrap", "--name", "notes", "--context", version, "--"}, bridge.Command(t)...)
		c := client.NewClient(
			transport.NewStdio(m.Binary, m.Env, args...),
			client.WithElicitationHandler(person),
			client.WithProtocolVersion(version),
		)
		ctx, cancel := context.WithTimeout(t.Context(), hosttest.Patience)
		defer cancel()
		hosttest.Must(t, c.Start(ctx))
		defer c.Close()
		_, err := c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version}})
		if err != nil || c.ProtocolVersion() != version {
			t.Fatalf("%s: spoke %s, %v", version, c.ProtocolVersion(), err)
		}
		_, err = c.ListTools(ctx, mcp.ListToolsRequest{})
		hosttest.Must(t, err)
		for _, answer := range []string{"", "no", "once", "server", ""} {
			if answer != "" {
				person <- answer
			}
			before := writes.Load()
			r, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: "put"}})
			if err != nil || r.IsError != (answer == "no") || len(person) > 0 ||
				(writes.Load() == before) != r.IsError {
				t.Fatalf("%s, answer %q: got %+v, %v", version, answer, r, err)
			}
		}
	}
}
