package e2e

import (
	"cmp"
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
//   - A toml block must load, with a real key for "ed25519:…". It is the policy for the blocks after it.
//   - In a console block, each "$ " line, with any "> " lines after it, is run in the page's one shell. It must succeed
//     and print the lines under it, where "…" stands for anything.
//   - In an sh block, which may need a server or an id of the reader's, each command and flag must exist.
//   - Each link must lead to a file, and to a heading if it names one.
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
			m := hosttest.NewMachine(t, "")
			shell := docsShell(t, m)
			for _, block := range regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```").FindAllStringSubmatch(string(page),
				-1) {
				switch kind, text := block[1], block[2]; {
				case kind == "toml" && !strings.Contains(text, "mcp_servers"): // that is a client's own file
					if strings.Contains(text, "ed25519:…") {
						text = strings.ReplaceAll(text, "ed25519:…", strings.TrimSpace(m.Run("", "key")))
					}
					hosttest.SetPolicy(t, m.Home, text)
					_, err := host.ReadPolicy(filepath.Join(m.Home, "config.toml"))
					hosttest.Must(t, err)
				case kind == "console":
					docsRun(t, shell, text)
				case kind == "sh":
					docsCheck(t, m, text)
				}
			}
			for _, link := range regexp.MustCompile(`\]\(([\w./-]*)(?:#([\w-]+))?\)`).FindAllStringSubmatch(
				string(page), -1,
			) {
				target, err := os.ReadFile(filepath.Join(filepath.Dir(path), cmp.Or(link[1], filepath.Base(path))))
				if err != nil {
					t.Error(err)
				} else if link[2] != "" && !slices.Contains(docsAnchors(string(target)), link[2]) {
					t.Errorf("%s leads to no heading", link[0])
				}
			}
		})
	}
}

func docsAnchors(page string) (anchors []string) {
	punctuation := regexp.MustCompile(`[^\w -]`)
	for _, heading := range regexp.MustCompile(`(?m)^#+ (.*)`).FindAllStringSubmatch(page, -1) {
		anchors = append(
			anchors,
			strings.ReplaceAll(punctuation.ReplaceAllString(strings.ToLower(heading[1]), ""), " ", "-"),
		)
	}
	return anchors
}

// docsShell returns a function that runs a command in an empty folder, and keeps its variables and folder for the next.
func docsShell(t *testing.T, m *hosttest.Machine) func(command string) ([]byte, error) {
	dir, state := t.TempDir(), filepath.Join(t.TempDir(), "state")
	hosttest.Must(t, os.WriteFile(state, nil, 0o600))
	env := slices.Concat(m.Env, scriptEnv(t, m))
	return func(command string) ([]byte, error) {
		cmd := exec.Command(
			"sh",
			"-ec",
			`. "$0"; cd "${HERE:-.}"; set -a; `+command+"\n"+`HERE=$PWD; export -p > "$0"`,
			state,
		)
		cmd.Env, cmd.Dir = env, dir
		return cmd.CombinedOutput()
	}
}

func docsRun(t *testing.T, shell func(string) ([]byte, error), block string) {
	for _, exchange := range strings.Split("\n"+block, "\n$ ")[1:] {
		command, want, _ := strings.Cut(exchange, "\n")
		for strings.HasPrefix(want, "> ") {
			line, rest, _ := strings.Cut(want[len("> "):], "\n")
			command, want = command+"\n"+line, rest
		}
		got, err := shell(command)
		pattern := strings.ReplaceAll(regexp.QuoteMeta(strings.TrimSpace(want)), "…", ".*")
		if err != nil || !regexp.MustCompile(`(?s)^`+pattern+`$`).MatchString(strings.TrimSpace(string(got))) {
			t.Errorf("$ %s\n%s\nError: %v. The page says:\n%s", command, got, err, want)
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
