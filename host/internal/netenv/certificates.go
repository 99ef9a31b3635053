package netenv

import (
	"crypto/tls"
	"crypto/x509"
	"encoding/asn1"
	"encoding/pem"
	"errors"
	"fmt"
	"os"
	"strings"
	"sync"

	"github.com/youmark/pkcs8"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// authorityVariables each name a file of certificates. Go reads SSL_CERT_FILE itself, but not on macOS or Windows.
var authorityVariables = []string{"NODE_EXTRA_CA_CERTS", "CODEX_CA_CERTIFICATE", "SSL_CERT_FILE"}

const (
	certificateVariable = "CLAUDE_CODE_CLIENT_CERT"
	keyVariable         = "CLAUDE_CODE_CLIENT_KEY"
	passphraseVariable  = "CLAUDE_CODE_CLIENT_KEY_PASSPHRASE"
)

// lastRoots spares parsing a bundle, which takes milliseconds and a megabyte, for each user of a remote server.
var lastRoots struct {
	sync.Mutex
	stamp string // of the files that it was read from
	pool  *x509.CertPool
}

// Roots returns the system's authorities and those that the environment adds, or nil, which stands for
// the system's alone. A file that cannot be used is left out and named in the error; the pool is good even then.
// The pool is shared, so a caller must not change it.
func Roots() (*x509.CertPool, error) {
	var stamp string
	for _, variable := range authorityVariables {
		path := strings.TrimSpace(os.Getenv(variable))
		stamp += path + "\n"
		if info, err := os.Stat(path); err == nil {
			stamp += fmt.Sprintln(info.Size(), info.ModTime().UnixNano())
		}
	}
	lastRoots.Lock()
	defer lastRoots.Unlock()
	if stamp == lastRoots.stamp {
		return lastRoots.pool, nil
	}
	pool, err := readRoots()
	if err == nil {
		lastRoots.stamp, lastRoots.pool = stamp, pool
	}
	return pool, err
}

func readRoots() (*x509.CertPool, error) {
	var added []*x509.Certificate
	var problems []error
	for _, variable := range authorityVariables {
		if os.Getenv(variable) != "" {
			certificates, err := readAuthorities(variable)
			added = append(added, certificates...)
			problems = append(problems, err)
		}
	}
	if len(added) == 0 {
		return nil, errors.Join(problems...)
	}
	pool, err := x509.SystemCertPool()
	if err != nil {
		pool = x509.NewCertPool()
	}
	for _, certificate := range added {
		pool.AddCert(certificate)
	}
	return pool, errors.Join(problems...)
}

func readAuthorities(variable string) ([]*x509.Certificate, error) {
	data, err := readFile(variable)
	if err != nil {
		return nil, err
	}
	var certificates []*x509.Certificate
	for block, rest := pem.Decode(data); block != nil; block, rest = pem.Decode(rest) {
		// OpenSSL's TRUSTED CERTIFICATE has more after the certificate.
		var first asn1.RawValue
		if _, err := asn1.Unmarshal(block.Bytes, &first); err != nil {
			continue
		}
		if certificate, err := x509.ParseCertificate(first.FullBytes); err == nil {
			certificates = append(certificates, certificate)
		}
	}
	if len(certificates) == 0 {
		return nil, fmt.Errorf("the file that %s names holds no certificate; save it in PEM format", variable)
	}
	return certificates, nil
}

// readFile returns the text of the file that a variable names, even if it was saved with a BOM or as UTF-16.
func readFile(variable string) ([]byte, error) {
	data, err := os.ReadFile(strings.TrimSpace(os.Getenv(variable)))
	if err != nil {
		// The path is left out, since it may be a key that was given in place of its file.
		return nil, fmt.Errorf("the file that %s names cannot be read: %w; check its path",
			variable, errors.Unwrap(err))
	}
	text, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), data)
	return text, err
}

// ClientCertificates returns the certificate that the person shows to their own servers, if they have one.
// It is a credential, so it is not for an address that a model chose.
func ClientCertificates() ([]tls.Certificate, error) {
	hasCertificate := os.Getenv(certificateVariable) != ""
	hasKey := os.Getenv(keyVariable) != ""
	if !hasCertificate && !hasKey {
		return nil, nil
	}
	if !hasCertificate || !hasKey {
		return nil, fmt.Errorf("a client certificate needs both %s and %s; set the other one",
			certificateVariable, keyVariable)
	}
	certificate, err := readFile(certificateVariable)
	if err != nil {
		return nil, err
	}
	key, err := readFile(keyVariable)
	if err != nil {
		return nil, err
	}
	key, err = decryptKey(key, []byte(os.Getenv(passphraseVariable)))
	if err != nil {
		return nil, fmt.Errorf("the key that %s names cannot be decrypted; check %s", keyVariable, passphraseVariable)
	}
	pair, err := tls.X509KeyPair(certificate, key)
	if err != nil {
		return nil, fmt.Errorf("%s and %s do not name a certificate and its key, in PEM format; check both files",
			certificateVariable, keyVariable)
	}
	return []tls.Certificate{pair}, nil
}

// decryptKey returns a PEM file's encrypted key in the clear, or the file itself if it has none.
func decryptKey(file, passphrase []byte) ([]byte, error) {
	for block, rest := pem.Decode(file); block != nil; block, rest = pem.Decode(rest) {
		switch {
		case block.Type == "ENCRYPTED PRIVATE KEY":
			key, err := pkcs8.ParsePKCS8PrivateKey(block.Bytes, passphrase)
			if err != nil {
				return nil, err
			}
			plain, err := x509.MarshalPKCS8PrivateKey(key)
			return pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: plain}), err
		case block.Headers["DEK-Info"] != "":
			plain, err := x509.DecryptPEMBlock(block, passphrase) //nolint:staticcheck // OpenSSL 1 writes such keys
			return pem.EncodeToMemory(&pem.Block{Type: block.Type, Bytes: plain}), err
		}
	}
	return file, nil
}
