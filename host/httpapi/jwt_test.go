package httpapi

import (
	"net/http"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func (f fixture) bearing(token string) webtest.Client {
	return f.With("Authorization", "Bearer "+token)
}

func admitText(c webtest.Client) webtest.Response {
	return c.Post("/v1/admit", `{"context":"chat","text":"some words"}`)
}

func TestABadJWTGets401AndKeysRotate(t *testing.T) {
	issuer := hosttest.NewIssuer(t)
	f := start(t, issuer.Policy(), patient)
	want(t, admitText(f.bearing(issuer.Token(nil))), 200)
	for cause, token := range map[string]string{
		"expired":   issuer.Token(hosttest.Claims{"exp": time.Now().Unix() - 1}),
		"signature": issuer.Sign(hosttest.NewKey(t, "first"), nil),
		"audience":  issuer.Token(hosttest.Claims{"aud": "other"}),
	} {
		if r := want(t, admitText(f.bearing(token)), 401, cause); r.Header.Get("WWW-Authenticate") == "" {
			t.Errorf("no scheme is named: %s", r)
		}
	}
	next := hosttest.NewKey(t, "next")
	issuer.Publish(next.Public())
	want(t, admitText(f.bearing(issuer.Sign(next, nil))), 200)
	want(t, admitText(f.bearing(issuer.Token(nil))), 401, "signature")
}

func TestAnIssuerThatIsDownGives503AndHoldsUpNobodyElse(t *testing.T) {
	issuer := hosttest.NewIssuer(t)
	asked, done := make(chan struct{}), make(chan struct{})
	issuer.Answer(func(w http.ResponseWriter, _ *http.Request) {
		close(asked)
		<-done
		w.WriteHeader(http.StatusInternalServerError)
	})
	f := start(t, issuer.Policy(), patient)
	f.awaitReady(t)
	c := f.bearing(issuer.Token(nil))
	waiting := later(func() webtest.Response { return admitText(c) })
	take(t, asked)
	want(t, admitText(f.agentOf(t, "shop")), 200)
	want(t, admitText(f.Client), 200)
	close(done)
	wantRetry(t, take(t, waiting), 503, "cannot be fetched")
	issuer.Answer(nil)
	want(t, admitText(c), 200)
}

func TestAnEditOfTheIssuerAppliesToAJWTThatWasAccepted(t *testing.T) {
	issuer, other := hosttest.NewIssuer(t), hosttest.NewIssuer(t)
	f := start(t, "", patient)
	c := f.bearing(issuer.Token(nil))
	for _, step := range []struct {
		policy string
		status int
		cause  string
	}{
		{issuer.Policy(), 200, ""},
		{issuer.Policy() + "role_claim = 'groups'\nagent_roles = ['bot']", 401, "roles"},
		{issuer.Policy(), 200, ""},
		{other.Policy() + "# another", 401, "signature"},
		{"# none", 401, "no [oidc] table"},
	} {
		hosttest.SetPolicy(t, f.host.Home(), step.policy)
		want(t, admitText(c), step.status, step.cause)
	}
}

func TestAnApproversJWTAnswersOnlyItsOwnCalls(t *testing.T) {
	issuer := hosttest.NewIssuer(t)
	f := start(t, issuer.Policy()+"principal_claim = 'azp'\nuser_claim = 'sub'\n"+
		"role_claim = 'scope'\napprover_roles = ['approve']", patient)
	as := func(application, user, scope string) webtest.Client {
		return f.bearing(issuer.Token(hosttest.Claims{"azp": application, "sub": user, "scope": scope}))
	}
	const yes = `{"allow":"once"}`
	agent := as("shop", "u1", "openid")
	held := holdMail(t, agent, "a@mail.example", "hello")
	want(t, agent.Post(held, yes), 403)
	want(t, admitText(agent.With(userHeader, "u2")), 403, "another user")
	for _, stranger := range []webtest.Client{as("shop", "u2", "approve"), as("other", "u1", "approve")} {
		wantListed(t, stranger.Do("GET", "/v1/approvals", ""))
		want(t, stranger.Post(held, yes), 404)
	}
	want(t, f.agentOf(t, "shop").With(userHeader, "u1").Do("GET", held, ""), 404)
	approver := as("shop", "u1", "approve")
	want(t, admitText(approver), 403)
	want(t, approver.Do("GET", held, ""), 200, `"principal":"oidc.shop"`)
	want(t, approver.Post(held, yes), 200, "approved")
}

func TestAWaitDoesNotOutlastAnEditThatNarrowsItsJWT(t *testing.T) {
	issuer := hosttest.NewIssuer(t)
	const approvers = "role_claim = 'scope'\napprover_roles = ['approve']\n"
	f := start(t, issuer.Policy()+approvers+"approver_principal = '*'\napprover_any_user = true", patient)
	approver := f.bearing(issuer.Token(hosttest.Claims{"scope": "approve"}))
	waiting := waitOn(t, approver, nextList(approver))
	hosttest.SetPolicy(t, f.host.Home(), issuer.Policy()+approvers)
	holdMail(t, f.Client, "a@mail.example", "hello")
	wantRetry(t, take(t, waiting), 503, "has changed")
	wantListed(t, approver.Do("GET", "/v1/approvals", ""))
}
