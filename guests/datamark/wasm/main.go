// The datamark guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/datamark"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(datamark.Run) }

func main() {}
