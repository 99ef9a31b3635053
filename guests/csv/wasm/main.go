// The csv guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/csv"
	"quarantine.example/quarantine/guests/internal/warm"
)

func init() {
	warm.Register(csv.Run,
		"a,b\n1,2\n",
		`{"header":true}`)
}

func main() {}
