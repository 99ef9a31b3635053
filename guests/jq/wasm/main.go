//go:build wasip1

// Command wasm is the jq guest's module.
package main

import (
	"quarantine.example/quarantine/guests/jq"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(jq.Run) }

func main() {}
