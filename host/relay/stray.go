package relay

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/upstream"
)

const versionKey = `"jsonrpc"`

var (
	errBroken = words.Of("the server sent a message that is not valid JSON, " +
		"which seems to have been this call's reply")
	errNoID        = words.Of("the server sent a reply with no usable id, which seems to have been this call's")
	errRunTogether = words.Of("the server wrote several messages on one line, " +
		"which seems to have held this call's reply")
)

// stray records a line that cannot be routed. If it may be a damaged reply, its call must not wait for ever.
func (r *Relay) stray(e *jsonrpc.Route, m upstream.Message) {
	line, id := bytes.TrimSpace(m.Data), e.ID.Raw
	problem := words.Of("it is not an MCP message; a server's own log belongs on its stderr")
	switch {
	case !jsonrpc.WellFormed(line):
		id, request := jsonrpc.Salvage(line)
		if request || !jsonrpc.LooksLikeMCP(line) {
			break
		}
		// After other text it may be a log's copy, with the reply itself still to come.
		id = cmp.Or(id, m.For)
		if line[0] == '{' && r.takeReply(id, m) {
			return
		}
		problem = words.Of("it is not valid JSON")
		r.notePossibleLoss(id, errBroken)
	case e.Versioned && !e.Answers() && r.takeReply(id, m):
		return
	case e.Answers() && jsonrpc.Key(id) != "":
		problem = words.Of("it answers no request that is in progress")
		if number := strings.Trim(id, `"`); number != id && number != "" {
			r.notePossibleLoss(number, errNoID)
		}
	case e.Answers() && e.Versioned: // the server could not read some request's id
		if r.takeReply(m.For, m) {
			return
		}
		problem = words.Of("it is a reply with no id")
		r.notePossibleLoss("", errNoID)
	}
	in := host.Incoming{Data: m.Data, Fault: words.Of("a line from the server was ignored, because %s", problem)}
	r.mu.Lock()
	readers := r.readers(nil, &in)
	r.mu.Unlock()
	r.receiveFor(readers, in)
}

// noteRunTogether finds the other replies on a refused line that held several messages.
func (r *Relay) noteRunTogether(line []byte) {
	if bytes.Count(line, []byte(versionKey)) < 2 || jsonrpc.WellFormed(line) {
		return
	}
	in := jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowDuplicateNames(true),
		jsontext.AllowInvalidUTF8(true))
	for range maxLosses {
		message, err := in.ReadValue()
		if err != nil {
			break
		}
		if e := jsonrpc.Read(message); e.Answers() && jsonrpc.Key(e.ID.Raw) != "" {
			r.notePossibleLoss(e.ID.Raw, errRunTogether)
		}
	}
	rest := line[in.InputOffset():]
	switch id, request := jsonrpc.Salvage(rest); {
	case bytes.Count(rest, []byte(versionKey)) > 1:
		r.notePossibleLoss("", errRunTogether)
	case id != "" && !request:
		r.notePossibleLoss(id, errRunTogether)
	}
}

// When a damaged message names no call, it may have been the reply to any that
// was in progress. The last of them to go unanswered gets the error, after a
// short wait; after a long one, all that are left do.
const (
	shortWait = 2 * time.Second
	longWait  = 30 * time.Second

	maxLosses = 256
)

// A possibleLoss is a damaged message, and the calls whose reply it may have been.
type possibleLoss struct {
	cause error
	calls []*call
	since time.Time
}

// notePossibleLoss notes that the reply to the call with this id may be lost; with no id, that any one call's may be.
func (r *Relay) notePossibleLoss(id string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	loss := &possibleLoss{cause: cause, since: time.Now()}
	for key, c := range r.calls {
		if c.forwarded() && c.method != jsonrpc.Listen && (id == "" || key == jsonrpc.Key(id)) {
			loss.calls = append(loss.calls, c)
		}
	}
	if len(loss.calls) == 0 || len(r.losses) == maxLosses {
		return
	}
	r.losses = append(r.losses, loss)
	for _, wait := range []time.Duration{shortWait, longWait} {
		time.AfterFunc(wait, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.failLostCalls()
		})
	}
}

// noteStillRunning notes that the server is still at work on c, so its reply is not lost. The caller holds r.mu.
func (r *Relay) noteStillRunning(c *call) {
	for _, loss := range r.losses {
		loss.calls = slices.DeleteFunc(loss.calls, func(other *call) bool { return other == c })
	}
	r.failLostCalls()
}

// failLostCalls fails the calls that a damaged message must have been meant for. The caller holds r.mu.
func (r *Relay) failLostCalls() {
	r.losses = slices.DeleteFunc(r.losses, func(loss *possibleLoss) bool {
		loss.calls = slices.DeleteFunc(loss.calls, func(c *call) bool { return r.calls[c.key] != c })
		if waited := time.Since(loss.since); waited < shortWait || len(loss.calls) > 1 && waited < longWait {
			return len(loss.calls) == 0
		}
		for _, c := range loss.calls {
			go r.judgeReply(c, upstream.Message{Fault: loss.cause})()
		}
		return true
	})
}
