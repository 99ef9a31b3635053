package host

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/dustin/go-humanize"
	"github.com/dustin/go-humanize/english"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// Status is the state of a host, for a person.
type Status struct {
	Home     string            `json:"home"`
	Policy   string            `json:"policy"`
	Posture  clearance.Posture `json:"posture"`
	Started  time.Time         `json:"started"`
	Store    cache.Usage       `json:"store"`
	Waiting  int               `json:"waiting"` // held calls
	Problems []Problem         `json:"problems"`
}

// Problem is something that needs a person, and what they can do about it.
type Problem struct {
	What string `json:"what"`
	Next string `json:"next"`
}

// Status reports on the host.
func (h *Host) Status(ctx context.Context) (Status, error) {
	s := Status{Home: h.options.Home, Policy: h.options.Policy, Started: h.started, Store: h.store.Usage()}
	note := func(next, format string, args ...any) {
		s.Problems = append(s.Problems, Problem{fmt.Sprintf(format, args...), next})
	}
	if err := h.store.Check(); err != nil {
		note("every call fails until then", "%v", err)
		return s, nil
	}
	if trouble := h.trouble.Load(); trouble != nil {
		note("calls fail until that is fixed, and then go on by themselves", "%s", *trouble)
		return s, nil
	}
	policy, problem := h.policies.current()
	if policy == nil {
		note("fix the file; every call fails until then", "%v", problem)
		return s, nil
	} else if problem != nil {
		note("fix the file; the last good policy stays in force until then", "%v", problem)
	}
	s.Posture = policy.Posture
	for _, name := range slices.Sorted(maps.Keys(policy.Servers)) {
		if server := policy.Servers[name]; server.Trust == clearance.TrustAll && server.Opening(nil) != "" && len(server.Keys) == 0 {
			note("quarantine policy check", "%s is trusted over an open path, so its results are withheld", name)
		}
	}
	waiting, approvalsErr := h.Approvals(ctx)
	s.Waiting = len(waiting)
	if s.Waiting > 0 {
		note("quarantine approvals", "%s waiting for an answer", english.Plural(s.Waiting, "held call is", "held calls are"))
	}
	pinsErr := pinSets.Each(h.store, func(_ string, pins clearance.Pins) error {
		if len(pins.Pending) > 0 {
			note("quarantine tools diff "+pins.Server, "%s has changed or added %s, held back until you approve", pins.Server, english.Plural(len(pins.Pending), "definition", ""))
		}
		return nil
	})
	demotedErr := demotions.Each(h.store, func(server string, _ clearance.Cause) error {
		note("once it holds no untrusted text: quarantine context reset --server "+server, "%s is no longer trusted, since it could give untrusted text back", server)
		return nil
	})
	_, lost, lostErr := losses.Load(h.store, "log")
	if lost {
		note("quarantine verify; then, when no old conversation is open: quarantine context reset --all", "the log was cut short, so every context is tainted")
	}
	normalizer, _ := h.guests.named(policy, clearance.Normalizer) // it is built in
	stopped, revokedErr := h.revoked(normalizer.digest.String())
	if stopped {
		note("upgrade quarantine, for another module", "the guest normalize has been revoked, so all text is withheld")
	}
	listed, listedErr := h.listed()
	for _, slip := range miscased(policy, listed) {
		note("quarantine policy check", "%s", slip)
	}
	if log := s.Store.Log + s.Store.Archive; log > int64(policy.Quota)/4*3 {
		note("raise quota in the policy", "the log takes %s of the %s quota", humanize.IBytes(uint64(log)), humanize.IBytes(uint64(policy.Quota)))
	}
	return s, errors.Join(approvalsErr, pinsErr, demotedErr, lostErr, revokedErr, listedErr)
}
