// Package relay connects one MCP client to one server through a host. It holds
// protocol state and nothing else: what it gives the client is the host's output
// or its own words, and never a byte that it read from the server.
package relay

import (
	"cmp"
	"context"
	"crypto/rand"
	"sync"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// Guard is a [host.Host], or the client of a service that owns one.
type Guard interface {
	Send(context.Context, host.Outgoing) (host.Dispatch, error)
	Receive(context.Context, host.Incoming) (host.Delivery, error)
}

// Message is one message for the client.
type Message struct {
	Data  []byte
	For   string // the id, as the client wrote it, of the request that it belongs to, if that is known
	Final bool   // it is that request's reply
}

// Config describes a relay.
type Config struct {
	Guard Guard
	Peer  host.Peer
	Dial  upstream.Dial
	// Deliver sends a message to the client. It is called concurrently, and may block.
	Deliver func(Message)
	Log     zerolog.Logger
}

// Relay is one connection.
type Relay struct {
	Config
	conn       upstream.Conn
	ready      chan struct{} // closed once conn is set
	ctx        context.Context
	cancel     context.CancelFunc
	work       sync.WaitGroup // replies on their way, and the host's own tools
	serverGone chan struct{}
	done       chan struct{}
	name       string // random

	mu         sync.Mutex
	calls      map[string]*call     // by idKey
	progress   map[string]*call     // by the idKey of their token
	subscribed map[string]host.Call // by the URI that the client asked to hear of
	questions  map[string]chan []byte
	suspects   []*suspicion
	clientEOF  bool
	heldBack   bool
	warned     string
	ended      error // why the server's side ended
}

// A call is a client's request that has not been answered.
type call struct {
	id, token string
	method    string
	uri       string // that it names, if any
	task      bool   // its progress goes on after its reply
	batch     *batch // that it came in, if any
	host.Call
	forwarded bool
	piped     bool
	abandon   context.CancelFunc // set while it is in the host's or the person's hands
}

// New connects to the server.
func New(c Config) (*Relay, error) {
	r := &Relay{
		Config: c, ready: make(chan struct{}), serverGone: make(chan struct{}), done: make(chan struct{}), name: rand.Text()[:8],
		calls: map[string]*call{}, progress: map[string]*call{}, subscribed: map[string]host.Call{}, questions: map[string]chan []byte{},
	}
	r.ctx, r.cancel = context.WithCancel(context.Background())
	conn, err := c.Dial(r.fromServer)
	if err != nil {
		r.cancel()
		return nil, err
	}
	r.conn = conn
	close(r.ready)
	return r, nil
}

// Done is closed when the server's side has ended, and every call has been answered.
func (r *Relay) Done() <-chan struct{} { return r.done }

// Err says why the server's side ended.
func (r *Relay) Err() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.ended
}

// Close is for when the client has nothing more to say. Replies that are on
// their way are still delivered, for a short while; then the server is ended.
func (r *Relay) Close() error {
	r.mu.Lock()
	r.clientEOF = true
	for id, answer := range r.questions { // nobody is left to answer
		close(answer)
		delete(r.questions, id)
	}
	r.mu.Unlock()
	err := r.conn.Close()
	<-r.done
	return err
}

// Kill ends the server at once, and abandons whatever is in progress.
func (r *Relay) Kill() {
	r.cancel()
	upstream.Kill(r.conn)
}

// maxTasks bounds the progress tokens that outlive their requests.
const maxTasks = 4096

// settle takes c off the books. It reports false if someone else already has.
// The caller holds r.mu.
func (r *Relay) settle(c *call) bool {
	if r.calls[idKey(c.id)] != c {
		return false
	}
	delete(r.calls, idKey(c.id))
	if r.progress[c.token] == c && (!c.task || len(r.progress) > maxTasks) {
		delete(r.progress, c.token)
	}
	return true
}

// answer settles c with a reply that needs no judging.
func (r *Relay) answer(c *call, data []byte) {
	r.mu.Lock()
	mine := r.settle(c)
	r.mu.Unlock()
	if mine {
		r.reply(c, data)
	}
}

// reply delivers the reply to a settled call. A nil reply is that of a cancelled one.
func (r *Relay) reply(c *call, data []byte) {
	if c.batch != nil {
		data = c.batch.add(data)
	}
	if data != nil {
		r.Deliver(Message{Data: data, For: c.id, Final: true})
	}
}

func failure(id string, code int, text string) []byte {
	return wire.Failure(usableID(id), code, "[quarantine] "+text)
}

func (r *Relay) toServer(data []byte) {
	<-r.ready
	if err := r.conn.Send(data, false); err != nil {
		r.Log.Debug().Err(err).Msg("a message for the server was dropped")
	}
}

// warn tells the person who runs the relay, unless it has just told them the same.
func (r *Relay) warn(text string) {
	if text == "" {
		return
	}
	r.mu.Lock()
	repeated := r.warned == text
	r.warned = text
	r.mu.Unlock()
	if !repeated {
		r.Log.Warn().Msg(text)
	}
}

// end answers every call that the server now never will.
func (r *Relay) end(cause error) {
	r.mu.Lock()
	r.ended = cmp.Or(cause, upstream.ErrClosed)
	for _, c := range r.calls {
		if c.forwarded {
			go r.judgeReply(c, upstream.Message{Fault: r.ended})()
		}
	}
	r.mu.Unlock()
	close(r.serverGone)
	go func() {
		r.work.Wait()
		r.cancel()
		close(r.done)
	}()
}
