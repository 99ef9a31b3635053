//go:build unix

package upstream

import (
	"errors"
	"fmt"
	"os"
	"os/exec"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"
)

// watchdog leads the server's process group, and ends it when its stdin
// closes, which the kernel sees to even if we are killed. It is told the
// server's pid in case the server moves to a group of its own.
const watchdog = `trap '' HUP INT TERM
read -r pid && read -r _
kill -s TERM -- 0 ${pid:+-$pid}
sleep 0.2
kill -s KILL -- ${pid:+-$pid} 0`

// group is a server and its descendants.
type group struct {
	mu         sync.Mutex
	ids        []int // process groups; none once released, since ids are reused
	guard      *exec.Cmd
	guardStdin *os.File
}

// startGroup starts the watchdog first, so that cmd never runs unwatched.
func startGroup(cmd *exec.Cmd) (*group, error) {
	r, guardStdin, err := os.Pipe()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	g := &group{guardStdin: guardStdin, guard: &exec.Cmd{
		Path: "/bin/sh", Args: []string{"sh", "-c", watchdog},
		Env: []string{"PATH=/bin:/usr/bin:" + os.Getenv("PATH")}, Dir: "/", Stdin: r,
		SysProcAttr: &syscall.SysProcAttr{Setpgid: true},
	}}
	cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	switch err := g.guard.Start(); {
	case err == nil:
		g.ids = []int{g.guard.Process.Pid}
		cmd.SysProcAttr.Pgid = g.guard.Process.Pid
	case errors.Is(err, os.ErrNotExist):
		// A container with no shell, whose processes end with it.
	default:
		guardStdin.Close()
		return nil, err
	}
	if err := cmd.Start(); err != nil {
		g.release()
		return nil, err
	}
	g.ids = append(g.ids, cmd.Process.Pid)
	fmt.Fprintln(guardStdin, cmd.Process.Pid)
	return g, nil
}

func (g *group) terminate() { g.signal(syscall.SIGTERM) }
func (g *group) kill()      { g.signal(syscall.SIGKILL) }

func (g *group) signal(sig syscall.Signal) {
	g.mu.Lock()
	defer g.mu.Unlock()
	for _, id := range g.ids {
		_ = syscall.Kill(-id, sig)
	}
}

// release kills what is left and frees the group.
func (g *group) release() {
	g.kill()
	g.mu.Lock()
	g.ids = nil
	g.mu.Unlock()
	g.guardStdin.Close()
	_ = g.guard.Wait()
}

// tryWriteLine writes as much of msg and a newline as the pipe takes at once.
func tryWriteLine(f *os.File, msg []byte) (n int, err error) {
	raw, err := f.SyscallConn()
	if err != nil {
		return 0, err
	}
	if cerr := raw.Control(func(fd uintptr) { n, err = unix.Writev(int(fd), [][]byte{msg, {'\n'}}) }); cerr != nil {
		return 0, cerr
	}
	if errors.Is(err, unix.EAGAIN) || errors.Is(err, unix.EINTR) {
		return 0, nil
	}
	return n, err
}
