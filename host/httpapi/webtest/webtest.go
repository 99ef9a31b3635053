// Package webtest runs the real binary's HTTP interface for tests, with a client that works on raw bytes.
package webtest

import (
	"bufio"
	"bytes"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/hosttest"
)

// Service is a running "quarantine serve".
type Service struct {
	*hosttest.Machine
	Client
	Process *os.Process
	Exited  <-chan struct{}
}

// Serve starts a service on a new machine, on a free loopback port.
func Serve(t testing.TB, policy string, flags ...string) *Service {
	t.Helper()
	return ServeOn(t, hosttest.NewMachine(t, policy), flags...)
}

// ServeOn is Serve for a machine that exists.
func ServeOn(t testing.TB, m *hosttest.Machine, flags ...string) *Service {
	t.Helper()
	cmd := m.Command(append([]string{"serve", "--listen", "0"}, flags...)...)
	address, exited := Start(t, cmd, `"address":"`, `"`)
	return &Service{m, NewClient(t, "http://"+address, strings.TrimSpace(m.Run("", "token"))), cmd.Process, exited}
}

// Start runs cmd until the test ends, and returns what it first logs between before and after.
func Start(t testing.TB, cmd *exec.Cmd, before, after string) (string, <-chan struct{}) {
	t.Helper()
	log, err := os.Create(filepath.Join(t.TempDir(), "stderr"))
	hosttest.Must(t, err)
	defer log.Close()
	cmd.Stderr = log
	hosttest.Must(t, cmd.Start())
	exited := make(chan struct{})
	go func() { _ = cmd.Wait(); close(exited) }()
	t.Cleanup(func() {
		_ = cmd.Process.Signal(os.Interrupt)
		defer time.AfterFunc(20*time.Second, func() { _ = cmd.Process.Kill() }).Stop()
		<-exited
		if logged, _ := os.ReadFile(log.Name()); t.Failed() {
			t.Logf("%s logged:\n%.3000s", filepath.Base(cmd.Path), logged)
		}
	})
	for deadline := time.Now().Add(hosttest.Patience); time.Now().Before(deadline); {
		logged, _ := os.ReadFile(log.Name())
		_, rest, _ := strings.Cut(string(logged), before)
		if found, _, ok := strings.Cut(rest, after); ok {
			return found, exited
		}
		select {
		case <-exited:
			deadline = time.Time{}
		case <-time.After(5 * time.Millisecond):
		}
	}
	t.Fatalf("%v did not come up", cmd.Args)
	return "", nil
}

// Offer returns the policy that offers a command at /mcp/NAME. More keys of that server can follow it.
func Offer(name string, command []string) string {
	quoted := make([]string, len(command))
	for i, arg := range command {
		quoted[i] = hosttest.Quote(arg)
	}
	return "[servers." + name + "]\ncommand = [" + strings.Join(quoted, ", ") + "]\n"
}

// Client makes requests to one service. Its methods are safe for concurrent use.
type Client struct {
	URL, Token string
	t          testing.TB
	web        *http.Client
	header     http.Header
}

// NewClient returns a client that sends token.
func NewClient(t testing.TB, url, token string) Client {
	web := &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}, Timeout: hosttest.Patience}
	t.Cleanup(web.CloseIdleConnections)
	return Client{
		url,
		token,
		t,
		web,
		http.Header{
			"Authorization": {"Bearer " + token},
			"Content-Type":  {"application/json"},
			"Accept":        {"application/json, text/event-stream"},
		},
	}
}

// With returns a client that also sends these headers, as names and values. An empty value removes one.
func (c Client) With(pairs ...string) Client {
	c.header = c.header.Clone()
	for i := 0; i < len(pairs); i += 2 {
		if c.header.Set(pairs[i], pairs[i+1]); pairs[i+1] == "" {
			c.header.Del(pairs[i])
		}
	}
	return c
}

// Request returns a request that has not been sent.
func (c Client) Request(method, path, body string) *http.Request {
	r, err := http.NewRequest(method, c.URL+path, strings.NewReader(body))
	hosttest.Must(c.t, err)
	r.Header, r.Host = c.header.Clone(), c.header.Get("Host")
	return r
}

// Stream is a response that is still being read.
type Stream struct {
	Status int
	Header http.Header
	io.Closer
	lines *bufio.Reader
}

// Open sends a request, and returns when the response begins.
func (c Client) Open(method, path, body string) Stream {
	c.t.Helper()
	resp, err := c.web.Do(c.Request(method, path, body)) //nolint:bodyclose // it is the Stream's Closer
	if err != nil {
		c.t.Errorf("%s %s: %v", method, path, err)
		return Stream{Closer: http.NoBody, lines: bufio.NewReader(http.NoBody)}
	}
	return Stream{resp.StatusCode, resp.Header, resp.Body, bufio.NewReader(resp.Body)}
}

// Next returns the stream's next event, or at its end, a message that does not exist.
func (s Stream) Next() hosttest.Reply {
	for {
		line, err := s.lines.ReadBytes('\n')
		if data, ok := bytes.CutPrefix(line, []byte("data: ")); ok || err != nil {
			message, _ := rawjson.Parse(data)
			return hosttest.Reply{Value: message}
		}
	}
}

// ReadAll returns the body's bytes, in the space of buffer if they fit.
func (s Stream) ReadAll(buffer []byte) []byte {
	body := bytes.NewBuffer(buffer[:0])
	_, _ = body.ReadFrom(s.lines) // a body that is cut short does not pass for a reply
	return body.Bytes()
}

// Response is a whole response. Reply is its JSON body, or its last event.
type Response struct {
	hosttest.Reply
	Status int
	Header http.Header
	Body   []byte
	Events []hosttest.Reply
}

func (r Response) String() string {
	return http.StatusText(r.Status) + " " + string(r.Body) + r.events()
}

func (r Response) events() (text string) {
	for _, event := range r.Events {
		text += event.String() + "\n"
	}
	return text
}

// Rest reads what is left of a response.
func (s Stream) Rest() Response {
	defer s.Close()
	r := Response{Status: s.Status, Header: s.Header}
	if s.Header.Get("Content-Type") != "text/event-stream" {
		r.Body = s.ReadAll(nil)
		r.Value, _ = rawjson.Parse(r.Body)
		return r
	}
	for event := s.Next(); event.Exists(); event = s.Next() {
		r.Reply, r.Events = event, append(r.Events, event)
	}
	return r
}

// Do sends a request and reads its response.
func (c Client) Do(method, path, body string) Response {
	c.t.Helper()
	return c.Open(method, path, body).Rest()
}

// Post is Do for a POST.
func (c Client) Post(path, body string) Response {
	c.t.Helper()
	return c.Do(http.MethodPost, path, body)
}

// Session shakes hands as a 2025-11-25 client with these capabilities, and returns a client in that session.
func (c Client) Session(path, capabilities string) Client {
	c.t.Helper()
	r := c.Post(path, Initialize(capabilities))
	if r.Failed() || r.Header.Get("Mcp-Session-Id") == "" {
		c.t.Fatalf("initialize: %s", r)
	}
	c = c.With("Mcp-Session-Id", r.Header.Get("Mcp-Session-Id"), "Mcp-Protocol-Version", "2025-11-25")
	c.Post(path, `{"jsonrpc":"2.0","method":"notifications/initialized"}`)
	return c
}

// Initialize returns the first message of a session.
func Initialize(capabilities string) string {
	return Message(
		"0",
		"initialize",
		`"protocolVersion":"2025-11-25","capabilities":`+capabilities+`,"clientInfo":{"name":"scripted","version":"1"}`,
	)
}

// Message returns a request whose params have these members.
func Message(id, method string, members ...string) string {
	return `{"jsonrpc":"2.0","id":` + id + `,"method":"` + method + `","params":{` + strings.Join(members, ",") + `}}`
}

// Call returns a request that calls a tool, with any further members of params.
func Call(id, tool, arguments string, members ...string) string {
	return Message(id, "tools/call", append([]string{`"name":"` + tool + `","arguments":` + arguments}, members...)...)
}

// Meta is the member of params that makes a request stateless.
const Meta = `"_meta":{"io.modelcontextprotocol/protocolVersion":"2026-07-28",` +
	`"io.modelcontextprotocol/clientCapabilities":{"elicitation":{}}}`

// Stateless returns a client with the headers of a stateless request.
func (c Client) Stateless(method, name string) Client {
	return c.With("Mcp-Protocol-Version", "2026-07-28", "Mcp-Method", method, "Mcp-Name", name)
}

// Call calls a tool, in a session if c has one and otherwise with no state.
func (c Client) Call(path, tool, arguments string, members ...string) Response {
	c.t.Helper()
	if c.header.Get("Mcp-Session-Id") == "" {
		c, members = c.Stateless("tools/call", tool), append(members, Meta)
	}
	return c.Post(path, Call("1", tool, arguments, members...))
}
