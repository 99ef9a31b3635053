package bench

import (
	"context"
	"fmt"
	"maps"
	"os/exec"
	"slices"
	"strconv"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

var (
	sizes        = []int{1_000, 100_000, 1_000_000}
	postures     = []string{"frame", "strict", "sealed"}
	resultShapes = []string{"cjk", "arabic", "escapes", "blocks", "structured", "image"}
)

func sizeName(size int) string {
	if size >= 1_000_000 {
		return fmt.Sprint(size/1_000_000, "MB")
	}
	return fmt.Sprint(size/1000, "KB")
}

// policy leaves every check on. Paging is off, so that all of a result is delivered, as the relay delivers it.
func policy(posture string) string { return "page_bytes = 0\nposture = \"" + posture + `"` }

// medians times each of fs in turns, so that a noisy moment falls on all alike, and returns their medians in
// microseconds.
func medians(b *testing.B, perTurn int, fs ...func()) []float64 {
	return pacedMedians(b, perTurn, 0, fs...)
}

func pacedMedians(b *testing.B, perTurn int, pause time.Duration, fs ...func()) []float64 {
	took := make([][]time.Duration, len(fs))
	turn := func() {
		for i, f := range fs {
			for range perTurn {
				time.Sleep(pause)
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

func atEachSize(b *testing.B, names []string, f func(b *testing.B, name string, size int)) {
	for _, name := range names {
		for _, size := range sizes {
			b.Run(name+"/"+sizeName(size), func(b *testing.B) { f(b, name, size) })
		}
	}
}

// A requester makes one request, and returns the length of its reply.
type requester func(method, params string) int

func overStdio(b *testing.B, cmd *exec.Cmd) requester {
	p := connect(b, cmd)
	return func(method, params string) int { return p.call(b, method, params) }
}

const mcpPath = "/mcp/bench"

func overHTTP(b *testing.B, c webtest.Client, members ...string) requester {
	buffer, id := make([]byte, 0, 4<<20), 0
	return func(method, params string) int {
		id++
		all := slices.DeleteFunc(
			append([]string{params[1 : len(params)-1]}, members...),
			func(m string) bool { return m == "" },
		)
		return len(post(b, c, mcpPath, webtest.Message(strconv.Itoa(id), method, all...), buffer))
	}
}

func relayCommand(b *testing.B, role string, server []string) *exec.Cmd {
	return command(self(b, append([]string{role}, server...)...))
}

func httpRelay(b *testing.B, role string, server []string) webtest.Client {
	address, _ := webtest.Start(b, relayCommand(b, role, server), listening, "\n")
	return webtest.NewClient(b, "http://"+address, "none")
}

func offer(b *testing.B, posture string, server []string) webtest.Client {
	return webtest.Serve(b, policy(posture)+"\n"+webtest.Offer("bench", server)+`read_only = ["get"]`).Client
}

// A contest puts the plain relay, and what is held against it, each in front of its own server.
type contest func(b *testing.B, posture string, server []string) (plain, other requester)

func wrapped(b *testing.B, posture string, server []string) (plain, other requester) {
	return overStdio(b, relayCommand(b, "-plain.stdio", server)), overStdio(b,
		wrapCommand(hosttest.NewMachine(b, policy(posture)), server))
}

func inSession(b *testing.B, posture string, server []string) (plain, other requester) {
	return overHTTP(b, httpRelay(b, "-plain.http", server).Session(mcpPath, "{}")), overHTTP(b,
		offer(b, posture, server).Session(mcpPath, "{}"))
}

func stateless(b *testing.B, posture string, server []string) (plain, other requester) {
	return overHTTP(b, httpRelay(b, "-plain.http", server).Stateless("tools/call", "get"), webtest.Meta),
		overHTTP(b, offer(b, posture, server).Stateless("tools/call", "get"), webtest.Meta)
}

// addedLatency reports what each side of a contest adds to a direct connection on stdio. With a pause, every call finds
// the machine idle.
func addedLatency(b *testing.B, c contest, posture, name string, size int, pause time.Duration) {
	server, s := serverCommand(b, name, size), shapes[name](size)
	method, params := s.request()
	call := func(r requester) func() {
		return func() {
			if n := r(method, params); posture == "frame" && n < len(s.result)/3 {
				b.Fatalf("a reply of %d bytes cannot hold a result of %d", n, len(s.result))
			}
		}
	}
	plain, other := c(b, posture, server)
	m := pacedMedians(
		b,
		max(3, min(50, 1_000_000/size)),
		pause,
		call(overStdio(b, command(server))),
		call(plain),
		call(other),
	)
	b.ReportMetric(m[1]-m[0], "relay-µs")
	b.ReportMetric(m[2]-m[0], "added-µs")
	b.ReportMetric((m[2]-m[0])/(m[1]-m[0]), "x-relay")
}

func onJSON(b *testing.B, c contest) {
	atEachSize(
		b,
		postures,
		func(b *testing.B, posture string, size int) { addedLatency(b, c, posture, "json", size, 0) },
	)
	b.Run("frame/10KB", func(b *testing.B) { addedLatency(b, c, "frame", "json", 10_000, 0) })
	b.Run("paused/1KB", func(b *testing.B) { addedLatency(b, c, "frame", "json", 1000, 2*time.Millisecond) })
}

// BenchmarkWrap gives the latency that wrap adds to a direct connection, as a multiple of what the plain relay adds.
// The target is 1.0 at 1 KB, and 0.25 from 100 KB.
func BenchmarkWrap(b *testing.B) { onJSON(b, wrapped) }

// BenchmarkMCP is BenchmarkWrap for /mcp/NAME, against the plain relay on HTTP.
func BenchmarkMCP(b *testing.B) {
	b.Run("session", func(b *testing.B) { onJSON(b, inSession) })
	b.Run("stateless", func(b *testing.B) { onJSON(b, stateless) })
}

// BenchmarkShapes is BenchmarkWrap and BenchmarkMCP on other shapes. The target is 1.0.
func BenchmarkShapes(b *testing.B) {
	for i, c := range []contest{wrapped, inSession} {
		b.Run([]string{"wrap", "mcp"}[i], func(b *testing.B) {
			atEachSize(
				b,
				append(resultShapes, "arguments"),
				func(b *testing.B, name string, size int) { addedLatency(b, c, "frame", name, size, 0) },
			)
			b.Run("listing/500", func(b *testing.B) { addedLatency(b, c, "frame", "listing", 250_000, 0) })
		})
	}
}

// BenchmarkFloor gives the share of the plain relay's latency at 1 KB that no relay can avoid.
func BenchmarkFloor(b *testing.B) {
	b.Run("stdio", func(b *testing.B) {
		addedLatency(b, func(b *testing.B, _ string, server []string) (plain, other requester) {
			return overStdio(b, relayCommand(b, "-plain.stdio", server)), overStdio(b,
				relayCommand(b, "-copy.stdio", server))
		}, "frame", "json", 1000, 0)
	})
	b.Run("http", func(b *testing.B) {
		addedLatency(b, func(b *testing.B, _ string, server []string) (plain, other requester) {
			return overHTTP(b, httpRelay(b, "-plain.http", server).Session(mcpPath, "{}")), overHTTP(b,
				httpRelay(b, "-copy.http", server))
		}, "frame", "json", 1000, 0)
	})
}

// BenchmarkThroughput keeps 32 calls of 100 KB in flight. The target is twice the relay's rate.
func BenchmarkThroughput(b *testing.B) {
	const inFlight, calls = 32, 256
	server := serverCommand(b, "json", 100_000)
	plain, guarded := connect(b, relayCommand(b, "-plain.stdio", server)), connect(b,
		wrapCommand(hosttest.NewMachine(b, policy("frame")), server))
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

// BenchmarkPipeline is the service's share of a call, in this process, where -cpuprofile can see it.
func BenchmarkPipeline(b *testing.B) {
	for _, name := range slices.Sorted(maps.Keys(shapes)) {
		for _, size := range sizes[:2] {
			b.Run(name+"/"+sizeName(size), func(b *testing.B) {
				h, s := hosttest.Open(b, policy("frame")+"\n[servers.bench]\nread_only = ['get']"), shapes[name](size)
				method, params := s.request()
				peer := host.Peer{Server: "bench"}
				request, reply := []byte(`{"jsonrpc":"2.0","id":1,"method":"`+method+`","params":`+params+"}"), []byte(
					`{"jsonrpc":"2.0","id":1,"result":`+s.result+"}",
				)
				call := func() {
					d, err := h.Send(context.Background(), host.Outgoing{Peer: peer, Data: request})
					hosttest.Must(b, err)
					if got, err := h.Receive(context.Background(), host.Incoming{
						Peer: peer, Call: d.Call, Reply: true, Data: reply,
					}); err != nil || got.Warning != "" {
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
