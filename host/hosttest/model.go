package hosttest

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"slices"
	"strings"
	"sync"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
)

// Model is a scripted OpenAI-compatible endpoint on loopback.
type Model struct {
	URL string

	mu       sync.Mutex
	requests []ModelRequest
}

// ModelRequest is one request for a chat completion.
type ModelRequest struct {
	*http.Request
	JSON rawjson.Value
	Data string // the item that it asks about
}

// NewModel starts an endpoint that answers with respond, which may be called concurrently.
func NewModel(t testing.TB, respond func(w http.ResponseWriter, r ModelRequest)) *Model {
	m := &Model{}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		body, _ := io.ReadAll(r.Body)
		root, err := rawjson.Parse(body)
		if err != nil || r.URL.Path != "/v1/chat/completions" {
			http.NotFound(w, r)
			return
		}
		request := ModelRequest{Request: r, JSON: root}
		for message := range root.Get("messages").Elements() {
			request.Data = message.Get("content").Str()
		}
		if end := strings.LastIndex(request.Data, "\n\n"); end >= 0 { // the question follows
			request.Data = request.Data[:end]
		}
		m.mu.Lock()
		m.requests = append(m.requests, request)
		m.mu.Unlock()
		respond(w, request)
	}))
	t.Cleanup(server.Close)
	m.URL = server.URL + "/v1"
	return m
}

// Policy returns the [model] table that names m. More keys may follow it.
func (m *Model) Policy() string {
	return fmt.Sprintf("[model]\nurl = %q\nname = \"scripted\"\n", m.URL)
}

// Requests returns those that m has had.
func (m *Model) Requests() []ModelRequest {
	m.mu.Lock()
	defer m.mu.Unlock()
	return slices.Clone(m.requests)
}

// Complete writes a chat completion with this text.
func Complete(w io.Writer, text string) {
	_, _ = fmt.Fprintf(w, `{"choices":[{"finish_reason":"stop","message":{"role":"assistant","content":%s}}]}`,
		Quote(text))
}
