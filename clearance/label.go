package clearance

import (
	"fmt"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance/words"
)

// Taint says how far content can be believed. The zero value counts as Unknown.
type Taint string

// The taints, from best to worst. Bounded describes only what a context has
// seen: nothing but cleared values.
const (
	Trusted   Taint = "trusted"
	Bounded   Taint = "bounded"
	Untrusted Taint = "untrusted"
	Unknown   Taint = "unknown"
)

// Worse returns the worse of t and u.
func (t Taint) Worse(u Taint) Taint {
	return later([]Taint{Trusted, Bounded, Untrusted, Unknown}, t, u)
}

// Set reads a taint's name in any letter case.
func (t *Taint) Set(name string) error {
	return oneOf(t, "taint", []byte(name), Trusted, Bounded, Untrusted, Unknown)
}

// Within reports whether t is no worse than limit.
func (t Taint) Within(limit Taint) bool { return t.Worse(limit) == limit }

// Verdict says how content is shown.
type Verdict string

// The verdicts, from the most open to the most closed.
const (
	Cleared     Verdict = "cleared"
	Framed      Verdict = "framed"
	Quarantined Verdict = "quarantined"
)

// Worse returns the more closed of v and w.
func (v Verdict) Worse(w Verdict) Verdict {
	return later([]Verdict{Cleared, Framed, Quarantined}, v, w)
}

// Posture says how much free text a consumer accepts. Empty means not stated.
type Posture string

// The postures, from the most open to the strictest.
const (
	Frame  Posture = "frame"
	Strict Posture = "strict"
	Sealed Posture = "sealed"
)

// Stricter returns the stricter of the postures that are stated.
func (p Posture) Stricter(q Posture) Posture {
	return later([]Posture{"", Frame, Strict, Sealed}, p, q)
}

// UnmarshalText accepts a posture's name in any letter case.
func (p *Posture) UnmarshalText(text []byte) error {
	return oneOf(p, "posture", text, "", Frame, Strict, Sealed)
}

// Origin says who saw content being made (R2).
type Origin string

// The origins. A guest's output has its input's origin.
const (
	Unobserved Origin = "unobserved" // a server produced it
	Witnessed  Origin = "witnessed"  // the host fetched it
)

// later returns whichever of a and b comes later in order. A value that is not
// in order counts as the last, so that a mistake gives the most restrictive result.
func later[T comparable](order []T, a, b T) T {
	i, j := slices.Index(order, a), slices.Index(order, b)
	if i < 0 || j < 0 {
		return order[len(order)-1]
	}
	return order[max(i, j)]
}

func oneOf[T ~string](dst *T, what string, text []byte, choices ...T) error {
	var names []string
	for _, c := range choices {
		if strings.EqualFold(string(c), string(text)) {
			*dst = c
			return nil
		}
		if c != "" {
			names = append(names, string(c))
		}
	}
	return fmt.Errorf("unknown %s %q: use one of %s", what, text, strings.Join(names, ", "))
}

// Union returns the names in a or b. It returns a itself if b adds nothing.
func Union[T comparable](a []T, b ...T) []T {
	for _, name := range b {
		if !slices.Contains(a, name) {
			a = append(slices.Clip(a), name)
		}
	}
	return a
}

// MaxName is the longest name of a server or a tool that the host repeats.
const MaxName = words.MaxName

// SafeName reduces a name to characters that stay text anywhere that we write it.
func SafeName(name string) string { return words.Name(name).String() }

// ServerName is SafeName for a name that trust, privacy and grants go by. Unless
// only its spaces change, it gets a digest, so that names in other scripts stay apart.
func ServerName(name string) string {
	safe := SafeName(name)
	if safe == strings.ReplaceAll(name, " ", "_") {
		return safe
	}
	digest := "-" + Sum([]byte(name)).Short()
	return safe[:min(len(safe), MaxName-len(digest))] + digest
}

func isAlnum(r rune) bool {
	return 'a' <= r && r <= 'z' || 'A' <= r && r <= 'Z' || '0' <= r && r <= '9'
}
