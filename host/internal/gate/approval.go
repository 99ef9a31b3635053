package gate

import (
	"crypto/hmac"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/state"
)

const (
	pendingFor  = state.Day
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
	Prompt    string           `json:"prompt"` // some lines for a person, safe to print
	Created   time.Time        `json:"created"`
	Expires   time.Time        `json:"expires"`
	// Nonce goes only to the client that is asked, and ties its answer to this asking.
	Nonce string `json:"nonce,omitzero"`
	// Wording is the payload that holds Prompt, which quotes the arguments and so must expire with them.
	Wording clearance.Digest `json:"wording,omitzero"`
	// Destinations is the payload that holds those of Holds and Granted, for the same reason.
	Destinations clearance.Digest `json:"destinations,omitzero"`
	// Granted is the holds that its answer gave a standing grant for. Only that grant lifts them.
	Granted []clearance.Hold `json:"granted,omitempty"`
	Reset   uint64           `json:"reset,omitzero"` // its context's, when it was held
	// FirstCall began this hold. Call is the latest repeat.
	FirstCall string             `json:"first_call,omitzero"`
	Answer    clearance.Answer   `json:"answer,omitzero"`
	By        clearance.Answerer `json:"by,omitzero"`
}

// Account returns the account whose call it is.
func (a Approval) Account() clearance.Account { return clearance.AccountOf(a.Context) }

// repeated reports whether a still waits, and its latest call only repeated an earlier one.
func (a Approval) repeated() bool { return a.State == Pending && a.FirstCall != a.Call }

var approvals = cache.Table[Approval]{Name: "approval"}

// An approval's id is its key, which stands for the call, and then a part that each new hold changes.
// So an answer to what a person saw never covers a reason added since, or the same call made again.
const approvalKeyLength, approvalIDLength = 18, 26

func approvalKey(id string) string { return id[:min(len(id), approvalKeyLength)] }

// aged returns a as expired if its time is over, or the conversation that it was held in.
func (a Approval) aged(r cache.Reader) Approval {
	if (a.State == Pending || a.State == Approved) && (time.Now().After(a.Expires) || a.outlived(r)) {
		a.State = Expired
	}
	return a
}

// outlived reports whether a's context has been reset since it was held.
func (a Approval) outlived(r cache.Reader) bool {
	context, _ := state.Contexts.Get(r, a.Context)
	return context.Reset != a.Reset
}

func endedByReset(tx *cache.Tx, id string) bool {
	a, found := getApproval(tx, approvalKey(id))
	return found && a.outlived(tx)
}

func (a *Approval) settle(tx *cache.Tx, to ApprovalState) {
	a.State = to
	if to != Pending {
		a.Nonce = ""
	} else {
		a.Answer, a.By = "", clearance.Answerer{}
	}
	life := approvedFor
	if to == Pending || to == Denied {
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
	a.Expires = time.Now().Add(life).UTC()
	if life >= time.Minute { // a shorter one would lose too much
		a.Expires = a.Expires.Truncate(time.Second)
	}
	approvals.PutFor(tx, approvalKey(a.ID), a.stripped(tx), life+time.Hour) // so that a poll still learns how it ended
	a.index(tx)
	if !a.repeated() {
		notify(tx, a.Account())
	}
}

// takes reports whether r answers this asking of this call.
func (a Approval) takes(r Response) bool {
	return a.State == Pending && r.ID == a.ID && hmac.Equal([]byte(r.Nonce), []byte(a.Nonce))
}

// declined reports whether a person's no still stands.
func (a Approval) declined() bool { return a.State == Denied && time.Now().Before(a.Expires) }

// DeclinedReason tells the model of a person's no.
func (a Approval) DeclinedReason() words.Phrase {
	return words.Of("the user declined this call (%s). Do not repeat it; go on without it, "+
		"or ask the user what they want", words.Name(a.ID))
}

// openTo reports whether a person may still give this answer.
func (a Approval) openTo(answer clearance.Answer) bool {
	if answer.Yes() {
		return a.State == Pending || a.declined()
	}
	return a.State == Pending || a.State == Approved
}

// covers reports whether a person lifted each of these holds from this one call.
func (a Approval) covers(holds []clearance.Hold) bool {
	if !slices.ContainsFunc(a.Holds, func(h clearance.Hold) bool { return h.To != "" }) { // the first release held it
		holds = clearance.Reasons(holds)
	}
	restsOnGrant := func(h clearance.Hold) bool { return slices.Contains(a.Granted, h) }
	return a.State == Approved && containsAll(a.Holds, holds) && !slices.ContainsFunc(holds, restsOnGrant)
}

func (a *Approval) answer(tx *cache.Tx, answer clearance.Answer, by clearance.Answerer) {
	a.logAnswer(tx, answer, by)
	a.Granted, a.Answer, a.By = nil, answer, by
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
func (a Approval) current(r cache.Reader) Approval {
	a = a.aged(r)
	a.Nonce = ""
	stands := a.stands(r)
	switch {
	case a.State == Pending && !slices.ContainsFunc(a.Holds, stands):
		a.State = Approved
	case a.State == Approved && slices.ContainsFunc(a.Granted, stands):
		a.State = Expired
	}
	return a
}

// stands returns the test of whether no standing grant lifts one of a's holds.
func (a Approval) stands(r cache.Reader) func(clearance.Hold) bool {
	return func(h clearance.Hold) bool { return !h.Waived(a.Context, a.Server, a.Tool, granted(r)) }
}

// closeAfterRun records the yes that a held call ran under, and leaves nothing of its approval open.
// It returns the approval, unless the person had answered it elsewhere.
func closeAfterRun(tx *cache.Tx, c clearance.Context, id string) (answered Approval) {
	a, found := getApproval(tx, approvalKey(id))
	if !found {
		return answered
	}
	if a.ID == id && a.current(tx).State != Approved {
		a.answer(tx, clearance.Once, inClient)
		noteYes(tx, c, a)
		answered = a
	}
	a.settle(tx, Used)
	tx.Durable()
	return answered
}
