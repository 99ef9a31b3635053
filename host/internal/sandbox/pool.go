package sandbox

import (
	"context"
	"sync"
	"time"
)

const (
	// maxCalls is how many calls of one module may be in progress. It is far
	// above the number of processors, so that slow calls do not hold up others.
	maxCalls = 64
	maxIdle  = 4
	// idleTime is how often the pool gives back what it has not needed.
	idleTime = time.Second
)

// A pool holds instances of one module, and hands out only clean ones.
type pool struct {
	create func() (*instance, error)
	busy   chan struct{} // a place for each instance in use or being restored
	closed chan struct{}

	mu     sync.Mutex
	idle   []*instance // the most recently used is last
	unused int         // idle[:unused] were not taken since the last sweep
	timer  *time.Timer // set while a sweep is due
}

func (p *pool) init(create func() (*instance, error)) {
	p.create = create
	p.busy = make(chan struct{}, maxCalls)
	p.closed = make(chan struct{})
}

// interrupted returns why a call should not go on, or nil.
func (p *pool) interrupted(ctx context.Context) error {
	select {
	case <-p.closed:
		return ErrClosed
	default:
		return ctx.Err()
	}
}

// enter takes a place in a semaphore, unless the call is interrupted first.
func (p *pool) enter(ctx context.Context, semaphore chan<- struct{}) error {
	if err := p.interrupted(ctx); err != nil {
		return err
	}
	select {
	case semaphore <- struct{}{}: // cheaper than the full select
		return nil
	default:
	}
	select {
	case semaphore <- struct{}{}:
		return nil
	case <-ctx.Done():
		return ctx.Err()
	case <-p.closed:
		return ErrClosed
	}
}

func (p *pool) get(ctx context.Context) (*instance, error) {
	if err := p.enter(ctx, p.busy); err != nil {
		return nil, err
	}
	if in := p.pop(false); in != nil {
		if !in.stale || in.restore() == nil {
			return in, nil
		}
		in.close()
	}
	in, err := p.create()
	if err != nil {
		<-p.busy
	}
	return in, err
}

// pop takes the idle instance that was used last, if there is one.
func (p *pool) pop(onlyStale bool) *instance {
	p.mu.Lock()
	defer p.mu.Unlock()
	last := len(p.idle) - 1
	if last < 0 || onlyStale && !p.idle[last].stale {
		return nil
	}
	in := p.idle[last]
	p.idle[last] = nil
	p.idle, p.unused = p.idle[:last], min(p.unused, last)
	return in
}

// put takes back a used instance. If restoring it is quicker than waking a
// goroutine, that is left to rest, or failing that to the next get.
func (p *pool) put(in *instance) {
	in.stale = true
	switch {
	case in.memory.QuickReset():
		p.shelve(in)
	case in.memory.Huge(): // before the caller takes as much again for its reply
		p.recycle(in)
	default:
		go p.recycle(in)
	}
}

func (p *pool) rest() {
	select {
	case p.busy <- struct{}{}:
	default: // it is closed, or far too busy
		return
	}
	if in := p.pop(true); in != nil {
		p.recycle(in)
	} else {
		<-p.busy
	}
}

func (p *pool) recycle(in *instance) {
	if in.restore() == nil {
		p.shelve(in)
	} else {
		p.discard(in)
	}
}

func (p *pool) shelve(in *instance) {
	if !p.keep(in) {
		in.close()
	}
	<-p.busy
}

func (p *pool) keep(in *instance) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.idle) == maxIdle {
		return false
	}
	p.idle = append(p.idle, in)
	if p.timer == nil {
		p.timer = time.AfterFunc(idleTime, p.sweep)
	}
	return true
}

func (p *pool) discard(in *instance) {
	in.close()
	<-p.busy
}

// sweep closes the instances that sat unused since the last sweep. If that is
// all of them, a lean one stays for the next call, and sweeping stops.
func (p *pool) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	quiet := p.unused == len(p.idle)
	kept := append([]*instance{}, p.idle[p.unused:]...)
	for _, in := range p.idle[:p.unused] {
		if quiet && len(kept) == 0 && !in.memory.Swollen() && (!in.stale || in.restore() == nil) {
			in.bind()
			kept = append(kept, in)
		} else {
			in.close()
		}
	}
	p.idle, p.unused, p.timer = kept, len(kept), nil
	if !quiet {
		p.timer = time.AfterFunc(idleTime, p.sweep)
	}
}

// close returns once no instance is left.
func (p *pool) close() {
	close(p.closed)
	for range maxCalls {
		p.busy <- struct{}{}
	}
	p.mu.Lock()
	defer p.mu.Unlock()
	for _, in := range p.idle {
		in.close()
	}
	if p.timer != nil {
		p.timer.Stop()
	}
	p.idle, p.unused = nil, 0
}
