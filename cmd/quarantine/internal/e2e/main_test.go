// Package e2e tests the built binary as its users run it.
package e2e

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

func TestWrapFramesAndRecordsWithNoPolicy(t *testing.T) {
	m := hosttest.NewMachine(t, "")
	agent := m.Wrap(hosttest.Tools(`[{"name":"read","annotations":{"readOnlyHint":true}}]`, func(r hosttest.Request) {
		r.Reply(hosttest.TextResult("a stranger's words"))
	}), "--name", "notes")
	agent.Initialize("{}")
	reply := agent.Call("read", "{}")
	if text, ok := hosttest.Unframe(reply.Text()); !ok || text != "a stranger's words" ||
		reply.Clearance("verdict") != "framed" {
		t.Fatalf("got %s", reply)
	}
	if log := m.Run("", "log", "--json"); strings.Count(log, "\n") != 1 ||
		!strings.Contains(log, reply.Clearance("call")) {
		t.Errorf("the log should hold exactly that call:\n%s", log)
	}
}
