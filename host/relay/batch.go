package relay

import (
	"sync"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/admit"
)

// A batch gathers the replies to a client's batch, which go back as one.
type batch struct {
	mu      sync.Mutex
	waiting int
	replies []host.Released
}

// expect counts one more reply to wait for. A nil batch stands for a message that came alone.
func (b *batch) expect() {
	if b == nil {
		return
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting++
}

// add returns the whole batch once its last reply is in.
func (b *batch) add(reply host.Released) host.Released {
	if b == nil {
		return reply
	}
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting--
	if !reply.IsZero() {
		b.replies = append(b.replies, reply)
	}
	if b.waiting > 0 || b.replies == nil {
		return host.Released{}
	}
	return admit.Batch(b.replies)
}
