// The secrets guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/internal/warm"
	"quarantine.example/quarantine/guests/secrets"
)

func init() { warm.Register(secrets.Run, "", "{}") }

func main() {}
