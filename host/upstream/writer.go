package upstream

import (
	"bytes"
	"os"
	"sync"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// maxBacklog bounds the bytes that wait for a peer that is not reading.
const maxBacklog = 2 * MaxMessage

var errBacklog = words.Of("the server has stopped taking requests, so this one was not sent; restart the server")

// lineWriter writes lines to a server's stdin and never blocks. A server may
// not read until its own output is taken, and the one who takes it also sends.
type lineWriter struct {
	mu      sync.Mutex
	f       *os.File
	queue   [][]byte
	backlog int // bytes not yet written; above zero while drain runs
	grown   bool
	closed  bool
}

func (w *lineWriter) send(msg []byte) error {
	msg = jsonrpc.OneLine(msg)
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.closed {
		return ErrClosed
	}
	if w.backlog > maxBacklog {
		return errBacklog
	}
	if len(msg) >= chunkSize && !w.grown {
		w.grown = true
		GrowPipe(w.f)
	}
	if w.backlog == 0 {
		n, err := tryWriteLine(w.f, msg)
		if err != nil {
			return ErrClosed
		}
		if n > len(msg) {
			return nil
		}
		msg = msg[n:]
		go w.drain()
	}
	w.queue = append(w.queue, bytes.Join([][]byte{msg, nil}, []byte("\n")))
	w.backlog += len(msg) + 1
	return nil
}

func (w *lineWriter) drain() {
	w.mu.Lock()
	defer w.mu.Unlock()
	for len(w.queue) > 0 {
		line := w.queue[0]
		w.queue[0] = nil
		w.queue = w.queue[1:]
		w.mu.Unlock()
		_, err := w.f.Write(line)
		w.mu.Lock()
		w.backlog -= len(line)
		if err != nil {
			w.queue, w.backlog = nil, 0
			w.closed = true
		}
	}
	if w.closed {
		w.f.Close()
	}
}

// close gives the server EOF after what is queued.
func (w *lineWriter) close() {
	w.mu.Lock()
	defer w.mu.Unlock()
	w.closed = true
	if w.backlog == 0 {
		w.f.Close()
	}
}
