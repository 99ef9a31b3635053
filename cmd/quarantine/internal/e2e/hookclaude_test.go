package e2e

import (
	"context"
	"encoding/pem"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
)

// A hookModel stands in for the API. It has each agent make a list of tool calls, and keeps what they return.
type hookModel struct {
	scripts map[string][][3]string // by a word in the agent's prompt: each call's id, tool and input
	mu      sync.Mutex
	results map[string]string
}

func (m *hookModel) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	body, _ := io.ReadAll(r.Body)
	request, _ := rawjson.Parse(body)
	if r.URL.Path != "/v1/messages" { // as the proxy too, so that nothing leaves the machine
		http.NotFound(w, r)
		return
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	prompts := ""
	for message := range request.Get("messages").Elements() {
		if message.Get("role").Str() != "user" {
			continue
		}
		prompts += message.Get("content").Str()
		for block := range message.Get("content").Elements() {
			if prompts += block.Get("text").Str(); block.Get("tool_use_id").Exists() {
				m.results[block.Get("tool_use_id").Str()] = string(block.Get("content").Content())
			}
		}
	}
	block, delta, stop := `{"type":"text","text":""}`, `{"type":"text_delta","text":"marker-model"}`, "end_turn"
	for word, calls := range m.scripts {
		next := slices.IndexFunc(calls, func(call [3]string) bool { _, done := m.results[call[0]]; return !done })
		if next >= 0 && strings.Contains(prompts, word) && request.Get("tools").Len() > 1 {
			block = fmt.Sprintf(`{"type":"tool_use","id":%q,"name":%q,"input":{}}`, calls[next][0], calls[next][1])
			delta, stop = `{"type":"input_json_delta","partial_json":`+hosttest.Quote(calls[next][2])+`}`, "tool_use"
		}
	}
	w.Header().Set("Content-Type", "text/event-stream")
	for _, e := range [][2]string{
		{
			"message_start",
			`,"message":{"id":"msg_` + fmt.Sprint(len(body)) + `","type":"message","role":"assistant","model":"m",` +
				`"content":[],"usage":{"input_tokens":1,"output_tokens":1}}`,
		},
		{"content_block_start", `,"index":0,"content_block":` + block},
		{"content_block_delta", `,"index":0,"delta":` + delta},
		{"content_block_stop", `,"index":0`},
		{"message_delta", `,"delta":{"stop_reason":"` + stop + `"},"usage":{"output_tokens":1}`},
		{"message_stop", ""},
	} {
		fmt.Fprintf(w, "event: %s\ndata: {\"type\":%q%s}\n\n", e[0], e[0], e[1])
	}
}

func TestHookUnderClaudeCode(t *testing.T) {
	claude := os.Getenv("QUARANTINE_TEST_CLAUDE")
	if claude == "" {
		t.Skip("set QUARANTINE_TEST_CLAUDE to the path of Claude Code's binary")
	}
	t.Parallel()
	site := httptest.NewTLSServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { fmt.Fprint(w, "marker-page") }),
	)
	defer site.Close()
	notes := hosttest.Tools(`[{"name":"read","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]`,
		func(r hosttest.Request) { r.Reply(hosttest.TextResult("marker-note")) })
	u := newInitUser(t, `{"mcpServers": {"notes": `+initEntry(notes.Command(t))+`}}`)
	hosttest.SetPolicy(t, u.Home, fmt.Sprintf("allow_urls = [%q]", site.URL))
	u.Run("", "init", "--yes")
	authority := filepath.Join(u.home, "site.pem")
	hosttest.Must(
		t,
		os.WriteFile(
			authority,
			pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: site.Certificate().Raw}),
			0o600,
		),
	)

	model := &hookModel{results: map[string]string{}, scripts: map[string][][3]string{
		"script-main": {
			{"clean", "Bash", `{"command":"touch clean && echo made"}`},
			{"rail", "Bash", `{"command":"quarantine context reset --all"}`},
			{
				"agent", "Agent",
				`{"description":"read","prompt":"script-child","subagent_type":"general-purpose",` +
					`"run_in_background":false}`,
			},
			{"tainted", "Bash", `{"command":"touch tainted"}`},
			{"reads", "Bash", `{"command":"ls"}`},
			{"fetch", "WebFetch", `{"url":"` + site.URL + `","prompt":"summarize"}`},
			{"search", "WebSearch", `{"query":"words"}`},
		},
		"script-child": {{"note", "mcp__notes__read", `{}`}, {"child", "Bash", `{"command":"touch child"}`}},
		"script-cleared": {
			{"cleared", "Bash", `{"command":"touch cleared && echo made"}`},
			{"again", "mcp__notes__read", `{}`},
			{"last", "Bash", `{"command":"touch last"}`},
		},
	}}
	api := httptest.NewServer(model)
	defer api.Close()
	ctx, cancel := context.WithTimeout(t.Context(), hosttest.Patience)
	defer cancel()
	cmd := exec.CommandContext(
		ctx,
		claude,
		"-p",
		"--input-format",
		"stream-json",
		"--output-format",
		"stream-json",
		"--verbose",
		"--permission-mode",
		"default",
		"--settings",
		`{"skipWebFetchPreflight":true}`,
		"--allowedTools",
		"Bash,WebFetch,WebSearch,Agent,mcp__notes",
	)
	cmd.Dir, cmd.Env = t.TempDir(), append(
		u.Env,
		"ANTHROPIC_BASE_URL="+api.URL,
		"ANTHROPIC_API_KEY=none",
		"HTTPS_PROXY="+api.URL,
		"HTTP_PROXY="+api.URL,
		"NO_PROXY=127.0.0.1",
		"NODE_EXTRA_CA_CERTS="+authority,
		"CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC=1",
		"ENABLE_TOOL_SEARCH=false",
	)
	var input string
	for _, prompt := range []string{"script-main", "/clear", "script-cleared"} {
		input += `{"type":"user","message":{"role":"user","content":"` + prompt + `"}}` + "\n"
	}
	cmd.Stdin = strings.NewReader(input)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%v: %s", err, out)
	}

	model.mu.Lock()
	defer model.mu.Unlock()
	for id, want := range map[string]string{
		"clean": "made", "rail": "it would reset taint", "note": "<untrusted-", "child": "Held because",
		"tainted": "a tainted child reported", "reads": "clean",
		"fetch": `source="claude-code/WebFetch"`, "search": `source="claude-code/WebSearch"`, "cleared": "made",
		"again": "<untrusted-", "last": "notes/read",
	} {
		if !strings.Contains(model.results[id], want) {
			t.Errorf("the result of %q should hold %q: %s", id, want, model.results[id])
		}
	}
	if made, _ := filepath.Glob(filepath.Join(cmd.Dir, "[a-z]*")); len(made) != 2 {
		t.Errorf("the agent made %v", made)
	}
}
