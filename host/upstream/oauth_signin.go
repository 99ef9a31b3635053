package upstream

import (
	"context"
	"crypto/rand"
	"crypto/subtle"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/url"
	"os"
	"slices"
	"strings"
	"sync"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance/words"

	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/pkg/browser"
)

// callbackAddr is tried first for a client that was registered by hand, whose
// authorization server may insist on the port.
const callbackAddr = "127.0.0.1:47823"

// signIn runs the authorization code flow and stores the grant.
func (a *authorizer) signIn(ctx context.Context, ch challenge) (*grant, error) {
	listener, err := a.listenForCallback()
	if err != nil {
		return nil, words.Of("cannot listen for the sign-in's result: %s; "+
			"allow this program to listen on 127.0.0.1", systemError(err))
	}
	defer listener.Close()
	g := a.discover(ctx, ch)
	h := a.newFlow(g, "http://"+listener.Addr().String()+"/callback")
	server, err := h.GetServerMetadata(ctx)
	if err != nil || h.down.Load() {
		return nil, h.explain(err, words.Of("the server's OAuth metadata is missing or names another server; "+
			"give an Authorization header instead"))
	}
	if page, err := url.Parse(server.AuthorizationEndpoint); err != nil || !a.secure(page) {
		return nil, errInsecureAuth
	}
	if methods := server.CodeChallengeMethodsSupported; len(methods) > 0 && !slices.Contains(methods, "S256") {
		return nil, words.Of("the authorization server lacks PKCE with S256; give an Authorization header instead")
	}
	if g.ClientID == "" {
		if err := h.RegisterClient(ctx, "quarantine"); err != nil {
			return nil, h.explain(err, words.Of("the server needs a sign-in but would not register a client; "+
				"give an OAuth client id, or an Authorization header"))
		}
	}
	state, verifier := rand.Text(), rand.Text()+rand.Text()
	page, err := h.GetAuthorizationURL(ctx, state, transport.GenerateCodeChallenge(verifier))
	if err != nil {
		return nil, h.explain(err, words.Of("the authorization server changed during the sign-in; try again"))
	}
	if endpoint := server.AuthorizationEndpoint; strings.Contains(endpoint, "?") {
		page = endpoint + "&" + strings.TrimPrefix(page, endpoint+"?") // mcp-go adds a second "?"
	}
	go a.show(page)
	query, err := awaitCallback(ctx, listener, state)
	if err != nil {
		return nil, err
	}
	if err := h.ProcessAuthorizationCallback(ctx, query, verifier); err != nil {
		return nil, h.explain(err, words.Of("the sign-in was declined or its result was not valid; "+
			"try again in a minute"))
	}
	g.ClientID, g.ClientSecret = h.GetClientID(), h.GetClientSecret()
	g.Issuer, g.AuthMethod = h.GetCredentialsIssuer(), h.GetTokenEndpointAuthMethod()
	return g, a.store.save(g)
}

func (a *authorizer) listenForCallback() (net.Listener, error) {
	if a.ClientID != "" {
		if l, err := net.Listen("tcp", callbackAddr); err == nil {
			return l, nil
		}
	}
	return net.Listen("tcp", "127.0.0.1:0")
}

// discover finds the server's protected resource metadata. mcp-go follows it
// from there, but does not itself read its scopes, look for it at the root, or
// accept a resource that is a parent of the server's URL.
func (a *authorizer) discover(ctx context.Context, ch challenge) *grant {
	origin := a.url.Scheme + "://" + a.url.Host
	path := strings.TrimSuffix(a.url.EscapedPath(), "/")
	g := &grant{Resource: origin, ClientID: a.ClientID, Scopes: ch.scopes}
	const wellKnown = "/.well-known/oauth-protected-resource"
	for _, at := range []string{ch.metadata, origin + wellKnown + path, origin + wellKnown} {
		var doc struct {
			Resource string   `json:"resource"`
			Scopes   []string `json:"scopes_supported"`
		}
		req, err := http.NewRequestWithContext(ctx, http.MethodGet, at, nil)
		if err != nil || !sameOrigin(req.URL, a.url) {
			continue
		}
		resp, err := a.web.Do(req)
		if err != nil {
			continue
		}
		err = json.UnmarshalRead(io.LimitReader(resp.Body, 1<<20), &doc)
		resp.Body.Close()
		if err != nil || resp.StatusCode != http.StatusOK {
			continue
		}
		// mcp-go refuses the document unless it names this resource.
		g.Metadata, g.Resource = at, origin+path
		if u, err := url.Parse(doc.Resource); err == nil && sameOrigin(u, a.url) &&
			strings.HasPrefix(path+"/", strings.TrimSuffix(u.EscapedPath(), "/")+"/") {
			g.Resource = doc.Resource
		}
		if len(g.Scopes) == 0 {
			g.Scopes = doc.Scopes
		}
		break
	}
	return g
}

// quietBrowser keeps the browser's output out of stdout, which carries MCP.
var quietBrowser = sync.OnceFunc(func() { browser.Stdout = os.Stderr })

func (a *authorizer) show(page string) {
	if a.ShowAuthURL != nil {
		a.ShowAuthURL(page)
		return
	}
	a.Log.Warn().Str("url", page).Msg("the server needs you to sign in; open this URL if no browser opens")
	quietBrowser()
	_ = browser.OpenURL(page) // the log has it
}

// awaitCallback returns the query of the first callback that carries state.
// Others, which any web page can cause, do not end the wait.
func awaitCallback(ctx context.Context, l net.Listener, state string) (url.Values, error) {
	result := make(chan url.Values, 1)
	callback := func(w http.ResponseWriter, r *http.Request) {
		query := r.URL.Query()
		if r.URL.Path != "/callback" || subtle.ConstantTimeCompare([]byte(query.Get("state")), []byte(state)) != 1 {
			http.Error(w, "This is not the sign-in that quarantine is waiting for.", http.StatusBadRequest)
			return
		}
		fmt.Fprintln(w, "quarantine has the answer to its sign-in request. You can close this page.")
		select {
		case result <- query:
		default:
		}
	}
	server := &http.Server{ReadHeaderTimeout: acceptTimeout, Handler: http.HandlerFunc(callback)}
	go func() { _ = server.Serve(l) }()
	defer func() {
		ctx, cancel := context.WithTimeout(ctx, drainGrace)
		defer cancel()
		_ = server.Shutdown(ctx)
		server.Close()
	}()
	select {
	case query := <-result:
		return query, nil
	case <-ctx.Done():
		return nil, words.Of("the sign-in was not finished in time; try again in a minute, and use the page that opens")
	}
}
