package host

import (
	"bytes"
	"cmp"
	"unicode/utf8"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

// A handlePlace is a string that may hold handles, at some depth of a parameter.
type handlePlace struct {
	parameter string
	value     rawjson.Value
	isKey     bool
}

func handlePlaces(arguments rawjson.Value) (places []handlePlace) {
	var visit func(parameter string, v rawjson.Value, isKey bool)
	visit = func(parameter string, v rawjson.Value, isKey bool) {
		for element := range v.Elements() {
			visit(parameter, element, false)
		}
		for key, member := range v.Members() {
			visit(parameter, key, true)
			visit(parameter, member, false)
		}
		if v.Kind() == rawjson.String && mayHoldHandle(v) {
			places = append(places, handlePlace{parameter, v, isKey})
		}
	}
	for name, value := range arguments.Members() {
		visit(name.Str(), name, true)
		visit(name.Str(), value, false)
	}
	return places
}

// mayHoldHandle decodes a string only if an escape could spell part of a handle.
func mayHoldHandle(v rawjson.Value) bool {
	text := v.Raw()
	if bytes.Contains(text, []byte(`\u`)) {
		text = v.Text()
	}
	for range framing.FindHandles(text) {
		return true
	}
	return false
}

// A handleUse is a handle at an offset in a string.
type handleUse struct {
	at     int
	handle framing.Handle
}

// uses returns the handles in a place's text. Inside a longer text, a word that only
// looks like a handle is left alone, since a file or a page may well hold one.
func (r *handleReader) uses(place handlePlace) (uses []handleUse, err error) {
	text := place.value.Text()
	for at, handle := range framing.FindHandles(text) {
		issued, err := r.loadGroup(handle.Group())
		if err != nil {
			return nil, err
		}
		if issued || !place.isKey && framing.IsHandle(text) {
			uses = append(uses, handleUse{at, handle})
		}
	}
	return uses, nil
}

// A substitution replaces the handles in one call's arguments.
type substitution struct {
	reader  *handleReader
	size    int // of the arguments so far
	passed  []clearance.Passed
	lineage *Lineage // takes what the handles pass on
}

// substitute replaces each handle in q's arguments, and gives p what they pass on.
func (h *Host) substitute(policy *clearance.Policy, q proposal, p *passage) (rawjson.Value, []clearance.Passed, error) {
	places := handlePlaces(q.arguments)
	if places == nil {
		return q.arguments, nil, nil
	}
	var context standing
	err := h.store.Update(func(tx *cache.Tx) (err error) {
		context, err = enter(tx, policy, q.caller)
		return err
	})
	if err != nil {
		return q.arguments, nil, err
	}
	s := substitution{reader: h.handlesOf(context.Name), size: len(q.arguments.Raw()), lineage: &p.Lineage}
	var edits []rawjson.Edit
	for _, place := range places {
		text, changed, err := s.expand(place)
		if err != nil {
			return q.arguments, nil, err
		}
		if changed {
			edits = append(edits, rawjson.Edit{At: place.value, With: rawjson.AppendString(nil, text)})
		}
	}
	if edits == nil {
		return q.arguments, nil, nil
	}
	if !q.calls() && q.method != wire.GetPrompt {
		return q.arguments, nil, invalid("a handle can stand only in the arguments of a tool or a prompt")
	}
	p.arguments = rawjson.Splice(q.arguments, edits...)
	sent, err := rawjson.Parse(p.arguments)
	return sent, s.passed, err
}

// expand returns a place's text with its handles replaced. What a handle holds is not searched again.
func (s *substitution) expand(place handlePlace) (expanded []byte, changed bool, err error) {
	uses, err := s.reader.uses(place)
	if err != nil || uses == nil {
		return nil, false, err
	}
	if place.isKey {
		return nil, false, invalid("a handle cannot stand in an object's key; put it in a value")
	}
	text, done := place.value.Text(), 0
	for _, use := range uses {
		content, err := s.load(place.parameter, use.handle)
		if err != nil {
			return nil, false, err
		}
		expanded = append(expanded, text[done:use.at]...)
		expanded = append(expanded, content...)
		done = use.at + len(use.handle)
	}
	return append(expanded, text[done:]...), true, nil
}

// load returns what a handle stands for, and notes that the call passes it.
func (s *substitution) load(parameter string, name framing.Handle) ([]byte, error) {
	handle, err := s.reader.hold(name)
	if err != nil {
		return nil, err
	}
	c, err := handle.loadWhole()
	if err != nil {
		return nil, err
	}
	content := c.text.Bytes()
	s.size += len(content)
	switch {
	case s.size > maxMessage:
		return nil, invalid("with its handles replaced, the call would be over the limit of 32 MiB; pass less at a time")
	case len(s.passed) == wire.MaxParts:
		return nil, invalid("the call holds over %d handles; pass fewer at a time", wire.MaxParts)
	case !utf8.Valid(content):
		return nil, invalid("a handle's data is not UTF-8, so no argument can hold it unchanged; convert it with a guest first")
	}
	s.passed = append(s.passed, clearance.Passed{Parameter: parameter, Private: handle.Private})
	l := s.lineage
	l.Envelope.Parents = clearance.Union(l.Envelope.Parents, handle.Envelope.Call)
	l.Taint = cmp.Or(l.Taint, clearance.Trusted).Worse(handle.Taint)
	l.Private = clearance.Union(l.Private, handle.Private...)
	return content, nil
}
