package clearance_test

import (
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance"
)

// eachPath calls f on every small combination of policy and evidence.
func eachPath(f func(clearance.Server, clearance.Evidence)) {
	labels := []clearance.Evidence{{}, {Labelled: true}}
	for _, taint := range []clearance.Taint{clearance.Trusted, clearance.Untrusted, clearance.Unknown} {
		labels = append(labels, clearance.Evidence{Labelled: true, Label: &clearance.Label{Taint: taint}})
	}
	for _, trust := range []clearance.Trust{"", clearance.TrustNone, clearance.TrustAll, clearance.TrustLabelled} {
		for _, hops := range []*[]clearance.Hop{
			nil, {}, {clearance.Forwarding}, {clearance.Forwarding, clearance.Reconstructing},
			{clearance.Retrying, clearance.Forwarding},
		} {
			for _, attempts := range [][]clearance.Attempt{
				nil, {{Kind: "retry", Status: 502}}, {{Kind: "retry"}}, {{Kind: "resume"}},
				{{Kind: "reconnect"}, {Kind: "retry", Status: 502}},
			} {
				for _, e := range labels {
					for bits := range 8 {
						s := clearance.Server{Trust: trust, Hops: hops}
						if bits&1 != 0 || e.Labelled {
							s.Keys = []clearance.PublicKey{{1}}
						}
						e.Attempts, e.Raised, e.Demoted = attempts, bits&2 != 0, bits&4 != 0
						f(s, e)
					}
				}
			}
		}
	}
}

func TestR6OnlyAClosedPathOrAConfirmedLabelIsTrusted(t *testing.T) {
	trusted := 0
	eachPath(func(s clearance.Server, e clearance.Evidence) {
		closed := s.Hops != nil && len(*s.Hops) < 2 && e.Attempts == nil
		unbroken := e.Attempts == nil || e.Attempts[0].Kind == "retry"
		byLabel := e.Label != nil && e.Label.Taint == clearance.Trusted && unbroken && s.Believed()
		byPolicy := closed && s.Trust == clearance.TrustAll && s.Keys == nil
		taint, path := s.Assess("edge", e)
		if want := (byLabel || byPolicy) && !e.Raised &&
			!e.Demoted; want != (taint == clearance.Trusted) ||
			path.Closed != closed {
			t.Fatalf("%+v with %+v is %s, on %+v", s, e, taint, path)
		} else if want {
			trusted++
		}
		if s.Believed() && e.Label == nil && !closed && taint != clearance.Unknown {
			t.Fatalf("with no confirmed label on an open path, %+v with %+v is %s", s, e, taint)
		}
		if !s.Believed() && e.Label == nil && taint != clearance.Untrusted {
			t.Fatalf("a server that nobody trusts is %s: %+v with %+v", taint, s, e)
		}
	})
	if trusted == 0 {
		t.Error("nothing was trusted")
	}
}

func TestR7APathNamesWhoAssertedWhoConfirmedAndWhereItWasLost(t *testing.T) {
	eachPath(func(s clearance.Server, e clearance.Evidence) {
		_, path := s.Assess("edge", e)
		if len(path.Attempts) != len(e.Attempts) || s.Believed() && (path.Asserted == "" || path.Confirmed == "") ||
			s.Believed() && s.Keys != nil && e.Label == nil &&
				!strings.HasPrefix(path.Lost.String(), "between edge and this host") {
			t.Fatalf("%+v with %+v has the path %+v", s, e, path)
		}
	})
	first := clearance.PublicKey{7}
	_, path := clearance.Server{
		Trust: clearance.TrustLabelled,
	}.Assess(
		"edge",
		clearance.Evidence{Label: &clearance.Label{Taint: clearance.Trusted, First: &first}},
	)
	if !strings.Contains(path.Asserted, first.String()) || path.Confirmed != "this host" || !path.Lost.IsZero() {
		t.Errorf("a label from further up has the path %+v", path)
	}
}
