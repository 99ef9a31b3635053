package relay

import (
	"context"
	"sync"
	"sync/atomic"
	"time"

	"golang.org/x/sync/errgroup"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/admit"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/model"
	"quarantine.example/quarantine/host/internal/wire"
)

// This file is the relay's share in asking the quarantined model.

// A meter tells a client how many of a call's items are done. The numbers that it sends only rise.
type meter struct {
	mu   sync.Mutex
	next int
}

func (c *call) reportProgress(done, total int) {
	c.meter.mu.Lock()
	defer c.meter.mu.Unlock()
	if c.token == "" || done < c.meter.next {
		return
	}
	c.meter.next = done + 1
	c.tell(Message{Data: admit.Progress(c.token, done, total), Method: jsonrpc.Progress})
}

// withProgress returns the context for a step of c in which the host may ask the model.
func (c *call) withProgress(ctx context.Context) context.Context {
	if c.token == "" {
		return ctx
	}
	return host.WithProgress(ctx, c.reportProgress)
}

// sample has the client put each request to its own model. One that fails, or is not answered in time, has no result.
// After many such in a row the rest are not sent, since each could be a prompt to the person, or a whole timeout.
func (r *Relay) sample(ctx context.Context, c *call, s host.Sampling) admit.Sampled {
	var mu sync.Mutex
	var requests errgroup.Group
	var failures atomic.Int32
	sampled := admit.Sampled{}
	requests.SetLimit(s.Parallel)
	for _, sample := range s.Samples {
		requests.Go(func() error {
			if failures.Load() >= model.MaxOutages {
				return nil
			}
			ctx, cancel := context.WithTimeout(ctx, time.Duration(s.Timeout))
			defer cancel()
			data, _ := r.requestOfClient(ctx, c, wire.Sample, sample.Request)
			response, _ := rawjson.ParseLoose(data)
			if response.Get("result").Kind() == rawjson.Object {
				failures.Store(0)
			} else {
				failures.Add(1)
			}
			mu.Lock()
			defer mu.Unlock()
			sampled[sample.Key] = response.Get("result").Raw()
			if ctx.Err() == nil {
				c.reportProgress(len(sampled), len(s.Samples))
			}
			return nil
		})
	}
	_ = requests.Wait() // none fails
	return sampled
}
