package clearance

import (
	"crypto/ed25519"
	"encoding/base64"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance/rawjson"
)

// PublicKey is a host's Ed25519 key. Its text form is "ed25519:" and URL-safe base64.
type PublicKey [ed25519.PublicKeySize]byte

const keyPrefix = "ed25519:"

// PublicKeyOf returns the public half of key.
func PublicKeyOf(key ed25519.PrivateKey) PublicKey { return PublicKey(key[ed25519.SeedSize:]) }

func (k PublicKey) String() string { return keyPrefix + base64.RawURLEncoding.EncodeToString(k[:]) }

// MarshalText implements [encoding.TextMarshaler].
func (k PublicKey) MarshalText() ([]byte, error) { return []byte(k.String()), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (k *PublicKey) UnmarshalText(text []byte) error {
	b, err := base64.RawURLEncoding.DecodeString(strings.TrimPrefix(strings.TrimSpace(string(text)), keyPrefix))
	if err != nil || len(b) != len(k) {
		return errors.New(`that is not a host's key: paste the line that "quarantine key" prints`)
	}
	*k = PublicKey(b)
	return nil
}

// Label is one host's signed statement about a result, for the next host.
//
// The signature is Ed25519 over these lines, each ended by a newline:
//
//	quarantine label v1
//	TAINT PRIVATE FIRST
//	"NONCE"
//	REQUEST
//	CONTENT
//
// PRIVATE is true or false, and FIRST is a key or "-". NONCE is the receiver's
// own, sent with the request. REQUEST is the digest of the method, a space and
// the canonical params without _meta. CONTENT is the digest of the canonical
// result without _meta, and without an isError or resultType that only states
// the default. Canonical is RFC 8785 with integers left exact.
type Label struct {
	Taint     Taint      `json:"taint"`
	Private   bool       `json:"private,omitzero"`
	First     *PublicKey `json:"first,omitzero"` // the host that asserted it, if Key only confirmed it
	Key       PublicKey  `json:"key"`
	Signature []byte     `json:"signature"`
}

// Challenge ties a label to one request, so that it answers no other.
type Challenge struct {
	Nonce   string
	Request Digest
}

// NewChallenge returns the challenge that a request with this nonce stands for.
func NewChallenge(nonce, method string, params rawjson.Value) Challenge {
	canonical := rawjson.Canonical(rawjson.With(params, rawjson.Member{Name: "_meta"}))
	return Challenge{nonce, Sum(append([]byte(method+" "), canonical...))}
}

func (l Label) message(c Challenge, result rawjson.Value) []byte {
	omit := []rawjson.Member{{Name: "_meta"}}
	if string(result.Get("isError").Raw()) == "false" {
		omit = append(omit, rawjson.Member{Name: "isError"})
	}
	if result.Get("resultType").Str() == "complete" {
		omit = append(omit, rawjson.Member{Name: "resultType"})
	}
	first := "-"
	if l.First != nil {
		first = l.First.String()
	}
	return fmt.Appendf(nil, "quarantine label v1\n%s %t %s\n%q\n%s\n%s\n",
		l.Taint, l.Private, first, c.Nonce, c.Request, Sum(rawjson.Canonical(rawjson.With(result, omit...))))
}

// Sign returns l as JSON, signed for result as the answer to c.
func (l Label) Sign(key ed25519.PrivateKey, c Challenge, result rawjson.Value) ([]byte, error) {
	l.Key = PublicKeyOf(key)
	l.Signature = ed25519.Sign(key, l.message(c, result))
	return json.Marshal(l)
}

// Confirm returns the label in data if one of keys signed it for result as the
// answer to c, and otherwise nil.
func Confirm(data []byte, keys []PublicKey, c Challenge, result rawjson.Value) *Label {
	var l Label
	if c.Nonce == "" || json.Unmarshal(data, &l) != nil || !slices.Contains(keys, l.Key) ||
		!slices.Contains([]Taint{Trusted, Untrusted, Unknown}, l.Taint) ||
		!ed25519.Verify(l.Key[:], l.message(c, result), l.Signature) {
		return nil
	}
	return &l
}
