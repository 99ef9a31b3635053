// Package warm prepares a built-in guest before the host takes the snapshot that every call starts from.
package warm

import (
	"runtime/debug"

	"quarantine.example/quarantine/guests/sdk"
)

const (
	// A call's memory is thrown away whole, so collecting a small heap is wasted
	// work. A large one is collected as usual, to stay under the sandbox's limit.
	smallInput     = 1 << 20
	smallGCPercent = 400
	largeGCPercent = 100
)

// Register registers f after one call on a sample, which builds the tables that
// f and its libraries would otherwise build anew in every call.
func Register(f sdk.Func, sampleInput, sampleArgs string) {
	debug.SetGCPercent(smallGCPercent)
	if _, err := f([]byte(sampleInput), []byte(sampleArgs)); err != nil {
		panic(err)
	}
	sdk.Register(func(input, args []byte) ([]byte, error) {
		if len(input) > smallInput {
			debug.SetGCPercent(largeGCPercent)
		}
		return f(input, args)
	})
}
