package clearance

import (
	"cmp"
	"errors"
	"fmt"
	"net/netip"
	"net/url"
	"slices"
	"strings"

	"quarantine.example/quarantine/clearance/rawjson"
)

// OIDC says whose JWTs are accepted, and what their claims mean. docs/oidc.md describes each key.
type OIDC struct {
	Issuer   string `toml:"issuer"`
	Audience string `toml:"audience"`
	JWKSURL  string `toml:"jwks_url"` // empty means the one that the issuer's discovery document names

	PrincipalClaim string `toml:"principal_claim"`
	UserClaim      string `toml:"user_claim"`

	RoleClaim     string   `toml:"role_claim"`
	AgentRoles    []string `toml:"agent_roles"` // none means that every JWT but an approver's is an agent's
	ApproverRoles []string `toml:"approver_roles"`

	ApproverPrincipal string `toml:"approver_principal"` // empty means the JWT's own, and "*" any
	ApproverUserClaim string `toml:"approver_user_claim"`
	ApproverAnyUser   bool   `toml:"approver_any_user"`
}

// oidcPrefix starts each name that an issuer gives. A named token's name has no dot, so it is never the same.
const oidcPrefix = "oidc."

func (o *OIDC) compile(c *checker) {
	if o == nil {
		return
	}
	c.require(isSecureURL(o.Issuer) && !strings.ContainsAny(o.Issuer, "?#"),
		`write the issuer like "https://id.example", exactly as in its JWTs; http is only for loopback`,
		"oidc", "issuer")
	c.require(o.Audience != "",
		"give the audience that the issuer puts in JWTs for this service, or any application's JWT would do",
		"oidc", "audience")
	c.require(o.JWKSURL == "" || isSecureURL(o.JWKSURL),
		"jwks_url must start with https://; http is only for loopback", "oidc", "jwks_url")
	o.PrincipalClaim = cmp.Or(o.PrincipalClaim, "sub")
	o.checkRoles(c)
	o.compileApprover(c)
}

func (o *OIDC) checkRoles(c *checker) {
	roles := slices.Concat(o.AgentRoles, o.ApproverRoles)
	c.require(o.RoleClaim != "" || len(roles) == 0, `give role_claim, the claim that holds roles, such as "groups"`,
		"oidc")
	c.require(o.RoleClaim == "" || len(roles) > 0, "role_claim needs agent_roles, approver_roles or both",
		"oidc", "role_claim")
	c.require(o.AgentRoles == nil || len(o.AgentRoles) > 0,
		"agent_roles is empty; name a role, or leave it out to let any JWT be an agent's", "oidc", "agent_roles")
	c.require(!slices.Contains(roles, "") && !slices.Contains(roles, "*"),
		`a role is matched exactly, and cannot be "" or "*"`, "oidc", "role_claim")
	for _, role := range o.ApproverRoles {
		c.require(!slices.Contains(o.AgentRoles, role),
			fmt.Sprintf("%q is in both agent_roles and approver_roles; an agent must not approve its own calls", role),
			"oidc", "approver_roles")
	}
}

func (o *OIDC) compileApprover(c *checker) {
	c.require(len(o.ApproverRoles) > 0 || o.ApproverPrincipal == "" && o.ApproverUserClaim == "" && !o.ApproverAnyUser,
		"no JWT is an approver's yet; give role_claim and approver_roles", "oidc")
	c.require(o.ApproverUserClaim == "" || !o.ApproverAnyUser,
		"give approver_user_claim or approver_any_user, not both", "oidc", "approver_any_user")
	if !o.ApproverAnyUser {
		o.ApproverUserClaim = cmp.Or(o.ApproverUserClaim, o.UserClaim)
	}
	if o.ApproverPrincipal != "" {
		c.fail(CheckAccountName(o.ApproverPrincipal), "oidc", "approver_principal")
		c.require(o.ApproverUserClaim != "" || o.ApproverAnyUser,
			"say whose calls an approver answers: their own with approver_user_claim, "+
				"or everyone's with approver_any_user = true", "oidc", "approver_principal")
	}
}

// isSecureURL reports whether nobody on the network can read or change what comes from address.
func isSecureURL(address string) bool {
	u, err := url.Parse(address)
	if err != nil || u.Hostname() == "" || u.User != nil {
		return false
	}
	ip, _ := netip.ParseAddr(u.Hostname())
	return u.Scheme == "https" || u.Scheme == "http" && (ip.IsLoopback() || u.Hostname() == "localhost")
}

// MayHoldKeys reports whether the issuer's discovery document may name address as that of its keys.
func (o *OIDC) MayHoldKeys(address string) bool {
	return isSecureURL(address) && (strings.HasPrefix(address, "https:") || strings.HasPrefix(o.Issuer, "http:"))
}

// Credential returns what the claims of a verified JWT prove. Its errors quote no claim's value.
func (o *OIDC) Credential(claims rawjson.Value) (Credential, error) {
	role, err := o.roleOf(claims)
	if err != nil {
		return Credential{}, err
	}
	principal, err := nameClaim(claims, o.PrincipalClaim, oidcPrefix)
	if err != nil {
		return Credential{}, err
	}
	c := Credential{Name: principal, Role: role, Principal: principal}
	if subject, err := nameClaim(claims, "sub", oidcPrefix); err == nil {
		c.Name = subject
	}
	userClaim := o.UserClaim
	if role == Approver {
		userClaim = o.ApproverUserClaim
		c.Principal = cmp.Or(o.ApproverPrincipal, principal)
		if o.ApproverPrincipal == "*" {
			c.Principal = ""
		}
	}
	if userClaim != "" { // a JWT that lacks it must not stand for all users
		if c.User, err = nameClaim(claims, userClaim, ""); err != nil {
			return Credential{}, err
		}
	}
	return c, nil
}

func (o *OIDC) roleOf(claims rawjson.Value) (Role, error) {
	held := listClaim(claims, o.RoleClaim)
	holds := func(role string) bool { return slices.Contains(held, role) }
	agent, approver := slices.ContainsFunc(o.AgentRoles, holds), slices.ContainsFunc(o.ApproverRoles, holds)
	switch {
	case agent && approver:
		return "", errors.New("it has both an agent's role and an approver's; ask the issuer for a JWT with one")
	case approver:
		return Approver, nil
	case agent || len(o.AgentRoles) == 0:
		return Agent, nil
	}
	return "", fmt.Errorf("its claim %q holds none of the policy's roles; ask the issuer for one", o.RoleClaim)
}

// findClaim returns the claim of this name, or else the one at this path, such as "realm_access.roles".
func findClaim(claims rawjson.Value, name string) rawjson.Value {
	if whole := claims.Get(name); whole.Exists() {
		return whole
	}
	for step := range strings.SplitSeq(name, ".") {
		claims = claims.Get(step)
	}
	return claims
}

// nameClaim returns prefix and the claim, as the name of a principal or a user.
func nameClaim(claims rawjson.Value, claim, prefix string) (string, error) {
	value := findClaim(claims, claim).Str()
	if value == "" || CheckAccountName(prefix+value) != nil {
		return "", fmt.Errorf("its claim %q is missing, or is not a short line of text; have the issuer set it", claim)
	}
	// Many issuers let a person type any address.
	if verified := claims.Get("email_verified"); claim == "email" && !verified.True() && verified.Str() != "true" {
		return "", errors.New(`its claim "email_verified" is not true; verify the address with the issuer`)
	}
	return prefix + value, nil
}

func listClaim(claims rawjson.Value, claim string) (values []string) {
	found := findClaim(claims, claim)
	for element := range found.Elements() {
		values = append(values, element.Str())
	}
	// Only scopes are separated by spaces. The group "former approvers" is not the group "approvers".
	if claim == "scope" || claim == "scp" {
		return append(values, strings.Fields(found.Str())...)
	}
	return append(values, found.Str())
}
