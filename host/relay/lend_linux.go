package relay

import (
	"context"
	"errors"
	"io"
	"os"
	"sync"
	"syscall"
	"time"
	"unsafe"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// A Borrower is a Guard that can run a [Lane] beside its host.
type Borrower interface {
	// Borrow gives it copies of files, which it keeps until the link is closed or ctx ends.
	Borrow(ctx context.Context, files LaneFiles) (Link, error)
}

// A Link leads to one lane.
type Link interface {
	// Lend returns, even with an error, only once the lane has stopped.
	Lend(Loan) (Return, error)
	Close() error
}

// A lender is a stdio relay's side of a lane.
type lender struct {
	*Relay
	borrower Borrower
	client   *upstream.Tap
	out      *lineWriter
	server   upstream.Pipes
	wanted   context.Context

	turn sync.Mutex // held while a lane is opened or runs
	lane *Lane
	link Link
}

// lend has r lend its pipes whenever it is idle, until ctx ends, if they and its guard allow that. It returns what to read in the place of in.
func lend(ctx context.Context, r *Relay, in io.Reader, out *lineWriter) io.Reader {
	borrower, borrows := r.Guard.(Borrower)
	server, piped := upstream.PipesOf(r.conn)
	if !borrows || !piped || !nonBlocking(in) || !nonBlocking(out.out) {
		return in
	}
	ctx, recall := context.WithCancel(ctx)
	l := &lender{Relay: r, borrower: borrower, client: upstream.NewTap(in.(*os.File)), out: out, server: server, wanted: ctx}
	go func() {
		select {
		case <-server.Exited:
		case <-ctx.Done():
		}
		recall()
		l.turn.Lock() // for good
		l.drop()
	}()
	r.whenIdle.Store(new(l.offer))
	return l.client
}

func nonBlocking(stream any) bool {
	f, ok := stream.(*os.File)
	return ok && f.SetDeadline(time.Time{}) == nil
}

// offer starts a loan if nothing is going on. A failure only leaves the relay to do the work.
func (l *lender) offer() {
	if !l.turn.TryLock() {
		return
	}
	_, idle := l.idle()
	switch {
	case idle && l.lane == nil:
		go func() {
			err := l.open()
			if l.turn.Unlock(); err == nil {
				l.offer()
			}
		}()
		return
	case !idle, !l.client.Pause():
	case !l.server.Stdout.Pause():
		l.client.Resume(nil)
	default:
		if loan, idle := l.idle(); idle { // with both readers stopped, this stays true
			l.work.Add(1)
			go l.run(loan)
			return
		}
		l.client.Resume(nil)
		l.server.Stdout.Resume(nil)
	}
	l.turn.Unlock()
}

// idle reports whether the relay has nothing to write or to decide until another message comes.
func (l *lender) idle() (Loan, bool) {
	l.mu.Lock()
	defer l.mu.Unlock()
	loan := Loan{Peer: l.Peer}
	if l.busy.Load() > 0 || l.heldBack || len(l.suspects) > 0 || l.wanted.Err() != nil || !l.server.Flushed() {
		return loan, false
	}
	for key, c := range l.calls {
		if loan.Taken = append(loan.Taken, key); c.method != wire.Listen {
			return loan, false
		}
	}
	return loan, true
}

func (l *lender) open() (err error) {
	var files, lent LaneFiles
	var staging [2]int
	err = unix.Pipe2(staging[:], unix.O_CLOEXEC|unix.O_NONBLOCK)
	files[stagedOut], files[stagedIn] = staging[0], staging[1]
	if err == nil {
		files[slateFile], err = unix.MemfdCreate("lane", unix.MFD_CLOEXEC)
	}
	if err == nil {
		err = unix.Ftruncate(files[slateFile], int64(unsafe.Sizeof(slate{})))
	}
	// The relay keeps no copy of these, or closing its own would end nothing.
	defer func() { lent.Close() }()
	for i, stream := range []syscall.Conn{fromClient: l.client, toClient: l.out.out.(*os.File), fromServer: l.server.Stdout, toServer: l.server.Stdin} {
		if err == nil {
			lent[i], err = upstream.Dup(stream)
		}
	}
	if err != nil {
		files.Close()
		return err
	}
	lane, err := OpenLane(files)
	if err != nil {
		return err
	}
	copy(files[:stagedIn], lent[:])
	if l.link, err = l.borrower.Borrow(l.wanted, files); err != nil {
		lane.Close()
		return err
	}
	l.lane = lane
	return nil
}

func (l *lender) drop() {
	if l.lane != nil {
		_ = l.link.Close()
		l.lane.Close()
		l.lane, l.link = nil, nil
	}
}

// run waits for the loan to end, and takes up the call where the lane left it.
func (l *lender) run(loan Loan) {
	defer l.work.Done()
	defer l.turn.Unlock()
	returned, err := l.link.Lend(loan)
	stage, unsent := l.lane.stage.Swap(reading), l.lane.staged()
	request, reply := l.lane.request.take(err != nil), l.lane.reply.take(err != nil)
	var c host.Call
	if stage == forwarding || stage == waiting {
		err = errors.Join(err, json.Unmarshal(l.lane.call.held(), &c))
	}
	if err != nil {
		l.drop()
	}
	var due []byte // to the client
	switch {
	case returned.Delivery != nil:
		l.warn(returned.Delivery.Warning)
		request, reply, due = nil, nil, append(returned.Delivery.Data, '\n')
	case stage == delivering:
		request, reply, due = nil, nil, unsent
	case returned.Dispatch != nil:
		l.adopt(request[:len(request)-1], &call{decided: returned.Dispatch})
		request = nil
	case stage != reading:
		if stage == forwarding && len(unsent) > 0 {
			l.toServer(unsent[:len(unsent)-1])
		}
		l.adopt(request[:len(request)-1], &call{decided: &host.Dispatch{Forward: true, Call: c}, sent: true})
		request = nil
	}
	l.out.mu.Lock() // nothing may come between the halves of a line, and a client that does not read must still be read
	defer l.out.mu.Unlock()
	l.client.Resume(request)
	l.server.Stdout.Resume(reply)
	if len(due) > 0 {
		l.out.put(due)
	}
}

// adopt handles a request that the host has already decided on.
func (r *Relay) adopt(data []byte, c *call) {
	e := peek(data)
	c.id, c.method = e.id, e.method
	r.request(c, e, data)
}
