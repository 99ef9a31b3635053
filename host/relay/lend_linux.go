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
	enqueue  func(func()) // as if it came from the client
	wanted   context.Context

	turn  sync.Mutex // held while a lane is opened or runs
	lane  *Lane
	link  Link
	tried time.Time // when a lane last failed to open
}

// lend has r lend its pipes whenever it is idle, until ctx ends, if they and its guard allow that. It returns what to read in the place of in.
func lend(ctx context.Context, r *Relay, in io.Reader, out *lineWriter, enqueue func(func())) io.Reader {
	borrower, borrows := r.Guard.(Borrower)
	server, piped := upstream.PipesOf(r.conn)
	if !borrows || !piped || !nonBlocking(in) || !nonBlocking(out.out) {
		return in
	}
	ctx, recall := context.WithCancel(ctx)
	l := &lender{Relay: r, borrower: borrower, client: upstream.NewTap(in.(*os.File)), out: out, server: server, enqueue: enqueue, wanted: ctx}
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
	case !idle, time.Since(l.tried) < time.Second:
	case l.lane == nil:
		go func() {
			err := l.open()
			if err != nil {
				l.tried = time.Now()
			}
			if l.turn.Unlock(); err == nil {
				l.offer()
			}
		}()
		return
	case !l.client.Pause():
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
	again := host.Operation{Key: string(l.lane.key.take(false)), Repeat: true}
	var c host.Call
	if stage == forwarding || stage == waiting {
		err = errors.Join(err, json.Unmarshal(l.lane.call.held(), &c))
	}
	if err != nil {
		l.drop()
	}
	switch {
	case returned.Delivery != nil:
		l.warn(returned.Delivery.Warning)
		l.resume(nil, nil, append(returned.Delivery.Data, '\n'))
	case stage == delivering:
		l.resume(nil, nil, unsent)
	case returned.Dispatch != nil:
		l.adopt(&call{decided: returned.Dispatch}, request, reply)
	case stage == reading && again.Key != "":
		l.adopt(&call{operation: again}, request, reply)
	case stage == reading:
		l.resume(request, reply, nil)
	default:
		d := &host.Dispatch{Forward: true, Call: c}
		if stage == forwarding && len(unsent) > 0 {
			d.Data = unsent[:len(unsent)-1]
		}
		l.adopt(&call{decided: d, sent: d.Data == nil, operation: again}, request, reply)
	}
}

// resume goes on from what the lane has read of each side and not used, and what it had yet to write to the client.
func (l *lender) resume(fromClient, fromServer, toClient []byte) {
	l.out.mu.Lock() // nothing may come between the halves of a line, and a client that does not read must still be read
	defer l.out.mu.Unlock()
	l.client.Resume(fromClient)
	l.server.Stdout.Resume(fromServer)
	if len(toClient) > 0 {
		l.out.put(toClient)
	}
}

// adopt handles a request that the host may already have decided on, ahead of whatever either side says next.
func (l *lender) adopt(c *call, line, fromServer []byte) {
	l.enqueue(func() {
		e := peek(line)
		c.id, c.method = e.id, e.method
		l.request(c, e, line[:len(line)-1])
		l.server.Stdout.Resume(fromServer)
	})
	l.client.Resume(nil)
}
