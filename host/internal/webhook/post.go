package webhook

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"time"

	"quarantine.example/quarantine/host/internal/netenv"
)

const timeout = 15 * time.Second

func newClient() *http.Client {
	transport := netenv.NewTransport()
	transport.MaxIdleConnsPerHost = parallel
	transport.IdleConnTimeout = 30 * time.Second
	return &http.Client{
		Transport: transport,
		// A redirect would take the event to a place that the policy does not name.
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       timeout,
	}
}

// post sends m. Its errors are in our own words: those of net/http quote the address, and parts of the reply.
func (s *Sender) post(ctx context.Context, address string, keys [][]byte, m message) error {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, address, bytes.NewReader(m.body))
	if err != nil {
		return errors.New("its address is not valid")
	}
	request.Header.Set("Content-Type", "application/json")
	request.Header.Set("User-Agent", "quarantine")
	m.sign(request.Header, keys)
	reply, err := s.client().Do(request)
	if err != nil {
		return netenv.Unreachable(err)
	}
	defer reply.Body.Close()
	_, _ = io.CopyN(io.Discard, reply.Body, 4<<10) // so that the connection can be used again
	switch reply.StatusCode / 100 {
	case 2:
		return nil
	case 3:
		return fmt.Errorf("its receiver answered %d, and a redirect is never followed", reply.StatusCode)
	}
	return fmt.Errorf("its receiver answered %d", reply.StatusCode)
}
