package bench

import (
	"bufio"
	"context"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"

	"github.com/mark3labs/mcp-go/client"
	"github.com/mark3labs/mcp-go/mcp"
	"github.com/mark3labs/mcp-go/server"
)

// relays are what the test binary can be in front of a server's command, by its first argument.
var relays = map[string]func(command []string) error{
	"-plain.stdio": func(command []string) error {
		return plainRelay(command, func(s *server.MCPServer) error { return server.ServeStdio(s) })
	},
	"-plain.http": func(command []string) error {
		return plainRelay(command, func(s *server.MCPServer) error { return listen(server.NewStreamableHTTPServer(s)) })
	},
	"-copy.stdio": func(command []string) error {
		return copyRelay(command, func(in io.Writer, out *bufio.Reader) error {
			go func() { _, _ = io.Copy(struct{ io.Writer }{os.Stdout}, struct{ io.Reader }{out}) }()
			// By reading and writing, as a relay must.
			_, err := io.Copy(struct{ io.Writer }{in}, struct{ io.Reader }{os.Stdin})
			return err
		})
	},
	"-copy.http": func(command []string) error {
		return copyRelay(command, func(in io.Writer, out *bufio.Reader) error {
			return listen(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
				request, _ := io.ReadAll(r.Body)
				_, _ = in.Write(append(request, '\n'))
				reply, _ := out.ReadBytes('\n')
				_, _ = w.Write(reply)
			}))
		})
	},
}

// plainRelay is the baseline: mcp-go's typed client into its typed server, with no checks.
func plainRelay(command []string, serve func(*server.MCPServer) error) error {
	ctx := context.Background()
	upstream, err := client.NewStdioMCPClient(command[0], nil, command[1:]...)
	if err != nil {
		return err
	}
	defer upstream.Close()
	if _, err := upstream.Initialize(ctx, mcp.InitializeRequest{
		Params: mcp.InitializeParams{ProtocolVersion: "2025-11-25"},
	}); err != nil {
		return err
	}
	hooks := &server.Hooks{}
	hooks.AddAfterListTools(func(ctx context.Context, _ any, _ *mcp.ListToolsRequest, result *mcp.ListToolsResult) {
		if listed, err := upstream.ListTools(ctx, mcp.ListToolsRequest{}); err == nil {
			*result = *listed
		}
	})
	s := server.NewMCPServer("relay", "1", server.WithHooks(hooks))
	s.AddTool(mcp.NewTool("get"), func(ctx context.Context, r mcp.CallToolRequest) (*mcp.CallToolResult, error) {
		return upstream.CallTool(
			ctx,
			mcp.CallToolRequest{Params: mcp.CallToolParams{Name: r.Params.Name, Arguments: r.Params.Arguments}},
		)
	})
	return serve(s)
}

// copyRelay is the floor: it passes bytes on, one call at a time, and does not even parse them.
func copyRelay(argv []string, serve func(in io.Writer, out *bufio.Reader) error) error {
	cmd := command(argv)
	in, _ := cmd.StdinPipe() // these fail only if the pipes do, as Start then reports
	out, _ := cmd.StdoutPipe()
	if err := cmd.Start(); err != nil {
		return err
	}
	return serve(in, bufio.NewReaderSize(out, 64<<10))
}

const listening = "listening on "

func listen(h http.Handler) error {
	l, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	fmt.Fprintf(os.Stderr, "%s%s\n", listening, l.Addr())
	return http.Serve(l, h)
}
