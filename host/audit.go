package host

import (
	"bytes"
	"cmp"
	"context"
	"errors"
	"math"
	"strings"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
)

// The verdict of a call that has no result.
const (
	VerdictHeld    = "held"
	VerdictRefused = "refused"
	VerdictSent    = "sent" // it is still running, or its result was lost
)

// CallSummary is one line of the log.
type CallSummary struct {
	Call    string          `json:"call"`
	Verdict string          `json:"verdict"`
	Taint   clearance.Taint `json:"taint"`
	Context string          `json:"context"`
	Source  string          `json:"source"`
	Method  string          `json:"method"`
	Reason  string          `json:"reason,omitzero"`
	Size    int             `json:"size"`
	Time    time.Time       `json:"time"`
	Seq     uint64          `json:"seq"`
}

func summarize(r clearance.Record) CallSummary {
	s := CallSummary{Call: r.Call, Taint: clearance.Unknown, Context: r.Context, Source: r.Source(), Method: r.Method, Time: r.Time, Seq: r.Seq}
	switch {
	case r.Result != nil:
		s.Verdict, s.Taint, s.Size, s.Reason = string(r.Result.Verdict), r.Result.Taint, r.Result.Size, cmp.Or(r.Result.Problem, string(r.Result.Reason))
	case r.Request.Allowed:
		s.Verdict = VerdictSent
	case r.Request.Refusal != "":
		s.Verdict, s.Reason = VerdictRefused, r.Request.Refusal
	default:
		var rules []string
		for _, hold := range r.Request.Holds {
			rules = clearance.Union(rules, string(hold.Rule))
		}
		s.Verdict, s.Reason = VerdictHeld, strings.Join(rules, ", ")
	}
	return s
}

// CallQuery selects calls. Its zero value selects all but the protocol's own business, oldest first.
type CallQuery struct {
	Context, Server, Verdict string
	Since, Until             time.Time
	All                      bool   // listings, handshakes and notifications too
	Newest                   bool   // newest first
	From                     uint64 // the record to start at
	Limit                    int
	Follow                   bool // go on with new calls until ctx ends
}

func (q CallQuery) matches(r clearance.Record) bool {
	routine := wire.Housekeeping(r.Method) || !wire.IsRequest(r.Method) || r.Method == "roots/list" || r.Method == "unknown"
	if r.Result != nil && r.Result.Exposure != "" && r.Result.Exposure != clearance.Trusted && wire.IsRequest(r.Method) {
		routine = false // a resource list that tainted its context
	}
	return (q.All || !routine) && (q.Context == "" || r.Context == q.Context) && (q.Server == "" || r.Server == q.Server) &&
		q.spans(r.Time) && (q.Verdict == "" || summarize(r).Verdict == q.Verdict)
}

func (q CallQuery) spans(t time.Time) bool {
	return !t.Before(q.Since) && (q.Until.IsZero() || t.Before(q.Until))
}

// needles returns bytes that every matching record holds, which saves decoding the others.
func (q CallQuery) needles() [][]byte {
	needles := [][]byte{[]byte(`"call":`)}
	for name, value := range map[string]string{"context": q.Context, "server": q.Server} {
		if value != "" {
			needles = append(needles, rawjson.AppendString([]byte(`"`+name+`":`), value))
		}
	}
	switch q.Verdict {
	case "":
	case VerdictHeld, VerdictRefused:
		needles = append(needles, []byte(`"allowed":false`))
	case VerdictSent:
		needles = append(needles, []byte(`"allowed":true`))
	default:
		needles = append(needles, rawjson.AppendString([]byte(`"verdict":`), q.Verdict))
	}
	return needles
}

// timeOf reads a record's time without decoding the rest of it.
func timeOf(e cache.Entry) (t time.Time, ok bool) {
	_, rest, _ := bytes.Cut(e.Body, []byte(`"time":"`))
	text, _, _ := bytes.Cut(rest, []byte(`"`))
	err := t.UnmarshalText(text)
	return t, err == nil
}

// selector returns what tells whether an entry is the line of a call that q selects.
func (h *Host) selector(q CallQuery) func(cache.Entry) (CallSummary, bool, error) {
	q.Server = clearance.ServerName(q.Server)
	needles, timed := q.needles(), !q.Since.IsZero() || !q.Until.IsZero()
	return func(e cache.Entry) (none CallSummary, _ bool, _ error) {
		for _, needle := range needles {
			if !bytes.Contains(e.Body, needle) {
				return none, false, nil
			}
		}
		if timed {
			if t, ok := timeOf(e); ok && !q.spans(t) {
				return none, false, nil
			}
		}
		r, err := e.Record()
		if err != nil || r.Request == nil && r.Result == nil || !q.matches(r) {
			return none, false, err
		}
		// A call stands in the log once: at its result, if it has one.
		if _, result, err := h.store.CallRecords(r.Call); err != nil || result != 0 && result != r.Seq {
			return none, false, err
		}
		return summarize(r), true, nil
	}
}

// Calls yields one summary for each call that q selects.
func (h *Host) Calls(ctx context.Context, q CallQuery, yield func(CallSummary) error) error {
	if q.Newest && q.From == 0 {
		q.From = math.MaxUint64
	}
	selects, count := h.selector(q), 0
	for live := false; ; live = true {
		err := h.store.Entries(q.From, q.Newest, func(e cache.Entry) error {
			q.From = e.Seq + 1
			call, ok, err := selects(e)
			if !ok || live && call.Verdict == VerdictSent && q.Verdict != VerdictSent { // its result is about to come
				return cmp.Or(err, ctx.Err())
			}
			if err := yield(call); err != nil {
				return err
			}
			count++
			if count == q.Limit {
				q.Follow = false
				return cache.Stop
			}
			return nil
		})
		if err != nil || !q.Follow || q.Newest {
			return err
		}
		select {
		case <-ctx.Done():
			return nil
		case <-time.After(100 * time.Millisecond):
		}
	}
}

// LastRecord returns the number of the log's last record. It grows with every call and every decision.
func (h *Host) LastRecord() uint64 { return h.store.Last() }

// CallPage is the calls in one stretch of the log, newest first.
type CallPage struct {
	Calls   []CallSummary `json:"calls"`
	From    uint64        `json:"from"`             // the record that the search began at
	Next    uint64        `json:"next,omitzero"`    // where it goes on, unless it is over
	Reached time.Time     `json:"reached,omitzero"` // how far back it came
}

// clockSlack is how far the clock may have been set back, for a search that stops at a time.
const clockSlack = time.Hour

// Search looks back from q.From, or from the log's end, to just after the record
// numbered after. It stops at q.Limit calls or once it has used its time, so a
// filter that matches little costs no more in a long log than in a short one.
func (h *Host) Search(q CallQuery, after uint64, patience time.Duration) (CallPage, error) {
	page := CallPage{From: min(cmp.Or(q.From, math.MaxUint64), h.store.Last())}
	selects, start, seen := h.selector(q), time.Now(), 0
	err := h.store.Entries(page.From, true, func(e cache.Entry) error {
		if e.Seq <= after {
			return cache.Stop
		}
		full := q.Limit > 0 && len(page.Calls) == q.Limit
		seen++
		if full || seen%64 == 0 {
			t, ok := timeOf(e)
			if ok && t.Add(clockSlack).Before(q.Since) {
				return cache.Stop
			}
			if full || time.Since(start) > patience {
				page.Next, page.Reached = e.Seq, t
				return cache.Stop
			}
		}
		call, ok, err := selects(e)
		if ok {
			page.Calls = append(page.Calls, call)
		}
		return err
	})
	return page, err
}

// CallDetail is all that the log holds of one call.
type CallDetail struct {
	CallSummary
	Request *clearance.Record `json:"request,omitzero"`
	Result  *clearance.Record `json:"result,omitzero"`
	Payload string            `json:"payload,omitzero"` // "kept", "expired" or "damaged"
	Revoked bool              `json:"revoked,omitzero"`
	// Parents is the calls that it descends from, to a limited depth.
	Parents []CallDetail `json:"parents,omitempty"`
}

// Envelope returns the call's envelope.
func (d CallDetail) Envelope() clearance.Envelope { return cmp.Or(d.Result, d.Request).Envelope }

// ErrNoCall is the error for a call that is not in the log.
var ErrNoCall = invalid(`there is no such call; "quarantine log" lists them`)

// records returns a call's request and result. One of them may be nil.
func (h *Host) records(call string) (request, result *clearance.Record, err error) {
	first, last, err := h.store.CallRecords(call[:min(len(call), 64)])
	for seq, record := range map[uint64]**clearance.Record{first: &request, last: &result} {
		if seq != 0 && err == nil {
			*record = new(clearance.Record)
			**record, err = h.store.Record(seq)
		}
	}
	if err == nil && request == nil && result == nil || errors.Is(err, cache.ErrNoRecord) {
		err = ErrNoCall
	}
	return request, result, err
}

// Show returns a call with its lineage.
func (h *Host) Show(_ context.Context, call string) (CallDetail, error) { return h.show(call, new(64)) }

func (h *Host) show(call string, room *int) (d CallDetail, err error) {
	if d.Request, d.Result, err = h.records(call); err != nil {
		return d, err
	}
	d.CallSummary = summarize(*cmp.Or(d.Result, d.Request))
	if d.Revoked, err = h.revoked(call); err != nil {
		return d, err
	}
	if d.Result != nil && d.Result.Result.Size > 0 {
		switch _, err := h.store.Payload(d.Result.Result.Payload); {
		case err == nil:
			d.Payload = "kept"
		case errors.Is(err, cache.ErrExpired):
			d.Payload = "expired"
		default:
			d.Payload = "damaged"
		}
	}
	envelope := d.Envelope()
	for _, parent := range clearance.Union(envelope.Parents, strings.Fields(envelope.Retry)...) {
		*room--
		if *room < 0 {
			break
		}
		if p, err := h.show(parent, room); err == nil {
			d.Parents = append(d.Parents, p)
		} else if !errors.Is(err, ErrNoCall) {
			return d, err
		}
	}
	return d, nil
}

// Payload returns stored bytes by their digest: a raw message, or a held call's
// arguments. They are untrusted, and for a person's eyes only.
func (h *Host) Payload(_ context.Context, digest clearance.Digest) ([]byte, error) {
	payload, err := h.store.Payload(digest)
	return payload.Bytes(), err
}

// Archive moves the log's old segments into compressed files, and returns how many records it moved.
func (h *Host) Archive(_ context.Context, before time.Time) (int, error) {
	return h.store.Archive(before)
}
