package host

import (
	"context"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

var demotions = cache.Table[clearance.Cause]{Name: "demoted", Hot: true}

// demote stops trusting a server that has taken untrusted text, and reports whether it was trusted until now.
func demote(tx *cache.Tx, server, call string) bool {
	if _, already := demotions.Get(tx, server); already {
		return false
	}
	demotions.Put(tx, server, clearance.Cause{Call: call, Note: "it took a handle, or a write from a tainted context"})
	tx.Durable()
	logEvent(tx, "", server, clearance.Event{Kind: clearance.Demoted, Subject: call})
	return true
}

func (h *Host) restore(ctx context.Context, server string) error {
	return h.command(ctx, func(tx *cache.Tx) error {
		if _, demoted := demotions.Get(tx, server); !demoted {
			return invalid(`the server %q is not demoted; "quarantine status" lists those that are`, server)
		}
		demotions.Delete(tx, server)
		logEvent(tx, "", server, clearance.Event{Kind: clearance.Restored})
		return nil
	})
}
