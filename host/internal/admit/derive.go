package admit

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/guestset"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
	"quarantine.example/quarantine/host/internal/wire"
)

const maxArgs = 64 << 10

// DeriveRequest asks for a guest to be run on withheld content.
type DeriveRequest struct {
	state.Caller
	Handle string
	// Handles, in the place of Handle, gives the guest one JSON array of their data. Text that is not JSON is a string.
	Handles []string
	Guest   string
	Args    jsontext.Value // an object, or nothing
	Schema  jsontext.Value // a bounded type, or nothing
}

// Derive runs a guest on a handle's content. Output that fits the schema is
// cleared while the source's budget lasts; any other is free text.
func (p *Pipeline) Derive(ctx context.Context, d DeriveRequest) (Admitted, error) {
	return admitted(p.parseDerive(ctx, Request{Caller: d.Caller}, d))
}

func (p *Pipeline) parseDerive(ctx context.Context, r Request, d DeriveRequest) (parsed, error) {
	if len(d.Args) == 0 || string(d.Args) == "null" {
		d.Args = jsontext.Value("{}")
	}
	if args, err := rawjson.Parse(d.Args); err != nil || args.Kind() != rawjson.Object || len(d.Args) > maxArgs {
		return parsed{}, invalid.Because(words.Of(`args must be one JSON object of at most 64 KiB, ` +
			`such as {"query":".total"}`))
	}
	typ, err := parseSchema(d.Schema)
	if err != nil {
		return parsed{}, err
	}
	result, err := p.parseHandles(ctx, r, d)
	if err != nil {
		return parsed{}, err
	}
	guest, err := p.guests.Named(result.policy, d.Guest)
	if err != nil {
		return parsed{}, err
	}
	result.derived, result.envelope.Arguments = true, clearance.Sum(d.Args)
	call := guestCall{d.Guest, string(rawjson.Canonical(d.Args))}
	// This comes first in every case: if it followed only a failure, the data could decide whether it is shown.
	if complaint := result.checkArgs(guest, call); !complaint.IsZero() {
		return result.refuseArgs(d.Guest, complaint, words.Of("args")), nil
	}
	c := result.contents[0]
	result.keep(c)
	result.pipeline = append(result.pipeline, call)
	result.isError = c.failed()
	if !c.failed() {
		result.retryAdvice = d.retryAdvice
	}
	if typ != nil {
		c.typ, err = result.afford(typ, typ.Bits())
		result.refundIfFailed(c)
	}
	return result, err
}

// parseHandles starts a result whose one content is what d's handle, or its handles together, stand for.
func (p *Pipeline) parseHandles(ctx context.Context, r Request, d DeriveRequest) (parsed, error) {
	if d.Handles == nil {
		a, h, err := p.reopen(ctx, r, d.Handle, DeriveTool)
		if err != nil {
			return parsed{}, err
		}
		c, err := h.guestInput()
		if err != nil {
			return parsed{}, err
		}
		return a.ownParsed(c), nil
	}
	if d.Handle != "" {
		return parsed{}, invalid.Because(words.Of("give either handle or handles, and not both"))
	}
	a, err := p.begin(ctx, r, clearance.Envelope{Method: DeriveTool})
	if err != nil {
		return parsed{}, err
	}
	handles, err := p.handlesOf(a.context.Name).openAll(d.Handles)
	if err != nil {
		return parsed{}, err
	}
	a.descendFromAll(handles)
	return a.parseJoin(handles)
}

// checkArgs returns a guest's complaint about its arguments. One that is revoked does not run, and fails later.
func (a *admission) checkArgs(guest *guestset.Guest, call guestCall) words.Phrase {
	if revoked, err := a.state.IsRevoked(guest.Digest.String()); revoked || err != nil {
		return words.Phrase{}
	}
	return guest.CheckArgs(a.ctx, call.args)
}

// refuseArgs returns the result of a guest that blamed its arguments. It holds nothing of the data.
func (a *admission) refuseArgs(guest string, complaint, parameter words.Phrase) parsed {
	result := a.ownParsed()
	result.isError = true
	result.problem = words.Of("the guest refused its arguments") // the complaint may quote them, and the log lasts
	result.notices = []words.Phrase{words.Of("The guest %s refused its args: %s. "+
		"It did not see the data, and no bits were spent. Next: correct %s.", words.Name(guest), complaint, parameter)}
	return result
}

// retryAdvice is said when d's guest fails on the data.
func (d DeriveRequest) retryAdvice(failure words.Phrase) words.Phrase {
	same := words.Of("handle, %s", words.Name(d.Handle))
	if d.Handles != nil {
		same = words.Of("handles, which the guest gets as one JSON array")
	}
	return words.Of("The guest %s failed on the data: %s. Its own message is withheld, since it may quote the data. "+
		"Next: check what args assume of the data, and try again on the same %s.", words.Name(d.Guest), failure, same)
}

// guestInput returns a handle's content as free text. It is read only if a guest has to run.
func (h openHandle) guestInput() (c *content, err error) {
	if len(h.refs) > 1 || !h.refs[0].Failure.IsZero() {
		if c, err = h.loadWhole(); err != nil {
			return nil, err
		}
	} else {
		c = newContent(wire.Part{}, h.refs[0], clearance.Text{})
		c.load = func() (clearance.Text, error) {
			loaded, err := h.loadWhole()
			if err != nil {
				return clearance.Text{}, err
			}
			return loaded.text, nil
		}
	}
	c.Form, c.Role, c.part.Piped = clearance.FreeText, words.Phrase{}, true
	c.Outline = nil
	return c, nil
}

func parseSchema(schema []byte) (*clearance.Type, error) {
	if len(schema) == 0 || string(schema) == "null" {
		return nil, nil
	}
	if len(schema) > maxArgs {
		return nil, invalid.Because(words.Of("the schema is over the limit of 64 KiB"))
	}
	typ, err := clearance.ParseType(schema)
	if err != nil {
		return nil, invalid.Because(words.Of("the schema is not a bounded type: %s", words.From(err)))
	}
	return typ, nil
}
