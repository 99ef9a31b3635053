package guestset

import (
	"bytes"
	"context"
	"errors"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// maxComplaint is the most characters of a guest's complaint that are shown.
const maxComplaint = 300

// CheckArgs runs g with no input, and returns its complaint if it blames args. That run sees no data, so neither the
// text nor whether there is any can depend on data, and a model may be told (R10). Any other failure is ignored.
func (g *Guest) CheckArgs(ctx context.Context, args string) (complaint words.Phrase) {
	key := clearance.Sum([]byte(args))
	if g.goodArgs.Contains(key) {
		return words.Phrase{}
	}
	module, err := g.Module()
	if err != nil { // the run on the data reports it
		return words.Phrase{}
	}
	result, err := module.Run(ctx, nil, []byte(args))
	failure, failed := errors.AsType[*sandbox.Failure](err)
	if !failed || failure.Kind != sandbox.FailArgs {
		if err == nil || failed {
			g.goodArgs.Add(key, struct{}{})
		}
		return words.Phrase{}
	}
	text := bytes.TrimSpace(result.Stderr)
	if len(text) == 0 {
		return words.Of("it gave no reason")
	}
	return words.Trusted(framing.Line(text, maxComplaint)) //nolint:forbidigo // made only of the module and args
}
