package access

import (
	"context"
	"crypto/rsa"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/go-jose/go-jose/v4"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/netenv"
)

const (
	fetchTimeout = 5 * time.Second
	maxDocument  = 1 << 20
	minRSABits   = 2048
)

// noCertificates removes the members of a key that nothing here relies on. The library refuses a key for a flaw in
// them, such as a padded thumbprint, or a certificate that Go does not parse.
var noCertificates = []rawjson.Member{{Name: "x5c"}, {Name: "x5t"}, {Name: "x5t#S256"}, {Name: "x5u"}}

func newIssuerClient() *http.Client {
	transport := netenv.NewTransport()
	transport.DisableKeepAlives = true
	return &http.Client{
		Transport: transport,
		// A redirect could lead to keys that travel in the clear.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
	}
}

// fetchKeys returns the issuer's signing keys. Its errors quote nothing that the issuer sent.
func fetchKeys(client *http.Client, policy *clearance.OIDC) ([]jose.JSONWebKey, error) {
	ctx, cancel := context.WithTimeout(context.Background(), fetchTimeout)
	defer cancel()
	address, err := keysAddress(ctx, client, policy)
	if err != nil {
		return nil, fmt.Errorf("its discovery document: %w", err)
	}
	set, err := getJSON(ctx, client, address)
	if err != nil {
		return nil, fmt.Errorf("its key set: %w", err)
	}
	if set.Get("keys").Kind() != rawjson.Array {
		return nil, errors.New(`its key set has no list "keys"; check the address`)
	}
	var keys []jose.JSONWebKey
	for entry := range set.Get("keys").Elements() {
		// One key of a kind that we do not know must not spoil the others.
		var key jose.JSONWebKey
		if key.UnmarshalJSON(rawjson.With(entry, noCertificates...)) == nil && isSigningKey(key) {
			keys = append(keys, key)
		}
	}
	return keys, nil
}

func isSigningKey(key jose.JSONWebKey) bool {
	if public, ok := key.Key.(*rsa.PublicKey); ok && public.N.BitLen() < minRSABits {
		return false
	}
	return key.IsPublic() && (key.Use == "" || key.Use == "sig")
}

func keysAddress(ctx context.Context, client *http.Client, policy *clearance.OIDC) (string, error) {
	if policy.JWKSURL != "" {
		return policy.JWKSURL, nil
	}
	document, err := getJSON(ctx, client, strings.TrimSuffix(policy.Issuer, "/")+"/.well-known/openid-configuration")
	address := document.Get("jwks_uri").Str()
	switch {
	case err != nil:
		return "", err
	case document.Get("issuer").Str() != policy.Issuer:
		return "", errors.New("it names another issuer; copy its issuer to oidc.issuer, with any / at the end")
	case !policy.MayHoldKeys(address):
		return "", errors.New("it has no jwks_uri that starts with https://; give oidc.jwks_url")
	}
	return address, nil
}

func getJSON(ctx context.Context, client *http.Client, address string) (rawjson.Value, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, address, nil)
	if err != nil {
		return rawjson.Value{}, errors.New("its address is not a URL")
	}
	request.Header.Set("Accept", "application/json, application/jwk-set+json")
	response, err := client.Do(request)
	if err != nil {
		return rawjson.Value{}, netenv.Unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return rawjson.Value{}, fmt.Errorf("the answer has status %d; check the address", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	if err != nil {
		return rawjson.Value{}, netenv.Unreachable(err)
	}
	document, err := rawjson.Parse(body)
	if err != nil {
		return rawjson.Value{}, errors.New("the answer is not JSON of at most 1 MiB; check the address")
	}
	return document, nil
}
