package bench

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

var (
	sizes    = []int{1_000, 100_000, 1_000_000}
	postures = []string{"frame", "strict", "sealed"}
)

func sizeName(size int) string {
	if size >= 1_000_000 {
		return fmt.Sprint(size/1_000_000, "MB")
	}
	return fmt.Sprint(size/1000, "KB")
}

// policy leaves every check on. Paging is off, so that all of a result is delivered, as the relay delivers it.
func policy(posture string) string { return "page_bytes = 0\nposture = \"" + posture + `"` }

// medians times each of fs in turns, so that a noisy moment falls on all alike, and returns their medians in microseconds.
func medians(b *testing.B, perTurn int, fs ...func()) []float64 {
	took := make([][]time.Duration, len(fs))
	turn := func() {
		for i, f := range fs {
			for range perTurn {
				started := time.Now()
				f()
				took[i] = append(took[i], time.Since(started))
			}
		}
	}
	turn()
	clear(took) // that one warmed them up
	for b.Loop() {
		turn()
	}
	middle := make([]float64, len(fs))
	for i, times := range took {
		slices.Sort(times)
		middle[i] = float64(times[len(times)/2]) / 1e3
	}
	b.ReportMetric(0, "ns/op")
	return middle
}

func peers(b *testing.B, posture, name string, size int) (direct, plain, guarded *peer) {
	server := serverCommand(b, name, size)
	return connect(b, command(server)), connect(b, command(self(b, append([]string{relayRole}, server...)...))),
		connect(b, wrapCommand(hosttest.NewMachine(b, policy(posture)), server))
}

func addedLatency(b *testing.B, posture, name string, size int) {
	direct, plain, guarded := peers(b, posture, name, size)
	s := shapes[name](size)
	method, params := s.request()
	call := func(p *peer) func() {
		return func() {
			p.send(b, method, params)
			if n := p.receive(b); posture == "frame" && n < len(s.result)/3 {
				b.Fatalf("a reply of %d bytes cannot hold a result of %d", n, len(s.result))
			}
		}
	}
	m := medians(b, max(3, min(50, 1_000_000/size)), call(direct), call(plain), call(guarded))
	b.ReportMetric(m[1]-m[0], "relay-µs")
	b.ReportMetric(m[2]-m[0], "wrap-µs")
	b.ReportMetric((m[2]-m[0])/(m[1]-m[0]), "x-relay")
}

// BenchmarkWrap gives the latency that wrap adds to a direct connection, as a multiple of what the plain relay adds. The target is 0.5.
func BenchmarkWrap(b *testing.B) {
	for _, posture := range postures {
		for _, size := range sizes {
			b.Run(posture+"/"+sizeName(size), func(b *testing.B) { addedLatency(b, posture, "json", size) })
		}
	}
}

// BenchmarkShapes is BenchmarkWrap on other shapes. The target is 1.0.
func BenchmarkShapes(b *testing.B) {
	for _, name := range []string{"cjk", "arabic", "escapes", "blocks", "structured", "image", "arguments"} {
		for _, size := range sizes {
			b.Run(name+"/"+sizeName(size), func(b *testing.B) { addedLatency(b, "frame", name, size) })
		}
	}
	b.Run("listing/500", func(b *testing.B) { addedLatency(b, "frame", "listing", 250_000) })
}

// BenchmarkThroughput keeps 32 calls of 100 KB in flight. The target is twice the relay's rate.
func BenchmarkThroughput(b *testing.B) {
	const inFlight, calls = 32, 256
	_, plain, guarded := peers(b, "frame", "json", 100_000)
	method, params := shape{}.request()
	burst := func(p *peer) func() {
		return func() {
			for n := range calls + inFlight {
				if n >= inFlight {
					p.receive(b)
				}
				if n < calls {
					p.send(b, method, params)
				}
			}
		}
	}
	m := medians(b, 1, burst(plain), burst(guarded))
	b.ReportMetric(calls/m[0]*1e6, "relay-calls/s")
	b.ReportMetric(calls/m[1]*1e6, "wrap-calls/s")
	b.ReportMetric(m[0]/m[1], "x-relay")
}

// BenchmarkAdmit times one text through the Go API, and through the command as a whole process.
func BenchmarkAdmit(b *testing.B) {
	for _, posture := range postures {
		for _, size := range sizes {
			b.Run(posture+"/"+sizeName(size), func(b *testing.B) {
				h, m, text, n := hosttest.Open(b, policy(posture)), hosttest.NewMachine(b, policy(posture)), records(size, ""), 0
				fresh := func() string { n++; return strings.Replace(text, stamp, fmt.Sprint(n), 1) }
				took := medians(b, 5, func() {
					_, err := h.Admit(b.Context(), host.AdmitRequest{Caller: host.Caller{Context: "bench"}, Content: []byte(fresh())})
					hosttest.Must(b, err)
				}, func() { m.Run(fresh(), "admit", "--context", "bench") })
				b.ReportMetric(took[0], "go-api-µs")
				b.ReportMetric(took[1], "command-µs")
			})
		}
	}
}

// BenchmarkPipeline is the service's share of a call, in this process, where -cpuprofile can see it.
func BenchmarkPipeline(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, size := range sizes[:2] {
			b.Run(name+"/"+sizeName(size), func(b *testing.B) {
				h, s := hosttest.Open(b, policy("frame")+"\n[servers.bench]\nread_only = ['get']"), shapes[name](size)
				method, params := s.request()
				peer := host.Peer{Server: "bench"}
				request, reply := []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}"), []byte(`{"jsonrpc":"2.0","id":1,"result":`+s.result+"}")
				call := func() {
					d, err := h.Send(context.Background(), host.Outgoing{Peer: peer, Data: request})
					hosttest.Must(b, err)
					if got, err := h.Receive(context.Background(), host.Incoming{Peer: peer, Call: d.Call, Reply: true, Data: reply}); err != nil || got.Warning != "" {
						b.Fatal(err, got.Warning)
					}
				}
				call()
				b.ReportAllocs()
				for b.Loop() {
					call()
				}
			})
		}
	}
}
