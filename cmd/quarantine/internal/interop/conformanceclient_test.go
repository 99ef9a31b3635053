//go:build interop

package interop

import (
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

// requiredOfClients returns the client scenarios that a revision requires, from the suite's own list.
func requiredOfClients(t *testing.T, revision string) (names []string) {
	data, err := os.ReadFile(suitePath("requirements", revision+".yaml"))
	hosttest.Must(t, err)
	_, list, _ := strings.Cut(string(data), "\nclient:\n")
	list, _, _ = strings.Cut(list, "\n\n")
	for line := range strings.Lines(list) {
		names = append(names, strings.Trim(line, " -\n"))
	}
	if len(names) < 10 {
		t.Fatalf("the list of required scenarios was not understood: %q", names)
	}
	return names
}

// TestConformanceAsAClient wants the official client, for which wrap --url does all the HTTP and signing in, to
// pass every required scenario. They run one by one: the suite would start all at once, and some measure time.
func TestConformanceAsAClient(t *testing.T) {
	for revision, scenarios := range map[string][]string{
		"2025-03-26": {"auth/2025-03-26-oauth-metadata-backcompat", "auth/2025-03-26-oauth-endpoint-fallback"},
		"2025-11-25": requiredOfClients(t, "2025-11-25"),
		"2026-07-28": requiredOfClients(t, "2026-07-28"),
	} {
		t.Run(revision, func(t *testing.T) {
			m := hosttest.NewMachine(t, "[servers.suite]\nallow = [\"*\"]")
			client := strings.Join([]string{newNode(), npmPath("conformance-client.mjs"), m.Binary}, " ")
			passed := 0
			for _, scenario := range scenarios {
				// A scenario may get the port of an earlier one, and would find its sign-in.
				hosttest.Must(t, os.RemoveAll(filepath.Join(m.Home, "oauth")))
				cmd := exec.Command(newNode(), suitePath("dist", "index.js"),
					"client", "--command", client, "--scenario", scenario, "--spec-version", revision)
				cmd.Dir, cmd.Env = t.TempDir(), m.Env
				out, err := cmd.CombinedOutput()
				if err != nil || !strings.Contains(string(out), "OVERALL: PASSED") {
					t.Errorf("%s: %v\n%s", scenario, err, out)
					continue
				}
				passed++
			}
			t.Logf("%d of %d scenarios pass through wrap", passed, len(scenarios))
		})
	}
}
