package relay

import (
	"context"

	"quarantine.example/quarantine/host"
)

// abandoner is a [Guard] that keeps a span open from a request to its reply.
type abandoner interface {
	Abandon(context.Context, host.Call) error
}

// spanEnder returns what tells the host that d's request will have no reply, or nil if it need not know.
func (r *Relay) spanEnder(d host.Dispatch) func() {
	if !d.Traced {
		return nil
	}
	guard, ok := r.Guard.(abandoner)
	if !ok {
		return nil
	}
	sent := d.Call
	return func() { _ = guard.Abandon(context.Background(), sent) } // in the end, the host gives up by itself
}
