package otlp_test

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"
	"time"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/otlp"
)

var mailPeer = host.Peer{Caller: host.Caller{Context: "c"}, Server: "mail"}

func open(t testing.TB, home string, telemetry host.Telemetry) *host.Host {
	h, err := host.Open(host.Options{Home: home, Telemetry: telemetry})
	hosttest.Must(t, err)
	t.Cleanup(func() { hosttest.Must(t, h.Close()) })
	return h
}

func send(ctx context.Context, t testing.TB, h *host.Host) host.Call {
	const request = `{"jsonrpc":"2.0","id":1,"method":"tools/call","params":{"name":"read","arguments":{}}}`
	d, err := h.Send(ctx, host.Outgoing{Peer: mailPeer, Data: []byte(request)})
	if err != nil || !d.Forward {
		t.Fatalf("not sent: %s, %v", d.Reply.Bytes(), err)
	}
	return d.Call
}

func receive(t testing.TB, h *host.Host, call host.Call) {
	const reply = `{"jsonrpc":"2.0","id":1,"result":{"content":[{"type":"text","text":"a short note"}]}}`
	_, err := h.Receive(t.Context(), host.Incoming{Peer: mailPeer, Call: call, Reply: true, Data: []byte(reply)})
	hosttest.Must(t, err)
}

const readOnly = "[servers.mail]\nread_only = ['read']"

func TestAProgramsOwnSpanIsContinued(t *testing.T) {
	t.Parallel()
	recorder := tracetest.NewSpanRecorder()
	provider := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))
	home := hosttest.Home(t, readOnly)
	h := open(t, home, host.Telemetry{Traces: provider})
	ctx, own := provider.Tracer("program").Start(t.Context(), "turn")
	_, err := h.Gate(ctx, host.GateRequest{Caller: mailPeer.Caller, Server: "mail", Tool: "read"})
	hosttest.Must(t, err)
	_, err = h.Admit(ctx, host.AdmitRequest{Caller: mailPeer.Caller, Content: []byte("text")})
	hosttest.Must(t, err)

	call := send(ctx, t, h) // its reply comes after a restart, and is still in the trace
	hosttest.Must(t, h.Close())
	receive(t, open(t, home, host.Telemetry{Traces: provider}), call)

	var children []string
	for _, s := range recorder.Ended() {
		if s.SpanContext().TraceID() != own.SpanContext().TraceID() {
			t.Errorf("%s is in another trace", s.Name())
		}
		if s.Parent().Equal(own.SpanContext()) {
			children = append(children, s.Name())
		}
	}
	if !slices.Equal(children, []string{"gate", "admit", "tools/call"}) {
		t.Errorf("the program's span has the children %q", children)
	}
}

// BenchmarkOnAgainstOff takes turns at a small MCP call through two hosts, of which one exports every span.
func BenchmarkOnAgainstOff(b *testing.B) {
	receiver := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
	}))
	b.Cleanup(receiver.Close)
	b.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", receiver.URL)
	exporters := otlp.Start(b.Context(), otlp.Options{})
	b.Cleanup(exporters.Close)
	off := open(b, hosttest.Home(b, readOnly), host.Telemetry{})
	on := open(b, hosttest.Home(b, readOnly), exporters.Telemetry)
	timed := func(h *host.Host) float64 {
		defer h.Rest()
		started := time.Now()
		receive(b, h, send(b.Context(), b, h))
		return time.Since(started).Seconds() * 1e6
	}
	var offs, ons []float64
	for b.Loop() {
		offs, ons = append(offs, timed(off)), append(ons, timed(on))
	}
	median := func(times []float64) float64 { return slices.Sorted(slices.Values(times))[len(times)/2] }
	b.ReportMetric(median(offs), "off-µs")
	b.ReportMetric(median(ons)-median(offs), "added-µs")
	b.ReportMetric(median(ons)/median(offs), "on/off")
}
