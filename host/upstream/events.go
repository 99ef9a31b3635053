package upstream

import (
	"bytes"
	"io"
	"strconv"
	"time"

	"golang.org/x/net/http/httpguts"

	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// cursor is what an event stream needs to be resumed.
type cursor struct {
	lastID string
	retry  time.Duration // the wait that the server asked for
}

// eventReader reads server-sent events. Unlike the libraries at hand, it
// reports the retry field and carries on after an event that is too large.
type eventReader struct {
	*Reader
	cursor *cursor
}

func newEventReader(body io.Reader, c *cursor) eventReader {
	return eventReader{NewReader(&lineFeeds{src: body}), c}
}

// next returns the next event that has data.
func (r eventReader) next() (kind string, m Message, err error) {
	id := r.cursor.lastID
	for {
		line, err := r.line()
		if err != nil {
			return "", Message{}, err
		}
		name, value, _ := bytes.Cut(line.Data, []byte(":"))
		value = bytes.TrimPrefix(value, []byte(" "))
		switch {
		case line.Fault != nil:
			m = line
		case len(line.Data) == 0:
			r.cursor.lastID = id
			if m.Fault != nil || len(bytes.TrimSpace(m.Data)) > 0 {
				return kind, m, nil
			}
			kind, m = "", Message{}
		case string(name) == "data" && m.Fault == nil:
			if m.Data != nil {
				m.Data = append(m.Data, '\n')
				value = append(m.Data, value...)
			}
			m.Data = value
			if len(value) > MaxMessage {
				m = tooLarge(new(jsonrpc.Scanner), value)
			}
		case string(name) == "event" && string(value) != "message":
			kind = string(value)
		case string(name) == "id" && len(value) <= maxHeader && httpguts.ValidHeaderFieldValue(string(value)):
			id = string(value)
		case string(name) == "retry":
			if ms, err := strconv.ParseUint(string(value), 10, 32); err == nil {
				r.cursor.retry = time.Duration(ms) * time.Millisecond
			}
		}
	}
}

// lineFeeds turns the CRLF and CR line endings of an event stream into LF.
type lineFeeds struct {
	src     io.Reader
	afterCR bool
}

func (l *lineFeeds) Read(p []byte) (int, error) {
	n, err := l.src.Read(p)
	out, rest := p[:0], p[:n]
	for len(rest) > 0 {
		if l.afterCR && rest[0] == '\n' {
			rest = rest[1:]
		}
		var line []byte
		line, rest, l.afterCR = bytes.Cut(rest, []byte("\r"))
		out = append(out, line...)
		if l.afterCR {
			out = append(out, '\n')
		}
	}
	return len(out), err
}
