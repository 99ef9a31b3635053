package httpapi

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	mcpserver "github.com/mark3labs/mcp-go/server"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

// peers are the other programs that the test binary can be.
var peers = map[string]func(){"-peer.source": runSource, "-peer.relay": runPlainRelay}

var sizes = []struct {
	name  string
	bytes int
}{{"1KB", 1 << 10}, {"100KB", 100 << 10}, {"1MB", 1 << 20}}

var fillers sync.Map

// uniqueText returns a JSON string that holds about size bytes of JSON text, and differs for each n.
func uniqueText(size int, n int64) string {
	filler, ok := fillers.Load(size)
	if !ok {
		var text strings.Builder
		for i := 0; text.Len() < size; i++ {
			fmt.Fprintf(&text, `{"id":%d,"state":"open","title":"The export of report %d is slow","body":"It began on Monday.\nSee the log for details."},`, i, i*7919)
		}
		filler = hosttest.Quote(text.String()[:size])[1:]
		fillers.Store(size, filler)
	}
	return `"[` + strconv.FormatInt(n, 10) + "," + filler.(string)
}

// runSource is a stdio server that does as little as it can.
func runSource() {
	out := bufio.NewWriterSize(os.Stdout, 2<<20)
	for in := bufio.NewScanner(os.Stdin); in.Scan(); {
		request := gjson.Parse(in.Text())
		reply := `"error":{"code":-32601,"message":"no such method"}`
		switch arguments := request.Get("params.arguments"); request.Get("method").Str {
		case "initialize":
			reply = `"result":{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"source","version":"1"}}`
		case "tools/call":
			reply = `"result":{"content":[{"type":"text","text":` + uniqueText(int(arguments.Get("size").Int()), arguments.Get("n").Int()) + `}]}`
		}
		if id := request.Get("id"); id.Exists() {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,%s}`+"\n", id.Raw, reply)
			_ = out.Flush()
		}
	}
}

// runPlainRelay is the baseline: mcp-go's typed client into its typed server, with no checks.
func runPlainRelay() {
	must := func(err error) {
		if err != nil {
			panic(err)
		}
	}
	source, err := client.NewStdioMCPClient(os.Args[0], nil, "-peer.source")
	must(err)
	_, err = source.Initialize(context.Background(), mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: "2025-11-25"}})
	must(err)
	relay := mcpserver.NewMCPServer("relay", "1")
	relay.AddTool(mcp.NewTool("get"), func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return source.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: r.Params.Name, Arguments: r.Params.Arguments}})
	})
	l, err := net.Listen("tcp", "127.0.0.1:0")
	must(err)
	fmt.Fprintln(os.Stderr, "listening on", l.Addr())
	must(http.Serve(l, mcpserver.NewStreamableHTTPServer(relay)))
}

// fetch times one request up to the last byte of its reply, which it does not parse.
func fetch(b *testing.B, c webtest.Client, path, body string, into []byte) (time.Duration, []byte) {
	began := time.Now()
	s := c.Open(http.MethodPost, path, body)
	defer s.Close()
	reply := s.ReadAll(into)
	if s.Status != http.StatusOK {
		b.Errorf("got %d %.300s", s.Status, reply)
	}
	return time.Since(began), reply
}

func quantile(took []time.Duration, q float64) float64 {
	slices.Sort(took)
	return float64(took[int(q*float64(len(took)-1))]) / float64(time.Millisecond)
}

const warmUp = 20

// BenchmarkMCP reports the median latency that /mcp/NAME adds to a direct stdio
// call, as a ratio to what a plain relay adds. The targets are 1.0 at 1 KB and 0.5 above.
func BenchmarkMCP(b *testing.B) {
	self, err := os.Executable()
	hosttest.Must(b, err)
	ours := webtest.Serve(b, "page_bytes = 0\n"+webtest.Offer("source", []string{self, "-peer.source"})+`read_only = ["get"]`)
	address, _ := webtest.Start(b, exec.Command(self, "-peer.relay"), "listening on ", "\n")
	plain := webtest.NewClient(b, "http://"+address, "none")
	source := exec.Command(self, "-peer.source")
	stdin, _ := source.StdinPipe()
	stdout, _ := source.StdoutPipe()
	hosttest.Must(b, source.Start())
	defer func() { _, _ = stdin.Close(), source.Wait() }()
	direct, buffer := bufio.NewReaderSize(stdout, 2<<20), make([]byte, 0, 2<<20)
	const path = "/mcp/source"
	n := 0
	for _, era := range []struct {
		name    string
		relays  []webtest.Client
		members []string
	}{
		{"session", []webtest.Client{plain.Session(path, "{}"), ours.Session(path, "{}")}, nil},
		{"stateless", []webtest.Client{plain.Stateless("tools/call", "get"), ours.Stateless("tools/call", "get")}, []string{webtest.Meta}},
	} {
		for _, size := range sizes {
			b.Run(era.name+"/"+size.name, func(b *testing.B) {
				var took [3][]time.Duration // plain, ours, direct
				round := func() {
					n++
					body := webtest.Call(strconv.Itoa(n), "get", fmt.Sprintf(`{"size":%d,"n":%d}`, size.bytes, n), era.members...)
					for turn := range 3 {
						var reply []byte
						i, began := (turn+n)%3, time.Now()
						if i < 2 {
							_, reply = fetch(b, era.relays[i], path, body, buffer)
						} else {
							fmt.Fprintln(stdin, body)
							reply, _ = direct.ReadSlice('\n')
						}
						if took[i] = append(took[i], time.Since(began)); len(reply) < size.bytes {
							b.Fatalf("got %.300s", reply)
						}
					}
				}
				for range warmUp {
					round()
				}
				for took = [3][]time.Duration{}; b.Loop(); {
					round()
				}
				base := quantile(took[2], 0.5)
				theirs, added := quantile(took[0], 0.5)-base, quantile(took[1], 0.5)-base
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(added, "added-ms")
				b.ReportMetric(theirs, "plain-added-ms")
				b.ReportMetric(added/theirs, "x-plain")
			})
		}
	}
}

func admitBody(context, posture string, size int, n int64) string {
	return `{"context":"` + context + `","posture":"` + posture + `","source":"tracker/list","text":` + uniqueText(size, n) + `}`
}

func BenchmarkAdmit(b *testing.B) {
	s, buffer, n := webtest.Serve(b, "page_bytes = 0"), make([]byte, 0, 2<<20), int64(0)
	for _, posture := range []string{"frame", "strict", "sealed"} {
		for _, size := range sizes {
			b.Run(posture+"/"+size.name, func(b *testing.B) {
				admit := func() time.Duration {
					n++
					took, _ := fetch(b, s.Client, "/v1/admit", admitBody(posture, posture, size.bytes, n), buffer)
					return took
				}
				for range warmUp {
					admit()
				}
				var took []time.Duration
				for b.Loop() {
					took = append(took, admit())
				}
				b.ReportMetric(0, "ns/op")
				b.ReportMetric(quantile(took, 0.5), "median-ms")
				b.ReportMetric(quantile(took, 0.99), "p99-ms")
			})
		}
	}
}

// BenchmarkAdmitFrom32Clients wants 3,000 results of 1 KB a second, with the service under 300 MB.
func BenchmarkAdmitFrom32Clients(b *testing.B) {
	s := webtest.Serve(b, "")
	var n atomic.Int64
	burst := func(length time.Duration) []time.Duration {
		var took [32][]time.Duration
		var clients sync.WaitGroup
		for i := range took {
			clients.Go(func() {
				buffer, context := make([]byte, 0, 4<<10), fmt.Sprint("agent", i)
				for end := time.Now().Add(length); time.Now().Before(end); {
					d, _ := fetch(b, s.Client, "/v1/admit", admitBody(context, "frame", 1<<10, n.Add(1)), buffer)
					took[i] = append(took[i], d)
				}
			})
		}
		clients.Wait()
		return slices.Concat(took[:]...)
	}
	burst(time.Second)
	var took []time.Duration
	for b.Loop() {
		took = append(took, burst(10*time.Second)...) // long enough for the store to flush and compact
	}
	b.ReportMetric(0, "ns/op")
	b.ReportMetric(float64(len(took))/b.Elapsed().Seconds(), "results/s")
	b.ReportMetric(quantile(took, 0.99), "p99-ms")
	status, _ := os.ReadFile(fmt.Sprintf("/proc/%d/status", s.Process.Pid))
	if _, peak, ok := strings.Cut(string(status), "VmHWM:"); ok { // only Linux tells
		kilobytes, _ := strconv.ParseFloat(strings.Fields(peak)[0], 64)
		b.ReportMetric(kilobytes/1024, "peak-MB")
	}
}
