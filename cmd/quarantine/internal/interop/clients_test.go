//go:build interop

package interop

import (
	"context"
	"os/exec"
	"path/filepath"
	"slices"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

// TestOfficialClients has each TypeScript client use all that a real server offers. The checks are in clients.mjs.
func TestOfficialClients(t *testing.T) {
	for _, client := range []string{"1.x", "2.x"} {
		for _, scenario := range []string{"filesystem", "memory", "everything", "notes"} {
			t.Run(client+"/"+scenario, func(t *testing.T) {
				t.Parallel()
				folder, err := filepath.EvalSymlinks(t.TempDir())
				hosttest.Must(t, err)
				server, policy := referenceServer(scenario), ""
				switch scenario {
				case "filesystem":
					server = append(server, folder)
				case "memory":
					policy = "[servers.s]\nallow = [\"*\"]"
				case "notes":
					server = []string{"node", npmPath("notes-server.mjs")}
				}
				m := hosttest.NewMachine(t, policy)
				ctx, cancel := context.WithTimeout(t.Context(), hosttest.Patience)
				defer cancel()
				wrap := []string{npmPath("clients.mjs"), client, scenario, folder, m.Binary, "wrap", "--name", "s", "--"}
				cmd := exec.CommandContext(ctx, "node", slices.Concat(wrap, server)...)
				cmd.Env, cmd.WaitDelay = append(m.Env, "MEMORY_FILE_PATH="+filepath.Join(folder, "memory.jsonl")), 10*time.Second
				if out, err := cmd.CombinedOutput(); err != nil {
					t.Fatalf("%v\n%s", err, out)
				}
				m.Run("", "verify")
			})
		}
	}
}
