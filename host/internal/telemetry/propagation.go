package telemetry

import (
	"context"
	"net/http"
	"strings"

	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/trace"

	"quarantine.example/quarantine/clearance/rawjson"
)

// The names of W3C Trace Context, as headers and in _meta.
const (
	parentName = "traceparent"
	stateName  = "tracestate"
)

// Parent is a span as W3C Trace Context writes it. It may be empty or malformed, and is then ignored.
type Parent struct {
	Traceparent string `json:"traceparent,omitzero"`
	Tracestate  string `json:"tracestate,omitzero"`
}

// ParentIn returns the span that an HTTP request names.
func ParentIn(h http.Header) Parent {
	return Parent{h.Get("Traceparent"), strings.Join(h["Tracestate"], ",")}
}

func parentInMeta(meta rawjson.Value) Parent {
	return Parent{meta.Get(parentName).Str(), meta.Get(stateName).Str()}
}

func asParent(span trace.Span) Parent {
	written := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(trace.ContextWithSpan(context.Background(), span), written)
	return Parent{written[parentName], written[stateName]}
}

// continuedIn returns ctx with p as its span, if p is well formed.
func (p Parent) continuedIn(ctx context.Context) context.Context {
	if p.Traceparent == "" {
		return ctx
	}
	written := propagation.MapCarrier{parentName: p.Traceparent, stateName: p.Tracestate}
	return propagation.TraceContext{}.Extract(ctx, written)
}

// asMeta returns the members of _meta that name p. With no state, it removes any that is there.
func (p Parent) asMeta() []rawjson.Member {
	members := []rawjson.Member{{Name: parentName, Value: rawjson.AppendString(nil, p.Traceparent)}, {Name: stateName}}
	if p.Tracestate != "" {
		members[1].Value = rawjson.AppendString(nil, p.Tracestate)
	}
	return members
}

// takesMeta reports whether members can be added to the _meta of params without replacing what a client wrote.
func takesMeta(params rawjson.Value) bool {
	absentOrObject := func(v rawjson.Value) bool { return !v.Exists() || v.Kind() == rawjson.Object }
	return absentOrObject(params) && absentOrObject(params.Get("_meta"))
}
