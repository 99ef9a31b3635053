package service

import (
	"context"

	"quarantine.example/quarantine/host/internal/model"
)

// An aside is a frame that the service sends before its reply, while it asks the quarantined
// model. It tells of progress, or else asks for a variable of the client's environment.
type aside struct {
	Done, Total int
	Variable    string
}

// waitedFor returns a context whose waiter is the client at the other end of l. It ends when that client is found gone.
func (l *link) waitedFor(ctx context.Context) (context.Context, context.CancelFunc) {
	ctx, cancel := context.WithCancel(ctx)
	tell := func(a aside) {
		if write(l, header{More: true}, a) != nil {
			cancel()
		}
	}
	return model.WithWaiter(ctx, model.Waiter{
		Progress: func(done, total int) { tell(aside{Done: done, Total: total}) },
		Getenv: func(name string) (value string) {
			tell(aside{Variable: name})
			h, err := l.header()
			if err == nil {
				value, err = read[string](l, h)
			}
			if err != nil {
				cancel()
			}
			return value
		},
	}), cancel
}

// replyHeader returns the header of the service's reply, and serves the asides that come before it.
func (l *link) replyHeader(ctx context.Context) (header, error) {
	for {
		h, err := l.header()
		if err != nil || !h.More {
			return h, err
		}
		a, err := read[aside](l, h)
		if err != nil {
			return h, err
		}
		waiter := model.WaiterOf(ctx)
		if a.Variable == "" {
			waiter.Progress(a.Done, a.Total)
		} else if err := write(l, header{}, waiter.Getenv(a.Variable)); err != nil {
			return h, err
		}
	}
}
