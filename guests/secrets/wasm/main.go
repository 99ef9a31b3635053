// The secrets guest's Wasm module.
package main

import (
	"runtime/debug"

	"quarantine.example/quarantine/guests/sdk"
	"quarantine.example/quarantine/guests/secrets"
)

func init() {
	// A call allocates a few times its input at most, and the host then resets the heap.
	debug.SetGCPercent(-1)
	secrets.Find(nil, false) // builds the index once, for every call
	sdk.Register(secrets.Run)
}

func main() {}
