package admit

import (
	"bytes"
	"cmp"
	"iter"
	"unicode/utf8"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/jsonrpc"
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
		if v.Kind() == rawjson.String && mayHold(v, framing.FindHandles) {
			places = append(places, handlePlace{parameter, v, isKey})
		}
	}
	for name, value := range arguments.Members() {
		visit(name.Str(), name, true)
		visit(name.Str(), value, false)
	}
	return places
}

// mayHold reports whether find finds a word in a string. It decodes that only if an escape could spell part of one.
func mayHold(v rawjson.Value, find func([]byte) iter.Seq2[int, string]) bool {
	text := v.Raw()
	if bytes.Contains(text, []byte(`\u`)) {
		text = v.Text()
	}
	for range find(text) {
		return true
	}
	return false
}

// A handleUse is a handle at an offset in a string.
type handleUse struct {
	at     int
	handle string
}

// uses returns the handles in a place's text. Inside a longer text, a word that only
// looks like a handle is left alone, since a file or a page may well hold one.
func (r *handleReader) uses(place handlePlace) (uses []handleUse, err error) {
	text := place.value.Text()
	for at, handle := range framing.FindHandles(text) {
		issued, err := r.loadGroup(framing.GroupOf(handle))
		if err != nil {
			return nil, err
		}
		if issued || !place.isKey && framing.LooksLikeHandle(text) {
			uses = append(uses, handleUse{at, handle})
		}
	}
	return uses, nil
}

// MayHoldHandles reports whether Substitute has anything to look at in arguments.
func MayHoldHandles(arguments rawjson.Value) bool { return handlePlaces(arguments) != nil }

// HoldsHandle reports whether Substitute would take anything in arguments for a handle.
func (p *Pipeline) HoldsHandle(arguments rawjson.Value) (bool, error) {
	reader := p.handlesOf("")
	for _, place := range handlePlaces(arguments) {
		if uses, err := reader.uses(place); err != nil || uses != nil {
			return true, err
		}
	}
	return false, nil
}

// Substituted is a call's arguments with their handles replaced, and what those pass on to the call.
type Substituted struct {
	Arguments rawjson.Value
	Passed    []clearance.Passed
	Parents   []string
	Taint     clearance.Taint
	Private   []string
}

// A substitution replaces the handles in one call's arguments.
type substitution struct {
	Substituted
	reader *handleReader
	size   int // of the arguments so far
}

// Substitute replaces each of a context's handles in arguments.
func (p *Pipeline) Substitute(context string, arguments rawjson.Value) (_ Substituted, err error) {
	s := substitution{reader: p.handlesOf(context), size: len(arguments.Raw())}
	var edits []rawjson.Edit
	for _, place := range handlePlaces(arguments) {
		text, changed, err := s.expand(place)
		if err != nil {
			return Substituted{}, err
		}
		if changed {
			edits = append(edits, rawjson.Edit{At: place.value, With: rawjson.AppendString(nil, text)})
		}
	}
	s.Arguments = arguments
	if edits != nil {
		s.Arguments, err = rawjson.Parse(rawjson.Splice(arguments, edits...))
	}
	return s.Substituted, err
}

// expand returns a place's text with its handles replaced. What a handle holds is not searched again.
func (s *substitution) expand(place handlePlace) (expanded []byte, changed bool, err error) {
	uses, err := s.reader.uses(place)
	if err != nil || uses == nil {
		return nil, false, err
	}
	if place.isKey {
		return nil, false, invalid.Because(words.Of("a handle cannot stand in an object's key; put it in a value"))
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
func (s *substitution) load(parameter string, name string) ([]byte, error) {
	handle, err := s.reader.open(name)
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
	case s.size > jsonrpc.MaxMessage:
		return nil, invalid.Because(words.Of(
			"with its handles replaced, the call would be over the limit of 32 MiB; pass less at a time"))
	case len(s.Passed) == wire.MaxParts:
		return nil, invalid.Because(words.Of(
			"the call holds over %s handles; pass fewer at a time", words.Number(wire.MaxParts)))
	case !utf8.Valid(content):
		return nil, invalid.Because(words.Of(
			"a handle's data is not UTF-8, so no argument can hold it unchanged; convert it with a guest first"))
	}
	s.Passed = append(s.Passed, clearance.Passed{
		Parameter: parameter, Private: handle.Private, Secrets: handle.Secrets,
		Source: handle.Envelope.Words().String(), Size: len(content), Derived: handle.Derived,
	})
	s.Parents = clearance.Union(s.Parents, handle.Envelope.Call)
	s.Taint = cmp.Or(s.Taint, clearance.Trusted).Worse(handle.Taint)
	s.Private = clearance.Union(s.Private, handle.Private...)
	return content, nil
}
