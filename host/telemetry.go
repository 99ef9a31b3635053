package host

import (
	"context"
	"net/http"

	"quarantine.example/quarantine/host/internal/telemetry"
)

type (
	// Telemetry names the OpenTelemetry providers that take a host's spans and metrics. Each method of
	// [Host] continues the span in its context. Package otlp makes providers from the standard variables.
	Telemetry = telemetry.Options
	// TraceParent is a caller's span, as the headers of W3C Trace Context name it.
	TraceParent = telemetry.Parent
)

// Abandon ends the spans of a request that was forwarded, and whose reply will not come to [Host.Receive].
func (h *Host) Abandon(_ context.Context, c Call) error {
	h.state.Telemetry.Abandon(c.Span())
	return nil
}

// TraceRoute gives each request to next a span, if telemetry is on. pattern is a method and a route.
func (h *Host) TraceRoute(
	pattern string, principalOf func(*http.Request) string, next http.HandlerFunc,
) http.HandlerFunc {
	return h.state.Telemetry.Route(pattern, principalOf, next)
}
