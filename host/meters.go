package host

import (
	"context"
	"fmt"
	"io"
	"sync"
	"time"

	"github.com/VictoriaMetrics/metrics"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Tally is the verdicts of one hour.
type Tally struct {
	Hour        time.Time `json:"hour"`
	Cleared     int       `json:"cleared"`
	Framed      int       `json:"framed"`
	Quarantined int       `json:"quarantined"`
	Held        int       `json:"held"`
}

var tallies = cache.Table[Tally]{Name: "tally"}

// meters counts what the host does. Every label is a word of the host's or the policy's.
type meters struct {
	set          *metrics.Set
	hits, misses *metrics.Counter

	mu     sync.Mutex
	recent Tally // not yet stored
}

func newMeters(store *cache.Store) *meters {
	set := metrics.NewSet()
	set.NewGauge(`quarantine_store_bytes{part="log"}`, func() float64 { return float64(store.Usage().Log) })
	set.NewGauge(`quarantine_store_bytes{part="archive"}`, func() float64 { return float64(store.Usage().Archive) })
	set.NewGauge(`quarantine_store_bytes{part="payloads"}`, func() float64 { return float64(store.Usage().Payloads) })
	set.NewGauge(`quarantine_records`, func() float64 { return float64(store.Last()) })
	return &meters{set: set, hits: set.NewCounter("quarantine_cache_hits_total"), misses: set.NewCounter("quarantine_cache_misses_total")}
}

func (m *meters) judged(v clearance.Verdict, r clearance.Reason) {
	m.set.GetOrCreateCounter(`quarantine_verdicts_total{verdict="` + string(v) + `",reason="` + string(r) + `"}`).Inc()
	m.mu.Lock()
	defer m.mu.Unlock()
	switch v {
	case clearance.Cleared:
		m.recent.Cleared++
	case clearance.Framed:
		m.recent.Framed++
	default:
		m.recent.Quarantined++
	}
}

func (m *meters) held(holds []clearance.Hold) {
	for _, h := range holds {
		m.set.GetOrCreateCounter(`quarantine_holds_total{rule="` + string(h.Rule) + `"}`).Inc()
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	m.recent.Held++
}

func (m *meters) ran(guest string, took time.Duration, fuel uint64) {
	label := `{guest="` + clearance.SafeName(guest) + `"}`
	m.set.GetOrCreateCounter("quarantine_guest_runs_total" + label).Inc()
	m.set.GetOrCreateFloatCounter("quarantine_guest_seconds_total" + label).Add(took.Seconds())
	m.set.GetOrCreateCounter("quarantine_guest_fuel_total" + label).AddInt64(int64(fuel))
}

func (m *meters) looked(hit bool) {
	if hit {
		m.hits.Inc()
	} else {
		m.misses.Inc()
	}
}

func tallyKey(hour time.Time) string { return fmt.Sprintf("%012d", hour.Unix()) }

func (m *meters) flush(store *cache.Store) error {
	m.mu.Lock()
	add := m.recent
	m.recent = Tally{}
	m.mu.Unlock()
	if add == (Tally{}) {
		return nil
	}
	hour := time.Now().UTC().Truncate(time.Hour)
	return store.Update(func(tx *cache.Tx) error {
		t, _ := tallies.Get(tx, tallyKey(hour))
		tallies.PutFor(tx, tallyKey(hour), Tally{hour, t.Cleared + add.Cleared, t.Framed + add.Framed, t.Quarantined + add.Quarantined, t.Held + add.Held}, 31*day)
		return nil
	})
}

// Tallies returns the verdicts of each hour of the last 31 days that had any, oldest first.
func (h *Host) Tallies(context.Context) ([]Tally, error) {
	if err := h.meters.flush(h.store); err != nil {
		return nil, err
	}
	return tallies.All(h.store)
}

// WriteMetrics writes the host's counters in Prometheus's text format.
func (h *Host) WriteMetrics(w io.Writer) { h.meters.set.WritePrometheus(w) }
