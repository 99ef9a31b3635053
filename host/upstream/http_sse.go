package upstream

import (
	"context"
	"net/http"
	"strings"
	"time"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// endpointTimeout is short: a Streamable HTTP server may offer a silent stream.
const endpointTimeout = 5 * time.Second

// suggestsSSE reports whether a refused initialize calls for the older transport.
func suggestsSSE(status int, rpcError jsonrpc.Value) bool {
	code := rpcError.Get("code").Int()
	modern := code >= -32022 && code <= -32020
	rejected := status == http.StatusBadRequest || status == http.StatusNotFound ||
		status == http.StatusMethodNotAllowed
	return rejected && !modern
}

// openSSE switches to the transport of 2024-11-05: one stream carries all that
// the server says, and its first event names the URL to post to.
func (c *httpConn) openSSE() attemptResult {
	c.mu.Lock()
	inSession := c.session.id != ""
	c.mu.Unlock()
	if inSession { // this initialize is a renewal
		return attemptResult{err: words.Of("the server is already reached by Streamable HTTP")}
	}
	c.opening.Lock()
	defer c.opening.Unlock()
	c.mu.Lock()
	open := c.endpoint != nil
	c.mu.Unlock()
	if open {
		return attemptResult{}
	}
	ctx, abort := context.WithCancel(c.ctx)
	body, s := c.get(ctx, cursor{}, request{signIn: c.ctx, headerTimeout: acceptTimeout})
	if s.err != nil {
		abort()
		s.notRun = true
		return s
	}
	stop := func() {
		abort()
		body.Close()
	}
	events := newEventReader(body, new(cursor))
	timeout := time.AfterFunc(endpointTimeout, abort)
	kind, m, err := events.next()
	timeout.Stop()
	if err != nil || kind != "endpoint" {
		stop()
		err := words.Of("the server's stream named no endpoint; check the URL and the transport")
		return attemptResult{err: err, notRun: true}
	}
	endpoint, err := c.url.Parse(strings.TrimSpace(string(m.Data)))
	if err != nil || !sameOrigin(endpoint, c.url) {
		stop()
		err := words.Of("the server's stream named an endpoint at another origin; " +
			"configure the URL at that origin if you trust it")
		return attemptResult{err: err, notRun: true}
	}
	endpoint.User = c.url.User
	c.mu.Lock()
	c.endpoint = endpoint
	c.mu.Unlock()
	c.streams.Go(func() {
		defer stop()
		c.pump(nil, events)
		c.end(words.Of("the server closed its event stream; reconnect to the server"))
	})
	return attemptResult{}
}
