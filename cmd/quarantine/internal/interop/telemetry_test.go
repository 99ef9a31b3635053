//go:build interop

package interop

import (
	"bufio"
	"encoding/hex"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
	"quarantine.example/quarantine/host/otlp/otlptest"
)

// The first and the last "tools/call" come from the official Python SDK, in the agent and in the server.
const wholeTrace = `MCP send tools/call read (client)
  tools/call read (server)
    gate (internal)
    tools/call read (client)
      tools/call read (server)
    admit (internal)
      guest secrets (internal)
      guest html (internal)
      guest secrets (internal)
      guest normalize (internal)
`

func TestCollectorGetsOneTrace(t *testing.T) {
	t.Parallel()
	program := filepath.Join(t.TempDir(), "collector")
	installStep(t, npmPath("collector"), nil, "go", "build", "-buildvcs=false", "-o", program, ".")
	script := []string{pythonProgram(t, "python"), npmPath("traced.py")}
	server := slices.Concat(script, []string{"server"})
	for _, protocol := range []string{"http/protobuf", "grpc"} {
		t.Run(protocol, func(t *testing.T) {
			endpoints, received := startCollector(t, program)
			m := hosttest.NewMachine(t,
				webtest.Offer("mail", server)+"[servers.mail.tools.read]\npipeline = [{ guest = 'html' }]\n")
			m.Env = append(m.Env, "TRACES_URL="+endpoints["http/protobuf"]+"/v1/traces")
			agentEnv := slices.Clone(m.Env)
			m.Env = append(m.Env,
				"OTEL_EXPORTER_OTLP_ENDPOINT="+endpoints[protocol], "OTEL_EXPORTER_OTLP_PROTOCOL="+protocol)
			s := webtest.ServeOn(t, m)

			wrap := slices.Concat([]string{m.Binary, "wrap", "--name", "mail", "--"}, server)
			runs := [][]string{{"auto", s.URL + "/mcp/mail"}, {"legacy", s.URL + "/mcp/mail"}}
			if protocol == "grpc" {
				runs = [][]string{append([]string{"auto"}, wrap...)}
			}
			var turns []string
			for _, run := range runs {
				command := slices.Concat(script, []string{"agent"}, run)
				output := strings.Fields(installStep(t, t.TempDir(), append(agentEnv, "TOKEN="+s.Token), command...))
				turns = append(turns, output[len(output)-1])
			}
			hosttest.Must(t, s.Process.Signal(os.Interrupt))
			<-s.Exited
			checkCollected(t, received(), turns)
		})
	}
}

func checkCollected(t *testing.T, r *otlptest.Receiver, turns []string) {
	spans := r.Spans()
	for _, turn := range turns {
		if tree := r.Tree(turn); tree != wholeTrace {
			t.Fatalf("the trace is:\n%s", tree)
		}
		root := spans[slices.IndexFunc(spans, func(s otlptest.Span) bool { return s.ID == turn })]
		services := map[string]int{}
		for _, s := range spans {
			if s.Trace == root.Trace {
				services[s.Service]++
			}
		}
		if services["agent"] != 2 || services["quarantine"] != 8 || services["server"] != 1 {
			t.Errorf("the trace's spans come from %v", services)
		}
	}
	for _, name := range []string{"mcp.server.operation.duration", "quarantine.verdicts"} {
		if !slices.ContainsFunc(r.Points(), func(p otlptest.Point) bool { return p.Name == name && p.Value > 0 }) {
			t.Errorf("there is no %s among %v", name, r.Points())
		}
	}
	if r.Holds("marker-payload") {
		t.Errorf("a payload was exported: %+v", spans)
	}
}

// startCollector returns the Collector's endpoints by protocol, and what ends it and returns all that it accepted.
func startCollector(t *testing.T, program string) (endpoints map[string]string, received func() *otlptest.Receiver) {
	grpc, web := "127.0.0.1:"+unusedPort(t), "127.0.0.1:"+unusedPort(t)
	cmd := exec.CommandContext(t.Context(), program, grpc, web)
	cmd.Stderr = t.Output()
	stdin, err := cmd.StdinPipe()
	hosttest.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	hosttest.Must(t, err)
	hosttest.Must(t, cmd.Start())
	lines := bufio.NewScanner(stdout)
	lines.Buffer(nil, 16<<20)
	if !lines.Scan() {
		t.Fatal("the Collector did not start")
	}
	var printed []string
	done := make(chan error, 1)
	go func() {
		for lines.Scan() {
			printed = append(printed, lines.Text())
		}
		done <- cmd.Wait()
	}()
	return map[string]string{"grpc": "http://" + grpc, "http/protobuf": "http://" + web}, func() *otlptest.Receiver {
		hosttest.Must(t, stdin.Close())
		hosttest.Must(t, <-done)
		r := &otlptest.Receiver{}
		for _, line := range printed {
			signal, encoded, _ := strings.Cut(line, " ")
			body, err := hex.DecodeString(encoded)
			hosttest.Must(t, err)
			hosttest.Must(t, r.Take(signal, body))
		}
		return r
	}
}
