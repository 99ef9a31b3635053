// The jq guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/internal/warm"
	"quarantine.example/quarantine/guests/jq"
)

func init() {
	warm.Register(jq.Run,
		`[{"a":"b\n","c":[1.5,true]}]`,
		`{"query":"map(select(.c[0] > 1) | {a}) | sort_by(.a)"}`)
}

func main() {}
