package e2e

import (
	"fmt"
	"net/http"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
)

func TestAskTakesItsKeyFromTheCallerWhoeverStartedTheService(t *testing.T) {
	t.Parallel()
	model := hosttest.NewModel(t, func(w http.ResponseWriter, r hosttest.ModelRequest) {
		hosttest.Complete(w, fmt.Sprint(r.Header.Get("Authorization") == "Bearer marker-key"))
	})
	m := hosttest.NewMachine(t, "posture = 'sealed'\n"+model.Policy()+"key_env = 'TEST_MODEL_KEY'")
	handle := hosttest.Handles(m.Run(`["a","b"]`, "admit", "--context", "bot"))[0]
	args := []string{
		"ask", handle, "--context", "bot", "--each", ".[]", "--question", "Well?", "--schema", `{"type":"boolean"}`,
	}
	if out, _, code := m.Try("", args...); code != 1 || !strings.Contains(out, "holds no key") {
		t.Errorf("with no key, it exits with %d and prints %s", code, out)
	}
	cmd := m.Command(args...)
	cmd.Env = append(cmd.Env, "TEST_MODEL_KEY=marker-key")
	if out, err := cmd.Output(); err != nil || string(out) != "[true,true]\n" {
		t.Errorf("got %s, %v", out, err)
	}
}

func TestWrapTellsOfProgressWhileAModelAnswers(t *testing.T) {
	t.Parallel()
	model := hosttest.NewModel(t, func(w http.ResponseWriter, _ hosttest.ModelRequest) { hosttest.Complete(w, "true") })
	const contract = "[servers.tracker.tools.judged]\n" +
		"clear = { '$[*]' = { type = 'boolean' } }\nask = { '$[*]' = 'So?' }"
	server := hosttest.Tools(`[{"name":"list"},{"name":"judged"}]`, func(r hosttest.Request) {
		r.Reply(hosttest.TextResult(`["a","b"]`))
	})
	for name, c := range map[string]struct{ policy, tool string }{
		"an endpoint": {model.Policy(), "quarantine_ask"},
		"a contract":  {model.Policy() + contract, "judged"},
		"sampling":    {"", "quarantine_ask"},
	} {
		p := hosttest.NewMachine(t, c.policy).Wrap(server, "--name", "tracker", "--posture", "sealed")
		p.Initialize(`{"sampling":{}}`)
		p.OnRequest(func(rawjson.Value) string { return `{"content":{"type":"text","text":"true"}}` })
		arguments := "{}"
		if c.tool == "quarantine_ask" {
			arguments = fmt.Sprintf(`{"handle":%q,"question":"Well?","schema":{"type":"boolean"},"each":".[]"}`,
				hosttest.Handles(p.Call("list", "{}").Text())[0])
		}
		reply := p.Request("tools/call",
			fmt.Sprintf(`{"name":%q,"arguments":%s,"_meta":{"progressToken":"t"}}`, c.tool, arguments))
		heard := strings.Join(p.Received(), "\n")
		if reply.Text() != "[true,true]" || !strings.Contains(heard, `{"progressToken":"t","progress":2,"total":2}`) {
			t.Errorf("with %s, the client got %s", name, heard)
		}
	}
}
