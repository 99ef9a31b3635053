package relay

import (
	"bytes"
	"cmp"
	"errors"
	"slices"
	"strings"
	"time"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/wire"
	"quarantine.example/quarantine/host/upstream"
)

const versionKey = `"jsonrpc"`

var (
	errBroken      = errors.New("the server sent a message that is not valid JSON, which seems to have been this call's reply")
	errNoID        = errors.New("the server sent a reply with no usable id, which seems to have been this call's")
	errRunTogether = errors.New("the server wrote several messages on one line, which seems to have held this call's reply")
)

// stray records a line that cannot be routed. If it may be a damaged reply, its call must not wait for ever.
func (r *Relay) stray(e envelope, m upstream.Message) {
	line := bytes.TrimSpace(m.Data)
	problem := "it is not an MCP message; a server's own log belongs on its stderr"
	switch {
	case !wellFormed(line):
		id, request := upstream.Salvage(line)
		if request || !upstream.LooksLikeMCP(line) {
			break
		}
		// After other text it may be a log's copy, with the reply itself still to come.
		id = cmp.Or(id, m.For)
		if line[0] == '{' && r.takeReply(id, m) {
			return
		}
		problem = "it is not valid JSON"
		r.suspect(id, errBroken)
	case e.versioned && !e.answers && r.takeReply(e.id, m):
		return
	case e.answers && e.id != "":
		problem = "it answers no request that is in progress"
		if number := strings.Trim(e.id, `"`); number != e.id && number != "" {
			r.suspect(number, errNoID)
		}
	case e.answers && e.versioned: // the server could not read some request's id
		if r.takeReply(m.For, m) {
			return
		}
		problem = "it is a reply with no id"
		r.suspect("", errNoID)
	}
	r.judge(host.Incoming{Data: m.Data, Fault: "a line from the server was ignored, because " + problem}, "")
}

// suspectRest finds the other replies on a refused line that ran several messages together.
func (r *Relay) suspectRest(line []byte) {
	if bytes.Count(line, []byte(versionKey)) < 2 || wellFormed(line) {
		return
	}
	in := jsontext.NewDecoder(bytes.NewBuffer(line), jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
	for range maxSuspicions {
		message, err := in.ReadValue()
		if err != nil {
			break
		}
		if e := peek(message); e.answers && e.id != "" {
			r.suspect(e.id, errRunTogether)
		}
	}
	rest := line[in.InputOffset():]
	switch id, request := upstream.Salvage(rest); {
	case bytes.Count(rest, []byte(versionKey)) > 1:
		r.suspect("", errRunTogether)
	case id != "" && !request:
		r.suspect(id, errRunTogether)
	}
}

// When a damaged message names no call, it may have been the reply to any that
// was in progress. The last of them to go unanswered gets the error, after a
// short wait; after a long one, all that are left do.
const (
	shortWait = 2 * time.Second
	longWait  = 30 * time.Second

	maxSuspicions = 256
)

type suspicion struct {
	cause error
	calls []*call
	since time.Time
}

// suspect notes that the reply to the call with this id may be lost; with no id, that any one call's may be.
func (r *Relay) suspect(id string, cause error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	s := &suspicion{cause: cause, since: time.Now()}
	for key, c := range r.calls {
		if c.forwarded && c.method != wire.Listen && (id == "" || key == idKey(id)) {
			s.calls = append(s.calls, c)
		}
	}
	if len(s.calls) == 0 || len(r.suspects) == maxSuspicions {
		return
	}
	r.suspects = append(r.suspects, s)
	for _, wait := range []time.Duration{shortWait, longWait} {
		time.AfterFunc(wait, func() {
			r.mu.Lock()
			defer r.mu.Unlock()
			r.blame()
		})
	}
}

// acquit notes that the server is still at work on c. The caller holds r.mu.
func (r *Relay) acquit(c *call) {
	for _, s := range r.suspects {
		s.calls = slices.DeleteFunc(s.calls, func(other *call) bool { return other == c })
	}
	r.blame()
}

// blame fails the calls that a damaged message must have been meant for. The caller holds r.mu.
func (r *Relay) blame() {
	r.suspects = slices.DeleteFunc(r.suspects, func(s *suspicion) bool {
		s.calls = slices.DeleteFunc(s.calls, func(c *call) bool { return r.calls[idKey(c.id)] != c })
		if waited := time.Since(s.since); waited < shortWait || len(s.calls) > 1 && waited < longWait {
			return len(s.calls) == 0
		}
		for _, c := range s.calls {
			go r.judgeReply(c, upstream.Message{Fault: s.cause})()
		}
		return true
	})
}
