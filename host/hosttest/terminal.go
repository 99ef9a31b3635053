package hosttest

import (
	"io"
	"strings"
	"time"

	"github.com/creack/pty"
)

// AtTerminal runs a command that must succeed as a person would, types into it, and checks that it prints each of want.
func (m *Machine) AtTerminal(command, typed string, want ...string) string {
	m.t.Helper()
	cmd := m.Command(strings.Fields(command)...)
	terminal, err := pty.Start(cmd)
	Must(m.t, err)
	defer terminal.Close()
	defer time.AfterFunc(Patience, func() { _ = cmd.Process.Kill() }).Stop()
	_, err = io.WriteString(terminal, typed)
	Must(m.t, err)
	out, _ := io.ReadAll(terminal) // its end is an error on Linux
	if err := cmd.Wait(); err != nil {
		m.t.Errorf("%s: %v\n%s", command, err, out)
	}
	for _, part := range want {
		if !strings.Contains(string(out), part) {
			m.t.Errorf("%s did not print %q:\n%s", command, part, out)
		}
	}
	return string(out)
}
