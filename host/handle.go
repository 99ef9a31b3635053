package host

import (
	"cmp"
	"errors"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// A ref names stored content, and says how it came to be.
type ref struct {
	Span    clearance.Span   `json:"span"`
	Chain   clearance.Chain  `json:"chain"`
	Form    clearance.Form   `json:"form,omitzero"`
	Role    string           `json:"role,omitzero"`
	Marker  string           `json:"marker,omitzero"`
	Failure string           `json:"failure,omitzero"` // a guest failed on it, so it is never shown
	Changed int              `json:"changed,omitzero"`
	Page    *framing.Details `json:"-"`
}

// handleGroup is all the handles that one call issued, for one context (R4).
type handleGroup struct {
	ID        framing.Group      `json:"-"`
	Context   string             `json:"context"`
	Envelope  clearance.Envelope `json:"envelope"`
	Root      string             `json:"root"` // the source call, whose bit budget they share
	Taint     clearance.Taint    `json:"taint"`
	Private   []string           `json:"private,omitempty"`
	Derived   bool               `json:"derived,omitzero"` // a model had a say in their content
	PageBytes int                `json:"page_bytes"`
	Handles   [][]ref            `json:"handles"`
}

var handleGroups = cache.Table[handleGroup]{Name: "handles"}

// issue returns a new handle to cs, as they were before normalize.
func (a *admission) issue(cs ...*content) framing.Handle {
	if a.issued.ID == "" {
		a.issued.ID = framing.NewGroup()
	}
	refs := make([]ref, len(cs))
	for i, c := range cs {
		a.keep(c, c.original)
		refs[i] = c.ref
		refs[i].Changed = 0
	}
	a.issued.Handles = append(a.issued.Handles, refs)
	return a.issued.ID.Handle(len(a.issued.Handles) - 1)
}

// keep makes sure that text, which c's ref names, is stored for as long as this call's own payload.
func (a *admission) keep(c *content, text clearance.Text) {
	if c.unstored {
		a.write(text)
		c.unstored = false
	}
}

func (a *admission) storeHandles(tx *cache.Tx) {
	g := a.issued
	if g.ID == "" {
		return
	}
	g.Context, g.Envelope, g.Taint, g.Private, g.PageBytes = a.Name, a.envelope, a.result.Taint, a.result.Private, a.policy.PageBytes
	if g.Root == "" {
		g.Root = a.envelope.Call
	}
	// It outlasts its payloads, so that the agent hears "expired" and not "unknown".
	handleGroups.PutFor(tx, string(g.ID), g, 2*a.host.store.Keep()+day)
}

// The reasons that a handle does not work.
var (
	errNoHandle = invalid("that handle was not issued to this context, or letters are joined to its end; " +
		"set it apart, or call the tool again to get one")
	errRevokedHandle = invalid("that handle's data has been revoked; tell the user")
	errExpiredHandle = invalid("that handle's data has expired; call the tool again")
	errDamagedHandle = invalid("that handle's stored data is damaged; call the tool again")
)

// held is a handle that has been found to work for its context.
type held struct {
	handleGroup
	reader *handleReader
	handle framing.Handle
	refs   []ref
}

// A handleReader reads one context's handles for one request. It keeps the last
// group and payload, which all the handles of an outline share.
type handleReader struct {
	host    *Host
	context string
	group   handleGroup
	payload clearance.Text
}

func (h *Host) handlesOf(context string) *handleReader {
	return &handleReader{host: h, context: context}
}

// loadGroup reports whether this host issued such a group, to any context.
func (r *handleReader) loadGroup(id framing.Group) (issued bool, err error) {
	if r.group.ID == id {
		return true, nil
	}
	g, issued, err := handleGroups.Load(r.host.store, string(id))
	if issued {
		r.group, r.group.ID = g, id
	}
	return issued, err
}

func (r *handleReader) hold(handle framing.Handle) (held, error) {
	id, n, ok := handle.Split()
	if !ok {
		return held{}, errNoHandle
	}
	if issued, err := r.loadGroup(id); err != nil || !issued {
		return held{}, cmp.Or(err, errNoHandle)
	}
	g := r.group
	if g.Context != r.context || n >= len(g.Handles) {
		return held{}, errNoHandle
	}
	if revoked, err := r.host.revoked(g.Envelope.Call); err != nil {
		return held{}, err
	} else if revoked {
		return held{}, errRevokedHandle
	}
	return held{g, r, handle, g.Handles[n]}, nil
}

// load reads refs back, and checks each against its chain.
func (r *handleReader) load(refs []ref) ([]*content, error) {
	cs := make([]*content, len(refs))
	for i, ref := range refs {
		text, err := r.text(ref.Span)
		switch {
		case errors.Is(err, cache.ErrExpired):
			return nil, errExpiredHandle
		case errors.Is(err, cache.ErrDamaged), err == nil && !ref.Chain.Yields(text.Digest()):
			return nil, errDamagedHandle
		case err != nil:
			return nil, err
		}
		cs[i] = newContent(&wire.Part{Index: i}, ref, text)
	}
	return cs, nil
}

func (r *handleReader) text(span clearance.Span) (clearance.Text, error) {
	if r.payload.Digest() != span.Payload {
		payload, err := r.host.store.Payload(span.Payload)
		if err != nil || span == clearance.Whole(payload) {
			return payload, err
		}
		r.payload = payload
	}
	cut, err := span.Cut(r.payload.Bytes())
	if err != nil {
		return clearance.Text{}, cache.ErrDamaged
	}
	return clearance.NewText(cut), nil
}

// loadWhole reads a handle as one text, with a line break between its blocks.
func (h held) loadWhole() (*content, error) {
	cs, err := h.reader.load(h.refs)
	if err != nil {
		return nil, err
	}
	whole := cs[0]
	if len(cs) > 1 {
		var joined []byte
		for _, c := range cs {
			joined = append(append(joined, c.text.Bytes()...), '\n')
		}
		text := clearance.NewText(joined[:len(joined)-1])
		whole = newContent(whole.part, ref{Span: clearance.Whole(text), Chain: whole.chain.Cut(whole.text.Digest(), text.Digest())}, text)
		whole.unstored = true
	}
	return whole, nil
}
