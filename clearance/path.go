package clearance

import (
	"fmt"
	"slices"

	"quarantine.example/quarantine/clearance/words"
)

// Hop is what one intermediary is declared to do with the bytes it relays.
type Hop string

// The kinds of hop.
const (
	Forwarding     Hop = "forwarding"
	Reconstructing Hop = "reconstructing"
	Retrying       Hop = "retrying"
)

// UnmarshalText accepts a kind of hop in any letter case.
func (h *Hop) UnmarshalText(text []byte) error {
	return oneOf(h, "hop", text, Forwarding, Reconstructing, Retrying)
}

// Attempt is a retry, or the resumption of a stream, behind a reply.
type Attempt struct {
	Kind   string `json:"kind"` // "retry", or after a stream broke, "resume" or "reconnect"
	Status int    `json:"status,omitzero"`
}

// midCall reports whether it followed a break in the call's event stream.
func (a Attempt) midCall() bool { return a.Kind != "retry" }

// Path is what is known of the way that a result came, and of its label (R7).
type Path struct {
	Hops      []Hop        `json:"hops,omitempty"`
	Attempts  []Attempt    `json:"attempts,omitempty"`
	Closed    bool         `json:"closed,omitzero"`
	Asserted  string       `json:"asserted,omitzero"`  // who first stated the label
	Confirmed string       `json:"confirmed,omitzero"` // who last confirmed it
	Lost      words.Phrase `json:"lost,omitzero"`      // the stretch where it went missing, or stopped matching
}

// Opening says what opens the path to s, or nothing if it is closed (R6).
func (s Server) Opening(attempts []Attempt) words.Phrase {
	if slices.ContainsFunc(attempts, Attempt.midCall) {
		return words.Of("the stream reconnected mid-call")
	}
	if n := len(attempts); n > 0 {
		if status := attempts[n-1].Status; status != 0 {
			return words.Of("attempt %s followed HTTP %s", words.Number(n+1), words.Number(status))
		}
		return words.Of("attempt %s followed a broken connection", words.Number(n+1))
	}
	if s.Hops == nil {
		return words.Of("its hops are not declared")
	}
	if i := slices.IndexFunc(*s.Hops, func(h Hop) bool { return h != Forwarding }); i >= 0 {
		return words.Of("hop %s is %s", words.Number(i+1), words.Name((*s.Hops)[i]))
	}
	return words.Phrase{}
}

// TrustedInVain reports whether policy trusts s, but nothing can vouch for its results, so that all are withheld.
func (s Server) TrustedInVain() bool {
	return s.Trust == TrustAll && !s.Opening(nil).IsZero() && len(s.Keys) == 0
}

// Evidence is what arrived with a result that bears on its taint.
type Evidence struct {
	Labelled bool   // it carried a signed label
	Label    *Label // that label, if it was confirmed
	Raised   bool   // an unsigned label calls it untrusted
	Demoted  bool   // the server has taken untrusted text, and could give it back
	Attempts []Attempt
}

// Assess gives a result from the server called name its taint (R6).
func (s Server) Assess(name string, e Evidence) (Taint, Path) {
	opening := s.Opening(e.Attempts)
	path := Path{Attempts: e.Attempts, Closed: opening.IsZero()}
	if s.Hops != nil {
		path.Hops = *s.Hops
	}
	taint := Untrusted
	// A label covers the result, and not the events that a broken stream may have lost.
	broke := slices.ContainsFunc(e.Attempts, Attempt.midCall)
	switch {
	case e.Label != nil && (!broke || e.Label.Taint != Trusted):
		path.Asserted = fmt.Sprintf("%s (key %s)", name, e.Label.Key)
		path.Confirmed = "this host"
		if first := e.Label.First; first != nil {
			path.Asserted = fmt.Sprintf("key %s, behind %s", first, name)
		}
		taint = e.Label.Taint
		if !s.Believed() {
			taint = taint.Worse(Untrusted)
		}
	case !s.Believed():
	// A server with keys is a host, which may have said "untrusted" in a label that is gone.
	case path.Closed && !e.Labelled && s.Trust == TrustAll && len(s.Keys) == 0:
		taint = Trusted
		path.Asserted, path.Confirmed = "policy", "this host"
	default:
		what := words.Of("the label is missing")
		if e.Labelled {
			what = words.Of("the label is not confirmed")
		}
		if path.Closed {
			opening = words.Of("every hop is declared to forward")
		}
		if !path.Closed || e.Labelled {
			taint = Unknown
		}
		path.Asserted, path.Confirmed = name+" (by policy)", "no hop after "+name
		path.Lost = words.Of("between %s and this host: %s, and %s", words.Name(name), what, opening)
	}
	if e.Raised || e.Demoted {
		taint = taint.Worse(Untrusted)
	}
	return taint, path
}
