//go:build wasip1

// Command wasm is the datamark guest's module.
package main

import (
	"quarantine.example/quarantine/guests/datamark"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(datamark.Run) }

func main() {}
