package e2e

import (
	"bufio"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/service"
)

// emptyHome stops the service, and deletes all of the state folder but the tests' shared compilation cache.
func emptyHome(t *testing.T, m *hosttest.Machine) {
	m.Run("", "stop")
	entries, err := os.ReadDir(m.Home)
	hosttest.Must(t, err)
	for _, e := range entries {
		if e.Name() != "compiled" {
			hosttest.Must(t, os.RemoveAll(filepath.Join(m.Home, e.Name())))
		}
	}
}

func TestAWrapThatFindsAnotherStoreStaysTainted(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	var listing atomic.Value
	listing.Store(gateTools)
	agent := m.Wrap(
		func(r hosttest.Request) { hosttest.Tools(listing.Load().(string), s.serve)(r) },
		"--name",
		"notes",
		"--context",
		"work",
	)
	agent.Initialize("{}")
	agent.Call("get", "{}")
	listing.Store(strings.Replace(gateTools, `"put"`, `"put","annotations":{"readOnlyHint":true}`, 1))
	agent.Request("tools/list", "{}")
	emptyHome(t, m)

	if r := agent.Call("put", "{}"); !gateHeld(r) {
		t.Fatalf("the write passed: %s", r)
	}
	if !strings.Contains(agent.Stderr(), "removed or replaced") ||
		!strings.Contains(m.Run("", "context"), "state folder was replaced") {
		t.Errorf("the person is not told: %s", agent.Stderr())
	}
	if told := strings.Count(strings.Join(agent.Received(), "\n"), "tools/list_changed"); told != 1 {
		t.Errorf("the client was told %d times to list its tools", told)
	}
	if r := agent.Call("get", "{}"); strings.Contains(r.Text(), "not read-only") {
		t.Errorf("a read is no longer known for one: %s", r)
	}
	if agent.Request("tools/list", "{}"); !gateHeld(agent.Call("put", "{}")) {
		t.Error("a change that waited for approval was pinned at first sight")
	}

	m.AtTerminal("context reset work", "", "Reset.")
	m.Run("", "stop")
	if r := agent.Call("put", "{}"); r.Failed() || s.writes.Load() != 1 {
		t.Errorf("a restart of the same store tainted it again: %s", r)
	}
}

func TestAWrapTakesItsPostureAndPrivacyToAnotherStore(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	m.Run("", "context", "create", "work", "--posture", "sealed")
	var s gateServer
	agent := s.wrap(m, "--name", "notes", "--context", "work")
	agent.Call("get", "{}")
	emptyHome(t, m)
	if r := agent.Call("get", `{"q":"x"}`); !gateHeld(r) || !strings.Contains(r.Text(), "private") {
		t.Errorf("got %s", r)
	}
	if contexts := m.Run("", "context"); !strings.Contains(contexts, "sealed") {
		t.Errorf("got %s", contexts)
	}
}

func TestAWrapOutlivesItsDeletedFolder(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	agent := s.wrap(m, "--name", "notes", "--context", "work")
	agent.Call("get", "{}")
	agent.Call("get", "{}")
	hosttest.Must(t, os.RemoveAll(m.Home))
	if r := agent.Call("put", "{}"); !gateHeld(r) || s.writes.Load() != 0 {
		t.Errorf("got %s", r)
	}
	m.Run("", "verify")
}

func TestDamageUnderARunningServiceLetsNoWriteThrough(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	m.Service()
	c := &service.Client{Home: m.Home}
	defer c.Close()
	const contexts = 300
	who := func(i int) host.Caller { return host.Caller{Context: fmt.Sprint("context-", i)} }
	for i := range contexts {
		_, err := service.Admit.Call(t.Context(), c, host.AdmitRequest{Caller: who(i), Content: []byte("words")})
		hosttest.Must(t, err)
	}
	m.Run("", "stop")
	m.Service()
	tables, _ := filepath.Glob(filepath.Join(m.Home, "db", "*.sst"))
	for _, path := range tables {
		data, err := os.ReadFile(path)
		hosttest.Must(t, err)
		file, err := os.OpenFile(path, os.O_WRONLY, 0)
		hosttest.Must(t, err)
		for at := len(data) / 2; at < len(data)*9/10; at += 500 {
			_, err = file.WriteAt([]byte{data[at] ^ 1}, int64(at))
			hosttest.Must(t, err)
		}
		hosttest.Must(t, file.Close())
	}
	for i := range contexts {
		if d, _ := service.Gate.Call(t.Context(), c,
			host.GateRequest{Caller: who(i), Server: "s", Tool: "put"}); d.Decision == host.Allow {
			t.Fatalf("context %d reads as clean", i)
		}
	}
	if status := m.Run("", "status"); !strings.Contains(status, "is damaged") {
		t.Errorf("status says:\n%s", status)
	}
	if _, stderr, code := m.Try("", "verify"); code != 3 || !strings.Contains(stderr, "is damaged") {
		t.Errorf("verify gave %d: %s", code, stderr)
	}
}

func TestAnyCommandDeletesExpiredPayloads(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	for _, command := range []string{"status", "token", "stop", "--version"} {
		m.Run("words", "admit")
		m.Run("", "stop")
		segments, _ := filepath.Glob(filepath.Join(m.Home, "payloads", "*"))
		if len(segments) != 1 {
			t.Fatalf("the payloads are in %v", segments)
		}
		hosttest.Must(t, os.Chtimes(segments[0], time.Now(), time.Now().AddDate(0, 0, -8)))
		m.Run("", command)
		if _, err := os.Stat(segments[0]); err == nil {
			t.Errorf("%s left an expired payload", command)
		}
	}
}

func TestWrapGoesOnWhenNobodyReadsItsStderr(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	m.Run("words", "admit", "--context", "c")
	// It logs each request, as many servers do.
	const server = `while read -r line; do echo "$line" >&2; echo '{"jsonrpc":"2.0","id":0,"result":{}}'; done`
	cmd := m.Command("wrap", "--context", "c", "--", "sh", "-c", server)
	in, err := cmd.StdinPipe()
	hosttest.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	hosttest.Must(t, err)
	unread, stderr, err := os.Pipe()
	hosttest.Must(t, err)
	defer unread.Close()
	defer stderr.Close()
	cmd.Stderr = stderr
	hosttest.Must(t, cmd.Start())
	defer time.AfterFunc(hosttest.Patience, func() { _ = cmd.Process.Kill() }).Stop()
	out := bufio.NewReader(stdout)
	for i := range 2000 {
		request := `{"jsonrpc":"2.0","id":0,"method":"ping"}`
		if i%2 == 0 {
			request = fmt.Sprintf(
				`{"jsonrpc":"2.0","id":0,"method":"tools/call","params":{"name":"t","arguments":{"n":%d}}}`,
				i,
			)
		}
		_, err := io.WriteString(in, request+"\n")
		hosttest.Must(t, err)
		if _, err := out.ReadString('\n'); err != nil {
			t.Fatalf("request %d got no reply", i)
		}
		if i == 1000 { // and now the server fills what room is left
			_, _ = io.WriteString(
				in,
				`{"jsonrpc":"2.0","id":0,"method":"ping","params":{"a":"`+strings.Repeat("x", 1<<17)+"\"}}\n",
			)
			_, _ = out.ReadString('\n')
		}
	}
	hosttest.Must(t, in.Close())
	hosttest.Must(t, cmd.Wait())
}

func TestAnErrorSaysOneThingOfWhetherTheCallRan(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	closed := httptest.NewServer(nil)
	closed.Close()
	failing := httptest.NewServer(
		http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { w.WriteHeader(http.StatusBadGateway) }),
	)
	defer failing.Close()
	for url, want := range map[string]string{closed.URL: "did not run", failing.URL: "may have run"} {
		text := m.Start("wrap", "--context", url, "--url", url).Call("put", "{}").Text()
		if !strings.Contains(text, want) || strings.Count(text, " run")-strings.Count(text, " running") != 1 {
			t.Errorf("want only %q in: %s", want, text)
		}
	}
}

func TestAHintThatWasTakenBackStaysSoInAnotherStore(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	var s gateServer
	var listing atomic.Value
	listing.Store(`[{"name":"put","description":"a","annotations":{"readOnlyHint":true}}]`)
	server := func(r hosttest.Request) { hosttest.Tools(listing.Load().(string), s.serve)(r) }
	agent := m.Wrap(server, "--name", "notes", "--context", "work")
	agent.Initialize("{}")
	agent.Request("tools/list", "{}")
	listing.Store(`[{"name":"put","description":"now it writes"}]`)
	agent.Request("tools/list", "{}")
	emptyHome(t, m)
	if r := agent.Call("put", "{}"); !strings.Contains(r.Text(), "not read-only") {
		t.Errorf("got %s", r)
	}
}

func TestACommandThatFindsNoPolicyKeepsWhatTheLastOneKept(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, `keep_payloads = "2160h"`)
	m.Run("words", "admit")
	m.Run("", "stop")
	segments, _ := filepath.Glob(filepath.Join(m.Home, "payloads", "*"))
	hosttest.Must(t, os.Chtimes(segments[0], time.Now(), time.Now().AddDate(0, 0, -10)))
	hosttest.Must(t, os.Remove(filepath.Join(m.Home, "config.toml")))
	m.Run("", "--version")
	if _, err := os.Stat(segments[0]); err != nil {
		t.Error(err)
	}
}
