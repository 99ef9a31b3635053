package httpapi

import (
	"context"
	"net/http"
	"strings"

	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/internal/telemetry"
)

// traced gives a route under /v1 a span. Under /mcp, each message has one instead.
func (s *server) traced(pattern string, next http.HandlerFunc) http.HandlerFunc {
	if !strings.Contains(pattern, " /v1/") {
		return next
	}
	principalOf := func(r *http.Request) string { return credentialOf(r).Principal }
	return s.Host.TraceRoute(pattern, principalOf, next)
}

func (x *exchange) parent() host.TraceParent { return telemetry.ParentIn(x.request.Header) }

func (g *guard) Abandon(ctx context.Context, c host.Call) error {
	return g.do(func(h *host.Host) error { return h.Abandon(ctx, c) })
}

// hiddenExporterHeaders empties each variable that may hold the key to a telemetry receiver.
func hiddenExporterHeaders(environment []string) (env []string) {
	for _, entry := range environment {
		name, _, _ := strings.Cut(entry, "=")
		if strings.HasPrefix(name, "OTEL_EXPORTER_OTLP_") && strings.HasSuffix(name, "_HEADERS") {
			env = append(env, name+"=")
		}
	}
	return env
}
