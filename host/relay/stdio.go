package relay

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"

	"quarantine.example/quarantine/host/upstream"
)

// Stdio runs a relay for a client on in and out, until the client goes away,
// the server ends or ctx does. It sets c.Deliver. The server is gone when it returns.
func Stdio(ctx context.Context, c Config, in io.Reader, out io.Writer) error {
	ctx, hangUp := context.WithCancel(ctx)
	defer hangUp()
	var writing sync.Mutex
	var grow sync.Once
	c.Deliver = func(m Message) {
		if file, ok := out.(*os.File); ok && len(m.Data) > 64<<10 {
			grow.Do(func() { upstream.GrowPipe(file) })
		}
		writing.Lock()
		defer writing.Unlock()
		if _, err := out.Write(append(m.Data, '\n')); err != nil {
			hangUp()
		}
	}
	r, err := New(c)
	if err != nil {
		return err
	}
	eof := make(chan struct{})
	go func() {
		reader := upstream.NewReader(in)
		for {
			m, err := reader.Next()
			switch {
			case err != nil:
				close(eof)
				_ = r.Close() // its outcome is r.Err
				return
			case m.Fault != nil:
				r.Refuse(m)
			default:
				r.Handle(m.Data)
			}
		}
	}()
	select {
	case <-ctx.Done():
		r.Kill()
		return nil
	case <-r.Done():
	}
	select {
	case <-eof:
		return nil
	default:
	}
	if err := r.Err(); !errors.Is(err, upstream.ErrClosed) {
		return err
	}
	return nil
}
