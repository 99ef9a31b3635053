package host

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// StandingGrant is a grant that a person gave.
type StandingGrant struct {
	ID string `json:"id"`
	clearance.Grant
	Created time.Time `json:"created"`
}

var grants = cache.Table[StandingGrant]{Name: "grant", Hot: true}

func granted(tx *cache.Tx) func(clearance.Grant) bool {
	return func(g clearance.Grant) bool { _, ok := grants.Get(tx, g.ID()); return ok }
}

// Grants returns the standing grants.
func (h *Host) Grants(context.Context) ([]StandingGrant, error) { return grants.All(h.store) }

// Withdraw ends a standing grant.
func (h *Host) Withdraw(ctx context.Context, id string) error {
	return h.command(ctx, func(tx *cache.Tx) error {
		g, found := grants.Get(tx, id[:min(len(id), 64)])
		if !found {
			return invalid(`there is no such grant; "quarantine approvals grants" lists them`)
		}
		g.withdraw(tx)
		return nil
	})
}

func (g StandingGrant) withdraw(tx *cache.Tx) {
	grants.Delete(tx, g.ID)
	tx.Durable()
	logEvent(tx, g.Context, g.Server, clearance.Event{Kind: clearance.Withdrawn, Subject: g.ID})
}

// Keepable returns the grants that would let through for good just what the
// person's "server" answers have let through so far: each tool and origin that was used.
func (h *Host) Keepable(ctx context.Context) (keep []clearance.Grant, err error) {
	all, err := grants.All(h.store)
	given, first := map[clearance.Grant]bool{}, time.Now()
	for _, g := range all {
		given[g.Grant] = true
		if g.Context != "" && g.Created.Before(first) {
			first = g.Created
		}
	}
	if err != nil {
		return nil, err
	}
	err = h.store.Entries(math.MaxUint64, true, func(e cache.Entry) error {
		r, err := e.Record()
		if err != nil || r.Time.Before(first) {
			return cmp.Or(err, cache.Stop)
		}
		if r.Request == nil || !r.Request.Allowed {
			return ctx.Err()
		}
		for _, hold := range r.Request.Waived {
			tool := cmp.Or(r.Tool, r.Method)
			used, _ := clearance.ForServer.Grant(r.Context, r.Server, tool, hold)
			if g, ok := clearance.Always.Grant(r.Context, r.Server, tool, hold); ok && given[used] && !given[g] {
				given[g], keep = true, append(keep, g)
			}
		}
		return nil
	})
	slices.Reverse(keep)
	return keep, err
}

// Keep gives standing grants that a person chose from Keepable.
func (h *Host) Keep(ctx context.Context, keep []clearance.Grant) error {
	return h.command(ctx, func(tx *cache.Tx) error {
		for _, g := range keep {
			logEvent(tx, "", g.Server, clearance.Event{Kind: clearance.Answered, Subject: g.ID(), Detail: string(clearance.Always)})
			give(tx, g)
		}
		return nil
	})
}

func give(tx *cache.Tx, g clearance.Grant) {
	grants.Put(tx, g.ID(), StandingGrant{g.ID(), g, time.Now().UTC().Truncate(time.Second)})
}
