// Package bench times the built binary through real processes and pipes, beside
// a direct connection and a plain mcp-go relay, in one run.
package bench

import (
	"bufio"
	"bytes"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"strconv"
	"testing"

	"quarantine.example/quarantine/host/hosttest"
	"quarantine.example/quarantine/host/httpapi/webtest"
)

const serverRole = "-bench.server"

func TestMain(m *testing.M) {
	switch {
	case len(os.Args) == 4 && os.Args[1] == serverRole:
		size, _ := strconv.Atoi(os.Args[3])
		serve(shapes[os.Args[2]](size))
	case len(os.Args) > 2 && relays[os.Args[1]] != nil:
		if err := relays[os.Args[1]](os.Args[2:]); err != nil {
			fmt.Fprintln(os.Stderr, err)
			os.Exit(1)
		}
	default:
		hosttest.Main(m)
	}
}

const toolList = `{"tools":[{"name":"get","inputSchema":{"type":"object"},"annotations":{"readOnlyHint":true}}]}`

// serve is a server that costs next to nothing, so that what is timed is what stands before it.
func serve(s shape) {
	in, out, result := bufio.NewReaderSize(os.Stdin, 1<<20), bufio.NewWriterSize(os.Stdout, 64<<10), []byte(s.result)
	var stamps []int
	for at := 0; ; at += len(stamp) {
		next := bytes.Index(result[at:], []byte(stamp))
		if next < 0 {
			break
		}
		at += next
		stamps = append(stamps, at)
	}
	for n := 0; ; n++ {
		line, err := in.ReadBytes('\n')
		if err != nil {
			return
		}
		head := line[:min(len(line), 100)]
		_, id, isRequest := bytes.Cut(head, []byte(`"id":`))
		if !isRequest {
			continue
		}
		reply := result
		switch {
		case bytes.Contains(head, []byte(`"initialize"`)):
			reply = []byte(
				`{"protocolVersion":"2025-11-25","capabilities":{"tools":{}},"serverInfo":{"name":"bench",` +
					`"version":"1"}}`,
			)
		case bytes.Contains(head, []byte(`"tools/list"`)) && !s.listing:
			reply = []byte(toolList)
		case !bytes.Contains(head, []byte(`"tools/`)):
			reply = nil
		}
		for _, at := range stamps { // no two results are alike
			copy(result[at:], fmt.Sprintf("%0*d", len(stamp), n))
		}
		id = id[:bytes.IndexAny(id, ",}")]
		if reply == nil {
			fmt.Fprintf(out, `{"jsonrpc":"2.0","id":%s,"error":{"code":-32601,"message":"no"}}`+"\n", id)
		} else { // with the id last, as the TypeScript SDK writes it
			_, _ = out.WriteString(`{"result":`)
			_, _ = out.Write(reply)
			fmt.Fprintf(out, `,"jsonrpc":"2.0","id":%s}`+"\n", id)
		}
		_ = out.Flush()
	}
}

// A peer is a client that costs next to nothing: it writes a line and finds the end of the next.
type peer struct {
	cmd  *exec.Cmd
	in   io.WriteCloser
	out  *bufio.Reader
	next int
	line []byte
}

func self(b testing.TB, args ...string) []string {
	path, err := os.Executable()
	hosttest.Must(b, err)
	return append([]string{path}, args...)
}

func serverCommand(b testing.TB, shape string, size int) []string {
	return self(b, serverRole, shape, strconv.Itoa(size))
}

func command(argv []string) *exec.Cmd { return exec.Command(argv[0], argv[1:]...) }

func wrapCommand(m *hosttest.Machine, server []string) *exec.Cmd {
	return m.Command(append([]string{"wrap", "--name", "bench", "--"}, server...)...)
}

// start returns once the command has answered initialize.
func start(b testing.TB, cmd *exec.Cmd) *peer {
	in, err := cmd.StdinPipe()
	hosttest.Must(b, err)
	out, err := cmd.StdoutPipe()
	hosttest.Must(b, err)
	cmd.Stderr = os.Stderr
	hosttest.Must(b, cmd.Start())
	p := &peer{cmd: cmd, in: in, out: bufio.NewReaderSize(out, 256<<10)}
	b.Cleanup(p.close)
	p.call(
		b,
		"initialize",
		`{"protocolVersion":"2025-11-25","capabilities":{},"clientInfo":{"name":"bench","version":"1"}}`,
	)
	return p
}

// connect is start, and the rest of what a client does before its first call.
func connect(b testing.TB, cmd *exec.Cmd) *peer {
	p := start(b, cmd)
	_, err := io.WriteString(p.in, `{"jsonrpc":"2.0","method":"notifications/initialized"}`+"\n")
	hosttest.Must(b, err)
	p.call(b, "tools/list", "{}")
	return p
}

func (p *peer) close() {
	_ = p.in.Close()
	_ = p.cmd.Wait()
}

func (p *peer) send(b testing.TB, method, params string) {
	p.next++
	p.line = fmt.Appendf(p.line[:0], `{"jsonrpc":"2.0","id":%d,"method":"%s","params":`, p.next, method)
	p.line = append(append(p.line, params...), "}\n"...)
	_, err := p.in.Write(p.line)
	hosttest.Must(b, err)
}

func (p *peer) call(b testing.TB, method, params string) int {
	p.send(b, method, params)
	return p.receive(b)
}

// post reads a reply to its last byte, into buffer, and does not parse it.
func post(b testing.TB, c webtest.Client, path, body string, buffer []byte) []byte {
	s := c.Open(http.MethodPost, path, body)
	defer s.Close()
	reply := s.ReadAll(buffer)
	if s.Status != http.StatusOK || failed(reply) {
		b.Errorf("got %d %.400s", s.Status, reply)
	}
	return reply
}

func failed(reply []byte) bool {
	return bytes.Contains(reply[:min(len(reply), 60)], []byte(`"error":`)) ||
		len(reply) < 1000 && bytes.Contains(reply, []byte(`"isError":true`))
}

// receive returns the length of the next reply, which must be a result that is not an error.
func (p *peer) receive(b testing.TB) (n int) {
	for {
		part, err := p.out.ReadSlice('\n')
		if n == 0 && failed(part) {
			b.Fatalf("the call failed: %.400s (%v)", part, err)
		}
		if n += len(part); err != bufio.ErrBufferFull { //nolint:errorlint // ReadSlice returns it bare
			hosttest.Must(b, err)
			return n
		}
	}
}
