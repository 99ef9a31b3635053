package gate

import (
	"cmp"
	"context"
	"math"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
)

// StandingGrant is a grant that a person gave.
type StandingGrant struct {
	ID string `json:"id"`
	clearance.Grant
	Created time.Time `json:"created"`
}

var grants = cache.Table[StandingGrant]{Name: "grant", Shared: true}

func granted(r cache.Reader) func(clearance.Grant) bool {
	return func(grant clearance.Grant) bool {
		_, found := grants.Get(r, grant.ID())
		return found
	}
}

// Grants returns the standing grants.
func (g *Gate) Grants() ([]StandingGrant, error) { return grants.All(g.state.Store) }

// Withdraw ends a standing grant.
func (g *Gate) Withdraw(ctx context.Context, id string) error {
	return g.state.Command(ctx, func(tx *cache.Tx) error {
		grant, found := grants.Get(tx, id[:min(len(id), 64)])
		if !found {
			return invalid.Errorf(`there is no such grant; "quarantine approvals grants" lists them`)
		}
		grant.withdraw(tx)
		return nil
	})
}

func (grant StandingGrant) withdraw(tx *cache.Tx) {
	grants.Delete(tx, grant.ID)
	tx.Durable()
	state.LogEvent(tx, grant.Context, grant.Server, clearance.Event{Kind: clearance.Withdrawn, Subject: grant.ID})
}

// Keepable returns the grants that would let through for good just what the
// person's "server" answers have let through so far: each tool and origin that was used.
func (g *Gate) Keepable(ctx context.Context) (keep []clearance.Grant, err error) {
	all, err := grants.All(g.state.Store)
	if err != nil {
		return nil, err
	}
	given, first := map[clearance.Grant]bool{}, time.Now()
	for _, grant := range all {
		given[grant.Grant] = true
		if grant.Context != "" && grant.Created.Before(first) {
			first = grant.Created
		}
	}
	err = g.state.Store.Entries(math.MaxUint64, true, func(e cache.Entry) error {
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
			grant, lasts := clearance.Always.Grant(r.Context, r.Server, tool, hold)
			if lasts && given[used] && !given[grant] {
				given[grant] = true
				keep = append(keep, grant)
			}
		}
		return nil
	})
	slices.Reverse(keep)
	return keep, err
}

// Keep gives standing grants that a person chose from Keepable.
func (g *Gate) Keep(ctx context.Context, keep []clearance.Grant) error {
	return g.state.Command(ctx, func(tx *cache.Tx) error {
		for _, grant := range keep {
			event := clearance.Event{Kind: clearance.Answered, Subject: grant.ID(), Detail: string(clearance.Always)}
			state.LogEvent(tx, "", grant.Server, event)
			give(tx, grant)
		}
		return nil
	})
}

func give(tx *cache.Tx, grant clearance.Grant) {
	grants.Put(tx, grant.ID(), StandingGrant{grant.ID(), grant, time.Now().UTC().Truncate(time.Second)})
}
