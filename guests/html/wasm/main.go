//go:build wasip1

// Command wasm is the html guest's module.
package main

import (
	"quarantine.example/quarantine/guests/html"
	"quarantine.example/quarantine/guests/sdk"
)

func init() { sdk.Register(html.Run) }

func main() {}
