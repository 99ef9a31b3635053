package fetch

import (
	"context"
	"net"
	"net/netip"
	"slices"
	"strings"
	"time"

	"code.dny.dev/ssrf"
)

// headStart is how long an address has to answer before the next is tried too.
const headStart = 300 * time.Millisecond

// isPublic reports whether addr is on the public internet, for a machine with these interfaces.
func isPublic(addr netip.Addr, interfaces []net.Addr) bool {
	if addr.Zone() != "" {
		return false
	}
	// These two forms lead to the IPv4 address in their last four bytes.
	if b := addr.As16(); addr.Is4In6() || ssrf.IPv6NAT64Prefix.Contains(addr) {
		addr = netip.AddrFrom4([4]byte(b[12:]))
	}
	if slices.ContainsFunc(interfaces, func(own net.Addr) bool { return isNear(addr, own) }) {
		return false
	}
	if addr == netip.AddrFrom4([4]byte{168, 63, 129, 16}) { // inside Azure, each machine's own platform service
		return false
	}
	guardian := ssrf.New(ssrf.WithAnyPort(), ssrf.WithAnyNetwork())
	return guardian.Safe("tcp", netip.AddrPortFrom(addr, 443).String(), nil) == nil
}

// isNear reports whether addr is an interface's own, or on its IPv6 link. Such
// addresses can be global, but from here no firewall stands before them. An IPv4
// network that is global is a provider's, and holds other people's sites.
func isNear(addr netip.Addr, own net.Addr) bool {
	link, err := netip.ParsePrefix(own.String())
	return err == nil && (addr == link.Addr() || addr.Is6() && link.Bits() >= 64 && link.Contains(addr))
}

// connect resolves a name once and dials the very addresses that it checked,
// so that a name cannot change its answer in between.
func (o Options) connect(ctx context.Context, hostPort string, named bool) (net.Conn, error) {
	host, service, err := net.SplitHostPort(hostPort)
	if err != nil {
		return nil, ErrURL
	}
	port, err := net.LookupPort("tcp", service)
	if err != nil {
		return nil, ErrURL
	}
	addrs, err := o.resolve(ctx, strings.ToLower(host))
	if err != nil || len(addrs) == 0 {
		return nil, ErrNoSuchHost
	}
	if !named {
		interfaces, _ := net.InterfaceAddrs() // some sandboxes hide them
		addrs = slices.DeleteFunc(slices.Clone(addrs), func(a netip.Addr) bool { return !isPublic(a, interfaces) })
		if len(addrs) == 0 {
			return nil, ErrNotPublic
		}
	}
	return o.dialFirst(ctx, addrs[:min(len(addrs), 16)], uint16(port))
}

func (o Options) resolve(ctx context.Context, host string) ([]netip.Addr, error) {
	if addr, err := netip.ParseAddr(host); err == nil {
		return []netip.Addr{addr}, nil
	}
	if o.Resolve != nil {
		return o.Resolve(ctx, host)
	}
	return net.DefaultResolver.LookupNetIP(ctx, "ip", host)
}

// dialFirst returns a connection to whichever address answers first, so that a
// broken IPv6 route costs only a moment.
func (o Options) dialFirst(ctx context.Context, addrs []netip.Addr, port uint16) (net.Conn, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	results := make(chan net.Conn) // nil for a failure
	for pending := 0; len(addrs) > 0 || pending > 0; {
		var next <-chan time.Time
		if len(addrs) > 0 {
			go o.dial(ctx, netip.AddrPortFrom(addrs[0].Unmap(), port), results)
			addrs = addrs[1:]
			pending++
			next = time.After(headStart)
		}
		select {
		case conn := <-results:
			pending--
			if conn != nil {
				return conn, nil
			}
		case <-next:
		case <-ctx.Done():
			return nil, ctx.Err()
		}
	}
	return nil, ErrConnection
}

func (o Options) dial(ctx context.Context, addr netip.AddrPort, results chan<- net.Conn) {
	var conn net.Conn
	if o.Dial != nil {
		conn, _ = o.Dial(ctx, addr)
	} else {
		conn, _ = new(net.Dialer).DialContext(ctx, "tcp", addr.String())
	}
	select {
	case results <- conn:
	case <-ctx.Done():
		if conn != nil {
			conn.Close()
		}
	}
}
