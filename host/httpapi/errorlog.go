package httpapi

import (
	"bytes"
	"log"
	"time"

	"github.com/rs/zerolog"
)

// errorLog takes net/http's own log. Anyone can fail a TLS handshake, and its line can quote what they sent, so those
// get a line of ours, and only one in a minute: the service's log has a rate, which they would otherwise use up.
type errorLog struct{ all, handshakes zerolog.Logger }

func newErrorLog(to zerolog.Logger) *log.Logger {
	return log.New(errorLog{to, to.Sample(&zerolog.BurstSampler{Burst: 1, Period: time.Minute})}, "", 0)
}

func (l errorLog) Write(line []byte) (int, error) {
	rest, handshake := bytes.CutPrefix(line, []byte("http: TLS handshake error from "))
	if !handshake {
		return l.all.Write(line)
	}
	client, cause, _ := bytes.Cut(rest, []byte(": "))
	if string(cause) != "EOF\n" { // a load balancer only checks that the port is open
		l.handshakes.Warn().Bytes("client", client).
			Msg("a TLS handshake failed; check that the client uses https, and trusts the certificate")
	}
	return len(line), nil
}
