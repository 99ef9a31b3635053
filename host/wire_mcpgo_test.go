package host_test

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"slices"
	"strings"
	"testing"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/client/transport"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/relay"
	"quarantine.example/quarantine/host/upstream"
)

func wireGoServer() *server.MCPServer {
	s := server.NewMCPServer(
		"notes",
		"1.0.0",
		server.WithPaginationLimit(1),
		server.WithElicitation(),
		server.WithRoots(),
		server.WithInstructions("Be brief."),
	)
	s.EnableSampling()
	type count struct {
		N int `json:"n"`
	}
	s.AddTool(mcp.NewTool("count", mcp.WithReadOnlyHintAnnotation(true), mcp.WithOutputSchema[count]()),
		func(context.Context, mcp.CallToolRequest) (*mcp.CallToolResult, error) {
			return mcp.NewToolResultStructuredOnly(count{9007199254740993}), nil
		})
	s.AddTool(mcp.NewTool("save"), func(_ context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		in := r.Params.InputResponses
		form, sample, roots := server.ElicitationResponse(in, "form"), server.SamplingResponse(in, "sample"),
			server.RootsResponse(in, "roots")
		if form == nil || sample == nil || roots == nil {
			return server.NewInputRequestBuilder("half").Roots("roots").
				Elicit("form", mcp.ElicitationParams{
					Message: "Sure?", RequestedSchema: map[string]string{"type": "object"},
				}).
				Sample("sample", mcp.CreateMessageParams{
					MaxTokens: 5,
					Messages:  []mcp.SamplingMessage{{Role: mcp.RoleUser, Content: mcp.NewTextContent("a title")}},
				}).ToolResult(), nil
		}
		return mcp.NewToolResultText(fmt.Sprint(r.Params.RequestState, " ", form.Action, " ", sample.Model, " ",
			roots.Roots[0].URI)), nil
	})
	s.AddResource(mcp.NewResource("notes://one", "one"),
		func(context.Context, mcp.ReadResourceRequest) ([]mcp.ResourceContents, error) {
			return []mcp.ResourceContents{mcp.TextResourceContents{URI: "notes://one", Text: "a note"}}, nil
		})
	s.AddPrompt(mcp.NewPrompt("greet"), func(context.Context, mcp.GetPromptRequest) (*mcp.GetPromptResult, error) {
		return mcp.NewGetPromptResult("", []mcp.PromptMessage{
			mcp.NewPromptMessage(mcp.RoleUser, mcp.NewTextContent("hello")),
		}), nil
	})
	return s
}

// wirePerson answers what a client is asked, and notes the question.
type wirePerson chan string

func (p wirePerson) Elicit(_ context.Context, r mcp.ElicitationRequest) (*mcp.ElicitationResult, error) {
	p <- r.Params.Message
	return &mcp.ElicitationResult{
		ElicitationResponse: mcp.ElicitationResponse{
			Action:  mcp.ElicitationResponseActionAccept,
			Content: map[string]string{"allow": "server"},
		},
	}, nil
}

func (p wirePerson) CreateMessage(_ context.Context, r mcp.CreateMessageRequest) (*mcp.CreateMessageResult, error) {
	p <- mcp.GetTextFromContent(r.Messages[0].Content)
	return &mcp.CreateMessageResult{
		Model:           "model",
		SamplingMessage: mcp.SamplingMessage{Role: mcp.RoleAssistant, Content: mcp.NewTextContent("Title")},
	}, nil
}

func (wirePerson) ListRoots(context.Context, mcp.ListRootsRequest) (*mcp.ListRootsResult, error) {
	return &mcp.ListRootsResult{Roots: []mcp.Root{{URI: "file:///project"}}}, nil
}

// The stdio server of mcp-go has one session for the whole process, so the eras take turns.
func TestMCPGoPeersWorkInBothEras(t *testing.T) {
	t.Parallel()
	h := hosttest.Open(t, "")
	for _, version := range []string{"2024-11-05", "2025-03-26", "2025-06-18", "2025-11-25", "2026-07-28"} {
		t.Run(version, func(t *testing.T) {
			ctx, cancel := context.WithTimeout(t.Context(), hosttest.Patience)
			defer cancel()
			relayIn, clientOut := io.Pipe()
			clientIn, relayOut := io.Pipe()
			ended := make(chan error)
			go func() {
				config := relay.Config{Guard: h, Peer: wirePeer(version, clearance.Frame), Dial: wireGoDial(ctx)}
				ended <- errors.Join(relay.Stdio(ctx, config, relayIn, relayOut), relayOut.Close())
			}()
			person := make(wirePerson, 16)
			c := client.NewClient(
				transport.NewIO(clientIn, clientOut, io.NopCloser(strings.NewReader(""))),
				client.WithProtocolVersion(version),
				client.WithElicitationHandler(person),
				client.WithSamplingHandler(person),
				client.WithRootsHandler(person),
			)
			defer func() { hosttest.Must(t, errors.Join(c.Close(), <-ended)) }()
			hosttest.Must(t, c.Start(ctx))
			wireUseGoClient(ctx, t, c, version)
			close(person)
			var asked []string
			for question := range person {
				text, _ := hosttest.Unframe(question)
				asked = append(asked, strings.TrimSuffix(text, question)+question[:3])
			}
			if slices.Sort(asked); !slices.Equal(asked, []string{"[s]", "a title<un", "qua"}) {
				t.Errorf("want the server's form, its sampling and one question from the gate, got %q", asked)
			}
		})
	}
}

func wireUseGoClient(ctx context.Context, t *testing.T, c *client.Client, version string) {
	framed := func(text, want string) {
		t.Helper()
		if got, ok := hosttest.Unframe(text); !ok || got != want {
			t.Errorf("want %q in a frame, got %q", want, text)
		}
	}
	hello, err := c.Initialize(ctx, mcp.InitializeRequest{Params: mcp.InitializeParams{ProtocolVersion: version}})
	hosttest.Must(t, err)
	tools, err := c.ListTools(ctx, mcp.ListToolsRequest{})
	hosttest.Must(t, err)
	if hello.ProtocolVersion != version || hello.Instructions != "Be brief." || len(tools.Tools) != 5 {
		t.Errorf("got %+v and %+v", hello, tools)
	}
	for _, call := range [][2]string{
		{"count", `{"n":9007199254740993}`}, {"save", "half accept model file:///project"},
	} {
		result, err := c.CallTool(ctx, mcp.CallToolRequest{Params: mcp.CallToolParams{Name: call[0]}})
		if hosttest.Must(t, err); len(result.Content) != 1 || result.StructuredContent != nil {
			t.Fatalf("got %+v", result)
		}
		framed(mcp.GetTextFromContent(result.Content[0]), call[1])
	}
	list, err := c.ListResources(ctx, mcp.ListResourcesRequest{})
	hosttest.Must(t, err)
	read, err := c.ReadResource(
		ctx,
		mcp.ReadResourceRequest{Params: mcp.ReadResourceParams{URI: list.Resources[0].URI}},
	)
	hosttest.Must(t, err)
	framed(read.Contents[0].(mcp.TextResourceContents).Text, "a note")
	prompt, err := c.GetPrompt(ctx, mcp.GetPromptRequest{Params: mcp.GetPromptParams{Name: "greet"}})
	hosttest.Must(t, err)
	framed(mcp.GetTextFromContent(prompt.Messages[0].Content), "hello")
}

type wireGoConn struct {
	net.Conn
	served chan struct{}
}

func (c wireGoConn) Send(message []byte, _ bool) error {
	_, err := c.Write(slices.Concat(message, []byte("\n")))
	return err
}

func (c wireGoConn) Close() error {
	defer func() { <-c.served }()
	return c.Conn.Close()
}

func wireGoDial(ctx context.Context) upstream.Dial {
	return func(deliver func(upstream.Message)) (upstream.Conn, error) {
		ours, theirs := net.Pipe()
		conn := wireGoConn{ours, make(chan struct{})}
		go func() {
			defer close(conn.served)
			_ = server.NewStdioServer(wireGoServer()).Listen(ctx, theirs, theirs)
		}()
		go func() {
			in := upstream.NewReader(ours)
			for m, err := in.Next(); err == nil; m, err = in.Next() {
				deliver(m)
			}
			deliver(upstream.Message{Closed: true})
		}()
		return conn, nil
	}
}
