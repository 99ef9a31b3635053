package e2e

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestAMalformedCommandLineExitsWith2(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	for line, cause := range map[string]string{
		"wrap --context --posture=sealed -- cat":              "--context has no value",
		"wrap --header-env --posture=sealed":                  "--header-env has no value",
		"help nope":                                           "unknown command",
		"wrap --url tracker.example/":                         "URL is not valid",
		"wrap --url https://tracker.example --transport nope": "unknown transport",
		"wrap --url https://tracker.example --header nope":    "no valid name",
	} {
		if out, why, code := m.Try(
			"",
			strings.Fields(line)...); code != 2 || out != "" ||
			!strings.Contains(why, cause) {
			t.Errorf("%s: exit code %d: %s%s", line, code, out, why)
		}
	}
	if out := m.Run("", "help", "trace", "check"); !strings.Contains(out, "quarantine trace check") {
		t.Errorf("got %s", out)
	}
}
