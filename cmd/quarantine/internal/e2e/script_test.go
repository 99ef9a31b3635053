package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/rogpeppe/go-internal/testscript"

	"quarantine.example/quarantine/host/hosttest"
)

// TestScripts runs each transcript in testdata on a machine of its own.
func TestScripts(t *testing.T) {
	t.Parallel()
	goEnv, err := exec.Command("go", "env", "GOCACHE").Output()
	hosttest.Must(t, err)
	testscript.Run(t, testscript.Params{
		Dir: "testdata",
		Setup: func(e *testscript.Env) error {
			m := hosttest.NewMachine(t, "")
			e.Vars = append(e.Vars, m.Env...)
			e.Setenv("PATH", filepath.Dir(m.Binary)+string(os.PathListSeparator)+os.Getenv("PATH"))
			e.Setenv("GOCACHE", strings.TrimSpace(string(goEnv)))
			e.Setenv("GOPROXY", "off")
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
