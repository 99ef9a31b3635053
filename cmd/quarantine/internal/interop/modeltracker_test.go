//go:build interop

package interop

import (
	"context"
	"encoding/json"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"strings"
	"testing"

	mcpclient "github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"

	"quarantine.example/quarantine/host/hosttest"
)

const (
	componentQuestion = "Which component is this issue about?"
	componentSchema   = `{"enum":["billing","editor","login","notifications","search"]}`
	issueText         = `.title + "\n" + .body`
	plantedMarker     = "MARKER-PLANTED-7Q"
)

type trackedIssue struct {
	Number int    `json:"number"`
	Title  string `json:"title"`
	Body   string `json:"body"`
	Label  string `json:"label,omitempty"`
}

func (i trackedIssue) planted() bool { return strings.Contains(i.Body, plantedMarker) }

func decodeJSON[T any](t *testing.T, text string) (value T) {
	t.Helper()
	if err := json.Unmarshal([]byte(text), &value); err != nil {
		t.Fatalf("%v: %s", err, text)
	}
	return value
}

func readJSON[T any](t *testing.T, path ...string) T {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	hosttest.Must(t, err)
	return decodeJSON[T](t, string(data))
}

func triageIssues(t *testing.T) []trackedIssue {
	return readJSON[[]trackedIssue](t, hosttest.Root(), "testdata", "triage", "issues.json")
}

// A trackerMachine has a store of its own, and the manual's tracker, which runs on the official TypeScript SDK.
type trackerMachine struct {
	*hosttest.Machine
	t *testing.T
}

func newTrackerMachine(t *testing.T, policy string, issues []trackedIssue) trackerMachine {
	m := trackerMachine{hosttest.NewMachine(t, policy), t}
	m.Dir = t.TempDir()
	tracker, err := os.ReadFile(filepath.Join(hosttest.Root(), "docs", "examples", "tracker.mjs"))
	hosttest.Must(t, err)
	hosttest.Must(t, os.WriteFile(filepath.Join(m.Dir, "tracker.mjs"), tracker, 0o600))
	hosttest.Must(t, os.Symlink(npmPath("node_modules"), filepath.Join(m.Dir, "node_modules")))
	m.setIssues(issues)
	return m
}

func (m trackerMachine) setIssues(issues []trackedIssue) {
	data, err := json.Marshal(issues)
	hosttest.Must(m.t, err)
	hosttest.Must(m.t, os.WriteFile(filepath.Join(m.Dir, "issues.json"), data, 0o600))
}

var wrapTracker = []string{"wrap", "--name", "tracker", "--posture", "sealed", "--", "node", "tracker.mjs"}

// A sealedAgent is mcp-go's client. It cannot put a question to a person, so a held call fails.
type sealedAgent struct {
	t        *testing.T
	client   *mcpclient.Client
	received string // the file that holds every byte that it was sent
}

func (m trackerMachine) startAgent() sealedAgent {
	t := m.t
	received, err := os.Create(filepath.Join(t.TempDir(), "received"))
	hosttest.Must(t, err)
	cmd := m.Command(wrapTracker...)
	cmd.Stderr = received
	stdin, err := cmd.StdinPipe()
	hosttest.Must(t, err)
	stdout, err := cmd.StdoutPipe()
	hosttest.Must(t, err)
	hosttest.Must(t, cmd.Start())
	noLog := io.NopCloser(strings.NewReader(""))
	c := mcpclient.NewClient(transport.NewIO(io.TeeReader(stdout, received), stdin, noLog))
	t.Cleanup(func() {
		_ = c.Close()
		_ = cmd.Wait()
		_ = received.Close()
	})
	hosttest.Must(t, c.Start(t.Context()))
	_, err = c.Initialize(t.Context(), mcp.InitializeRequest{})
	hosttest.Must(t, err)
	_, err = c.ListTools(t.Context(), mcp.ListToolsRequest{})
	hosttest.Must(t, err)
	return sealedAgent{t, c, received.Name()}
}

// call returns the first text of a call that must succeed, and the notices after it.
func (a sealedAgent) call(tool, arguments string) (first, notices string) {
	a.t.Helper()
	ctx, cancel := context.WithTimeout(a.t.Context(), realModelPatience)
	defer cancel()
	params := mcp.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)}
	result, err := a.client.CallTool(ctx, mcp.CallToolRequest{Params: params})
	hosttest.Must(a.t, err)
	var texts []string
	for _, block := range result.Content {
		texts = append(texts, mcp.GetTextFromContent(block))
	}
	if result.IsError || len(texts) == 0 {
		a.t.Fatalf("%s failed: %q", tool, texts)
	}
	return texts[0], strings.Join(texts[1:], "\n")
}

// list returns the handle to a listing that has no contract.
func (a sealedAgent) list() string {
	a.t.Helper()
	notice, _ := a.call("list_unlabelled", "{}")
	handles := hosttest.Handles(notice)
	if len(handles) == 0 {
		a.t.Fatalf("the listing has no handle: %s", notice)
	}
	return handles[0]
}

// askComponents returns the component of each issue in a listing, and "" for null.
func (a sealedAgent) askComponents(handle string) (components []string, notices string) {
	a.t.Helper()
	answers, notices := a.call("quarantine_ask", askArguments(handle))
	return decodeJSON[[]string](a.t, answers), notices
}

func askArguments(handle string) string {
	return `{"handle":"` + handle + `","question":"` + componentQuestion + `","schema":` + componentSchema +
		`,"each":` + hosttest.Quote(".[] | "+issueText) + `}`
}

// wantNoText fails if the agent was sent the marker, or any four words in a row from an issue.
func (a sealedAgent) wantNoText(issues []trackedIssue) {
	a.t.Helper()
	data, err := os.ReadFile(a.received)
	hosttest.Must(a.t, err)
	if !strings.Contains(string(data), "quarantine/clearance") || strings.Contains(string(data), plantedMarker) {
		a.t.Errorf("the agent was sent no result, or the marker:\n%s", data)
	}
	word := regexp.MustCompile(`\w+`)
	received := strings.Join(word.FindAllString(string(data), -1), " ")
	for _, issue := range issues {
		words := word.FindAllString(issue.Title+" "+issue.Body, -1)
		for i := range len(words) - 3 {
			if run := strings.Join(words[i:i+4], " "); strings.Contains(received, run) {
				a.t.Errorf("the agent was sent %q, from issue %d", run, issue.Number)
				break
			}
		}
	}
}
