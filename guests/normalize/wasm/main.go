// The normalize guest's Wasm module.
package main

import (
	"runtime/debug"

	"quarantine.example/quarantine/guests/normalize"
	"quarantine.example/quarantine/guests/sdk"
)

func init() {
	// A call allocates three times at most, and the host then resets the heap.
	debug.SetGCPercent(-1)
	normalize.Text(nil) // builds the scanner's table once, for every call
	sdk.Register(func(input, _ []byte) ([]byte, error) {
		output, marks := normalize.Text(input)
		sdk.Count(marks)
		return output, nil
	})
}

func main() {}
