package wire

import (
	"cmp"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// Names in _meta that the host reads or writes.
const (
	MetaClearance = "quarantine/clearance"
	MetaLabel     = "quarantine/label"
	MetaNonce     = "quarantine/nonce"
	MetaTrust     = "io.modelcontextprotocol/trust-annotations"

	metaVersion      = "io.modelcontextprotocol/protocolVersion"
	metaCapabilities = "io.modelcontextprotocol/clientCapabilities"
	metaClientInfo   = "io.modelcontextprotocol/clientInfo"
)

// Request is a client's request.
type Request struct {
	Root, Params, Meta rawjson.Value
	Method             string
	ID                 string // as JSON
}

// ParseRequest reads a client's request or notification.
func ParseRequest(data []byte) (Request, error) {
	root, err := ParseFromClient(data)
	if err != nil {
		return Request{}, err
	}
	e := jsonrpc.Of(root)
	if e.Method.Type != jsonrpc.String {
		return Request{}, words.Of("its method is not a string")
	}
	params := root.Get("params")
	return Request{root, params, params.Get("_meta"), strings.Clone(e.Method.Str), strings.Clone(e.ID.Raw)}, nil
}

// ParseFromClient reads exactly one message. It refuses one that a server which
// ignores letter case would read differently from the gate.
func ParseFromClient(data []byte) (rawjson.Value, error) {
	root, err := rawjson.Parse(data)
	if err != nil {
		return root, err
	}
	for _, object := range []rawjson.Value{root, root.Get("params")} {
		for name := range object.Members() {
			for _, known := range []string{"id", "method", "params", "name", "arguments", "uri", "taskId"} {
				if s := string(name.Text()); s != known && strings.EqualFold(s, known) {
					return root, words.Of("it spells the key %s in another letter case", words.Name(known))
				}
			}
		}
	}
	return root, nil
}

// Modern reports whether r is of the stateless era, 2026-07-28 or later.
func (r Request) Modern() bool { return r.Meta.Get(metaVersion).Exists() }

// Declared returns what the client says it can answer: in initialize, or in any request of the stateless era.
func (r Request) Declared() Declared {
	capabilities, info := r.Meta.Get(metaCapabilities), r.Meta.Get(metaClientInfo)
	if r.Method == Initialize {
		capabilities, info = r.Params.Get("capabilities"), r.Params.Get("clientInfo")
	}
	has := func(in rawjson.Value, name string) bool { return in.Get(name).Kind() == rawjson.Object }
	modes := capabilities.Get("elicitation")
	return Declared{
		// Before there were modes, the capability alone meant forms.
		Form:     has(modes, "form") || has(capabilities, "elicitation") && !has(modes, "url"),
		URL:      has(modes, "url"),
		Sampling: has(capabilities, "sampling"),
		Roots:    has(capabilities, "roots"),
		Codex:    info.Get("name").Str() == "codex-mcp-client" || r.Meta.Get("x-codex-turn-metadata").Exists(),
	}
}

// MayBeScripted reports whether a request of Codex's may come from a script. Its model's own calls have the API's ids.
func (r Request) MayBeScripted() bool {
	id := r.Meta.Get("callId").Str()
	return id == "" || strings.HasPrefix(id, "exec-")
}

// Conversation returns the id that the client gives its conversation, if any. Codex's
// sub-agents each have a thread, and share a session with the agent that they report to.
func (r Request) Conversation() string {
	return cmp.Or(r.Meta.Get("vscode.conversationId").Str(), r.Meta.Get("sessionId").Str(),
		r.Meta.Get("threadId").Str())
}

// ToolUse returns the client's own id for this use of a tool, if any.
func (r Request) ToolUse() string {
	return cmp.Or(r.Meta.Get("claudecode/toolUseId").Str(),
		clearance.CodexUse(r.Meta.Get("sessionId").Str(), r.Meta.Get("callId").Str()))
}

// Tasks returns the id of each task that r polls, changes or listens to. One that is missing is empty.
func (r Request) Tasks() (ids []string) {
	if strings.HasPrefix(r.Method, "tasks/") && r.Method != ListTasks {
		return []string{r.Params.Get("taskId").Str()}
	}
	if r.Method != Listen {
		return nil
	}
	for _, wanted := range inAnyCase(r.Params, "notifications") {
		for _, list := range inAnyCase(wanted, "taskIds") {
			if list.Kind() != rawjson.Array && list.Kind() != rawjson.Null {
				ids = append(ids, list.Str())
			}
			for id := range list.Elements() {
				ids = append(ids, id.Str())
			}
		}
	}
	return ids
}

// inAnyCase returns each member that a server which ignores letter case would take for this one.
func inAnyCase(object rawjson.Value, member string) (values []rawjson.Value) {
	for name, value := range object.Members() {
		if strings.EqualFold(name.Str(), member) {
			values = append(values, value)
		}
	}
	return values
}

// With returns r with these members of its params replaced.
func (r Request) With(members ...rawjson.Member) (Request, error) {
	return ParseRequest(rawjson.With(r.Root, rawjson.Member{Name: "params", Value: rawjson.With(r.Params, members...)}))
}

// Raised reads the unsigned labels that servers put on a result or its blocks.
// Anyone can write one, so they only ever raise taint and privacy.
func Raised(result rawjson.Value) (untrusted, private bool) {
	look := func(meta rawjson.Value) {
		trust, ifc := meta.Get(MetaTrust), meta.Get("ifc")
		untrusted = untrusted || trust.Get("untrusted").True() || denies(ifc.Get("integrity"), "trusted")
		private = private || trust.Get("sensitive").True() || denies(ifc.Get("confidentiality"), "public")
	}
	look(result.Get("_meta"))
	look(result.Get("result").Get("_meta"))
	for _, member := range []string{"content", "contents"} {
		for block := range result.Get(member).Elements() {
			if meta := block.Get("_meta"); meta.Exists() {
				look(meta)
			}
		}
	}
	return untrusted, private
}

// denies reports whether v is given, and is neither word nor a list of readers that holds it.
func denies(v rawjson.Value, word string) bool {
	for s := range v.Strings() {
		if strings.EqualFold(s.Str(), word) {
			return v.Kind() == rawjson.Object
		}
	}
	return v.Exists()
}

// Housekeeping reports whether a client's request with this method is the protocol's own business,
// with no arguments that a model chose.
func Housekeeping(method string) bool {
	switch method {
	case Initialize, Discover, Listen, "ping", "logging/setLevel", Unsubscribe,
		ListTools, "prompts/list", "resources/list", "resources/templates/list", ListTasks:
		return true
	}
	return false
}

// Repeatable reports whether it is safe to send a request with this method twice.
func Repeatable(method string) bool {
	switch method {
	case ReadResource, GetPrompt, Complete, Subscribe, "tasks/get", "tasks/result":
		return true
	}
	return Housekeeping(method)
}
