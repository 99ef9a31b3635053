package otlp_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
	"quarantine.example/quarantine/host/otlp/otlptest"
)

func TestWhatTheVariablesTurnOn(t *testing.T) {
	for name, k := range map[string]struct {
		env                     []string
		traces, metrics, passes bool
	}{
		"nothing":       {},
		"an endpoint":   {[]string{endpoint}, true, true, true},
		"disabled":      {env: []string{endpoint, "OTEL_SDK_DISABLED=TRUE"}},
		"no traces":     {env: []string{endpoint, "OTEL_TRACES_EXPORTER=none"}, metrics: true},
		"only traces":   {[]string{"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT={}/v1/traces"}, true, false, true},
		"no propagator": {[]string{endpoint, "OTEL_PROPAGATORS=none"}, true, true, false},
		"a mistake":     {env: []string{endpoint, "OTEL_EXPORTER_OTLP_PROTOCOL=pigeon"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			w := watch(t, "", k.env...)
			caller, traceparent := callerSpan(1)
			request := webtest.Call("1", "read", "{ }", metaWith(traceparent))
			if reply := w.session().Post("/mcp/mail", request); reply.Failed() {
				t.Fatal(reply)
			}
			w.stop()
			if traces, metrics := w.Spans() != nil, w.Points() != nil; traces != k.traces || metrics != k.metrics {
				t.Errorf("traces: %t, metrics: %t", traces, metrics)
			}
			sent := string(w.mail.last().Raw())
			changed, continued := sent != request, w.Tree(caller) != ""
			if changed != k.passes || continued != k.passes {
				t.Errorf("continued: %t, and the server got %s", continued, sent)
			}
		})
	}
}

func TestAServiceOnDemandTakesOnlyVariablesThatNameIt(t *testing.T) {
	for name, exports := range map[string]bool{"": false, "some-client": false, "quarantine-laptop": true} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			var r otlptest.Receiver
			url := r.ListenHTTP(t)
			m := hosttest.NewMachine(t, "")
			m.Env = append(m.Env, "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_SERVICE_NAME="+name, promptly)
			m.Run(marker, "admit")
			if exports && child(t, &r, "", "admit").Service != name {
				t.Errorf("the spans are %+v", r.Spans())
			}
			m.Run("", "stop")
			log, _ := os.ReadFile(filepath.Join(m.Home, "service.log"))
			if !exports && (r.Spans() != nil || !strings.Contains(string(log), "OTEL_SERVICE_NAME=quarantine")) {
				t.Errorf("it sent %+v, and logged %s", r.Spans(), log)
			}
		})
	}
}

func TestOnlyTheReceiverGetsTheHeaders(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	printing := func(name string) string {
		return webtest.Offer(name, []string{"sh", "-c", `env > "$0"`, filepath.Join(dir, name)})
	}
	policy := printing("plain") + printing("given") + "env = { OTEL_EXPORTER_OTLP_HEADERS = 'key=its-own' }\n"
	w := watch(t, policy, endpoint,
		"OTEL_EXPORTER_OTLP_HEADERS=key=hush", "OTEL_EXPORTER_OTLP_LOGS_HEADERS=key=hush")
	for name, want := range map[string]string{"plain": "OTEL_EXPORTER_OTLP_ENDPOINT=http", "given": "key=its-own"} {
		w.Post("/mcp/"+name, webtest.Initialize("{}"))
		env, _ := os.ReadFile(filepath.Join(dir, name))
		if strings.Contains(string(env), "hush") || !strings.Contains(string(env), want) {
			t.Errorf("the server %s got:\n%s", name, env)
		}
	}
	w.stop()
	if got := w.Header("Key"); got != "hush" {
		t.Errorf("the receiver got %q", got)
	}
}

func TestAStuckReceiverDelaysNothing(t *testing.T) {
	t.Parallel()
	stuck := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		_, _ = io.Copy(io.Discard, r.Body)
		<-r.Context().Done()
	}))
	t.Cleanup(stuck.Close)
	gone := httptest.NewServer(nil)
	gone.Close()
	for _, url := range []string{stuck.URL, gone.URL} {
		// Whatever waited for an export would wait ten minutes, and the queue is full after one call.
		w := watch(t, "", "OTEL_EXPORTER_OTLP_ENDPOINT="+url, "OTEL_EXPORTER_OTLP_TIMEOUT=600000", promptly,
			"OTEL_BSP_EXPORT_TIMEOUT=600000", "OTEL_BSP_MAX_QUEUE_SIZE=4", "OTEL_METRIC_EXPORT_INTERVAL=10",
			"OTEL_METRIC_EXPORT_TIMEOUT=600000")
		c := w.session()
		for range 50 {
			if reply := c.Call("/mcp/mail", "read", "{}"); reply.Failed() {
				t.Fatal(reply)
			}
		}
		hosttest.Must(t, w.Process.Signal(os.Interrupt))
		select {
		case <-w.Exited:
		case <-time.After(15 * time.Second):
			t.Error("the service waits for its receiver")
		}
	}
}
