// Package secrettest makes up credentials at run time, so that no file holds one for a scanner to report.
package secrettest

import (
	"encoding/pem"
	"hash/crc64"
	"math/rand/v2"
)

// Alphabets of tokens.
const (
	Digits       = "0123456789"
	Hex          = Digits + "abcdef"
	Capitals     = "ABCDEFGHIJKLMNOPQRSTUVWXYZ"
	Small        = "abcdefghijklmnopqrstuvwxyz"
	Alphanumeric = Digits + Capitals + Small
)

func source(seed string) *rand.Rand {
	return rand.New(rand.NewPCG(crc64.Checksum([]byte(seed), crc64.MakeTable(crc64.ISO)), 0))
}

// Random returns n characters of an alphabet, the same for the same seed.
func Random(seed, alphabet string, n int) string {
	r, text := source(seed), make([]byte, n)
	for i := range text {
		text[i] = alphabet[r.IntN(len(alphabet))]
	}
	return string(text)
}

// GitHub returns a text in the format of a GitHub token.
func GitHub(seed string) string { return "ghp_" + Random(seed, Alphanumeric, 36) }

// AWS returns a text in the format of an AWS access key's id.
func AWS(seed string) string { return "AKIA" + Random(seed, Capitals+"234567", 16) }

// PrivateKey returns random bytes in the form of a PEM private key, with no line break at the end.
func PrivateKey(seed string) string {
	r, data := source(seed), make([]byte, 310)
	for i := range data {
		data[i] = byte(r.Uint32())
	}
	text := pem.EncodeToMemory(&pem.Block{Type: "RSA PRIVATE KEY", Bytes: data})
	return string(text[:len(text)-1])
}
