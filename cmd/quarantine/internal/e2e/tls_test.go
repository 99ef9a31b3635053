package e2e

import (
	"crypto/tls"
	"crypto/x509"
	"net/http"
	"os"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func TestServeSpeaksTLSAndFollowsRenewals(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	certFile, keyFile, first := hosttest.WriteCertificate(t, dir, "guard.example")
	s := webtest.Serve(t, "", "--tls-cert", certFile, "--tls-key", keyFile)
	// get makes a new connection to loopback. name is only the value of a header.
	get := func(roots *x509.CertPool, name string) (status int) {
		transport := &http.Transport{TLSClientConfig: &tls.Config{RootCAs: roots}, ForceAttemptHTTP2: true}
		defer transport.CloseIdleConnections()
		request := s.With("Host", name).Request(http.MethodGet, "/metrics", "")
		request.URL.Scheme = "https"
		response, err := transport.RoundTrip(request)
		if err != nil {
			return 0
		}
		defer response.Body.Close()
		if response.ProtoMajor != 1 {
			t.Errorf("the service speaks %s", response.Proto)
		}
		return response.StatusCode
	}
	if get(first, "") != 200 || get(first, "guard.example") != 200 || get(first, "other.example") != 403 {
		t.Error("the names that pass are not the address and the certificate's")
	}
	if r := s.Do(http.MethodGet, "/healthz", ""); r.Status != http.StatusBadRequest {
		t.Errorf("in the clear: %s", r)
	}
	newCert, newKey, second := hosttest.WriteCertificate(t, t.TempDir(), "renewed.example")
	hosttest.Must(t, os.Rename(newCert, certFile))
	if get(first, "") != 200 {
		t.Error("half of a renewal ended the old certificate")
	}
	hosttest.Must(t, os.Rename(newKey, keyFile))
	if get(second, "renewed.example") != 200 || get(first, "") != 0 {
		t.Error("the renewed certificate is not in use")
	}
}

func TestServeSaysWhatIsWrongWithItsFlags(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	cert, key, _ := hosttest.WriteCertificate(t, t.TempDir(), "guard.example")
	_, otherKey, _ := hosttest.WriteCertificate(t, t.TempDir(), "guard.example")
	for cause, flags := range map[string][]string{
		"needs both":               {"--tls-cert", cert},
		"each with a file":         {"--tls-cert", "", "--tls-key", ""},
		"--tls-key cannot be read": {"--tls-cert", cert, "--tls-key", "MARKER"},
		"does not match":           {"--tls-cert", cert, "--tls-key", otherKey},
		"switched":                 {"--tls-cert", key, "--tls-key", cert},
		"--drain is negative":      {"--drain=-1s"},
	} {
		_, stderr, code := m.Try("", append([]string{"serve", "--listen", "0"}, flags...)...)
		if code == 0 || !strings.Contains(stderr, cause) || strings.Contains(stderr, "MARKER") {
			t.Errorf("%v: %d, %s", flags, code, stderr)
		}
	}
}
