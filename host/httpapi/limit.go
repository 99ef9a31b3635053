package httpapi

import (
	"context"
	"net/http"
	"strings"
	"time"

	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/wire"
)

const (
	// maxAnswer is the largest body that is read in case a call in progress is waiting for it.
	maxAnswer = 256 << 10
	// refusalPause slows a client that ignores Retry-After, whose loop would otherwise take the others' CPU.
	refusalPause = 250 * time.Millisecond
)

var (
	oneWorking = load{working: 1}
	oneWaiting = load{waiting: 1}
)

type shareKey struct{}

func shareOf(r *http.Request) *share { return r.Context().Value(shareKey{}).(*share) }

// withinLimits runs h if r's principal has room for r, and the service is not stopping. It decides by r's headers;
// [server.recount] corrects that for the few requests whose body says otherwise.
func (s *server) withinLimits(h handler) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if isProbe(r) {
			return h(w, r)
		}
		held := &share{payer: payerOf(credentialOf(r))}
		var limits clearance.Limits
		if policy, err := s.policy(); err == nil { // if there is none, h says so
			limits = policy.Limits
		}
		held.limit = limits.Of(held.payer.name)
		defer s.ledger.release(held)
		if err := s.enter(r, held); err != nil {
			s.slowDown(r, held)
			return err
		}
		return h(w, r.WithContext(context.WithValue(r.Context(), shareKey{}, held)))
	}
}

func (s *server) enter(r *http.Request, held *share) error {
	if onlyWaits(r) {
		return s.take(r, held, oneWaiting, 1)
	}
	err := s.take(r, held, oneWorking, 1)
	if err != nil && mayEndACall(r) { // or calls that wait for their client would keep its answers out
		if s.ledger.change(held, oneWaiting, 1) == nil {
			return nil
		}
	}
	return err
}

// take has held hold want. A service that is stopping starts nothing, but lets an approver answer.
func (s *server) take(r *http.Request, held *share, want load, requests int) error {
	answers := held.payer.role == clearance.Approver && r.Method == http.MethodPost
	refuses := func() bool { return s.stopping.Err() != nil && !answers }
	if refuses() {
		return errStopping
	}
	if err := s.ledger.change(held, want, requests); err != nil {
		return err
	}
	if refuses() { // the drain may have begun without seeing this one
		s.ledger.release(held)
		return errStopping
	}
	return nil
}

func (s *server) slowDown(r *http.Request, held *share) {
	if s.ledger.keepsAsking(held.payer) {
		select {
		case <-time.After(refusalPause):
		case <-r.Context().Done():
		case <-s.stopping.Done():
		}
	}
}

func isMCP(r *http.Request) bool { return strings.HasPrefix(r.URL.Path, "/mcp/") }

// onlyWaits reports whether r's headers say that it waits for news.
func onlyWaits(r *http.Request) bool {
	if isMCP(r) {
		listens := r.Method == http.MethodPost && r.Header.Get(mcp.HeaderMethod) == wire.Listen
		return r.Method == http.MethodGet || listens && isSmall(r)
	}
	return r.Method == http.MethodGet && strings.HasPrefix(r.URL.Path, "/v1/approvals") && r.URL.Query().Has("wait")
}

// mayEndACall reports whether r could be a client's answer to a server, a cancellation or the end of a session.
func mayEndACall(r *http.Request) bool {
	return isMCP(r) && r.Method != http.MethodGet && r.Header.Get(mcp.HeaderSessionID) != "" && isSmall(r)
}

func isSmall(r *http.Request) bool { return 0 <= r.ContentLength && r.ContentLength <= maxAnswer }

// recount has r hold what its body asks for, where that may not be the one call that it was taken for.
func (s *server) recount(r *http.Request, body rawjson.Value) error {
	held := shareOf(r)
	if !isMCP(r) || held.load == oneWorking && body.Kind() != rawjson.Array {
		return nil
	}
	messages, err := readMessages(body)
	if err != nil {
		return err
	}
	var want load
	for _, m := range messages {
		switch {
		case m.Kind() != jsonrpc.Request:
		case m.Method.Str == wire.Listen:
			want.waiting++
		default:
			want.working++
		}
	}
	if want == (load{}) {
		err = s.ledger.change(held, held.load, len(messages)-1)
	} else {
		err = s.take(r, held, want, len(messages)-1)
	}
	if err != nil {
		s.slowDown(r, held)
	}
	return err
}
