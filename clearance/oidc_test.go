package clearance

import (
	"fmt"
	"strings"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
)

const (
	issuerTable = "[oidc]\nissuer = 'https://id.example'\naudience = 'quarantine'\n"
	withRoles   = "role_claim = 'groups'\napprover_roles = ['desk']\n"
)

func TestWhatAJWTsClaimsProve(t *testing.T) {
	const agent, approver = "{oidc.u1 agent oidc.u1 }", "{oidc.u1 approver oidc.u1 }"
	for _, c := range []struct{ policy, claims, want string }{
		{"", `"role":"approver","roles":["approver"],"":"approver"`, agent},
		{"principal_claim = 'azp'\nuser_claim = 'sub'", `"azp":"shop"`, "{oidc.u1 agent oidc.shop u1}"},
		{"principal_claim = 'azp'", `"azp":"owner"`, "{oidc.u1 agent oidc.owner }"},
		{"principal_claim = 'azp'", `"azp":7`, `"azp" is missing`},
		{"principal_claim = 'azp'", `"azp":"a\nb"`, `"azp" is missing`},
		{"user_claim = 'uid'", `"uid":""`, `"uid" is missing`},
		{"user_claim = 'email'", `"email":"u1@id.example"`, "email_verified"},
		{"user_claim = 'email'", `"email":"u1@id.example","email_verified":true`, "oidc.u1 u1@id.example}"},

		{withRoles, `"groups":["staff","desk"]`, approver},
		{withRoles, `"groups":"desk"`, approver},
		{withRoles, `"groups":"former desk"`, agent},
		{withRoles, `"groups":["Desk"]`, agent},
		{withRoles + "agent_roles = ['bot']", `"groups":["bot"]`, agent},
		{withRoles + "agent_roles = ['bot']", `"groups":["bot","desk"]`, "both"},
		{withRoles + "agent_roles = ['bot']", `"groups":["staff"]`, "none of"},
		{"role_claim = 'scope'\napprover_roles = ['desk']", `"scope":"openid desk"`, approver},
		{"role_claim = 'realm.roles'\napprover_roles = ['desk']", `"realm":{"roles":["desk"]}`, approver},
		{"role_claim = 'https://a.example/r'\napprover_roles = ['desk']", `"https://a.example/r":["desk"]`, approver},

		{withRoles + "user_claim = 'sub'", `"groups":"desk"`, "{oidc.u1 approver oidc.u1 u1}"},
		{withRoles + "user_claim = 'uid'", `"groups":"desk"`, `"uid" is missing`},
		{withRoles + "user_claim = 'sub'\napprover_any_user = true", `"groups":"desk"`, approver},
		{withRoles + "approver_principal = 'shop'\napprover_user_claim = 'sub'", `"groups":"desk"`, " shop u1}"},
		{withRoles + "approver_principal = '*'\napprover_any_user = true", `"groups":"desk"`, "{oidc.u1 approver  }"},
		{withRoles + "approver_principal = '*'\napprover_any_user = true", `"groups":"staff"`, agent},
	} {
		policy, err := ParsePolicy([]byte(issuerTable + c.policy))
		claims, parseErr := rawjson.Parse([]byte(`{"sub":"u1",` + c.claims + "}"))
		if err != nil || parseErr != nil {
			t.Fatal(c, err, parseErr)
		}
		credential, err := policy.OIDC.Credential(claims)
		if got := fmt.Sprint(credential, err); !strings.Contains(got, c.want) || err != nil && credential.Role != "" {
			t.Errorf("%q with %s: got %s, want %s", c.policy, c.claims, got, c.want)
		}
	}
}

func wantPolicyErrors(t *testing.T, causes map[string]string) {
	t.Helper()
	for policy, cause := range causes {
		if _, err := ParsePolicy([]byte(policy)); !strings.Contains(fmt.Sprint(err), cause) {
			t.Errorf("%q: got %v, want %s", policy, err, cause)
		}
	}
}

func TestAnUnsafeOIDCTableIsRefused(t *testing.T) {
	const issuer = "[oidc]\naudience = 'a'\nissuer = "
	wantPolicyErrors(t, map[string]string{
		"[oidc]":                                              "line 1: write the issuer",
		"[oidc]\nissuer = 'https://id.example'":               "give the audience",
		issuer + "'http://id.example'":                        "line 3: write the issuer",
		issuer + "'http://localhost.id.example'":              "write the issuer",
		issuer + "'https://u:p@id.example'":                   "write the issuer",
		issuer + "'http://[::1]:8080/realm'":                  "<nil>",
		issuerTable + "Audience = 'other'":                    "set twice",
		issuerTable + "jwks_url = 'http://id.example'":        "jwks_url must",
		issuerTable + "approver_roles = ['desk']":             "give role_claim",
		issuerTable + "role_claim = 'groups'":                 "needs agent_roles",
		issuerTable + "approver_any_user = true":              "no JWT is an approver's",
		issuerTable + withRoles + "agent_roles = ['desk']":    "in both",
		issuerTable + withRoles + "agent_roles = ['']":        "matched exactly",
		issuerTable + withRoles + "agent_roles = []":          "agent_roles is empty",
		issuerTable + withRoles + "approver_principal = 'on'": "say whose calls",
	})
}

func TestAnHTTPSIssuerCannotNameKeysInTheClear(t *testing.T) {
	o := OIDC{Issuer: "https://id.example"}
	for address, want := range map[string]bool{
		"https://keys.example/k": true, "http://id.example/k": false, "http://127.0.0.1/k": false, "": false,
	} {
		if o.MayHoldKeys(address) != want {
			t.Errorf("%q: want %v", address, want)
		}
	}
}
