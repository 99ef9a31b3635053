// The html guest's Wasm module.
package main

import (
	"quarantine.example/quarantine/guests/html"
	"quarantine.example/quarantine/guests/internal/warm"
)

func init() {
	warm.Register(html.Run,
		`<!doctype html><title>a</title><p style="color:red">&amp;<a href="b"><b>c</b></a><ul><li>d</ul><table><td>e<td>f</table>`,
		`{"base":"https://example.com/","charset":"text/html; charset=utf-8"}`)
}

func main() {}
