package host

import (
	"context"
	"fmt"
	"maps"
	"os"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
)

// CheckPolicy reads a policy file and loads its custom guests. It returns
// warnings about what is valid but probably not what its author meant.
func (h *Host) CheckPolicy(_ context.Context, path string) (warnings []string, err error) {
	if _, err := os.Stat(path); err != nil && path != h.options.Policy {
		return nil, invalidError{err}
	}
	policy, err := ReadPolicy(path)
	if err != nil {
		return nil, invalidError{err}
	}
	set, err := newGuestSet(Options{Home: h.options.Home, Policy: path}, func(clearance.Text) error { return nil })
	if err != nil {
		return nil, err
	}
	defer set.close()
	for _, name := range slices.Sorted(maps.Keys(policy.Guests)) {
		g, err := set.named(policy, name)
		if err == nil {
			_, err = g.module()
		}
		if err != nil {
			return nil, invalidError{err}
		}
	}
	listed, err := h.listed()
	warnings = miscased(policy, listed)
	for _, name := range slices.Sorted(maps.Keys(policy.Servers)) {
		server := policy.Servers[name]
		if opening := server.Opening(nil); server.Trust == clearance.TrustAll && opening != "" && len(server.Keys) == 0 {
			warnings = append(warnings, fmt.Sprintf(`servers.%s is trusted, but its path is open because %s. A hop could drop a label, so its results are unknown and withheld. `+
				`If nothing between it and this host changes or repeats a message, set hops = ["forwarding"]; otherwise run a host beside it and give its key under keys`, name, opening))
		}
		named := clearance.Union(nil, slices.Concat(server.ReadOnly, server.Allow, slices.Sorted(maps.Keys(server.Tools)))...)
		named = slices.DeleteFunc(named, func(tool string) bool {
			return tool == "*" || slices.Contains(listed[name], string(clearance.Tools.Entry(tool)))
		})
		if len(named) > 0 && listed[name] == nil {
			warnings = append(warnings, fmt.Sprintf("servers.%s: no server of that name has listed its tools yet, so these were not checked: %s", name, strings.Join(named, ", ")))
			continue
		}
		for _, tool := range named {
			warnings = append(warnings, fmt.Sprintf(`servers.%s: the tool %q matches nothing that the server has listed; see "quarantine tools"`, name, tool))
		}
	}
	return warnings, err
}

// listed returns the entries that each server has listed.
func (h *Host) listed() (map[string][]string, error) {
	listed := map[string][]string{}
	return listed, pinSets.Each(h.store, func(_ string, pins clearance.Pins) error {
		for _, entry := range slices.AppendSeq(slices.Collect(maps.Keys(pins.Pinned)), maps.Keys(pins.Pending)) {
			listed[pins.Server] = append(listed[pins.Server], string(entry))
		}
		return nil
	})
}

// miscased names each table that misses its server by letter case alone, and so protects nothing.
func miscased(p *clearance.Policy, listed map[string][]string) (slips []string) {
	for _, seen := range slices.Sorted(maps.Keys(listed)) {
		_, covered := p.Servers[seen]
		for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
			if !covered && strings.EqualFold(name, seen) {
				slips = append(slips, fmt.Sprintf("servers.%s does not apply to the server %s, since letter case counts; spell them alike", name, seen))
			}
		}
	}
	return slips
}

// rehearsal sets up a recorded result to go through today's policy again. Nothing of it is stored.
func (h *Host) rehearsal(ctx context.Context, call string, posture clearance.Posture, watch func(*content, []byte)) (*admission, rawjson.Value, clearance.Text, error) {
	fail := func(err error) (*admission, rawjson.Value, clearance.Text, error) {
		return nil, rawjson.Value{}, clearance.Text{}, err
	}
	policy, problem := h.policies.current()
	if problem != nil {
		return fail(invalidError{problem})
	}
	_, r, err := h.records(call)
	if err != nil {
		return fail(err)
	}
	if r == nil || r.Result.Size == 0 && len(r.Result.Blocks) == 0 || r.Method != wire.CallTool && r.Method != "admit" && !strings.HasPrefix(r.Method, "tasks/") {
		return fail(invalid(`that call has no tool result; choose one from "quarantine log"`))
	}
	payload, err := h.store.Payload(r.Result.Payload)
	if err != nil {
		return fail(invalid("the call cannot be used, because %v; call the tool again", err))
	}
	if posture == "" {
		posture = r.Result.Posture
	}
	a := &admission{host: h, ctx: ctx, policy: policy, pageBytes: policy.PageBytes, watch: watch, standing: standing{Context: clearance.Context{Name: r.Context}, posture: posture}}
	a.result = clearance.Result{Payload: payload.Digest(), Origin: r.Result.Origin, Taint: r.Result.Taint, Verdict: clearance.Quarantined}
	a.identify(r.Envelope)
	var result rawjson.Value
	if blocks := r.Result.Blocks; len(blocks) == 0 || blocks[0].Span.Length != len(payload.Bytes()) { // it was not plain text
		result, _ = rawjson.Parse(payload.Bytes())
		for result.Get("result").Exists() {
			result = result.Get("result")
		}
	}
	return a, result, payload, nil
}

// Trial asks what today's policy would make of a recorded result.
type Trial struct {
	Call    string
	Posture clearance.Posture // empty means the one that it was judged under
	Case    int               // which of the tool's cases, from 1; the log does not keep arguments
}

// TrialStep is one guest's run in a trial. Output and Stderr are untrusted.
type TrialStep struct {
	clearance.Step
	Block          int
	Output, Stderr []byte
}

// TrialResult is each step of a trial, and what the model would get. Its handles do not work.
type TrialResult struct {
	Steps []TrialStep
	Admitted
}

// TestPolicy takes a recorded result through the policy as it is now.
func (h *Host) TestPolicy(ctx context.Context, t Trial) (out TrialResult, err error) {
	a, result, payload, err := h.rehearsal(ctx, t.Call, t.Posture, func(c *content, stderr []byte) {
		out.Steps = append(out.Steps, TrialStep{c.steps[len(c.steps)-1], c.part.Index, c.text.Bytes(), stderr})
	})
	if err != nil {
		return out, err
	}
	if cases := len(a.policy.Servers[a.envelope.Server].Tools[a.envelope.Tool].Cases); t.Case < 0 || t.Case > cases {
		return out, invalid("there is no case %d; the policy gives that tool %d, counted from 1", t.Case, cases)
	}
	contract, o := a.shaping(Call{Lineage: Lineage{Case: t.Case}})
	d := wire.Own(false, &wire.Part{Piped: true})
	cs := []*content{a.found(d.Parts[0], clearance.Whole(payload), payload)}
	if result.Exists() {
		if d, err = wire.Result(wire.CallTool, result, o); err != nil {
			return out, invalid("the call's result cannot be used, because %v", err)
		}
		cs = a.contents(d, false)
	}
	a.process(cs, contract)
	if a.err != nil {
		return TrialResult{}, a.err
	}
	for _, b := range a.result.Blocks {
		if n := len(b.Steps); n > 0 && b.Steps[n-1].Guest == clearance.Normalizer {
			out.Steps = append(out.Steps, TrialStep{Step: b.Steps[n-1], Block: b.Index})
		}
	}
	out.Admitted = Admitted{t.Call, a.result.Verdict, a.result.Taint, a.Name, d.Append(nil)}
	return out, nil
}

// SuggestContract drafts a contract, as TOML, from a recorded result.
func (h *Host) SuggestContract(ctx context.Context, call string) (string, error) {
	a, result, payload, err := h.rehearsal(ctx, call, "", nil)
	if err != nil {
		return "", err
	}
	if a.envelope.Tool == "" {
		return "", invalid(`a contract belongs to a tool, and this call names none; admit it with a source like "server/tool"`)
	}
	text, input := payload.Bytes(), ""
	for block := range result.Get("content").Elements() {
		if text = block.Get("text").Text(); text != nil {
			break
		}
	}
	sample, err := rawjson.Parse(text)
	if structured := result.Get("structuredContent"); structured.Exists() && (err != nil || result.Get("content").Len() != 1) {
		sample, input = structured, "input = \"structured\"\n"
	} else if err != nil {
		return "", invalid("the result is not JSON, so there is nothing to draft from; a regex or csv step can turn it into JSON")
	}
	draft := clearance.SuggestClear(sample)
	if len(draft) == 0 {
		return "", invalid("the result holds no number, boolean, date or UUID to clear; write a contract with an enum by hand")
	}
	table := "servers." + a.envelope.Server + ".tools." + a.envelope.Tool
	if name := a.envelope.Server + a.envelope.Tool; clearance.SafeName(name) != name || strings.Contains(name, ".") {
		table = fmt.Sprintf("servers.%q.tools.%s", a.envelope.Server, rawjson.AppendString(nil, a.envelope.Tool))
	}
	out := "# Drafted from " + call + ". The server chose these keys, and the agent will see them:\n" +
		"# keep only the lines that you need, and add an enum for each field with a few known values.\n" +
		"[" + table + "]\n" + input + "pipeline = [{ guest = \"jq\", args = { query = \".\" } }]\n\n[" + table + ".clear]\n"
	for _, path := range slices.Sorted(maps.Keys(draft)) {
		out += strconv.Quote(path) + " = " + draft[path] + "\n"
	}
	return out, nil
}
