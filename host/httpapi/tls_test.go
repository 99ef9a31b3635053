package httpapi

import (
	"crypto/tls"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/host/hosttest"
)

func TestFailedHandshakesNeitherFillTheLogNorWriteInIt(t *testing.T) {
	var log strings.Builder
	web := httptest.NewUnstartedServer(http.NotFoundHandler())
	web.Config.ErrorLog = newErrorLog(zerolog.New(zerolog.SyncWriter(&log)))
	web.StartTLS()
	for range 5 {
		conn, err := net.Dial("tcp", web.Listener.Addr().String())
		hosttest.Must(t, err)
		if tls.Client(conn, &tls.Config{ServerName: "localhost", NextProtos: []string{"MARKER"}}).Handshake() == nil {
			t.Error("the handshake succeeded")
		}
		conn.Close()
	}
	web.Close()
	web.Config.ErrorLog.Print("another matter")
	if got := log.String(); strings.Count(got, "handshake") != 1 || strings.Contains(got, "MARKER") ||
		!strings.Contains(got, "another matter") {
		t.Errorf("the log has %s", got)
	}
}

func TestAKeyThatCannotBeReadIsReportedOnce(t *testing.T) {
	dir := t.TempDir()
	certFile, keyFile, _ := hosttest.WriteCertificate(t, dir, "guard.example")
	var log strings.Builder
	c, err := LoadCertificate(certFile, keyFile, zerolog.New(&log))
	hosttest.Must(t, err)
	hosttest.Must(t, os.Remove(keyFile))
	hosttest.Must(t, os.Mkdir(keyFile, 0o700)) // which not even root can read
	for range 5 {
		if pair, err := c.current(nil); pair == nil || err != nil {
			t.Fatalf("the last good pair is not in use: %v", err)
		}
	}
	if strings.Count(log.String(), "cannot be read") != 1 {
		t.Errorf("the log has %s", &log)
	}
	hosttest.Must(t, os.Remove(keyFile))
	hosttest.WriteCertificate(t, dir, "renewed.example")
	if pair, _ := c.current(nil); pair.Leaf.DNSNames[0] != "renewed.example" {
		t.Error("the mended files are not in use")
	}
}
