package host_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
)

// BenchmarkCacheHit gives how many times faster a whole Derive on about 100 KB is
// when its chain is cached, with the verdict and the record. The target is 20.
func BenchmarkCacheHit(b *testing.B) {
	for _, c := range [][3]string{
		{"jq", "json/wikidata-entities-q6-q42-p31.json", `{"query":".entities | keys"}`},
		{"html", "html/en-wikipedia-mycenaean-greek.html", "{}"},
	} {
		b.Run(c[0], func(b *testing.B) {
			input := corpustest.Real(b, c[1])
			h, who := hosttest.Open(b, ""), host.Caller{Context: "c", Posture: "sealed"}
			var took [2]time.Duration
			round := func(n int) {
				admitted, err := h.Admit(
					b.Context(),
					host.AdmitRequest{Caller: who, Source: fmt.Sprint("s", n), Content: input},
				)
				hosttest.Must(b, err)
				for i := range took { // a miss, then a hit
					started := time.Now()
					derived, err := h.Derive(
						b.Context(),
						host.DeriveRequest{
							Caller: who,
							Handle: hosttest.Handles(admitted.Text())[0],
							Guest:  c[0],
							Args:   []byte(c[2]),
						},
					)
					took[i] += time.Since(started)
					if hosttest.Must(b, err); !strings.Contains(derived.Text(), "Withheld") {
						b.Fatal(derived.Text())
					}
				}
			}
			round(0)
			clear(took[:]) // that one compiled the guest
			for n := 1; b.Loop(); n++ {
				round(n)
			}
			b.ReportMetric(0, "ns/op")
			b.ReportMetric(float64(took[1].Microseconds())/float64(b.N), "hit-µs")
			b.ReportMetric(float64(took[0])/float64(took[1]), "x-faster")
		})
	}
}
