package upstream

import (
	"cmp"
	"context"
	"errors"
	"net/http"
	"net/netip"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/mark3labs/mcp-go/client/transport"

	"quarantine.example/quarantine/clearance/words"
)

const (
	signInTimeout = 5 * time.Minute
	// signInPause keeps a run of refused calls from opening a page for each.
	signInPause = 30 * time.Second
	// expiryMargin is how early a token is renewed, so that it does not expire on its way to the server.
	expiryMargin = 10 * time.Second
)

// The errors of mcp-go quote the server, so none is passed on.
var (
	errSignInNeeded    = words.Of("the server needs a new sign-in; call it again to start one")
	errStillRefused    = words.Of("the server refuses the account that just signed in; check what that account may do")
	errAuthUnreachable = words.Of("the authorization server could not be reached; check the network and try again")
	errInsecureAuth    = words.Of("signing in would go over plain HTTP, so it was refused; " +
		"use an https URL, or give an Authorization header")
)

// authorizer gets OAuth access tokens for one server.
type authorizer struct {
	*remote
	store store
	web   *http.Client // for discovery, registration and tokens

	mu         sync.Mutex
	cached     *transport.Token
	loaded     bool
	lastSignIn time.Time
	lastErr    error
	lastScopes []string
}

func newAuthorizer(r *remote) *authorizer {
	a := &authorizer{remote: r, store: newStore(r.TokenDir, r.url.String(), r.ClientID)}
	checkRedirect := func(req *http.Request, via []*http.Request) error {
		if via[0].Method == http.MethodGet && len(via) <= 5 {
			return nil // discovery carries no credentials
		}
		return followSameOrigin(req, via)
	}
	a.web = &http.Client{Transport: a, Timeout: acceptTimeout, CheckRedirect: checkRedirect}
	return a
}

// secure reports whether u is fit for OAuth. Only a server on this machine may
// send us to plain HTTP on this machine.
func (a *authorizer) secure(u *url.URL) bool {
	return u.Scheme == "https" || u.Scheme == "http" && isLoopback(u) && isLoopback(a.url)
}

func isLoopback(u *url.URL) bool {
	addr, err := netip.ParseAddr(u.Hostname())
	return err == nil && addr.IsLoopback() || u.Hostname() == "localhost"
}

// RoundTrip makes the requests of the OAuth flow.
func (a *authorizer) RoundTrip(req *http.Request) (*http.Response, error) {
	if !a.secure(req.URL) {
		return nil, errInsecureAuth
	}
	resp, err := a.client.Transport.RoundTrip(req)
	if err != nil {
		return nil, errAuthUnreachable
	}
	status := resp.StatusCode
	if transient(status) || status == http.StatusTooManyRequests || status >= 500 && req.Method == http.MethodPost {
		resp.Body.Close()
		return nil, errAuthUnreachable
	}
	return resp, nil
}

// flow makes the requests of one refresh or sign-in, and none after one found
// no server. mcp-go passes over a failed discovery and guesses the endpoints, so
// an outage would send tokens to the wrong path, and then look like a refusal.
type flow struct {
	*transport.OAuthHandler
	next http.RoundTripper
	down atomic.Bool
}

func (f *flow) RoundTrip(req *http.Request) (*http.Response, error) {
	if f.down.Load() {
		return nil, errAuthUnreachable
	}
	resp, err := f.next.RoundTrip(req)
	f.down.Store(errors.Is(err, errAuthUnreachable))
	return resp, err
}

// explain replaces an error of mcp-go's, which may quote the server, with one of ours.
func (f *flow) explain(err, otherwise error) error {
	switch {
	case f.down.Load():
		return errAuthUnreachable
	case errors.Is(err, errInsecureAuth):
		return errInsecureAuth
	}
	return otherwise
}

// challenge is a server's demand for other credentials.
type challenge struct {
	metadata        string // URL of the protected resource metadata
	scopes          []string
	refresh, signIn bool // what may be tried
}

var challengeParam = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`([\w-]+)\s*=\s*(?:"((?:[^"\\]|\\.)*)"|([^\s,]*))`)
})

func parseChallenge(resp *http.Response) (ch challenge, ok bool) {
	if resp.StatusCode != http.StatusUnauthorized && resp.StatusCode != http.StatusForbidden {
		return ch, false
	}
	params := map[string]string{}
	header := strings.Join(resp.Header.Values("WWW-Authenticate"), ",")
	for _, m := range challengeParam().FindAllStringSubmatch(header, 64) {
		params[strings.ToLower(m[1])] = m[2] + m[3]
	}
	ch = challenge{metadata: params["resource_metadata"], scopes: strings.Fields(params["scope"])}
	ch.refresh = resp.StatusCode == http.StatusUnauthorized
	return ch, ch.refresh || params["error"] == "insufficient_scope" && len(ch.scopes) > 0
}

// token returns the access token to try, or "" if there is none.
func (a *authorizer) token(ctx context.Context) string {
	a.mu.Lock()
	if !a.loaded {
		a.cached = a.store.load().Token
		a.loaded = true
	}
	t := a.cached
	a.mu.Unlock()
	if t == nil {
		return ""
	}
	if expiring(t) && t.RefreshToken != "" {
		if fresh, err := a.renew(ctx, t.AccessToken, challenge{refresh: true}); err == nil {
			return fresh
		}
	}
	return t.AccessToken
}

func expiring(t *transport.Token) bool {
	margin := min(expiryMargin, time.Duration(t.ExpiresIn)*time.Second/2)
	return !t.ExpiresAt.IsZero() && time.Until(t.ExpiresAt) < margin
}

// renew replaces the token stale. It works under a lock that other processes
// share: a refresh token is good for one use, and one sign-in serves them all.
func (a *authorizer) renew(ctx context.Context, stale string, ch challenge) (string, error) {
	if !a.secure(a.url) {
		return "", errInsecureAuth
	}
	ctx, cancel := context.WithTimeout(ctx, signInTimeout)
	defer cancel()
	unlock, err := a.store.lock(ctx)
	if err != nil {
		return "", err
	}
	defer unlock()
	g := a.store.load()
	if g.Token == nil || g.Token.AccessToken == stale || g.Token.IsExpired() {
		err = errSignInNeeded
		if ch.refresh && g.Token != nil && g.Token.RefreshToken != "" {
			err = a.refresh(ctx, g)
		}
		if errors.Is(err, errSignInNeeded) && ch.signIn {
			g, err = a.signInOnce(ctx, g, ch)
		}
		if err != nil {
			return "", err
		}
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.cached = g.Token
	return g.Token.AccessToken, nil
}

func (a *authorizer) refresh(ctx context.Context, g *grant) error {
	// Giving up halfway could lose the only refresh token that still works.
	f := a.newFlow(g, "")
	if _, err := f.RefreshToken(context.WithoutCancel(ctx), g.Token.RefreshToken); err != nil {
		return f.explain(err, errSignInNeeded)
	}
	return a.store.save(g)
}

// signInOnce signs in, unless that was just tried for the same scopes.
func (a *authorizer) signInOnce(ctx context.Context, old *grant, ch challenge) (*grant, error) {
	if !ch.refresh {
		ch.scopes = append(ch.scopes, old.Scopes...) // more is asked for: keep what was granted
	}
	ch.metadata = cmp.Or(ch.metadata, old.Metadata)
	slices.Sort(ch.scopes)
	ch.scopes = slices.Compact(ch.scopes)
	a.mu.Lock()
	newScope := slices.ContainsFunc(ch.scopes, func(s string) bool { return !slices.Contains(a.lastScopes, s) })
	recent := time.Since(a.lastSignIn) < signInPause && !newScope
	err := a.lastErr
	a.mu.Unlock()
	if recent {
		return nil, err
	}
	g, err := a.signIn(ctx, ch)
	if errors.Is(ctx.Err(), context.Canceled) {
		return g, err
	}
	a.mu.Lock()
	defer a.mu.Unlock()
	a.lastSignIn = time.Now()
	a.lastErr = err
	a.lastScopes = ch.scopes
	if err == nil {
		a.lastErr = errStillRefused
		a.lastScopes = g.Scopes
	}
	return g, err
}

// newFlow returns a flow that keeps its token in g.
func (a *authorizer) newFlow(g *grant, redirect string) *flow {
	f := &flow{next: a}
	web := *a.web
	web.Transport = f
	f.OAuthHandler = transport.NewOAuthHandler(transport.OAuthConfig{
		ClientID: g.ClientID, ClientSecret: g.ClientSecret,
		CredentialsIssuer: g.Issuer, TokenEndpointAuthMethod: g.AuthMethod,
		ProtectedResourceMetadataURL: g.Metadata, Scopes: g.Scopes,
		RedirectURI: redirect, PKCEEnabled: true, TokenStore: g, HTTPClient: &web,
	})
	f.SetBaseURL(g.Resource)
	return f
}
