//go:build interop

package interop

import (
	"crypto/sha256"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
)

func installStep(t testing.TB, dir string, env []string, command ...string) string {
	t.Helper()
	cmd := exec.Command(command[0], command[1:]...)
	cmd.Dir, cmd.Env = dir, env
	out, err := cmd.CombinedOutput()
	if err != nil {
		t.Fatalf("%v: %v\n%s", command, err, out)
	}
	return string(out)
}

func TestInstalledFromAnArchive(t *testing.T) {
	out, name := t.TempDir(), "quarantine_9.8.7_"+runtime.GOOS+"_"+runtime.GOARCH
	installStep(
		t,
		hosttest.Root(),
		nil,
		"go",
		"run",
		"./cmd/quarantine/internal/dist",
		"-version",
		"9.8.7",
		"-out",
		out,
		"-target",
		runtime.GOOS+"/"+runtime.GOARCH,
	)
	archive, err := os.ReadFile(filepath.Join(out, name+".tar.gz"))
	hosttest.Must(t, err)
	if sums, _ := os.ReadFile(filepath.Join(out, "SHA256SUMS")); string(sums) != fmt.Sprintf("%x  %s.tar.gz\n",
		sha256.Sum256(archive), name) {
		t.Errorf("SHA256SUMS holds %q", sums)
	}
	installStep(t, out, nil, "tar", "xzf", name+".tar.gz")
	binary := filepath.Join(out, name, "quarantine")
	if version := installStep(t, out, nil, binary, "--version"); !strings.Contains(version, "9.8.7") {
		t.Errorf("it says %q", version)
	}
	checkInstalled(t, binary)
}

// This installs what is committed, and not the working tree.
func TestInstalledFromAClone(t *testing.T) {
	clone, bin := t.TempDir(), t.TempDir()
	installStep(t, clone, nil, "git", "clone", "--quiet", "file://"+filepath.ToSlash(hosttest.Root()), ".")
	installStep(t, clone, append(os.Environ(), "GOBIN="+bin), "go", "install", "./cmd/quarantine")
	hosttest.Must(t, os.RemoveAll(clone))
	checkInstalled(t, filepath.Join(bin, "quarantine"))
}

// checkInstalled takes a new user's first steps, with nothing set but HOME.
func checkInstalled(t *testing.T, binary string) {
	home, files := t.TempDir(), t.TempDir()
	env := []string{"PATH=" + os.Getenv("PATH"), "HOME=" + home}
	t.Cleanup(func() { installStep(t, home, env, binary, "stop") })
	if demo := installStep(t, home, env, binary, "demo"); !strings.Contains(demo, "<untrusted-") {
		t.Errorf("the demo printed:\n%s", demo)
	}

	note, settings := filepath.Join(files, "AGENTS.md"), filepath.Join(home, ".claude.json")
	hosttest.Must(t, os.WriteFile(note, []byte("a stranger's words"), 0o600))
	server := referenceServer("filesystem", files)
	const format = `{"mcpServers": {"files": {"command": %q, "args": [%q, %q]}}}`
	hosttest.Must(t, os.WriteFile(settings, fmt.Appendf(nil, format, server[0], server[1], server[2]), 0o600))
	installStep(t, home, env, binary, "init", "--yes")
	data, _ := os.ReadFile(settings)
	root, err := rawjson.Parse(data)
	hosttest.Must(t, err)
	entry := root.Get("mcpServers").Get("files")
	cmd := exec.Command(entry.Get("command").Str())
	for arg := range entry.Get("args").Elements() {
		cmd.Args = append(cmd.Args, arg.Str())
	}
	cmd.Dir, cmd.Env = home, env
	agent := hosttest.Start(t, cmd)
	agent.Initialize("{}")

	read := agent.Call("read_text_file", `{"path":`+hosttest.Quote(note)+`}`)
	if text, ok := hosttest.Unframe(read.Text()); !ok || text != "a stranger's words" {
		t.Errorf("reading gave %s", read)
	}
	write := agent.Call("write_file", `{"path":`+hosttest.Quote(note)+`,"content":"changed"}`)
	if text, _ := os.ReadFile(note); !write.Failed() || !strings.Contains(write.Text(), "Held") ||
		string(text) != "a stranger's words" {
		t.Errorf("writing gave %s, and left %q", write, text)
	}
	installStep(t, home, env, binary, "verify")
}
