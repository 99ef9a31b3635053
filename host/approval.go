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
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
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
func (h *Host) approvalFor(tx *cache.Tx, context string, q proposal) Approval {
	id := "a_" + h.secretID(context, q.server, q.method, q.tool, clearance.Sum(rawjson.Canonical(q.arguments.Raw())).String())
	a, _ := approvals.Get(tx, approvalKey(id))
	a.ID = cmp.Or(a.ID, id)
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
	a.ID = (approvalKey(a.ID) + h.secretID(approvalKey(a.ID), fmt.Sprint(holds)))[:approvalIDLength]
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

func (a *Approval) settle(tx *cache.Tx, state ApprovalState) {
	life := approvedFor
	a.State = state
	if state == Pending {
		life = pendingFor
	} else {
		a.Nonce = ""
	}
	a.Expires = time.Now().Add(life).UTC().Truncate(time.Second)
	approvals.PutFor(tx, approvalKey(a.ID), *a, life+time.Hour)
}

// takes reports whether r answers this asking of this call.
func (a Approval) takes(r Response) bool {
	return a.State == Pending && r.ID == a.ID && hmac.Equal([]byte(r.Nonce), []byte(a.Nonce))
}

// covers reports whether a person approved the call knowing of each of these holds.
func (a Approval) covers(holds []clearance.Hold) bool {
	return a.State == Approved && !slices.ContainsFunc(holds, func(h clearance.Hold) bool { return !slices.Contains(a.Holds, h) })
}

func (a *Approval) answer(tx *cache.Tx, answer clearance.Answer) {
	logEvent(tx, a.Context, a.Server, clearance.Event{Kind: clearance.Answered, Subject: a.ID, Detail: string(answer)})
	if !answer.Yes() {
		a.settle(tx, Denied)
		return
	}
	for _, hold := range a.Holds {
		if g, ok := answer.Grant(a.Context, a.Server, a.Tool, hold); ok {
			give(tx, g)
		}
	}
	a.settle(tx, Approved)
}

// current returns a as it stands now: a grant given since it was held may have answered it.
func (a Approval) current(tx *cache.Tx) Approval {
	a = a.aged()
	a.Nonce = ""
	stands := func(h clearance.Hold) bool { return !h.Waived(a.Context, a.Server, a.Tool, granted(tx)) }
	if a.State == Pending && !slices.ContainsFunc(a.Holds, stands) {
		a.State = Approved
	}
	return a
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
	all = slices.DeleteFunc(all, func(a Approval) bool { return a.State != Pending })
	slices.SortFunc(all, func(a, b Approval) int { return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.Call, b.Call)) })
	return all, err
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
	return a, err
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
		a, _ := approvals.Get(tx, approvalKey(d.ID))
		if a.ID != d.ID || a.aged().State != Pending {
			return invalid(`no call waits under that id; "quarantine approvals" lists those that do`)
		}
		a.answer(tx, d.Answer)
		return nil
	})
}
