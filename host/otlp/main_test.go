package otlp_test

import (
	"fmt"
	"os"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
	"quarantine.example/quarantine/host/otlp/otlptest"
)

func TestMain(m *testing.M) { hosttest.Main(m) }

const (
	marker  = "zq7marker" // it is in every payload
	traceID = "4bf92f3577b34da6a3ce929d0e0e4736"
)

// callerSpan returns the id of a caller's span, and the traceparent that names it.
func callerSpan(n int) (id, traceparent string) {
	id = fmt.Sprintf("%016x", 0xca11e40000+n)
	return id, "00-" + traceID + "-" + id + "-01"
}

func metaWith(traceparent string) string { return `"_meta":{"traceparent":"` + traceparent + `"}` }

// mailServer is a scripted server that keeps the requests that it gets.
type mailServer struct {
	mu       sync.Mutex
	requests []rawjson.Value
	hanging  chan struct{} // gets a value for each call to "hang"
}

func newMailServer() *mailServer { return &mailServer{hanging: make(chan struct{}, 8)} }

func (s *mailServer) serve(r hosttest.Request) {
	s.mu.Lock()
	s.requests = append(s.requests, r.Value)
	s.mu.Unlock()
	tools := `[{"name":"send","description":"` + marker + `"}`
	for _, name := range []string{"read", "fail", "error", "garble", "hang", "die"} {
		tools += `,{"name":"` + name + `","annotations":{"readOnlyHint":true}}`
	}
	hosttest.Tools(tools+"]", s.answer)(r)
}

func (s *mailServer) answer(r hosttest.Request) {
	switch r.Tool() {
	case "fail":
		r.Reply(`{"isError":true,"content":[{"type":"text","text":"` + marker + `"}]}`)
	case "error":
		code := string(r.Arguments().Get("code").Raw())
		r.Send(`{"jsonrpc":"2.0","id":` + r.ID() + `,"error":{"code":` + code + `,"message":"` + marker + `"}}`)
	case "garble":
		r.Reply(`"` + marker + `"`)
	case "hang":
		s.hanging <- struct{}{}
	case "die":
		r.Die()
	default:
		if r.ID() != "" {
			r.Reply(hosttest.TextResult(`{"subject":"` + marker + `"}`))
		}
	}
}

func (s *mailServer) last() rawjson.Value {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.requests[len(s.requests)-1]
}

// watched is a real service that offers a mailServer, and exports to a receiver.
type watched struct {
	*webtest.Service
	*otlptest.Receiver
	t    *testing.T
	mail *mailServer
}

// watch starts a service. The policy goes on from the table of the server "mail". In env, {} is the receiver's URL.
func watch(t *testing.T, policy string, env ...string) *watched {
	w := &watched{t: t, Receiver: &otlptest.Receiver{}, mail: newMailServer()}
	listen := w.ListenHTTP
	if slices.Contains(env, "OTEL_EXPORTER_OTLP_PROTOCOL=grpc") {
		listen = w.ListenGRPC
	}
	url := listen(t)
	m := hosttest.NewMachine(t, webtest.Offer("mail", hosttest.Server(w.mail.serve).Command(t))+policy)
	for _, variable := range env {
		m.Env = append(m.Env, strings.ReplaceAll(variable, "{}", url))
	}
	w.Service = webtest.ServeOn(t, m)
	return w
}

const (
	endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT={}"
	promptly = "OTEL_BSP_SCHEDULE_DELAY=10"
)

// session returns a client of a clean context that has listed the tools.
func (w *watched) session() webtest.Client {
	c := w.With("Quarantine-Context", marker).Session("/mcp/mail", "{}")
	c.Post("/mcp/mail", webtest.Message("1", "tools/list"))
	return c
}

// stop ends the service, which sends all that it has. None of that may hold a payload.
func (w *watched) stop() {
	w.t.Helper()
	hosttest.Must(w.t, w.Process.Signal(os.Interrupt))
	<-w.Exited
	if w.Holds(marker) {
		w.t.Errorf("a payload was exported: %+v %+v", w.Spans(), w.Points())
	}
}

// child returns the first span of this name below parent, waiting for it if need be.
func child(t *testing.T, r *otlptest.Receiver, parent, name string) otlptest.Span {
	t.Helper()
	for end := time.Now().Add(20 * time.Second); time.Now().Before(end); time.Sleep(5 * time.Millisecond) {
		for _, s := range r.Spans() {
			if s.Parent == parent && s.Name == name {
				return s
			}
		}
	}
	t.Fatalf("there is no span %q among:\n%s", name, r.Tree(parent))
	return otlptest.Span{}
}

func (w *watched) child(parent, name string) otlptest.Span {
	w.t.Helper()
	return child(w.t, w.Receiver, parent, name)
}

// has reports whether attributes hold each of want, written as key=value. An empty value stands for none.
func has(attributes map[string]string, want ...string) bool {
	return !slices.ContainsFunc(want, func(pair string) bool {
		key, value, _ := strings.Cut(pair, "=")
		return attributes[key] != value
	})
}

func expect(t *testing.T, s otlptest.Span, want ...string) {
	t.Helper()
	if !has(s.Attributes, want...) || s.Failed != (s.Attributes["error.type"] != "") {
		t.Errorf("the span is %+v, want %q", s, want)
	}
}

// total adds up the series of a metric that have these attributes.
func (w *watched) total(name string, want ...string) (sum float64) {
	for _, p := range w.Points() {
		if p.Name == name && has(p.Attributes, want...) {
			sum += p.Value
		}
	}
	return sum
}
