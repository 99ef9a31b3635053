package relay

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/upstream"
)

const (
	// readAhead lets the end of the input be seen while a reply waits for a client that does not read.
	readAhead = 1024
	// stallLimit is how long a client that has closed its input may leave a message unread.
	stallLimit = 3 * time.Second
)

var errStalled = errors.New("the client closed its input and stopped reading, so some replies were not delivered")

// Stdio runs a relay for a client on in and out, until the client goes away,
// the server ends or ctx does. It sets c.Deliver. The server is gone when it returns.
func Stdio(ctx context.Context, c Config, in io.Reader, out io.Writer) error {
	ctx, hangUp := context.WithCancelCause(ctx)
	defer hangUp(nil)
	w := &lineWriter{out: out, failed: func() { hangUp(nil) }}
	c.Deliver = func(m Message) { w.write(m.Data) }
	r, err := New(c)
	if err != nil {
		return err
	}
	queue := make(chan upstream.Message, readAhead)
	go func() {
		reader := upstream.NewReader(in)
		for m, err := reader.Next(); err == nil; m, err = reader.Next() {
			queue <- m
		}
		close(queue)
		if w.stalls(ctx) {
			hangUp(errStalled)
		}
	}()
	go func() {
		for m := range queue {
			if m.Fault != nil {
				r.Refuse(m)
			} else {
				r.Handle(m.Data)
			}
		}
		_ = r.Close() // its outcome is r.Err
	}()
	select {
	case <-ctx.Done():
		r.Kill()
		if errors.Is(context.Cause(ctx), errStalled) {
			return errStalled
		}
	case <-r.Done():
		if err := r.Err(); !errors.Is(err, upstream.ErrClosed) {
			return err
		}
	}
	return nil
}

// lineWriter writes whole lines to the client.
type lineWriter struct {
	mu     sync.Mutex
	out    io.Writer
	failed func()
	grown  bool
	steps  atomic.Uint64 // odd during a write
}

func (w *lineWriter) write(m host.Released) {
	w.mu.Lock()
	defer w.mu.Unlock()
	line := append(jsonrpc.OneLine(m.Bytes()), '\n')
	if file, ok := w.out.(*os.File); ok && !w.grown && len(line) > 64<<10 {
		w.grown = true
		upstream.GrowPipe(file)
	}
	w.steps.Add(1)
	defer w.steps.Add(1)
	if _, err := w.out.Write(line); err != nil {
		w.failed()
	}
}

// stalls waits until one write has taken stallLimit, or ctx ends.
func (w *lineWriter) stalls(ctx context.Context) bool {
	for {
		before := w.steps.Load()
		select {
		case <-ctx.Done():
			return false
		case <-time.After(stallLimit):
		}
		if before%2 == 1 && w.steps.Load() == before {
			return true
		}
	}
}
