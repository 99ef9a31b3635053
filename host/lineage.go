package host

import (
	"cmp"
	"strings"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/wire"
)

// Lineage is what a call passes on to its result, and to each retry or later poll of it (R7).
type Lineage struct {
	Envelope clearance.Envelope `json:"envelope"`
	Case     int                `json:"case,omitzero"`  // which of the tool's contracts applies
	Taint    clearance.Taint    `json:"taint,omitzero"` // of the handles that went into it
	Private  []string           `json:"private,omitempty"`
	// Approved is the holds that a person lifted from this call alone. They are lifted
	// from its retries too, while the context's Reset is still this one.
	Approved []clearance.Hold `json:"approved,omitempty"`
	Reset    uint64           `json:"reset,omitzero"`
	SpentBy  string           `json:"spent_by,omitzero"` // the operation that took it up
}

// openTo reports whether an operation may take l up. Only one may, though it may try several times.
func (l Lineage) openTo(operation string) bool { return l.SpentBy == "" || l.SpentBy == operation }

// spend keeps any other operation from taking up the lineage at key.
func (l Lineage) spend(tx *cache.Tx, key, operation string) {
	if operation == "" {
		lineages.Delete(tx, key)
		return
	}
	l.SpentBy = operation
	lineages.PutFor(tx, key, l, 5*time.Minute)
}

var lineages = cache.Table[Lineage]{Name: "lineage"}

// A retry is a request that goes on with a call whose server asked for more.
type retry struct {
	Lineage
	key string
}

// follow gives p the lineage of the call that q goes on from. If q is that same call again, it returns the retry.
func follow(tx *cache.Tx, context clearance.Context, q proposal, p *passage) *retry {
	if q.follows == "" {
		return nil
	}
	key := lineageKey(context.Name, p.Envelope, q.follows)
	earlier, found := lineages.Get(tx, key)
	if !found || !earlier.openTo(q.operation.Key) {
		return nil
	}
	p.Envelope.Retry = cmp.Or(earlier.Envelope.Retry, earlier.Envelope.Call)
	p.Envelope.Tool, p.Envelope.Unlisted = earlier.Envelope.Tool, earlier.Envelope.Unlisted
	p.Envelope.Parents = clearance.Union(p.Envelope.Parents, earlier.Envelope.Parents...)
	p.Case, p.Taint, p.Private = earlier.Case, earlier.Taint, earlier.Private
	if !strings.HasPrefix(q.follows, followState) && q.method != wire.UpdateTask { // it only asks after a task
		return nil
	}
	if earlier.Reset != context.Reset {
		earlier.Approved = nil
	}
	return &retry{earlier, key}
}

// Prefixes of what a later request presents to go on from a call.
const (
	followState = "state "
	followTask  = "task "
	followCall  = "call "
)

func lineageKey(context string, e clearance.Envelope, follows string) string {
	key := context + "\x00" + e.Server + "\x00" + follows
	if strings.HasPrefix(follows, followState) { // a retry is the same request
		key += "\x00" + e.Method + "\x00" + e.Tool + "\x00" + e.Arguments.String()
	}
	return clearance.Sum([]byte(key)).String()
}
