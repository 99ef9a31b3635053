package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"quarantine.example/quarantine/host/hosttest"
)

// scriptEnv puts the binary on the path, and lets Go build a guest quickly and with no network.
func scriptEnv(t *testing.T, m *hosttest.Machine) []string {
	cache, err := exec.Command("go", "env", "GOCACHE").Output()
	hosttest.Must(t, err)
	path := filepath.Dir(m.Binary) + string(os.PathListSeparator) + os.Getenv("PATH")
	return []string{"PATH=" + path, "GOCACHE=" + strings.TrimSpace(string(cache)), "GOPROXY=off"}
}

// TestScripts runs each transcript in testdata on a machine of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(e *testscript.Env) error {
			m := hosttest.NewMachine(t, "")
			e.Vars = slices.Concat(e.Vars, m.Env, scriptEnv(t, m))
			return nil
		},
		Cmds: map[string]func(*testscript.TestScript, bool, []string){
			// "capture NAME PATTERN" sets a variable to the first match in the last stdout.
			"capture": func(ts *testscript.TestScript, _ bool, args []string) {
				match := regexp.MustCompile(args[1]).FindString(ts.ReadFile("stdout"))
				if match == "" {
					ts.Fatalf("nothing matches %s", args[1])
				}
				ts.Setenv(args[0], match)
			},
		},
	})
}
