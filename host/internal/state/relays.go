package state

import (
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// This file tells a client's hook which of the client's MCP servers a relay guards, so that no call is judged twice.

// relays holds the client of each server that a relay serves, by the client's process and by its conversation.
var relays = cache.Table[string]{Name: "relay"}

const relayLife = 30 * Day

func relayKeys(c Caller, server string) (keys []string) {
	if c.Client != "" {
		keys = append(keys, c.clientName()+"\x00"+server)
	}
	if c.Conversation != "" {
		keys = append(keys, Caller{Conversation: c.Conversation}.Name()+"\x00"+server)
	}
	return keys
}

// Respelled returns what a server is also known as, for a client that keeps only the letters and digits of its name.
func Respelled(server string) string { return "\x00" + clearance.Respell(server) }

// NoteRelay records that a relay serves a server to a caller's client.
func NoteRelay(tx *cache.Tx, c Caller, server string) {
	for _, key := range slices.Concat(relayKeys(c, server), relayKeys(c, Respelled(server))) {
		if client, known := relays.Get(tx, key); !known || client != c.Client {
			relays.PutFor(tx, key, c.Client, relayLife)
		}
	}
}

// HasRelay reports whether a relay serves a server to a caller's client.
func HasRelay(r cache.Reader, c Caller, server string) bool {
	return slices.ContainsFunc(relayKeys(c, server), func(key string) bool {
		client, found := relays.Get(r, key)
		// The conversation has been resumed by another process, whose settings may differ.
		_, hadHook := Successions.Get(r, client)
		return found && (client == c.Client || c.Client == "" || !hadHook)
	})
}

// servedUses holds the client's id for each use of a tool that a relay got.
var servedUses = cache.Table[bool]{Name: "served"}

// NoteServed records that a relay got the use of a tool, if a hook saw that use too.
func NoteServed(tx *cache.Tx, use string) {
	if bound(tx, Caller{ToolUse: use}).Context != "" {
		servedUses.PutFor(tx, use, true, Day)
	}
}

// WasServed reports whether a relay got the use of a tool.
func WasServed(r cache.Reader, use string) bool {
	if use == "" || len(use) > maxToolUse {
		return false
	}
	_, found := servedUses.Get(r, use)
	return found
}
