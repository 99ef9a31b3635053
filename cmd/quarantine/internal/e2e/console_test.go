//go:build unix

package e2e

import (
	"io"
	"net/http"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"github.com/creack/pty"

	"quarantine.example/quarantine/host/hosttest"
)

func TestConsoleSignsInOnlyAPerson(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	launchers := t.TempDir()
	for _, name := range []string{"xdg-open", "open"} {
		hosttest.Must(
			t,
			os.WriteFile(filepath.Join(launchers, name), []byte("#!/bin/sh\necho \"$1\" >\"${0%/*}/opened\"\n"), 0o700),
		)
	}
	m.Env = append(m.Env, "PATH="+launchers)
	opened := func() string {
		data, _ := os.ReadFile(filepath.Join(launchers, "opened"))
		return strings.TrimSpace(string(data))
	}
	if stdout, stderr, code := m.Try("", "console"); code != 1 || stdout+opened() != "" ||
		!strings.Contains(stderr, "needs a person at a terminal") {
		t.Fatalf("with no terminal: exit code %d, %q, %q", code, stdout, stderr)
	}

	cmd := m.Command("console")
	terminal, err := pty.Start(cmd)
	hosttest.Must(t, err)
	defer terminal.Close()
	out, _ := io.ReadAll(terminal) // Linux ends it with an error
	hosttest.Must(t, cmd.Wait())
	link := regexp.MustCompile(`(http://127\.0\.0\.1:\d+)/#/sign-in/(\w+)`).FindStringSubmatch(string(out))
	if link == nil || opened() != link[0] {
		t.Fatalf("it printed %q and opened %q", out, opened())
	}
	request, err := http.NewRequestWithContext(
		t.Context(),
		http.MethodPost,
		link[1]+"/sign-in",
		strings.NewReader(hosttest.Quote(link[2])),
	)
	hosttest.Must(t, err)
	request.Header.Set("Origin", link[1])
	response, err := http.DefaultClient.Do(request)
	hosttest.Must(t, err)
	if _ = response.Body.Close(); response.StatusCode != http.StatusOK {
		t.Errorf("signing in gave status %d", response.StatusCode)
	}
	if status := m.Run("", "status", "--json"); strings.Contains(status, link[2]) {
		t.Error("status gives the code away")
	}
}
