package service

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// serve runs a service until the test ends, and returns its client and what tells when it has closed.
func serve(t *testing.T, o Options) (*Client, <-chan struct{}) {
	t.Helper()
	s, err := Open(t.Context(), o)
	hosttest.Must(t, err)
	c, closed := &Client{Home: o.Home}, make(chan struct{})
	go func() {
		defer close(closed)
		s.Serve()
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	}()
	t.Cleanup(func() { c.Close(); <-closed })
	return c, closed
}

func wantClosed(t *testing.T, closed <-chan struct{}) {
	t.Helper()
	select {
	case <-closed:
	case <-time.After(hosttest.Patience):
		t.Fatal("the service is still running")
	}
}

func TestAnIdleServiceExitsOnceItsLastClientIsGone(t *testing.T) {
	t.Parallel()
	c, closed := serve(t, Options{Home: hosttest.Home(t, ""), OnDemand: true, Idle: time.Second})
	hosttest.Must(t, c.Connect(t.Context()))
	select {
	case <-closed:
		t.Fatal("it left a connected client")
	case <-time.After(2500 * time.Millisecond):
	}
	c.Close()
	wantClosed(t, closed)
	if err := c.Connect(t.Context()); !errors.Is(err, ErrNotRunning) {
		t.Errorf("got %v", err)
	}
}

func TestAServiceThatDoesNotAnswerIsNamed(t *testing.T) {
	t.Parallel()
	c := &Client{Home: hosttest.Home(t, "")}
	s, err := Open(t.Context(), Options{Home: c.Home}) // it listens, and is never told to serve
	hosttest.Must(t, err)
	defer s.Close()
	if _, err := c.Stop(t.Context()); err == nil ||
		!strings.Contains(err.Error(), fmt.Sprintf("(process %d) does not answer", os.Getpid())) {
		t.Errorf("got %v", err)
	}
}

func TestAServiceThatNobodyCanReachExits(t *testing.T) {
	t.Parallel()
	c, closed := serve(t, Options{Home: hosttest.Home(t, "")})
	path, err := socketPath(c.Home)
	hosttest.Must(t, errors.Join(err, os.Remove(path)))
	wantClosed(t, closed)
}

func TestErrorsKeepTheirKindAndTheConnection(t *testing.T) {
	t.Parallel()
	home := filepath.Join(hosttest.Home(t, ""), strings.Repeat("long", 30)) // too long for a socket
	hosttest.Must(t, os.Mkdir(home, 0o700))
	// Without it, the test is only slower.
	_ = os.Symlink(filepath.Join(home, "..", "compiled"), filepath.Join(home, "compiled"))
	c, _ := serve(t, Options{Home: home})
	if _, err := Show.Call(t.Context(), c, "c_0"); !errors.Is(err, host.ErrInvalid) ||
		errors.Is(err, host.ErrUnverified) {
		t.Errorf("got %v", err)
	}
	if _, err := (Op[None, None]{"from-a-later-version"}).Call(t.Context(), c, None{}); err == nil ||
		!strings.Contains(err.Error(), "different versions") {
		t.Errorf("got %v", err)
	}
	for _, text := range []string{"", strings.Repeat("text ", 7000)} {
		a, err := Admit.Call(t.Context(), c, host.AdmitRequest{Content: []byte(text)})
		if got, framed := hosttest.Unframe(a.Text()); err != nil || !framed || got != text {
			t.Errorf("got %.100s, %v", a.Result, err)
		}
	}
}

func TestStopDoesNotWaitForAClientThatHasStalled(t *testing.T) {
	t.Parallel()
	c, closed := serve(t, Options{Home: hosttest.Home(t, "")})
	_, err := Admit.Call(t.Context(), c, host.AdmitRequest{}) // so that no compiler is still at work
	hosttest.Must(t, err)
	for range 4 {
		_, err := Observe.Call(
			t.Context(),
			c,
			host.Observation{Caller: host.Caller{Context: "talk"}, Text: strings.Repeat("x", 1<<20)},
		)
		hosttest.Must(t, err)
	}
	err = Trace.Each(t.Context(), c, host.TraceQuery{Context: "talk"}, func(host.TraceStep) error {
		_, err := c.Stop(context.Background())
		return err
	})
	if wantClosed(t, closed); err == nil || !strings.Contains(err.Error(), "connection to the service broke") {
		t.Errorf("a stream that was cut short must say so; got %v", err)
	}
}

var (
	panicking       = command("test-panic", func(*host.Host, context.Context, None) error { panic("a payload") })
	panickingStream = stream(
		"test-panic-stream",
		func(*host.Host, context.Context, None, func(int) error) error { panic("a payload") },
	)
)

func TestAPanicFailsOnlyItsRequest(t *testing.T) {
	t.Parallel()
	c, _ := serve(t, Options{Home: hosttest.Home(t, "")})
	_, called := panicking.Call(t.Context(), c, None{})
	for _, err := range []error{called, panickingStream.Each(t.Context(), c, None{}, nil)} {
		if err == nil || !strings.Contains(err.Error(), "a bug in quarantine") ||
			strings.Contains(err.Error(), "a payload") {
			t.Errorf("got %v", err)
		}
	}
	_, err := hello.Call(t.Context(), c, greeting{})
	hosttest.Must(t, err)
}
