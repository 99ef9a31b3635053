package fetch

import (
	"compress/gzip"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"net/http/httptest"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// marker stands for text that the remote side chose, which no error may quote.
const marker = "marker7f3a"

func TestIsPublic(t *testing.T) {
	var interfaces []net.Addr
	for _, own := range []string{"93.184.216.7/24", "2606:2800:220:7::7/64"} {
		ip, link, _ := net.ParseCIDR(own)
		interfaces = append(interfaces, &net.IPNet{IP: ip, Mask: link.Mask})
	}
	for want, addrs := range map[bool]string{
		true: "93.184.216.34 2606:2800:220:1::1 ::ffff:93.184.216.34 64:ff9b::5db8:d822",
		false: `0.0.0.0 127.0.0.1 10.0.0.1 172.16.0.1 192.168.0.1 169.254.0.1 100.64.0.1 224.0.0.1 255.255.255.255
			:: ::1 fe80::1 fd00::1 ff02::1 ::ffff:127.0.0.1 ::127.0.0.1 64:ff9b::a00:1 64:ff9b:1::1 2002:a00:1:: ` +
			`2001::1 2606:2800:220:1::1%eth0
			168.63.129.16 93.184.216.7 ::ffff:93.184.216.7 2606:2800:220:7::7 2606:2800:220:7::1`,
	} {
		for addr := range strings.FieldsSeq(addrs) {
			if isPublic(netip.MustParseAddr(addr), interfaces) != want {
				t.Errorf("%s: want %v", addr, want)
			}
		}
	}
}

func TestOrigin(t *testing.T) {
	for raw, want := range map[string]string{
		"HTTPS://Go.Example:443/a": "https://go.example", "http://a.example:0080": "http://a.example",
		"http://a.example:443": "http://a.example:443", "http://a.example:8080": "http://a.example:8080",
		"http://[::1]": "http://[::1]", "https://Bücher.example": "https://xn--bcher-kva.example",
		"ftp://a.example:21": "", "file:///a": "", "http://u@a.example": "", "http:///a": "", "a.example": "",
		"http://a.example:99999": "",
	} {
		u, _ := url.Parse(raw)
		if got, err := Origin(u); got != want || (err != nil) != (want == "") {
			t.Errorf("%s: got %q, %v", raw, got, err)
		}
	}
}

// network is a make-believe internet: whatever is dialed, one local server answers.
type network struct {
	sync.Mutex
	server  *httptest.Server
	dialed  []string
	lookups int
}

func newNetwork(t *testing.T, h http.HandlerFunc) *network {
	n := &network{server: httptest.NewServer(h)}
	t.Cleanup(n.server.Close)
	return n
}

func (n *network) options(allowed ...string) Options {
	return Options{
		Allow: func(origin string) bool { return slices.Contains(allowed, origin) },
		Resolve: func(_ context.Context, host string) (addrs []netip.Addr, _ error) {
			n.Lock()
			defer n.Unlock()
			n.lookups++
			answer := map[string]string{
				"public.example": "93.184.216.34", "inner.example": "10.0.0.1", marker + ".example": "10.0.0.2",
				"mixed.example": "10.0.0.1 93.184.216.34", "dual.example": "2606:2800:220:1::1 93.184.216.34",
				"fickle.example": []string{"10.0.0.1", "93.184.216.34"}[n.lookups%2],
			}[host]
			for addr := range strings.FieldsSeq(answer) {
				addrs = append(addrs, netip.MustParseAddr(addr))
			}
			return addrs, nil
		},
		Dial: func(ctx context.Context, addr netip.AddrPort) (net.Conn, error) {
			if addr.Addr().Is6() { // a route that drops everything
				<-ctx.Done()
				return nil, ctx.Err()
			}
			n.Lock()
			defer n.Unlock()
			n.dialed = append(n.dialed, addr.String())
			return net.Dial("tcp", n.server.Listener.Addr().String())
		},
	}
}

func check(t *testing.T, err, want error) {
	t.Helper()
	if !errors.Is(err, want) || err != nil && strings.Contains(err.Error(), marker) {
		t.Errorf("got %v, want %v", err, want)
	}
}

func TestAddressGuard(t *testing.T) {
	const public, inner = "93.184.216.34:80", "10.0.0.1:80"
	for _, c := range []struct {
		url, allow string
		want       error
		dialed     []string
	}{
		{"http://public.example", "", nil, []string{public}},
		{"http://mixed.example", "", nil, []string{public}},
		{"http://dual.example", "", nil, []string{public}},
		{"http://inner.example", "", ErrNotPublic, nil},
		{"http://10.0.0.1", "", ErrNotPublic, nil},
		{"http://[::ffff:10.0.0.1]", "", ErrNotPublic, nil},
		{"http://unknown.example", "", ErrNoSuchHost, nil},
		{"http://INNER.example:80", "http://inner.example", nil, []string{inner}},
		{"http://inner.example:81", "http://inner.example", ErrNotPublic, nil},
		{"https://inner.example:80", "http://inner.example", ErrNotPublic, nil},
		{"http://public.example/?to=http://" + marker + ".example", "", ErrNotPublic, []string{public}},
		{"http://inner.example/?to=http://10.0.0.1", "http://inner.example", ErrNotPublic, []string{inner}},
		{"http://fickle.example/?to=/", "", ErrNotPublic, []string{public}},
		{"http://public.example/?to=file:///" + marker, "", ErrURL, []string{public}},
		{"http://public.example/?to=http://" + marker + "@public.example", "", ErrURL, []string{public}},
	} {
		t.Run(c.url, func(t *testing.T) {
			n := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
				if to := r.URL.Query().Get("to"); to != "" {
					http.Redirect(w, r, to, http.StatusFound)
				}
			})
			_, err := Get(t.Context(), c.url, n.options(c.allow))
			check(t, err, c.want)
			if !slices.Equal(n.dialed, c.dialed) {
				t.Errorf("dialed %v, want %v", n.dialed, c.dialed)
			}
		})
	}
}

func allow(s *httptest.Server) Options {
	return Options{Allow: func(origin string) bool { return origin == s.URL }}
}

func TestGet(t *testing.T) {
	s := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		if r.URL.Path == "/start" {
			http.SetCookie(w, &http.Cookie{Name: "a", Value: "b"})
			http.Redirect(w, r, "end", http.StatusMovedPermanently)
			return
		}
		if r.Header.Get("Cookie") != "" || r.Referer() != "" {
			t.Errorf("sent %v", r.Header)
		}
		w.Header().Set("Content-Type", "text/html; charset=latin1")
		w.Header().Set("Content-Encoding", "gzip")
		w.WriteHeader(http.StatusNotFound)
		z := gzip.NewWriter(w)
		fmt.Fprint(z, "caf\xe9")
		z.Close()
	}).server
	p, err := Get(t.Context(), s.URL+"/start", allow(s))
	if err != nil || p.URL != s.URL+"/end" || p.Status != 404 || p.ContentType != "text/html; charset=latin1" ||
		string(p.Body) != "caf\xe9" {
		t.Errorf("got %+v, %v", p, err)
	}
}

func TestLimitsAndErrors(t *testing.T) {
	for name, c := range map[string]struct {
		handler http.HandlerFunc
		want    error
	}{
		"at the limit": {func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, MaxBody)) }, nil},
		"over the limit": {
			func(w http.ResponseWriter, _ *http.Request) { _, _ = w.Write(make([]byte, MaxBody+1)) }, ErrTooLarge,
		},
		"over it once decompressed": {func(w http.ResponseWriter, _ *http.Request) {
			w.Header().Set("Content-Encoding", "gzip")
			z, _ := gzip.NewWriterLevel(w, gzip.BestSpeed)
			_, _ = z.Write(make([]byte, MaxBody+1))
			z.Close()
		}, ErrTooLarge},
		"other compression": {
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Encoding", "br") }, ErrEncoding,
		},
		"redirect loop": {
			func(w http.ResponseWriter, r *http.Request) { http.Redirect(w, r, "/"+marker, http.StatusFound) },
			ErrRedirects,
		},
		"cut off": {
			func(w http.ResponseWriter, _ *http.Request) { w.Header().Set("Content-Length", "9") }, ErrConnection,
		},
		"not HTTP": {func(w http.ResponseWriter, _ *http.Request) {
			conn, _, _ := http.NewResponseController(w).Hijack()
			fmt.Fprintln(conn, marker)
			conn.Close()
		}, ErrConnection},
	} {
		t.Run(name, func(t *testing.T) {
			s := newNetwork(t, c.handler).server
			_, err := Get(t.Context(), s.URL, allow(s))
			check(t, err, c.want)
		})
	}
}

func TestStalledBody(t *testing.T) {
	s := newNetwork(t, func(w http.ResponseWriter, r *http.Request) {
		w.(http.Flusher).Flush()
		<-r.Context().Done()
	}).server
	ctx, cancel := context.WithTimeout(t.Context(), 100*time.Millisecond)
	defer cancel()
	_, err := Get(ctx, s.URL, allow(s))
	check(t, err, ErrTimeout)
}

func TestUntrustedCertificate(t *testing.T) {
	s := httptest.NewUnstartedServer(http.NotFoundHandler())
	s.Config.ErrorLog = log.New(io.Discard, "", 0)
	s.StartTLS()
	defer s.Close()
	_, err := Get(t.Context(), s.URL, allow(s))
	check(t, err, ErrCertificate)
}
