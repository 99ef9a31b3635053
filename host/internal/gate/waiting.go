package gate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

// This file finds the calls that wait for a person, and lets a caller wait for news of them.

// pendingIndex has an entry for each approval that is stored as pending. A key starts with a digest
// of the account's user, since it is the users' own lists that are many.
var pendingIndex = cache.Table[pendingEntry]{Name: "pending"}

type pendingEntry struct {
	ID      string            `json:"id"`
	Account clearance.Account `json:"account"`
}

func userPrefix(user string) string { return clearance.Sum([]byte(user)).String()[:16] + "/" }

func (a Approval) index(tx *cache.Tx) {
	key := userPrefix(a.Account().User) + approvalKey(a.ID)
	if a.State == Pending {
		pendingIndex.PutFor(tx, key, pendingEntry{a.ID, a.Account()}, pendingFor)
	} else {
		pendingIndex.Delete(tx, key)
	}
}

// indexOlder indexes the calls that were held by a release which had no index.
func (g *Gate) indexOlder() error {
	if g.indexed.Load() {
		return nil
	}
	err := approvals.Each(g.state.Store, func(key string, a Approval) error {
		if a.State != Pending || a.FirstCall != "" {
			return nil
		}
		return g.state.Store.Update(a.Context, func(tx *cache.Tx) error {
			if now, found := approvals.Get(tx, key); found {
				now.index(tx)
			}
			return nil
		})
	})
	g.indexed.Store(err == nil)
	return err
}

// pending returns the waiting calls that c covers, oldest first.
func (g *Gate) pending(c clearance.Credential) (waiting []Approval, err error) {
	if err := g.indexOlder(); err != nil {
		return nil, err
	}
	prefix := ""
	if c.User != "" {
		prefix = userPrefix(c.User)
	}
	// Each is read in a transaction of its own, since a long one that had to run again would hold up the gate.
	err = pendingIndex.EachUnder(g.state.Store, prefix, func(_ string, entry pendingEntry) error {
		if !c.Covers(entry.Account) {
			return nil
		}
		a, err := g.approvalFor(c, entry.ID)
		if errors.Is(err, ErrNoApproval) {
			return nil
		}
		if a.State == Pending {
			waiting = append(waiting, a)
		}
		return err
	})
	if err != nil {
		return nil, err
	}
	slices.SortFunc(waiting, func(a, b Approval) int {
		return cmp.Or(a.Created.Compare(b.Created), cmp.Compare(a.FirstCall, b.FirstCall), cmp.Compare(a.ID, b.ID))
	})
	return waiting, nil
}

// approvalsTopic is notified of changes to the approvals of a principal and a user. An empty one means any.
func approvalsTopic(principal, user string) string {
	return fmt.Sprintf("approvals %q %q", principal, user)
}

// notify wakes those who wait for news of an account's approvals, and none who wait for another's.
func notify(tx *cache.Tx, account clearance.Account) {
	for _, principal := range []string{"", account.PrincipalName()} {
		tx.Notify(approvalsTopic(principal, ""))
		if account.User != "" {
			tx.Notify(approvalsTopic(principal, account.User))
		}
	}
}

// InboxQuery asks for the waiting calls that a credential covers.
type InboxQuery struct {
	Credential clearance.Credential
	After      string        // the cursor of a list that the caller has
	Wait       time.Duration // for the list to differ from that one
}

// Inbox is some waiting calls, oldest first.
type Inbox struct {
	Approvals []Approval
	Cursor    string // depends on nothing but which calls these are
}

// Inbox returns the list as soon as it differs from the caller's, or when the wait is over.
func (g *Gate) Inbox(ctx context.Context, q InboxQuery) (inbox Inbox, err error) {
	err = g.await(ctx, q.Credential, q.Wait, func() (done bool, err error) {
		inbox.Approvals, err = g.pending(q.Credential)
		inbox.Cursor = cursorOf(inbox.Approvals)
		return inbox.Cursor != q.After, err
	}, func() []Approval { return inbox.Approvals })
	return inbox, err
}

func cursorOf(waiting []Approval) string {
	var names []byte
	for _, a := range waiting {
		names = fmt.Appendf(names, "%s %s\n", a.ID, a.FirstCall)
	}
	return clearance.Sum(names).String()[:24]
}

// ApprovalQuery asks for one approval that a credential covers.
type ApprovalQuery struct {
	Credential clearance.Credential
	ID         string
	Wait       time.Duration // for it to be no longer pending
}

// Await returns an approval as soon as it is not pending, or when the wait is over.
func (g *Gate) Await(ctx context.Context, q ApprovalQuery) (a Approval, err error) {
	err = g.await(ctx, q.Credential, q.Wait, func() (done bool, err error) {
		a, err = g.approvalFor(q.Credential, q.ID)
		return a.State != Pending, err
	}, func() []Approval { return []Approval{a} })
	return a, err
}

// await calls read at once, and again whenever what c covers may have changed, until it is done or the wait is over.
// watched returns what was last read: nobody notifies of an expiry, so a timer does.
func (g *Gate) await(
	ctx context.Context, c clearance.Credential, wait time.Duration,
	read func() (done bool, err error), watched func() []Approval,
) error {
	woken, stop := g.state.Store.Listen(approvalsTopic(c.Principal, c.User))
	defer stop()
	deadline := time.Now().Add(wait)
	for {
		done, err := read()
		left := time.Until(deadline)
		if done || err != nil || left <= 0 {
			return err
		}
		for _, a := range watched() {
			left = min(left, time.Until(a.Expires))
		}
		select {
		case <-woken:
		case <-time.After(left):
		case <-ctx.Done():
			return ctx.Err()
		}
	}
}
