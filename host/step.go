package host

import (
	"bytes"
	"context"
	"errors"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/guests/datamark"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// runStep does what a recorded step describes. Admission and replay both come through here.
func runStep(ctx context.Context, m *sandbox.Module, s clearance.Step, input []byte) (sandbox.Result, error) {
	if !s.Strings {
		return m.Run(ctx, input, []byte(s.Args))
	}
	root, err := rawjson.Parse(input)
	if err != nil {
		return sandbox.Result{}, err
	}
	// Nearly always nothing changes, and one run over all the strings shows it.
	joined := make([]byte, 0, len(input))
	for v := range root.Strings() {
		joined = append(append(joined, v.Text()...), '\n')
	}
	all, err := m.Run(ctx, joined, []byte(s.Args))
	if unchanged := bytes.Equal(all.Output, joined); err != nil || unchanged {
		all.Output = input
		return all, err
	}
	values := slices.Collect(root.Strings())
	texts := make([][]byte, len(values))
	for i, v := range values {
		texts[i] = v.Text()
	}
	results, err := m.RunEach(ctx, texts, []byte(s.Args))
	if err != nil {
		return all, err
	}
	var edits []rawjson.Edit
	for i, r := range results {
		all.Fuel += r.Fuel
		if !bytes.Equal(r.Output, texts[i]) {
			edits = append(edits, rawjson.Edit{At: values[i], With: rawjson.AppendString(nil, r.Output)})
		}
	}
	all.Output = rawjson.Splice(root, edits...)
	return all, nil
}

// failureText says how a guest failed, in words that neither it nor its input chose (R10).
func failureText(err error) string {
	if failure, ok := errors.AsType[*sandbox.Failure](err); ok {
		return failure.Error()
	}
	if errors.Is(err, errRevokedGuest) {
		return err.Error()
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return "the call was cancelled"
	}
	return `the guest could not be loaded; "quarantine policy check" says why`
}

var errRevokedGuest = errors.New("the guest's module has been revoked")

// prepare finds a guest and starts the record of a step.
func (a *admission) prepare(name, args string) (*guest, clearance.Step, error) {
	step := clearance.Step{Guest: name, Args: args}
	g, err := a.host.guests.named(a.policy, name)
	if err != nil {
		return nil, step, err
	}
	step.Module = g.digest
	if a.isRevoked(g.digest.String()) {
		return g, step, errRevokedGuest
	}
	return g, step, nil
}

// isRevoked reports whether a call or a module is revoked, or may be.
func (a *admission) isRevoked(key string) bool {
	revoked := true
	a.update(func(tx *cache.Tx) { revoked = isRevoked(tx, key) })
	return revoked || a.err != nil
}

// advance puts the outcome of a step on c.
func (a *admission) advance(c *content, step clearance.Step, r sandbox.Result, err error) {
	step.Input, step.Fuel = c.text.Digest(), r.Fuel
	if err != nil {
		step.Failure, c.Failure = failureText(err), failureText(err)
		a.host.log.Warn().Str("call", a.envelope.Call).Str("guest", step.Guest).Msg(step.Failure)
	} else {
		if !bytes.Equal(r.Output, c.text.Bytes()) {
			c.text = clearance.NewText(r.Output)
		}
		step.Output = c.text.Digest()
	}
	c.chain, c.steps = c.chain.Then(step), append(c.steps, step)
}

// transform runs one guest of a pipeline on c, or takes its output from the cache (R5).
func (a *admission) transform(c *content, name, args string) {
	if c.Failure != "" {
		return
	}
	g, step, err := a.prepare(name, args)
	step.Input = c.Chain.Input
	var stderr []byte
	if cached := err == nil && a.recall(c, step); !cached {
		if c.load != nil && !c.load() {
			return
		}
		if err != nil {
			a.advance(c, step, sandbox.Result{}, err)
		} else {
			stderr = a.run(c, g, step)
		}
	}
	if a.watch != nil {
		a.watch(c, stderr)
	}
	if c.Failure == "" {
		c.Span, c.Chain = clearance.Whole(c.text), c.chain.Cut(c.text.Digest(), c.text.Digest())
		if name == "datamark" {
			c.Marker, _ = datamark.Marker([]byte(args))
		}
	}
}

// maxDerivations bounds what one message adds to the cache, and so to one transaction.
const maxDerivations = 256

// run does a step that the cache does not hold, and caches it.
func (a *admission) run(c *content, g *guest, step clearance.Step) (stderr []byte) {
	var r sandbox.Result
	started := time.Now()
	m, err := g.module()
	if err == nil {
		r, err = runStep(a.ctx, m, step, c.text.Bytes())
	}
	a.host.meters.ran(step.Guest, time.Since(started), r.Fuel)
	a.advance(c, step, r, err)
	if err == nil {
		c.unstored = true
		if len(a.derivations) < maxDerivations {
			a.derivations = append(a.derivations, c.chain)
			a.keep(c, c.text)
		}
	}
	return r.Stderr
}

func (a *admission) recall(c *content, step clearance.Step) bool {
	if a.watch != nil {
		return false
	}
	known, output, hit := a.host.store.Recall(c.chain.Then(step))
	hit = hit && !a.isRevoked(known.Call)
	a.host.meters.looked(hit)
	if hit {
		step.Output, step.Cached = output.Digest(), true
		// The cached copy may expire before a handle that is issued now.
		c.text, c.chain, c.steps, c.unstored = output, c.chain.Then(step), append(c.steps, step), true
	}
	return hit
}

// normalize runs the normalize guest on each of cs that the judge could release.
// The blocks of one message share a sandbox, since they come from one source.
func (a *admission) normalize(cs []*content) {
	var due []*content
	for _, c := range cs {
		if a.best(c) != clearance.Quarantined && c.Form != clearance.Media && !c.normal {
			due, c.normal = append(due, c), true
		}
	}
	if len(due) == 0 {
		return
	}
	g, step, err := a.prepare(clearance.Normalizer, "")
	var m *sandbox.Module
	if err == nil {
		m, err = g.module()
	}
	started, fuel := time.Now(), uint64(0)
	finish := func(c *content, r sandbox.Result, err error) {
		step.Strings, c.Changed, fuel = c.bare(), c.Changed+r.Count, fuel+r.Fuel
		a.advance(c, step, r, err)
	}
	var plain []*content
	var texts [][]byte
	for _, c := range due {
		switch {
		case err != nil:
			finish(c, sandbox.Result{}, err)
		case c.bare():
			r, err := runStep(a.ctx, m, clearance.Step{Strings: true}, c.text.Bytes())
			finish(c, r, err)
		default:
			plain, texts = append(plain, c), append(texts, c.text.Bytes())
		}
	}
	if len(plain) > 0 {
		results, err := m.RunEach(a.ctx, texts, nil)
		if err != nil {
			results = make([]sandbox.Result, len(plain))
		}
		for i, c := range plain {
			finish(c, results[i], err)
		}
	}
	a.host.meters.ran(clearance.Normalizer, time.Since(started), fuel)
}

// inspect looks at content of unknown taint. Finding something makes it
// untrusted; finding nothing clears nothing (R6).
func (a *admission) inspect(cs []*content) {
	for _, c := range cs[:min(len(cs), 64)] {
		if c.Form != clearance.FreeText {
			continue
		}
		probe := *c
		a.transform(&probe, "inspect", "")
		if probe.Failure == "" {
			findings, _ := rawjson.Parse(probe.text.Bytes())
			for finding := range findings.Elements() {
				a.result.Findings = clearance.Union(a.result.Findings, clearance.SafeName(finding.Str()))
			}
		}
		a.record(&probe, clearance.Ruling{}, false)
	}
	if len(a.result.Findings) > 0 {
		a.result.Taint = clearance.Untrusted
	}
}
