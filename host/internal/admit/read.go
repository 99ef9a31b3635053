package admit

import (
	"cmp"
	"context"
	"strconv"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
	"quarantine.example/quarantine/host/internal/wire"
)

// A long handle is cut into pages once. Each has a payload and an entry of its
// own, so that reading them all is linear.
var (
	pageCounts = cache.Table[int]{Name: "pagecount"}
	pageRefs   = cache.Table[[]ref]{Name: "page"}
)

func (b book) pageKey(page int) string { return b.name + "/" + strconv.Itoa(page) }

// ReadRequest asks for one page of a handle's text.
type ReadRequest struct {
	state.Caller
	Handle string
	Page   int // from 1; 0 means 1
}

// Read returns a page of a handle's text in a frame, if the posture allows it.
func (p *Pipeline) Read(ctx context.Context, r ReadRequest) (Admitted, error) {
	return admitted(p.parseRead(ctx, Request{Caller: r.Caller}, r.Handle, r.Page))
}

func (p *Pipeline) parseRead(ctx context.Context, r Request, handle string, wanted int) (parsed, error) {
	a, h, err := p.reopen(ctx, r, handle, ReadTool)
	if err != nil {
		return parsed{}, err
	}
	whole := r.Script && wanted == 0
	if h.refs[0].Outline != nil && !whole {
		return a.parseOutlinePage(h, cmp.Or(wanted, 1))
	}
	withheld := a.best(newContent(wire.Part{}, h.refs[0], clearance.Text{})) == clearance.Quarantined
	if !withheld && !whole && h.refs[0].Form == clearance.FreeText { // otherwise not even the number of pages is told
		return a.parsePage(book{h, h.handle.String(), a.cutText(h)}, cmp.Or(wanted, 1))
	}
	result, err := a.parseRefs(h, h.refs, 1, 1)
	for _, c := range result.contents {
		if !withheld && c.Form != clearance.FreeText { // this reply holds only text
			c.Form = clearance.OtherMedia
		}
	}
	return result, err
}

// A book is one way to cut a handle's content into pages.
type book struct {
	handle openHandle
	name   string // that its pages are stored under
	cut    cutter
}

// A cutter returns the texts that pages are cut from, and the cuts of each page.
type cutter func(contents []*content, cutting *pending) ([]*content, [][]framing.Cut, error)

// cutText normalizes text before it cuts it. The cuts are those of the first
// page that went out with the handle, since guests are deterministic.
func (a *admission) cutText(h openHandle) cutter {
	return func(contents []*content, cutting *pending) ([]*content, [][]framing.Cut, error) {
		r := runner{admission: a, pending: cutting}
		r.normalize(contents)
		if contents[0].failed() {
			return contents, nil, r.err
		}
		return contents, paginate(contents, h.PageBytes), r.err
	}
}

func (a *admission) parsePage(b book, page int) (parsed, error) {
	var cutting pending
	refs, pages, err := a.turnTo(b, page, &cutting)
	if err != nil {
		return parsed{}, err
	}
	result, err := a.parseRefs(b.handle, refs, page, pages)
	result.pending = cutting
	return result, err
}

// parseRefs returns what refs name as a result, which is one page of h.
func (a *admission) parseRefs(h openHandle, refs []ref, page, pages int) (parsed, error) {
	contents, err := h.reader.load(refs)
	if err != nil {
		return parsed{}, err
	}
	for _, c := range contents {
		c.page = &framing.Details{Page: page, Pages: pages, Original: h.handle}
	}
	result := a.ownParsed(contents...)
	result.pageBytes = 0
	if page < pages {
		result.notices = append(result.notices, framing.More(h.handle, page, pages))
	}
	return result, nil
}

// turnTo returns what is on one page, and how many pages there are.
func (a *admission) turnTo(b book, page int, cutting *pending) (refs []ref, pages int, err error) {
	pages, found, err := pageCounts.Load(a.state.Store, b.name)
	if err == nil && !found {
		pages, err = a.cutPages(b, cutting)
	}
	switch {
	case err != nil:
		return nil, 0, err
	case page < 1 || page > pages:
		return nil, 0, invalid.Because(words.Of("there is no such page; this handle has pages 1 to %s",
			words.Number(pages)))
	case pages == 1:
		return b.handle.refs, 1, nil
	}
	refs, found, err = pageRefs.Load(a.state.Store, b.pageKey(page))
	if err == nil && !found {
		err = errExpiredHandle
	}
	return refs, pages, err
}

// refsAtOnce is about how many refs one transaction takes.
const refsAtOnce = 400

// cutPages stores each page of b, and counts them.
// No other call finds the pages until their count is stored, with the record of how they were made.
func (a *admission) cutPages(b book, cutting *pending) (int, error) {
	contents, err := b.handle.reader.load(b.handle.refs)
	if err != nil {
		return 0, err
	}
	texts, pages, err := b.cut(contents, cutting)
	if err != nil || len(pages) <= 1 {
		return 1, err
	}
	store := a.state.Store
	for first := 0; first < len(pages); {
		end := first
		for refs := 0; refs < refsAtOnce && end < len(pages); end++ {
			refs += len(pages[end])
		}
		err := store.Update(a.context.Name, func(tx *cache.Tx) error {
			for i := first; i < end; i++ {
				payload, refs := joinPage(texts, pages[i])
				tx.PutPayload(payload)
				pageRefs.PutFor(tx, b.pageKey(i+1), refs, store.Keep())
			}
			return nil
		})
		if err != nil {
			return 0, err
		}
		first = end
	}
	for _, c := range contents {
		cutting.leads = append(cutting.leads, c.block())
	}
	cutting.writes = append(cutting.writes, func(tx *cache.Tx) {
		pageCounts.PutFor(tx, b.name, len(pages), store.Keep())
	})
	return len(pages), nil
}

// joinPage returns the cuts of one page as one payload, and a ref to each.
func joinPage(contents []*content, cuts []framing.Cut) (clearance.Text, []ref) {
	var text []byte
	refs := make([]ref, len(cuts))
	for i, cut := range cuts {
		c := contents[cut.Text]
		part := c.text.Bytes()[cut.From:cut.To]
		refs[i] = c.ref
		refs[i].Span = clearance.Span{Offset: len(text), Length: len(part)}
		refs[i].Chain = c.chain.Cut(c.text.Digest(), clearance.Sum(part))
		text = append(text, part...)
	}
	payload := clearance.NewText(text)
	for i := range refs {
		refs[i].Span.Payload = payload.Digest()
	}
	return payload, refs
}
