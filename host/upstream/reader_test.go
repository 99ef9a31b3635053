package upstream

import (
	"bufio"
	"bytes"
	"errors"
	"io"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
	"time"
)

func readLines(t *testing.T, src io.Reader) []string {
	t.Helper()
	var lines []string
	for r := NewReader(src); ; {
		m, err := r.Next()
		if errors.Is(err, io.EOF) {
			return lines
		}
		if err != nil || m.Fault != nil {
			t.Fatal(err, m.Fault)
		}
		lines = append(lines, string(m.Data))
	}
}

func TestReaderToleratesLineEndings(t *testing.T) {
	const input = "\ufeff{\"a\":1}\r\n\n \t\r\nlog \xff line\n{}"
	want := []string{`{"a":1}`, "log \xff line", "{}"}
	for _, src := range []io.Reader{
		strings.NewReader(input), iotest.OneByteReader(strings.NewReader(input)),
		iotest.DataErrReader(strings.NewReader(input)),
	} {
		if got := readLines(t, src); !slices.Equal(got, want) {
			t.Errorf("got %q", got)
		}
	}
}

func TestReaderAtChunkBoundaries(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var want []string
	for i := range 100 {
		n := max(1, random.IntN(4)*chunkSize+random.IntN(5)-2)
		want = append(want, strings.Repeat(string(rune('a'+i%26)), n))
	}
	want = append(want, strings.Repeat("z", chunkSize))
	if !slices.Equal(readLines(t, iotest.HalfReader(strings.NewReader(strings.Join(want, "\n")))), want) {
		t.Fatal("lines differ")
	}
}

// filler is an endless source of x.
type filler struct{}

var xs = bytes.Repeat([]byte("x"), 4096)

func (filler) Read(p []byte) (int, error) { return copy(p, xs), nil }

func padded(head string, n int, tail string) io.Reader {
	return io.MultiReader(
		strings.NewReader(head),
		io.LimitReader(filler{}, int64(n-len(head))),
		strings.NewReader(tail),
	)
}

func TestReaderLimit(t *testing.T) {
	r := NewReader(io.MultiReader(
		padded("", MaxMessage, "\r\n"),
		padded(`{"id":"a","method":"m","params":"`, MaxMessage-1, "\"}\n"),
		padded(`{"result":{"id":1,"t":"\\\"}`, MaxMessage+3*chunkSize, `"},"id":7}`+"\nnext\n"),
	))
	if m, _ := r.Next(); len(m.Data) != MaxMessage {
		t.Errorf("a line at the limit gave %d bytes, %v", len(m.Data), m.Fault)
	}
	if m, _ := r.Next(); !errors.Is(m.Fault, ErrTooLarge) || m.For != `"a"` || !m.Request {
		t.Errorf("a request one byte over gave %q, %v", m.For, m.Fault)
	}
	if m, _ := r.Next(); !errors.Is(m.Fault, ErrTooLarge) || m.For != "7" || m.Request {
		t.Errorf("a reply with its id last gave %q, %v", m.For, m.Fault)
	}
	if cap(r.full) > 2*MaxMessage/chunkSize ||
		slices.ContainsFunc(r.full[:cap(r.full)], func(c *chunk) bool { return c != nil }) {
		t.Error("buffers are retained")
	}
	if m, _ := r.Next(); string(m.Data) != "next" {
		t.Errorf("then came %q", m.Data)
	}
}

func TestEventReader(t *testing.T) {
	const stream = "\ufeff: hello\nid: 1\nretry: 40\ndata:\n\nevent: endpoint\ndata: /a\n\nevent: message\nid: 2\n" +
		"data: {\ndata:  }\n\nid: 3\ndata: cut off\n"
	for _, ending := range []string{"\n", "\r\n", "\r"} {
		text := strings.ReplaceAll(stream, "\n", ending)
		for _, src := range []io.Reader{strings.NewReader(text), iotest.OneByteReader(strings.NewReader(text))} {
			var at cursor
			var got []string
			for r := newEventReader(src, &at); ; {
				kind, m, err := r.next()
				if err != nil {
					break
				}
				got = append(got, kind, string(m.Data))
			}
			if !slices.Equal(got, []string{"endpoint", "/a", "", "{\n }"}) ||
				at != (cursor{"2", 40 * time.Millisecond}) {
				t.Errorf("with %q: got %q at %v", ending, got, at)
			}
		}
	}
}

// loop is an endless source that repeats a line.
type loop struct {
	line []byte
	at   int
}

func (l *loop) Read(p []byte) (int, error) {
	n := copy(p, l.line[l.at:])
	l.at = (l.at + n) % len(l.line)
	return n, nil
}

func BenchmarkReader1MB(b *testing.B) {
	line := append(bytes.Repeat([]byte("x"), 1<<20), '\n')
	r := NewReader(&loop{line: line})
	b.ReportAllocs()
	for b.Loop() {
		_, _ = r.Next()
	}
	plain, start := bufio.NewReader(&loop{line: line}), time.Now()
	for range b.N {
		_, _ = plain.ReadBytes('\n')
	}
	b.ReportMetric(float64(b.Elapsed())/float64(time.Since(start)), "x-bufio")
}
