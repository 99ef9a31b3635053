package host

import (
	"cmp"
	"context"
	"strconv"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// A long handle is cut into pages once. Each has a payload and an entry of its
// own, so that reading them all is linear.
var (
	pageCounts = cache.Table[int]{Name: "pagecount"}
	pageRefs   = cache.Table[[]ref]{Name: "page"}
)

func pageKey(handle framing.Handle, page int) string {
	return string(handle) + "/" + strconv.Itoa(page)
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
	first := newContent(nil, handle.refs[0], clearance.Text{})
	withheld := a.best(first) == clearance.Quarantined
	refs, page, pages := handle.refs, 1, 1
	if !withheld && first.Form == clearance.FreeText { // otherwise not even the number of pages is told
		page = cmp.Or(r.Page, 1)
		if refs, pages, err = a.turnTo(handle, page); err != nil {
			return nil, nil, err
		}
	}
	cs, err := handle.reader.load(refs)
	if err != nil {
		return nil, nil, err
	}
	d := wire.Own(false)
	for _, c := range cs {
		d.Parts, c.Page = append(d.Parts, c.part), &framing.Details{Page: page, Pages: pages, Original: r.Handle}
		if !withheld && c.Form != clearance.FreeText { // this reply holds only text
			c.Form = clearance.OtherMedia
		}
	}
	a.pageBytes = 0
	a.release(cs)
	if page < pages {
		d.Extra = append(d.Extra, a.framer.More(handle.handle, page, pages))
	}
	return a, d, nil
}

// turnTo returns what is on one page of a handle's text, and how many pages there are.
func (a *admission) turnTo(handle held, page int) (refs []ref, pages int, err error) {
	pages, found, err := pageCounts.Load(a.host.store, string(handle.handle))
	if err == nil && !found {
		pages, err = a.cutPages(handle)
	}
	switch {
	case err != nil:
		return nil, 0, err
	case page < 1 || page > pages:
		return nil, 0, invalid("there is no such page; this handle has pages 1 to %d", pages)
	case pages == 1:
		return handle.refs, 1, nil
	}
	refs, found, err = pageRefs.Load(a.host.store, pageKey(handle.handle, page))
	if err == nil && !found {
		err = errExpiredHandle
	}
	return refs, pages, err
}

// refsAtOnce is about how many refs one transaction takes.
const refsAtOnce = 400

// cutPages normalizes a handle's text, stores each page of it, and counts them. The cuts
// are those of the first page that went out with the handle, since guests are deterministic.
// No other call finds the pages until their count is stored, with the record of how they were made.
func (a *admission) cutPages(handle held) (int, error) {
	cs, err := handle.reader.load(handle.refs)
	if err != nil {
		return 0, err
	}
	a.normalize(cs)
	cuts, store := paginate(cs, handle.PageBytes), a.host.store
	if len(cuts) == 1 || cs[0].Failure != "" {
		return 1, nil
	}
	for _, c := range cs {
		a.record(c, clearance.Ruling{}, false)
	}
	for done := 0; done < len(cuts); {
		var batch [][]ref
		for n := 0; n < refsAtOnce && done+len(batch) < len(cuts); {
			refs := a.writePage(cs, cuts[done+len(batch)])
			batch, n = append(batch, refs), n+len(refs)
		}
		if a.err != nil {
			return 0, a.err
		}
		err := store.Update(func(tx *cache.Tx) error {
			a.index(tx)
			for i, refs := range batch {
				pageRefs.PutFor(tx, pageKey(handle.handle, done+i+1), refs, store.Keep())
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		done += len(batch)
	}
	a.also = append(a.also, func(tx *cache.Tx) error {
		pageCounts.PutFor(tx, string(handle.handle), len(cuts), store.Keep())
		return nil
	})
	return len(cuts), nil
}

// writePage stores the cuts of one page as one payload, and returns a ref to each.
func (a *admission) writePage(cs []*content, cuts []framing.Cut) []ref {
	var text []byte
	refs := make([]ref, len(cuts))
	for i, cut := range cuts {
		c := cs[cut.Text]
		part := c.text.Bytes()[cut.From:cut.To]
		refs[i] = c.ref
		refs[i].Span = clearance.Span{Offset: len(text), Length: len(part)}
		refs[i].Chain = c.chain.Cut(c.text.Digest(), clearance.Sum(part))
		text = append(text, part...)
	}
	payload := clearance.NewText(text)
	a.write(payload)
	for i := range refs {
		refs[i].Span.Payload = payload.Digest()
	}
	return refs
}
