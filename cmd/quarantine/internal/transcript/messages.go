package transcript

import (
	"bytes"
	"errors"
	"fmt"
)

// A thread is a run of steps that share what they have seen.
type thread struct {
	taint    level
	dangling bool // for an export's context: one of its sources is not in the log
}

// A step is a Step that waits for the resolver.
type step struct {
	line    int
	kind    string // "" for a line that is only kept or dropped
	taint   level  // of its own results
	sources []string
	problem Problem
	export  bool

	thread *thread // which it reads and taints
	parent *thread // which it also reads
	file   *thread // which it also taints
}

// A conversation is a linear run of messages.
type conversation struct {
	thread
	open recent[int] // how many calls with each id have no result yet
}

// calls pairs tool results with the calls that asked for them.
type calls interface {
	opened(id []byte)
	answered(id []byte) bool
}

func (c *conversation) opened(id []byte) {
	n, _ := c.open.get(id)
	c.open.put(id, n+1)
}

func (c *conversation) answered(id []byte) bool {
	n, _ := c.open.get(id)
	if n > 1 {
		c.open.put(id, n-1)
	} else {
		c.open.delete(id)
	}
	return n > 0
}

var errShape = errors.New("this is not a message, conversation or export line of a known format")

// begin adds a step for v. The pointer is good until the next one is added.
func (c *checker) begin(v value, t *thread) *step {
	start := v.t.nodes[v.i].start
	c.line += lines(v.t.raw[c.lineAt:start])
	c.lineAt = start
	c.steps = append(c.steps, step{line: c.line, thread: t})
	c.matcher.step = len(c.steps) - 1
	return &c.steps[len(c.steps)-1]
}

// interpret finds the steps of the record in c.tree.
func (c *checker) interpret(r *record, conv *conversation) error {
	v := c.tree.root()
	role := v.get("role").exists()
	typed := v.get("type").exists()
	messages := v.get("messages")
	switch {
	case v.kind() == '[':
		return c.readConversation(r, value{}, v)
	case messages.exists() && !role:
		return c.readConversation(r, v, messages)
	case messages.exists():
		return errShape
	case typed && !role && isClaudeLine(v):
		return c.readClaudeLine(v)
	case role || typed:
		return c.readMessage(c.begin(v, &conv.thread), v, conv)
	case v.get("input").exists():
		return c.readConversation(r, v, v.get("input"))
	case v.get("text").exists() && (v.get("sources").exists() || v.get("taint").exists()):
		return c.readExportLine(v)
	}
	return errShape
}

func (c *checker) readConversation(r *record, outer, messages value) error {
	if messages.kind() != '[' {
		return errors.New("the conversation's messages are not an array")
	}
	conv := new(conversation)
	for member := range outer.children() {
		switch key := string(member.key()); key {
		case "input", "output", "choices", "response", "completion", "chosen", "rejected",
			"preferred_output", "non_preferred_output":
			if member != messages && !member.isNull() {
				return fmt.Errorf("the conversation goes on in %q; move those steps into its messages", key)
			}
		case "previous_response_id", "conversation":
			if !member.isNull() {
				conv.taint = unknown // its beginning is on the provider's side
			}
		}
	}
	for m := range messages.children() {
		if err := c.readMessage(c.begin(m, &conv.thread), m, conv); err != nil {
			return err
		}
		r.ends = append(r.ends, m.t.nodes[m.i].end)
	}
	return nil
}

func (c *checker) readMessage(s *step, m value, pairs calls) error {
	role, content := m.get("role"), m.get("content")
	if t := m.get("type"); !role.exists() || t.exists() && bytes.Contains(t.text(), []byte("_call")) {
		return c.readItem(s, m, pairs)
	}
	switch string(role.text()) {
	case "system", "developer":
		s.kind = "system"
	case "user":
		s.kind = "user"
	case "assistant":
		s.kind = "assistant"
	case "tool", "function":
		s.kind = "tool"
	default:
		return errors.New("the message's role is not system, developer, user, assistant, tool or function")
	}
	toolCalls, legacy, id := m.get("tool_calls"), m.get("function_call"), m.get("tool_call_id")
	switch {
	case !content.exists() && (s.kind != "assistant" ||
		toolCalls.isNull() && legacy.isNull() && !m.get("refusal").exists() && !m.get("audio").exists()):
		return errors.New(`the message has no "content"`)
	case role.is("function"):
		c.readResult(s, pairs, m.get("name"), content)
		return nil
	case s.kind == "tool", s.kind == "user" && len(id.text()) > 0:
		c.readResult(s, pairs, id, content)
		return nil
	case !toolCalls.isNull() && toolCalls.kind() != '[':
		return errors.New(`the message's "tool_calls" is not an array`)
	}
	for call := range toolCalls.children() {
		pairs.opened(idOf(call.get("id")))
	}
	if !legacy.isNull() {
		pairs.opened(idOf(legacy.get("name")))
	}
	if !m.get("annotations").isEmpty() {
		s.taint = unknown // citations from a search that the provider ran
	}
	for member := range m.children() { // some runtimes keep results inside the model's own turn
		nested := member.kind() == '[' || member.kind() == '{'
		holds := s.kind == "assistant" && member != toolCalls && nested && len(member.raw()) > len("[]")
		if holds && (bytes.HasPrefix(member.key(), []byte("tool")) || string(member.key()) == "parts") {
			s.taint = unknown
		}
	}
	switch content.kind() {
	case '"', 'n':
		return nil
	case '[':
		return c.readBlocks(s, content, pairs)
	}
	return errors.New(`the message's "content" is neither text nor an array of blocks`)
}

func idOf(v value) []byte {
	if v.kind() == '"' || v.isNull() {
		return v.text()
	}
	return v.raw()
}

func (c *checker) readBlocks(s *step, content value, pairs calls) error {
	byModel := s.kind == "assistant"
	for block := range content.children() {
		switch t := block.get("type").text(); string(t) {
		case "text", "input_text", "output_text", "refusal", "thinking", "redacted_thinking",
			"image", "image_url", "input_image", "input_audio", "file", "input_file", "document", "container_upload":
		case "tool_use", "server_tool_use", "mcp_tool_use":
			pairs.opened(idOf(block.get("id")))
		case "search_result", "compaction":
			s.taint = unknown
		default:
			if !bytes.HasSuffix(t, []byte("tool_result")) {
				return errors.New("a content block is of a type that is not known")
			}
			// The provider records its own tools' results in the model's turn. Of those,
			// only an MCP server's can have passed the host.
			if byModel && string(t) != "mcp_tool_result" {
				s.taint = unknown
			}
			c.readResult(s, pairs, block.get("tool_use_id"), block.get("content"))
		}
	}
	return nil
}

// readItem reads an item of the Responses API that is not a message.
func (c *checker) readItem(s *step, item value, pairs calls) error {
	s.kind = "assistant"
	switch string(item.get("type").text()) {
	case "reasoning", "mcp_approval_request":
	case "mcp_approval_response":
		s.kind = "user"
	case "function_call", "custom_tool_call", "computer_call", "local_shell_call", "shell_call", "apply_patch_call":
		pairs.opened(idOf(item.get("call_id")))
	case "function_call_output", "custom_tool_call_output", "computer_call_output",
		"local_shell_call_output", "shell_call_output", "apply_patch_call_output":
		c.readResult(s, pairs, item.get("call_id"), item.get("output"))
	case "mcp_call":
		s.kind = "tool"
		c.matcher.slot(s, item.get("output"))
		if !item.get("error").isNull() {
			c.matcher.slot(s, item.get("error"))
		}
	case "web_search_call", "file_search_call", "code_interpreter_call", "image_generation_call",
		"mcp_list_tools", "item_reference", "compaction":
		s.kind = "tool"
		s.taint = unknown // what the model saw is not in the file
	default:
		return errShape
	}
	return nil
}

func (c *checker) readResult(s *step, pairs calls, id, content value) {
	s.kind = "tool"
	if !pairs.answered(idOf(id)) {
		s.problem = NoMatchingCall
	}
	c.matcher.slot(s, content)
}

// recent is a map that keeps at least its last generation of entries, so that
// memory stays flat. Whatever it forgets reads as missing, which is never clean.
type recent[V any] struct{ current, previous map[string]V }

const generation = 1 << 13

func (r *recent[V]) get(key []byte) (V, bool) {
	v, ok := r.current[string(key)]
	if !ok {
		v, ok = r.previous[string(key)]
	}
	return v, ok
}

func (r *recent[V]) put(key []byte, v V) {
	if len(r.current) >= generation {
		r.current, r.previous = r.previous, r.current
		clear(r.current)
	}
	if r.current == nil {
		r.current = map[string]V{}
	}
	r.current[string(key)] = v
}

func (r *recent[V]) delete(key []byte) {
	delete(r.current, string(key))
	delete(r.previous, string(key))
}
