package host

import (
	"bytes"
	"cmp"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// substitute replaces each handle in q's arguments, and gives p what they pass on.
func (h *Host) substitute(policy *clearance.Policy, q proposal, p *passage) (sent rawjson.Value, passed []clearance.Passed, err error) {
	if !q.calls() && q.method != wire.GetPrompt {
		return q.arguments, nil, nil
	}
	var edits []rawjson.Edit
	var s standing
	size := len(q.arguments.Raw())
	var visit func(parameter string, v rawjson.Value)
	visit = func(parameter string, v rawjson.Value) {
		for element := range v.Elements() {
			visit(parameter, element)
		}
		for _, member := range v.Members() {
			visit(parameter, member)
		}
		if err != nil || len(v.Raw()) > 512 || !framing.IsHandle(v.Text()) {
			return
		}
		if s.Name == "" {
			err = h.store.Update(func(tx *cache.Tx) (err error) { s, err = enter(tx, policy, q.caller); return err })
		}
		var handle held
		var c *content
		if err == nil {
			handle, err = h.hold(s.Name, framing.Handle(v.Text()))
		}
		if err == nil {
			c, err = h.loadWhole(handle.refs)
		}
		if err != nil {
			return
		}
		if size += len(c.text.Bytes()); size > maxMessage || len(edits) == wire.MaxParts {
			err = invalid("with its handles replaced, the call would be over the limit of 32 MiB; pass less at a time")
			return
		}
		edits = append(edits, rawjson.Edit{At: v, With: rawjson.AppendString(nil, c.text.Bytes())})
		passed = append(passed, clearance.Passed{Parameter: parameter, Private: handle.Private})
		p.Envelope.Parents = clearance.Union(p.Envelope.Parents, handle.Envelope.Call)
		p.Taint, p.Private = cmp.Or(p.Taint, clearance.Trusted).Worse(handle.Taint), clearance.Union(p.Private, handle.Private...)
	}
	for name, value := range q.arguments.Members() {
		visit(name.Str(), value)
	}
	if err != nil || edits == nil {
		return q.arguments, nil, err
	}
	p.arguments = rawjson.Splice(q.arguments, edits...)
	sent, err = rawjson.Parse(p.arguments)
	return sent, passed, err
}

// addressesIn appends each argument in v that is a web address. declared names the parameters that a format marks.
func addressesIn(found []string, v rawjson.Value, slot clearance.Slot, declared []string) []string {
	for element := range v.Elements() {
		found = addressesIn(found, element, slot, declared)
	}
	for name, member := range v.Members() {
		inner := clearance.AddressSlot
		if !slices.ContainsFunc(declared, func(d string) bool { return strings.EqualFold(d, name.Str()) }) { // some servers ignore case
			inner = clearance.SlotOf(name.Str())
		}
		found = addressesIn(addressesIn(found, name, clearance.AnySlot, nil), member, inner, declared)
	}
	text := v.Text()
	if start := bytes.TrimSpace(text); slot != clearance.ProseSlot && len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// Some servers read a string of JSON as the object or list that it spells.
		if inner, err := rawjson.Parse(start); err == nil {
			return addressesIn(found, inner, slot, declared)
		} else if jsontext.Value(start).IsValid(jsontext.AllowDuplicateNames(true), jsontext.AllowInvalidUTF8(true)) {
			return append(found, string(text)) // what they would make of it is not known
		}
	}
	if text != nil && clearance.IsAddress(text, slot) {
		found = append(found, string(text))
	}
	return found
}
