package service

import (
	"bytes"
	"slices"
	"sync"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
)

const replacedWarning = "the state folder was removed or replaced while this server was guarded, so this conversation " +
	`now counts as tainted; start a new one, or run "quarantine context reset"`

// memory is what a relay knows of the store that it works with. The state folder can
// be deleted under a live conversation, and a new store would take that for a clean one.
type memory struct {
	mu       sync.Mutex
	position string            // the latest of the log; see [host.Host.Position]
	posture  clearance.Posture // the strictest that its calls were judged under
	stores   int               // how many it has left behind
	listings []listing
	relist   bool // the client has yet to be told to list its tools again
}

// advance notes the position that came with a link's last reply.
func (m *memory) advance(l *link) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if l.store == m.stores {
		m.position = max(m.position, l.position)
	}
}

// greet opens a link. If it leads to another store than the last, the service taints
// the relay's context, and gets the definitions to pin before any call is judged.
func (c *Client) greet(l *link) (Running, error) {
	g := greeting{Server: c.Guarding.Server, Context: c.Guarding.Context, PID: c.Guarding.PID, Caller: c.Caller}
	if g.Server == "" {
		return hello.exchange(l, g)
	}
	m := &c.memory
	m.mu.Lock()
	defer m.mu.Unlock()
	g.Position, g.Caller.Posture = m.position, g.Caller.Posture.Stricter(m.posture)
	running, err := hello.exchange(l, g)
	if err != nil {
		return running, err
	}
	if running.Replaced {
		if err := m.replayListings(l); err != nil {
			return running, err
		}
		m.stores++
		m.position, m.relist = "", true
		c.warn(replacedWarning)
	}
	l.store, m.position = m.stores, max(m.position, l.position)
	return running, nil
}

// A listing is one page of definitions, as the server sent it.
type listing struct {
	host.Incoming
	served []byte // what the client got in its place, if some were held back
}

// replayListings gives a new store what the client was served, which it pins at first
// sight, and then the changes that were held back, which it holds back again.
func (m *memory) replayListings(l *link) error {
	var served, changed []host.Incoming
	for _, page := range m.listings {
		if page.served != nil {
			changed = append(changed, page.Incoming)
			page.Data = page.served
		}
		served = append(served, page.Incoming)
	}
	for _, in := range append(served, changed...) {
		if _, err := receive.exchange(l, in); err != nil {
			return err
		}
	}
	return nil
}

// keep remembers a page of definitions.
func (m *memory) keep(in host.Incoming, served host.Delivery) {
	page := listing{Incoming: in}
	if served.HeldBack {
		page.served = bytes.Clone(served.Data)
	}
	params, _ := rawjson.Parse(in.Call.Params) // a first page may have none
	startsOver := wire.PageOf(params, rawjson.Value{}).First
	m.mu.Lock()
	defer m.mu.Unlock()
	m.listings = slices.DeleteFunc(m.listings, func(old listing) bool {
		samePage := bytes.Equal(old.Call.Params, in.Call.Params)
		return old.Call.Envelope.Method == in.Call.Envelope.Method && (startsOver || samePage)
	})
	m.listings = append(m.listings, page)
}

func (m *memory) keepPosture(p clearance.Posture) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.posture = m.posture.Stricter(p)
}

// takeRelist reports, once, that the client must be told to list its tools again.
func (m *memory) takeRelist() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	relist := m.relist
	m.relist = false
	return relist
}
