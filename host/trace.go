package host

import (
	"cmp"
	"context"
	"errors"
	"math"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

const maxStepText = 1 << 20

// stepTexts holds the text of trace steps by digest. Unlike payloads, it does not expire.
var stepTexts = cache.Table[string]{Name: "step"}

// Observation is one step of a model's reasoning.
type Observation struct {
	Caller
	Kind  clearance.StepKind // empty means a thought
	Text  string
	Cites []string // calls that the caller says it rests on; they never narrow its sources
}

// Observed is the receipt for a step.
type Observed struct {
	Seq     uint64 `json:"seq"`
	Context string `json:"context"`
}

// Observe records a step. Its sources are all that was released to its context so far (R8).
func (h *Host) Observe(ctx context.Context, o Observation) (receipt Observed, err error) {
	if err := o.Kind.UnmarshalText([]byte(o.Kind)); err != nil {
		return receipt, invalidError{err}
	}
	if o.Text == "" || len(o.Text) > maxStepText || checkContent([]byte(o.Text)) != nil || len(o.Cites) > 1000 {
		return receipt, invalid("a step is 1 byte to 1 MiB of UTF-8 text, with at most 1000 citations")
	}
	if len(o.Cites) > 0 || o.Kind == clearance.Observation {
		if err := h.checkSources(ctx, o); err != nil {
			return receipt, err
		}
	}
	policy, err := h.Policy()
	if err != nil {
		return receipt, err
	}
	receipt.Seq, err = h.once(ctx, func(tx *cache.Tx) error {
		s, err := enter(tx, policy, o.Caller)
		if err != nil {
			return err
		}
		note := clearance.Note{Kind: cmp.Or(o.Kind, clearance.Thought), Text: clearance.Sum([]byte(o.Text)), Cites: o.Cites, Tainted: s.Taint != nil}
		stepTexts.Put(tx, note.Text.String(), o.Text)
		tx.Append(clearance.Record{Context: s.Name, Note: &note})
		receipt.Context = s.Name
		return nil
	})
	if err == nil && receipt.Context == "" { // an earlier try recorded it
		var r clearance.Record
		r, err = h.store.Record(receipt.Seq)
		receipt.Context = r.Context
	}
	if err != nil {
		return Observed{}, err
	}
	return receipt, nil
}

// checkSources refuses a citation of what o's context was not given since it was last reset, and an observation of nothing.
func (h *Host) checkSources(ctx context.Context, o Observation) error {
	c, err := h.Context(ctx, o.Caller)
	if err != nil {
		return err
	}
	cited, err := h.store.Results(o.Cites...)
	if err != nil {
		return err
	}
	for i, r := range cited {
		if r.Result == nil || r.Context != c.Name || r.Seq < c.Since || r.Result.Exposure == "" {
			return invalid("the step was refused: it cites %q, which was not released to this context", clearance.SafeName(o.Cites[i]))
		}
	}
	if len(o.Cites) > 0 {
		return nil
	}
	sourced := false
	err = h.walk(c.Name, c.Since, math.MaxUint64, func(r clearance.Record) error {
		sourced = r.Result != nil
		if sourced {
			return errDone
		}
		return nil
	})
	if sourced {
		return nil
	}
	return cmp.Or(err, invalid("the observation was refused: it has no source, since no result was released to this context; admit the tool's output first"))
}

var errDone = errors.New("done")

// walk calls f, in order, on a context's records from one number up to another.
// Where a child begins come its parent's results so far. A record that is missing
// is passed as its number alone.
func (h *Host) walk(context string, from, until uint64, f func(clearance.Record) error) error {
	return h.store.History(context, from, func(seq uint64) error {
		if seq >= until {
			return cache.Stop
		}
		r, err := h.store.Record(seq)
		if errors.Is(err, cache.ErrNoRecord) || err == nil && r.Context != context { // a lost record's number is used again
			return f(clearance.Record{Seq: seq})
		} else if err != nil {
			return err
		}
		if r.Event != nil && r.Event.Kind == clearance.ContextCreated && r.Event.Subject != "" {
			return h.walk(r.Event.Subject, 0, seq, func(r clearance.Record) error {
				if r.Note != nil {
					return nil
				}
				return f(r)
			})
		}
		return f(r)
	})
}

// Source is one block of one call's result.
type Source struct {
	Call  string `json:"call"`
	Block int    `json:"block"`
}

// TraceStep is a step as it reads now.
type TraceStep struct {
	Seq     uint64             `json:"seq"`
	Time    time.Time          `json:"time"`
	Context string             `json:"context"`
	Reset   uint64             `json:"reset,omitzero"` // the record at which a person last began the context anew
	Kind    clearance.StepKind `json:"kind"`
	Text    string             `json:"text"`
	Sources []Source           `json:"sources"`
	Cites   []string           `json:"cites,omitempty"`
	Taint   clearance.Taint    `json:"taint"`
}

// resolver follows a context's records, and knows at each what its sources are and how they read now (R9).
type resolver struct {
	host    *Host
	list    bool // keep the sources, and not only their taint
	reset   uint64
	sources []Source
	taint   clearance.Taint
}

func (t *resolver) take(r clearance.Record) error {
	switch {
	case r.Event != nil && r.Event.Kind == clearance.ContextReset:
		t.sources, t.taint, t.reset = nil, clearance.Trusted, r.Seq
	case r.Event == nil && r.Note == nil:
		revoked, err := t.host.revoked(r.Call)
		t.taint = t.taint.Worse(clearance.Seen(r.Result, revoked))
		if err != nil || r.Result == nil || !t.list {
			return err
		}
		first := len(t.sources)
		for _, b := range r.Result.Blocks {
			t.sources = append(t.sources, Source{r.Call, b.Index})
		}
		if len(t.sources) == first {
			t.sources = append(t.sources, Source{Call: r.Call})
		}
		slices.SortFunc(t.sources[first:], func(a, b Source) int { return a.Block - b.Block })
		t.sources = t.sources[:first+len(slices.Compact(t.sources[first:]))]
	}
	return nil
}

// exposure returns the worst that a context has seen.
func (h *Host) exposure(context string) (clearance.Taint, error) {
	t := resolver{host: h, taint: clearance.Trusted}
	err := h.walk(context, 0, math.MaxUint64, t.take)
	return t.taint, err
}

// TraceQuery selects a context's steps.
type TraceQuery struct {
	Context string
	// Allow is the worst taint to give in full. A worse step comes with no text
	// and no sources, so that it can be counted. Empty means trusted.
	Allow clearance.Taint
	// NoSources leaves out each step's sources, which repeat those of the step before.
	NoSources bool
}

// Trace yields a context's steps in order, each resolved against the envelopes as they stand now (R9).
func (h *Host) Trace(ctx context.Context, q TraceQuery, yield func(TraceStep) error) error {
	if _, found, err := contexts.Load(h.store, q.Context[:min(len(q.Context), 256)]); err != nil || !found {
		return cmp.Or(err, noContext(q.Context))
	}
	t := resolver{host: h, list: !q.NoSources, taint: clearance.Trusted}
	return h.walk(q.Context, 0, math.MaxUint64, func(r clearance.Record) error {
		if r.Note == nil {
			return cmp.Or(ctx.Err(), t.take(r))
		}
		step := TraceStep{Seq: r.Seq, Time: r.Time, Context: r.Context, Reset: t.reset, Kind: r.Note.Kind, Taint: r.Note.Resolve(t.taint)}
		if step.Taint.Within(cmp.Or(q.Allow, clearance.Trusted)) {
			text, _, err := stepTexts.Load(h.store, r.Note.Text.String())
			if err != nil || clearance.Sum([]byte(text)) != r.Note.Text {
				return cmp.Or(err, errors.New("the stored text of a step does not match its record; restore the state folder from a backup"))
			}
			step.Text, step.Sources, step.Cites = text, slices.Clip(t.sources), r.Note.Cites
		}
		return yield(step)
	})
}
