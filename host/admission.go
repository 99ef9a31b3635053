package host

import (
	"cmp"
	"context"
	"errors"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// An admission is one result on its way to one context. Nothing that it renders
// may leave the host before commit has succeeded (R10).
type admission struct {
	standing
	host     *Host
	ctx      context.Context
	policy   *clearance.Policy
	envelope clearance.Envelope
	result   clearance.Result
	framer   *framing.Framer

	pageBytes int
	quiet     bool                            // nobody reads a notice in this message
	watch     func(c *content, stderr []byte) // set for a dry run, which stores nothing

	// What commit stores beside the record.
	written     []cache.Written
	derivations []clearance.Chain
	issued      handleGroup
	released    []clearance.Digest
	addresses   []clearance.AddressID
	marks       clearance.Marks
	also        []func(tx *cache.Tx) error
	err         error
	judged      bool              // some content has had its verdict
	committed   bool              // commit has been tried
	earlier     *clearance.Record // of the same result, left by an earlier try of the operation
}

// content is one piece of a result. Its ref names the text as it was before
// normalize, which is what a handle stands for.
type content struct {
	ref
	part     *wire.Part
	text     clearance.Text
	chain    clearance.Chain
	typ      *clearance.Type
	from     clearance.Span   // where this call found it
	steps    []clearance.Step // what this call did to it
	normal   bool
	unstored bool // its ref names a payload that this call has not written
	original clearance.Text
	load     func() bool // if set, it must succeed before text is used; a cache hit does without
}

func (c *content) bare() bool { return c.part != nil && c.part.Bare }

// admit starts an admission for a caller. It is withheld, and its taint unknown, until something says better.
func (h *Host) admit(ctx context.Context, caller Caller, e clearance.Envelope) (*admission, error) {
	policy, err := h.Policy()
	if err != nil {
		return nil, err
	}
	a := &admission{host: h, ctx: ctx, policy: policy, pageBytes: policy.PageBytes}
	err = h.store.Update(func(tx *cache.Tx) (err error) {
		a.standing, err = enter(tx, policy, caller)
		return err
	})
	a.result = clearance.Result{Origin: clearance.Unobserved, Taint: clearance.Unknown, Posture: a.posture, Verdict: clearance.Quarantined}
	a.identify(e)
	return a, err
}

func (a *admission) identify(e clearance.Envelope) {
	if e.Call == "" {
		e.Call = callID(a.ctx)
	}
	a.envelope, a.framer = e, framing.New(a.host.frameKey, a.Name, e)
}

// update runs f in a transaction of its own. If that fails, so does commit.
func (a *admission) update(f func(tx *cache.Tx)) {
	err := a.host.store.Update(func(tx *cache.Tx) error {
		f(tx)
		return nil
	})
	a.err = cmp.Or(a.err, err)
}

// take stores the raw payload that the result came in.
func (a *admission) take(data []byte) clearance.Text {
	payload := clearance.NewText(data)
	a.result.Payload, a.result.Size = payload.Digest(), len(data)
	a.write(payload)
	return payload
}

// indexAtOnce is how many payloads are left for one transaction to index.
const indexAtOnce = 1000

// write stores a payload. Indexing one ahead of the record releases nothing, since no handle names it yet.
func (a *admission) write(t clearance.Text) {
	if a.watch != nil || a.err != nil {
		return
	}
	w, err := a.host.store.Write(t)
	a.written, a.err = append(a.written, w), err
	if err == nil && len(a.written) == indexAtOnce {
		a.update(a.index)
	}
}

func (a *admission) index(tx *cache.Tx) {
	for _, w := range a.written {
		tx.Index(w)
	}
	a.written = a.written[:0]
}

// found returns content that enters the host here.
func (a *admission) found(part *wire.Part, span clearance.Span, text clearance.Text) *content {
	chain := clearance.Chain{Source: a.envelope.Source(), Origin: a.result.Origin, Input: text.Digest()}
	return newContent(part, ref{Span: span, Chain: chain, Form: part.Form, Role: part.Role}, text)
}

func newContent(part *wire.Part, r ref, text clearance.Text) *content {
	return &content{ref: r, part: part, text: text, chain: r.Chain, from: r.Span}
}

// contents returns a draft's parts. unframe takes off the frames of a host whose label was confirmed.
func (a *admission) contents(d *wire.Draft, unframe bool) []*content {
	cs := make([]*content, 0, len(d.Parts))
	for _, p := range d.Parts {
		if !p.Value.Exists() {
			continue
		}
		span, text := clearance.SpanOf(a.result.Payload, p.Value), p.Value.Raw()
		span.Quoted = span.Quoted && !p.Bare
		if span.Quoted {
			text = p.Value.Text()
		}
		if unframe && span.Quoted {
			span.Skip, span.Drop, _ = framing.Bounds(text)
			text = text[span.Skip : len(text)-span.Drop]
		}
		cs = append(cs, a.found(p, span, clearance.NewText(text)))
	}
	return cs
}

// process takes a server's contents through inspection, the tool's contract and the judge.
func (a *admission) process(cs []*content, contract clearance.Contract) {
	if a.result.Taint == clearance.Unknown {
		a.inspect(cs)
	}
	raw := make([][]byte, len(cs))
	for i, c := range cs {
		raw[i] = c.text.Bytes()
	}
	for _, c := range cs {
		if a.piped(c) {
			for _, stage := range contract.Pipeline {
				a.transform(c, stage.Guest, stage.JSONArgs())
			}
		}
	}
	a.release(a.outlineEach(cs, contract))
	if !a.judged { // it holds none of the server's content
		a.result.Verdict = clearance.Cleared
	}
	for i, c := range cs {
		if a.best(c) != clearance.Quarantined && c.Form == clearance.FreeText {
			a.show(raw[i])
		}
	}
}

func (a *admission) piped(c *content) bool {
	return c.part.Piped && a.result.Taint != clearance.Unknown
}

// show notes the web addresses in text as shown to the context.
func (a *admission) show(text []byte) {
	clearance.EachAddress(text, func(address []byte) { a.addresses = append(a.addresses, clearance.IDOfAddress(address)) })
}

func (a *admission) subject(c *content) clearance.Subject {
	return clearance.Subject{Text: c.text, Chain: c.chain, Taint: a.result.Taint, Form: c.Form, Failed: c.Failure != "", Type: c.typ}
}

// best is the most open verdict that c can get as free text.
func (a *admission) best(c *content) clearance.Verdict {
	verdict, _ := clearance.Table(a.subject(c), a.posture)
	return verdict
}

func (a *admission) judge(c *content) clearance.Ruling {
	return clearance.Judge(a.subject(c), clearance.Consumer{Context: a.Name, Posture: a.posture})
}

// record adds c to the result's blocks. Unless judged is set, c only led to other blocks.
func (a *admission) record(c *content, r clearance.Ruling, judged bool) {
	block := clearance.Block{Index: c.part.Index, Role: c.Role, Span: c.from, Steps: c.steps, Changed: c.Changed}
	if block.Span.Payload == a.result.Payload {
		block.Span.Payload = clearance.Digest{}
	}
	if judged {
		block.Verdict, block.Reason = r.Verdict(), r.Reason()
		if !a.judged || a.result.Verdict.Worse(r.Verdict()) != a.result.Verdict {
			a.result.Verdict, a.result.Reason = r.Verdict(), r.Reason()
		}
		a.judged = true
		if c.Form != clearance.Definition && c.Form != clearance.Question && (!a.quiet || r.Verdict() != clearance.Quarantined) {
			a.expose(r.Exposure())
			if r.Verdict() != clearance.Quarantined {
				a.marks.Private = a.result.Private
			}
		}
	}
	a.result.Blocks = append(a.result.Blocks, block)
}

// expose makes the result a source of its context's trace.
func (a *admission) expose(t clearance.Taint) {
	if a.result.Exposure != "" {
		t = t.Worse(a.result.Exposure)
	}
	a.result.Exposure = t
	if t == clearance.Untrusted && a.marks.Taint == nil {
		a.marks.Taint = &clearance.Cause{Source: a.envelope.Label(), Call: a.envelope.Call}
	}
}

// refuse records that the message is not passed on, and why.
func (a *admission) refuse(problem string) {
	a.result.Verdict, a.result.Problem = clearance.Quarantined, problem
}

var errRevokedParent = errors.New("this call, or data that it rests on, was revoked meanwhile")

// commit stores the record with all that goes with it, and taints the context, in one transaction.
func (a *admission) commit(d *wire.Draft) error {
	if d != nil && d.ToolResult {
		a.expose(clearance.Trusted)
		a.tie(d.Extra)
		for _, p := range d.Parts {
			a.tie(p.Pieces)
			a.tie(p.Notice)
			if p.Role == "structuredContent" && p.Bare && a.result.Verdict == clearance.Cleared { // some clients show it instead of the text
				a.released = append(a.released, clearance.Sum(p.Value.Raw()))
			}
		}
	}
	a.committed = true
	if a.err != nil {
		return a.err
	}
	err := a.host.store.Update(func(tx *cache.Tx) error {
		if a.result.Shown() && restsOnRevoked(tx, a.envelope) {
			return errRevokedParent
		}
		var err error
		if _, a.earlier, err = a.host.earlierRecords(a.ctx, a.envelope.Call); err != nil {
			return err
		}
		for _, f := range a.also {
			if err := f(tx); err != nil {
				return err
			}
		}
		seq := a.append(tx)
		a.mark(tx, a.marks)
		a.index(tx)
		for _, chain := range a.derivations {
			tx.Remember(a.envelope.Call, chain)
		}
		for _, digest := range a.released {
			tx.Released(digest, seq)
		}
		a.storeHandles(tx)
		a.host.shown.add(tx, a.Context, seq, cache.Addresses{IDs: a.addresses})
		return nil
	})
	if err == nil && a.result.Exposure != "" {
		a.host.meters.judged(a.result.Verdict, a.result.Reason)
	}
	return err
}

// append adds the result's record, unless an earlier try left one that says the same.
func (a *admission) append(tx *cache.Tx) (seq uint64) {
	if e := a.earlier; e != nil && e.Context == a.Name && e.Seq > a.Since && e.Result.SameOutcome(&a.result) {
		return e.Seq
	}
	return tx.Append(clearance.Record{Context: a.Name, Envelope: a.envelope, Result: &a.result})
}

// tie lets a transcript's copy of each piece be traced to this call. A frame names its call itself.
func (a *admission) tie(pieces []framing.Piece) {
	for _, p := range pieces {
		if !p.Framed() && len(a.released) < 1024 {
			a.released = append(a.released, clearance.Sum(p.Bytes()))
		}
	}
}

// clearanceMeta returns the _meta members that the host writes on a tool result.
func clearanceMeta(call, context string, r *clearance.Result) []rawjson.Member {
	b := rawjson.AppendString([]byte(`{"call":"`+call+`","verdict":"`+string(r.Verdict)+`","taint":"`+string(r.Taint)+`","context":`), context)
	trust := `{"untrusted":true`
	if r.Taint == clearance.Trusted {
		trust = `{"untrusted":false`
	}
	if len(r.Private) > 0 {
		trust += `,"sensitive":true`
	}
	return []rawjson.Member{{Name: wire.MetaClearance, Value: append(b, '}')}, {Name: wire.MetaTrust, Value: []byte(trust + "}")}}
}

func (a *admission) meta() []rawjson.Member { return clearanceMeta(a.envelope.Call, a.Name, &a.result) }
