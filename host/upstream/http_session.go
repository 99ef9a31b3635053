package upstream

import (
	"context"
	"errors"
	"io"
	"net/http"
	"net/url"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"golang.org/x/net/http/httpguts"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// maxHeader bounds a value of the server's that goes back to it in a header.
const maxHeader = 1024

// session is what initialize agreed on, in the revisions up to 2025-11-25.
type session struct {
	id, version string
	sse         *sseStream // set on the older transport
}

func (c *httpConn) currentSession() session {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.session
}

// postTo returns where the session's messages go, given the server's URL.
func (s session) postTo(server *url.URL) *url.URL {
	if s.sse != nil {
		return s.sse.endpoint
	}
	return server
}

func (s session) header() http.Header {
	h := http.Header{}
	if s.id != "" {
		h.Set(mcp.HeaderSessionID, s.id)
	}
	if s.version != "" {
		h.Set(mcp.HeaderProtocolVersion, s.version)
	}
	return h
}

// noteSessionID takes the id from the response to k, which was sent in the session asked.
// Some servers give it only after initialize, and some change it as they go.
func (c *httpConn) noteSessionID(k *call, asked session, id string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	switch {
	case k.Method.Str == jsonrpc.Initialize:
		c.session = session{id: id}
	case id != "" && c.session.id == asked.id: // a slow response must not bring back an earlier id
		c.session.id = id
		if asked.id == "" && c.listening != nil {
			c.startListening() // the first stream was in no session
		}
	}
}

// observe notes what later requests need from the reply to k.
func (c *httpConn) observe(k *call, reply *jsonrpc.Route) {
	switch {
	case !reply.Result.Exists():
	case k.Method.Str == "tools/list":
		c.mirror.learn(reply.Result)
	case k.Method.Str == jsonrpc.Initialize:
		version := reply.Result.Get("protocolVersion").Str
		c.mu.Lock()
		defer c.mu.Unlock()
		c.hello = k
		if len(version) <= maxHeader && httpguts.ValidHeaderFieldValue(version) {
			c.session.version = strings.Clone(version)
		}
	default:
		c.noteSetting(k)
	}
}

// accepted settles a message that has no reply. After initialized, it first
// opens the GET stream, so that the server can be heard from the first call on.
func (c *httpConn) accepted(k *call) {
	defer c.settle(k, nil)
	c.mu.Lock()
	if k.Method.Str != jsonrpc.Initialized || c.session.sse != nil {
		c.mu.Unlock()
		return
	}
	c.startListening()
	opened := c.opened
	c.mu.Unlock()
	within(briefStreamWait, opened)
}

// Some servers send no headers before their first event, so the wait for the GET stream is bounded. A listing
// waits only briefly, since some clients give a server one second to list its tools.
const (
	briefStreamWait = 100 * time.Millisecond
	maxStreamWait   = 3 * time.Second // from the start of the stream's request
)

// awaitStream holds a call while the GET stream opens. Until then, the official servers drop a question
// that the call leads to, and the call never ends.
func (c *httpConn) awaitStream(k *call) {
	c.mu.Lock()
	opened := c.opened
	c.mu.Unlock()
	if opened == nil || k.key == "" || k.internal || strings.HasSuffix(k.Method.Str, "/list") {
		return
	}
	select {
	case <-opened:
	case <-k.ctx.Done():
	}
}

// startListening replaces the GET stream. The caller holds c.mu.
func (c *httpConn) startListening() {
	if c.unlisten != nil {
		c.unlisten()
	}
	ctx, cancel := context.WithCancel(c.ctx)
	c.listening, c.unlisten = ctx, cancel
	opening, markOpened := context.WithTimeout(ctx, maxStreamWait)
	c.opened = opening.Done()
	c.streams.Go(func() {
		defer cancel()
		c.listen(ctx, markOpened)
	})
}

// get opens an event stream, after the event that at names.
func (c *httpConn) get(ctx context.Context, at cursor, q request) (io.ReadCloser, attemptResult) {
	h := c.currentSession().header()
	h.Set("Accept", "text/event-stream")
	if at.lastID != "" {
		h.Set(mcp.HeaderLastEventID, at.lastID)
	}
	q.method, q.url, q.header = http.MethodGet, c.url, h
	q.cookies = c.cookies
	resp, err := c.do(ctx, q)
	if err != nil {
		return nil, failed(err)
	}
	if !isEventStream(resp) {
		resp.Body.Close()
		return nil, refused(resp)
	}
	return resp.Body, attemptResult{}
}

// pump delivers events until they end, or k has its reply.
func (c *httpConn) pump(k *call, events eventReader) {
	defer events.free()
	for k == nil || !k.isSettled() {
		kind, m, err := events.next()
		if err != nil {
			return
		}
		if kind == "" {
			c.receive(k, m)
		}
	}
}

// follow reads the stream that answers k. In a session, a stream whose events
// have ids is resumed for as long as that brings new ones.
func (c *httpConn) follow(k *call, body io.ReadCloser, abort context.CancelFunc) attemptResult {
	var at cursor
	c.pump(k, newEventReader(body, &at))
	finish(body, abort)
	if at.lastID == "" || k.Version.Exists() {
		return attemptResult{err: errNoReply, retryable: true}
	}
	var last attemptResult
	for emptyResumes := 0; !k.isSettled(); emptyResumes++ {
		if emptyResumes == maxResumes || !sleep(k.ctx, c.pause(at, emptyResumes)) {
			return attemptResult{err: errNoReply, retryable: true}
		}
		c.mu.Lock()
		if len(k.attempts) < maxAttempts {
			k.attempts = append(k.attempts, Attempt{Resume, last.status})
		}
		c.mu.Unlock()
		before := at.lastID
		body, last = c.get(k.ctx, at, request{signIn: c.ctx})
		if last.err == nil {
			c.pump(k, newEventReader(body, &at))
			body.Close()
		} else if !last.retryable {
			err := words.Of("the server's response broke off and could not be resumed; try again")
			return attemptResult{err: err, status: last.status, retryable: true}
		}
		if at.lastID != before {
			emptyResumes = -1
		}
	}
	return attemptResult{}
}

const (
	maxResumes  = 5   // in a row that bring nothing
	maxAttempts = 100 // that are reported, since a server may be polled for hours
)

// pause is the wait before a stream is opened again.
func (c *httpConn) pause(at cursor, failures int) time.Duration {
	if at.retry > 0 && failures == 0 {
		return at.retry
	}
	return max(at.retry, c.backoff<<min(failures, 7))
}

// listen keeps the GET stream open, if the server offers one.
func (c *httpConn) listen(ctx context.Context, opened func()) {
	var at cursor
	for failures := 0; ; failures++ {
		start := time.Now()
		body, s := c.get(ctx, at, request{})
		opened()
		switch {
		case s.err == nil:
			before := at.lastID
			c.pump(nil, newEventReader(body, &at))
			body.Close()
			if at.lastID != before || time.Since(start) > time.Second {
				failures = 0
			}
		case s.retryable, s.status == http.StatusConflict: // the server has not yet noticed that the last stream closed
		case errors.Is(s.err, errSignInNeeded), isAuthOutage(s.err): // the next call signs in
		case at.lastID != "":
			at.lastID = "" // it may have forgotten that event
		default:
			return
		}
		if !sleep(ctx, c.pause(at, failures)) {
			return
		}
	}
}
