//go:build interop

// Package interop tests the built binary against other people's clients and servers. "make interop" installs them.
package interop

import (
	"path/filepath"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

// npmPath returns a path under the folder that holds the scripts and their node_modules.
func npmPath(name ...string) string {
	return filepath.Join(hosttest.Root(), "testdata", "interop", filepath.Join(name...))
}

// referenceServer returns the command of an npm reference server: everything, filesystem or memory.
func referenceServer(name string, args ...string) []string {
	return append(
		[]string{"node", npmPath("node_modules", "@modelcontextprotocol", "server-"+name, "dist", "index.js")},
		args...)
}
