package access_test

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/rsa"
	"encoding/base64"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/go-jose/go-jose/v4"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/internal/access"
)

type claims = hosttest.Claims

// A rig is an issuer, and a checker whose clock moves only when it is told to.
type rig struct {
	*hosttest.Issuer
	t       *testing.T
	policy  *clearance.OIDC
	check   access.CheckJWT
	elapsed atomic.Int64
	log     strings.Builder
}

func newRig(t *testing.T) *rig {
	r := &rig{Issuer: hosttest.NewIssuer(t), t: t}
	started := time.Now()
	r.check = access.NewCheckJWT(&r.log, func() time.Time { return started.Add(time.Duration(r.elapsed.Load())) })
	r.setPolicy(r.Policy())
	return r
}

func (r *rig) setPolicy(text string) {
	policy, err := clearance.ParsePolicy([]byte(text))
	hosttest.Must(r.t, err)
	r.policy = policy.OIDC
}

func (r *rig) pass(d time.Duration) { r.elapsed.Add(int64(d)) }

func (r *rig) try(token string) error {
	_, err := r.check(r.t.Context(), r.policy, token)
	return err
}

func (r *rig) want(token string, kind error, cause string) {
	r.t.Helper()
	if err := r.try(token); !errors.Is(err, kind) || err != nil && !strings.Contains(err.Error(), cause) {
		r.t.Errorf("want %v with %q, got %v", kind, cause, err)
	} else if strings.Contains(fmt.Sprint(err), "MARKER") {
		r.t.Errorf("the error quotes the token: %v", err)
	}
}

func (r *rig) accept(token string) { r.t.Helper(); r.want(token, nil, "") }

func fail(w http.ResponseWriter, _ *http.Request) { http.Error(w, "MARKER", http.StatusBadGateway) }

func TestABadJWTIsDeniedWithItsCause(t *testing.T) {
	r := newRig(t)
	r.accept(r.Token(nil))
	r.accept(r.Token(claims{"aud": []string{"other", "quarantine"}, "nbf": time.Now().Add(30 * time.Second).Unix()}))
	encode := func(text string) string { return base64.RawURLEncoding.EncodeToString([]byte(text)) }
	good, other := strings.Split(r.Token(nil), "."), strings.Split(r.Token(claims{"sub": "MARKER"}), ".")
	shared := jose.JSONWebKey{Key: []byte(strings.Repeat("k", 32)), KeyID: "first", Algorithm: "HS256"}
	for _, c := range []struct{ token, cause string }{
		{r.Token(claims{"exp": time.Now().Add(-2 * time.Second).Unix()}), "expired"},
		{r.Token(claims{"exp": time.Now().Add(-time.Hour).Unix()}), "expired"},
		{r.Token(claims{"exp": nil}), "no expiry"},
		{r.Token(claims{"exp": "MARKER"}), "not well formed"},
		{r.Token(claims{"nbf": time.Now().Add(time.Hour).Unix()}), "not valid yet"},
		{r.Token(claims{"aud": "MARKER"}), "audience"},
		{r.Token(claims{"aud": nil, "AUD": "quarantine"}), "audience"},
		{r.Token(claims{"iss": "MARKER"}), "its issuer"},
		{r.Token(claims{"iss": nil}), "its issuer"},
		{r.Token(claims{"sub": nil}), `"sub" is missing`},
		{r.Sign(hosttest.NewKey(t, "first"), nil), "signature"},
		{r.Sign(hosttest.NewKey(t, "MARKER"), nil), "signature"},
		{good[0] + "." + other[1] + "." + good[2], "signature"},
		{r.Sign(shared, nil), "public-key algorithm"},
		{encode(`{"alg":"none"}`) + "." + good[1] + ".", "public-key algorithm"},
		{encode(`{"alg":"MARKER"}`) + "." + good[1] + "." + good[2], "public-key algorithm"},
		{"MARKER.MARKER.MARKER", "well-formed"},
	} {
		r.want(c.token, access.ErrDenied, c.cause)
	}
}

func TestOnlySoundSigningKeysCount(t *testing.T) {
	r := newRig(t)
	strong, err := rsa.GenerateKey(rand.Reader, 2048)
	hosttest.Must(t, err)
	weak, err := rsa.GenerateKey(rand.Reader, 1024)
	hosttest.Must(t, err)
	_, edwards, err := ed25519.GenerateKey(nil)
	hosttest.Must(t, err)
	rs := jose.JSONWebKey{Key: strong, KeyID: "rs", Algorithm: "RS256"}
	ed := jose.JSONWebKey{Key: edwards, KeyID: "ed", Algorithm: "EdDSA"}
	short := jose.JSONWebKey{Key: weak, KeyID: "short", Algorithm: "RS256"}
	leaked, sealing := hosttest.NewKey(t, "leaked"), hosttest.NewKey(t, "sealing")
	sealing.Use = "enc"
	r.Publish(short.Public(), leaked, sealing.Public(), rs.Public(), ed.Public())
	r.accept(r.Sign(rs, nil))
	r.accept(r.Sign(ed, nil))
	r.accept(r.Sign(jose.JSONWebKey{Key: strong, Algorithm: "RS256"}, nil))
	for _, key := range []jose.JSONWebKey{short, leaked, sealing, {Key: strong, KeyID: "rs", Algorithm: "PS256"}} {
		r.want(r.Sign(key, nil), access.ErrDenied, "signature")
	}
}

func TestAKeyIsNotLostForAFlawInItsCertificate(t *testing.T) {
	r := newRig(t)
	key, err := r.Key.Public().MarshalJSON()
	hosttest.Must(t, err)
	r.Answer(func(w http.ResponseWriter, _ *http.Request) {
		fmt.Fprintf(w, `{"keys":[7,{"x5c":["AAAA"],"x5t":"AAA=","x5t#S256":"AAA=","x5u":":",%s]}`, key[1:])
	})
	r.setPolicy(r.Policy() + `jwks_url = "` + r.URL + `"`)
	r.accept(r.Token(nil))
}

func TestAJWTThatWasAcceptedStillExpires(t *testing.T) {
	r := newRig(t)
	token := r.Token(claims{"exp": time.Now().Add(10 * time.Second).Unix()})
	r.accept(token)
	r.pass(11 * time.Second)
	r.want(token, access.ErrDenied, "expired")
}

func TestKeysRotate(t *testing.T) {
	r := newRig(t)
	old, next := r.Token(nil), hosttest.NewKey(t, "next")
	r.accept(old)
	r.Publish(r.Key.Public(), next.Public())
	r.accept(r.Sign(next, nil))
	r.accept(old)
	r.Publish(next.Public())
	r.pass(access.RefreshAge)
	for deadline := time.Now().Add(10 * time.Second); r.try(old) == nil && time.Now().Before(deadline); {
		time.Sleep(time.Millisecond)
	}
	r.want(old, access.ErrDenied, "signature")
	r.accept(r.Sign(next, nil))
	r.Publish()
	r.pass(access.MaxAge)
	r.want(r.Sign(next, nil), access.ErrDenied, "signature")
}

func TestUnknownKeysDoNotFloodTheIssuer(t *testing.T) {
	r := newRig(t)
	var senders sync.WaitGroup
	for sender := range 8 {
		senders.Go(func() {
			for n := range 25 {
				r.want(r.Sign(hosttest.NewKey(t, fmt.Sprint(sender, "-", n)), nil), access.ErrDenied, "signature")
			}
		})
	}
	senders.Wait()
	if n := r.Requests.Load(); n > 2*access.FetchBurst {
		t.Errorf("the issuer got %d requests", n)
	}
	r.accept(r.Token(nil))
	next := hosttest.NewKey(t, "next")
	r.Publish(next.Public())
	r.pass(access.FetchEvery)
	r.accept(r.Sign(next, nil))
}

func TestKeysOutlastAnOutageForABoundedTime(t *testing.T) {
	r := newRig(t)
	token := r.Token(nil)
	r.Answer(fail)
	for range 50 {
		r.want(token, access.ErrUnchecked, "cannot be fetched")
	}
	if n := r.Requests.Load(); n > access.FetchBurst {
		t.Errorf("an issuer that is down got %d requests", n)
	}
	r.Answer(nil)
	r.pass(access.FetchEvery)
	r.accept(token)
	r.Answer(fail)
	r.pass(access.MaxAge - time.Second)
	r.setPolicy(r.Policy() + "# an edit keeps the keys")
	r.accept(token)
	r.want(r.Sign(hosttest.NewKey(t, "next"), nil), access.ErrUnchecked, "cannot be fetched")
	r.want(r.Sign(hosttest.NewKey(t, "first"), nil), access.ErrDenied, "signature")
	r.pass(time.Second)
	r.want(token, access.ErrUnchecked, "cannot be fetched")
}

func TestAnIssuerThatHangsDelaysNoKnownKey(t *testing.T) {
	r := newRig(t)
	r.accept(r.Token(nil))
	asked, gaveUp := make(chan struct{}), make(chan struct{})
	r.Answer(func(_ http.ResponseWriter, request *http.Request) {
		close(asked)
		select {
		case <-request.Context().Done():
			close(gaveUp)
		case <-t.Context().Done():
		}
	})
	r.pass(access.RefreshAge)
	r.accept(r.Token(claims{"sub": "u2"}))
	<-asked
	r.accept(r.Token(claims{"sub": "u3"}))
	select {
	case <-gaveUp:
		t.Error("the checks waited for the issuer")
	default:
	}
}

func TestTheLogSaysWhyKeysCannotBeFetched(t *testing.T) {
	elsewhere := hosttest.NewIssuer(t)
	reply := func(format string) http.HandlerFunc {
		return func(w http.ResponseWriter, r *http.Request) { fmt.Fprintf(w, format, r.Host) }
	}
	for cause, answer := range map[string]http.HandlerFunc{
		"status 502":     fail,
		"status 302":     http.RedirectHandler(elsewhere.URL+"/keys", http.StatusFound).ServeHTTP,
		"not JSON":       reply("MARKER %s"),
		"another issuer": reply(`{"issuer":"http://%s/MARKER","jwks_uri":"` + elsewhere.URL + `/keys"}`),
		"no jwks_uri":    reply(`{"issuer":"http://%s","jwks_uri":"file:///MARKER"}`),
		"has no list":    reply(`{"issuer":"http://%s","jwks_uri":"http://%[1]s/keys"}`),
	} {
		r := newRig(t)
		r.Answer(answer)
		r.want(r.Token(nil), access.ErrUnchecked, "log")
		if log := r.log.String(); !strings.Contains(log, cause) || strings.Contains(log, "MARKER") {
			t.Errorf("want %q, got %s", cause, log)
		}
	}
	if elsewhere.Requests.Load() != 0 {
		t.Error("a redirect or another issuer's document was followed")
	}
}

func TestKeysComeOnlyOverTrustedTLS(t *testing.T) {
	r := newRig(t)
	secure := httptest.NewTLSServer(r.Issuer)
	defer secure.Close()
	r.setPolicy(r.Policy() + `jwks_url = "` + secure.URL + `/keys"`)
	r.want(r.Token(nil), access.ErrUnchecked, "log")
	if !strings.Contains(r.log.String(), "certificate is not trusted") {
		t.Errorf("the log has %s", &r.log)
	}
	t.Setenv("NODE_EXTRA_CA_CERTS", hosttest.WritePEM(t, t.TempDir(), "CERTIFICATE", secure.Certificate().Raw))
	r.check = access.NewCheckJWT(&r.log, time.Now)
	r.accept(r.Token(nil))
}
