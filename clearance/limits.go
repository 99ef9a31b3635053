package clearance

import (
	"cmp"
	"maps"
	"math"
	"slices"
)

// Limits is what each principal may ask of the HTTP interface. docs/deploy.md describes each key.
type Limits struct {
	LimitSettings
	Principals map[string]LimitSettings `toml:"principals"`
}

// LimitSettings is one table of limits. Nil means not set, and zero no limit.
type LimitSettings struct {
	Rate       *float64 `toml:"rate"`
	Burst      *int     `toml:"burst"`
	Concurrent *int     `toml:"concurrent"`
	Waiting    *int     `toml:"waiting"`
	Sessions   *int     `toml:"sessions"`
}

// Limit is what holds for one principal. Zero means no limit.
type Limit struct {
	Rate       float64 // requests in a second
	Burst      int     // requests at once, after a pause
	Concurrent int     // requests at work
	Waiting    int     // requests that only wait for news
	Sessions   int     // of MCP, each of which may be a process
}

// defaultLimit stops only a client that is out of control. It has no rate, since a fair one depends on the machine.
var defaultLimit = Limit{Concurrent: 1024, Waiting: 4096, Sessions: 64}

// maxRate is more than any machine can answer.
const maxRate = 1e9

// Of returns the limit of a principal. The owner's requests have only what the policy sets.
func (l Limits) Of(principal string) Limit {
	limit := defaultLimit
	if principal == Owner {
		limit = Limit{Sessions: limit.Sessions}
	}
	l.applyTo(&limit)
	l.Principals[principal].applyTo(&limit)
	return limit
}

func (s LimitSettings) applyTo(l *Limit) {
	if s.Rate != nil { // a burst that was set for another rate does not carry over
		l.Rate, l.Burst = *s.Rate, int(math.Ceil(*s.Rate))
	}
	l.Burst = *cmp.Or(s.Burst, &l.Burst)
	l.Concurrent = *cmp.Or(s.Concurrent, &l.Concurrent)
	l.Waiting = *cmp.Or(s.Waiting, &l.Waiting)
	l.Sessions = *cmp.Or(s.Sessions, &l.Sessions)
}

func (l Limits) compile(c *checker) {
	l.check(c, l.Rate, "limits")
	for _, name := range slices.Sorted(maps.Keys(l.Principals)) {
		c.fail(CheckAccountName(name), "limits", "principals", name)
		c.require(name != "*", `"*" is not a principal; what is set under [limits] holds for all`,
			"limits", "principals", name)
		own := l.Principals[name]
		own.check(c, cmp.Or(own.Rate, l.Rate), "limits", "principals", name)
	}
}

// check checks the table at path, for which rate is in force.
func (s LimitSettings) check(c *checker, rate *float64, path ...string) {
	require := func(ok bool, key, message string) { c.require(ok, key+message, append(path, key)...) }
	require(s.Rate == nil || *s.Rate == 0 || 0.001 <= *s.Rate && *s.Rate <= maxRate,
		"rate", " is the requests in a second, from 0.001, or 0 for no limit")
	require(s.Burst == nil || *s.Burst > 0 && rate != nil, "burst", " must be at least 1, and needs a rate")
	require(s.Concurrent == nil || *s.Concurrent >= 0, "concurrent", " is a number of requests, or 0 for no limit")
	require(s.Waiting == nil || *s.Waiting >= 0, "waiting", " is a number of requests, or 0 for no limit")
	require(s.Sessions == nil || *s.Sessions >= 0, "sessions", " is a number of sessions, or 0 for no limit")
}
