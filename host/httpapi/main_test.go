package httpapi

import (
	"context"
	"net"
	"strings"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

// patient is limits that no test reaches by accident.
var patient = limits{stall: time.Minute, keepAlive: time.Minute, idle: time.Hour}

type fixture struct {
	webtest.Client
	host *host.Host
	stop func()
}

// start serves a new host on loopback, in this process.
func start(t *testing.T, policy string, l limits) fixture {
	t.Helper()
	t.Parallel()
	return serve(t, policy, l)
}

// serve is start for a test that needs several.
func serve(t *testing.T, policy string, l limits) fixture {
	t.Helper()
	h := hosttest.Open(t, policy)
	token, err := Token(h.Home())
	hosttest.Must(t, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	hosttest.Must(t, err)
	ctx, cancel := context.WithCancel(context.Background())
	done := make(chan error)
	go func() {
		done <- Serve(ctx, listener, Options{Host: h, Token: token, Names: []string{"guard.example"}, limits: l})
	}()
	stop := sync.OnceFunc(func() { cancel(); hosttest.Must(t, <-done) })
	t.Cleanup(stop)
	return fixture{webtest.NewClient(t, "http://"+listener.Addr().String(), token), h, stop}
}

// want checks a response's status, and that it holds each text.
func want(t *testing.T, r webtest.Response, status int, texts ...string) webtest.Response {
	t.Helper()
	ok := r.Status == status
	for _, text := range texts {
		ok = ok && strings.Contains(r.String(), text)
	}
	if !ok {
		t.Errorf("want %d with %q, got %d %.600s", status, texts, r.Status, r)
	}
	return r
}

func take[T any](t *testing.T, from <-chan T) (v T) {
	t.Helper()
	select {
	case v = <-from:
	case <-time.After(hosttest.Patience):
		t.Fatal("nothing came")
	}
	return v
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hosttest.Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}
