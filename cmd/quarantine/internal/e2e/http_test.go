package e2e

import (
	"net/http"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func TestServeTakesOverAndSharesItsStateWithTheCommands(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	token := strings.TrimSpace(m.Run("", "token"))
	if out := m.Run("", "stop"); !strings.Contains(out, "not running") {
		t.Errorf("token started a service: %s", out)
	}
	m.Run("a stranger's words", "admit", "--context", "a")
	s := webtest.ServeOn(t, m, "--allow-host", "guard.example:443")
	if s.Token != token || !strings.HasPrefix(s.URL, "http://127.0.0.1:") ||
		!strings.Contains(m.Run("", "status"), strings.TrimPrefix(s.URL, "http://")) {
		t.Errorf("the service is at %s; status says:\n%s", s.URL, m.Run("", "status"))
	}
	const send = `{"context":"a","server":"mail","tool":"send"}`
	held := s.With("Host", "guard.example").Post("/v1/gate", send)
	if held.Get("decision").Str() != "held" {
		t.Fatalf("got %s", held)
	}
	m.Run("", "approvals", "deny", held.Get("approval").Str())
	if r := s.Do(http.MethodGet, "/v1/approvals/"+held.Get("approval").Str(), ""); r.Get("state").Str() != "denied" {
		t.Errorf("once denied: %s", r)
	}
	if _, stderr, code := hosttest.NewMachine(t, "").
		Try("", "serve", "--listen", strings.TrimPrefix(s.URL, "http://")); code != 1 ||
		!strings.Contains(stderr, "give another address") {
		t.Errorf("on a port that is taken: %d, %s", code, stderr)
	}
	m.Run("", "verify")
}

func TestServeListensOnlyWhenItHasCauseTo(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, webtest.Offer("notes", []string{"never-started"}))
	if status := m.Run("", "status", "--json"); strings.Contains(status, `"listen"`) {
		t.Errorf("a service that started on demand listens: %s", status)
	}
	for _, address := range []string{"", "localhost", "65536", "http://localhost:1"} {
		if _, stderr, code := m.Try("", "serve", "--listen", address); code != 2 ||
			!strings.Contains(stderr, "takes a port") {
			t.Errorf("--listen %q: %d, %s", address, code, stderr)
		}
	}
	m = hosttest.NewMachine(t, "")
	webtest.Start(t, m.Command("serve"), "HTTP is off", "\n")
	if status := m.Run("", "status", "--json"); strings.Contains(status, `"listen"`) {
		t.Errorf("a service with nothing to offer listens: %s", status)
	}
}

func TestStopEndsServeWithItsStreamsOpen(t *testing.T) {
	t.Parallel()
	s := webtest.Serve(t, webtest.Offer("notes", hosttest.Tools("[]", func(hosttest.Request) {}).Command(t)))
	stream := s.Session("/mcp/notes", "{}").Open(http.MethodGet, "/mcp/notes", "")
	s.Run("", "stop")
	stream.Rest()
	select {
	case <-s.Exited:
	case <-time.After(hosttest.Patience):
		t.Fatal("serve is still running")
	}
	s.Run("", "verify")
}
