package upstream

import (
	"context"
	"encoding/json"
	"slices"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance/words"
)

// Handler answers one message, as an mcp-go server does.
type Handler interface {
	HandleMessage(ctx context.Context, message json.RawMessage) mcp.JSONRPCMessage
}

// InProcess connects to a server in this process that only ever answers.
func InProcess(server Handler) Dial {
	return func(deliver func(Message)) (Conn, error) {
		c := &inProcess{server: server, deliver: deliver}
		c.ctx, c.cancel = context.WithCancel(context.Background())
		return c, nil
	}
}

type inProcess struct {
	server  Handler
	deliver func(Message)
	ctx     context.Context
	cancel  context.CancelFunc
	mu      sync.Mutex
	work    sync.WaitGroup
}

func (c *inProcess) Send(msg []byte, _ bool) error {
	c.mu.Lock()
	defer c.mu.Unlock()
	if c.ctx.Err() != nil {
		return ErrClosed
	}
	msg = slices.Clone(msg)
	c.work.Go(func() {
		if reply := c.server.HandleMessage(c.ctx, msg); reply != nil {
			data, err := json.Marshal(reply)
			if err != nil {
				err = words.Of("the server's reply could not be written as JSON, so it was dropped").Wrap(err)
			}
			c.deliver(Message{Data: data, Fault: err})
		}
	})
	return nil
}

func (c *inProcess) Close() error {
	c.mu.Lock()
	first := c.ctx.Err() == nil
	c.cancel()
	c.mu.Unlock()
	c.work.Wait()
	if first {
		c.deliver(Message{Closed: true, Fault: ErrClosed})
	}
	return nil
}
