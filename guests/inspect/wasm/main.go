//go:build wasip1

// Command wasm is the inspect guest's module.
package main

import (
	"quarantine.example/quarantine/guests/inspect"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(inspect.Run) }

func main() {}
