//go:build wasip1

// Command wasm is the csv guest's module.
package main

import (
	"quarantine.example/quarantine/guests/csv"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(csv.Run) }

func main() {}
