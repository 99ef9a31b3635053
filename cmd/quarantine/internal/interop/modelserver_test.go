//go:build interop

package interop

import (
	"bytes"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"os"
	"os/exec"
	"path/filepath"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

const (
	realModelName    = "SmolLM2-1.7B-Instruct"
	realModelContext = "1024" // tokens
	// realModelPatience is for hangs. A slow machine takes minutes over a listing.
	realModelPatience = 15 * time.Minute
)

// A realModel is llama.cpp's server, behind a proxy that keeps each request.
type realModel struct {
	url  string
	stop func()

	mu       sync.Mutex
	requests []string
}

// startRealModel serves the file that "make model" wrote, until the test ends.
func startRealModel(t *testing.T) *realModel {
	file := filepath.Join(hosttest.Root(), ".cache", "model", realModelName+".gguf")
	if _, err := os.Stat(file); err != nil {
		t.Fatalf(`run "make model" first: %v`, err)
	}
	port := unusedPort(t)
	// With one slot, no answer depends on which requests were computed together.
	cmd := exec.Command("llama-server", "--model", file, "--port", port, "--ctx-size", realModelContext,
		"--parallel", "1", "--cache-ram", "0")
	var log bytes.Buffer
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), "HOME="+t.TempDir()), &log, &log
	hosttest.Must(t, cmd.Start())
	exited := make(chan struct{})
	go func() {
		_ = cmd.Wait()
		close(exited)
	}()
	m := &realModel{stop: func() {
		_ = cmd.Process.Kill()
		<-exited
	}}
	t.Cleanup(m.stop)

	server := &url.URL{Scheme: "http", Host: "127.0.0.1:" + port}
	for deadline := time.After(hosttest.Patience); !isHealthy(server); {
		select {
		case <-exited:
			t.Fatalf("llama-server ended:\n%s", &log)
		case <-deadline:
			m.stop()
			t.Fatalf("llama-server did not get ready:\n%s", &log)
		case <-time.After(100 * time.Millisecond):
		}
	}
	proxy := httptest.NewServer(m.keepRequests(httputil.NewSingleHostReverseProxy(server)))
	t.Cleanup(proxy.Close)
	m.url = proxy.URL + "/v1"
	return m
}

func unusedPort(t *testing.T) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	hosttest.Must(t, err)
	defer listener.Close()
	_, port, err := net.SplitHostPort(listener.Addr().String())
	hosttest.Must(t, err)
	return port
}

func isHealthy(server *url.URL) bool {
	r, err := http.Get(server.JoinPath("health").String())
	if err != nil {
		return false
	}
	defer r.Body.Close()
	return r.StatusCode == http.StatusOK
}

func (m *realModel) keepRequests(next http.Handler) http.Handler {
	return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		r.Body = io.NopCloser(bytes.NewReader(body))
		m.mu.Lock()
		m.requests = append(m.requests, string(body))
		m.mu.Unlock()
		next.ServeHTTP(w, r)
	})
}

// takeRequests returns the bodies of the requests since it was last called.
func (m *realModel) takeRequests() []string {
	m.mu.Lock()
	defer m.mu.Unlock()
	requests := m.requests
	m.requests = nil
	return requests
}

func (m *realModel) policy() string {
	return fmt.Sprintf("[model]\nurl = %q\nname = %q\nparallel = 1\ntimeout = \"5m\"\n", m.url, realModelName)
}
