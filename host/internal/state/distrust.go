package state

import (
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Demotions holds, by name, the trusted servers that have taken untrusted text, and could give it back.
var Demotions = cache.Table[clearance.Cause]{Name: "demoted", Shared: true}

// Demote stops trusting a server, and reports whether it was trusted until now.
func Demote(tx *cache.Tx, server, call string) bool {
	if _, already := Demotions.Get(tx, server); already {
		return false
	}
	Demotions.Put(tx, server, clearance.Cause{Call: call, Note: "it took a handle, or a write from a tainted context"})
	tx.Durable()
	LogEvent(tx, "", server, clearance.Event{Kind: clearance.Demoted, Subject: call})
	return true
}

// Revocations holds each revoked call and module digest, with the record that revoked it.
var Revocations = cache.Table[uint64]{Name: "revoked", Shared: true}

// IsRevoked reports whether a call, or the module with this digest, is revoked.
func (s *State) IsRevoked(key string) (bool, error) {
	_, revoked, err := Revocations.Load(s.Store, key)
	return revoked, err
}

// AnyRevocation is in Revocations once anything is, which spares most stores a look-up for every result.
const AnyRevocation = "any"

// RestsOnRevoked reports whether a call, or one that it descends from, is revoked.
func RestsOnRevoked(r cache.Reader, e clearance.Envelope) bool {
	if _, found := Revocations.Get(r, AnyRevocation); !found {
		return false
	}
	return slices.ContainsFunc(append([]string{e.Call, e.Retry}, e.Parents...), func(call string) bool {
		_, revoked := Revocations.Get(r, call)
		return revoked
	})
}
