// The html guest's Wasm module.
package main

import (
	"runtime/debug"

	"quarantine.example/quarantine/guests/html"
	"quarantine.example/quarantine/guests/internal/warm"
)

func init() {
	warm.Register(run,
		`<!doctype html><title>a</title><p style="color:red">&amp;a_b<a href="b"><b>c</b></a><ul><li>d</ul>`+
			`<table><td>e<td>f</table><pre>g</pre><math><mi>h</mi></math>`,
		`{"base":"https://example.com/","charset":"text/html; charset=utf-8"}`)
}

// run has the collector keep within about three quarters of the sandbox's memory limit. A dense page's trees are many
// times its size, so at the usual pace their garbage would pass that limit.
func run(input, args []byte) ([]byte, error) {
	debug.SetMemoryLimit(96<<20 + 96*int64(len(input)))
	return html.Run(input, args)
}

func main() {}
