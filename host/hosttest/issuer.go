package hosttest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"
	"github.com/go-jose/go-jose/v4/json"
	"github.com/go-jose/go-jose/v4/jwt"
)

// Issuer is an OpenID provider on loopback.
type Issuer struct {
	URL      string
	Key      jose.JSONWebKey // the private key that it publishes at first
	Requests atomic.Int64

	t       testing.TB
	keys    atomic.Pointer[[]byte]
	instead atomic.Pointer[http.HandlerFunc]
}

// Claims are those of a JWT.
type Claims map[string]any

// NewKey returns a private key for ES256.
func NewKey(t testing.TB, id string) jose.JSONWebKey {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	return jose.JSONWebKey{Key: key, KeyID: id, Algorithm: string(jose.ES256)}
}

// NewIssuer starts an issuer, which runs until the test ends.
func NewIssuer(t testing.TB) *Issuer {
	i := &Issuer{t: t, Key: NewKey(t, "first")}
	i.Publish(i.Key.Public())
	server := httptest.NewServer(i)
	t.Cleanup(server.Close)
	i.URL = server.URL
	return i
}

func (i *Issuer) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	i.Requests.Add(1)
	switch instead := i.instead.Load(); {
	case instead != nil && *instead != nil:
		(*instead)(w, r)
	case r.URL.Path == "/.well-known/openid-configuration":
		fmt.Fprintf(w, `{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`, r.Host)
	case r.URL.Path == "/keys":
		_, _ = w.Write(*i.keys.Load())
	default:
		http.NotFound(w, r)
	}
}

// Policy returns the [oidc] table that names i. More keys may follow it.
func (i *Issuer) Policy() string {
	return "[oidc]\nissuer = " + Quote(i.URL) + "\naudience = \"quarantine\"\n"
}

// Publish replaces the key set. The keys go out as they are given, even private ones.
func (i *Issuer) Publish(keys ...jose.JSONWebKey) {
	set, err := json.Marshal(jose.JSONWebKeySet{Keys: append([]jose.JSONWebKey{}, keys...)})
	Must(i.t, err)
	i.keys.Store(&set)
}

// Answer has h answer every request in the issuer's place, until it is called with nil.
func (i *Issuer) Answer(h http.HandlerFunc) { i.instead.Store(&h) }

// Token is Sign with the first key.
func (i *Issuer) Token(changes Claims) string { return i.Sign(i.Key, changes) }

// Sign returns a JWT for the subject "u1" that is good for an hour, with these changes. Nil removes a claim.
func (i *Issuer) Sign(key jose.JSONWebKey, changes Claims) string {
	claims := map[string]any{"iss": i.URL, "aud": "quarantine", "sub": "u1", "exp": time.Now().Add(time.Hour).Unix()}
	maps.Copy(claims, changes)
	maps.DeleteFunc(claims, func(_ string, value any) bool { return value == nil })
	signer, err := jose.NewSigner(jose.SigningKey{Algorithm: jose.SignatureAlgorithm(key.Algorithm), Key: key}, nil)
	Must(i.t, err)
	token, err := jwt.Signed(signer).Claims(claims).Serialize()
	Must(i.t, err)
	return token
}
