package jsonrpc

import "bytes"

// lineBreaks is what some reader of lines or events splits on, and the same JSON without it.
// Valid JSON has the first two only between tokens, and the others only inside strings.
// Python splits on a bare CR, and httpx and Node's readline on some of the others.
var lineBreaks = []struct{ raw, safe []byte }{
	{[]byte("\n"), []byte(" ")},
	{[]byte("\r"), []byte(" ")},
	{[]byte("\u0085"), []byte(`\u0085`)},
	{[]byte("\u2028"), []byte(`\u2028`)},
	{[]byte("\u2029"), []byte(`\u2029`)},
}

// OneLine returns valid JSON in a form that no reader splits. Otherwise
// an object inside it could be read as a message of its own.
func OneLine(msg []byte) []byte {
	for _, b := range lineBreaks {
		if bytes.Contains(msg, b.raw) {
			msg = bytes.ReplaceAll(msg, b.raw, b.safe)
		}
	}
	return msg
}
