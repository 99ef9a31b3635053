// Package telemetry reports what the host does as OpenTelemetry spans and metrics, in MCP's semantic conventions.
// It uses only the API; package otlp has the SDK and the exporters.
//
// Every name and attribute is chosen in this package, from words of the host's or the policy's. No function
// here records an error's text, or a string from a message that it has not checked against a list.
//
// A nil *Telemetry is off. All methods take a nil receiver, and then do nothing and allocate nothing.
package telemetry

import (
	"context"
	"errors"
	"io"
	"sync"

	"go.opentelemetry.io/otel/metric"
	nometrics "go.opentelemetry.io/otel/metric/noop"
	"go.opentelemetry.io/otel/trace"
	notraces "go.opentelemetry.io/otel/trace/noop"
)

// Options says where spans and metrics go. With neither provider, none are made.
type Options struct {
	Traces  trace.TracerProvider
	Metrics metric.MeterProvider
	// NoPropagation keeps the host from reading a caller's trace context, and from writing its own into a request.
	NoPropagation bool
}

// Telemetry is the instruments of one host. It is safe for concurrent use.
type Telemetry struct {
	tracer     trace.Tracer
	propagates bool
	counters   *counters

	mcpServer, mcpClient, httpServer, model metric.Float64Histogram

	mu      sync.Mutex
	waiting map[string]*Request // for their replies, by call id
}

const scope = "quarantine"

// The buckets are those of MCP's conventions, with three more below them, where the host's own work falls.
var seconds = []float64{0.001, 0.002, 0.005, 0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 30, 60, 120, 300}

// New returns nil if o names no provider. writeCounters writes the host's counters in Prometheus's text format.
func New(o Options, writeCounters func(io.Writer)) (*Telemetry, error) {
	if o.Traces == nil && o.Metrics == nil {
		return nil, nil
	}
	t := &Telemetry{propagates: o.Traces != nil && !o.NoPropagation, waiting: map[string]*Request{}}
	if o.Traces == nil {
		o.Traces = notraces.NewTracerProvider()
	}
	if o.Metrics == nil {
		o.Metrics = nometrics.NewMeterProvider()
	}
	t.tracer = o.Traces.Tracer(scope)
	meter := o.Metrics.Meter(scope)
	var failures []error
	duration := func(name, description string) metric.Float64Histogram {
		h, err := meter.Float64Histogram(name, metric.WithDescription(description), metric.WithUnit("s"),
			metric.WithExplicitBucketBoundaries(seconds...))
		failures = append(failures, err)
		return h
	}
	t.mcpServer = duration("mcp.server.operation.duration", "From an MCP client's request to its reply.")
	t.mcpClient = duration("mcp.client.operation.duration", "From a request to an MCP server to its reply.")
	t.httpServer = duration("http.server.request.duration", "From a request under /v1 to its response.")
	t.model = duration("gen_ai.client.operation.duration", "From a request to the quarantined model to its reply.")
	var err error
	t.counters, err = observe(meter, writeCounters)
	return t, errors.Join(append(failures, err)...)
}

// Close ends the spans of the calls that have no reply, and takes the counters' last reading.
func (t *Telemetry) Close() {
	if t == nil {
		return
	}
	t.giveUp(0)
	t.counters.freeze()
}

// A Span is one stage of the host's work. The zero value does nothing.
type Span struct {
	span    trace.Span
	request *Request // that it is a part of, if that is an MCP request
}

func (t *Telemetry) start(ctx context.Context, name string) (context.Context, Span) {
	if t == nil {
		return ctx, Span{}
	}
	ctx, span := t.tracer.Start(ctx, name)
	return ctx, Span{span, requestOf(ctx)}
}

// End ends s, and marks it as failed if err is not nil.
func (s Span) End(err error) {
	if s.span != nil {
		failureOf(err).mark(s.span)
		s.span.End()
	}
}
