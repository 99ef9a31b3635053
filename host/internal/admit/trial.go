package admit

import (
	"cmp"
	"context"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/invalid"
)

// Trial asks what today's policy would make of a recorded result.
type Trial struct {
	Call    string
	Posture clearance.Posture // empty means the one that it was judged under
	Case    int               // which of the tool's cases, from 1; the log does not keep arguments
}

// TrialStep is one guest's run in a trial. Output and Stderr are untrusted.
type TrialStep struct {
	clearance.Step
	Block          int
	Output, Stderr []byte
}

// TrialResult is each step of a trial, and what the model would get. It is for a person, and its handles do not work.
type TrialResult struct {
	Steps []TrialStep
	Admitted
}

// Recorded is a tool's result as it was stored.
type Recorded struct {
	clearance.Record
	Payload clearance.Text
	Root    rawjson.Value // the tool result in it, unless it is plain text
}

// Try takes a recorded result through the stages before the commit, under policy. Nothing of it is stored.
func (p *Pipeline) Try(ctx context.Context, policy *clearance.Policy, t Trial, r Recorded) (TrialResult, error) {
	if cases := len(policy.Servers[r.Server].Tools[r.Tool].Cases); t.Case < 0 || t.Case > cases {
		return TrialResult{}, invalid.Errorf("there is no case %d; the policy gives that tool %d, counted from 1",
			t.Case, cases)
	}
	a := &admission{Pipeline: p, ctx: ctx, policy: policy, envelope: r.Envelope}
	a.origin, a.taint, a.request.Ticket.Case = r.Result.Origin, r.Result.Taint, t.Case
	a.private = r.Result.Private
	a.context.Name, a.context.InForce = r.Context, cmp.Or(t.Posture, r.Result.Posture)
	known, err := p.state.PinsOf(r.Server)
	if err != nil {
		return TrialResult{}, err
	}
	for _, pins := range known {
		a.request.Ticket.Pack = cmp.Or(a.request.Ticket.Pack, pins.Pack)
	}
	result, err := a.parseToolResult(r.Payload, r.Root)
	if err != nil {
		return TrialResult{}, invalid.Errorf("the call's result cannot be used, because %v", err)
	}
	var steps []TrialStep
	done, err := result.runGuests(func(c *content, stderr []byte) {
		steps = append(steps, TrialStep{c.steps[len(c.steps)-1], c.part.Block, c.text.Bytes(), stderr})
	})
	if err != nil {
		return TrialResult{}, err
	}
	j := done.judge()
	for _, b := range j.result.Blocks {
		if n := len(b.Steps); n > 0 && b.Steps[n-1].Guest == clearance.Normalizer {
			steps = append(steps, TrialStep{Step: b.Steps[n-1], Block: b.Index})
		}
	}
	return TrialResult{steps, j.admittedAs(j.filling)}, nil
}
