package host

import (
	"cmp"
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
	c := newContent(&wire.Part{}, handle.refs[0], clearance.Text{})
	if len(handle.refs) > 1 || c.Failure != "" {
		if c, err = h.loadWhole(handle.refs); err != nil {
			return nil, nil, err
		}
		a.keep(c, c.text)
	} else {
		c.load = func() bool {
			var loaded *content
			if loaded, err = h.loadWhole(handle.refs); err == nil {
				c.text = loaded.text
			}
			return err == nil
		}
	}
	a.issued.Derived, a.envelope.Arguments = true, clearance.Sum(r.Args)
	d := wire.Own(false, c.part)
	if c.Form, c.Role = clearance.FreeText, ""; typ != nil {
		c.typ = a.afford(typ, d)
	}
	if a.transform(c, r.Guest, string(rawjson.Canonical(r.Args))); err != nil {
		return nil, nil, err
	}
	if d.IsError = c.Failure != ""; d.IsError && handle.refs[0].Failure == "" {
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

// afford charges a type that a model declared to its source's budget. It returns
// nil, and says so in d, if too little is left. Even a miss costs a bit, since it tells the model something.
func (a *admission) afford(typ *clearance.Type, d *wire.Draft) *clearance.Type {
	cost, left := max(typ.Bits(), 1), 0.0
	err := a.host.store.Update(func(tx *cache.Tx) error {
		spent, _ := budgets.Get(tx, a.issued.Root)
		if left = clearance.Budget - spent; cost <= left {
			budgets.PutFor(tx, a.issued.Root, spent+cost, 0)
		}
		return nil
	})
	if a.err = cmp.Or(a.err, err); cost <= left {
		return typ
	}
	d.Extra = append(d.Extra, a.framer.Say("The schema can hold %.0f bits, and only %.0f of this source's %d are left, so the output is free text. "+
		"Narrow it with minimum, maximum or enum.", math.Ceil(cost), math.Floor(left), clearance.Budget))
	return nil
}

// reopen starts an admission of what a handle stands for.
func (h *Host) reopen(ctx context.Context, caller Caller, handle, method string) (*admission, held, error) {
	a, err := h.admit(ctx, caller, clearance.Envelope{})
	if err != nil {
		return nil, held{}, err
	}
	found, err := h.hold(a.Name, framing.Handle(handle))
	if err != nil {
		return nil, held{}, err
	}
	source := found.Envelope
	if source.Tool == "" && source.Method != "admit" && source.Method != readTool && source.Method != deriveTool {
		source.Tool = source.Method
	}
	a.identify(clearance.Envelope{Server: source.Server, Method: method, Tool: source.Tool, Parents: []string{source.Call}})
	a.result.Origin, a.result.Taint, a.result.Private = found.refs[0].Chain.Origin, found.Taint, found.Private
	a.issued.Root, a.issued.Derived = found.Root, found.Derived
	return a, found, nil
}

// ReadRequest asks for one page of a handle's text.
type ReadRequest struct {
	Caller
	Handle string
	Page   int // from 1; 0 means 1
}

// Read returns a page of a handle's text in a frame, if the posture allows it.
func (h *Host) Read(ctx context.Context, r ReadRequest) (Admitted, error) {
	a, d, err := h.read(ctx, r)
	if err != nil {
		return Admitted{}, err
	}
	return a.finish(d)
}

func (h *Host) read(ctx context.Context, r ReadRequest) (*admission, *wire.Draft, error) {
	a, handle, err := h.reopen(ctx, r.Caller, r.Handle, readTool)
	if err != nil {
		return nil, nil, err
	}
	pages, found, err := pageLists.Load(h.store, r.Handle)
	if err != nil {
		return nil, nil, err
	}
	first := handle.refs[0]
	verdict, _ := clearance.Table(clearance.Subject{Taint: handle.Taint, Chain: first.Chain, Form: first.Form, Failed: first.Failure != ""}, a.posture)
	withheld := verdict == clearance.Quarantined || first.Form != clearance.FreeText
	if withheld { // not even the number of pages is told
		pages, r.Page = [][]ref{handle.refs}, 1
	} else if !found {
		if pages, err = a.cutPages(handle); err != nil {
			return nil, nil, err
		}
	}
	page := cmp.Or(r.Page, 1)
	if page < 1 || page > len(pages) {
		return nil, nil, invalid("there is no such page; this handle has pages 1 to %d", len(pages))
	}
	cs, err := h.load(pages[page-1])
	if err != nil {
		return nil, nil, err
	}
	d := wire.Own(false)
	for _, c := range cs {
		d.Parts, c.Page = append(d.Parts, c.part), &framing.Details{Page: page, Pages: len(pages), Original: r.Handle}
		if c.Form != clearance.FreeText {
			c.Form = clearance.OtherMedia
		}
	}
	a.pageBytes = 0
	if a.release(cs); page < len(pages) {
		d.Extra = append(d.Extra, a.framer.More(handle.handle, page, len(pages)))
	}
	return a, d, nil
}

// cutPages normalizes a handle's text and stores each page of it. The cuts are
// those of the first page that went out with the handle, since guests are deterministic.
func (a *admission) cutPages(handle held) ([][]ref, error) {
	cs, err := a.host.load(handle.refs)
	if err != nil {
		return nil, err
	}
	a.normalize(cs)
	cuts := paginate(cs, handle.PageBytes)
	if len(cuts) == 1 || cs[0].Failure != "" {
		return [][]ref{handle.refs}, nil
	}
	pages := make([][]ref, len(cuts))
	var written []cache.Written
	for i, page := range cuts {
		var text []byte
		for _, cut := range page {
			text = append(text, cs[cut.Text].text.Bytes()[cut.From:cut.To]...)
		}
		payload, at := clearance.NewText(text), 0
		w, err := a.host.store.Write(payload)
		if written = append(written, w); err != nil {
			return nil, err
		}
		for _, cut := range page {
			c, n := cs[cut.Text], cut.To-cut.From
			r := c.ref
			r.Span, r.Chain = clearance.Span{Payload: payload.Digest(), Offset: at, Length: n}, c.chain.Cut(c.text.Digest(), clearance.Sum(text[at:at+n]))
			pages[i], at = append(pages[i], r), at+n
		}
	}
	for _, c := range cs {
		a.record(c, clearance.Ruling{}, false)
	}
	for len(written) > 0 && err == nil { // small pages of a long text are too many for one transaction
		some := written[:min(len(written), 2000)]
		written, err = written[len(some):], a.host.store.Update(func(tx *cache.Tx) error {
			for _, w := range some {
				tx.Index(w)
			}
			return nil
		})
	}
	a.also = append(a.also, func(tx *cache.Tx) error {
		pageLists.PutFor(tx, string(handle.handle), pages, a.host.store.Keep())
		return nil
	})
	return pages, err
}
