package host

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"fmt"
	"slices"
	"strings"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
)

const (
	pendingFor  = day
	approvedFor = 15 * time.Minute
	maxHolds    = 64
)

// ApprovalState says where an approval stands.
type ApprovalState string

// The states.
const (
	Pending  ApprovalState = "pending"
	Approved ApprovalState = "approved"
	Denied   ApprovalState = "denied"
	Used     ApprovalState = "used"
	Expired  ApprovalState = "expired"
)

// Approval is a held call: one context, one tool and one exact set of arguments.
type Approval struct {
	ID        string           `json:"id"`
	State     ApprovalState    `json:"state"`
	Call      string           `json:"call"`
	Context   string           `json:"context"`
	Server    string           `json:"server"`
	Tool      string           `json:"tool"`
	Arguments clearance.Digest `json:"arguments"` // a stored payload
	Holds     []clearance.Hold `json:"holds"`
	Prompt    string           `json:"prompt"` // two lines for a person, safe to print
	Created   time.Time        `json:"created"`
	Expires   time.Time        `json:"expires"`
	// Nonce goes only to the client that is asked, and ties its answer to this asking.
	Nonce string `json:"nonce,omitzero"`
}

// StandingGrant is a grant that a person gave.
type StandingGrant struct {
	ID string `json:"id"`
	clearance.Grant
	Created time.Time `json:"created"`
}

var (
	approvals = cache.Table[Approval]{Name: "approval"}
	grants    = cache.Table[StandingGrant]{Name: "grant", Hot: true}
)

// Question is something to ask the person, through the agent's client.
type Question struct {
	ID, Nonce string
	Params    []byte // of elicitation/create
}

// Response is the person's answer to a Question. An empty Allow means that they could not be asked.
type Response struct {
	ID, Nonce string
	Allow     clearance.Answer
}

// Respond reads the result of elicitation/create as the answer to q.
func (q Question) Respond(result rawjson.Value) *Response {
	r := &Response{ID: q.ID, Nonce: q.Nonce}
	switch result.Get("action").Str() {
	case "accept":
		if r.Allow.UnmarshalText(result.Get("content").Get("allow").Text()) != nil {
			r.Allow = clearance.No
		}
	case "decline":
		r.Allow = clearance.No
	}
	return r
}

func newQuestion(id, nonce, message, help string, choices ...clearance.Answer) *Question {
	b := rawjson.AppendString([]byte(`{"message":`), message)
	b = append(b, `,"requestedSchema":{"type":"object","required":["allow"],"properties":{"allow":{"type":"string","title":"Allow?","description":`...)
	b = append(rawjson.AppendString(b, help), `,"enum":[`...)
	for _, choice := range choices {
		b = rawjson.AppendString(rawjson.AppendComma(b), choice)
	}
	return &Question{id, nonce, append(b, "]}}}}"...)}
}

func (a Approval) question() *Question {
	return newQuestion(a.ID, a.Nonce, a.Prompt,
		"once: this call. server: this server, in this conversation. always: this tool or site, from now on.",
		clearance.Once, clearance.ForServer, clearance.Always, clearance.No)
}

// notice is what the model is told. It does not say how to approve.
func (a Approval) notice() string {
	if a.State == Denied {
		return "Not run: the user declined this call. Do not repeat it; go on without it, or ask the user what they want."
	}
	return fmt.Sprintf("Held, not run: untrusted text may be behind this call and %s, so it needs the user's approval (%s). Tell the user, and repeat exactly this call once they say that it is approved.",
		framing.Explain(a.Holds), a.ID)
}

func (h *Host) secretID(parts ...string) string {
	mac := hmac.New(sha256.New, h.askKey)
	fmt.Fprintf(mac, "%q", parts)
	return hex.EncodeToString(mac.Sum(nil)[:10])
}

// approvalFor returns the approval of exactly this call. Its State is empty if there is none.
func (h *Host) approvalFor(tx *cache.Tx, context string, q proposal) Approval {
	id := "a_" + h.secretID(context, q.server, q.method, q.tool, clearance.Sum(rawjson.Canonical(q.arguments.Raw())).String())
	a, _ := approvals.Get(tx, id)
	a.ID = id
	return a.aged()
}

func (a Approval) aged() Approval {
	if (a.State == Pending || a.State == Approved) && time.Now().After(a.Expires) {
		a.State = Expired
	}
	return a
}

// open makes a the pending approval of a held call.
func (h *Host) open(tx *cache.Tx, a *Approval, s standing, q proposal, call string, holds []clearance.Hold) {
	holds = holds[:min(len(holds), maxHolds)]
	if a.State != Pending || !slices.Equal(a.Holds, holds) {
		a.Nonce, a.Created = rand.Text(), time.Now().UTC().Truncate(time.Second)
	}
	a.Call, a.Context, a.Server, a.Tool, a.Holds = call, s.Name, q.server, cmp.Or(q.tool, q.method), holds
	arguments := clearance.NewText(q.arguments.Raw())
	if w, err := h.store.Write(arguments); err == nil { // the prompt holds enough to decide on without it
		a.Arguments = arguments.Digest()
		tx.Index(w)
	}
	a.Prompt = prompt(*a, s.Taint, q.arguments)
	a.settle(tx, Pending)
}

func prompt(a Approval, taint *clearance.Cause, arguments rawjson.Value) string {
	why := framing.Explain(a.Holds)
	var origins []string
	for _, hold := range a.Holds {
		if hold.Rule == clearance.RuleURL && hold.Subject != "" {
			origins = append(origins, hold.Subject)
		}
	}
	if origins != nil {
		why += " (" + strings.Join(origins, ", ") + ")"
	}
	if taint != nil {
		why += "; this conversation is tainted because " + taint.String()
	}
	return fmt.Sprintf("quarantine: the agent wants to call %s/%s with %s\nHeld because %s.", a.Server, clearance.SafeName(a.Tool), preview(arguments), why)
}

// preview shortens each argument on its own, so that a long one cannot push another out of sight.
func preview(arguments rawjson.Value) string {
	const most = 24
	var shown []string
	each := max(60, 600/max(arguments.Len(), 1))
	for name, value := range arguments.Members() {
		if len(shown) == most {
			shown = append(shown, fmt.Sprintf("and %d more", arguments.Len()-most))
			break
		}
		line := framing.Line(name.Text(), 40) + "=" + framing.Line(value.Raw(), each)
		if strings.HasSuffix(line, "…") {
			line += fmt.Sprintf(" (%d bytes)", len(value.Raw()))
		}
		shown = append(shown, line)
	}
	if arguments.Exists() && arguments.Kind() != rawjson.Object {
		return framing.Line(arguments.Raw(), each)
	}
	return cmp.Or(strings.Join(shown, ", "), "no arguments")
}

func (a *Approval) settle(tx *cache.Tx, state ApprovalState) {
	life := approvedFor
	if a.State = state; state == Pending {
		life = pendingFor
	} else {
		a.Nonce = ""
	}
	a.Expires = time.Now().Add(life).UTC().Truncate(time.Second)
	approvals.PutFor(tx, a.ID, *a, life+time.Hour)
}

// takes reports whether r answers this asking of this call.
func (a Approval) takes(r Response) bool {
	return a.State == Pending && r.ID == a.ID && hmac.Equal([]byte(r.Nonce), []byte(a.Nonce))
}

// covers reports whether a person approved the call knowing of each of these holds.
func (a Approval) covers(holds []clearance.Hold) bool {
	return a.State == Approved && !slices.ContainsFunc(holds[:min(len(holds), maxHolds)], func(h clearance.Hold) bool { return !slices.Contains(a.Holds, h) })
}

func (a *Approval) answer(tx *cache.Tx, answer clearance.Answer) {
	logEvent(tx, a.Context, a.Server, clearance.Event{Kind: clearance.Answered, Subject: a.ID, Detail: string(answer)})
	if !answer.Yes() {
		a.settle(tx, Denied)
		return
	}
	for _, hold := range a.Holds {
		if g, ok := answer.Grant(a.Context, a.Server, a.Tool, hold); ok {
			grants.Put(tx, g.ID(), StandingGrant{g.ID(), g, time.Now().UTC().Truncate(time.Second)})
		}
	}
	a.settle(tx, Approved)
}

// Approvals returns the calls that wait for a person, oldest first.
func (h *Host) Approvals(context.Context) ([]Approval, error) {
	all, err := approvals.All(h.store)
	all = slices.DeleteFunc(all, func(a Approval) bool { return a.aged().State != Pending })
	for i := range all {
		all[i].Nonce = ""
	}
	slices.SortFunc(all, func(a, b Approval) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Call, b.Call)) })
	return all, err
}

// Approval returns one approval, in any state.
func (h *Host) Approval(_ context.Context, id string) (Approval, error) {
	a, found, err := approvals.Load(h.store, id[:min(len(id), 64)])
	if a.Nonce = ""; err == nil && !found {
		err = invalid("there is no such approval; it may have expired")
	}
	return a.aged(), err
}

// Decision is a person's answer to a held call.
type Decision struct {
	ID     string
	Answer clearance.Answer
}

// Decide answers a held call, which then passes when the agent repeats it. Only
// a person may be behind it: never connect it to anything that a model can call.
func (h *Host) Decide(_ context.Context, d Decision) error {
	if err := d.Answer.UnmarshalText([]byte(d.Answer)); err != nil {
		return invalidError{err}
	}
	return h.store.Update(func(tx *cache.Tx) error {
		a, _ := approvals.Get(tx, d.ID[:min(len(d.ID), 64)])
		if a.aged().State != Pending {
			return invalid(`no call waits under that id; "quarantine approvals" lists those that do`)
		}
		a.answer(tx, d.Answer)
		return nil
	})
}

// Grants returns the standing grants.
func (h *Host) Grants(context.Context) ([]StandingGrant, error) { return grants.All(h.store) }

// Withdraw ends a standing grant.
func (h *Host) Withdraw(_ context.Context, id string) error {
	return h.store.Update(func(tx *cache.Tx) error {
		g, found := grants.Get(tx, id[:min(len(id), 64)])
		if !found {
			return invalid(`there is no such grant; "quarantine approvals grants" lists them`)
		}
		grants.Delete(tx, id)
		logEvent(tx, "", g.Server, clearance.Event{Kind: clearance.Withdrawn, Subject: id})
		return nil
	})
}
