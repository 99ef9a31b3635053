// Package sdk turns a plain Go function into a quarantine guest.
//
// The host runs a guest's init functions once and starts every call from the
// state that they left, so work done there costs a call nothing.
package sdk

import "errors"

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

// BadArgs marks err as the fault of the arguments alone. The host first runs a guest with no
// input, and shows the model only such an error from that run. So check args before the input.
func BadArgs(err error) error { return argsError{err} }

// IsBadArgs reports whether err, or an error that it wraps, was made by [BadArgs].
func IsBadArgs(err error) bool { return errors.Is(err, errBadArgs) }

var errBadArgs = errors.New("bad arguments")

type argsError struct{ error }

func (argsError) Is(target error) bool { return target == errBadArgs }

func (e argsError) Unwrap() error { return e.error }
