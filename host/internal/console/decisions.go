package console

import (
	"cmp"
	"net/http"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host"
)

const (
	heldPerPage     = 25
	contextsPerPage = 100
)

type held struct {
	host.Approval
	Why   string           `json:"why"`
	Taint *clearance.Cause `json:"taint,omitzero"`
	// Gives describes the standing grants that each answer would leave behind.
	Gives map[clearance.Answer][]string `json:"gives"`
}

type grant struct {
	host.StandingGrant
	Allows string `json:"allows"`
	Broad  bool   `json:"broad"`
}

type approvals struct {
	Held    []held              `json:"held"`
	Waiting int                 `json:"waiting"`
	Grants  []grant             `json:"grants"`
	Changed []host.PinnedServer `json:"changed"`
}

func (c *Console) approvals(r *http.Request) (approvals, error) {
	waiting, waitingErr := c.host.Approvals(r.Context())
	grants, grantsErr := c.host.Grants(r.Context())
	pinned, pinsErr := c.host.Pins(r.Context())
	contexts, err := c.host.Contexts(r.Context())
	slices.SortStableFunc(grants, func(a, b host.StandingGrant) int { return b.Created.Compare(a.Created) })
	changed := slices.DeleteFunc(pinned, func(s host.PinnedServer) bool { return s.Pending == clearance.Digest{} })
	page := approvals{Waiting: len(waiting), Changed: changed}
	for _, g := range grants {
		page.Grants = append(page.Grants, grant{g, framing.DescribeGrant(g.Grant), g.Broad()})
	}
	for _, a := range waiting[max(len(waiting)-heldPerPage, 0):] { // the newest, which an agent is still waiting on
		h := held{Approval: a, Why: framing.Explain(a.Holds).String(), Gives: map[clearance.Answer][]string{}}
		if i := slices.IndexFunc(contexts, func(c clearance.Context) bool { return c.Name == a.Context }); i >= 0 {
			h.Taint = contexts[i].Taint
		}
		for _, answer := range []clearance.Answer{clearance.ForServer, clearance.Always} {
			for _, g := range answer.Grants(a.Context, a.Server, a.Tool, a.Holds) {
				h.Gives[answer] = append(h.Gives[answer], framing.DescribeGrant(g))
			}
		}
		page.Held = append(page.Held, h)
	}
	return page, cmp.Or(waitingErr, grantsErr, pinsErr, err)
}

type decision struct {
	ID     string           `json:"id"`
	Call   string           `json:"call"` // the held call that the page showed
	Answer clearance.Answer `json:"answer"`
}

func (c *Console) decide(r *http.Request, d decision) error {
	a, err := c.host.Approval(r.Context(), d.ID)
	if err != nil {
		return err
	}
	if a.Call != d.Call && d.Answer.Yes() { // it may now be held for a reason that the person has not seen
		return refusal{http.StatusConflict, "the agent has asked again since this was shown; look at it once more"}
	}
	ctx := host.WithAnswerer(r.Context(), clearance.Answerer{Via: clearance.ViaConsole})
	return c.host.Decide(ctx, host.Decision{ID: d.ID, Answer: d.Answer})
}

func (c *Console) withdraw(r *http.Request, id string) error { return c.host.Withdraw(r.Context(), id) }

func (c *Console) acceptPins(r *http.Request, s host.PinnedServer) error {
	return c.host.ApprovePins(r.Context(), s)
}

type contextPage struct {
	Contexts []clearance.Context `json:"contexts"`
	Matching int                 `json:"matching"`
}

func (c *Console) contexts(r *http.Request) (contextPage, error) {
	all, err := c.host.Contexts(r.Context())
	part := strings.ToLower(strings.TrimSpace(r.FormValue("name")))
	all = slices.DeleteFunc(all, func(c clearance.Context) bool {
		return !strings.Contains(strings.ToLower(c.Name), part)
	})
	return contextPage{all[:min(len(all), contextsPerPage)], len(all)}, err
}

// reset finds a context by the record that began it, since a page has only the escaped form of its name.
func (c *Console) reset(r *http.Request, since uint64) error {
	all, err := c.host.Contexts(r.Context())
	i := slices.IndexFunc(all, func(c clearance.Context) bool { return c.Since == since })
	if i < 0 {
		return cmp.Or[error](err, refusal{http.StatusConflict, "that context has been reset since it was shown"})
	}
	return c.host.Reset(r.Context(), host.Reset{Context: all[i].Name})
}
