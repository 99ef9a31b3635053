package admit

import (
	"bytes"
	"cmp"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/state"
	"quarantine.example/quarantine/host/internal/wire"
)

// A listing is where a reply's definitions stand, if it holds any.
type listing struct {
	server  state.Server
	page    clearance.Page
	schemas bool // the server's results keep their structuredContent
	// describes has output schemas listed all the same, for a client that takes them for no promise.
	describes bool
	// account is whose connection it came on. That is the owner's for a server that all share.
	account clearance.Account
}

// offered is the definitions in one part.
type offered struct {
	part        wire.Part
	definitions []rawjson.Value
}

// reviewed is what the pins made of a listing.
type reviewed struct {
	served   map[int]clearance.Served // by slot
	heldBack bool                     // some of the server's definitions wait for approval
}

func (j *judged) offeredDefinitions() (all []offered) {
	if j.listing == nil || j.result.Verdict == clearance.Quarantined {
		return nil
	}
	for _, part := range j.draft.Parts() {
		if part.Listing != "" {
			all = append(all, offered{part, j.draft.Definitions(part, j.filling)})
		}
	}
	return all
}

// review holds definitions against the pins. repeated says that an earlier try of the operation did.
func (l *listing) review(tx *cache.Tx, all []offered, repeated bool) (r reviewed) {
	if all == nil {
		return r
	}
	r.served = map[int]clearance.Served{}
	page := l.page
	page.First = page.First && !repeated // seeing the first page twice would end the listing's first sight
	for _, o := range all {
		before, _ := state.PinSets.Get(tx, l.server.PinKey())
		served, changed := before.Review(o.part.Listing, page, o.definitions)
		after := *cmp.Or(changed, &before)
		after.Server, after.Identity = l.server.Name, l.server.Identity
		after.Pack, after.OnMachine = l.server.Pack, l.server.OnMachine
		if o.part.Listing == clearance.Tools {
			after.Schemas = l.schemas
		}
		moved := after.Pack != before.Pack || after.OnMachine != before.OnMachine
		if changed != nil || moved || after.Schemas != before.Schemas {
			state.PutPins(tx, after)
		}
		if changed != nil && len(after.Pending) > 0 && after.PendingDigest() != before.PendingDigest() {
			event := clearance.Event{Kind: clearance.PinsChanged, Subject: after.PendingDigest().String()}
			state.LogEvent(tx, "", l.server.Name, event)
		}
		r.served[o.part.Slot], r.heldBack = l.onlyOwn(tx, o, served, after), len(after.Pending) > 0
	}
	return r
}

// definitionsGiven has an entry for each pinned definition that a server has itself given an account.
var definitionsGiven = cache.Table[bool]{Name: "definition-given"}

// onlyOwn leaves out a pin that stands in for what was offered, unless the account has been offered that pin too.
// Pins are the same for all, and a server may word a definition for one user, with their name or their projects.
func (l *listing) onlyOwn(tx *cache.Tx, o offered, served clearance.Served, pins clearance.Pins) clearance.Served {
	if l.account.IsOwner() {
		return served
	}
	pinOf := func(definition rawjson.Value) []byte {
		return pins.Pinned[o.part.Listing.Entry(definition.Get("name").Str())].Definition
	}
	keyOf := func(pin []byte) string { return l.account.Qualify(clearance.Sum(pin).String()) }
	wasGiven := func(pin []byte) bool {
		_, given := definitionsGiven.Get(tx, keyOf(pin))
		return given
	}
	for _, definition := range o.definitions {
		if pin := pinOf(definition); bytes.Equal(pin, definition.Raw()) && !wasGiven(pin) {
			definitionsGiven.Put(tx, keyOf(pin), true)
		}
	}
	return served.Without(func(text []byte) bool {
		definition, _ := rawjson.Parse(text)
		return !wasGiven(pinOf(definition))
	})
}

// keepsStructured reports whether this server's results pass with their
// structuredContent, so that its output schemas may be listed.
func (a *admission) keepsStructured() bool {
	server := a.server()
	for _, tool := range server.Tools {
		if tool.HasContract() {
			return false
		}
	}
	trusted := server.Trust == clearance.TrustAll && a.taint == clearance.Trusted
	return trusted || server.KeepStructured && a.context.InForce == clearance.Frame
}

// promisedSchema reports whether the client was told that the tool's results hold structuredContent.
func (a *admission) promisedSchema(server state.Server) (bool, error) {
	pins, _, err := state.PinSets.Load(a.state.Store, server.PinKey())
	definition := pins.Pinned[clearance.Tools.Entry(a.envelope.Tool)].Definition
	return pins.Schemas && bytes.Contains(definition, []byte(`"outputSchema":`)), err
}
