//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestServerStderrCannotSteerATerminal(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	server := filepath.Join(t.TempDir(), "server.sh")
	hosttest.Must(t, os.WriteFile(server, []byte(`printf '\033[31mMARK\n' >&2; cat >/dev/null`), 0o600))
	const endOfInput = "\x04"
	if out := m.AtTerminal("wrap -- sh "+server, endOfInput, `\u{1b}[31mMARK`); strings.Contains(out, "\x1b") {
		t.Errorf("the terminal got an escape: %q", out)
	}
}
