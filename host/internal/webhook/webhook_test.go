package webhook_test

import (
	"bytes"
	"encoding/base64"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/rs/zerolog"
	standardwebhooks "github.com/standard-webhooks/standard-webhooks/libraries/go"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

const marker = "zqmarker"

type delivery struct {
	header http.Header
	body   []byte
}

func (d delivery) data() rawjson.Value {
	event, _ := rawjson.Parse(d.body)
	return event.Get("data")
}

func (d delivery) approval() string { return d.data().Get("id").Str() }

func (d delivery) verify(t *testing.T, secret string) {
	t.Helper()
	verifier, err := standardwebhooks.NewWebhook(secret)
	hosttest.Must(t, err)
	hosttest.Must(t, verifier.Verify(d.body, d.header))
}

type receiver struct {
	*httptest.Server
	got chan delivery
}

// receive starts a receiver. If respond is nil, it takes every event.
func receive(t *testing.T, respond func(http.ResponseWriter, *http.Request, delivery)) receiver {
	t.Helper()
	got := make(chan delivery, 1000)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		d := delivery{r.Header, body}
		got <- d
		if respond != nil {
			respond(w, r, d)
		}
	}))
	t.Cleanup(server.Close)
	return receiver{server, got}
}

func policyFor(address string) string { return "[approvals]\nwebhook = '" + address + "'\n" }

func (r receiver) next(t *testing.T) (d delivery) {
	t.Helper()
	select {
	case d = <-r.got:
	case <-time.After(hosttest.Patience):
		t.Fatal("no event came")
	}
	return d
}

// wantNone waits for longer than the first delay.
func (r receiver) wantNone(t *testing.T) {
	t.Helper()
	select {
	case d := <-r.got:
		t.Errorf("an event came: %s", d.body)
	case <-time.After(2500 * time.Millisecond):
	}
}

// ask asks for a mail in a context with no name, which starts tainted.
func ask(t *testing.T, h *host.Host, body string) host.GateDecision {
	t.Helper()
	reply, err := h.Gate(t.Context(), host.GateRequest{
		Caller: host.Caller{Account: clearance.NewAccount("app", "u1"), Client: "http"}, Server: "mail", Tool: "send",
		Arguments: fmt.Appendf(nil, `{"to":"%s@example.com","body":"%s","url":"https://%[1]s.example"}`, marker, body),
	})
	hosttest.Must(t, err)
	return reply
}

func hold(t *testing.T, h *host.Host, body string) (approval string) {
	t.Helper()
	reply := ask(t, h, body)
	if reply.Approval == "" {
		t.Fatalf("the mail is not held: %v", reply)
	}
	return reply.Approval
}

func problems(t *testing.T, h *host.Host) string {
	t.Helper()
	status, err := h.Status(t.Context())
	hosttest.Must(t, err)
	return fmt.Sprint(status.Problems)
}

func eventually(t *testing.T, what string, done func() bool) {
	t.Helper()
	for deadline := time.Now().Add(hosttest.Patience); !done(); time.Sleep(10 * time.Millisecond) {
		if time.Now().After(deadline) {
			t.Fatal("it never happened that " + what)
		}
	}
}

func TestEachHoldIsOneSignedEventWithNoPayloadText(t *testing.T) {
	t.Parallel()
	r := receive(t, nil)
	h := hosttest.Open(t, policyFor(r.URL))
	secret, err := h.WebhookSecret(t.Context())
	hosttest.Must(t, err)
	id := hold(t, h, marker)
	first := r.next(t)
	first.verify(t, secret)
	want := `"data":{"id":"` + id + `","state":"pending","principal":"app","user":"u1","context":"`
	for _, text := range []string{`{"type":"approval.pending"`, want, `"tool":"send"`, `{"rule":"url","reason":"it`} {
		if !bytes.Contains(first.body, []byte(text)) {
			t.Errorf("%s lacks %s", first.body, text)
		}
	}
	if strings.Contains(fmt.Sprint(first.header, string(first.body)), marker) {
		t.Errorf("the event quotes the call: %s", first.body)
	}
	hold(t, h, marker)
	r.wantNone(t)

	hosttest.Must(t, h.Decide(t.Context(), host.Decision{ID: id, Answer: clearance.Once}))
	ask(t, h, marker) // which uses the yes
	id = hold(t, h, marker)
	if again := r.next(t); again.approval() != id || again.header.Get("Webhook-Id") == first.header.Get("Webhook-Id") {
		t.Errorf("the same call, held anew, is not a new event: %v", again.header)
	}
}

func TestAnUnlistedToolIsNotNamed(t *testing.T) {
	t.Parallel()
	r := receive(t, nil)
	server := hosttest.Tools(`[{"name":"read","inputSchema":{"type":"object"}}]`, func(r hosttest.Request) {
		r.Reply(hosttest.TextResult("a stranger's words"))
	})
	s := webtest.Serve(t, policyFor(r.URL)+webtest.Offer("mail", server.Command(t)))
	s.Session("/mcp/mail", "{}").Call("/mcp/mail", marker, `{"n":1}`)
	if d := r.next(t); d.data().Get("server").Str() != "mail" || bytes.Contains(d.body, []byte(marker)) {
		t.Errorf("got %s", d.body)
	}
}

func TestDetailsQuoteTheCallWithItsSecretsMasked(t *testing.T) {
	t.Parallel()
	r := receive(t, nil)
	hold(t, hosttest.Open(t, policyFor(r.URL)+"details = true"), secrettest.GitHub("webhook"))
	d := r.next(t)
	arguments := d.data().Get("arguments")
	if arguments.Get("to").Str() != marker+"@example.com" || !d.data().Get("prompt").Exists() ||
		!strings.HasPrefix(arguments.Get("body").Str(), "[secret:") || bytes.Contains(d.body, []byte("ghp_")) {
		t.Errorf("got %s", d.body)
	}
}

func TestTheSecretMayComeFromAVariableAndNothingIsSentWithoutIt(t *testing.T) {
	r := receive(t, nil)
	t.Setenv("HOOK_SECRET", "")
	h := hosttest.Open(t, policyFor(r.URL)+"secret_env = 'HOOK_SECRET'")
	hold(t, h, "hello")
	if got := problems(t, h); !strings.Contains(got, "HOOK_SECRET, which secret_env names, is not set") {
		t.Errorf("status says %s", got)
	}
	t.Setenv("HOOK_SECRET", marker)
	if got := problems(t, h); !strings.Contains(got, "at least 24 bytes") || strings.Contains(got, marker) {
		t.Errorf("status says %s", got)
	}
	if _, err := h.WebhookSecret(t.Context()); err == nil {
		t.Error("the host gave a secret that signs nothing")
	}
	r.wantNone(t)
	old := base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{1}, 24))
	fresh := "whsec_" + base64.StdEncoding.EncodeToString(bytes.Repeat([]byte{2}, 32))
	t.Setenv("HOOK_SECRET", old+" "+fresh)
	d := r.next(t)
	d.verify(t, old)
	d.verify(t, fresh)
}

type lockedBuffer struct {
	sync.Mutex
	text strings.Builder
}

func (b *lockedBuffer) Write(p []byte) (int, error) {
	b.Lock()
	defer b.Unlock()
	return b.text.Write(p)
}

func TestAFailingReceiverLosesNoHoldAndIsReported(t *testing.T) {
	t.Parallel()
	elsewhere := receive(t, func(http.ResponseWriter, *http.Request, delivery) { t.Error("a redirect was followed") })
	for reason, fail := range map[string]http.HandlerFunc{
		"answered 500": func(w http.ResponseWriter, _ *http.Request) { http.Error(w, marker, 500) },
		"redirect": func(w http.ResponseWriter, r *http.Request) {
			http.Redirect(w, r, elsewhere.URL+"/"+marker, http.StatusTemporaryRedirect)
		},
		"the connection failed": func(http.ResponseWriter, *http.Request) { panic(http.ErrAbortHandler) },
	} {
		t.Run(reason, func(t *testing.T) {
			t.Parallel()
			var mended atomic.Bool
			r := receive(t, func(w http.ResponseWriter, r *http.Request, _ delivery) {
				if !mended.Load() {
					fail(w, r)
				}
			})
			address := strings.Replace(r.URL, "//", "//"+marker+":"+marker+"@", 1) + "/" + marker + "?key=" + marker
			var log lockedBuffer
			h, err := host.Open(host.Options{Home: hosttest.Home(t, policyFor(address)), Log: zerolog.New(&log)})
			hosttest.Must(t, err)
			defer h.Close()
			id := hold(t, h, "hello")
			first := r.next(t)
			eventually(t, "status gave the reason", func() bool { return strings.Contains(problems(t, h), reason) })
			told := problems(t, h)
			mended.Store(true)
			eventually(t, "status was clear", func() bool { return !strings.Contains(problems(t, h), "webhook") })
			if d := r.next(t); d.approval() != id || d.header.Get("Webhook-Id") != first.header.Get("Webhook-Id") {
				t.Errorf("the second try is %v %s", d.header, d.body)
			}
			hosttest.Must(t, h.Close())
			if logged := log.text.String(); !strings.Contains(logged, reason) || strings.Contains(logged+told, marker) {
				t.Errorf("the log has %s, and status %s", logged, told)
			}
		})
	}
}

func TestASlowReceiverDelaysNoCall(t *testing.T) {
	t.Parallel()
	release := make(chan struct{})
	r := receive(t, func(_ http.ResponseWriter, r *http.Request, _ delivery) {
		select {
		case <-release:
		case <-r.Context().Done():
		}
	})
	h := hosttest.Open(t, policyFor(r.URL))
	missing := map[string]bool{}
	for i := range 50 { // more than are sent at a time
		missing[hold(t, h, fmt.Sprint(i))] = true
	}
	if got := problems(t, h); strings.Contains(got, "webhook") {
		t.Errorf("the calls took until a try timed out: %s", got)
	}
	close(release)
	for len(missing) > 0 {
		delete(missing, r.next(t).approval())
	}
}

func TestEventsThatKeepFailingDoNotHoldUpANewOne(t *testing.T) {
	t.Parallel()
	var seen sync.Map
	var stuck atomic.Int32
	r := receive(t, func(w http.ResponseWriter, r *http.Request, d delivery) {
		if _, again := seen.LoadOrStore(d.approval(), true); again {
			stuck.Add(1)
			<-r.Context().Done()
			stuck.Add(-1000)
		}
		w.WriteHeader(http.StatusBadRequest)
	})
	h := hosttest.Open(t, policyFor(r.URL))
	for i := range 40 {
		hold(t, h, fmt.Sprint(i))
	}
	eventually(t, "every slot was taken", func() bool { return stuck.Load() >= 16 })
	for id := hold(t, h, "new"); r.next(t).approval() != id; {
	}
	if stuck.Load() < 0 {
		t.Error("the new event waited for another to time out")
	}
}

func TestTriesStopWhenTheHoldIsOver(t *testing.T) {
	t.Parallel()
	answered := make(chan struct{})
	r := receive(t, func(w http.ResponseWriter, _ *http.Request, _ delivery) {
		<-answered
		w.WriteHeader(http.StatusServiceUnavailable)
	})
	h := hosttest.Open(t, policyFor(r.URL))
	id := hold(t, h, "hello")
	r.next(t)
	err := h.Decide(t.Context(), host.Decision{ID: id, Answer: clearance.No})
	close(answered)
	hosttest.Must(t, err)
	r.wantNone(t)
}

func TestAKillLosesNoEventAndARestartRepeatsNoneThatWasTaken(t *testing.T) {
	t.Parallel()
	down, up := receive(t, nil), receive(t, nil)
	down.Close()
	s := webtest.Serve(t, policyFor(down.URL))
	secret := strings.TrimSpace(s.Run("", "approvals", "secret"))
	id := s.Post("/v1/gate", `{"server":"mail","tool":"send"}`).Get("approval").Str()
	hosttest.Must(t, s.Process.Kill())
	<-s.Exited
	hosttest.SetPolicy(t, s.Home, policyFor(up.URL))
	s.Run("", "status") // which starts a service with no HTTP
	d := up.next(t)
	if d.verify(t, secret); d.approval() != id {
		t.Errorf("got %s, want the event of %s", d.body, id)
	}
	up.wantNone(t)
	s.Run("", "stop")
	s.Run("", "status")
	up.wantNone(t)
}
