package httpapi

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

func TestADryRunSpendsAndCountsNothing(t *testing.T) {
	f := start(t, "[servers.mail.tools.send]\nmax_calls = 1\n", patient)
	const call = `{"context":"a","server":"mail","tool":"send","arguments":{"to":"u1@example.com"}`
	const send, dry = call + `}`, call + `,"dry_run":true}`
	records := func() string {
		_, rest, _ := strings.Cut(string(f.Do("GET", "/metrics", "").Body), "\nquarantine_records ")
		count, _, _ := strings.Cut(rest, "\n")
		return count
	}
	leavesNoTrace := func(reply string) {
		t.Helper()
		before := records()
		want(t, f.Post("/v1/gate", dry), 200, reply)
		if after := records(); before == "" || after != before {
			t.Errorf("there were %q records, and now there are %q", before, after)
		}
	}

	leavesNoTrace(`{"decision":"allow"}`)
	want(t, f.Post("/v1/gate", send), 200, `"decision":"allow"`)

	id := want(t, f.Post("/v1/gate", dry), 200, `"decision":"held"`).Get("approval").Str()
	leavesNoTrace(id)
	hosttest.Must(t, f.host.Decide(t.Context(), host.Decision{ID: id, Answer: "no"}))
	leavesNoTrace(`"declined":true`)
	hosttest.Must(t, f.host.Decide(t.Context(), host.Decision{ID: id, Answer: "once"}))
	leavesNoTrace(`{"decision":"allow"}`)
	want(t, f.Post("/v1/gate", send), 200, `"decision":"allow"`)
	want(t, f.Post("/v1/gate", send), 200, `"decision":"held"`)
}
