package host

import (
	"context"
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
func (h *Host) Withdraw(_ context.Context, id string) error {
	return h.store.Update(func(tx *cache.Tx) error {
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
	logEvent(tx, g.Context, g.Server, clearance.Event{Kind: clearance.Withdrawn, Subject: g.ID})
}
