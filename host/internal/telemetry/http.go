package telemetry

import (
	"net/http"
	"strconv"
	"strings"
	"time"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/metric"
	"go.opentelemetry.io/otel/trace"
)

// Route gives each request to next a server span, named by pattern: a method and a route, as a ServeMux takes them.
// Nothing of the request's own path or query is recorded.
func (t *Telemetry) Route(
	pattern string, principalOf func(*http.Request) string, next http.HandlerFunc,
) http.HandlerFunc {
	if t == nil {
		return next
	}
	method, route, _ := strings.Cut(pattern, " ")
	return func(w http.ResponseWriter, r *http.Request) {
		ctx, started := r.Context(), time.Now()
		if t.propagates {
			ctx = ParentIn(r.Header).continuedIn(ctx)
		}
		ctx, span := t.tracer.Start(ctx, pattern, trace.WithSpanKind(trace.SpanKindServer))
		defer span.End()
		response := &statusWriter{ResponseWriter: w, status: http.StatusOK}
		next(response, r.WithContext(ctx))

		var f failure
		if response.status >= http.StatusInternalServerError {
			f = failure(strconv.Itoa(response.status))
		}
		labels := f.appendTo([]attribute.KeyValue{
			keyHTTPMethod.String(method), keyHTTPRoute.String(route), keyScheme.String(schemeOf(r)),
			keyHTTPStatus.Int(response.status),
		})
		t.httpServer.Record(ctx, time.Since(started).Seconds(), metric.WithAttributes(labels...))
		span.SetAttributes(appendGiven(labels, keyPrincipal, principalOf(r))...)
		f.mark(span)
	}
}

func schemeOf(r *http.Request) string {
	if r.TLS != nil {
		return "https"
	}
	return "http"
}

// statusWriter notes the status of a response.
type statusWriter struct {
	http.ResponseWriter
	status int
}

func (w *statusWriter) WriteHeader(status int) {
	w.status = status
	w.ResponseWriter.WriteHeader(status)
}

// Unwrap lets [http.ResponseController] set deadlines and flush.
func (w *statusWriter) Unwrap() http.ResponseWriter { return w.ResponseWriter }
