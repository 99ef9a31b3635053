// Package sdk turns a plain Go function into a quarantine guest.
package sdk

// Func is a guest's logic. args is one JSON object. The result may alias input.
type Func func(input, args []byte) ([]byte, error)

var handler Func

// Register makes f this module's guest. Call it from init.
func Register(f Func) { handler = f }
