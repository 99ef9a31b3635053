package access

import (
	"cmp"
	"context"
	"crypto/rand"
	"regexp"
	"slices"
	"strings"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/invalid"
)

// Token describes a named token. The store has only the digest of its secret.
type Token struct {
	clearance.Credential
	Created time.Time `json:"created"`
	Expires time.Time `json:"expires,omitzero"`
	Revoked time.Time `json:"revoked,omitzero"`
}

// TokenState says whether a token works.
type TokenState string

// The states.
const (
	Active  TokenState = "active"
	Expired TokenState = "expired"
	Revoked TokenState = "revoked"
)

// State says whether t works now.
func (t Token) State() TokenState {
	switch {
	case !t.Revoked.IsZero():
		return Revoked
	case !t.Expires.IsZero() && !time.Now().Before(t.Expires):
		return Expired
	}
	return Active
}

var (
	tokens = cache.Table[Token]{Name: "token", Shared: true} // by digest
	// digests holds the digest of the latest token of each name.
	digests = cache.Table[string]{Name: "token-name"}
)

// NewSecret returns the text of a token. It has 128 random bits, so a plain digest keeps it safe.
func NewSecret() string { return "qt_" + strings.ToLower(rand.Text()) }

func digestOf(secret string) string { return clearance.Sum([]byte(secret)).String() }

func (c *Checker) namedToken(secret string) (clearance.Credential, error) {
	t, found, err := tokens.Load(c.state.Store, digestOf(secret))
	switch {
	case err != nil:
		return clearance.Credential{}, err
	case !found:
		return clearance.Credential{}, denied(`it is missing or wrong; send "Authorization: Bearer" ` +
			`and what "quarantine token" or "quarantine token create" printed`)
	case t.State() != Active:
		return clearance.Credential{}, denied("it is " + string(t.State()) + "; ask for a new one")
	}
	return t.Credential, nil
}

// NewToken describes a token to create. An agent's Principal is by default its Name.
type NewToken struct {
	clearance.Credential
	Secret string        // from [NewSecret]. The caller makes it, so that a repeated request stores the same.
	Life   time.Duration // zero means until it is revoked
}

// A name has no dot, so that it never is the name of a principal from an issuer.
var tokenName = regexp.MustCompile(`^[a-zA-Z0-9][a-zA-Z0-9_-]{0,63}$`)

func (n NewToken) check() error {
	switch {
	case !tokenName.MatchString(n.Name):
		return invalid.Errorf("a token's name is 1 to 64 letters, digits, _ and -, and starts with a letter or digit")
	case strings.EqualFold(n.Name, clearance.Owner):
		return invalid.Errorf(`the name %q is taken by your own token; choose another`, n.Name)
	case n.Role != clearance.Agent && n.Role != clearance.Approver:
		return invalid.Errorf("give the token's role: agent or approver")
	case n.Role == clearance.Agent && n.Principal == clearance.Owner && n.User == "":
		return invalid.Errorf("an agent's token cannot act as you, since your own clients can answer " +
			"their held calls; choose another principal, or give a user")
	case len(n.Secret) < len(NewSecret()) || n.Life < 0:
		return invalid.Errorf("a token needs a secret from NewSecret, and a life that is not negative")
	}
	for _, name := range []string{n.Principal, n.User} {
		if err := clearance.CheckAccountName(name); err != nil && name != "" {
			return invalid.Because(err)
		}
	}
	return nil
}

// CreateToken stores a token. It takes the place of one of its name that is expired or revoked.
func (c *Checker) CreateToken(ctx context.Context, n NewToken) error {
	if err := n.check(); err != nil {
		return err
	}
	t := Token{Credential: n.Credential, Created: time.Now().UTC()}
	if t.Role == clearance.Agent {
		t.Principal = cmp.Or(t.Principal, t.Name)
	}
	if n.Life > 0 {
		t.Expires = t.Created.Add(n.Life)
	}
	return c.state.Command(ctx, func(tx *cache.Tx) error {
		if digest, earlier, found := byName(tx, t.Name); found && earlier.State() == Active {
			return invalid.Errorf(`there is a token %q already; choose another name, or revoke it first`, t.Name)
		} else if found {
			tokens.Delete(tx, digest)
		}
		tokens.Put(tx, digestOf(n.Secret), t)
		digests.Put(tx, t.Name, digestOf(n.Secret))
		t.record(tx, clearance.TokenCreated)
		return nil
	})
}

// RevokeToken ends the token of this name. Its principal keeps all that it has.
func (c *Checker) RevokeToken(ctx context.Context, name string) error {
	return c.state.Command(ctx, func(tx *cache.Tx) error {
		digest, t, found := byName(tx, name)
		if !found {
			return invalid.Errorf(`there is no token %q; "quarantine token list" shows them`, name)
		}
		if t.State() == Revoked {
			return nil
		}
		t.Revoked = time.Now().UTC()
		tokens.Put(tx, digest, t)
		t.record(tx, clearance.TokenRevoked)
		return nil
	})
}

func byName(r cache.Reader, name string) (digest string, t Token, found bool) {
	if !tokenName.MatchString(name) {
		return "", t, false
	}
	digest, _ = digests.Get(r, name)
	t, found = tokens.Get(r, digest)
	return digest, t, found
}

func (t Token) record(tx *cache.Tx, kind clearance.EventKind) {
	event := clearance.Event{Kind: kind, Subject: t.Name, Detail: string(t.Role)}
	record := clearance.Record{Event: &event}
	if t.Principal != "" {
		record.Account = t.Account()
	}
	tx.Append(record)
	tx.Durable()
}

// Tokens returns the named tokens, by name.
func (c *Checker) Tokens() ([]Token, error) {
	all, err := tokens.All(c.state.Store)
	slices.SortFunc(all, func(a, b Token) int { return cmp.Compare(a.Name, b.Name) })
	return all, err
}
