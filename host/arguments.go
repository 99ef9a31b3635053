package host

import (
	"bytes"
	"cmp"
	"slices"
	"strings"
	"unicode/utf8"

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
	var places []handlePlace
	for name, value := range q.arguments.Members() {
		places = handlesIn(places, name.Str(), value)
	}
	if places == nil {
		return q.arguments, nil, nil
	}
	var s standing
	if err := h.store.Update(func(tx *cache.Tx) (err error) { s, err = enter(tx, policy, q.caller); return err }); err != nil {
		return q.arguments, nil, err
	}
	var edits []rawjson.Edit
	reader, size := h.handlesOf(s.Name), len(q.arguments.Raw())
	for _, place := range places {
		handle, err := reader.hold(framing.Handle(place.value.Text()))
		if err != nil {
			return q.arguments, nil, err
		}
		c, err := handle.loadWhole()
		if err != nil {
			return q.arguments, nil, err
		}
		size += len(c.text.Bytes())
		switch {
		case size > maxMessage || len(edits) == wire.MaxParts:
			return q.arguments, nil, invalid("with its handles replaced, the call would be over the limit of 32 MiB; pass less at a time")
		case !utf8.Valid(c.text.Bytes()):
			return q.arguments, nil, invalid("a handle's data is not UTF-8, so no argument can hold it unchanged; convert it with a guest first")
		}
		edits = append(edits, rawjson.Edit{At: place.value, With: rawjson.AppendString(nil, c.text.Bytes())})
		passed = append(passed, clearance.Passed{Parameter: place.parameter, Private: handle.Private})
		p.Envelope.Parents = clearance.Union(p.Envelope.Parents, handle.Envelope.Call)
		p.Taint, p.Private = cmp.Or(p.Taint, clearance.Trusted).Worse(handle.Taint), clearance.Union(p.Private, handle.Private...)
	}
	p.arguments = rawjson.Splice(q.arguments, edits...)
	sent, err = rawjson.Parse(p.arguments)
	return sent, passed, err
}

// A handlePlace is a string that is exactly a handle, at some depth of a parameter.
type handlePlace struct {
	parameter string
	value     rawjson.Value
}

func handlesIn(found []handlePlace, parameter string, v rawjson.Value) []handlePlace {
	for element := range v.Elements() {
		found = handlesIn(found, parameter, element)
	}
	for _, member := range v.Members() {
		found = handlesIn(found, parameter, member)
	}
	if len(v.Raw()) <= 512 && framing.IsHandle(v.Text()) {
		found = append(found, handlePlace{parameter, v})
	}
	return found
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
