// Package guests holds the built-in guests as Wasm modules, and starts new ones.
package guests

import (
	"embed"
	"strings"

	"github.com/klauspost/compress/zstd"
)

//go:embed wasm/*.wasm.zst
var blobs embed.FS

const blobSuffix = ".wasm.zst"

// Names lists the built-in guests in alphabetical order.
func Names() []string {
	entries, _ := blobs.ReadDir("wasm") // embedded, so it cannot fail
	names := make([]string, len(entries))
	for i, entry := range entries {
		names[i] = strings.TrimSuffix(entry.Name(), blobSuffix)
	}
	return names
}

// Module returns a built-in guest's Wasm, decompressing it anew each time.
func Module(name string) ([]byte, bool) {
	blob, err := blobs.ReadFile("wasm/" + name + blobSuffix)
	if err != nil {
		return nil, false
	}
	decoder, err := zstd.NewReader(nil, zstd.WithDecoderConcurrency(1))
	if err != nil {
		panic(err)
	}
	defer decoder.Close()
	wasm, err := decoder.DecodeAll(blob, nil)
	if err != nil {
		panic("guests: this binary's copy of " + name + " is damaged: " + err.Error())
	}
	return wasm, true
}
