package clearance

import (
	"strings"
	"testing"
)

func TestNoTwoAccountsShareAFullName(t *testing.T) {
	parts := []string{"a", "owner", "a:b", "a/b", "b", "%2F", "%", "/", ":", "a%3Ab", "principal:a", "é"}
	type owned struct {
		account Account
		name    string
	}
	seen := map[string]owned{}
	for _, principal := range parts {
		for _, user := range append(parts, "") {
			for _, name := range append(parts, "principal:a/b") {
				if CheckOwnName(name) != nil {
					continue
				}
				this := owned{NewAccount(principal, user), name}
				full := this.account.Qualify(name)
				if other, taken := seen[full]; taken {
					t.Errorf("%q is both %v and %v", full, this, other)
				}
				seen[full] = this
				if account, name := SplitName(full); (owned{account, name}) != this {
					t.Errorf("%q was read as %v and %q", full, account, name)
				}
			}
		}
	}
}

func TestAGrantServesOnlyItsAccount(t *testing.T) {
	hold := Hold{Rule: RuleWrite, To: "recipient a@example.com"}
	contexts := []string{"monday", "principal:owner:u1/monday", "principal:shop/monday", "principal:shop:u1/monday"}
	for i, from := range contexts {
		given, _ := Always.Grant(from, "mail", "send", hold)
		firstRelease := Grant{Rule: RuleWrite, Server: "mail", Tool: "send"}
		for j, in := range contexts {
			in = strings.Replace(in, "monday", "tuesday", 1)
			if hold.Waived(in, "mail", "send", func(g Grant) bool { return g.ID() == given.ID() }) != (i == j) {
				t.Errorf("a grant from %s is wrong in %s", from, in)
			}
			if hold.Waived(in, "mail", "send", func(g Grant) bool { return g.ID() == firstRelease.ID() }) != (j == 0) {
				t.Errorf("a grant of the first release is wrong in %s", in)
			}
		}
	}
}
