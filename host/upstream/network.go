package upstream

import (
	"context"
	"crypto/tls"
	"errors"
	"net"
	"net/http"
	"net/url"
	"slices"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/netenv"
)

// Variables names the environment variables that reaching a remote server, and signing in to it, may need.
// A client that gives its servers only a few must be told to pass these on.
var Variables = slices.Concat(netenv.Variables, browserVariables)

// browserVariables are what xdg-open, and the browser that it starts, need to find the person's desktop.
var browserVariables = []string{
	"BROWSER", "DISPLAY", "WAYLAND_DISPLAY", "XAUTHORITY", "DBUS_SESSION_BUS_ADDRESS", "DESKTOP_SESSION",
	"KDE_SESSION_VERSION", "XDG_CURRENT_DESKTOP", "XDG_SESSION_TYPE", "XDG_RUNTIME_DIR", "XDG_CONFIG_DIRS",
	"XDG_DATA_DIRS", "WSL_DISTRO_NAME", "WSL_INTEROP", "VSCODE_IPC_HOOK_CLI",
}

var errProxyRefused = errors.New("the proxy refused the tunnel")

// newTransport reaches the network as the environment says. Like the clients, it goes on without a
// certificate that it cannot read: the server may not need it.
func newTransport(log zerolog.Logger) *http.Transport {
	roots, rootsErr := netenv.Roots()
	certificates, certificatesErr := netenv.ClientCertificates()
	if err := errors.Join(rootsErr, certificatesErr); err != nil {
		log.Warn().Msg(err.Error())
	}
	proxy := netenv.Proxy()
	return &http.Transport{
		Proxy: func(req *http.Request) (*url.URL, error) { return proxy(req.URL) },
		OnProxyConnectResponse: func(_ context.Context, _ *url.URL, _ *http.Request, resp *http.Response) error {
			if resp.StatusCode != http.StatusOK {
				return errProxyRefused
			}
			return nil
		},
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		TLSClientConfig:     &tls.Config{RootCAs: roots, Certificates: certificates},
		TLSHandshakeTimeout: 10 * time.Second,
		ForceAttemptHTTP2:   true,
		HTTP2:               &http.HTTP2Config{SendPingTimeout: 30 * time.Second},
		MaxIdleConnsPerHost: 64,
		IdleConnTimeout:     50 * time.Second, // under the minute that many gateways allow
	}
}

// netError is a request that got no response. It does not print its cause,
// which can hold the URL's secrets and text that the server chose.
type netError struct {
	host  string
	cause error
	sent  bool
}

func (e *netError) Error() string { return e.Words().String() }

func (e *netError) Words() words.Phrase {
	host := words.Trusted(e.host) //nolint:forbidigo // the person configured it
	if e.sent && !failedAt(e.cause, tlsAlert) {
		return words.Of("the connection to %s broke before a reply came; try again", host)
	}
	return words.Of("%s could not be reached: %s", host, whyUnreachable(e.cause))
}

// whyUnreachable says why no connection was made, and what to do.
func whyUnreachable(err error) words.Phrase {
	_, unresolved := errors.AsType[*net.DNSError](err)
	switch {
	case untrustedCertificate(err):
		return words.Of("its TLS certificate is not trusted; " +
			"check the URL, or name its authority's file in NODE_EXTRA_CA_CERTS")
	case errors.Is(err, errProxyRefused), failedAt(err, proxyDial):
		return words.Of("the proxy is down or refused the connection; check HTTPS_PROXY and NO_PROXY")
	case failedAt(err, tlsAlert):
		return words.Of("it refused the TLS connection; if it needs a client certificate, " +
			"check CLAUDE_CODE_CLIENT_CERT and CLAUDE_CODE_CLIENT_KEY")
	case unresolved:
		return words.Of("its name could not be resolved; check the URL and the network")
	}
	return words.Of("no connection could be made; check the URL and that the server is running")
}

func untrustedCertificate(err error) bool {
	_, ok := errors.AsType[*tls.CertificateVerificationError](err)
	return ok
}

// The names that the standard library gives to steps of a connection.
const (
	proxyDial = "proxyconnect"
	tlsAlert  = "remote error"
)

func failedAt(err error, step string) bool {
	op, ok := errors.AsType[*net.OpError](err)
	return ok && op.Op == step
}
