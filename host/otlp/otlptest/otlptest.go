// Package otlptest receives and decodes OTLP for tests.
package otlptest

import (
	"bytes"
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	collectmetrics "go.opentelemetry.io/proto/otlp/collector/metrics/v1"
	collecttraces "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	common "go.opentelemetry.io/proto/otlp/common/v1"
	metrics "go.opentelemetry.io/proto/otlp/metrics/v1"
	traces "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"
	"google.golang.org/protobuf/proto"

	"quarantine.example/quarantine/host/hosttest"
)

// Span is a span that was received, with its ids in hex.
type Span struct {
	Service, Name, Kind string
	Trace, ID, Parent   string
	Links               []string
	Failed              bool
	Start, End          uint64
	Attributes          map[string]string
}

// Point is the latest value of one series. A histogram's is its count.
type Point struct {
	Name       string
	Value      float64
	Attributes map[string]string
}

// Receiver keeps what it is sent. The zero value is ready, and it is safe for concurrent use.
type Receiver struct {
	mu     sync.Mutex
	raw    []byte
	spans  []Span
	points []Point
	header http.Header
}

// ListenHTTP takes OTLP over HTTP on loopback until the test ends, and returns the endpoint.
func (r *Receiver) ListenHTTP(t testing.TB) string {
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, request *http.Request) {
		body, err := io.ReadAll(request.Body)
		if err != nil { // the sender has stopped
			return
		}
		if err := r.Take(strings.TrimPrefix(request.URL.Path, "/v1/"), body); err != nil {
			t.Errorf("%s: %v", request.URL.Path, err)
		}
		r.mu.Lock()
		defer r.mu.Unlock()
		r.header = request.Header
	}))
	t.Cleanup(server.Close)
	return server.URL
}

// ListenGRPC is ListenHTTP for gRPC.
func (r *Receiver) ListenGRPC(t testing.TB) string {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	hosttest.Must(t, err)
	server := grpc.NewServer()
	collecttraces.RegisterTraceServiceServer(server, traceService{to: r})
	collectmetrics.RegisterMetricsServiceServer(server, metricsService{to: r})
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return "http://" + listener.Addr().String()
}

type traceService struct {
	collecttraces.UnimplementedTraceServiceServer
	to *Receiver
}

func (s traceService) Export(
	_ context.Context, request *collecttraces.ExportTraceServiceRequest,
) (*collecttraces.ExportTraceServiceResponse, error) {
	return &collecttraces.ExportTraceServiceResponse{}, s.to.takeMessage("traces", request)
}

type metricsService struct {
	collectmetrics.UnimplementedMetricsServiceServer
	to *Receiver
}

func (s metricsService) Export(
	_ context.Context, request *collectmetrics.ExportMetricsServiceRequest,
) (*collectmetrics.ExportMetricsServiceResponse, error) {
	return &collectmetrics.ExportMetricsServiceResponse{}, s.to.takeMessage("metrics", request)
}

func (r *Receiver) takeMessage(signal string, request proto.Message) error {
	body, err := proto.Marshal(request)
	if err != nil {
		return err
	}
	return r.Take(signal, body)
}

// Take decodes a request to export "traces" or "metrics".
func (r *Receiver) Take(signal string, body []byte) error {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.raw = append(r.raw, body...)
	switch signal {
	case "traces":
		return r.takeTraces(body)
	case "metrics":
		return r.takeMetrics(body)
	}
	return fmt.Errorf("there is no signal %q", signal)
}

func (r *Receiver) takeTraces(body []byte) error {
	var request collecttraces.ExportTraceServiceRequest
	err := proto.Unmarshal(body, &request)
	for _, resource := range request.ResourceSpans {
		service := attributes(resource.GetResource().GetAttributes())["service.name"]
		for _, scope := range resource.ScopeSpans {
			for _, s := range scope.Spans {
				r.spans = append(r.spans, spanOf(service, s))
			}
		}
	}
	return err
}

func spanOf(service string, s *traces.Span) Span {
	span := Span{
		Service: service, Name: s.Name, Kind: strings.ToLower(strings.TrimPrefix(s.Kind.String(), "SPAN_KIND_")),
		Trace: hex.EncodeToString(s.TraceId), ID: hex.EncodeToString(s.SpanId),
		Parent: hex.EncodeToString(s.ParentSpanId), Failed: s.GetStatus().GetCode() == traces.Status_STATUS_CODE_ERROR,
		Start: s.StartTimeUnixNano, End: s.EndTimeUnixNano, Attributes: attributes(s.Attributes),
	}
	for _, link := range s.Links {
		span.Links = append(span.Links, hex.EncodeToString(link.SpanId))
	}
	return span
}

func (r *Receiver) takeMetrics(body []byte) error {
	var request collectmetrics.ExportMetricsServiceRequest
	err := proto.Unmarshal(body, &request)
	r.points = nil
	for _, resource := range request.ResourceMetrics {
		for _, scope := range resource.ScopeMetrics {
			for _, m := range scope.Metrics {
				r.points = append(r.points, pointsOf(m)...)
			}
		}
	}
	return err
}

func pointsOf(m *metrics.Metric) (points []Point) {
	for _, p := range slices.Concat(m.GetSum().GetDataPoints(), m.GetGauge().GetDataPoints()) {
		points = append(points, Point{m.Name, p.GetAsDouble(), attributes(p.Attributes)})
	}
	for _, p := range m.GetHistogram().GetDataPoints() {
		points = append(points, Point{m.Name, float64(p.Count), attributes(p.Attributes)})
	}
	return points
}

func attributes(pairs []*common.KeyValue) map[string]string {
	all := map[string]string{}
	for _, pair := range pairs {
		all[pair.Key] = text(pair.Value)
	}
	return all
}

func text(value *common.AnyValue) string {
	switch v := value.GetValue().(type) {
	case *common.AnyValue_IntValue:
		return fmt.Sprint(v.IntValue)
	case *common.AnyValue_BoolValue:
		return fmt.Sprint(v.BoolValue)
	case *common.AnyValue_ArrayValue:
		var items []string
		for _, item := range v.ArrayValue.Values {
			items = append(items, text(item))
		}
		return strings.Join(items, ",")
	}
	return value.GetStringValue()
}

// Spans returns the spans so far, in the order in which they started.
func (r *Receiver) Spans() []Span {
	r.mu.Lock()
	defer r.mu.Unlock()
	return slices.SortedStableFunc(slices.Values(r.spans), func(a, b Span) int { return int(int64(a.Start - b.Start)) })
}

// Points returns the metrics as they were last sent.
func (r *Receiver) Points() []Point {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.points
}

// Header returns a header of the last request over HTTP.
func (r *Receiver) Header(name string) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.header.Get(name)
}

// Holds reports whether text is anywhere in the bytes that were received.
func (r *Receiver) Holds(text string) bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return bytes.Contains(r.raw, []byte(text))
}

// Tree draws the spans below the one with this id, a line for each.
func (r *Receiver) Tree(id string) string {
	var tree strings.Builder
	spans := r.Spans()
	var draw func(parent, indent string)
	draw = func(parent, indent string) {
		for _, s := range spans {
			if s.Parent == parent {
				fmt.Fprintf(&tree, "%s%s (%s)\n", indent, s.Name, s.Kind)
				draw(s.ID, indent+"  ")
			}
		}
	}
	draw(id, "")
	return tree.String()
}
