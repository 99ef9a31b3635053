package host_test

import (
	"os"
	"os/exec"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestR10ALeakDoesNotCompile(t *testing.T) {
	t.Parallel()
	source, err := os.ReadFile("testdata/leaks/leaks.go")
	hosttest.Must(t, err)
	out, _ := exec.Command("go", "build", "-gcflags=-e", "./testdata/leaks").CombinedOutput()
	refusals := map[string]string{} // by line number
	for _, match := range regexp.MustCompile(`leaks\.go:(\d+):\d+: (.*)`).FindAllStringSubmatch(string(out), -1) {
		refusals[match[1]] += match[2]
	}
	for i, line := range strings.Split(string(source), "\n") {
		code, want, marked := strings.Cut(line, "// error: ")
		got, refused := refusals[strconv.Itoa(i+1)]
		if refused != marked || !strings.Contains(got, want) {
			t.Errorf("%s: the compiler says %q, want %q", strings.TrimSpace(code), got, want)
		}
	}
}
