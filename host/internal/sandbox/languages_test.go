package sandbox

import (
	"bytes"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/guests"
)

func execute(t *testing.T, dir string, env []string, command ...string) {
	t.Helper()
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, append(os.Environ(), env...)
	if log, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("%s: %v\n%s", command, err, log)
	}
}

func skipSlowCompile(t *testing.T) {
	if raceEnabled || testing.Short() {
		t.Skip("it compiles a Go guest, which is slow")
	}
}

func TestScaffoldBuildsOfflineAndRuns(t *testing.T) {
	skipSlowCompile(t)
	shell, err := exec.LookPath("sh")
	if err != nil {
		t.Skip("there is no sh to run the build command")
	}
	dir := filepath.Join(t.TempDir(), "shout")
	if err := guests.Scaffold(dir, "shout"); err != nil {
		t.Fatal(err)
	}
	offline := []string{"GOPROXY=off", "GOMODCACHE=" + t.TempDir(), "GOWORK=off", "GOARCH="}
	execute(t, dir, offline, "go", "test", ".")
	execute(t, dir, offline, shell, "-c", guests.BuildCommand("shout"))

	m := load(t, readFile(t, filepath.Join(dir, "shout.wasm")))
	if got := mustRun(t, m, "héllo", `{"suffix":"!"}`).Output; string(got) != "HÉLLO!" {
		t.Errorf("got %q", got)
	}
	result, err := m.Run(t.Context(), nil, []byte(`{"suffix":1}`))
	wantFailure(t, err, FailArgs)
	if !bytes.HasPrefix(result.Stderr, []byte("arguments: ")) {
		t.Errorf("stderr is %q", result.Stderr)
	}
}

func TestCommandHasNoCapabilities(t *testing.T) {
	skipSlowCompile(t)
	path := filepath.Join(t.TempDir(), "probe.wasm")
	execute(
		t,
		"../../../testdata/guests/probe",
		[]string{"GOOS=wasip1", "GOARCH=wasm"},
		"go",
		"build",
		"-buildvcs=false",
		"-o",
		path,
		".",
	)
	m := load(t, readFile(t, path))

	first := mustRun(t, m, "text", `{"a":1}`)
	const want = "input=text args={\"a\":1} env=0\nread=false write=false\nyear=2000 slept=1h0m0s\n"
	if !bytes.HasPrefix(first.Output, []byte(want)) {
		t.Fatalf("got %q", first.Output)
	}
	mustRun(t, m, strings.Repeat(marker, 100_000), "")
	settle(m)
	if again := mustRun(t, m, "text", `{"a":1}`); !bytes.Equal(again.Output, first.Output) || again.Fuel != first.Fuel {
		t.Errorf("got %q for %d fuel, then %q for %d", first.Output, first.Fuel, again.Output, again.Fuel)
	}
}

func TestExamplesInTheManual(t *testing.T) {
	manual := string(readFile(t, "../../../docs/guests.md"))
	for _, example := range []struct{ language, build, needs string }{
		{"wat", "wat2wasm shout.wat", "wat2wasm"},
		{"c", "clang --target=wasm32-wasi -O2 -o shout.wasm shout.c", "clang wasm-ld"},
	} {
		t.Run(example.language, func(t *testing.T) {
			for tool := range strings.FieldsSeq(example.needs) {
				if _, err := exec.LookPath(tool); err != nil {
					t.Skipf("%s is not installed", tool)
				}
			}
			if _, err := os.Stat("/usr/include/wasm32-wasi"); err != nil && example.language == "c" {
				t.Skip("wasi-libc is not installed")
			}
			_, source, _ := strings.Cut(manual, "```"+example.language+"\n")
			source, _, found := strings.Cut(source, "```")
			if !found || !strings.Contains(manual, "`"+example.build+"`") {
				t.Fatal("the manual lacks the example or its build command")
			}
			dir := t.TempDir()
			if err := os.WriteFile(filepath.Join(dir, "shout."+example.language), []byte(source), 0o600); err != nil {
				t.Fatal(err)
			}
			execute(t, dir, nil, strings.Fields(example.build)...)
			m := load(t, readFile(t, filepath.Join(dir, "shout.wasm")))
			for _, n := range []int{0, 1, 50_000} {
				if got := mustRun(t, m, strings.Repeat("az{é", n), "").Output; string(got) != strings.Repeat("AZ{é",
					n) {
					t.Errorf("got %.40q", got)
				}
			}
		})
	}
}
