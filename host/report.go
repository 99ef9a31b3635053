package host

import (
	"context"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
)

// Report is what a child context hands back to its parent.
type Report struct {
	Child  string
	Text   []byte
	Schema jsontext.Value // the bounded type that the parent expects, if any
}

// Report admits a child's answer for its parent, judged anew (R4). The parent
// takes on the child's marks, unless all that it gets is a cleared value.
func (h *Host) Report(ctx context.Context, r Report) (Admitted, error) {
	if err := checkContent(r.Text); err != nil {
		return Admitted{}, err
	}
	var child standing
	err := h.update(func(tx *cache.Tx, p *clearance.Policy) (err error) {
		if c, _ := contexts.Get(tx, r.Child[:min(len(r.Child), 256)]); c.Parent == "" {
			return invalid("that context does not exist, or has no parent to report to")
		}
		child, err = enter(tx, p, Caller{Context: r.Child})
		return err
	})
	if err != nil {
		return Admitted{}, err
	}
	a, err := h.admit(ctx, Caller{Context: child.Parent}, clearance.Envelope{Server: ownServer, Method: "report", Child: child.Name})
	if err != nil {
		return Admitted{}, err
	}
	seen, err := h.exposure(child.Name)
	if err != nil {
		return Admitted{}, err
	}
	a.result.Taint, a.result.Private, a.issued.Derived = clearance.Untrusted, child.Private, true
	if child.Taint == nil && seen == clearance.Trusted {
		a.result.Taint = clearance.Trusted
	}
	a.issued.Root = "child " + child.Name
	d, c := a.takeText(r.Text)
	typ, err := parseSchema(r.Schema)
	if err != nil {
		return Admitted{}, err
	}
	if typ == nil {
		typ = a.impliedType(child.Name, child.Taint != nil || !seen.Within(clearance.Bounded), c.text, d)
	} else if !a.afford(typ.Bits(), d) {
		typ = nil
	}
	if _, notJSON := rawjson.Parse(r.Text); typ != nil && notJSON == nil {
		a.transform(c, "jq", `{"query":"."}`)
		c.typ = typ
	}
	a.releaseOne(c, d)
	if a.result.Reason != clearance.ReasonBounded && child.Taint != nil {
		a.marks = clearance.Marks{Private: child.Private, Taint: &clearance.Cause{Call: a.envelope.Call, Note: "a tainted child reported to it"}}
	}
	return a.finish(d)
}

// impliedType is for a report that came with no schema. If it is a value that was cleared
// for the child, it returns the type that admits only that value.
func (a *admission) impliedType(child string, misled bool, text clearance.Text, d *wire.Draft) *clearance.Type {
	cleared, byPolicy := a.host.wasCleared(child, text)
	if !cleared {
		return nil
	}
	// A child that has read a stranger's words can spell them in a schema of its own, as an enum or a key.
	if misled && !byPolicy {
		if bits, wordless := clearance.Wordless(text.Bytes()); !wordless || !a.afford(bits, d) {
			return nil
		}
	}
	typ, _ := clearance.ParseType([]byte(`{"enum":[` + string(text.Bytes()) + `]}`))
	return typ
}

// wasCleared reports whether text is exactly a bounded value that was cleared for context, and whether a contract did it.
func (h *Host) wasCleared(context string, text clearance.Text) (cleared, byPolicy bool) {
	_ = h.recentReleases(text.Digest(), func(r clearance.Record) { // if the store fails, it is free text
		if r.Context != context || r.Result.Verdict != clearance.Cleared || r.Result.Exposure != clearance.Bounded {
			return
		}
		if revoked, err := h.revoked(r.Call); !revoked && err == nil {
			cleared, byPolicy = true, byPolicy || r.Method != deriveTool && r.Child == ""
		}
	})
	return cleared, byPolicy
}
