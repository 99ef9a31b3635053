// These open a host some hundred times, one after another, which takes the race detector minutes and shows it nothing.
//go:build !race

package host_test

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// eachFault runs a scenario with the store failing at its first read or write, then at its second, and so on.
// prepare runs before a restart, so that nothing is cached. check runs once the store works again.
func eachFault(
	t *testing.T, prepare func(h *host.Host, name string), act func(h *host.Host, name string) (check func()),
) {
	home := hosttest.Home(t, "[servers.own]\ntrust = 'trusted'\nhops = []")
	afterPause(t, home, 0, func(h *host.Host) { prepare(h, "c1") })
	for n, reached := int32(1), true; reached; n++ {
		name := fmt.Sprint("c", n)
		afterPause(t, home, 0, func(h *host.Host) {
			var uses atomic.Int32
			h.InjectFaults(func() error {
				if uses.Add(1) == n {
					return errors.New("an injected fault")
				}
				return nil
			})
			check := act(h, name)
			h.InjectFaults(func() error { return nil })
			reached = uses.Load() >= n
			check()
			if _, err := h.Verify(t.Context(), false); err != nil || !reached && n < 4 {
				t.Fatalf("after fault %d: %v", n, err)
			}
			prepare(h, fmt.Sprint("c", n+1))
		})
	}
}

func quietLink(t *testing.T, h *host.Host, server, context string) *gateLink {
	l := &gateLink{t: t, h: h, tools: gateTools}
	l.Client = hosttest.Connect(
		t,
		h,
		host.Peer{Caller: host.Caller{Context: context}, Server: server},
		hosttest.Server(l.serve).Dial,
	)
	return l
}

func TestR10AFaultNeverReleasesWhatHasNoRecord(t *testing.T) {
	t.Parallel()
	demote := func(h *host.Host, name string) {
		namedLink(t, h, "own", name)
		_, err := h.Revoke(t.Context(), host.Revocation{Server: "own"})
		hosttest.Must(t, err)
	}
	eachFault(t, demote, func(h *host.Host, name string) func() {
		l := quietLink(t, h, "own", name)
		r := l.says("ZZ words at https://a.example").call("get", "{}")
		return func() {
			if !strings.Contains(r.String(), "ZZ") {
				if !r.Failed() {
					t.Errorf("%s: nothing was released, and no error said so: %s", name, r)
				}
				return
			}
			d, err := h.Show(t.Context(), r.Clearance("call"))
			if _, framed := hosttest.Unframe(r.Text()); err != nil || !framed || d.Request == nil || d.Result == nil ||
				d.Payload != "kept" {
				t.Errorf("%s: %s has the record %+v, %v", name, r, d, err)
			}
			l.stopped("write", "put", "{}")
		}
	})
}

func TestR10AFaultNeverAllows(t *testing.T) {
	t.Parallel()
	const arguments = `{"url":"https://a.example/new"}`
	spend := func(h *host.Host, name string) { // so that a used approval and a withdrawn grant are in the store
		l := namedLink(t, h, "s", name).taint()
		l.decide(l.stopped("write, url", "put", arguments), clearance.Always)
		l.passes("put", arguments)
		withdrawAll(t, h)
	}
	for way, allows := range map[string]func(h *host.Host, who host.Caller) bool{
		"MCP": func(h *host.Host, who host.Caller) bool {
			l := quietLink(t, h, "s", who.Context)
			return !l.call("put", arguments).Failed() || l.sent() > 0
		},
		"Gate": func(h *host.Host, who host.Caller) bool {
			d, _ := h.Gate(t.Context(), host.GateRequest{
				Caller: who, Server: "s", Tool: "put", Arguments: []byte(arguments),
			})
			return d.Decision == host.Allow
		},
		"GateNative": func(h *host.Host, who host.Caller) bool {
			d, _ := h.GateNative(t.Context(), host.NativeCall{
				Agent: host.Agent{Caller: who}, Server: "s", Tool: "put", Arguments: []byte(arguments),
			})
			return d.Allow
		},
	} {
		eachFault(t, spend, func(h *host.Host, name string) func() {
			if allows(h, host.Caller{Context: name}) {
				t.Errorf("%s: %s allowed a write", name, way)
			}
			return func() {}
		})
	}
}

func TestR10AnErrorNeverComesWithAYes(t *testing.T) {
	t.Parallel()
	eachFault(t, func(*host.Host, string) {}, func(h *host.Host, name string) func() {
		who := host.Caller{Context: name}
		d, err := h.Gate(t.Context(), host.GateRequest{Caller: who, Server: "s", Tool: "put"})
		native, nativeErr := h.GateNative(
			t.Context(),
			host.NativeCall{Agent: host.Agent{Caller: who}, Server: "s", Tool: "put"},
		)
		return func() {
			if (d.Decision == host.Allow) != (err == nil) || native.Allow != (nativeErr == nil) {
				t.Errorf("%s: got %+v, %v; and %+v, %v", name, d, err, native, nativeErr)
			}
			if shown, showErr := h.Show(t.Context(), d.Call); err == nil &&
				(showErr != nil || !shown.Request.Request.Allowed) {
				t.Errorf("%s: the allowed call has the record %+v, %v", name, shown, showErr)
			}
		}
	})
}
