package guestset

import (
	"bytes"
	"context"
	"errors"
	"slices"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// Run does what a recorded step describes. Admission and replay both come through here.
func Run(ctx context.Context, m *sandbox.Module, s clearance.Step, input []byte) (sandbox.Result, error) {
	if !s.Strings {
		return m.Run(ctx, input, []byte(s.Args))
	}
	root, err := rawjson.ParseLoose(input)
	if err != nil {
		return sandbox.Result{}, err
	}
	// Nearly always nothing changes, and one run over all the strings shows it.
	joined := make([]byte, 0, len(input))
	for v := range root.Strings() {
		joined = append(joined, v.Text()...)
		joined = append(joined, '\n')
	}
	all, err := m.Run(ctx, joined, []byte(s.Args))
	if err != nil || bytes.Equal(all.Output, joined) {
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

// ErrRevoked is the failure of a guest whose module has been revoked.
var ErrRevoked = words.Of("the guest's module has been revoked")

// Reported is what Explain says of a guest that itself reported a failure.
var Reported = (&sandbox.Failure{Kind: sandbox.FailExit}).Words()

// Explain says how a guest failed, in words that neither it nor its input chose (R10).
func Explain(err error) words.Phrase {
	if failure, ok := errors.AsType[*sandbox.Failure](err); ok {
		return failure.Words()
	}
	if errors.Is(err, ErrRevoked) {
		return ErrRevoked
	}
	if errors.Is(err, context.Canceled) || errors.Is(err, context.DeadlineExceeded) {
		return words.Of("the call was cancelled")
	}
	return words.Of(`the guest could not be loaded; "quarantine policy check" says why`)
}
