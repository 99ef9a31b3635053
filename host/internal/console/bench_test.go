package console

import (
	"fmt"
	"net/http"
	"testing"
	"time"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// BenchmarkPages makes each page's requests, one after another, with 100,000 calls in 1,000 contexts stored.
// It reports the slowest opening as a share of the 200 ms that a page may take.
func BenchmarkPages(b *testing.B) {
	v := visit(b, "")
	var first string
	for n := range 100_000 {
		caller, server := host.Caller{Context: fmt.Sprint("context-", n/100)}, fmt.Sprint("server-", n%5)
		d, err := v.host.Gate(
			b.Context(),
			host.GateRequest{Caller: caller, Server: server, Tool: "read", ReadOnly: true},
		)
		hosttest.Must(b, err)
		if call := v.admit(host.AdmitRequest{
			Caller: caller, Source: server + "/read", Call: d.Call, Content: fmt.Append(nil, "result ", n),
		}); n == 0 {
			first = call
		}
	}
	v.write(`{"to":"someone"}`)
	calls := func(filter string) []string { return []string{"/api/calls?" + filter, "/api/tallies", "/api/names"} }
	for _, page := range []struct {
		name  string
		paths []string
	}{
		{"calls", calls("")},
		{"calls/oldest-context", calls("context=context-0")},
		{"calls/no-such-server", calls("server=none")},
		{"calls/none-unanswered", calls("verdict=sent")},
		{"calls/long-ago", calls("until=2020-01-01T00:00:00Z")},
		{"call", []string{"/api/calls/" + first, "/api/calls/" + first + "/blocks"}},
		{"approvals", []string{"/api/approvals"}},
		{"contexts", []string{"/api/contexts"}},
	} {
		b.Run(page.name, func(b *testing.B) {
			v.t = b
			var slowest time.Duration
			for b.Loop() {
				start := time.Now()
				for _, path := range append(page.paths, "/api/pulse") {
					if r := v.send("GET", path, ""); r.status != http.StatusOK {
						b.Fatalf("%s: %s", path, r.body)
					}
				}
				slowest = max(slowest, time.Since(start))
			}
			b.ReportMetric(float64(slowest)/float64(200*time.Millisecond), "slowest/target")
		})
	}
}
