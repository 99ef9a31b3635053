package secrets

import (
	"bytes"
	"encoding/base64"
)

// Base64Args says that the input is a file in base64. If that is a text, it is searched.
const Base64Args = `{"base64":true}`

// findInBase64 returns the secrets in an encoded text. Their places are only about right.
func findInBase64(encoded []byte) []Finding {
	const sample = 1024
	if bytes.IndexByte(decode(encoded[:min(len(encoded), sample)]), 0) >= 0 { // no text has one
		return nil
	}
	findings := Find(decode(encoded), false)
	for i, f := range findings {
		findings[i].From, findings[i].To = f.From*4/3, f.To*4/3
	}
	return findings
}

// decode returns as much as can be decoded, with or without padding.
func decode(encoded []byte) []byte {
	if end := bytes.IndexByte(encoded, '='); end >= 0 {
		encoded = encoded[:end]
	}
	decoded, _ := base64.RawStdEncoding.AppendDecode(nil, encoded)
	return decoded
}
