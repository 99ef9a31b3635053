package upstream

import (
	"context"
	"crypto/rand"
	"errors"
	"net/http"
	"strconv"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

const (
	maxRetries    = 3
	maxRetryAfter = 10 * time.Second
	acceptEither  = "application/json, text/event-stream"
)

var errNoReply = words.Of("the server's response ended without a reply; try again")

// attemptResult is why an attempt brought no reply, and whether to retry. The zero value is success.
type attemptResult struct {
	err       error
	status    int
	retryable bool          // the error may be temporary
	notRun    bool          // the server provably did not act on the message
	midCall   bool          // the call's event stream had begun
	wait      time.Duration // as the server asked
}

// exchange posts k and delivers what comes of it, trying again where that is safe.
func (c *httpConn) exchange(k *call) {
	notRun := true
	for retries := 0; ; retries++ {
		s := c.attempt(k)
		if s.err == nil || k.isSettled() {
			return
		}
		notRun = notRun && s.notRun
		safe := s.notRun || k.repeatable
		retry := s.retryable && safe && retries < maxRetries && s.wait <= maxRetryAfter
		if !retry || !sleep(k.ctx, max(s.wait, c.backoff<<retries)) {
			c.fail(k, s.err, notRun)
			return
		}
		c.Log.Debug().Int("status", s.status).Msg("sending a message again")
		c.mu.Lock()
		attempt := Attempt{Retry, s.status}
		if s.midCall {
			attempt.Kind = Reconnect
		}
		k.attempts = append(k.attempts, attempt)
		// No revision lets an id be used again while the server may know it.
		if !s.notRun && k.key != "" && !k.isSettled() {
			delete(c.calls, jsonrpc.Key(k.alias))
			k.alias = `"retry-` + rand.Text() + `"`
			c.calls[jsonrpc.Key(k.alias)] = k
		}
		c.mu.Unlock()
	}
}

func (c *httpConn) attempt(k *call) attemptResult {
	ctx, abort := context.WithCancel(k.ctx)
	defer abort()
	if k.key == "" {
		defer time.AfterFunc(acceptTimeout, abort).Stop()
	}
	if s := c.prepareSSE(k); s.err != nil {
		return s
	}
	c.awaitStream(k)
	q, sess := c.post(k)
	resp, err := c.do(ctx, q)
	if err != nil {
		return failed(err)
	}
	defer resp.Body.Close()
	if resp.StatusCode/100 != 2 {
		return c.readRefusal(k, sess, resp)
	}
	if sess.sse == nil && !k.Version.Exists() {
		c.noteSessionID(k, sess, resp.Header.Get(mcp.HeaderSessionID))
	}
	switch {
	case k.key == "":
		c.accepted(k)
		finish(resp.Body, abort)
		return attemptResult{}
	case sess.sse != nil:
		finish(resp.Body, abort)
		awaitReply(sess.sse.life, k)
		return attemptResult{err: errStreamClosed, retryable: true, midCall: true}
	case isEventStream(resp):
		s := c.follow(k, resp.Body, abort)
		s.midCall = true
		return s
	}
	m, err := readBody(resp.Body)
	if err != nil {
		return attemptResult{err: errNoReply, retryable: true}
	}
	if body := jsonrpc.View(m.Data); m.Fault != nil || body.IsObject() || body.IsArray() {
		c.receive(k, m)
	}
	c.mu.Lock()
	listening := c.listening
	c.mu.Unlock()
	// Some servers only accept a request, and reply on the GET stream.
	if resp.StatusCode == http.StatusAccepted && listening != nil && !k.internal {
		awaitReply(listening, k)
	}
	return refused(resp)
}

// awaitReply waits until a stream that belongs to no request has brought the reply to k, or has ended.
func awaitReply(stream context.Context, k *call) {
	select {
	case <-k.settled:
	case <-k.ctx.Done():
	case <-stream.Done():
	}
}

// readRefusal deals with a response to k whose status is not a success.
func (c *httpConn) readRefusal(k *call, sess session, resp *http.Response) attemptResult {
	status := resp.StatusCode
	if transient(status) || status == http.StatusUnauthorized {
		// Report the status and not the body, which the host might withhold along with the cause.
		return refused(resp)
	}
	m, err := readBody(resp.Body)
	if err != nil {
		return attemptResult{err: errNoReply, retryable: true}
	}
	if k.key != "" && !k.internal && c.lostSession(k, sess, status, m.Data) {
		notRun := status < 500 // a server that failed may have acted first
		if err := c.renewSession(sess); err != nil {
			return attemptResult{err: err, notRun: notRun}
		}
		return attemptResult{err: statusError(status), status: status, retryable: true, notRun: notRun}
	}
	rpcError := jsonrpc.Read(m.Data).Error
	if sess.sse == nil && k.Method.Str == jsonrpc.Initialize && suggestsSSE(status, rpcError) &&
		c.openSSE().err == nil {
		return c.attempt(k)
	}
	// An error with no id settles nothing, so the fault still follows it.
	if k.key != "" && rpcError.Get("code").Type == jsonrpc.Number && jsonrpc.View(m.Data).Get("jsonrpc").Exists() {
		c.receive(k, m)
	}
	return refused(resp)
}

// post builds the request for k, and returns the session that it names.
func (c *httpConn) post(k *call) (request, session) {
	c.mu.Lock()
	sess, alias := c.session, k.alias
	c.mu.Unlock()
	q := request{method: http.MethodPost, url: sess.postTo(c.url), body: k.body, cookies: c.cookies}
	if alias != "" {
		q.body = jsonrpc.Splice(k.body, jsonrpc.Edit{At: k.ID, With: alias})
	}
	if k.key != "" {
		q.signIn = c.ctx // outlasts the call: signing in may take longer than a client waits
	}
	if k.Version.Exists() || k.Method.Str == jsonrpc.Initialize {
		sess = session{sse: sess.sse}
	}
	q.header = sess.header()
	q.header.Set("Content-Type", "application/json")
	q.header.Set("Accept", acceptEither)
	if k.Version.Exists() {
		c.mirror.set(q.header, k.Route)
	}
	return q, sess
}

// failed describes a request that got no response.
func failed(err error) attemptResult {
	if e, ok := errors.AsType[*netError](err); ok {
		return attemptResult{err: err, retryable: !untrustedCertificate(e.cause), notRun: !e.sent}
	}
	return attemptResult{err: err, notRun: true} // the server refused the credentials, and no others could be had
}

// refused describes a response that held no reply.
func refused(resp *http.Response) attemptResult {
	seconds, _ := strconv.ParseUint(resp.Header.Get("Retry-After"), 10, 16)
	return attemptResult{
		err:       statusError(resp.StatusCode),
		status:    resp.StatusCode,
		notRun:    resp.StatusCode == http.StatusUnauthorized,
		retryable: transient(resp.StatusCode),
		wait:      time.Duration(seconds) * time.Second,
	}
}
