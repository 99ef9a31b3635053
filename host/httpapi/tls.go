package httpapi

import (
	"cmp"
	"crypto/tls"
	"errors"
	"fmt"
	"io/fs"
	"net"
	"os"
	"slices"
	"sync"
	"sync/atomic"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/host/internal/policyfile"
)

// Certificate is a certificate and its key, which follows renewals of their files.
type Certificate struct {
	certFile, keyFile string
	log               zerolog.Logger
	pair              atomic.Pointer[tls.Certificate]

	mu         sync.Mutex
	stamps     []fs.FileInfo // of the files, when they were last read
	unreadable bool          // a change of their owner would mend that, and no stamp shows it
}

// LoadCertificate reads a certificate chain and its key from PEM files.
func LoadCertificate(certFile, keyFile string, log zerolog.Logger) (*Certificate, error) {
	c := &Certificate{certFile: certFile, keyFile: keyFile, log: log}
	if _, err := c.reload(); err != nil {
		return nil, err
	}
	return c, nil
}

// reload reads the files if either has changed, and reports whether it then has a new pair.
// It reports a failure once, and not for each connection that finds the files the same.
func (c *Certificate) reload() (bool, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	certStamp, _ := os.Stat(c.certFile)
	keyStamp, _ := os.Stat(c.keyFile)
	stamps := []fs.FileInfo{certStamp, keyStamp}
	unchanged := slices.EqualFunc(stamps, c.stamps, policyfile.Unchanged)
	if unchanged && !c.unreadable {
		return false, nil
	}
	chain, chainErr := readPEM("--tls-cert", c.certFile)
	key, keyErr := readPEM("--tls-key", c.keyFile)
	err := cmp.Or(chainErr, keyErr)
	c.stamps, c.unreadable = stamps, err != nil
	if c.unreadable && unchanged {
		return false, nil
	} else if c.unreadable {
		return false, err
	}
	pair, err := tls.X509KeyPair(chain, key)
	if err != nil {
		return false, fmt.Errorf("--tls-cert and --tls-key are not a certificate and its key (%w); "+
			"give both as PEM, the key with no passphrase", err)
	}
	if time.Now().After(pair.Leaf.NotAfter) {
		c.log.Warn().Time("expired", pair.Leaf.NotAfter).Msg("the TLS certificate has expired; renew it")
	}
	c.pair.Store(&pair)
	return true, nil
}

func readPEM(flag, path string) ([]byte, error) {
	data, err := os.ReadFile(path)
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		// The path is left out, since it may be a key that was given in place of its file.
		return nil, fmt.Errorf("the file of %s cannot be read: %w; check its path and permissions", flag, failure.Err)
	}
	return data, err
}

// current returns the newest pair that was whole. A renewal writes two files, so for a moment they may not match.
func (c *Certificate) current(*tls.ClientHelloInfo) (*tls.Certificate, error) {
	if renewed, err := c.reload(); err != nil {
		c.log.Error().Err(err).Msg("the TLS files have changed and cannot be used; the last good pair stays in use")
	} else if renewed {
		c.log.Info().Time("expires", c.pair.Load().Leaf.NotAfter).Msg("the TLS certificate is renewed")
	}
	return c.pair.Load(), nil
}

// names returns the names and addresses that the certificate spells out. A nil certificate has none.
func (c *Certificate) names() []string {
	if c == nil {
		return nil
	}
	leaf := c.pair.Load().Leaf
	names := slices.Clone(leaf.DNSNames)
	for _, ip := range leaf.IPAddresses {
		names = append(names, ip.String())
	}
	return names
}

// secure puts TLS on l. It offers no HTTP/2, since the limits on a slow client are set on its whole connection.
func (c *Certificate) secure(l net.Listener) net.Listener {
	return tls.NewListener(l, &tls.Config{
		GetCertificate: c.current, MinVersion: tls.VersionTLS12, NextProtos: []string{"http/1.1"},
	})
}
