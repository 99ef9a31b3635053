// The regex guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/internal/warm"
	"quarantine.example/quarantine/guests/regex"
)

func init() {
	warm.Register(regex.Run,
		"a=1",
		`{"pattern":"(\\w+)=(\\d+)"}`)
}

func main() {}
