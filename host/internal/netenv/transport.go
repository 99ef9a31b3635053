package netenv

import (
	"crypto/tls"
	"net/http"
	"net/url"
)

// NewTransport returns a transport that goes by the environment's proxies and authorities.
func NewTransport() *http.Transport {
	roots, _ := Roots() // without an authority that it lacks, the certificate is reported
	proxy := Proxy()
	return &http.Transport{
		Proxy:           func(r *http.Request) (*url.URL, error) { return proxy(r.URL) },
		TLSClientConfig: &tls.Config{RootCAs: roots},
	}
}
