package otlp

import (
	"bytes"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/rs/zerolog"
)

// logOf returns what is logged from the start of the exporters, through one span, to their end.
func logOf(t *testing.T, env ...string) string {
	t.Setenv("OTEL_METRICS_EXPORTER", "none")
	for _, variable := range env {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv(name, value)
	}
	var log bytes.Buffer
	e := Start(t.Context(), Options{Log: zerolog.New(zerolog.SyncWriter(&log))})
	if e.Telemetry.Traces != nil {
		_, span := e.Telemetry.Traces.Tracer("test").Start(t.Context(), "span")
		span.End()
	}
	e.Close()
	return log.String()
}

func TestTheLogNamesTheCauseAndQuotesNothing(t *testing.T) {
	refusing := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		http.Error(w, "hush", http.StatusUnauthorized)
	}))
	defer refusing.Close()
	garbling := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		if conn, _, err := http.NewResponseController(w).Hijack(); err == nil {
			_, _ = io.WriteString(conn, "hush\r\n")
			conn.Close()
		}
	}))
	defer garbling.Close()
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT="
	for want, env := range map[string][]string{
		"HTTP status 401":           {endpoint + refusing.URL + "/hush"},
		"does not speak TLS":        {endpoint + "https://" + refusing.Listener.Addr().String() + "/hush"},
		"the connection failed":     {endpoint + garbling.URL},
		"ENDPOINT is not a URL":     {endpoint + "hush:4318"},
		"use otlp or none":          {"OTEL_TRACES_EXPORTER=hush"},
		"use http/protobuf or grpc": {endpoint + refusing.URL, "OTEL_EXPORTER_OTLP_TRACES_PROTOCOL=hush"},
	} {
		t.Run(want, func(t *testing.T) {
			if log := logOf(t, env...); !strings.Contains(log, want) || strings.Contains(log, "hush") {
				t.Errorf("it logged %s", log)
			}
		})
	}
}

func TestAnExporterWithNoEndpointTakesTheDefault(t *testing.T) {
	t.Setenv("OTEL_TRACES_EXPORTER", "console, OTLP")
	r, err := traces.route()
	if !traces.wanted() || metrics.wanted() || !r.plain || err != nil {
		t.Errorf("the route is %+v, %v", r, err)
	}
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "https://collector.example")
	if r, _ := traces.route(); r.plain {
		t.Error("an https endpoint gets no TLS")
	}
}
