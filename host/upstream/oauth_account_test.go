package upstream

import (
	"testing"

	"quarantine.example/quarantine/clearance"
)

func TestASignInServesOnlyItsAccount(t *testing.T) {
	t.Parallel()
	r := newRealm(t)
	optionsOf := func(principal, user string) HTTPOptions {
		o := r.options()
		o.Account = clearance.NewAccount(principal, user)
		return o
	}
	r.process().echo().echoed()
	open(t, HTTP(optionsOf("shop", "u1"))).echo().fault("1", "not signed in")
	r.expect(tally{1, 1, 0})

	login, err := NewLogin(optionsOf("shop", "u1"))
	if err == nil {
		err = login.Run(t.Context())
	}
	if err != nil {
		t.Fatal(err)
	}
	open(t, HTTP(optionsOf("shop", "u1"))).echo().echoed()
	open(t, HTTP(optionsOf("shop", "u2"))).echo().fault("1", "not signed in")
	open(t, HTTP(optionsOf("shop", ""))).echo().fault("1", "not signed in")
	r.expect(tally{2, 2, 0})
}
