package upstream

import (
	"io"
	"syscall"

	"golang.org/x/sys/unix"
)

// GrowPipe enlarges the kernel's buffer if f is a pipe, so that a long message
// takes fewer wake-ups. Call it once a long message shows up, not before: these
// buffers count against a quota that all of the user's programs share.
func GrowPipe(f io.Reader) {
	c, ok := f.(syscall.Conn)
	if !ok {
		return
	}
	if raw, err := c.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { _, _ = unix.FcntlInt(fd, unix.F_SETPIPE_SZ, 1<<20) })
	}
}
