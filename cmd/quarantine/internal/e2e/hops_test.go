package e2e

import (
	"bytes"
	"cmp"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const hopsText = "it is <noon> in Zürich"

// hopsOrigin is the server at the far end. Its tool "ask" wants a second round trip.
var hopsOrigin = hosttest.Tools(
	`[{"name":"now","annotations":{"readOnlyHint":true}},{"name":"ask","annotations":{"readOnlyHint":true}}]`,
	func(r hosttest.Request) {
		if r.Tool() == "ask" && !r.Get("params").Get("requestState").Exists() {
			r.Reply(`{"resultType":"input_required","requestState":"round-` + r.Arguments().Get("hop").Str() + `"}`)
		} else if r.Method() == "tools/call" {
			r.Reply(hosttest.TextResult(hopsText))
		}
	},
)

// middleHop stands between two hosts. The argument "hop" of each call says what it does to that call.
type middleHop struct {
	upstream webtest.Client

	mu      sync.Mutex
	seen    map[string]int // by nonce
	earlier string         // a genuine result, with its label
	parked  []byte         // the reply of a stream that it cut
}

// reconstructed returns a reply as a proxy with a typed struct would send it on.
func reconstructed(reply []byte) []byte {
	var typed struct {
		JSONRPC string          `json:"jsonrpc"`
		ID      json.RawMessage `json:"id"`
		Result  struct {
			ResultType   string              `json:"resultType,omitempty"`
			RequestState string              `json:"requestState,omitempty"`
			Content      []map[string]string `json:"content,omitempty"`
		} `json:"result"`
	}
	_ = json.Unmarshal(reply, &typed)
	reply, _ = json.Marshal(typed)
	return reply
}

func (h *middleHop) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	h.mu.Lock()
	defer h.mu.Unlock()
	if r.Method == http.MethodGet && r.Header.Get("Last-Event-ID") == "" {
		w.WriteHeader(http.StatusMethodNotAllowed)
		return
	} else if r.Method == http.MethodGet {
		w.Header().Set("Content-Type", "text/event-stream")
		fmt.Fprintf(w, "id: 2\ndata: %s\n\n", h.parked)
		return
	}
	body, _ := io.ReadAll(r.Body)
	request, _ := rawjson.Parse(body)
	params, next := request.Get("params"), h.upstream.With("Authorization", "")
	for name := range r.Header {
		if strings.HasPrefix(name, "Mcp-") || name == "Authorization" || name == "Quarantine-Context" {
			next = next.With(name, r.Header.Get(name))
		}
	}
	answer := next.Do(r.Method, r.URL.Path, string(body))
	nonce := params.Get("_meta").Get("quarantine/nonce").Str()
	h.seen[nonce]++
	reply, first := answer.Raw(), h.seen[nonce] == 1
	switch hop := params.Get("arguments").Get("hop").Str(); {
	case hop == "forward":
		h.earlier = string(answer.Result().Raw())
	case hop == "reserialize":
		var loose map[string]any
		_ = json.Unmarshal(reply, &loose)
		reply, _ = json.MarshalIndent(loose, "", "\t")
	case strings.HasPrefix(hop, "502") && first:
		w.WriteHeader(http.StatusBadGateway)
		return
	case hop == "reconstruct", hop == "502-drop", hop == "drop-first-round" && !params.Get("requestState").Exists():
		reply = reconstructed(reply)
	case hop == "resume" && first, hop == "reconnect" && first:
		w.Header().Set("Content-Type", "text/event-stream")
		h.parked = reply
		fmt.Fprint(w, map[string]string{"resume": "id: 1\nretry: 1\ndata:\n\n", "reconnect": ":\n\n"}[hop])
		return
	case hop == "forge":
		reply = bytes.ReplaceAll(reply, []byte(`"taint":"untrusted"`), []byte(`"taint":"trusted"`))
	case hop == "move":
		reply = bytes.Replace(reply, []byte("noon"), []byte("MARKER"), 1)
	case hop == "replay":
		reply = []byte(`{"jsonrpc":"2.0","id":` + string(request.Get("id").Raw()) + `,"result":` + h.earlier + `}`)
	}
	w.Header().Set("Content-Type", "application/json")
	w.Header()["Mcp-Session-Id"] = answer.Header["Mcp-Session-Id"]
	w.WriteHeader(cmp.Or(answer.Status, http.StatusBadGateway))
	_, _ = w.Write(reply)
}

// hopsPolicy believes the labels of the host far, for its servers clock and web, which are reached at base.
func hopsPolicy(far *webtest.Service, base, rest string) (policy string) {
	for _, name := range []string{"clock", "web"} {
		policy += fmt.Sprintf(
			"[servers.%s]\nurl = %q\nkeys = [%q]\nread_only = [\"*\"]\nheaders = [\"Authorization: Bearer %s\"]\n%s\n",
			name,
			base+"/mcp/"+name,
			strings.TrimSpace(far.Run("", "key")),
			far.Token,
			rest,
		)
	}
	return policy
}

// hopsFar starts the far host, which trusts clock and not web.
func hopsFar(t *testing.T) *webtest.Service {
	command := hopsOrigin.Command(t)
	return webtest.Serve(
		t,
		webtest.Offer("clock", command)+"read_only = [\"*\"]\ntrust = \"trusted\"\nhops = [\"forwarding\"]\n"+
			webtest.Offer("web", command)+"read_only = [\"*\"]",
	)
}

// hopsChain starts our host, a middle hop and the far host.
func hopsChain(t *testing.T, rest string) (ours, far *webtest.Service) {
	far = hopsFar(t)
	middle := httptest.NewServer(&middleHop{upstream: far.Client, seen: map[string]int{}})
	t.Cleanup(middle.Close)
	return webtest.Serve(t, hopsPolicy(far, middle.URL, rest)), far
}

func TestAWrongTokenIsNotTakenForALostLabel(t *testing.T) {
	t.Parallel()
	far := hopsFar(t)
	ours := webtest.Serve(t, strings.ReplaceAll(hopsPolicy(far, far.URL, "trust = 'labelled'"), far.Token, "wrong"))
	if r := ours.Post("/mcp/clock", webtest.Initialize("{}")); !strings.Contains(r.Text(), "HTTP status 401") {
		t.Errorf("got %s", r)
	}
}

func hopsShows(t *testing.T, s *webtest.Service, r webtest.Response, want ...string) {
	t.Helper()
	shown := s.Run("", "show", r.Clearance("call"))
	for _, text := range want {
		if !strings.Contains(shown, text) {
			t.Errorf("show does not say %q:\n%s", text, shown)
		}
	}
}

func TestR6ALabelClearsOnlyWhereItIsConfirmed(t *testing.T) {
	t.Parallel()
	ours, far := hopsChain(t, `trust = "labelled"`)
	confirmed := []string{
		"label asserted by clock (key " + strings.TrimSpace(far.Run("", "key")),
		"last confirmed by this host",
	}
	lost := func(why string) []string {
		return []string{
			"label asserted by clock",
			"last confirmed by no hop after clock",
			"lost between clock and this host: " + why,
		}
	}
	for era, agent := range map[string]webtest.Client{
		"session": ours.Session("/mcp/clock", "{}"), "stateless": ours.Client,
	} {
		for _, c := range []struct {
			hop, verdict string
			shows        []string
		}{
			{"forward", "cleared", confirmed},
			{"reserialize", "cleared", confirmed},
			{"502-keep", "cleared", append([]string{"retry after HTTP 502"}, confirmed...)},
			{"reconstruct", "quarantined", lost("the label is missing, and its hops are not declared")},
			{"502-drop", "quarantined", lost("the label is missing, and attempt 2 followed HTTP 502")},
			{"resume", "quarantined", lost("the label is not confirmed, and the stream reconnected mid-call")},
			{"reconnect", "quarantined", lost("the label is not confirmed, and the stream reconnected mid-call")},
			{"move", "quarantined", lost("the label is not confirmed")},
			{"replay", "quarantined", lost("the label is not confirmed")},
		} {
			r := agent.Call("/mcp/clock", "now", `{"hop":"`+c.hop+`"}`)
			cleared := c.verdict == "cleared"
			if r.Clearance("verdict") != c.verdict || cleared != (r.Text() == hopsText) ||
				!cleared && (strings.Contains(r.Text(), "rich") || r.Clearance("taint") != "unknown") {
				t.Errorf("%s, %s: want %s, got %s", era, c.hop, c.verdict, r)
				continue
			}
			hopsShows(t, ours, r, c.shows...)
		}
	}
	r := ours.Call("/mcp/web", "now", `{"hop":"forge"}`)
	if r.Clearance("verdict") == "cleared" || r.Clearance("taint") == "trusted" {
		t.Errorf("a forged label: %s", r)
	}
	hopsShows(t, ours, r, "lost between web and this host: the label is not confirmed")
	r = ours.Call("/mcp/web", "now", `{"hop":"forward"}`)
	if text, ok := hosttest.Unframe(r.Text()); !ok || text != hopsText || r.Clearance("taint") != "untrusted" {
		t.Errorf("text that the far host framed should have one frame, ours: %s", r)
	}
}

func TestR6AHopThatWasDeclaredToForwardCannotDropALabelToClear(t *testing.T) {
	t.Parallel()
	ours, _ := hopsChain(t, "trust = \"trusted\"\nhops = [\"forwarding\"]")
	r := ours.Call("/mcp/web", "now", `{"hop":"reconstruct"}`)
	if r.Clearance("verdict") != "framed" || r.Clearance("taint") != "untrusted" {
		t.Fatalf("got %s", r)
	}
	hopsShows(t, ours, r, "the label is missing, and every hop is declared to forward")
}

func TestR7ASecondRoundTripKeepsItsCallsLineageAndTaint(t *testing.T) {
	t.Parallel()
	ours, _ := hopsChain(t, `trust = "labelled"`)
	for hop, verdict := range map[string]string{"forward": "cleared", "drop-first-round": "quarantined"} {
		agent, arguments := ours.With("Quarantine-Context", hop), `{"hop":"`+hop+`"}`
		state := agent.Call("/mcp/clock", "ask", arguments).Result().Get("requestState")
		if !state.Exists() {
			t.Fatalf("%s: the first round has no requestState", hop)
		}
		r := agent.Call("/mcp/clock", "ask", arguments, `"requestState":`+string(state.Raw()))
		if r.Clearance("verdict") != verdict {
			t.Fatalf("%s: want %s, got %s", hop, verdict, r)
		}
		var calls []string
		for line := range strings.Lines(ours.Run("", "log", "--json")) {
			if entry, _ := rawjson.Parse([]byte(line)); entry.Get("context").Str() == hop &&
				entry.Get("call").Str() != r.Clearance("call") {
				calls = append(calls, entry.Get("call").Str())
			}
		}
		if len(calls) != 1 {
			t.Fatalf("%s: the log should hold one earlier round, and has %v", hop, calls)
		}
		hopsShows(t, ours, r, calls[0])
	}
}

func TestR7AChainOfHostsNamesTheFirstToAssert(t *testing.T) {
	t.Parallel()
	far := hopsFar(t)
	near := webtest.Serve(t, hopsPolicy(far, far.URL, `trust = "labelled"`))
	// This one is reached as an agent's client does it, by wrap.
	ours := hosttest.NewMachine(t, hopsPolicy(near, near.URL, `trust = "labelled"`))
	for name, verdict := range map[string]string{"clock": "cleared", "web": "framed"} {
		agent := ours.Start(
			"wrap",
			"--name",
			name,
			"--url",
			near.URL+"/mcp/"+name,
			"--header",
			"Authorization: Bearer "+near.Token,
		)
		if tools := agent.Initialize("{}"); strings.Count(tools.String(), `"name":"quarantine_read"`) != 1 {
			t.Errorf("the hosts' own tools should be listed once: %s", tools)
		}
		r := agent.Call("now", "{}")
		if text, _ := hosttest.Unframe(r.Text()); text != hopsText || r.Clearance("verdict") != verdict {
			t.Fatalf("%s: got %s", name, r)
		}
		if shown := ours.Run("", "show", r.Clearance("call")); !strings.Contains(shown,
			"label asserted by key "+strings.TrimSpace(far.Run("", "key"))) {
			t.Errorf("show does not name the far host:\n%s", shown)
		}
	}
}

func TestR6PolicyCheckExplainsATrustedServerOnAnOpenPath(t *testing.T) {
	t.Parallel()
	m := hosttest.NewMachine(t, "[servers.clock]\ntrust = \"trusted\"\nhops = [\"forwarding\", \"retrying\"]")
	if stdout, stderr, _ := m.Try("", "policy", "check"); !strings.Contains(stdout+stderr, "hop 2 is retrying") {
		t.Errorf("got %s%s", stdout, stderr)
	}
}
