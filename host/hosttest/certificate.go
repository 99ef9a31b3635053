package hosttest

import (
	"crypto/ecdsa"
	"crypto/elliptic"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"net"
	"path/filepath"
	"testing"
	"time"

	"quarantine.example/quarantine/cache/atomicfile"
)

// WritePEM writes one block to a file in dir that is named after its kind, and returns the path.
func WritePEM(t testing.TB, dir, kind string, data []byte) string {
	path := filepath.Join(dir, kind+".pem")
	Must(t, atomicfile.Write(path, pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: data}), 0o600))
	return path
}

// WriteCertificate writes a new self-signed certificate for 127.0.0.1 and a name, and its key, into dir.
func WriteCertificate(t testing.TB, dir, name string) (certFile, keyFile string, roots *x509.CertPool) {
	key, err := ecdsa.GenerateKey(elliptic.P256(), rand.Reader)
	Must(t, err)
	template := &x509.Certificate{
		DNSNames: []string{name}, IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)}, NotAfter: time.Now().Add(time.Hour),
	}
	signed, err := x509.CreateCertificate(rand.Reader, template, template, key.Public(), key)
	Must(t, err)
	private, err := x509.MarshalPKCS8PrivateKey(key)
	Must(t, err)
	certificate, err := x509.ParseCertificate(signed)
	Must(t, err)
	roots = x509.NewCertPool()
	roots.AddCert(certificate)
	return WritePEM(t, dir, "CERTIFICATE", signed), WritePEM(t, dir, "PRIVATE KEY", private), roots
}
