package relay

// A call through a relay and the service crosses between processes eight times, and the
// crossings cost more than judging a small result. So an idle stdio relay lends its four pipes
// to the service, whose Lane serves plain tool calls, one at a time, in four crossings. At the
// first sight of anything else the lane returns the pipes, and the relay goes on from where it stopped.
//
// The service can be killed at any moment, so a lane keeps nothing to itself. It reads
// straight into a slate that both processes map, and writes through a pipe that both hold,
// where the kernel leaves exactly what has not been passed on. No byte is lost or sent twice.

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"sync/atomic"
	"unsafe"

	"github.com/go-json-experiment/json"
	"golang.org/x/sys/unix"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

// LaneVersion changes with the layout of the slate or of [LaneFiles], since two releases may share them.
const LaneVersion = "2"

// LaneFiles is the descriptors that a lane works on.
type LaneFiles [laneFiles]int

const (
	fromClient = iota
	toClient
	fromServer
	toServer
	stagedIn // the end of the shared pipe that is written
	stagedOut
	slateFile
	laneFiles
)

// Close closes those that are open.
func (f LaneFiles) Close() {
	for _, fd := range f {
		if fd > 0 {
			_ = unix.Close(fd)
		}
	}
}

// The stages of a call.
const (
	reading    = iota // nothing of the request has been sent
	forwarding        // it is recorded, and the shared pipe holds what the server has not been sent
	waiting           // nothing of a reply has been sent
	delivering        // the reply is recorded, and the shared pipe holds what the client has not been sent
)

type slate struct {
	stage                atomic.Uint32
	request, call, reply page
	key                  page // of the operation, once the host may have decided on the request
}

// A page is zero past its length, except between a read and the noting of its count.
type page struct {
	length uint32
	bytes  [48 << 10]byte
}

func (p *page) held() []byte { return p.bytes[:p.length] }

// take empties p. After a kill it finds the bytes of an uncounted read too, as no message holds a zero.
func (p *page) take(killed bool) []byte {
	if killed {
		p.length += uint32(len(bytes.TrimRight(p.bytes[p.length:], "\x00")))
	}
	defer p.clear()
	return bytes.Clone(p.held())
}

func (p *page) clear() {
	clear(p.held())
	p.length = 0
}

// Lane is a relay's pipes and slate, in either process.
type Lane struct {
	files  LaneFiles
	mapped []byte
	*slate
}

// OpenLane takes over files, even if it fails.
func OpenLane(files LaneFiles) (*Lane, error) {
	mapped, err := unix.Mmap(files[slateFile], 0, int(unsafe.Sizeof(slate{})), unix.PROT_READ|unix.PROT_WRITE, unix.MAP_SHARED)
	if err != nil {
		files.Close()
		return nil, err
	}
	return &Lane{files, mapped, (*slate)(unsafe.Pointer(&mapped[0]))}, nil
}

// Close frees the lane.
func (l *Lane) Close() {
	_ = unix.Munmap(l.mapped)
	l.files.Close()
}

// Loan is what a lane must know of its relay.
type Loan struct {
	Peer  host.Peer
	Taken []string // the idKey of each request that is in progress
}

// Return is the host's word on the message that ended a loan, if it got that far.
type Return struct {
	Dispatch *host.Dispatch
	Delivery *host.Delivery
}

// Blob returns the field of r that can be large, if it has one.
func (r *Return) Blob() *[]byte {
	if r.Dispatch != nil {
		return &r.Dispatch.Data
	} else if r.Delivery != nil {
		return &r.Delivery.Data
	}
	return nil
}

// Run serves calls until something needs the relay, or the descriptor recall can be read. It calls done after each.
func (l *Lane) Run(ctx context.Context, g Guard, loan Loan, recall int, done func()) Return {
	for {
		request := l.line(&l.request, fromClient, fromServer, recall)
		c, e := new(call), peek(request)
		if own := c.describe(e); e.method != wire.CallTool || e.id == "" || own || c.task || slices.Contains(loan.Taken, idKey(e.id)) {
			return Return{}
		}
		operation := host.NewOperation()
		l.key.length = uint32(copy(l.key.bytes[:], operation.Key))
		d, err := g.Send(host.WithOperation(ctx, operation), host.Outgoing{Peer: loan.Peer, Data: request})
		if err != nil { // the relay asks again, and says why
			return Return{}
		}
		plain := d.Forward && d.Data == nil && !d.Piped && !d.Relist && !d.HeldBack && d.Warning == ""
		if !plain || !l.note(d.Call) || !l.put(l.request.held()) {
			return Return{Dispatch: &d}
		}
		if l.stage.Store(forwarding); !l.pass(toServer, len(request)+1) {
			return Return{}
		}
		l.stage.Store(waiting)

		reply := l.line(&l.reply, fromServer, fromClient, recall)
		if answer := peek(reply); !answer.versioned || !answer.answers || idKey(answer.id) != idKey(e.id) {
			return Return{}
		}
		out, err := g.Receive(ctx, host.Incoming{Peer: loan.Peer, Call: d.Call, Reply: true, Data: reply})
		if err != nil || ctx.Err() != nil {
			return Return{}
		}
		out.Data = upstream.OneLine(out.Data)
		if out.Warning != "" || !l.put(append(out.Data, '\n')) {
			return Return{Delivery: &out}
		}
		if l.stage.Store(delivering); !l.pass(toClient, len(out.Data)+1) {
			return Return{}
		}
		l.request.clear()
		l.reply.clear()
		l.key.clear()
		l.stage.Store(reading)
		done()
	}
}

// line reads from one file into p, and returns a copy of the line. It returns nil
// if what comes is not just one line that fits, or if something comes from elsewhere first.
func (l *Lane) line(p *page, from, other, recall int) []byte {
	watched := []unix.PollFd{{Fd: int32(l.files[from]), Events: unix.POLLIN}, {Fd: int32(l.files[other]), Events: unix.POLLIN}, {Fd: int32(recall), Events: unix.POLLIN}}
	for int(p.length) < len(p.bytes) {
		if _, err := unix.Poll(watched, -1); errors.Is(err, unix.EINTR) {
			continue
		} else if err != nil || watched[1].Revents|watched[2].Revents != 0 {
			return nil
		}
		fresh := p.bytes[p.length:]
		n, _ := unix.Read(l.files[from], fresh)
		if n <= 0 {
			return nil
		}
		p.length += uint32(n)
		if end := bytes.IndexByte(fresh[:n], '\n'); end == n-1 && upstream.IsOneLine(p.bytes[:p.length-1]) {
			return bytes.Clone(p.bytes[:p.length-1])
		} else if end >= 0 {
			return nil
		}
	}
	return nil
}

// note writes down what the relay needs to have the call's reply judged.
func (l *Lane) note(c host.Call) bool {
	text, err := json.Marshal(&c, json.OmitZeroStructFields(true))
	l.call.length = uint32(copy(l.call.bytes[:], text))
	return err == nil && int(l.call.length) == len(text)
}

// put reports whether the shared pipe took all of line.
func (l *Lane) put(line []byte) bool {
	n, _ := unix.Write(l.files[stagedIn], line)
	return n == len(line)
}

// pass reports whether a file took all size bytes of the shared pipe at once.
func (l *Lane) pass(to, size int) bool {
	// A socket heeds only its own mode, which the relay or its client can change. The service must never wait on one.
	if mode, _ := unix.FcntlInt(uintptr(l.files[to]), unix.F_GETFL, 0); mode&unix.O_NONBLOCK == 0 {
		return false
	}
	n, _ := unix.Splice(l.files[stagedOut], nil, l.files[to], nil, size, unix.SPLICE_F_NONBLOCK)
	return int(n) == size
}

// staged empties the shared pipe.
func (l *Lane) staged() (left []byte) {
	for buffer := make([]byte, 4<<10); ; {
		n, _ := unix.Read(l.files[stagedOut], buffer)
		if n <= 0 {
			return left
		}
		left = append(left, buffer[:n]...)
	}
}
