package relay

import (
	"bytes"
	"math"
	"strconv"
	"strings"
	"sync"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
	"github.com/tidwall/gjson"

	"quarantine.example/quarantine/clearance/rawjson"
)

// An envelope is enough of a message to route it. It is read leniently, so that
// even a broken message finds its call; the host then reads it strictly.
type envelope struct {
	id, method string // id is raw JSON, and empty for null
	hasMethod  bool
	answers    bool // it has a result or an error
	versioned  bool // it has a jsonrpc member
	extras     bool // it has a member that JSON-RPC does not define
	params     gjson.Result
}

// view reads data in place. Whatever is kept from the result must be cloned.
func view(data []byte) gjson.Result {
	return gjson.Parse(unsafe.String(unsafe.SliceData(data), len(data)))
}

func peek(data []byte) (e envelope) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("{")) {
		return e
	}
	view(data).ForEach(func(name, value gjson.Result) bool {
		switch name.Str {
		case "id":
			if e.id == "" && (value.Type == gjson.String || value.Type == gjson.Number) {
				e.id = strings.Clone(value.Raw)
			}
		case "method":
			e.method, e.hasMethod = strings.Clone(value.Str), true
		case "result", "error":
			e.answers = true
		case "params":
			e.params = value
		case "jsonrpc":
			e.versioned = true
		default:
			e.extras = true
		}
		return true
	})
	return e
}

// idKey is the same for every spelling of one id.
func idKey(id string) string {
	if len(id) > 0 && id[0] == '"' {
		return `"` + string(rawjson.Unquote([]byte(id)))
	}
	if strings.ContainsAny(id, ".eE") {
		if n, err := strconv.ParseFloat(id, 64); err == nil && math.Abs(n) < 1<<53 {
			return strconv.FormatFloat(n, 'f', -1, 64)
		}
	}
	return strings.Clone(id)
}

// usableID returns id if it can be written into a message, and otherwise nothing.
func usableID(id string) string {
	if _, err := rawjson.Parse([]byte(id)); err != nil {
		return ""
	}
	return id
}

// wellFormed checks structure alone. gjson's own check recurses without a bound, which a long run of brackets overflows.
func wellFormed(data []byte) bool {
	return jsontext.Value(data).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true))
}

// split returns the messages of a batch, or nil if data is not one.
func split(data []byte) (messages [][]byte) {
	if !bytes.HasPrefix(bytes.TrimSpace(data), []byte("[")) || !wellFormed(data) {
		return nil
	}
	view(data).ForEach(func(_, value gjson.Result) bool {
		messages = append(messages, []byte(value.Raw))
		return true
	})
	return messages
}

// A batch gathers the replies to a client's batch, which go back as one.
type batch struct {
	mu      sync.Mutex
	waiting int
	replies [][]byte
}

func (b *batch) expect() {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting++
}

// add returns the whole batch once its last reply is in.
func (b *batch) add(reply []byte) []byte {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.waiting--
	if reply != nil {
		b.replies = append(b.replies, reply)
	}
	if b.waiting > 0 || b.replies == nil {
		return nil
	}
	return append(append([]byte{'['}, bytes.Join(b.replies, []byte{','})...), ']')
}
