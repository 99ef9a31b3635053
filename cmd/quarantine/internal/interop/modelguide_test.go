//go:build interop

package interop

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

// TestModelGuide follows docs/triage-bot.md in one shell, from an empty folder.
func TestModelGuide(t *testing.T) {
	page, err := os.ReadFile(filepath.Join(hosttest.Root(), "docs", "triage-bot.md"))
	hosttest.Must(t, err)
	script, outputs := guideScript(strings.ReplaceAll(string(page), "8080", unusedPort(t)))
	if len(outputs) == 0 {
		t.Fatal("the guide shows no output")
	}

	m := hosttest.NewMachine(t, "")
	dir := t.TempDir()
	// npm keeps its registry and its cache, although HOME is the test's own.
	npm := strings.Split(installStep(t, dir, nil, "sh", "-c", "npm config get userconfig; npm config get cache"), "\n")
	env := append(os.Environ(), m.Env...)
	env = append(env, "npm_config_userconfig="+npm[0], "npm_config_cache="+npm[1], "SRC="+hosttest.Root(),
		"PATH="+filepath.Dir(m.Binary)+string(os.PathListSeparator)+os.Getenv("PATH"))

	ctx, cancel := context.WithTimeout(t.Context(), realModelPatience)
	defer cancel()
	cmd := exec.CommandContext(ctx, "sh", "-ec", "trap 'quarantine stop' EXIT\n"+script)
	cmd.Dir, cmd.Env, cmd.WaitDelay = dir, env, time.Second
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	out, err := cmd.CombinedOutput()
	if err != nil {
		if cmd.Process != nil {
			_ = syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) // the guide did not get to stop its model
		}
		t.Fatalf("%v\n%s", err, out)
	}
	printed := strings.Split(string(out), guideSeparator+"\n")
	for block, want := range outputs {
		pattern := strings.ReplaceAll(regexp.QuoteMeta(want), "…", ".*")
		// Only a null, which the model is free to give for the planted issue, adds notices.
		if !regexp.MustCompile("^" + pattern + `(\[quarantine] .*\n)*$`).MatchString(printed[block]) {
			t.Errorf("it printed:\n%s\nThe guide says:\n%s", printed[block], want)
		}
	}
	t.Logf("%s", out)
}

const guideSeparator = "(the end of a block)"

// guideScript returns a page's sh blocks as one script, and by their index what the page says that they print.
//
//   - A text block is the output of the sh block before it. "…" stands for any part of a line.
//   - A block that follows "`NAME`:" is saved as that file.
func guideScript(page string) (script string, outputs map[int]string) {
	outputs = map[int]string{}
	commands := 0
	blocks := regexp.MustCompile("(?ms)(?:`([\\w./]+)`:\n\n)?^```(\\w+)\n(.*?)^```")
	for _, block := range blocks.FindAllStringSubmatch(page, -1) {
		switch file, kind, text := block[1], block[2], block[3]; {
		case kind == "sh":
			script += fmt.Sprintf("%secho '%s'\n", text, guideSeparator)
			commands++
		case kind == "text":
			outputs[commands-1] = text
		case file != "":
			script += fmt.Sprintf("cat > %s <<'END'\n%sEND\n", file, text)
		}
	}
	return script, outputs
}
