package clearance

import "testing"

func TestWhichLimitHolds(t *testing.T) {
	const set = "[limits]\nrate = 10\nburst = 50\nconcurrent = 8\n" +
		"[limits.principals.shop]\nrate = 2.5\n[limits.principals.Shop]\nrate = 0\nconcurrent = 0\nwaiting = 3\n" +
		"sessions = 0"
	for _, c := range []struct {
		policy, principal string
		want              Limit
	}{
		{"", Owner, Limit{Sessions: 64}},
		{"", "shop", defaultLimit},
		{set, Owner, Limit{10, 50, 8, 0, 64}},
		{set, "other", Limit{10, 50, 8, defaultLimit.Waiting, 64}},
		{set, "shop", Limit{2.5, 3, 8, defaultLimit.Waiting, 64}},
		{set, "Shop", Limit{Waiting: 3}},
	} {
		policy, err := ParsePolicy([]byte(c.policy))
		if err != nil {
			t.Fatal(err)
		}
		if got := policy.Limits.Of(c.principal); got != c.want {
			t.Errorf("%s has %+v, want %+v", c.principal, got, c.want)
		}
	}
}

func TestABadLimitIsRefused(t *testing.T) {
	wantPolicyErrors(t, map[string]string{
		"[limits]\nrate = -1":                       "line 2: rate",
		"[limits]\nrate = nan":                      "line 2: rate",
		"[limits]\nrate = inf":                      "line 2: rate",
		"[limits]\nburst = 5":                       "needs a rate",
		"[limits]\nrate = 1\nburst = 0":             "line 3: burst",
		"[limits]\nrate = 1\nRate = 2":              "set twice",
		"[limits.principals.shop]\nconcurrent = -1": "line 2: concurrent",
		"[limits.principals.shop]\nwaiting = -1":    "line 2: waiting",
		"[limits.principals.'*']\nrate = 1":         "not a principal",
		"[limits.shop]\nrate = 1":                   "unknown key",
	})
}
