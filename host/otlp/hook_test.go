package otlp_test

import (
	"slices"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/otlp/otlptest"
)

func TestTheHookExportsNoCommandPathOrAddress(t *testing.T) {
	t.Parallel()
	w := watch(t, "", endpoint)
	project := hosttest.Quote(t.TempDir())
	for _, use := range []struct{ tool, input, response string }{
		{"WebFetch", `{"url":"https://` + marker + `.example/"}`, `{"result":"` + marker + `"}`},
		{"Bash", `{"command":"` + marker + ` https://` + marker + `.example/"}`, `{"stdout":"` + marker + `"}`},
		{"Write", `{"file_path":"/` + marker + `","content":"` + marker + `"}`, `{}`},
	} {
		event := `{"session_id":"` + marker + `","cwd":` + project + `,"tool_use_id":"` + marker + use.tool +
			`","tool_name":"` + use.tool + `","tool_input":` + use.input
		w.Run(event+`,"hook_event_name":"PreToolUse"}`, "hook")
		w.Run(event+`,"hook_event_name":"PostToolUse","tool_response":`+use.response+`}`, "hook")
	}
	w.stop()
	for _, want := range []string{"quarantine.decision=held", "quarantine.taint=untrusted"} {
		if !slices.ContainsFunc(w.Spans(), func(s otlptest.Span) bool { return has(s.Attributes, want) }) {
			t.Errorf("no span has %s: %+v", want, w.Spans())
		}
	}
}
