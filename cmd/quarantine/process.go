package main

import (
	"fmt"
	"os"
	"slices"
)

// launchers stand between a client and its servers without being the client.
var launchers = []string{"sh", "dash", "bash", "zsh", "env", "go", "timeout", "cmd.exe", "disclaimer"}

// clientProcess names the process that started this one, which all of one
// client's servers share. Its start time keeps a reused process id apart.
func clientProcess() string {
	pid := os.Getppid()
	p := describeProcess(pid)
	for slices.Contains(launchers, p.name) && p.parent > 1 {
		pid = p.parent
		p = describeProcess(pid)
	}
	return fmt.Sprintf("%d-%x", pid, p.started)
}

// process is what the system says of one. It is zero where the system does not say.
type process struct {
	name    string
	parent  int
	started uint64
}
