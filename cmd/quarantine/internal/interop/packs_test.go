//go:build interop

package interop

import (
	"bytes"
	"encoding/json"
	"maps"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/pelletier/go-toml/v2"

	"quarantine.example/quarantine/host/hosttest"
)

// A packFile is one of clearance/packs/*.toml.
type packFile struct {
	Packages []string
	Hosts    []string
	Server   struct {
		Private   bool
		SafeReads bool     `toml:"safe_reads"`
		ReadOnly  []string `toml:"read_only"`
		Tools     map[string]struct {
			Effect      string
			Destination *[]string // nil if it is not stated
			Input       string
			Clear       map[string]any
		}
	}
}

// effect returns "" for a tool that the pack gives no effect.
func (p packFile) effect(tool string) string {
	if slices.Contains(p.Server.ReadOnly, tool) {
		return "read"
	}
	return p.Server.Tools[tool].Effect
}

func (p packFile) destinations(tool string) []string {
	if names := p.Server.Tools[tool].Destination; names != nil {
		return *names
	}
	return nil
}

func (p packFile) toolNames() []string {
	names := slices.AppendSeq(slices.Clone(p.Server.ReadOnly), maps.Keys(p.Server.Tools))
	slices.Sort(names)
	return slices.Compact(names)
}

// A packCheck is one pack's entry in testdata/packs/servers.toml, which explains the keys.
type packCheck struct {
	Servers                []packServer
	Unlisted               []string
	ReadsMarkedDestructive []string `toml:"reads_marked_destructive"`
	UnlistedParameters     []string `toml:"unlisted_parameters"`
}

type packServer struct {
	From    string
	Command []string
	Env     []string
}

type listedTool struct {
	Name        string
	InputSchema any
	Annotations struct{ DestructiveHint bool }
}

// TestPacksMatchRealListings starts the real servers offline, and compares each pack with the tools that they list.
func TestPacksMatchRealListings(t *testing.T) {
	// An older Node.js ignores the proxies that keep the servers offline.
	if err := exec.Command(newNode(), "--use-env-proxy", "--eval", "0").Run(); err != nil {
		t.Fatalf("this needs Node.js 24.5 or later, on PATH or in QUARANTINE_TEST_NODE: %v", err)
	}
	checks := decodeTOML[map[string]packCheck](t, packData("servers.toml"))
	files, err := filepath.Glob(filepath.Join(hosttest.Root(), "clearance", "packs", "*.toml"))
	hosttest.Must(t, err)
	if len(files) == 0 || len(files) != len(checks) {
		t.Errorf("there are %d packs, and servers.toml has %d", len(files), len(checks))
	}
	for _, file := range files {
		name := strings.TrimSuffix(filepath.Base(file), ".toml")
		t.Run(name, func(t *testing.T) {
			pack, check := decodeTOML[packFile](t, file), checks[name]
			checkEffectsAreStated(t, pack)
			var listed []listedTool
			for _, server := range check.Servers {
				listed = append(listed, listToolsOffline(t, server)...)
			}
			for _, tool := range listed {
				checkListedTool(t, pack, check, tool)
			}
			checkUnlistedNames(t, pack, check, listed)
		})
	}
}

func checkEffectsAreStated(t *testing.T, pack packFile) {
	for name, tool := range pack.Server.Tools {
		effect := pack.effect(name)
		switch {
		case !slices.Contains([]string{"read", "local", "outward"}, effect):
			t.Errorf("%s has the effect %q", name, effect)
		case tool.Effect != "" && tool.Effect != effect:
			t.Errorf("%s is in read_only, and is %s too", name, tool.Effect)
		case effect != "read" && tool.Destination == nil:
			t.Errorf("%s is %s, and does not state its destination", name, effect)
		}
	}
}

func checkListedTool(t *testing.T, pack packFile, check packCheck, tool listedTool) {
	effect := pack.effect(tool.Name)
	if effect == "" {
		t.Errorf("the server lists %s, and the pack gives it no effect", tool.Name)
	}
	destructiveRead := effect == "read" && tool.Annotations.DestructiveHint
	excused := slices.Contains(check.ReadsMarkedDestructive, tool.Name)
	if destructiveRead && !excused {
		t.Errorf("the server marks %s destructive, and the pack calls it a read", tool.Name)
	}
	if excused && !destructiveRead {
		t.Errorf("%s no longer belongs in reads_marked_destructive", tool.Name)
	}
	for _, name := range pack.destinations(tool.Name) {
		if !hasParameter(tool.InputSchema, name) && !slices.Contains(check.UnlistedParameters, tool.Name+"."+name) {
			t.Errorf("%s has no parameter %q, which the pack names as its destination", tool.Name, name)
		}
	}
}

// checkUnlistedNames catches a misspelt name, and a tool that a new version has dropped.
func checkUnlistedNames(t *testing.T, pack packFile, check packCheck, listed []listedTool) {
	unlisted := slices.DeleteFunc(pack.toolNames(), func(name string) bool {
		return slices.ContainsFunc(listed, func(tool listedTool) bool { return tool.Name == name })
	})
	for _, name := range unlisted {
		if !slices.Contains(check.Unlisted, name) {
			t.Errorf("the pack names %s, which no server lists", name)
		}
	}
	for _, name := range check.Unlisted {
		if !slices.Contains(unlisted, name) {
			t.Errorf("%s is under unlisted, but a server lists it or the pack lacks it", name)
		}
	}
}

// hasParameter reports whether a JSON schema has a property of that name, at any depth.
func hasParameter(schema any, name string) bool {
	var children []any
	switch schema := schema.(type) {
	case []any:
		children = schema
	case map[string]any:
		if properties, _ := schema["properties"].(map[string]any); properties[name] != nil {
			return true
		}
		children = slices.Collect(maps.Values(schema))
	}
	return slices.ContainsFunc(children, func(child any) bool { return hasParameter(child, name) })
}

// listToolsOffline starts a server in an empty home, with proxies that lead nowhere, and returns its tools.
func listToolsOffline(t *testing.T, server packServer) []listedTool {
	closed, home := closedAddress(t), t.TempDir()
	expand := func(words []string) (expanded []string) {
		for _, word := range words {
			expanded = append(expanded, strings.ReplaceAll(word, "{closed}", closed))
		}
		return expanded
	}
	command := slices.Concat(installedProgram(t, server.From, server.Command[0]), expand(server.Command[1:]))
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir = home
	cmd.Env = append(expand(server.Env),
		"PATH="+os.Getenv("PATH"), "HOME="+home, "QUARANTINE_HOME="+filepath.Join(home, "quarantine"),
		"DO_NOT_TRACK=1", "NODE_USE_ENV_PROXY=1")
	for _, name := range []string{"http_proxy", "https_proxy", "HTTP_PROXY", "HTTPS_PROXY"} {
		cmd.Env = append(cmd.Env, name+"=http://"+closed)
	}
	process := hosttest.Start(t, cmd)
	defer func() {
		_ = cmd.Process.Kill() // some servers outlive their input
		if t.Failed() {
			t.Logf("%s logged:\n%s", server.Command[0], process.Stderr())
		}
	}()

	reply := process.Initialize("{}")
	var listing struct {
		Result struct {
			Tools      []listedTool
			NextCursor string
		}
	}
	hosttest.Must(t, json.Unmarshal([]byte(reply.String()), &listing))
	if len(listing.Result.Tools) == 0 || listing.Result.NextCursor != "" {
		t.Fatalf("%s did not list its tools on one page: %s", server.Command[0], reply)
	}
	return listing.Result.Tools
}

// closedAddress returns a loopback address that hangs up on every caller. The test holds the port, so that no other
// program can take it.
func closedAddress(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	hosttest.Must(t, err)
	t.Cleanup(func() { _ = listener.Close() })
	go func() {
		for {
			conn, err := listener.Accept()
			if err != nil {
				return
			}
			_ = conn.Close()
		}
	}()
	return listener.Addr().String()
}

// installedProgram returns the command that runs a server's program, which it installs first if need be.
func installedProgram(t testing.TB, from, program string) []string {
	dir := filepath.Join(hosttest.Root(), ".cache", "packs", from)
	switch from {
	case "interop":
		return []string{newNode(), npmPath("node_modules", ".bin", program)}
	case "npm":
		installOnce(t, dir, []string{"package.json", "package-lock.json"},
			[]string{"npm", "ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel", "error"})
		return []string{newNode(), filepath.Join(dir, "node_modules", ".bin", program)}
	default:
		bin := filepath.Join(dir, "venv", "bin")
		installOnce(t, dir, []string{from + ".txt"},
			[]string{"python3", "-m", "venv", "venv"},
			[]string{filepath.Join(bin, "python"), "-m", "pip", "install", "--no-compile", "-qr", from + ".txt"})
		return []string{filepath.Join(bin, program)}
	}
}

// installOnce copies files of pinned versions to dir and runs the steps there, unless that was done for the same pins.
func installOnce(t testing.TB, dir string, files []string, steps ...[]string) {
	var pins [][]byte
	for _, name := range files {
		data, err := os.ReadFile(packData(name))
		hosttest.Must(t, err)
		pins = append(pins, data)
	}
	stamp := filepath.Join(dir, "installed")
	if installed, err := os.ReadFile(stamp); err == nil && bytes.Equal(installed, slices.Concat(pins...)) {
		return
	}
	hosttest.Must(t, os.RemoveAll(dir))
	hosttest.Must(t, os.MkdirAll(dir, 0o700))
	for i, name := range files {
		hosttest.Must(t, os.WriteFile(filepath.Join(dir, name), pins[i], 0o600))
	}
	for _, step := range steps {
		installStep(t, dir, nil, step...)
	}
	hosttest.Must(t, os.WriteFile(stamp, slices.Concat(pins...), 0o600))
}

func packData(name string) string { return filepath.Join(hosttest.Root(), "testdata", "packs", name) }

func decodeTOML[T any](t *testing.T, file string) (value T) {
	data, err := os.ReadFile(file)
	hosttest.Must(t, err)
	if err := toml.NewDecoder(bytes.NewReader(data)).DisallowUnknownFields().Decode(&value); err != nil {
		t.Fatalf("%s: %v", file, err)
	}
	return value
}
