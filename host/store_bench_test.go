package host_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/rs/zerolog"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/hosttest"
)

// BenchmarkMillionRecords admits to a full store and to an empty one in turn, so that both meet the same noise.
func BenchmarkMillionRecords(b *testing.B) {
	empty, full, text := newLedger(b, ""), newLedger(b, ""), strings.Repeat("lorem ", 170)
	r := *full.show(full.admit("talk", "web", text).Call).Result
	var opening time.Time
	full.restart(func() {
		s, err := cache.Open(full.Home(), zerolog.Nop())
		hosttest.Must(b, err)
		for range 2000 {
			hosttest.Must(b, s.Update("", func(tx *cache.Tx) error {
				for range 500 {
					r.Call, r.Context = fmt.Sprintf("c_%020d", tx.Last()), fmt.Sprint("earlier-", tx.Last()/1000)
					digest, step := clearance.Sum([]byte(r.Call)), &r.Result.Blocks[0].Steps[0]
					r.Result.Payload, step.Input, step.Output = digest, digest, digest
					tx.Append(r)
				}
				return nil
			}))
		}
		hosttest.Must(b, s.Close())
		opening = time.Now()
	})
	full.admit("talk", "web", text)
	first := time.Since(opening)
	full.wantTrace("talk", "") // it waits for the check of the whole store
	empty.admit("talk", "web", text)
	var took [2]time.Duration
	for n := 0; b.Loop(); n++ {
		for i, l := range []*ledger{empty, full} {
			started := time.Now()
			l.admit("talk", "web", fmt.Sprint(n, text))
			took[i] += time.Since(started)
		}
	}
	b.ReportMetric(float64(took[1])/float64(took[0]), "x-empty")
	b.ReportMetric(float64(first.Milliseconds()), "first-reply-ms")
}
