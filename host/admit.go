package host

import (
	"cmp"
	"context"
	"strings"
	"unicode/utf8"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
)

// AdmitRequest is the output of a tool that did not come through the relay.
type AdmitRequest struct {
	Caller
	// Source is "server" or "server/tool". The policy for that name applies.
	Source string
	// Content is text, or with IsResult an MCP tool result as JSON.
	Content  []byte
	IsResult bool
	// Call is what Gate returned for the call, if it was asked. The result then inherits from the handles in it.
	Call string
}

// Admitted is what a model may be given.
type Admitted struct {
	Call    string            `json:"call"`
	Verdict clearance.Verdict `json:"verdict"`
	Taint   clearance.Taint   `json:"taint"`
	Context string            `json:"context"`
	Result  jsontext.Value    `json:"result"` // an MCP tool result
}

// Text returns the text of the result, with a line break between its blocks.
func (a Admitted) Text() string {
	result, _ := rawjson.Parse(a.Result)
	var blocks []string
	for block := range result.Get("content").Elements() {
		if text := cmp.Or(block.Get("text"), block.Get("resource").Get("text")); text.Exists() {
			blocks = append(blocks, text.Str())
		}
	}
	return strings.Join(blocks, "\n")
}

// IsError reports whether the result says that its tool, or a guest, failed.
func (a Admitted) IsError() bool {
	result, _ := rawjson.Parse(a.Result)
	return result.Get("isError").True()
}

// Admit takes a tool's output through the pipeline for one context.
func (h *Host) Admit(ctx context.Context, r AdmitRequest) (Admitted, error) {
	server, tool, _ := strings.Cut(cmp.Or(r.Source, "input"), "/")
	if err := checkContent(r.Content); err != nil {
		return Admitted{}, err
	} else if server == "" || len(tool) > maxToolName {
		return Admitted{}, invalid(`write the source as "server" or "server/tool"`)
	}
	a, err := h.admit(ctx, r.Caller, clearance.Envelope{Server: clearance.ServerName(server), Method: "admit", Tool: tool})
	if err != nil {
		return Admitted{}, err
	}
	var call Call
	if r.Call != "" {
		if call.Lineage, err = a.claim(r.Call); err != nil {
			return Admitted{}, err
		}
	}
	var result rawjson.Value
	if r.IsResult {
		if result, err = rawjson.Parse(r.Content); err != nil {
			return Admitted{}, invalid("cannot read the result, because %v", err)
		}
	}
	a.assess(call, result, nil)
	contract, o := a.shaping(call)
	if !r.IsResult {
		d, c := a.takeText(r.Content)
		a.process([]*content{c}, contract)
		return a.finish(d)
	}
	d, err := wire.Result(wire.CallTool, result, o)
	if err != nil || !d.ToolResult || !result.Get("content").Exists() && !result.Get("structuredContent").Exists() {
		return Admitted{}, invalid(`that is not an MCP tool result, such as {"content":[{"type":"text","text":"…"}]}, with at most %d blocks; send other JSON as text`, wire.MaxParts)
	}
	a.take(r.Content)
	a.process(a.contents(d, false), contract)
	return a.finish(d)
}

func checkContent(content []byte) error {
	if len(content) > maxMessage {
		return invalid("the content is over the limit of 32 MiB; admit it in parts")
	}
	if !utf8.Valid(content) {
		return invalid("the content is not valid UTF-8; convert it first")
	}
	return nil
}

// claim takes up the lineage that Gate left for a call.
func (a *admission) claim(call string) (Lineage, error) {
	key := lineageKey(a.Name, a.envelope, followCall+call)
	lineage, found, err := lineages.Load(a.host.store, key)
	if err != nil {
		return lineage, err
	} else if !found || !lineage.openTo(OperationOf(a.ctx).Key) {
		return lineage, invalid("the gate allowed no such call to this server for this context in the last hour, or its result is already in")
	}
	a.identify(lineage.Envelope)
	a.also = append(a.also, func(tx *cache.Tx) error {
		lineage.spend(tx, key, OperationOf(a.ctx).Key)
		return nil
	})
	return lineage, nil
}

// takeText stores plain text as the payload, and returns it as the only block of a result.
func (a *admission) takeText(text []byte) (*wire.Draft, *content) {
	part, payload := &wire.Part{Piped: true}, a.take(text)
	return wire.Own(false, part), a.found(part, clearance.Whole(payload), payload)
}

func (a *admission) finish(d *wire.Draft) (Admitted, error) {
	if err := a.commit(d); err != nil {
		return Admitted{}, err
	}
	return Admitted{a.envelope.Call, a.result.Verdict, a.result.Taint, a.Name, d.Append(make([]byte, 0, d.Size()), a.meta()...)}, nil
}
