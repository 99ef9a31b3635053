package framing

import (
	"cmp"

	"quarantine.example/quarantine/clearance"
)

// DescribeGrant says, for a person, what a standing grant lets through. It is safe to print.
func DescribeGrant(g clearance.Grant) string {
	text := "any tool"
	if g.Server != "" {
		text = "any tool of " + g.Server
	}
	if g.Tool != "" {
		text = g.Server + "/" + g.Tool
	}
	switch g.Rule {
	case clearance.RulePrivate:
		text += " to carry private data from " + cmp.Or(g.Subject, "anywhere")
	case clearance.RuleHandle:
		text += " to take withheld text in " + cmp.Or(g.Subject, "any parameter")
	case clearance.RuleURL:
		text += " to name addresses that were not shown"
	default:
		text += " to act"
	}
	text += ", at " + DescribeDestination(g)
	if g.Context != "" {
		text += ", in the context " + g.Context
	} else if !g.IsOwner() {
		text += ", for " + g.Label()
	}
	return Line(text, 1000)
}

// DescribeDestination says where a standing grant holds.
func DescribeDestination(g clearance.Grant) string {
	switch {
	case g.Broad():
		return "any command or destination"
	case g.To == "":
		return string(clearance.KindOrigin.At(g.Subject))
	case g.To == clearance.Nowhere:
		return "no destination"
	}
	return string(g.To)
}
