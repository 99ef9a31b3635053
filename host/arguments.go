package host

import (
	"bytes"
	"slices"
	"strings"

	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
)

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
