package host_test

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
)

// BenchmarkAskEach reports what the host adds to each of 100 items, beyond sending the same requests bare.
func BenchmarkAskEach(b *testing.B) {
	const items = 100
	for _, size := range []int{1 << 10, 20 << 10} {
		b.Run(fmt.Sprintf("%dKB", size>>10), func(b *testing.B) {
			m := hosttest.NewModel(b, func(w http.ResponseWriter, r hosttest.ModelRequest) {
				hosttest.Complete(w, `{"answer":"ui"}`)
			})
			l := newLedger(b, m.Policy()+"parallel = 1")
			l.ask(l.admit("sealed", "tracker", `["warm"]`), ".[]")
			var asked, again, bare time.Duration
			for round := 0; b.Loop(); round++ {
				list := numbered(items, fmt.Sprint(round, strings.Repeat(" some words", size/11), " %d"))
				from := l.admit("sealed", "tracker", list)
				asked += timeOf(func() { l.ask(from, ".[]") })
				again += timeOf(func() { l.ask(from, ".[]") })
				requests := m.Requests()
				bare += timeOf(func() { postAll(b, m.URL, requests[len(requests)-items:]) })
			}
			perItem := func(d time.Duration) float64 { return d.Seconds() * 1000 / float64(items*b.N) }
			b.ReportMetric(perItem(asked-bare), "added-ms/item")
			b.ReportMetric(perItem(again), "cached-ms/item")
			b.ReportMetric(float64(asked)/float64(bare), "x-bare")
		})
	}
}

func timeOf(f func()) time.Duration {
	started := time.Now()
	f()
	return time.Since(started)
}

func postAll(b *testing.B, url string, requests []hosttest.ModelRequest) {
	for _, r := range requests {
		request, err := http.NewRequestWithContext(b.Context(), http.MethodPost, url+"/chat/completions",
			bytes.NewReader(r.JSON.Raw()))
		hosttest.Must(b, err)
		response, err := http.DefaultClient.Do(request)
		hosttest.Must(b, err)
		_, err = io.Copy(io.Discard, response.Body)
		hosttest.Must(b, err)
		hosttest.Must(b, response.Body.Close())
	}
}
