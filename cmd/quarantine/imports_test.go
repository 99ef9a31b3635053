package main

import (
	"os/exec"
	"slices"
	"strings"
	"testing"
)

// TestImportsFollowTheArchitecture holds every package to the table in docs/architecture.md.
func TestImportsFollowTheArchitecture(t *testing.T) {
	const module = "quarantine.example/quarantine/"
	mayImport := map[string][]string{
		"clearance": nil,
		"framing":   {"clearance"},
		"cache":     {"clearance"},
		"guests":    nil,
		"host":      {"clearance", "framing", "cache", "guests"},
		"cmd":       {"clearance", "framing", "cache", "guests", "host"},
	}
	doesIO := []string{"os", "os/exec", "net", "net/http", "io/fs", "syscall", "log"}
	out, err := exec.Command("go", "list", "-f", `{{.ImportPath}} {{join .Imports " "}}`, module+"...").Output()
	if err != nil || len(out) == 0 {
		t.Fatalf("go list: %v", err)
	}
	top := func(path string) string { return strings.Split(strings.TrimPrefix(path, module), "/")[0] }
	for line := range strings.Lines(string(out)) {
		paths := strings.Fields(line)
		allowed, known := mayImport[top(paths[0])]
		if !known {
			t.Errorf("%s is outside the fixed top-level folders", paths[0])
		}
		for _, path := range paths[1:] {
			if strings.HasPrefix(path, module) && top(path) != top(paths[0]) && !slices.Contains(allowed, top(path)) ||
				top(paths[0]) == "clearance" && slices.Contains(doesIO, path) {
				t.Errorf("%s may not import %s", paths[0], path)
			}
		}
	}
}
