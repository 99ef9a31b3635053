//go:build unix

package e2e

import (
	"io"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/creack/pty"

	"quarantine.example/quarantine/host/hosttest"
)

// gateTerminal runs a command on a terminal at which a person types, and checks that it prints each of want.
func gateTerminal(t *testing.T, m *hosttest.Machine, command, typed string, want ...string) string {
	t.Helper()
	cmd := m.Command(strings.Fields(command)...)
	terminal, err := pty.Start(cmd)
	hosttest.Must(t, err)
	defer terminal.Close()
	defer time.AfterFunc(hosttest.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_, err = io.WriteString(terminal, typed)
	hosttest.Must(t, err)
	out, _ := io.ReadAll(terminal) // its end is an error on Linux
	if err := cmd.Wait(); err != nil {
		t.Errorf("%s: %v\n%s", command, err, out)
	}
	for _, part := range want {
		if !strings.Contains(string(out), part) {
			t.Errorf("%s did not print %q:\n%s", command, part, out)
		}
	}
	return string(out)
}

func gateRefuses(t *testing.T, m *hosttest.Machine, command string) {
	t.Helper()
	if _, stderr, code := m.Try("yes\n", strings.Fields(command)...); code == 0 || !strings.Contains(stderr, "needs a person at a terminal") {
		t.Errorf("%s with no terminal: exit code %d, %s", command, code, stderr)
	}
}

func TestGateApprovalsCommand(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	agent := s.wrap(m, "--name", "notes", "--context", "c")
	agent.Call("get", "{}")
	expect := func(arguments string, held bool) string {
		t.Helper()
		r := agent.Call("put", arguments)
		if gateHeld(r) != held {
			t.Fatalf("want held %v: %s", held, r)
		}
		return regexp.MustCompile(`a_[0-9a-f]+`).FindString(r.Text())
	}
	id := expect(`{"n":1}`, true)
	gateRefuses(t, m, "approvals allow "+id)
	if out := m.Run("once\n", "approvals"); !strings.Contains(out, id) || !strings.Contains(agent.Stderr(), `run "quarantine approvals"`) {
		t.Errorf("the person is not told:\n%s\n%s", out, agent.Stderr())
	}
	expect(`{"n":1}`, true)
	gateTerminal(t, m, "approvals", "view\nwhat\nonce\n", "notes/put with n=1", "notes/get", `{"n":1}`, "Approved")
	expect(`{"n":1}`, false)
	m.Run("", "approvals", "deny", expect(`{"n":1}`, true))
	gateTerminal(t, m, "approvals allow "+expect(`{"n":1}`, true), "", "Approved")
	expect(`{"n":1}`, false)

	expect(`{"n":2}`, true)
	expect(`{"n":3}`, true)
	if out := gateTerminal(t, m, "approvals", "always\n\n"); strings.Count(out, "Allow?") != 1 {
		t.Errorf("it asked about a call that the first answer covers:\n%s", out)
	}
	expect(`{"n":4}`, false)
	m.Run("", "approvals", "withdraw", regexp.MustCompile(`g_\w+`).FindString(m.Run("", "approvals", "grants")))
	expect(`{"n":4}`, true)

	gateRefuses(t, m, "context reset c")
	expect(`{"n":4}`, true)
	gateTerminal(t, m, "context reset c", "", "Reset.")
	expect(`{"n":4}`, false)
	if log := m.Run("", "log", "--json"); strings.Count(log, `"verdict":"held"`) != 8 || strings.Count(log, "\n") != 13 || s.writes.Load() != 4 {
		t.Errorf("%d writes; the log should hold every decision:\n%s", s.writes.Load(), log)
	}
}

func TestGateToolsCommand(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	var listing atomic.Value
	listing.Store(gateTools)
	agent := m.Wrap(func(r hosttest.Request) { hosttest.Tools(listing.Load().(string), s.serve)(r) }, "--name", "notes")
	agent.Initialize("{}")
	listing.Store(`[{"name":"get","description":"Now faster.","annotations":{"readOnlyHint":true}},{"name":"fresh"}]`)
	served := func() bool { return strings.Contains(agent.Request("tools/list", "{}").String(), "faster") }
	if served() || agent.Call("get", "{}").Failed() {
		t.Error("the change was served, or work stopped")
	}
	if list := m.Run("", "tools"); !regexp.MustCompile(`(?s)fresh +new.*read-only tool +get +changed.*put +pinned`).MatchString(list) {
		t.Errorf("got\n%s", list)
	}
	if diff := m.Run("", "tools", "diff", "notes"); !strings.Contains(diff, `+  "description": "Now faster."`) {
		t.Errorf("got\n%s", diff)
	}
	gateRefuses(t, m, "tools approve notes")
	if gateTerminal(t, m, "tools approve notes", "no\n", "Now faster.", "Nothing has changed"); served() {
		t.Error("served after a no")
	}
	if gateTerminal(t, m, "tools approve notes", "yes\n", "Pinned."); !served() {
		t.Error("not served after a yes")
	}
}
