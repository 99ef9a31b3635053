package transcript

import "errors"

// claudeState follows the tree of a Claude Code transcript.
//
// Parallel calls are written as branches, though the model sees all their
// results. So a model's turn and the results of its calls share one thread.
type claudeState struct {
	lines         recent[*thread] // by uuid
	turns         recent[*thread] // by message id
	calls         recent[*thread] // by tool use id
	file          thread          // the worst of every line so far
	started       bool            // the main conversation is in this file
	subagentSpoke bool            // a sub-agent has spoken since the main model did
	current       *step
}

func (c *claudeState) opened(id []byte) { c.calls.put(id, c.current.thread) }

func (c *claudeState) answered(id []byte) bool {
	turn, ok := c.calls.get(id)
	if ok {
		c.current.thread = turn
	}
	return ok
}

func isClaudeLine(v value) bool {
	for member := range v.children() {
		switch string(member.key()) {
		case "parentUuid", "uuid", "sessionId", "session_id", "leafUuid", "messageId", "agentId":
			return true
		}
	}
	return false
}

// isBookkeeping reports whether a line is Claude Code's own. New releases add
// types, so one that is not known passes if it has no member that holds a step.
func isBookkeeping(v value) bool {
	switch string(v.get("type").text()) {
	case "system", "attachment", "progress", "summary", "queue-operation", "result":
		return !v.get("message").get("content").exists()
	case "":
		return false
	}
	for member := range v.children() {
		switch string(member.key()) {
		case "message", "content", "text", "output", "result", "payload", "call_id", "tool_use_id", "tool_call_id":
			return false
		}
	}
	return true
}

func (c *checker) readClaudeLine(v value) error {
	state := &c.claude
	s := c.begin(v, new(thread))
	s.file = &state.file
	state.current = s
	kind := v.get("type")
	message := v.get("message")
	if kind.is("api-request-blob") {
		// A second copy of a message, outside the tree: no step, and not cleared for the filtered copy.
		s.taint, s.file = unknown, nil
		return nil
	}
	isMessage := kind.is("user") || kind.is("assistant")
	if !isMessage && !isBookkeeping(v) {
		return errShape
	}
	if kind.is("summary") { // of a conversation that may be in another file
		s.file = nil
		if s.parent, _ = state.lines.get(v.get("leafUuid").text()); s.parent == nil {
			s.taint = unknown
		}
		return nil
	}
	state.link(s, v)
	switch {
	case isMessage:
		if !message.get("role").exists() {
			return errors.New(`the line's "message" has no role`)
		}
		if id := message.get("id").text(); len(id) > 0 {
			if turn, ok := state.turns.get(id); ok {
				s.thread = turn
			} else {
				state.turns.put(id, s.thread)
			}
		}
		if err := c.readMessage(s, message, state); err != nil {
			return err
		}
		sidechain := v.get("isSidechain").kind() == 't'
		if !sidechain && state.subagentSpoke && s.kind == "tool" {
			s.parent = &state.file // it may be the sub-agent's report
		}
		state.started = state.started || !sidechain
		state.subagentSpoke = sidechain || state.subagentSpoke && s.kind != "assistant"
	case v.get("attachment").get("type").is("mcp_resource"), v.get("data").get("message").exists():
		s.taint = unknown // a server's text outside a result slot, or a sub-agent's steps
	case s.parent != nil && s.parent != &state.file:
		s.thread = s.parent // it may stand between a turn's results
	}
	if s.kind == "" && s.problem != "" {
		s.kind = "system"
	}
	if id := v.get("uuid").text(); len(id) > 0 {
		state.lines.put(id, s.thread)
	}
	return nil
}

// link finds what a line follows.
func (c *claudeState) link(s *step, v value) {
	parent := v.get("parentUuid")
	summary := v.get("isCompactSummary").kind() == 't' || v.get("subtype").is("compact_boundary")
	switch {
	case summary, parent.isNull() && v.get("isSidechain").kind() == 't':
		// A summary or a sub-agent's task is written by a model that may have seen
		// anything so far, or a conversation that is not in this file.
		s.parent = &c.file
		if !c.started {
			s.taint = unknown
		}
		if logical := v.get("logicalParentUuid"); !logical.isNull() {
			if _, ok := c.lines.get(logical.text()); !ok {
				s.taint = unknown
			}
		}
	case !parent.isNull():
		if s.parent, _ = c.lines.get(parent.text()); s.parent == nil {
			s.problem = MissingSource
		}
	case !parent.exists(), v.get("type").is("assistant"), !v.get("logicalParentUuid").isNull():
		s.parent = &c.file
	}
}
