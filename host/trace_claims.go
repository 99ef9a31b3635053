package host

import (
	"cmp"
	"context"
	"errors"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Claim is something that a transcript says the host released: a call's result, or a text by its digest.
type Claim struct {
	Call string
	Text clearance.Digest
}

// Finding is what the log says of a Claim.
type Finding struct {
	Found bool
	Call  string
	Taint clearance.Taint
}

// Resolve holds claims against the envelopes.
func (h *Host) Resolve(_ context.Context, claims []Claim) ([]Finding, error) {
	var byCall, byText []int
	for i, claim := range claims {
		if claim.Text == (clearance.Digest{}) {
			byCall = append(byCall, i)
		} else {
			byText = append(byText, i)
		}
	}
	findings := make([]Finding, len(claims))
	var work errgroup.Group
	for some := range slices.Chunk(byCall, len(byCall)/runtime.GOMAXPROCS(0)+16) {
		work.Go(func() error { return h.findCalls(claims, some, findings) })
	}
	work.Go(func() error { return h.findTexts(claims, byText, findings) })
	return findings, work.Wait()
}

func (h *Host) findCalls(claims []Claim, which []int, findings []Finding) error {
	calls := make([]string, len(which))
	for n, i := range which {
		calls[n] = claims[i].Call
	}
	records, err := h.store.Results(calls...)
	for n := 0; n < len(records) && err == nil; n++ {
		if records[n].Result != nil {
			err = h.weigh(&findings[which[n]], records[n])
			continue
		}
		var request, result uint64
		request, result, err = h.store.CallRecords(calls[n][:min(len(calls[n]), 64)])
		if request != 0 && result == 0 {
			findings[which[n]] = Finding{true, calls[n], clearance.Unknown} // it was held, or its result was lost
		}
	}
	return err
}

func (h *Host) findTexts(claims []Claim, which []int, findings []Finding) error {
	texts := make([]clearance.Digest, len(which))
	for n, i := range which {
		texts[n] = claims[i].Text
	}
	released, err := h.store.EverReleased(texts)
	known := map[clearance.Digest]Finding{}
	for n := 0; n < len(texts) && err == nil; n++ {
		if !released[n] {
			continue
		}
		f, seen := known[texts[n]]
		if !seen {
			failed := h.recentReleases(texts[n], func(r clearance.Record) { err = cmp.Or(err, h.weigh(&f, r)) })
			known[texts[n]], err = f, cmp.Or(err, failed)
		}
		findings[which[n]] = f
	}
	return err
}

// weigh puts a result into f. Several calls may have released the same text, and the worst of them counts.
func (h *Host) weigh(f *Finding, r clearance.Record) error {
	revoked, err := h.revoked(r.Call)
	if taint := clearance.Seen(r.Result, revoked); !f.Found || !taint.Within(f.Taint) {
		*f = Finding{true, r.Call, taint}
	}
	return err
}

// recentReleases calls f on the latest results that released a text with no frame.
func (h *Host) recentReleases(text clearance.Digest, f func(clearance.Record)) error {
	left := 256
	return h.store.Releases(text, func(seq uint64) error {
		r, err := h.store.Record(seq)
		if err == nil && r.Result != nil {
			f(r)
		} else if err != nil && !errors.Is(err, cache.ErrNoRecord) {
			return err
		}
		left--
		if left == 0 {
			return cache.Stop
		}
		return nil
	})
}
