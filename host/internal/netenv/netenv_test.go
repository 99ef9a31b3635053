package netenv

import (
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http/httptest"
	"net/url"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"golang.org/x/text/encoding/unicode"
)

func setOnly(t *testing.T, assignments ...string) {
	for _, variable := range Variables {
		t.Setenv(variable, "")
	}
	for _, assignment := range assignments {
		name, value, _ := strings.Cut(assignment, "=")
		t.Setenv(name, value)
	}
}

func save(t *testing.T, text string) string {
	path := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
	return path
}

func encode(kind string, der []byte) string {
	return string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der}))
}

func TestProxy(t *testing.T) {
	for _, c := range []struct{ variables, address, want string }{
		{"HTTPS_PROXY=http://a:1|HTTP_PROXY=http://b:1", "https://x.example", "http://a:1"},
		{"https_proxy=a:1", "https://x.example", "http://a:1"},
		{"HTTPS_PROXY=http://a:1", "http://x.example", "<nil>"},
		{"HTTP_PROXY=http://b:1", "https://x.example", "http://b:1"},
		{"ALL_PROXY=socks5://c:1", "https://x.example", "socks5://c:1"},
		{"ALL_PROXY=c:1|no_proxy=y.example x.example", "https://x.example", "<nil>"},
		{"ALL_PROXY=c:1|NO_PROXY=y.example, .example", "https://x.example", "<nil>"},
		{"ALL_PROXY=c:1", "http://localhost:3000", "<nil>"},
	} {
		setOnly(t, strings.Split(c.variables, "|")...)
		u, _ := url.Parse(c.address)
		if got, err := Proxy()(u); err != nil || fmt.Sprint(got) != c.want {
			t.Errorf("%v: got %v, %v", c, got, err)
		}
	}
}

func TestRootsAsPeopleSaveThem(t *testing.T) {
	s := httptest.NewTLSServer(nil)
	s.Close()
	clean := encode("CERTIFICATE", s.Certificate().Raw)
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(clean)
	for name, text := range map[string]string{
		"BOM and CRLF": "\ufeff" + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16":       wide,
		"a bundle":     "# ours\n" + encode("CERTIFICATE", []byte("damaged")) + clean,
		"with trust":   encode("TRUSTED CERTIFICATE", slices.Concat(s.Certificate().Raw, []byte{0x30, 0})),
	} {
		setOnly(t, "NODE_EXTRA_CA_CERTS="+save(t, text), "CODEX_CA_CERTIFICATE="+save(t, "no PEM"))
		roots, err := Roots()
		if err == nil || !strings.Contains(err.Error(), "CODEX_CA") || strings.Contains(err.Error(), "NODE_") {
			t.Errorf("%s: %v", name, err)
		}
		if _, err := s.Certificate().Verify(x509.VerifyOptions{Roots: roots}); err != nil {
			t.Errorf("%s: %v", name, err)
		}
	}
}

func TestRootsAreReadAgainOnlyWhenTheirFileChanges(t *testing.T) {
	s := httptest.NewTLSServer(nil)
	s.Close()
	path := save(t, encode("CERTIFICATE", s.Certificate().Raw))
	setOnly(t, "NODE_EXTRA_CA_CERTS="+path)
	first, _ := Roots()
	if again, err := Roots(); first == nil || again != first || err != nil {
		t.Errorf("the same file gave another pool, or %v", err)
	}
	if err := os.WriteFile(path, []byte("no PEM"), 0o600); err != nil {
		t.Fatal(err)
	}
	if roots, err := Roots(); roots != nil || err == nil {
		t.Error("an authority that was removed is still trusted")
	}
}

func TestClientCertificates(t *testing.T) {
	s := httptest.NewTLSServer(nil)
	s.Close()
	der, _ := x509.MarshalPKCS8PrivateKey(s.TLS.Certificates[0].PrivateKey)
	//nolint:staticcheck // OpenSSL 1 writes such keys
	locked, _ := x509.EncryptPEMBlock(rand.Reader, "PRIVATE KEY", der, []byte("phrase"), x509.PEMCipherAES256)
	lockedFile := save(t, string(pem.EncodeToMemory(locked)))
	for _, c := range []struct{ key, passphrase, problem string }{
		{save(t, encode("PRIVATE KEY", der)), "", ""},
		{lockedFile, "phrase", ""},
		{lockedFile, "wrong", keyVariable},
		{"", "", "needs both"},
		{"SECRET-IN-PLACE-OF-A-PATH", "", "cannot be read"},
	} {
		setOnly(t, certificateVariable+"="+save(t, encode("CERTIFICATE", s.Certificate().Raw)),
			keyVariable+"="+c.key, passphraseVariable+"="+c.passphrase)
		got, err := ClientCertificates()
		text := fmt.Sprint(err)
		if (len(got) == 1) != (c.problem == "") || !strings.Contains(text, c.problem) ||
			strings.Contains(text, "SECRET") {
			t.Errorf("%v: %d certificates, %v", c, len(got), err)
		}
	}
}
