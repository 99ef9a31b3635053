package upstream

import (
	"context"
	"net/http"
	"net/url"
	"strings"
	"time"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// endpointTimeout is short: a Streamable HTTP server may offer a silent stream.
const endpointTimeout = 5 * time.Second

var errStreamClosed = words.Of("the server closed its event stream before a reply came; try again")

// sseStream is a session of the transport of 2024-11-05: one stream carries all
// that the server says, and an early event names the URL to post to.
type sseStream struct {
	endpoint *url.URL
	life     context.Context
	stop     context.CancelFunc
}

func (s *sseStream) ended() bool { return s != nil && s.life.Err() != nil }

func (s *sseStream) close() {
	if s != nil {
		s.stop()
	}
}

// suggestsSSE reports whether a refused initialize calls for the older transport.
// Its servers refuse a POST to their stream's URL with all kinds of status.
func suggestsSSE(status int, rpcError jsonrpc.Value) bool {
	code := rpcError.Get("code").Int()
	modern := code >= -32022 && code <= -32020
	return status >= 400 && status != http.StatusTooManyRequests && !modern
}

// prepareSSE sees to it that k has a stream, if the server is reached by the older transport.
// A session ends with its stream, which gateways close when it is idle, so the next request starts another.
func (c *httpConn) prepareSSE(k *call) attemptResult {
	if c.Transport != "sse" && c.currentSession().sse == nil {
		return attemptResult{}
	}
	if k.internal || k.Method.Str == jsonrpc.Initialize {
		return c.openSSE()
	}
	c.renewing.Lock() // waits for the end of a handshake
	sess := c.currentSession()
	c.renewing.Unlock()
	if sess.sse.ended() {
		if k.key == "" {
			return attemptResult{err: errStreamClosed, notRun: true}
		}
		if err := c.renewSession(sess); err != nil {
			return attemptResult{err: err, notRun: true}
		}
	}
	return c.openSSE()
}

// openSSE opens the older transport's stream, unless it is open.
func (c *httpConn) openSSE() attemptResult {
	c.opening.Lock()
	defer c.opening.Unlock()
	switch sess := c.currentSession(); {
	case sess.id != "": // this initialize is a renewal
		return attemptResult{err: words.Of("the server is already reached by Streamable HTTP")}
	case sess.sse != nil && !sess.sse.ended():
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
	endpoint, err := c.readEndpoint(events)
	timeout.Stop()
	if err != nil {
		stop()
		return attemptResult{err: err, notRun: true}
	}
	c.mu.Lock()
	c.session.sse = &sseStream{endpoint: endpoint, life: ctx, stop: abort}
	c.mu.Unlock()
	c.streams.Go(func() {
		defer stop()
		c.pump(nil, events)
	})
	return attemptResult{}
}

// readEndpoint passes over greetings and keep-alives, up to the event that names where to post.
func (c *httpConn) readEndpoint(events eventReader) (*url.URL, error) {
	for {
		kind, m, err := events.next()
		if err != nil {
			return nil, words.Of("the server's stream named no endpoint; check the URL and the transport")
		}
		if kind != "endpoint" {
			continue
		}
		endpoint, err := c.url.Parse(strings.TrimSpace(string(m.Data)))
		if err != nil || !sameOrigin(endpoint, c.url) {
			return nil, words.Of("the server's stream named an endpoint at another origin; " +
				"configure the URL at that origin if you trust it")
		}
		endpoint.User = c.url.User
		return endpoint, nil
	}
}
