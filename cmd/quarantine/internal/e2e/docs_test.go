package e2e

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"

	"mvdan.cc/sh/v3/syntax"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// TestDocs holds each page of the manual against the binary, on a machine of its own.
//
//   - A toml block must load. It is the policy for the blocks after it.
//   - In a console block, each "$ " line is run and must print the lines under it, where "…" stands for anything.
//   - In an sh block, which may need a server or an id of the reader's, each command and flag must exist.
//   - Each link must lead to a file.
func TestDocs(t *testing.T) {
	t.Parallel()
	pages, err := filepath.Glob(filepath.Join(hosttest.Root(), "docs", "*.md"))
	if err != nil || len(pages) == 0 {
		t.Fatalf("no pages: %v", err)
	}
	for _, path := range append(pages, filepath.Join(hosttest.Root(), "README.md")) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			t.Parallel()
			page, err := os.ReadFile(path)
			hosttest.Must(t, err)
			m, dir := hosttest.NewMachine(t, ""), t.TempDir()
			for _, block := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(string(page), -1) {
				switch kind, text := block[1], block[2]; {
				case kind == "toml" && !strings.Contains(text, "mcp_servers"): // that is a client's own file
					hosttest.SetPolicy(t, m.Home, text)
					_, err := host.ReadPolicy(filepath.Join(m.Home, "config.toml"))
					hosttest.Must(t, err)
				case kind == "console":
					docsRun(t, m, dir, text)
				case kind == "sh":
					docsCheck(t, m, text)
				}
			}
			for _, link := range regexp.MustCompile(`\]\(([\w./-]+)(#[\w-]+)?\)`).FindAllStringSubmatch(string(page), -1) {
				if _, err := os.Stat(filepath.Join(filepath.Dir(path), link[1])); err != nil {
					t.Error(err)
				}
			}
		})
	}
}

func docsRun(t *testing.T, m *hosttest.Machine, dir, block string) {
	for _, exchange := range strings.Split("\n"+block, "\n$ ")[1:] {
		command, want, _ := strings.Cut(exchange, "\n")
		cmd := exec.Command("sh", "-c", `PATH="$0:$PATH"; `+command, filepath.Dir(m.Binary))
		cmd.Env, cmd.Dir = m.Env, dir
		got, _ := cmd.CombinedOutput()
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".*")
		if !regexp.MustCompile(`(?s)^` + pattern + `$`).MatchString(strings.TrimSpace(string(got))) {
			t.Errorf("$ %s\n%s\nThe page says:\n%s", command, got, want)
		}
	}
}

func docsCheck(t *testing.T, m *hosttest.Machine, block string) {
	script, err := syntax.NewParser().Parse(strings.NewReader(block), "")
	hosttest.Must(t, err)
	syntax.Walk(script, func(node syntax.Node) bool {
		call, ok := node.(*syntax.CallExpr)
		if !ok || len(call.Args) < 2 || call.Args[0].Lit() != "quarantine" {
			return true
		}
		words := call.Args[1:]
		if end := slices.IndexFunc(words, func(w *syntax.Word) bool { return w.Lit() == "--" }); end >= 0 {
			words = words[:end]
		}
		var path []string
		for _, word := range words {
			help := m.Run("", append([]string{"help"}, path...)...)
			switch name, _, _ := strings.Cut(word.Lit(), "="); {
			case strings.HasPrefix(name, "--") && !strings.Contains(help, name+" "):
				t.Errorf("quarantine %v has no flag %s", path, name)
			case name != "" && name[0] != '-' && strings.Contains(help, "\n  "+name+" "):
				path = append(path, name)
			case word == words[0] && !strings.HasPrefix(name, "-"):
				t.Errorf("there is no command %q", name)
			}
		}
		return true
	})
}
