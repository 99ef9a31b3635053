package e2e

import (
	"net/http"
	"os"
	"strings"
	"syscall"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const slowPath = "/mcp/slow"

// A busyService has a call in progress, which its server leaves to the test.
type busyService struct {
	*webtest.Service
	t       *testing.T
	session webtest.Client
	call    hosttest.Request
	reply   webtest.Stream
	asked   string // the id of a question that the server has put to the client
}

func serveSlow(t *testing.T, drain string) (*webtest.Service, <-chan hosttest.Request) {
	t.Parallel()
	left := make(chan hosttest.Request, 8)
	server := hosttest.Tools(`[{"name":"wait"}]`, func(r hosttest.Request) { left <- r })
	return webtest.Serve(t, webtest.Offer("slow", server.Command(t))+`allow = ["wait"]`, "--drain", drain), left
}

func serveBusy(t *testing.T, drain string) busyService {
	s, left := serveSlow(t, drain)
	b := busyService{Service: s, t: t, session: s.Session(slowPath, "{}")}
	calls := make(chan hosttest.Request, 1)
	go func() {
		call := <-left
		call.Send(`{"jsonrpc":"2.0","id":"q","method":"ping"}`)
		calls <- call
	}()
	b.reply = b.session.Open(http.MethodPost, slowPath, webtest.Call("7", "wait", "{}"))
	b.asked, b.call = string(b.reply.Next().Get("id").Raw()), <-calls
	return b
}

// terminate sends SIGTERM, and returns when readiness fails.
func (b busyService) terminate() {
	hosttest.Must(b.t, b.Process.Signal(syscall.SIGTERM))
	for deadline := time.Now().Add(hosttest.Patience); time.Now().Before(deadline); time.Sleep(time.Millisecond) {
		if r := b.Do(http.MethodGet, "/readyz", ""); r.Status != 200 && !strings.Contains(r.String(), "starting") {
			b.want(r, 503, "stopping")
			return
		}
	}
	b.t.Fatal("the service is still ready")
}

func (b busyService) want(r webtest.Response, status int, text string) {
	b.t.Helper()
	if r.Status != status || !strings.Contains(r.String(), text) {
		b.t.Errorf("want %d with %q, got %s", status, text, r)
	}
}

func awaitExit(t *testing.T, s *webtest.Service) {
	t.Helper()
	select {
	case <-s.Exited:
	case <-time.After(hosttest.Patience):
		t.Fatal("serve is still running")
	}
	s.Run("", "verify")
}

func TestSIGTERMLetsACallFinish(t *testing.T) {
	b := serveBusy(t, "1h")
	stream := b.session.Open(http.MethodGet, slowPath, "")
	b.terminate()
	stream.Rest()
	b.want(b.Do(http.MethodGet, "/healthz", ""), 200, "ok")
	b.want(b.Post("/v1/admit", `{"text":"new work"}`), 503, "stopping")
	b.want(b.session.Call(slowPath, "wait", "{}"), 503, "stopping")
	b.want(b.session.Post(slowPath, `{"jsonrpc":"2.0","id":`+b.asked+`,"result":{}}`), 202, "")
	if status := b.Run("", "status"); !strings.Contains(status, strings.TrimPrefix(b.URL, "http://")) {
		t.Errorf("commands do not reach the service: %s", status)
	}
	time.Sleep(2500 * time.Millisecond) // longer than "stop" would give it
	b.call.Reply(hosttest.TextResult("done"))
	b.want(b.reply.Rest(), 200, "done")
	awaitExit(t, b.Service)
}

func TestACallThatOutlastsTheDrainIsToldSo(t *testing.T) {
	b := serveBusy(t, "100ms")
	hosttest.Must(t, b.Process.Signal(syscall.SIGTERM))
	b.want(b.reply.Rest(), 200, "may have run")
	awaitExit(t, b.Service)
}

func TestStopCutsADrainShort(t *testing.T) {
	b := serveBusy(t, "1h")
	b.terminate()
	if out := b.Run("", "stop"); !strings.Contains(out, "has stopped") {
		t.Errorf("stop says %s", out)
	}
	b.want(b.reply.Rest(), 200, "may have run")
	awaitExit(t, b.Service)
}

func TestASecondSignalEndsADrain(t *testing.T) {
	b := serveBusy(t, "1h")
	b.terminate()
	time.Sleep(time.Second) // or it would count as the first
	hosttest.Must(t, b.Process.Signal(syscall.SIGTERM))
	awaitExit(t, b.Service)
}

func TestASignalThatAWrapperRepeatsCountsOnce(t *testing.T) {
	b := serveBusy(t, "500ms")
	hosttest.Must(t, b.Process.Signal(os.Interrupt)) // of another kind, so that the two cannot be merged
	hosttest.Must(t, b.Process.Signal(syscall.SIGTERM))
	b.want(b.reply.Rest(), 200, "may have run")
	awaitExit(t, b.Service)
}

func TestStreamsAndWaitsDoNotHoldUpADrain(t *testing.T) {
	s, left := serveSlow(t, "1h")
	approver := s.With("Authorization",
		"Bearer "+strings.TrimSpace(s.Run("", "token", "create", "desk", "--role", "approver")))
	cursor := approver.Do(http.MethodGet, "/v1/approvals", "").Get("cursor").Str()
	ended := make(chan webtest.Response, 2)
	go func() { ended <- approver.Do(http.MethodGet, "/v1/approvals?wait=60&after="+cursor, "") }()
	go func() {
		const listen = "subscriptions/listen"
		ended <- s.Stateless(listen, "").Post(slowPath, webtest.Message("1", listen, webtest.Meta))
	}()
	<-left
	stream := s.Session(slowPath, "{}").Open(http.MethodGet, slowPath, "")
	hosttest.Must(t, s.Process.Signal(syscall.SIGTERM))
	stream.Rest()
	<-ended
	<-ended
	awaitExit(t, s)
}

func TestSIGTERMEndsAServiceWithNoHTTP(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "")
	cmd := m.Command("serve", "--drain", "1h")
	_, exited := webtest.Start(t, cmd, "HTTP is off", "\n")
	hosttest.Must(t, cmd.Process.Signal(syscall.SIGTERM))
	awaitExit(t, &webtest.Service{Machine: m, Exited: exited})
}
