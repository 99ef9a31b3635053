package otlp_test

import (
	"fmt"
	"net/http"
	"strconv"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/httpapi/webtest"
)

func TestEverySeriesOfPrometheusIsExported(t *testing.T) {
	t.Parallel()
	w := watch(t, piped, endpoint)
	c := w.session()
	c.Call("/mcp/mail", "read", "{}")
	c.Call("/mcp/mail", "read", "{}")
	c.Call("/mcp/mail", "send", "{}")
	served := strings.TrimSpace(string(w.Open(http.MethodGet, "/metrics", "").ReadAll(nil)))
	w.stop()
	for line := range strings.SplitSeq(served, "\n") {
		fields := strings.FieldsFunc(strings.ReplaceAll(line, `"`, ""), func(r rune) bool {
			return strings.ContainsRune("{,} ", r)
		})
		name := strings.ReplaceAll(strings.TrimSuffix(fields[0], "_total"), "_", ".")
		labels := fields[1 : len(fields)-1]
		want, _ := strconv.ParseFloat(fields[len(fields)-1], 64)
		got, grows := w.total(name, labels...), !strings.HasSuffix(fields[0], "_total")
		if got != want && (!grows || got == 0) {
			t.Errorf("/metrics has %s, and OTLP has %v for %s", line, got, name)
		}
	}
	if w.total("quarantine.holds", "rule=write") != 1 || w.total("quarantine.cache.hits") != 1 {
		t.Errorf("the metrics are %v", w.Points())
	}
	if n := w.total("mcp.server.operation.duration", "quarantine.decision=held"); n != 1 {
		t.Errorf("%v held requests were measured", n)
	}
}

func TestCallersCannotAddSeries(t *testing.T) {
	t.Parallel()
	series := func(rounds int) int {
		w := watch(t, "", endpoint, "OTEL_TRACES_EXPORTER=none")
		c := w.session()
		c.Call("/mcp/mail", "read", "{}")
		for i := range rounds {
			name := fmt.Sprint("n", i)
			c.Call("/mcp/mail", name, "{}")
			c.Call("/mcp/mail", "error", fmt.Sprintf(`{"code":%d}`, i+1))
			c.Post("/mcp/mail", webtest.Message("1", name))
			w.With("Quarantine-User", name).Post("/v1/admit", `{"text":"a","source":"`+name+"/"+name+`"}`)
			w.Do(http.MethodGet, "/v1/approvals/"+name, "")
		}
		w.stop()
		return len(w.Points())
	}
	if one, many := series(1), series(20); one == 0 || one != many {
		t.Errorf("one name makes %d series, and twenty make %d", one, many)
	}
}
