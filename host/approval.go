package host

import (
	"cmp"
	"context"
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

const (
	pendingFor  = day
	approvedFor = 15 * time.Minute
	declinedFor = 15 * time.Minute // from when the agent is first told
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
	// Wording is the payload that holds Prompt, which quotes the arguments and so must expire with them.
	Wording clearance.Digest `json:"wording,omitzero"`
	// Granted is the holds that its answer gave a standing grant for. Only that grant lifts them.
	Granted []clearance.Hold `json:"granted,omitempty"`
	Reset   uint64           `json:"reset,omitzero"` // its context's, when it was held
}

var approvals = cache.Table[Approval]{Name: "approval"}

// An approval's id is its key, which stands for the call, and then a digest of
// its holds. So an answer to what a person saw never covers a reason added since.
const approvalKeyLength, approvalIDLength = 18, 22

func approvalKey(id string) string { return id[:min(len(id), approvalKeyLength)] }

func (h *Host) secretID(parts ...string) string {
	mac := hmac.New(sha256.New, h.askKey)
	fmt.Fprintf(mac, "%q", parts)
	return hex.EncodeToString(mac.Sum(nil)[:10])
}

// approvalFor returns the approval of exactly this call. Its State is empty if there is none.
func (h *Host) approvalFor(tx *cache.Tx, context clearance.Context, q proposal) Approval {
	arguments := clearance.Sum(rawjson.Canonical(q.arguments.Raw()))
	parts := []string{context.Name, q.server, q.method, q.tool, arguments.String()}
	if context.Reset != 0 {
		parts = append(parts, fmt.Sprint(context.Reset))
	}
	id := "a_" + h.secretID(parts...)
	a, _ := approvals.Get(tx, approvalKey(id))
	a.ID = cmp.Or(a.ID, id)
	return a.aged(tx)
}

// aged returns a as expired if its time is over, or the conversation that it was held in.
func (a Approval) aged(tx *cache.Tx) Approval {
	if (a.State == Pending || a.State == Approved) && (time.Now().After(a.Expires) || a.outlived(tx)) {
		a.State = Expired
	}
	return a
}

// outlived reports whether a's context has been reset since it was held.
func (a Approval) outlived(tx *cache.Tx) bool {
	context, _ := contexts.Get(tx, a.Context)
	return context.Reset != a.Reset
}

func endedByReset(tx *cache.Tx, id string) bool {
	a, found := approvals.Get(tx, approvalKey(id))
	return found && a.outlived(tx)
}

// hold makes a the pending approval of the call.
func (g *gating) hold(tx *cache.Tx, a *Approval, holds []clearance.Hold) (err error) {
	h, q := g.host, g.proposal
	a.ID = (approvalKey(a.ID) + h.secretID(approvalKey(a.ID), fmt.Sprint(holds)))[:approvalIDLength]
	if a.State != Pending || !slices.Equal(a.Holds, holds) {
		a.Nonce, a.Created = rand.Text(), time.Now().UTC().Truncate(time.Second)
	}
	a.Call, a.Context, a.Reset = g.Envelope.Call, g.standing.Name, g.standing.Reset
	a.Server, a.Tool = q.server, g.action.Tool
	a.Holds, a.Granted = holds, nil
	a.Prompt = prompt(*a, g.Envelope.Unlisted, g.standing.Taint, q.arguments)
	if a.Arguments, err = h.keepPayload(tx, q.arguments.Raw()); err != nil {
		return err
	}
	if a.Wording, err = h.keepPayload(tx, []byte(a.Prompt)); err != nil {
		return err
	}
	a.settle(tx, Pending)
	return nil
}

func (h *Host) keepPayload(tx *cache.Tx, data []byte) (clearance.Digest, error) {
	text := clearance.NewText(data)
	written, err := h.store.Write(text)
	if err != nil {
		return clearance.Digest{}, err
	}
	tx.Index(written)
	return text.Digest(), nil
}

func (a *Approval) settle(tx *cache.Tx, state ApprovalState) {
	a.State = state
	if state != Pending {
		a.Nonce = ""
	}
	life := approvedFor
	if state == Pending || state == Denied {
		life = pendingFor
	}
	a.store(tx, life)
}

// endWithin shortens a's life, if more than this is left of it.
func (a *Approval) endWithin(tx *cache.Tx, life time.Duration) {
	if time.Until(a.Expires) > life {
		a.store(tx, life)
	}
}

func (a *Approval) store(tx *cache.Tx, life time.Duration) {
	a.Expires = time.Now().Add(life).UTC().Truncate(time.Second)
	stored := *a
	stored.Prompt = ""
	approvals.PutFor(tx, approvalKey(a.ID), stored, life+time.Hour) // so that a poll still learns how it ended
}

// takes reports whether r answers this asking of this call.
func (a Approval) takes(r Response) bool {
	return a.State == Pending && r.ID == a.ID && hmac.Equal([]byte(r.Nonce), []byte(a.Nonce))
}

// openTo reports whether a person may still give this answer.
func (a Approval) openTo(answer clearance.Answer) bool {
	if answer.Yes() {
		return a.State == Pending || a.declined()
	}
	return a.State == Pending || a.State == Approved
}

// declined reports whether a person's no still stands.
func (a Approval) declined() bool { return a.State == Denied && time.Now().Before(a.Expires) }

// covers reports whether a person lifted each of these holds from this one call.
func (a Approval) covers(holds []clearance.Hold) bool {
	restsOnGrant := func(h clearance.Hold) bool { return slices.Contains(a.Granted, h) }
	return a.State == Approved && containsAll(a.Holds, holds) && !slices.ContainsFunc(holds, restsOnGrant)
}

func (a *Approval) answer(tx *cache.Tx, answer clearance.Answer) {
	logEvent(tx, a.Context, a.Server, clearance.Event{Kind: clearance.Answered, Subject: a.ID, Detail: string(answer)})
	a.Granted = nil
	if !answer.Yes() {
		a.settle(tx, Denied)
		return
	}
	for _, hold := range a.Holds {
		if g, ok := answer.Grant(a.Context, a.Server, a.Tool, hold); ok {
			give(tx, g)
			a.Granted = append(a.Granted, hold)
		}
	}
	a.settle(tx, Approved)
}

// current returns a as it stands now. A grant given since it was held may have
// answered it, and one that has been withdrawn takes its answer with it.
func (a Approval) current(tx *cache.Tx) Approval {
	a = a.aged(tx)
	a.Nonce = ""
	stands := func(h clearance.Hold) bool { return !h.Waived(a.Context, a.Server, a.Tool, granted(tx)) }
	switch {
	case a.State == Pending && !slices.ContainsFunc(a.Holds, stands):
		a.State = Approved
	case a.State == Approved && slices.ContainsFunc(a.Granted, stands):
		a.State = Expired
	}
	return a
}

// withPrompt reads a's prompt back. A call that a person can no longer see does not wait for them.
func (h *Host) withPrompt(a Approval) (Approval, error) {
	if a.Prompt != "" {
		return a, nil
	}
	wording, err := h.store.Payload(a.Wording)
	if !errors.Is(err, cache.ErrExpired) && !errors.Is(err, cache.ErrDamaged) {
		a.Prompt = string(wording.Bytes())
		return a, err
	}
	a.Prompt = "quarantine: the arguments of this call to " + a.Server + " are no longer kept."
	if a.State == Pending {
		a.State = Expired
	}
	return a, nil
}

// Approvals returns the calls that wait for a person, oldest first.
func (h *Host) Approvals(context.Context) ([]Approval, error) {
	all, err := approvals.All(h.store)
	if err != nil {
		return nil, err
	}
	err = h.store.Update(func(tx *cache.Tx) error {
		for i := range all {
			all[i] = all[i].current(tx)
		}
		return nil
	})
	for i := 0; i < len(all) && err == nil; i++ {
		if all[i].State == Pending {
			all[i], err = h.withPrompt(all[i])
		}
	}
	if err != nil {
		return nil, err
	}
	all = slices.DeleteFunc(all, func(a Approval) bool { return a.State != Pending })
	slices.SortFunc(all, func(a, b Approval) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Call, b.Call)) })
	return all, nil
}

// Approval returns one approval, in any state.
func (h *Host) Approval(_ context.Context, id string) (a Approval, err error) {
	err = h.store.Update(func(tx *cache.Tx) error {
		stored, found := approvals.Get(tx, approvalKey(id))
		if !found || stored.ID != id {
			return invalid("there is no such approval; it may have expired, or the call is now held for other reasons")
		}
		a = stored.current(tx)
		return nil
	})
	if err == nil {
		a, err = h.withPrompt(a)
	}
	if err != nil {
		return Approval{}, err
	}
	return a, nil
}

// Decision is a person's answer to a held call.
type Decision struct {
	ID     string
	Answer clearance.Answer
}

// Decide answers a held call, or takes back a no or an unused yes. After a yes, the call passes when the agent repeats it.
// Only a person may be behind it: never connect it to anything that a model can call.
func (h *Host) Decide(ctx context.Context, d Decision) error {
	if err := d.Answer.UnmarshalText([]byte(d.Answer)); err != nil {
		return invalidError{err}
	}
	return h.command(ctx, func(tx *cache.Tx) error {
		a, _ := approvals.Get(tx, approvalKey(d.ID))
		if a.ID != d.ID || !a.aged(tx).openTo(d.Answer) || a.outlived(tx) {
			return invalid(`no call waits under that id; "quarantine approvals" lists those that do`)
		}
		if _, err := h.store.Payload(a.Arguments); d.Answer.Yes() && err != nil {
			return invalid("that call cannot be shown, because %v; have the agent repeat it", err)
		}
		a.answer(tx, d.Answer)
		return nil
	})
}
