package main

import (
	"bytes"
	"io"
	"os"
	"sync"
	"sync/atomic"
	"time"

	"quarantine.example/quarantine/framing"
)

// stderr is where messages go. A command that guards a server replaces it, by useLossyStderr.
var stderr io.Writer = os.Stderr

// useLossyStderr keeps a pipe that nobody reads from holding up calls. Many clients never read a server's stderr.
func useLossyStderr() {
	if info, err := os.Stderr.Stat(); err == nil && !info.Mode().IsRegular() {
		stderr = newLossyWriter(os.Stderr)
	}
}

// stallTime is how long a write to stderr may take before later ones are dropped.
const stallTime = 250 * time.Millisecond

// A lossyWriter passes on every write while its reader keeps up, and drops them while that has stalled.
type lossyWriter struct {
	mu      sync.Mutex
	writes  chan []byte
	written chan struct{}
	stalled atomic.Bool // a write has outlasted stallTime, and is not over
}

func newLossyWriter(out io.Writer) *lossyWriter {
	w := &lossyWriter{writes: make(chan []byte), written: make(chan struct{})}
	go func() {
		for text := range w.writes {
			_, _ = out.Write(text) // there is nowhere to report a failure
			w.written <- struct{}{}
		}
	}()
	return w
}

func (w *lossyWriter) Write(text []byte) (int, error) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.stalled.Load() {
		return len(text), nil
	}
	w.writes <- bytes.Clone(text)
	select {
	case <-w.written:
	case <-time.After(stallTime):
		w.stalled.Store(true)
		go w.awaitReader()
	}
	return len(text), nil
}

func (w *lossyWriter) awaitReader() {
	<-w.written
	w.writes <- []byte("\nquarantine: stderr was not being read, so some of this log may be missing\n")
	<-w.written
	w.stalled.Store(false)
}

// serverLog is where servers' stderr goes: exactly into a pipe or a file, and made visible on a terminal.
func serverLog() io.Writer {
	if isTerminal(os.Stderr) {
		return visibleWriter{stderr}
	}
	return stderr
}

type visibleWriter struct{ out io.Writer }

func (w visibleWriter) Write(text []byte) (int, error) {
	_, err := io.WriteString(w.out, framing.Visible(bytes.ReplaceAll(text, []byte("\r\n"), []byte("\n"))))
	return len(text), err
}
