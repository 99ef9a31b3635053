package upstream

import (
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"

	"golang.org/x/sys/unix"
)

// A Tap reads lines from a pipe or a socket, and can stand aside between two of them while another process reads it.
type Tap struct {
	mu       sync.Mutex
	resumed  sync.Cond
	file     *os.File // nil while it is paused
	kept     int      // the descriptor meanwhile, out of the poller, which would wake us for each message
	unread   []byte
	dry      bool // its reader has dealt with all that it got, and waits for more
	midLine  bool
	deadline time.Time
}

// NewTap takes over f, which must be in non-blocking mode.
func NewTap(f *os.File) *Tap {
	t := &Tap{file: f}
	t.resumed.L = &t.mu
	return t
}

// current waits until t is not paused.
func (t *Tap) current() *os.File {
	t.mu.Lock()
	defer t.mu.Unlock()
	for t.file == nil {
		t.resumed.Wait()
	}
	return t.file
}

// Read has one caller at a time.
func (t *Tap) Read(b []byte) (n int, err error) {
	for {
		f := t.current()
		raw, _ := f.SyscallConn() // it fails only for a nil file
		ended := raw.Read(func(fd uintptr) bool {
			t.mu.Lock()
			defer t.mu.Unlock()
			if t.file == f {
				n, err = t.take(int(fd), b)
			}
			return t.file != f || !t.dry
		})
		switch {
		case n > 0:
			return n, nil
		case t.current() != f:
		case ended != nil:
			return 0, ended
		default:
			return 0, err
		}
	}
}

func (t *Tap) take(fd int, b []byte) (n int, err error) {
	if n = copy(b, t.unread); n > 0 {
		t.unread = t.unread[n:]
	} else if n, err = unix.Read(fd, b); n == 0 {
		err = io.EOF
	}
	if t.dry = errors.Is(err, unix.EAGAIN); n > 0 {
		t.midLine = b[n-1] != '\n'
	}
	return n, err
}

// Pause stops the reading, if all that was read has been dealt with and ends in a whole line.
func (t *Tap) Pause() bool {
	t.mu.Lock()
	f, paused := t.file, false
	if t.dry && !t.midLine && t.deadline.IsZero() {
		if fd, err := Dup(f); err == nil {
			t.file, t.kept, t.dry, paused = nil, fd, false, true
		}
	}
	t.mu.Unlock()
	if paused {
		_ = f.Close() // it waits for a Read, which may need the lock
	}
	return paused
}

// Resume undoes Pause. unread is what the other process took and did not use.
func (t *Tap) Resume(unread []byte) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.file, t.unread = os.NewFile(uintptr(t.kept), "|0"), unread
	_ = t.file.SetReadDeadline(t.deadline)
	t.resumed.Broadcast()
}

// SetReadDeadline is that of a file. It holds across a pause.
func (t *Tap) SetReadDeadline(deadline time.Time) error {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.deadline = deadline; t.file == nil {
		return nil
	}
	return t.file.SetReadDeadline(deadline)
}

// SyscallConn implements [syscall.Conn].
func (t *Tap) SyscallConn() (syscall.RawConn, error) { return t.current().SyscallConn() }

// Close closes the file, once t is not paused.
func (t *Tap) Close() error { return t.current().Close() }

// Dup returns a new descriptor for c, which the caller must close.
func Dup(c syscall.Conn) (fd int, err error) {
	raw, err := c.SyscallConn()
	if err != nil {
		return -1, err
	}
	if closed := raw.Control(func(old uintptr) { fd, err = unix.FcntlInt(old, unix.F_DUPFD_CLOEXEC, 3) }); closed != nil {
		return -1, closed
	}
	return fd, err
}

// Pipes is the ends of a stdio server's input and output.
type Pipes struct {
	Stdin   syscall.Conn
	Stdout  *Tap
	Flushed func() bool // all that was sent is in Stdin
	Exited  <-chan struct{}
}

// PipesOf returns the pipes of a connection that [Command] made.
func PipesOf(c Conn) (Pipes, bool) {
	p, ok := c.(*process)
	if !ok {
		return Pipes{}, false
	}
	return Pipes{p.stdin.f, p.stdout, func() bool {
		p.stdin.mu.Lock()
		defer p.stdin.mu.Unlock()
		return p.stdin.backlog == 0 && !p.stdin.closed
	}, p.exited}, true
}
