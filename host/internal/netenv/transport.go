package netenv

import (
	"crypto/tls"
	"errors"
	"net"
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

// Unreachable says why a request got no answer. The errors of net/http quote the address, and parts of the reply.
func Unreachable(err error) error {
	if _, untrusted := errors.AsType[*tls.CertificateVerificationError](err); untrusted {
		return errors.New("the certificate is not trusted; name its authority's file in SSL_CERT_FILE")
	}
	if _, unknown := errors.AsType[*net.DNSError](err); unknown {
		return errors.New("the host's name cannot be resolved; check the address")
	}
	if failure, ok := errors.AsType[net.Error](err); ok && failure.Timeout() {
		return errors.New("no answer came in time")
	}
	if errors.Is(err, http.ErrSchemeMismatch) {
		return errors.New("the server does not speak TLS; check the address")
	}
	return errors.New("the connection failed; check that the server is up, and any proxy")
}
