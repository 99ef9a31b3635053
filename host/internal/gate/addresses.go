package gate

import (
	"bytes"
	"slices"
	"strings"
	"sync"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/jsonrpc"
	"quarantine.example/quarantine/host/internal/state"
)

// addressesIn appends each argument in v that is a web address. declared names the parameters that a format marks.
func addressesIn(found []string, v rawjson.Value, slot clearance.Slot, declared []string) []string {
	for element := range v.Elements() {
		found = addressesIn(found, element, slot, declared)
	}
	for name, member := range v.Members() {
		inner := clearance.AddressSlot
		same := func(d string) bool { return strings.EqualFold(d, name.Str()) } // some servers ignore case
		if !slices.ContainsFunc(declared, same) {
			inner = clearance.SlotOf(name.Str())
		}
		found = addressesIn(found, name, clearance.AnySlot, nil)
		found = addressesIn(found, member, inner, declared)
	}
	text := v.Text()
	start := bytes.TrimSpace(text)
	if slot != clearance.ProseSlot && len(start) > 0 && (start[0] == '{' || start[0] == '[') {
		// Some servers read a string of JSON as the object or list that it spells.
		if inner, err := rawjson.Parse(start); err == nil {
			return addressesIn(found, inner, slot, declared)
		} else if jsonrpc.WellFormed(start) {
			return append(found, string(text)) // what they would make of it is not known
		}
	}
	if text != nil && clearance.IsAddress(text, slot) {
		found = append(found, string(text))
	}
	return found
}

// Two histories hold the addresses that tainted contexts put into writes, which a store could show to any
// other context. Their names are none that a context can have.
const (
	savedInAccount = "\x01saved"
	savedForAll    = "\x01shared" // at a server that all accounts share
)

// savedHistory returns the history that the call's own addresses go into.
func (d *decision) savedHistory() clearance.Context {
	if d.server.Shared {
		return clearance.Context{Name: savedForAll}
	}
	return d.accountHistory()
}

func (d *decision) accountHistory() clearance.Context {
	return clearance.Context{Name: d.Context.Account().Qualify(savedInAccount)}
}

// wasShown returns the test of whether an address was shown to a context. It reads the store at its first use.
func (d *decision) wasShown(c clearance.Context) func(address []byte) bool {
	history := sync.OnceValue(func() *state.History { return d.gate.state.Addresses.Of(d.tx, c) })
	return func(address []byte) bool { return history().WasShown(address) }
}

// unshown returns the arguments that are addresses which no server showed the context.
func (d *decision) unshown() (unshown []string) {
	if d.addresses == nil {
		return nil
	}
	shown := d.wasShown(d.Context.Context)
	saved, shared := d.wasShown(d.accountHistory()), d.wasShown(clearance.Context{Name: savedForAll})
	for _, address := range d.addresses {
		known := shown([]byte(address)) || state.WasTyped(d.tx, d.Context.Context, []byte(address))
		if !known || saved([]byte(address)) || shared([]byte(address)) {
			unshown = append(unshown, address)
		}
	}
	return unshown
}

// writtenAddresses returns the fingerprints of what the request mentions, so that an echo does not count as shown.
func (d *decision) writtenAddresses() (ids []clearance.AddressID) {
	if len(d.mentions) == 0 {
		return nil
	}
	shown, tainted := d.wasShown(d.Context.Context), d.Context.Taint != nil
	checked := slices.Sorted(slices.Values(d.addresses))
	for _, m := range d.mentions {
		if m.Address != nil && tainted && shown(m.Address) {
			continue
		}
		ids = append(ids, m.Exact...)
		// An address that the url rule checked may lead to its site's other pages.
		// One that passed as prose was not checked, so its neighbours are in doubt too.
		if _, wasChecked := slices.BinarySearch(checked, string(m.Address)); tainted && !wasChecked {
			ids = append(ids, m.Loose...)
		}
	}
	return ids
}

// ownAddresses returns the addresses in the arguments that the model made up itself.
func (d *decision) ownAddresses() (ids []clearance.AddressID) {
	shown := d.wasShown(d.Context.Context)
	for s := range d.sent.Strings() {
		clearance.EachAddress(s.Text(), func(address []byte) {
			if !shown(address) {
				ids = append(ids, clearance.IDOfAddress(address))
			}
		})
	}
	return ids
}
