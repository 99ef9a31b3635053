package httpapi

import (
	"context"
	"net/http"
	"sync"

	"quarantine.example/quarantine/host"
)

var errStopping = refusal(http.StatusServiceUnavailable, "the service is stopping; try again when it is back").
	retryIn(1)

// guard blocks use of the host once Serve returns, since handlers and relays can outlast their connections.
type guard struct {
	mu   sync.RWMutex
	host *host.Host
}

func (g *guard) do(f func(*host.Host) error) error {
	g.mu.RLock()
	defer g.mu.RUnlock()
	if g.host == nil {
		return errStopping
	}
	return f(g.host)
}

func (g *guard) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	g.host = nil
}

// ask calls one of the host's methods.
func ask[In, Out any](
	ctx context.Context, g *guard, method func(*host.Host, context.Context, In) (Out, error), in In,
) (out Out, err error) {
	err = g.do(func(h *host.Host) error {
		out, err = method(h, ctx, in)
		return err
	})
	return out, err
}

func (g *guard) Send(ctx context.Context, o host.Outgoing) (host.Dispatch, error) {
	return ask(ctx, g, (*host.Host).Send, o)
}

func (g *guard) Receive(ctx context.Context, in host.Incoming) (host.Delivery, error) {
	return ask(ctx, g, (*host.Host).Receive, in)
}
