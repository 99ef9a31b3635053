// Package access finds out what a bearer token proves, and keeps the named tokens.
package access

import (
	"context"
	"errors"
	"fmt"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/state"
)

// ErrDenied marks a token that proves nothing. Any other error means that it could not be checked.
var ErrDenied = errors.New("the token is not accepted")

func denied(why string) error { return fmt.Errorf("%w: %s", ErrDenied, why) }

// Checker checks the tokens of one host. It is safe for concurrent use.
type Checker struct {
	state *state.State
}

// Vital names the tables here in which a missing or outdated entry could let something through.
var Vital = []string{tokens.Name}

// New returns a checker.
func New(s *state.State) *Checker { return &Checker{state: s} }

// Authenticate returns what a bearer token proves now.
func (c *Checker) Authenticate(_ context.Context, bearer string) (clearance.Credential, error) {
	return c.namedToken(bearer)
}
