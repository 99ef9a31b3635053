package main

import (
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
)

func nameOf(server string) string {
	if strings.HasPrefix(server, "http") {
		return serverName(nil, server)
	}
	command := strings.Fields(server)
	for i := range command {
		command[i] = strings.ReplaceAll(command[i], "·", " ")
	}
	return serverName(command, "")
}

// Each row is one server: the word that its name starts with, and the ways to start it that must give the same name.
func TestServerName(t *testing.T) {
	t.Chdir(t.TempDir())
	taken := map[string]string{}
	for _, row := range [][]string{
		{
			"memory", "npx -y @scope/server-memory", "npx -y @scope/server-memory@1.2.3",
			"/shells/4711/bin/npx -y @scope/server-memory@latest",
		},
		{"memory", "npx -y @other/server-memory"},
		{"memory", "node /opt/server-memory/dist/index.js"},
		{"filesystem", "mcp-server-filesystem /home/a"},
		{"filesystem", "mcp-server-filesystem /home/b"},
		{"npm_a", "deno run npm:a", "deno run npm:a@2"},
		{"npm_b", "deno run npm:b"},
		{"playwright", "npx @playwright/mcp"},
		{"git", "uvx --python 3.12 mcp-server-git", "uvx --python 3.12 mcp-server-git==0.6.2"},
		{"server", "uv --directory /a run server.py"},
		{"server", "uv --directory /b run server.py"},
		{
			"github", "docker run --name x -e GH_TOKEN=1 r.example/github-mcp-server",
			"docker run --name x -e GH_TOKEN=2 r.example/github-mcp-server:v2",
		},
		{"docs", "docs-mcp --api-key one", "docs-mcp --api-key two"},
		{"docs", "docs-mcp --api-key=one /a", "docs-mcp --api-key=two /a"},
		{"docs", "docs-mcp --api-key=one /b"},
		{"remote", "npx mcp-remote https://a.example/mcp?token=1", "npx mcp-remote https://a.example/mcp?token=2"},
		{"remote", "npx mcp-remote https://b.example/mcp"},
		{"script", "sh -c npx·a@1·/secret"},
		{"script", "sh -c npx·b@1·/secret"},
		{"server", "npx"},
		{"localhost", "http://localhost:3000/mcp"},
		{"localhost", "http://localhost:4000/mcp"},
		{"edge.example", "https://edge.example/mcp/clock", "https://me:pw@edge.example/mcp/clock?api_key=1"},
		{"edge.example", "https://edge.example/mcp/notes"},
		{"edge.example", "https://edge.example/mcp/notes?project=2"},
		{"x+", strings.Repeat("x", 300) + " a"},
		{"x+", strings.Repeat("x", 300) + " b"},
	} {
		name := nameOf(row[1])
		if !regexp.MustCompile(`^`+row[0]+`-[0-9a-f]{8}$`).MatchString(name) || name != clearance.SafeName(name) {
			t.Errorf("%s is named %s, want %s and a digest", row[1], name, row[0])
		}
		if other, ok := taken[name]; ok {
			t.Errorf("%s and %s are both named %s", other, row[1], name)
		}
		taken[name] = row[1]
		for _, same := range row[2:] {
			if got := nameOf(same); got != name {
				t.Errorf("%s is named %s, but %s is named %s", same, got, row[1], name)
			}
		}
	}
}

// Users' policies and grants hold this name, so no release may change it.
func TestServerNameIsFixed(t *testing.T) {
	if got := nameOf("npx -y @modelcontextprotocol/server-memory"); got != "memory-a87e33ea" {
		t.Error(got)
	}
}

func TestServerNameTellsProjectsApart(t *testing.T) {
	var names []string
	for range 2 {
		dir := t.TempDir()
		t.Chdir(dir)
		if err := os.WriteFile(filepath.Join(dir, "server.py"), nil, 0o600); err != nil {
			t.Fatal(err)
		}
		names = append(names, nameOf("python server.py"))
	}
	if names[0] == names[1] || names[1] != nameOf("python ./server.py") {
		t.Error(names, nameOf("python ./server.py"))
	}
}
