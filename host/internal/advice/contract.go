package advice

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/admit"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/wire"
)

// recorded returns a call's tool result.
func (a *Adviser) recorded(call string) (admit.Recorded, error) {
	_, r, err := a.Auditor.Records(call)
	if err != nil {
		return admit.Recorded{}, err
	}
	if r == nil || !holdsToolResult(*r) {
		return admit.Recorded{}, invalid.Errorf(`that call has no tool result; choose one from "quarantine log"`)
	}
	payload, err := a.State.Store.Payload(r.Result.Payload)
	if err != nil {
		return admit.Recorded{}, invalid.Errorf("the call cannot be used, because %v; call the tool again", err)
	}
	recorded := admit.Recorded{Record: *r, Payload: payload}
	if blocks := r.Result.Blocks; len(blocks) > 0 && blocks[0].Span.Length == len(payload.Bytes()) { // it is plain text
		return recorded, nil
	}
	recorded.Root, _ = rawjson.ParseLoose(payload.Bytes())
	for recorded.Root.Get("result").Exists() {
		recorded.Root = recorded.Root.Get("result")
	}
	return recorded, nil
}

func holdsToolResult(r clearance.Record) bool {
	ofTool := r.Method == wire.CallTool || r.Method == admit.Method || strings.HasPrefix(r.Method, "tasks/")
	return ofTool && (r.Result.Size > 0 || len(r.Result.Blocks) > 0)
}

// TestPolicy takes a recorded result through the policy as it is now.
func (a *Adviser) TestPolicy(ctx context.Context, t admit.Trial) (admit.TrialResult, error) {
	policy, problem := a.State.Policy.Check()
	if problem != nil {
		return admit.TrialResult{}, invalid.Because(problem)
	}
	r, err := a.recorded(t.Call)
	if err != nil {
		return admit.TrialResult{}, err
	}
	return a.Pipeline.Try(ctx, policy, t, r)
}

// SuggestContract drafts a contract, as TOML, from a recorded result.
func (a *Adviser) SuggestContract(call string) (string, error) {
	r, err := a.recorded(call)
	if err != nil {
		return "", err
	}
	if r.Tool == "" {
		return "", invalid.Errorf(`a contract belongs to a tool, and this call names none; ` +
			`admit it with a source like "server/tool"`)
	}
	result, text, input := r.Root, r.Payload.Bytes(), ""
	for block := range result.Get("content").Elements() {
		if text = block.Get("text").Text(); text != nil {
			break
		}
	}
	sample, err := rawjson.Parse(text)
	structured := result.Get("structuredContent")
	if structured.Exists() && (err != nil || result.Get("content").Len() != 1) {
		sample, input = structured, "input = \"structured\"\n"
	} else if err != nil {
		return "", invalid.Errorf("the result is not JSON, so there is nothing to draft from; " +
			"a regex or csv step can turn it into JSON")
	}
	draft := suggestClear(sample)
	if len(draft.types) == 0 {
		return "", invalid.Errorf("the result holds no number, boolean, date, UUID or repeated word to clear; " +
			"write a contract with an enum by hand")
	}
	table := "servers." + r.Server + ".tools." + r.Tool
	if name := r.Server + r.Tool; clearance.SafeName(name) != name || strings.Contains(name, ".") {
		table = fmt.Sprintf("servers.%q.tools.%s", r.Server, rawjson.AppendString(nil, r.Tool))
	}
	out := "# Drafted from " + call + ". The server chose these keys and words, and the agent will see them.\n" +
		"# Keep only the lines that you need. Read each enum, and add the values that this sample lacks.\n" +
		"[" + table + "]\n" + input +
		`pipeline = [{ guest = "jq", args = { query = "." } }]` + "\n\n[" + table + ".clear]\n"
	for _, path := range slices.Sorted(maps.Keys(draft.types)) {
		out += strconv.Quote(path) + " = " + draft.types[path] + "\n"
	}
	for _, path := range draft.tallies {
		out += "# Left out, as a tally of many counts: " + path + "\n"
	}
	return out, nil
}
