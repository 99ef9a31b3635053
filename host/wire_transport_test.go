package host_test

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"net/http/httptest"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"

	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi"
	"quarantine.example/quarantine/host/relay"
	"quarantine.example/quarantine/host/upstream"
)

// wireSplitters is how real clients find the ends of lines.
var wireSplitters = map[string]*regexp.Regexp{
	"the TypeScript SDK":          regexp.MustCompile(`\n`),
	"Python's universal newlines": regexp.MustCompile(`\r\n|\n|\r`),
	"Python's splitlines":         regexp.MustCompile("\r\n|[\n\r\v\f\x1c\x1d\x1e\u0085\u2028\u2029]"),
}

// wireRead returns the messages in output, on which every client must agree.
func wireRead(t *testing.T, output string, events bool) (messages []string) {
	t.Helper()
	for client, splitter := range wireSplitters {
		var read []string
		for _, line := range splitter.Split(output, -1) {
			if data, isData := strings.CutPrefix(line, "data: "); line != "" && (isData || !events) {
				read = append(read, data)
			}
		}
		if messages != nil && !slices.Equal(read, messages) {
			t.Fatalf("%s reads other messages in %q", client, output)
		}
		messages = read
	}
	return messages
}

// A wireWeb is a remote server that answers request 1 with the body that it was last given.
type wireWeb struct {
	*httptest.Server
	body atomic.Pointer[string]
}

func newWireWeb(t *testing.T) *wireWeb {
	web := new(wireWeb)
	web.Server = httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		request, _ := io.ReadAll(r.Body)
		switch id := gjson.GetBytes(request, "id").Raw; {
		case id == "0":
			fmt.Fprint(w, `{"jsonrpc":"2.0","id":0,"result":{"protocolVersion":"2025-11-25"}}`)
		case id != "1":
			w.WriteHeader(http.StatusAccepted)
		default:
			body := *web.body.Load()
			if strings.HasPrefix(body, "data:") {
				w.Header().Set("Content-Type", "text/event-stream")
			}
			fmt.Fprint(w, body)
		}
	}))
	t.Cleanup(web.Close)
	return web
}

// say prepares the next response: one JSON body, or an event stream, with line breaks between any tokens.
func (web *wireWeb) say(g *wireGenerator, messages []string, events bool) {
	body := g.spaced("["+strings.Join(messages, ",")+"]", "", " ", "\t", "\n", "\r\n", "\r")
	if events {
		body = ""
		for _, m := range messages {
			body += "data:" + g.spaced(m, "", " ", "\ndata:", "\r\ndata: ", "\rdata:") + "\n\n"
		}
	}
	web.body.Store(&body)
}

// wireOutput is a client's stdin. It ends the client's own output once the reply has come.
type wireOutput struct {
	mu    sync.Mutex
	all   bytes.Buffer
	reply io.Closer
}

func (o *wireOutput) Write(line []byte) (int, error) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if bytes.HasPrefix(line, []byte(`{"jsonrpc":"2.0","id":1,`)) {
		_ = o.reply.Close()
	}
	return o.all.Write(line)
}

func wireStdio(t *testing.T, h *host.Host, peer host.Peer, dial upstream.Dial, request string) string {
	rest, end := io.Pipe()
	out := &wireOutput{reply: end}
	in := io.MultiReader(strings.NewReader(request+"\n"), rest)
	hosttest.Must(t, relay.Stdio(t.Context(), relay.Config{Guard: h, Peer: peer, Dial: dial}, in, out))
	return out.all.String()
}

func TestR3EveryMessageIsOneLineOnStdio(t *testing.T) {
	t.Parallel()
	h, web := hosttest.Open(t, wirePolicy), newWireWeb(t)
	for i, c := range wireCases() {
		for round, transport := range []string{"stdio", "json", "events"} {
			g := &wireGenerator{Rand: rand.New(rand.NewPCG(uint64(i), uint64(round))), client: wireClients[1]}
			peer, request := g.start(c, fmt.Sprint("c", i, "-", round), clearance.Frame)
			messages, dial := g.messages(c), upstream.HTTP(upstream.HTTPOptions{URL: web.URL})
			if transport == "stdio" {
				dial = hosttest.Server(func(r hosttest.Request) {
					if r.ID() == "1" {
						r.Send(g.spaced(strings.Join(messages, "\n"), "", " ", "\t", "\r"))
					}
				}).Dial
			} else {
				web.say(g, messages, transport == "events")
			}
			got := wireRead(t, wireStdio(t, h, peer, dial, request), false)
			if err := wireJudge(h, g, peer.Caller, got); err != nil {
				t.Errorf("case %d from %s: %v\nserver: %q\nclient: %q", i, transport, err, messages, got)
			}
		}
	}
}

func TestR3EveryMessageIsOneEvent(t *testing.T) {
	t.Parallel()
	web := newWireWeb(t)
	h := hosttest.Open(t, wirePolicy+"url = "+hosttest.Quote(web.URL))
	guard := httptest.NewUnstartedServer(nil)
	served := make(chan error)
	go func() { served <- httpapi.Serve(t.Context(), guard.Listener, httpapi.Options{Host: h, Token: "t"}) }()
	t.Cleanup(func() { hosttest.Must(t, <-served) })
	post := func(session, context, body string) (output, nextSession string) {
		r, _ := http.NewRequest(
			http.MethodPost,
			"http://"+guard.Listener.Addr().String()+"/mcp/s",
			strings.NewReader(body),
		)
		r.Header = http.Header{
			"Authorization":      {"Bearer t"},
			"Mcp-Session-Id":     {session},
			"Quarantine-Context": {context},
		}
		response, err := http.DefaultClient.Do(r)
		hosttest.Must(t, err)
		defer response.Body.Close()
		data, err := io.ReadAll(response.Body)
		hosttest.Must(t, err)
		return string(data), response.Header.Get("Mcp-Session-Id")
	}
	client := wireClients[1]
	_, session := post(
		"",
		"first",
		`{"jsonrpc":"2.0","id":0,"method":"initialize","params":{"capabilities":`+client.capabilities()+`}}`,
	)
	for i, c := range wireCases() {
		if c.era == "new" || c.method == "initialize" {
			continue
		}
		g := &wireGenerator{Rand: rand.New(rand.NewPCG(uint64(i), 0)), client: client}
		web.say(g, g.messages(c), true)
		who := host.Caller{Context: fmt.Sprint("c", i), Posture: clearance.Frame}
		output, _ := post(session, who.Context, "["+c.request(false)+"]") // a batch is always answered with events
		if err := wireJudge(h, g, who, wireRead(t, output, true)); err != nil {
			t.Errorf("case %d: %v\nclient: %q", i, err, output)
		}
	}
}

func TestEveryMessageIsOneLineToTheServer(t *testing.T) {
	t.Parallel()
	const hidden = `{"jsonrpc":"2.0","id":9,"method":"tools/call","params":{"name":"put"}}`
	for _, sent := range []string{
		`{"jsonrpc":"2.0","id":1,"method":"ping","params":{"a":` + "\r" + hidden + "\r" + `,"b":"` + "\u2028" + `"}}`,
		`{"jsonrpc":"2.0","method":"notifications/initialized","params":{"a":` + "\r\n" + hidden + "\n}}",
		`{"jsonrpc":"2.0","id":"ask","result":` + "\n" + hidden + "\n}",
		`{"jsonrpc":"2.0","id":"ask","result":{}} ` + hidden,
		`{"jsonrpc":"2.0","id":"ask","result":{},"Method":"tools/call"}`,
	} {
		var echoed bytes.Buffer
		// This server copies its input to its stderr.
		dial := upstream.Command([]string{"sh", "-c", "cat >&2"}, nil, &echoed)
		r, err := relay.New(
			relay.Config{
				Guard:   hosttest.Open(t, ""),
				Peer:    wirePeer("c", ""),
				Dial:    dial,
				Deliver: func(relay.Message) {},
			},
		)
		hosttest.Must(t, err)
		r.Handle([]byte(sent))
		hosttest.Must(t, r.Close())
		got := wireRead(t, echoed.String(), false)
		if len(got) == 0 && strings.HasSuffix(sent, " "+hidden) { // it was refused
			continue
		}
		if len(got) != 1 {
			t.Fatalf("%q reached the server as %q", sent, got)
		}
		if m, err := rawjson.Parse([]byte(got[0])); err != nil || m.Get("Method").Exists() {
			t.Errorf("%q reached the server as %q", sent, got)
		}
	}
}
