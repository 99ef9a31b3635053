package telemetry

import (
	"fmt"
	"io"
	"net/http"
	"testing"

	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"quarantine.example/quarantine/clearance"
)

func TestOffAllocatesNothing(t *testing.T) {
	off, err := New(Options{}, nil)
	if off != nil || err != nil {
		t.Fatalf("with no provider, New gave %v, %v", off, err)
	}
	header := http.Header{"Traceparent": {"00"}, "Tracestate": {"a=1"}}
	result := &clearance.Result{}
	allocations := testing.AllocsPerRun(10, func() {
		ctx, request := off.Request(t.Context(), Arrival{Method: callTool, Parent: ParentIn(header)})
		gate := off.Gate(ctx)
		gate.Decided(Gated{})
		gate.End(nil)
		request.Forward(ctx)
		request.Dispatched(nil)
		ctx, request = off.Reply(ctx, request.Link(), true)
		ctx, admit := off.Admit(ctx)
		off.Guest(ctx, GuestRun{Guest: "jq"})
		admit.Admitted(Admission{Result: result})
		admit.End(nil)
		request.End(nil)
	})
	if allocations != 0 {
		t.Errorf("a call makes %v allocations", allocations)
	}
}

func TestRequestsWithNoReplyAreBounded(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	on, err := New(Options{Traces: sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder))}, func(io.Writer) {})
	if err != nil {
		t.Fatal(err)
	}
	forward := func(call string) *Request {
		ctx, r := on.Request(t.Context(), Arrival{Method: callTool})
		r.call = call
		r.Forward(ctx)
		r.Dispatched(nil)
		return r
	}
	check := func(when string, waiting, ended int) {
		t.Helper()
		if len(on.waiting) != waiting || len(recorder.Ended()) != 2*ended {
			t.Errorf("%s, %d requests wait and %d spans have ended", when, len(on.waiting), len(recorder.Ended()))
		}
	}
	forward("a")
	old := forward("a")
	check("after a second try", 1, 1)
	for i := range maxWaiting {
		forward(fmt.Sprint(i))
	}
	check("past the limit", maxWaiting, 2)
	old.forwarded = old.forwarded.Add(-maxWait)
	on.Maintain()
	check("after an hour", maxWaiting-1, 3)
	on.Close()
	check("at the end", 0, maxWaiting+2)
}
