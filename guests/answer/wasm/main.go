// The answer guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/answer"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(answer.Run) }

func main() {}
