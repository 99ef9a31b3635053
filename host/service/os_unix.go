//go:build unix

package service

import (
	"fmt"
	"os"
	"syscall"
)

func detached() *syscall.SysProcAttr { return &syscall.SysProcAttr{Setsid: true} }

// shortDir returns a folder of this user's alone, with a short path. It is not
// under $TMPDIR, which clients leave out of their servers' environments.
func shortDir() (string, error) {
	dir := fmt.Sprintf("/tmp/quarantine-%d", os.Getuid())
	_ = os.Mkdir(dir, 0o700) // what matters is what is there afterwards
	info, err := os.Lstat(dir)
	if err != nil || !info.IsDir() || info.Mode().Perm() != 0o700 ||
		int(info.Sys().(*syscall.Stat_t).Uid) != os.Getuid() {
		return "", fmt.Errorf("the state folder's path is too long for a socket, and %s is not yours alone; "+
			"set QUARANTINE_HOME to a shorter path", dir)
	}
	return dir, nil
}
