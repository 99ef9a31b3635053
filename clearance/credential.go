package clearance

import (
	"cmp"

	"quarantine.example/quarantine/clearance/words"
)

// Role says what a credential is for. No credential has both, so an agent's approves nothing.
type Role string

// The roles.
const (
	Agent    Role = "agent"
	Approver Role = "approver"
)

// UnmarshalText accepts a role in any letter case.
func (r *Role) UnmarshalText(text []byte) error { return oneOf(r, "role", text, Agent, Approver) }

// Credential is what a token proves. The zero value may do nothing.
type Credential struct {
	Name string `json:"name"` // for the log: the token's name, or the JWT's subject
	Role Role   `json:"role"`
	// Principal and User are whom an agent acts as, or whose calls an approver is limited to.
	// An agent always has a principal. For an approver, an empty one means any.
	Principal string `json:"principal,omitzero"`
	User      string `json:"user,omitzero"`
}

// OwnerCredential is that of the token which the state folder holds.
var OwnerCredential = Credential{Name: Owner, Role: Agent, Principal: Owner}

// For narrows c to one user. It refuses if c is limited to another.
func (c Credential) For(user string) (Credential, error) {
	if c.User != "" && c.User != user {
		return Credential{}, words.Of("this credential is limited to another user")
	}
	c.User = user
	return c, nil
}

// Account returns the account that an agent's credential acts as.
func (c Credential) Account() Account { return NewAccount(c.Principal, c.User) }

// Covers reports whether c may know of a's calls: an agent of its own, and an approver of all within its limits.
func (c Credential) Covers(a Account) bool {
	switch c.Role {
	case Agent:
		return a == c.Account()
	case Approver:
		return cmp.Or(c.Principal, a.PrincipalName()) == a.PrincipalName() && cmp.Or(c.User, a.User) == a.User
	}
	return false
}
