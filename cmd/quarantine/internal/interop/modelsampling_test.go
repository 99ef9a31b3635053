//go:build interop

package interop

import (
	"context"
	"os/exec"
	"slices"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

// TestModelBySampling has no model in its policy. Each official client lends its own, which no schema holds.
func TestModelBySampling(t *testing.T) {
	model := startRealModel(t)
	issues := triageIssues(t)[:3]
	labels := readJSON[map[int]string](t, hosttest.Root(), "testdata", "triage", "labels.json")
	for client, revision := range map[string]string{"1.x": "2025-11-25", "2.x": "2026-07-28"} {
		t.Run(client, func(t *testing.T) {
			m := newTrackerMachine(t, "", issues)
			ctx, cancel := context.WithTimeout(t.Context(), realModelPatience)
			defer cancel()
			script := []string{npmPath("sampling.mjs"), client, model.url, askArguments("HANDLE"), m.Binary}
			cmd := exec.CommandContext(ctx, "node", slices.Concat(script, wrapTracker)...)
			var stderr strings.Builder
			cmd.Dir, cmd.Env, cmd.Stderr, cmd.WaitDelay = m.Dir, m.Env, &stderr, 10*time.Second
			out, err := cmd.Output()
			if err != nil {
				t.Fatalf("%v\n%s", err, &stderr)
			}
			got := decodeJSON[struct {
				Revision   string
				Components []string
			}](t, string(out))
			t.Logf("revision %s: %q", got.Revision, got.Components)
			requests := len(model.takeRequests())
			if got.Revision != revision || len(got.Components) != len(issues) || requests != len(issues) {
				t.Fatalf("%d requests gave %s", requests, out)
			}
			right := 0
			for i, issue := range issues {
				if got.Components[i] == labels[issue.Number] {
					right++
				}
			}
			if right < 2 {
				t.Errorf("only %d are right", right)
			}
			m.Run("", "verify", "--replay")
		})
	}
}
