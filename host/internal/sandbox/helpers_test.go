package sandbox

import (
	"errors"
	"os"
	"sync"
	"testing"

	"quarantine.example/quarantine/guests"
)

func newSandbox(t testing.TB, cacheDir string) *Sandbox {
	t.Helper()
	s, err := New(cacheDir)
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() {
		if err := s.Close(); err != nil {
			t.Error(err)
		}
	})
	return s
}

func load(t testing.TB, wasm []byte) *Module {
	t.Helper()
	m, err := newSandbox(t, "").Load(wasm)
	if err != nil {
		t.Fatal(err)
	}
	return m
}

var builtins sync.Map

// builtin loads a built-in guest once for all tests, since compiling takes seconds.
func builtin(t testing.TB, name string) *Module {
	t.Helper()
	if m, ok := builtins.Load(name); ok {
		return m.(*Module)
	}
	s, err := New("")
	if err != nil {
		t.Fatal(err)
	}
	m, err := s.Load(builtinWasm(t, name))
	if err != nil {
		t.Fatal(err)
	}
	builtins.Store(name, m)
	return m
}

func builtinWasm(t testing.TB, name string) []byte {
	t.Helper()
	wasm, ok := guests.Module(name)
	if !ok {
		t.Fatalf("no guest %s", name)
	}
	return wasm
}

func mustRun(t testing.TB, m *Module, input, args string) Result {
	t.Helper()
	result, err := m.Run(t.Context(), []byte(input), []byte(args))
	if err != nil {
		t.Fatalf("%v: %s", err, result.Stderr)
	}
	return result
}

func wantFailure(t testing.TB, err error, kind FailureKind) {
	t.Helper()
	if failure, ok := errors.AsType[*Failure](err); !ok || failure.Kind != kind {
		t.Fatalf("got error %v, want a failure of kind %s", err, kind)
	}
}

func readFile(t testing.TB, path string) []byte {
	t.Helper()
	data, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return data
}
