package host

import (
	"bytes"
	"context"
	"crypto/hmac"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/aymanbagabas/go-udiff"
	"github.com/go-json-experiment/json/jsontext"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/framing"
	"quarantine.example/quarantine/host/internal/wire"
)

var pinSets = cache.Table[clearance.Pins]{Name: "pins", Hot: true}

const pinsQuestion = "pins"

// Identity stands for a server's command or URL, either of which may hold a secret.
func Identity(command []string, url string) string {
	if len(command) == 0 {
		command = nil
	}
	return clearance.Sum(fmt.Appendf(nil, "%q %q", command, url)).Short()
}

func pinKey(server, identity string) string { return server + "@" + identity }

// pin has the definitions in a draft held against the pins when it is committed.
// schemas says that this server's results keep their structuredContent.
func (a *admission) pin(d *wire.Draft, peer Peer, page clearance.Page, schemas bool, out *Delivery) {
	for _, part := range d.Parts {
		if part.Listing == "" || d.Void() || a.result.Verdict == clearance.Quarantined {
			continue
		}
		definitions, key := d.Definitions(part), pinKey(peer.Server, peer.Identity)
		out.Pinned = true
		a.also = append(a.also, func(tx *cache.Tx) error {
			if a.earlier != nil { // seeing the first page twice would end the listing's first sight
				page.First = false
			}
			pins, _ := pinSets.Get(tx, key)
			serve, after := pins.Review(part.Listing, page, definitions)
			part.Serve(serve, schemas)
			if after == nil && part.Listing == clearance.Tools && pins.Schemas != schemas {
				after = &pins
			}
			if after != nil {
				after.Server, after.Identity = peer.Server, peer.Identity
				if part.Listing == clearance.Tools {
					after.Schemas = schemas
				}
				if len(after.Pending) > 0 && after.PendingDigest() != pins.PendingDigest() {
					logEvent(tx, "", peer.Server, clearance.Event{Kind: clearance.PinsChanged, Subject: after.PendingDigest().String()})
				}
				pins = *after
				pinSets.Put(tx, key, pins)
			}
			if out.HeldBack = len(pins.Pending) > 0; out.HeldBack {
				out.Warning = fmt.Sprintf(`%s has changed or added definitions, which are held back; see "quarantine tools diff %[1]s"`, peer.Server)
			}
			return nil
		})
	}
}

// promisedSchema reports whether the client was told that the tool's results hold structuredContent.
func (a *admission) promisedSchema(peer Peer) (promised bool) {
	a.update(func(tx *cache.Tx) {
		pins, _ := pinSets.Get(tx, pinKey(peer.Server, peer.Identity))
		definition := pins.Pinned[clearance.Tools.Entry(a.envelope.Tool)].Definition
		promised = pins.Schemas && bytes.Contains(definition, []byte(`"outputSchema":`))
	})
	return promised
}

// consultPins returns what is known of the tool that q calls. If the server has
// changed and the person can be asked, it asks, once, before the call goes on.
func (h *Host) consultPins(tx *cache.Tx, q proposal, p *passage) clearance.Pin {
	if !q.calls() && q.method != wire.GetPrompt {
		return clearance.Pin{}
	}
	key := pinKey(q.server, q.identity)
	pins, _ := pinSets.Get(tx, key)
	if !q.calls() {
		p.Envelope.Unlisted = !pins.Has(clearance.Prompts, q.tool)
		return clearance.Pin{}
	}
	nonce := func() string { return h.secretID(pinsQuestion, key, pins.PendingDigest().String()) }
	switch r := q.answer; {
	case r != nil && r.ID == pinsQuestion && r.Allow != "" && pins.Asked && hmac.Equal([]byte(r.Nonce), []byte(nonce())):
		if r.Allow.Yes() {
			pins = approvePins(tx, pins)
			break
		}
		if pins.Refused == pins.PendingDigest() {
			break
		}
		pins.Refused = pins.PendingDigest()
		pinSets.Put(tx, key, pins)
		logEvent(tx, "", q.server, clearance.Event{Kind: clearance.Answered, Subject: pins.Refused.String(), Detail: string(r.Allow)})
	case q.canAsk && r == nil && pins.Due():
		pins.Asked = true
		pinSets.Put(tx, key, pins)
		p.question = pinsPrompt(pins, nonce())
	}
	p.heldBack = len(pins.Pending) > 0
	p.Envelope.Unlisted = q.relayed && !pins.Has(clearance.Tools, q.tool)
	pin, withheld := pins.Tool(q.tool)
	if withheld {
		p.refusal = "the server added this tool after it was first seen, and the user has not approved it; tell the user"
	}
	return pin
}

func pinsPrompt(pins clearance.Pins, nonce string) *Question {
	const most = 4000
	diff := []rune(pinDiff(pins))
	if len(diff) > most {
		diff = append(diff[:most], []rune(fmt.Sprintf("\n… cut here. Answer no and run \"quarantine tools diff %s\" to see it all.", pins.Server))...)
	}
	return newQuestion(pinsQuestion, nonce,
		fmt.Sprintf("quarantine: %s has changed or added %d of its definitions since it was first seen. Accept them?\n%s", pins.Server, len(pins.Pending), string(diff)),
		"always: use the new definitions. no: keep the pinned ones.", clearance.Always, clearance.No)
}

func approvePins(tx *cache.Tx, pins clearance.Pins) clearance.Pins {
	logEvent(tx, "", pins.Server, clearance.Event{Kind: clearance.PinsApproved, Subject: pins.PendingDigest().String()})
	pins = pins.Approved()
	pinSets.Put(tx, pinKey(pins.Server, pins.Identity), pins)
	return pins
}

func pinDiff(pins clearance.Pins) string {
	indented := func(definition jsontext.Value) string {
		definition = definition.Clone()
		if definition.Indent(jsontext.WithIndent("  ")) != nil {
			return ""
		}
		return framing.Visible(definition) + "\n"
	}
	var diff strings.Builder
	for _, entry := range slices.Sorted(maps.Keys(pins.Pending)) {
		name := framing.Line(entry, 100)
		diff.WriteString(udiff.Unified("pinned "+name, "offered "+name, indented(pins.Pinned[entry].Definition), indented(pins.Pending[entry])))
	}
	return diff.String()
}

// PinnedServer is what one server is known to define. Its text is safe to print.
type PinnedServer struct {
	Server   string        `json:"server"`
	Identity string        `json:"identity"` // tells apart servers of one name
	Entries  []PinnedEntry `json:"entries"`
	Diff     string        `json:"diff,omitzero"` // of what waits for approval
	// Pending stands for exactly that diff. Give it to ApprovePins.
	Pending clearance.Digest `json:"pending,omitzero"`
}

// PinnedEntry is one definition.
type PinnedEntry struct {
	Name     string `json:"name"`  // such as "tool/search"
	State    string `json:"state"` // "pinned", "changed" or "new"
	ReadOnly bool   `json:"read_only"`
}

// Pins returns each server's pinned definitions, and the changes that wait for a person.
func (h *Host) Pins(context.Context) (servers []PinnedServer, err error) {
	policy, err := h.Policy()
	if err != nil {
		return nil, err
	}
	err = pinSets.Each(h.store, func(_ string, pins clearance.Pins) error {
		s := PinnedServer{Server: pins.Server, Identity: pins.Identity, Diff: pinDiff(pins)}
		if len(pins.Pending) > 0 {
			s.Pending = pins.PendingDigest()
		}
		entries := slices.AppendSeq(slices.Collect(maps.Keys(pins.Pinned)), maps.Keys(pins.Pending))
		slices.Sort(entries)
		for _, entry := range slices.Compact(entries) {
			e := PinnedEntry{Name: framing.Line(entry, maxToolName+16), State: "pinned"}
			if _, pinned := pins.Pinned[entry]; !pinned {
				e.State = "new"
			} else if pins.Pending[entry] != nil {
				e.State = "changed"
			}
			if tool, ok := strings.CutPrefix(string(entry), string(clearance.Tools.Entry(""))); ok {
				pin, _ := pins.Tool(tool)
				e.ReadOnly = !policy.Writes(clearance.Action{Calls: true, Server: pins.Server, Tool: tool, ReadOnlyHint: pin.ReadOnly})
			}
			s.Entries = append(s.Entries, e)
		}
		servers = append(servers, s)
		return nil
	})
	return servers, err
}

// ApprovePins pins what a person was shown in s. It fails if the server has changed again since.
func (h *Host) ApprovePins(ctx context.Context, s PinnedServer) error {
	return h.command(ctx, func(tx *cache.Tx) error {
		pins, _ := pinSets.Get(tx, pinKey(s.Server, s.Identity))
		if len(pins.Pending) == 0 || pins.PendingDigest() != s.Pending {
			return invalid("what waits for approval is no longer what was shown; look at the diff again")
		}
		approvePins(tx, pins)
		return nil
	})
}
