//go:build unix

package main

import (
	"context"
	"io/fs"
	"os"
	"time"

	"golang.org/x/sys/unix"
)

// pollable returns f on Go's poller if it is a pipe or a socket, so that waiting
// on it holds no thread and a message costs no hand-over between threads. restore undoes that.
func pollable(f *os.File) (_ *os.File, restore func()) {
	info, err := f.Stat()
	if err != nil || info.Mode()&(fs.ModeNamedPipe|fs.ModeSocket) == 0 {
		return f, func() {}
	}
	// The mode is shared with every copy of the descriptor, and the server inherits our stderr.
	if stderr, err := os.Stderr.Stat(); err == nil && os.SameFile(info, stderr) {
		return f, func() {}
	}
	fd := f.Fd()
	own, err := unix.FcntlInt(fd, unix.F_DUPFD_CLOEXEC, 3) // the relay may close it
	if err != nil {
		return f, func() {}
	}
	if err := unix.SetNonblock(own, true); err != nil {
		return f, func() {}
	}
	return os.NewFile(uintptr(own), f.Name()), func() { _ = unix.SetNonblock(int(fd), false) }
}

// parent is read before anything is started, since the client may be killed at any moment.
var parent = os.Getppid()

// watchParent calls gone when the process that started this one has ended. That
// usually closes our input too, but not while another of its children holds the pipe.
func watchParent(ctx context.Context, gone func()) {
	tick := time.NewTicker(time.Second)
	defer tick.Stop()
	for os.Getppid() == parent {
		select {
		case <-ctx.Done():
			return
		case <-tick.C:
		}
	}
	gone()
}
