package httpapi

import (
	"context"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/relay"
)

const (
	maxCalls   = 1024    // in progress in one session
	maxBacklog = 1 << 20 // bytes that wait for a session's client to open a stream
)

// A session is one client of a revision up to 2025-11-25. It is its relay's
// guard, so that each request is judged for the context that it names.
type session struct {
	id      string
	backend *backend
	guard   *guard
	relay   *relay.Relay
	started atomic.Bool // its server has accepted initialize

	// Guarded by server.mu.
	attached int // HTTP requests
	used     time.Time

	mu       sync.Mutex
	calls    map[string]*exchange // by idKey, until answered or cancelled, even if the client has left
	listener *exchange            // the GET stream
	latest   host.Caller
	judged   []host.Caller // for whom the last message that belongs to no call was judged
	backlog  []notice
	waiting  int // bytes in it
}

// A notice is a message of the server's that is not a reply.
type notice struct {
	relay.Message
	news    bool          // it is about the server, and no call
	plain   bool          // it holds none of the server's text
	readers []host.Caller // whom it was judged for
}

// idKey is the same for every spelling of a string id.
func idKey(id string) string {
	if strings.HasPrefix(id, `"`) {
		return `"` + gjson.Parse(id).Str
	}
	return id
}

// post passes on a client's messages, and waits for the replies to its requests.
func (n *session) post(x *exchange, messages []message) error {
	requests, err := n.expect(x, messages)
	if err != nil {
		return err
	}
	if requests > 0 && x.streams {
		n.catchUp()
	}
	for _, m := range messages {
		if n.relay.Handle(m.Raw()); m.method == wire.Cancelled {
			n.settle(string(m.Get("params").Get("requestId").Raw()), nil)
		}
	}
	if requests == 0 {
		x.w.WriteHeader(http.StatusAccepted)
	} else {
		x.wait(nil) // in this era, a client that leaves has not cancelled
	}
	return nil
}

// expect makes x the place for the replies to messages, and counts them.
func (n *session) expect(x *exchange, messages []message) (int, error) {
	n.mu.Lock()
	defer n.mu.Unlock()
	var keys []string
	for _, m := range messages {
		switch key := idKey(m.id); {
		case key == "":
		case n.calls[key] != nil || slices.Contains(keys, key):
			return 0, badRequest("the id belongs to a request that is still in progress; use a new one").answering(m.id, mcp.INVALID_REQUEST)
		case len(n.calls)+len(keys) >= maxCalls:
			return 0, refusal(http.StatusTooManyRequests, "the session has %d requests in progress; wait for some, or cancel them", maxCalls).answering(m.id, mcp.INVALID_REQUEST)
		default:
			keys = append(keys, key)
		}
	}
	for _, key := range keys {
		n.calls[key], n.latest = x, x.caller
	}
	x.waiting = len(keys)
	return len(keys), nil
}

// settle gives a call its reply, or with nil, ends it without one.
func (n *session) settle(id string, reply []byte) {
	n.mu.Lock()
	x := n.calls[idKey(id)]
	delete(n.calls, idKey(id))
	n.mu.Unlock()
	if x != nil {
		x.reply(http.StatusOK, reply)
	}
}

// listen makes x the stream for what belongs to no call. It takes over from an earlier one, whose client may be gone.
func (n *session) listen(x *exchange) {
	x.streams = true
	x.mu.Lock() // so that the client hears of the stream only once it is in use
	n.mu.Lock()
	earlier := n.listener
	n.listener = x
	n.mu.Unlock()
	x.stream([]byte(":\n\n"))
	if x.mu.Unlock(); earlier != nil {
		earlier.close()
	}
	n.catchUp()
	defer context.AfterFunc(x.server.stopping, x.close)()
	x.wait(n.relay.Done())
}

func (n *session) deliver(m relay.Message) {
	if m.Final {
		if !n.started.Load() {
			n.started.Store(gjson.GetBytes(m.Data, "result").Exists())
		}
		n.settle(m.For, m.Data)
		return
	}
	method := gjson.GetBytes(m.Data, "method").Str
	t := notice{Message: m, news: strings.HasSuffix(method, "/list_changed") || method == wire.Updated}
	t.plain = t.news && method != wire.Updated || slices.Contains([]string{string(mcp.MethodPing), string(mcp.MethodListRoots), wire.Cancelled}, method)
	n.mu.Lock()
	if x := n.calls[idKey(m.For)]; x != nil {
		t.readers = []host.Caller{x.caller}
	} else if m.For == "" {
		t.readers = n.judged
	}
	n.mu.Unlock()
	n.announce(t)
}

func (n *session) announce(m notice) {
	for tried := []*exchange(nil); ; {
		x := n.streamFor(m, tried)
		if x == nil || x.tell(m.Data) {
			return
		}
		tried = append(tried, x)
	}
}

// streamFor picks the best stream for m that has not been tried. If there is none, it keeps m for the next.
// A call's stream takes text only if its context was given the taint, and its posture a say.
func (n *session) streamFor(m notice, tried []*exchange) *exchange {
	n.mu.Lock()
	defer n.mu.Unlock()
	var calls []*exchange
	for _, x := range n.calls {
		calls = append(calls, x)
	}
	choices := []*exchange{n.calls[idKey(m.For)], n.listener}
	// A server on stdio does not say which call it speaks of. With only one, it can be no other.
	if m.For == "" && len(calls) == 1 && !m.news {
		choices[0] = calls[0]
	}
	for _, x := range append(choices, calls...) {
		if x != nil && !slices.Contains(tried, x) && (x == n.listener || m.plain || slices.Contains(m.readers, x.caller)) {
			return x
		}
	}
	n.backlog, n.waiting = append(n.backlog, m), n.waiting+len(m.Data)
	for n.waiting > maxBacklog && len(n.backlog) > 1 {
		n.waiting -= len(n.backlog[0].Data)
		n.backlog[0], n.backlog = notice{}, n.backlog[1:]
	}
	return nil
}

// catchUp delivers what came while no stream was open.
func (n *session) catchUp() {
	n.mu.Lock()
	backlog := n.backlog
	n.backlog, n.waiting = nil, 0
	n.mu.Unlock()
	for _, m := range backlog {
		n.announce(m)
	}
}

func (n *session) Send(ctx context.Context, o host.Outgoing) (host.Dispatch, error) {
	key := idKey(gjson.GetBytes(o.Data, "id").Raw)
	n.mu.Lock()
	x := n.calls[key]
	n.mu.Unlock()
	if x == nil {
		return host.Dispatch{}, context.Canceled
	}
	o.Caller = x.caller
	return n.guard.Send(ctx, o)
}

// Receive judges a message that belongs to no call for every context that it
// may be meant for. Each takes its taint, and the strictest decides what is shown.
func (n *session) Receive(ctx context.Context, in host.Incoming) (shown host.Delivery, err error) {
	if in.Call.ID != "" {
		return n.guard.Receive(ctx, in)
	}
	n.mu.Lock()
	var callers []host.Caller
	for _, x := range n.calls {
		if !slices.Contains(callers, x.caller) {
			callers = append(callers, x.caller)
		}
	}
	if callers == nil {
		callers = append(callers, n.latest)
	}
	n.judged = callers
	n.mu.Unlock()
	var strictest clearance.Posture
	for _, in.Caller = range callers {
		d, err := n.guard.Receive(ctx, in)
		if err != nil || len(callers) == 1 {
			return d, err
		}
		c, err := ask(ctx, n.guard, (*host.Host).Context, in.Caller)
		if err != nil {
			return host.Delivery{}, err
		}
		if c.Posture.Stricter(strictest) != strictest {
			shown, strictest = d, c.Posture
		}
	}
	return shown, nil
}
