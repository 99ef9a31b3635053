package host

import (
	"cmp"
	"strings"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Lineage is what a call passes on to its result, and to each retry or later poll of it (R7).
type Lineage struct {
	Envelope clearance.Envelope `json:"envelope"`
	Case     int                `json:"case,omitzero"`  // which of the tool's contracts applies
	Taint    clearance.Taint    `json:"taint,omitzero"` // of the handles that went into it
	Private  []string           `json:"private,omitempty"`
}

var lineages = cache.Table[Lineage]{Name: "lineage"}

// follow gives p the lineage of the call that q goes on from. It reports whether q is that same call, retried.
func follow(tx *cache.Tx, context string, q proposal, p *passage) bool {
	if q.follows == "" {
		return false
	}
	key := lineageKey(context, p.Envelope, q.follows)
	earlier, found := lineages.Get(tx, key)
	if !found {
		return false
	}
	p.Envelope.Retry = cmp.Or(earlier.Envelope.Retry, earlier.Envelope.Call)
	p.Envelope.Tool, p.Envelope.Parents = earlier.Envelope.Tool, clearance.Union(p.Envelope.Parents, earlier.Envelope.Parents...)
	p.Case, p.Taint, p.Private = earlier.Case, earlier.Taint, earlier.Private
	if !strings.HasPrefix(q.follows, followState) { // a task is polled many times, and each poll needs its lineage
		return false
	}
	lineages.Delete(tx, key)
	return true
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
