//go:build wasip1

// Command wasm is the regex guest's module.
package main

import (
	"quarantine.example/quarantine/guests/regex"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(regex.Run) }

func main() {}
