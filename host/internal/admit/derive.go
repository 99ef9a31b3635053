package admit

import (
	"context"
	"errors"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
	"quarantine.example/quarantine/host/internal/wire"
)

const maxArgs = 64 << 10

// DeriveRequest asks for a guest to be run on withheld content.
type DeriveRequest struct {
	state.Caller
	Handle string
	Guest  string
	Args   jsontext.Value // an object, or nothing
	Schema jsontext.Value // a bounded type, or nothing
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
	a, h, err := p.reopen(ctx, r, d.Handle, DeriveTool)
	if err != nil {
		return parsed{}, err
	}
	if _, err := p.guests.Named(a.policy, d.Guest); err != nil {
		return parsed{}, err
	}
	c, err := h.guestInput()
	if err != nil {
		return parsed{}, err
	}
	a.derived, a.envelope.Arguments = true, clearance.Sum(d.Args)
	result := a.ownParsed(c)
	result.keep(c)
	result.pipeline = []guestCall{{d.Guest, string(rawjson.Canonical(d.Args))}}
	result.isError = c.failed()
	if !c.failed() {
		result.retryAdvice = func(failure words.Phrase) words.Phrase {
			return words.Of("The guest %s failed: %s. Its own message is withheld, since it may quote the data. "+
				"Next: check args against the guest's description, and try again on the same handle, %s.",
				words.Name(d.Guest), failure, h.handle)
		}
	}
	if typ != nil {
		c.typ, err = result.afford(typ, typ.Bits())
	}
	return result, err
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

// budgets holds the bits that have been spent on each source call.
var budgets = cache.Table[float64]{Name: "budget"}

var errOverBudget = errors.New("over budget")

// afford charges a type that a model declared to its source's budget, and returns it. If too little
// is left, it says so and returns nil. Even a miss costs a bit, since it tells the model something.
func (p *parsed) afford(typ *clearance.Type, bits float64) (*clearance.Type, error) {
	cost, left := max(bits, 1), 0.0
	err := p.state.Command(p.ctx, func(tx *cache.Tx) error {
		spent, _ := budgets.Get(tx, p.root)
		left = clearance.Budget - spent
		if cost > left {
			return errOverBudget
		}
		budgets.Put(tx, p.root, spent+cost)
		return nil
	})
	if !errors.Is(err, errOverBudget) {
		return typ, err
	}
	p.notices = append(p.notices, words.Of("The schema can hold %s bits, and only %s of this source's %s are left, "+
		"so the output is free text. Narrow it with minimum, maximum or enum.",
		words.Number(int(min(math.Ceil(cost), math.MaxInt32))), words.Number(int(left)),
		words.Number(clearance.Budget)))
	return nil, nil
}
