//go:build unix

package e2e

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/service"
)

func TestServersWithNamesInAnyScriptStayApart(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "[servers."+clearance.ServerName("文件")+"]\nprivate = true")
	files, weather := m.Wrap(hosttest.Tools(wrapTools, wrapEcho), "--name", "文件", "--context", "c"), m.Wrap(
		hosttest.Tools(wrapTools, wrapEcho), "--name", "天气", "--context", "c",
	)
	files.Initialize("{}")
	weather.Initialize("{}")
	wrapWantEcho(t, files, "{}")
	if reply := weather.Call("read", `{"city":"x"}`); !strings.Contains(reply.Text(), "Held, not run") {
		t.Errorf("private data could leave: %s", reply)
	}
	if log := m.Run("", "log", "--json", "--server", "天气"); strings.Count(log, "\n") != 1 ||
		!strings.Contains(log, `"held"`) {
		t.Errorf("its log is %s", log)
	}
	long := strings.Repeat("a", clearance.MaxName)
	if a, b := clearance.ServerName(long+"1"), clearance.ServerName(long+"2"); a == b || clearance.ServerName(a) != a ||
		clearance.ServerName("my notes") != "my_notes" {
		t.Errorf("got %s and %s", a, b)
	}
}

func TestStatusFindsAPolicyThatMissesItsServerByLetterCase(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "[servers.Notes]\nprivate = true")
	m.Wrap(hosttest.Tools(wrapTools, wrapEcho), "--name", "notes").Initialize("{}")
	for _, command := range [][]string{{"status"}, {"policy", "check"}} {
		if out, why, _ := m.Try("", command...); !strings.Contains(out+why,
			"servers.Notes does not apply to the server notes") {
			t.Errorf("%s: %s%s", command, out, why)
		}
	}
}

func TestARevocationSaysWhatItCouldNotReach(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	a.admit("old", "clock", "noon")
	c := a.client()
	for range 300 {
		_, err := service.Admit.Call(t.Context(), c, host.AdmitRequest{Content: []byte("filler")})
		hosttest.Must(t, err)
	}
	a.Run("", "log", "archive", "--before", "2999-01-01")
	a.Run("", "stop")
	archive := filepath.Join(a.Home, "archive")
	hosttest.Must(t, os.Rename(archive, archive+".away"))
	a.want(1, "records 1 to 255 could not be looked at", "revoke", "--server", "clock")
	a.Run("", "stop")
	hosttest.Must(t, os.Rename(archive+".away", archive))
	if out := a.Run("", "revoke", "--server", "clock"); !strings.Contains(out, "Now tainted: old") {
		t.Errorf("got %s", out)
	}

	wasm, _ := guests.Module(clearance.Normalizer)
	a.Run("", "revoke", "--guest", clearance.Sum(wasm).String())
	if out := a.Run("", "status"); !strings.Contains(out, "normalize has been revoked") {
		t.Errorf("got %s", out)
	}
}

func TestSlipsOfTheHandLoseNothing(t *testing.T) {
	t.Parallel()
	a := newAuditor(t, "")
	a.admit("Work", "web", "text")
	a.want(0, `there was no context "work"`, "context", "create", "kid", "--parent", "work")

	const talk = `{"role":"user","content":"hello"}` + "\n"
	path := a.file(talk)
	a.want(2, "names the transcript itself", "trace", "check", path, "-o", path)
	if kept, _ := os.ReadFile(path); string(kept) != talk {
		t.Errorf("the transcript is now %q", kept)
	}

	a.Run("", "stop")
	key := filepath.Join(a.Home, "key")
	hosttest.Must(t, os.Rename(key, key+".away"))
	a.want(1, "key is missing", "status")
	hosttest.Must(t, os.Rename(key+".away", key))
	a.Run("", "verify")
}

func TestAlwaysIsOfferedOnlyWhereItCanLast(t *testing.T) {
	t.Parallel()
	agent := hosttest.NewMachine(t, "").Wrap(hosttest.Tools(wrapTools, wrapEcho))
	agent.Initialize(`{"elicitation":{}}`)
	offered := make(chan bool, 1)
	agent.OnRequest(func(question rawjson.Value) string {
		offered <- strings.Contains(string(question.Raw()), "always")
		return `{"action":"decline"}`
	})
	for address, lasts := range map[string]bool{"https://a.example/": true, "git@a.example:x": false} {
		if agent.Call("read", `{"url":"`+address+`"}`); <-offered != lasts {
			t.Errorf("%s: want always offered to be %t", address, lasts)
		}
	}
}
