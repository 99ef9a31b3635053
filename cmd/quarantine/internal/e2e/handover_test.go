package e2e

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestR4HookHandsASubAgentTheHandlesInItsPrompt(t *testing.T) {
	t.Parallel()
	parent := newHookAgent(t, `posture = "sealed"`, "startup")
	relay := parent.wrap()
	handed := hosttest.Handles(parent.call(relay, "read").Text())[0]
	kept := hosttest.Handles(parent.call(relay, "read").Text())[0]
	derive := func(a hookAgent, handle string) string {
		a.expect("", "mcp__notes__quarantine_derive", "{}")
		return relay.Request("tools/call", `{"name":"quarantine_derive","arguments":{"handle":"`+handle+
			`","guest":"regex","args":{"pattern":"\\w+","first":true},"schema":{"enum":["words"]}},`+
			`"_meta":{"claudecode/toolUseId":"toolu_mcp__notes__quarantine_derive"}}`).Text()
	}
	earlier := parent.child("a0")
	parent.expect("", "Agent", `{"prompt":"Sort `+handed+`, not qh_0123456789abcdefg.","description":"`+kept+`"}`)
	child := parent.child("a1")
	if got := derive(child, handed); got != `"words"` {
		t.Errorf("the handle in its prompt gave %s", got)
	}
	child.expect("", "Agent", `{"prompt":"`+kept+`"}`)
	for what, got := range map[string]string{
		"a handle that was kept":     derive(child, kept),
		"an earlier sub-agent":       derive(earlier, handed),
		"an offer by a sub-agent":    derive(parent.child("a2"), kept),
		"another conversation's own": derive(parent.start("other", "resume").child("a1"), handed),
	} {
		if !strings.Contains(got, "not issued") {
			t.Errorf("%s gave %s", what, got)
		}
	}
}

func TestAParentHandsOverOnTheCommandLine(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	withheld := func(text string) string {
		return hosttest.Handles(m.Run(text, "admit", "--context", "planner", "--posture", "sealed"))[0]
	}
	first, second := withheld("one"), withheld("two")
	m.Run("", "context", "create", "reader", "--parent", "planner", "--posture", "frame", "--handle", first)
	m.Run("", "context", "hand", "reader", second)
	reader := m.Wrap(hosttest.Tools("[]", func(hosttest.Request) {}), "--context", "reader")
	reader.Initialize("{}")
	for handle, want := range map[string]string{first: "one", second: "two"} {
		if got, _ := hosttest.Unframe(reader.Call("quarantine_read", `{"handle":"`+handle+`"}`).Text()); got != want {
			t.Errorf("got %q, want %q", got, want)
		}
	}
}
