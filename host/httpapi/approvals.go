package httpapi

import (
	"context"
	"errors"
	"net/http"
	"slices"
	"strconv"
	"strings"
	"time"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
)

const maxWaitSeconds = 60

// approvalState is all that an agent is told: the rest of an approval can quote withheld text.
type approvalState struct {
	ID    string             `json:"id"`
	State host.ApprovalState `json:"state"`
}

type approvalList struct {
	Approvals []host.Card `json:"approvals"`
	Cursor    string      `json:"cursor"`
}

// get makes a handler of f, which returns the parts of a JSON reply. The query may have only these parameters.
func (s *server) get(f func(*http.Request) ([][]byte, error), known ...string) handler {
	return func(w http.ResponseWriter, r *http.Request) error {
		if err := checkQuery(r, known...); err != nil {
			return err
		}
		reply, err := f(r)
		if err == nil {
			s.respond(w, http.StatusOK, jsonType, reply...)
		}
		return err
	}
}

func checkQuery(r *http.Request, known ...string) error {
	for name, values := range r.URL.Query() {
		if !slices.Contains(known, name) || len(values) > 1 {
			return badRequest("the parameter %q is unknown or repeated; this route takes %s",
				clearance.SafeName(name), strings.Join(known, ", "))
		}
	}
	return nil
}

func (s *server) listApprovals(r *http.Request) ([][]byte, error) {
	wait, err := waitOf(r)
	if err != nil {
		return nil, err
	}
	q := host.InboxQuery{Credential: credentialOf(r), After: r.URL.Query().Get("after"), Wait: wait}
	inbox, err := await(s, r, wait, (*host.Host).Inbox, q)
	if err != nil {
		return nil, err
	}
	list := approvalList{Approvals: make([]host.Card, len(inbox.Approvals)), Cursor: inbox.Cursor}
	for i, a := range inbox.Approvals {
		if list.Approvals[i], err = ask(r.Context(), s.guard, (*host.Host).Card, a); err != nil {
			return nil, err
		}
	}
	return encoded(list, nil)
}

func (s *server) approval(r *http.Request) ([][]byte, error) {
	wait, err := waitOf(r)
	if err != nil {
		return nil, err
	}
	q := host.ApprovalQuery{Credential: credentialOf(r), ID: r.PathValue("id"), Wait: wait}
	a, err := await(s, r, wait, (*host.Host).Await, q)
	if err != nil {
		return nil, approvalError(err)
	}
	if q.Credential.Role != clearance.Approver {
		return encoded(approvalState{a.ID, a.State}, nil)
	}
	return encoded(ask(r.Context(), s.guard, (*host.Host).Card, a))
}

func (s *server) answer(m *members) ([][]byte, error) {
	m.require("allow")
	decision := host.Decision{ID: m.PathValue("id"), Answer: clearance.Answer(m.str("allow"))}
	state, err := call(s, m, (*host.Host).Answer,
		host.ApproverDecision{Credential: credentialOf(m.Request), Decision: decision})
	return encoded(approvalState{decision.ID, state}, approvalError(err))
}

func approvalError(err error) error {
	switch {
	case errors.Is(err, host.ErrNoApproval):
		return refusal(http.StatusNotFound, "%v", err)
	case errors.Is(err, host.ErrNotPending):
		return refusal(http.StatusConflict, "%v", err)
	}
	return err
}

func waitOf(r *http.Request) (time.Duration, error) {
	query := r.URL.Query()
	if !query.Has("wait") {
		return 0, nil
	}
	seconds, err := strconv.ParseFloat(query.Get("wait"), 64)
	if inRange := seconds >= 0 && seconds <= maxWaitSeconds; err != nil || !inRange {
		return 0, badRequest("wait must be a number of seconds from 0 to %d; to wait longer, ask again", maxWaitSeconds)
	}
	return time.Duration(seconds * float64(time.Second)), nil
}

// await is [ask] for a method that may wait. A token that ends in the meantime learns nothing.
func await[In, Out any](
	s *server, r *http.Request, wait time.Duration, method func(*host.Host, context.Context, In) (Out, error), in In,
) (none Out, _ error) {
	if wait == 0 {
		return ask(r.Context(), s.guard, method, in)
	}
	ctx, cancel := s.whileValid(r)
	defer cancel()
	out, err := ask(ctx, s.guard, method, in)
	if err := s.recheck(r); err != nil {
		return none, err
	}
	if ctx.Err() != nil {
		return none, errStopping
	}
	return out, err
}
