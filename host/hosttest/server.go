package hosttest

import (
	"bufio"
	"io"
	"net"
	"os"
	"path/filepath"
	"sync"
	"testing"

	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/upstream"
)

// Request is a message that a scripted server got.
type Request struct {
	rawjson.Value
	conn net.Conn
	mu   *sync.Mutex
}

// Method returns the request's method.
func (r Request) Method() string { return r.Get("method").Str() }

// Tool returns the name of the tool that it calls.
func (r Request) Tool() string { return r.Get("params").Get("name").Str() }

// Arguments returns the arguments of a call.
func (r Request) Arguments() rawjson.Value { return r.Get("params").Get("arguments") }

// ID returns the request's id as JSON.
func (r Request) ID() string { return string(r.Get("id").Raw()) }

// Send writes any line to the client.
func (r Request) Send(line string) {
	r.mu.Lock()
	defer r.mu.Unlock()
	_, _ = io.WriteString(r.conn, line+"\n") // the relay may be gone
}

// Reply answers with a result.
func (r Request) Reply(result string) {
	r.Send(`{"jsonrpc":"2.0","id":` + r.ID() + `,"result":` + result + `}`)
}

// Die ends the server.
func (r Request) Die() { _ = r.conn.Close() }

// Server is a scripted MCP server. It is called on every message, each in a goroutine of its own.
type Server func(Request)

// Tools returns a server that shakes hands in either era, lists the tools whose
// definitions are given as a JSON array, and passes all other messages to rest.
func Tools(definitions string, rest Server) Server {
	return func(r Request) {
		switch r.Method() {
		case "initialize":
			r.Reply(
				`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"scripted",` +
					`"version":"1"}}`,
			)
		case "server/discover":
			r.Reply(
				`{"resultType":"complete","supportedVersions":["2026-07-28"],"capabilities":{"tools":{}},` +
					`"ttlMs":0,"cacheScope":"public"}`,
			)
		case "tools/list":
			r.Reply(`{"tools":` + definitions + `}`)
		case "notifications/initialized":
		default:
			rest(r)
		}
	}
}

func (s Server) serve(conn net.Conn) {
	defer conn.Close()
	var mu sync.Mutex
	for in := bufio.NewReader(conn); ; {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return
		}
		message, _ := rawjson.Parse(line)
		go s(Request{message, conn, &mu})
	}
}

// Dial connects a relay in this process to s.
func (s Server) Dial(deliver func(upstream.Message)) (upstream.Conn, error) {
	ours, theirs := net.Pipe()
	go s.serve(theirs)
	go func() {
		for in := upstream.NewReader(ours); ; {
			m, err := in.Next()
			if err != nil {
				deliver(upstream.Message{Closed: true, Fault: upstream.ErrClosed})
				return
			}
			deliver(m)
		}
	}()
	return pipeConn{ours}, nil
}

type pipeConn struct{ net.Conn }

func (c pipeConn) Send(msg []byte, _ bool) error {
	_, err := c.Write(append(msg[:len(msg):len(msg)], '\n'))
	return err
}

const bridgeFlag = "-hosttest.bridge"

// Command returns the command line of a real stdio server that is scripted by s. The package's TestMain must call Main.
func (s Server) Command(t testing.TB) []string {
	t.Helper()
	dir, err := os.MkdirTemp("", "bridge") // shorter than t.TempDir, as a socket needs
	Must(t, err)
	listener, err := net.Listen("unix", filepath.Join(dir, "s"))
	Must(t, err)
	t.Cleanup(func() { _, _ = listener.Close(), os.RemoveAll(dir) })
	go func() {
		for conn, err := listener.Accept(); err == nil; conn, err = listener.Accept() {
			go s.serve(conn)
		}
	}()
	self, err := os.Executable()
	Must(t, err)
	return []string{self, bridgeFlag, listener.Addr().String()}
}

// Main runs a package's tests, or stands in as the process of a Server's Command.
func Main(m *testing.M) {
	if len(os.Args) != 3 || os.Args[1] != bridgeFlag {
		code := m.Run()
		removeBinary()
		os.Exit(code)
	}
	conn, err := net.Dial("unix", os.Args[2])
	if err != nil {
		os.Exit(2)
	}
	go func() {
		_, _ = io.Copy(conn, os.Stdin)
		os.Exit(0)
	}()
	_, _ = io.Copy(os.Stdout, conn)
	os.Exit(1)
}
