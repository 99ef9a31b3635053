package host

import (
	"context"
	"math"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

const maxArgs = 64 << 10

// budgets holds the bits that have been spent on each source call.
var budgets = cache.Table[float64]{Name: "budget"}

// DeriveRequest asks for a guest to be run on withheld content.
type DeriveRequest struct {
	Caller
	Handle string
	Guest  string
	Args   jsontext.Value // an object, or nothing
	Schema jsontext.Value // a bounded type, or nothing
}

// Derive runs a guest on a handle's content. Output that fits the schema is
// cleared while the source's budget lasts; any other is free text.
func (h *Host) Derive(ctx context.Context, r DeriveRequest) (Admitted, error) {
	a, d, err := h.derive(ctx, r)
	if err != nil {
		return Admitted{}, err
	}
	return a.finish(d)
}

func (h *Host) derive(ctx context.Context, r DeriveRequest) (*admission, *wire.Draft, error) {
	if len(r.Args) == 0 || string(r.Args) == "null" {
		r.Args = jsontext.Value("{}")
	}
	if args, err := rawjson.Parse(r.Args); err != nil || args.Kind() != rawjson.Object || len(r.Args) > maxArgs {
		return nil, nil, invalid(`args must be one JSON object of at most 64 KiB, such as {"query":".total"}`)
	}
	typ, err := parseSchema(r.Schema)
	if err != nil {
		return nil, nil, err
	}
	a, handle, err := h.reopen(ctx, r.Caller, r.Handle, deriveTool)
	if err != nil {
		return nil, nil, err
	}
	if _, err := h.guests.named(a.policy, r.Guest); err != nil {
		return nil, nil, err
	}
	var loadErr error
	c := newContent(&wire.Part{}, handle.refs[0], clearance.Text{})
	if len(handle.refs) > 1 || c.Failure != "" {
		if c, err = handle.loadWhole(); err != nil {
			return nil, nil, err
		}
		a.keep(c, c.text)
	} else {
		c.load = func() bool {
			var loaded *content
			if loaded, loadErr = handle.loadWhole(); loadErr == nil {
				c.text = loaded.text
			}
			return loadErr == nil
		}
	}
	a.issued.Derived, a.envelope.Arguments = true, clearance.Sum(r.Args)
	d := wire.Own(false, c.part)
	c.Form, c.Role = clearance.FreeText, ""
	if typ != nil && a.afford(typ.Bits(), d) {
		c.typ = typ
	}
	a.transform(c, r.Guest, string(rawjson.Canonical(r.Args)))
	if loadErr != nil {
		return nil, nil, loadErr
	}
	d.IsError = c.Failure != ""
	if d.IsError && handle.refs[0].Failure == "" {
		c.original = c.text
		a.record(c, a.judge(c), true)
		d.Extra = append(d.Extra, a.framer.Say("The guest %s failed: %s. Its own message is withheld, since it may quote the data. "+
			"Next: check args against the guest's description, and try again on the same handle, %s.", r.Guest, c.Failure, r.Handle))
		return a, d, nil
	}
	a.releaseOne(c, d)
	return a, d, nil
}

func parseSchema(schema []byte) (*clearance.Type, error) {
	if len(schema) == 0 || string(schema) == "null" {
		return nil, nil
	}
	if len(schema) > maxArgs {
		return nil, invalid("the schema is over the limit of 64 KiB")
	}
	typ, err := clearance.ParseType(schema)
	if err != nil {
		return nil, invalid("the schema is not a bounded type: %v", err)
	}
	return typ, nil
}

// afford charges a type that a model declared to its source's budget. It reports
// false, and says so in d, if too little is left. Even a miss costs a bit, since it tells the model something.
func (a *admission) afford(bits float64, d *wire.Draft) bool {
	cost, left, paid := max(bits, 1), 0.0, false
	operation := OperationOf(a.ctx)
	a.update(func(tx *cache.Tx) {
		if _, paid = operation.receipt(tx); paid {
			return
		}
		spent, _ := budgets.Get(tx, a.issued.Root)
		left = clearance.Budget - spent
		paid = cost <= left
		if !paid {
			return
		}
		budgets.Put(tx, a.issued.Root, spent+cost)
		operation.leaveReceipt(tx)
	})
	if paid {
		return true
	}
	d.Extra = append(d.Extra, a.framer.Say("The schema can hold %.0f bits, and only %.0f of this source's %d are left, so the output is free text. "+
		"Narrow it with minimum, maximum or enum.", math.Ceil(cost), math.Floor(left), clearance.Budget))
	return false
}

// reopen starts an admission of what a handle stands for.
func (h *Host) reopen(ctx context.Context, caller Caller, handle, method string) (*admission, held, error) {
	a, err := h.admit(ctx, caller, clearance.Envelope{})
	if err != nil {
		return nil, held{}, err
	}
	found, err := h.handlesOf(a.Name).hold(framing.Handle(handle))
	if err != nil {
		return nil, held{}, err
	}
	source := found.Envelope
	if source.Tool == "" && source.Method != "admit" && source.Method != readTool && source.Method != deriveTool {
		source.Tool = source.Method
	}
	a.identify(clearance.Envelope{Server: source.Server, Method: method, Tool: source.Tool, Unlisted: source.Unlisted, Parents: []string{source.Call}})
	a.result.Origin, a.result.Taint, a.result.Private = found.refs[0].Chain.Origin, found.Taint, found.Private
	a.issued.Root, a.issued.Derived = found.Root, found.Derived
	return a, found, nil
}
