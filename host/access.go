package host

import (
	"context"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/access"
)

// This file says who may call.

// The named tokens.
type (
	Token    = access.Token
	NewToken = access.NewToken
)

// ErrDenied marks a token that proves nothing.
var ErrDenied = access.ErrDenied

// ErrUnchecked marks a token that may be good, but cannot be checked now.
var ErrUnchecked = access.ErrUnchecked

// NewSecret returns the text of a new token.
func NewSecret() string { return access.NewSecret() }

// Authenticate returns what a bearer token proves now.
func (h *Host) Authenticate(ctx context.Context, bearer string) (clearance.Credential, error) {
	return h.access.Authenticate(ctx, bearer)
}

// CreateToken stores the digest of a token. Only a person may be behind it.
func (h *Host) CreateToken(ctx context.Context, n NewToken) error {
	return h.access.CreateToken(ctx, n)
}

// RevokeToken ends the token of this name. Its principal keeps all that it has.
func (h *Host) RevokeToken(ctx context.Context, name string) error {
	return h.access.RevokeToken(ctx, name)
}

// Tokens returns the named tokens, by name.
func (h *Host) Tokens(context.Context) ([]Token, error) { return h.access.Tokens() }
