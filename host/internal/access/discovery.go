package access

import (
	"context"
	"crypto/rsa"
	"crypto/tls"
	"errors"
	"fmt"
	"io"
	"net"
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
		if key.UnmarshalJSON(entry.Raw()) == nil && isSigningKey(key) {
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
		return rawjson.Value{}, unreachable(err)
	}
	defer response.Body.Close()
	if response.StatusCode != http.StatusOK {
		return rawjson.Value{}, fmt.Errorf("the answer has status %d; check the address", response.StatusCode)
	}
	body, err := io.ReadAll(io.LimitReader(response.Body, maxDocument))
	if err != nil {
		return rawjson.Value{}, unreachable(err)
	}
	document, err := rawjson.Parse(body)
	if err != nil {
		return rawjson.Value{}, errors.New("the answer is not JSON of at most 1 MiB; check the address")
	}
	return document, nil
}

func unreachable(err error) error {
	if _, ok := errors.AsType[*tls.CertificateVerificationError](err); ok {
		return errors.New("the certificate is not trusted; name its authority's file in SSL_CERT_FILE")
	}
	if _, ok := errors.AsType[*net.DNSError](err); ok {
		return errors.New("the host's name cannot be resolved; check the address")
	}
	if errors.Is(err, context.DeadlineExceeded) {
		return fmt.Errorf("no answer came within %v", fetchTimeout)
	}
	return errors.New("the connection failed; check that the issuer is up, and any proxy")
}
