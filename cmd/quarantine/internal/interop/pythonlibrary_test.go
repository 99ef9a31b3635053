//go:build interop

package interop

import (
	"fmt"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const pythonLibraryPolicy = `
[servers.mail.tools.limited]
max_calls = 2

[servers.mail.tools.file]
accepts_untrusted = ["body"]
`

func pythonLibraryPath(name ...string) string {
	return filepath.Join(hosttest.Root(), "host", "clients", "python", filepath.Join(name...))
}

// installPythonLibrary installs the library from its path, beside the pinned frameworks, and returns their Python.
// With no index, it fails if the pins do not meet what the extras ask for.
func installPythonLibrary(t testing.TB) string {
	python := installedProgram(t, "python-agents", "python")[0]
	installStep(t, t.TempDir(), nil, python, "-m", "pip", "install", "--quiet", "--no-index", "--no-build-isolation",
		pythonLibraryPath()+"[openai-agents,langgraph,langgraph-mcp]")
	return python
}

// TestInstallPythonLibrary runs while "make interop" still has the network, which TestPythonLibrary does not.
func TestInstallPythonLibrary(t *testing.T) { installPythonLibrary(t) }

// countingNotes is an MCP server that says how often each note has been saved.
func countingNotes() hosttest.Server {
	var mu sync.Mutex
	saves := map[string]int{}
	const load = `{"name": "load", "inputSchema": {"type": "object"}, "annotations": {"readOnlyHint": true}}`
	const save = `{"name": "save", "inputSchema": {"type": "object", "properties": {"note": {"type": "string"}}}}`
	return hosttest.Tools("["+load+","+save+"]", func(r hosttest.Request) {
		if r.Tool() != "save" {
			r.Reply(hosttest.TextResult("marker-outside"))
			return
		}
		mu.Lock()
		defer mu.Unlock()
		note := r.Arguments().Get("note").Str()
		saves[note]++
		r.Reply(hosttest.TextResult(fmt.Sprint("saves: ", saves[note])))
	})
}

// runPythonLibrary runs Python in the library's tests, against a service with an application's two tokens.
func runPythonLibrary(t testing.TB, args ...string) string {
	python := installPythonLibrary(t)
	s := webtest.Serve(t, pythonLibraryPolicy+webtest.Offer("notes", countingNotes().Command(t)))
	token := func(name, role string) string {
		return strings.TrimSpace(s.Run("", "token", "create", name, "--role", role, "--principal", "app"))
	}
	cmd := exec.CommandContext(t.Context(), python, args...)
	cmd.Dir = pythonLibraryPath("tests")
	cmd.Env = slices.Concat(s.Env, []string{
		"QUARANTINE_URL=" + s.URL,
		"AGENT_TOKEN=" + token("app", "agent"),
		"APPROVER_TOKEN=" + token("app-desk", "approver"),
	})
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, out)
	}
	s.Run("", "verify")
	return string(out)
}

// TestPythonLibrary drives OpenAI Agents, LangGraph and the web guide's application with a mock model.
func TestPythonLibrary(t *testing.T) {
	t.Log(runPythonLibrary(t, "-m", "pytest", "-q", "--tb=short", "-p", "no:cacheprovider"))
}

// BenchmarkPythonLibrary reports the milliseconds that guarding adds to a tool call, and the service's share of them.
func BenchmarkPythonLibrary(b *testing.B) {
	for line := range strings.Lines(runPythonLibrary(b, "benchmark.py")) {
		unit, figure, _ := strings.Cut(strings.TrimSpace(line), " ")
		milliseconds, err := strconv.ParseFloat(figure, 64)
		hosttest.Must(b, err)
		b.ReportMetric(milliseconds, unit)
	}
	b.ReportMetric(0, "ns/op")
}
