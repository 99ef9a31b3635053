// The normalize guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/normalize"
	"quarantine.example/quarantine/guests/sdk"
)

func init() {
	normalize.Text(nil) // builds the scanner's table once, for every call
	sdk.Register(func(input, _ []byte) ([]byte, error) {
		output, marks := normalize.Text(input)
		sdk.Count(marks)
		return output, nil
	})
}

func main() {}
