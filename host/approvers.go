package host

import (
	"context"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/gate"
)

// This file is the approvals that a credential covers. Only [Host.Await] is for an agent's, and of that only the state.

// What an application asks, is shown, and says.
type (
	InboxQuery       = gate.InboxQuery
	Inbox            = gate.Inbox
	ApprovalQuery    = gate.ApprovalQuery
	Card             = gate.Card
	ApproverDecision = gate.ApproverDecision
)

// The errors of approvals that callers tell apart. Each comes as an [ErrInvalid].
var (
	ErrNoApproval = gate.ErrNoApproval // there is none, or it is another account's
	ErrNotPending = gate.ErrNotPending
)

// Inbox returns the waiting calls as soon as they differ from the caller's list, or when the wait is over.
func (h *Host) Inbox(ctx context.Context, q InboxQuery) (Inbox, error) { return h.gate.Inbox(ctx, q) }

// Await returns an approval as soon as it is not pending, or when the wait is over.
func (h *Host) Await(ctx context.Context, q ApprovalQuery) (Approval, error) {
	return h.gate.Await(ctx, q)
}

// Card describes an approval for an application to show.
func (h *Host) Card(_ context.Context, a Approval) (Card, error) { return h.gate.Card(a) }

// Answer answers a pending call that an approver's credential covers. It takes no earlier answer back.
func (h *Host) Answer(ctx context.Context, d ApproverDecision) (ApprovalState, error) {
	return h.gate.Answer(ctx, d)
}

// WithAnswerer has the record say who is behind [Host.Decide] and [Host.Keep], when they are called with ctx.
func WithAnswerer(ctx context.Context, by clearance.Answerer) context.Context {
	return gate.WithAnswerer(ctx, by)
}

// WebhookSecret returns the secret that signs the webhook's events, unless the policy names a variable instead.
func (h *Host) WebhookSecret(context.Context) (string, error) {
	policy, err := h.Policy()
	if err != nil {
		return "", err
	}
	return h.webhook.Secret(policy.Approvals)
}
