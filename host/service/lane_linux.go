package service

import (
	"context"
	"errors"
	"net"

	"golang.org/x/sys/unix"

	"quarantine.example/quarantine/host/relay"
)

// A link that asks for a lane then sends its files, and from there on carries only loans and their returns.
var (
	openLane = Op[None, None]{"lane-" + relay.LaneVersion}
	loan     = Op[relay.Loan, relay.Return]{"loan"}
)

func init() { handlers[openLane.name] = serveLane }

func serveLane(ctx context.Context, s *Server, l *link, h header) error {
	if _, err := read[None](l, h); err != nil {
		return err
	} else if err := write(l, header{}, None{}); err != nil {
		return err
	}
	socket := l.Conn.(*net.UnixConn)
	files, err := receiveFiles(socket)
	if err != nil {
		return err
	}
	lane, err := relay.OpenLane(files)
	if err != nil {
		return err
	}
	defer lane.Close()
	defer context.AfterFunc(s.stopping, func() { _ = socket.CloseRead() })()
	raw, err := socket.SyscallConn()
	for err == nil {
		var lent relay.Loan
		var returned relay.Return
		if h, err = l.header(); err == nil {
			lent, err = read[relay.Loan](l, h)
		}
		if err == nil { // this holds the socket open, as the relay takes its closing to mean that the lane has stopped
			err = raw.Control(func(fd uintptr) { returned = lane.Run(ctx, s.host, lent, int(fd), s.served) })
		}
		if s.Touch(); err == nil {
			err = write(l, header{Position: s.host.Position()}, returned)
		}
	}
	return err
}

func receiveFiles(socket *net.UnixConn) (files relay.LaneFiles, err error) {
	control := make([]byte, unix.CmsgSpace(4*len(files)))
	_, n, _, _, err := socket.ReadMsgUnix(make([]byte, 1), control)
	if err != nil {
		return files, err
	}
	var fds []int
	if messages, _ := unix.ParseSocketControlMessage(control[:n]); len(messages) == 1 {
		fds, _ = unix.ParseUnixRights(&messages[0])
	}
	if copy(files[:], fds) < len(files) {
		files.Close()
		return files, errors.New("a lane's files did not all arrive")
	}
	return files, nil
}

// Borrow implements [relay.Borrower]. It starts no service.
func (c *Client) Borrow(ctx context.Context, files relay.LaneFiles) (relay.Link, error) {
	l, _, err := c.dial()
	if err != nil {
		return nil, err
	}
	if c.memory.mustRelist() {
		return nil, errors.Join(errors.New("the relay has something to tell its client first"), l.Close())
	}
	socket := l.Conn.(*net.UnixConn)
	if _, err = openLane.exchange(l, None{}); err == nil {
		_, _, err = socket.WriteMsgUnix([]byte{0}, unix.UnixRights(files[:]...), nil)
	}
	if err != nil {
		return nil, errors.Join(err, l.Close())
	}
	return laneLink{l, &c.memory, context.AfterFunc(ctx, func() { _ = socket.CloseWrite() })}, nil
}

type laneLink struct {
	*link
	memory *memory
	forget func() bool
}

func (l laneLink) Lend(lent relay.Loan) (relay.Return, error) {
	returned, err := loan.exchange(l.link, lent)
	l.memory.advance(l.link)
	if err != nil { // a part of one is no use, and the slate has enough
		return relay.Return{}, err
	}
	return returned, nil
}

func (l laneLink) Close() error {
	l.forget()
	return l.link.Close()
}
