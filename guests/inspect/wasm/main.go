// The inspect guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/inspect"
	"quarantine.example/quarantine/guests/sdk"
)

func init() {
	_, _ = inspect.Run([]byte(`["é\n"]`), nil) // builds its tables once, for every call
	sdk.Register(inspect.Run)
}

func main() {}
