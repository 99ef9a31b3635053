package upstream

import (
	"encoding/json"
	"errors"
	"fmt"
	"net/http"
	"os"
	"strings"
	"sync"

	"github.com/mark3labs/mcp-go/mcp"
	"github.com/tidwall/gjson"
	"golang.org/x/net/http/httpguts"
)

// ParseHeader splits "Name: value" and replaces each ${VAR} in the value from
// the environment. A variable that is unset or empty is an error. No error
// quotes the value, which may be a secret.
func ParseHeader(spec string) (name, value string, err error) {
	name, rest, ok := strings.Cut(spec, ":")
	if name = strings.TrimSpace(name); !ok || !httpguts.ValidHeaderFieldName(name) {
		return "", "", errors.New("a header has no valid name; write it as 'Name: value' or 'Name: ${VARIABLE}'")
	}
	for {
		text, after, found := strings.Cut(rest, "${")
		if value += text; !found {
			break
		}
		variable, after, closed := strings.Cut(after, "}")
		if !closed || variable == "" {
			return "", "", fmt.Errorf("header %s has a ${ that names no variable; write ${VARIABLE}", name)
		}
		// A secret read from a file often ends in a line break.
		v := strings.TrimSpace(os.Getenv(variable))
		if v == "" {
			return "", "", fmt.Errorf("header %s needs the environment variable %q, which is not set; set it where the client starts this command", name, variable)
		}
		value, rest = value+v, after
	}
	if value = strings.TrimSpace(value); !httpguts.ValidHeaderFieldValue(value) {
		return "", "", fmt.Errorf("header %s has a line break or control character in its value; remove it", name)
	}
	return http.CanonicalHeaderKey(name), value, nil
}

// maxMirrored bounds the bytes of tool definitions that a mirror remembers.
const maxMirrored = 4 << 20

// mirror derives the headers that repeat parts of a 2026-07-28 request.
type mirror struct {
	mu    sync.Mutex
	tools map[string]*mcp.Tool // those with x-mcp-header annotations
	size  int
}

// learn notes the annotations in a tools/list result.
func (m *mirror) learn(result gjson.Result) {
	m.mu.Lock()
	defer m.mu.Unlock()
	result.Get("tools").ForEach(func(_, t gjson.Result) bool {
		name, schema := t.Get("name").Str, t.Get("inputSchema").Raw
		if old := m.tools[name]; old != nil {
			m.size -= len(name) + len(old.RawInputSchema)
			delete(m.tools, name)
		}
		if !strings.Contains(schema, "x-mcp-header") || m.size+len(name)+len(schema) > maxMirrored {
			return true
		}
		tool := &mcp.Tool{RawInputSchema: json.RawMessage(schema)}
		if mcp.ValidateParamHeaderAnnotations(tool) == nil {
			m.tools[strings.Clone(name)] = tool
			m.size += len(name) + len(schema)
		}
		return true
	})
}

func (m *mirror) set(h http.Header, f *frame) {
	set := func(name string, v gjson.Result) {
		if v.Type == gjson.String {
			encoded, _ := mcp.EncodeHeaderValue(v.Str)
			h.Set(name, encoded)
		}
	}
	set(mcp.HeaderProtocolVersion, f.version)
	set(mcp.HeaderMethod, f.method)
	switch f.method.Str {
	case "resources/read":
		set(mcp.HeaderName, f.params.Get("uri"))
	case "tasks/get", "tasks/update", "tasks/cancel":
		set(mcp.HeaderName, f.params.Get("taskId"))
	case "prompts/get":
		set(mcp.HeaderName, f.params.Get("name"))
	case "tools/call":
		name := f.params.Get("name")
		set(mcp.HeaderName, name)
		m.mu.Lock()
		tool := m.tools[name.Str]
		m.mu.Unlock()
		if tool != nil {
			for k, v := range mcp.GenerateParamHeaders(tool, json.RawMessage(f.params.Raw)) {
				h.Set(k, v)
			}
		}
	}
}
