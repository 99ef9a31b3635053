package clearance

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"quarantine.example/quarantine/clearance/words"
)

// Owner is the principal of the person whose state folder it is: of their own clients, commands and token.
const Owner = "owner"

// Account is a principal, or one user of a principal. Everything that an agent makes belongs to one account.
// The zero value is the owner's. Make any other with [NewAccount].
type Account struct {
	Principal string `json:"principal,omitzero"`
	User      string `json:"user,omitzero"`
}

// NewAccount returns the account of a principal, or of its user if one is named.
func NewAccount(principal, user string) Account {
	principal = cmp.Or(principal, Owner)
	if principal == Owner && user == "" {
		return Account{}
	}
	return Account{principal, user}
}

// IsOwner reports whether a is the owner's own account, and not that of one of their users.
func (a Account) IsOwner() bool { return a == Account{} }

// PrincipalName returns a's principal, which is [Owner] for the zero value.
func (a Account) PrincipalName() string { return cmp.Or(a.Principal, Owner) }

var (
	escapeAccount   = strings.NewReplacer("%", "%25", "/", "%2F", ":", "%3A")
	unescapeAccount = strings.NewReplacer("%25", "%", "%2F", "/", "%3A", ":")
)

// Label returns "principal" or "principal:user". No two accounts give the same.
func (a Account) Label() string {
	text := escapeAccount.Replace(a.PrincipalName())
	if a.User != "" {
		text += ":" + escapeAccount.Replace(a.User)
	}
	return text
}

// accountPrefix starts the full name of all that is not the owner's.
const accountPrefix = "principal:"

// Qualify returns the full name of what a calls name, such as "principal:app:alice/monday".
// The owner's names are full as they are. Stores, records and people use full names; an agent never sees one.
func (a Account) Qualify(name string) string {
	if a.IsOwner() {
		return name
	}
	return accountPrefix + a.Label() + "/" + name
}

// SplitName undoes [Account.Qualify].
func SplitName(full string) (a Account, name string) {
	rest, qualified := strings.CutPrefix(full, accountPrefix)
	account, name, found := strings.Cut(rest, "/")
	if !qualified || !found {
		return Account{}, full
	}
	principal, user, _ := strings.Cut(account, ":")
	a = NewAccount(unescapeAccount.Replace(principal), unescapeAccount.Replace(user))
	if a.Qualify(name) != full { // no account would have spelled it so
		return Account{}, full
	}
	return a, name
}

// AccountOf returns the account that a full name belongs to.
func AccountOf(full string) Account {
	a, _ := SplitName(full)
	return a
}

// OwnName returns a full name as its account knows it.
func OwnName(full string) string {
	_, name := SplitName(full)
	return name
}

// maxAccountName is as long as OpenID Connect lets a subject be, and a little more.
const maxAccountName = 264

// CheckAccountName refuses a principal's or a user's name that could not be stored or shown as it is.
// A header loses the spaces around its value, so a server would take such a name for another.
func CheckAccountName(name string) error {
	if !isPrintable(name, maxAccountName) || name != strings.TrimSpace(name) {
		return words.Of("the name of a principal or a user is 1 to %s bytes of printable text, with no space around it",
			words.Number(maxAccountName))
	}
	return nil
}

func isPrintable(name string, most int) bool {
	unprintable := func(r rune) bool { return !unicode.IsPrint(r) }
	return name != "" && len(name) <= most && utf8.ValidString(name) && !strings.ContainsFunc(name, unprintable)
}

// Serves reports whether an account may use s. The owner always may, since the policy is theirs.
func (s Server) Serves(a Account) bool {
	if s.Principals == nil || a.IsOwner() {
		return true
	}
	return slices.ContainsFunc(*s.Principals, func(entry string) bool {
		start, isPattern := strings.CutSuffix(entry, "*")
		return entry == a.Principal || isPattern && strings.HasPrefix(a.Principal, start)
	})
}

func (s Server) checkPrincipals() error {
	if s.Principals == nil {
		return nil
	}
	for _, entry := range *s.Principals {
		if CheckAccountName(entry) != nil || strings.Contains(strings.TrimSuffix(entry, "*"), "*") {
			return fmt.Errorf(`%q names no principal; write it like "shop", or end it in * like "oidc.*"`, entry)
		}
	}
	return nil
}
