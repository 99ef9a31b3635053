// Package sdk turns a plain Go function into a quarantine guest.
//
// The host runs a guest's init functions once and starts every call from the
// state that they left, so work done there costs a call nothing.
package sdk

// Func is a guest's logic. args is one JSON object. The result may alias input.
type Func func(input, args []byte) ([]byte, error)

var (
	handler Func //nolint:unused // read only in the wasip1 build
	count   int  //nolint:unused // read only in the wasip1 build
)

// Register makes f this module's guest. Call it from init.
func Register(f Func) { handler = f }

// Count reports a number beside the current call's output, such as how many
// places the guest changed.
func Count(n int) { count = n }
