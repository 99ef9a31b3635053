package guests

import (
	"bytes"
	"os"
	"path/filepath"
	"slices"
	"testing"
)

func TestEveryNameHasAModule(t *testing.T) {
	if !slices.Contains(Names(), "normalize") {
		t.Errorf("the guests are %v", Names())
	}
	for _, name := range Names() {
		if wasm, ok := Module(name); !ok || !bytes.HasPrefix(wasm, []byte("\x00asm")) {
			t.Errorf("%s has no module", name)
		}
	}
	for _, name := range []string{"", "missing", "../wasm/normalize"} {
		if _, ok := Module(name); ok {
			t.Errorf("%q has a module", name)
		}
	}
}

func TestScaffoldNeverOverwrites(t *testing.T) {
	dir := t.TempDir()
	path := filepath.Join(dir, "main.go")
	if err := os.WriteFile(path, []byte("mine"), 0o600); err != nil {
		t.Fatal(err)
	}
	for _, target := range []string{dir, path} {
		if err := Scaffold(target, "shout"); err == nil {
			t.Errorf("it wrote to %s", target)
		}
	}
	entries, _ := os.ReadDir(dir)
	if data, _ := os.ReadFile(path); string(data) != "mine" || len(entries) != 1 {
		t.Errorf("the folder holds %v, and the file %q", entries, data)
	}
}

func TestScaffoldRefusesUnsafeNames(t *testing.T) {
	for _, name := range []string{"", "-o", "a b", "a;b", "../a", "a/b", "é", "nul"} {
		if err := Scaffold(t.TempDir(), name); err == nil {
			t.Errorf("%q was accepted", name)
		}
	}
}
