//go:build interop

package interop

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const typeScriptPackage = "host/clients/typescript"

// A typeScriptApp is an application that has installed the library beside the real frameworks, and its service.
type typeScriptApp struct {
	dir     string
	env     []string
	service *webtest.Service
}

func newTypeScriptApp(t testing.TB) typeScriptApp {
	app := typeScriptApp{dir: t.TempDir()}
	app.install(t)

	policy, err := os.ReadFile(filepath.Join(app.dir, "test", "policy.toml"))
	hosttest.Must(t, err)
	app.service = webtest.Serve(t, string(policy)+webtest.Offer("notes", hosttest.Server(serveNotes).Command(t)))
	token := func(name, role string) string {
		return strings.TrimSpace(app.service.Run("", "token", "create", name, "--role", role, "--principal", "app"))
	}
	app.env = []string{
		"HOME=" + t.TempDir(),
		"OPENAI_AGENTS_DISABLE_TRACING=1",
		"QUARANTINE_URL=" + app.service.URL,
		"QUARANTINE_TOKEN=" + token("app", "agent"),
		"QUARANTINE_APPROVER_TOKEN=" + token("desk", "approver"),
	}
	return app
}

// serveNotes is an MCP server with one tool that writes. Its results are valid in both eras.
func serveNotes(r hosttest.Request) {
	const complete = `{"resultType":"complete",`
	switch r.Method() {
	case "tools/list":
		r.Reply(complete + `"ttlMs":0,"cacheScope":"public",` +
			`"tools":[{"name":"add-note","inputSchema":{"type":"object"}}]}`)
	case "tools/call":
		r.Reply(complete + `"content":[{"type":"text","text":"marker-noted"}]}`)
	default:
		hosttest.Tools("[]", func(hosttest.Request) {})(r)
	}
}

// install runs the manual's command on a copy of the package that has only what git would keep.
func (app typeScriptApp) install(t testing.TB) {
	clone := filepath.Join(t.TempDir(), "quarantine")
	listed := app.run(t, nil, "git", "-C", hosttest.Root(), "ls-files", "-co", "--exclude-standard", typeScriptPackage)
	for name := range strings.FieldsSeq(listed) {
		data, err := os.ReadFile(filepath.Join(hosttest.Root(), name))
		hosttest.Must(t, err)
		writeWithFolders(t, filepath.Join(clone, name), data)
		if own := strings.TrimPrefix(name, typeScriptPackage+"/"); strings.HasPrefix(own, "test/") {
			writeWithFolders(t, filepath.Join(app.dir, own), data)
		}
	}

	// The application has the frameworks at the versions that the package's lock file pins.
	var manifest struct {
		Pinned json.RawMessage `json:"devDependencies"`
	}
	data, err := os.ReadFile(filepath.Join(clone, typeScriptPackage, "package.json"))
	hosttest.Must(t, err)
	hosttest.Must(t, json.Unmarshal(data, &manifest))
	writeWithFolders(t, filepath.Join(app.dir, "package.json"),
		fmt.Appendf(nil, `{"type":"module","dependencies":%s}`, manifest.Pinned))
	lock, err := os.ReadFile(filepath.Join(clone, typeScriptPackage, "package-lock.json"))
	hosttest.Must(t, err)
	writeWithFolders(t, filepath.Join(app.dir, "package-lock.json"), lock)

	command := strings.ReplaceAll(typeScriptBlocks(t, "sh")[0], "/path/to/quarantine", clone)
	quiet := append(os.Environ(), "npm_config_audit=false", "npm_config_prefer_offline=true")
	app.run(t, quiet, "sh", "-ec", command)
	hosttest.Must(t, os.RemoveAll(clone))
}

func writeWithFolders(t testing.TB, path string, data []byte) {
	hosttest.Must(t, os.MkdirAll(filepath.Dir(path), 0o700))
	hosttest.Must(t, os.WriteFile(path, data, 0o600))
}

// typeScriptBlocks returns the code blocks in one language from the library's page of the manual.
func typeScriptBlocks(t testing.TB, language string) (blocks []string) {
	page, err := os.ReadFile(filepath.Join(hosttest.Root(), "docs", "typescript.md"))
	hosttest.Must(t, err)
	for _, match := range regexp.MustCompile("(?ms)^```"+language+"\n(.*?)^```").FindAllSubmatch(page, -1) {
		blocks = append(blocks, string(match[1]))
	}
	if len(blocks) == 0 {
		t.Fatalf("the page has no block in %s", language)
	}
	return blocks
}

func (app typeScriptApp) run(t testing.TB, env []string, command ...string) string {
	t.Helper()
	var stderr strings.Builder
	cmd := exec.CommandContext(t.Context(), command[0], command[1:]...)
	cmd.Dir, cmd.Env, cmd.Stderr = app.dir, env, &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%v: %v\n%s\n%s", command, err, out, &stderr)
	}
	return string(out)
}

func (app typeScriptApp) node(t testing.TB, args ...string) string {
	t.Helper()
	return app.run(t, app.env, append([]string{newNode()}, args...)...)
}

func TestTypeScript(t *testing.T) {
	t.Parallel()
	app := newTypeScriptApp(t)

	t.Run("the package's tests pass", func(t *testing.T) {
		out := app.node(t, "--test", "--test-isolation=none", "--test-timeout=120000", "test/*.test.ts")
		if !regexp.MustCompile(`pass [1-9]`).MatchString(out) {
			t.Errorf("no test ran:\n%s", out)
		}
		app.service.Run("", "verify")
	})

	t.Run("the manual's code has the right types", func(t *testing.T) {
		// Its first block is the module that the others import.
		names := []string{"guard.ts"}
		for i, block := range typeScriptBlocks(t, "ts") {
			if i > 0 {
				names = append(names, fmt.Sprintf("block%d.ts", i))
			}
			writeWithFolders(t, filepath.Join(app.dir, names[i]), []byte(block))
		}
		app.node(t, append([]string{
			"node_modules/typescript/bin/tsc", "--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext",
			"--types", "node", "--allowImportingTsExtensions",
		}, names...)...)
	})

	t.Run("it loads in the machine's own Node.js", func(t *testing.T) {
		const script = `for (const m of ["", "/ai", "/openai-agents", "/langgraph"])
			await import("quarantine-client" + m)`
		app.run(t, app.env, "node", "--input-type=module", "--eval", script)
	})
}

// BenchmarkTypeScript reports what guarding adds to a tool call in each framework, and the service's share of that.
func BenchmarkTypeScript(b *testing.B) {
	const rounds = 1000
	app := newTypeScriptApp(b)
	var added map[string]float64
	for b.Loop() {
		hosttest.Must(b, json.Unmarshal([]byte(app.node(b, "test/bench.ts", strconv.Itoa(rounds))), &added))
	}
	b.ReportMetric(0, "ns/op")
	for name, milliseconds := range added {
		b.ReportMetric(milliseconds, name+"-ms")
	}
}
