package advice

import (
	"cmp"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
)

// ServerPolicy is what is in force for one server.
type ServerPolicy struct {
	Server   string    `json:"server"`
	Pack     string    `json:"pack,omitzero"`
	Heading  string    `json:"heading"`
	Settings []Setting `json:"settings"`
}

// Setting is one key under [servers.NAME].
type Setting struct {
	Key   string `json:"key"`
	Value string `json:"value"`
	From  string `json:"from"` // "policy", "pack NAME", "hints" or "default"
}

// ShowPolicy returns what is in force for each server of this name. They may have different packs and hints.
func (a *Adviser) ShowPolicy(name string) (all []ServerPolicy, err error) {
	policy, err := a.State.Policy.Current()
	if err != nil {
		return nil, err
	}
	name = clearance.ServerName(name)
	known, err := a.State.PinsOf(name)
	if err != nil {
		return nil, err
	}
	for _, pins := range known {
		all = append(all, explain(policy, pins, name+", as it has listed its tools ("+pins.Identity+")"))
	}
	own, stated := policy.Servers[name]
	unseen := clearance.Pins{Server: name, Pack: state.ServerAt(name, own.Command, own.URL).Pack}
	switch {
	case all != nil:
		return all, nil
	case unseen.Pack == "" && own.Pack == "" && slices.Contains(clearance.PackNames(), name):
		unseen.Pack = name
		heading := name + " has not run yet. This holds if its package or URL chooses the pack of that name."
		return []ServerPolicy{explain(policy, unseen, heading)}, nil
	case clearance.ClientOf(name) != "":
		heading := name + " is " + clearance.ClientOf(name) +
			"'s own tools. Where no effect is stated, the hook knows it."
		return []ServerPolicy{explain(policy, unseen, heading)}, nil
	case stated:
		return []ServerPolicy{explain(policy, unseen, name+" has not listed its tools yet.")}, nil
	}
	return nil, invalid.Errorf(`no server called %q has run, and neither the policy nor a pack names one; `+
		`"quarantine tools" lists those that have`, name)
}

// An explanation gathers the settings of one server.
type explanation struct {
	ServerPolicy
	server clearance.Server
	pins   clearance.Pins
}

func explain(policy *clearance.Policy, pins clearance.Pins, heading string) ServerPolicy {
	s := policy.Server(pins.Server, pins.Pack)
	e := explanation{ServerPolicy{Server: pins.Server, Heading: heading}, s, pins}
	tools := slices.Concat(s.ReadOnly, s.Allow, slices.Collect(maps.Keys(s.Tools)))
	if pack := s.PackInForce(); pack != nil {
		e.Pack = pack.Name
		if len(pins.Pinned) == 0 {
			tools = slices.Concat(tools, pack.Server.ReadOnly, slices.Collect(maps.Keys(pack.Server.Tools)))
		}
	}
	for _, entry := range pins.Entries() {
		if tool, ok := strings.CutPrefix(string(entry), string(clearance.Tools.Entry(""))); ok {
			tools = append(tools, tool)
		}
	}
	e.addServer()
	mode, basis := policy.SecretsOf(pins.Server)
	e.add("secrets", string(mode), basis)
	slices.Sort(tools)
	for _, tool := range slices.Compact(tools) {
		if tool != "*" {
			e.addTool(tool)
		}
	}
	return e.ServerPolicy
}

func (e *explanation) add(key, value string, basis clearance.Basis) {
	from := string(basis)
	if basis == clearance.FromPack {
		from += " " + e.Pack
	}
	e.Settings = append(e.Settings, Setting{key, value, from})
}

// addOwn adds a key that only the person's policy can set, if it does.
func (e *explanation) addOwn(key string, values ...string) {
	if len(values) > 0 {
		e.add(key, strings.Join(values, ", "), clearance.FromPolicy)
	}
}

func (e *explanation) addServer() {
	s := e.server
	switch {
	case s.Pack != "":
		e.addOwn("pack", s.Pack)
	case e.Pack != "":
		e.add("pack", e.Pack, "its package or URL")
	}
	if s.Trust == "" {
		e.add("trust", string(clearance.TrustNone), clearance.FromDefault)
	} else {
		e.addOwn("trust", string(s.Trust))
	}
	private, basis := s.IsPrivate()
	e.add("private", strconv.FormatBool(private), basis)
	safe, basis := s.HasSafeReads(clearance.Hints{})
	e.add("safe_reads", strconv.FormatBool(safe), basis)
	e.addOwn("allow", s.Allow...)
	if s.Principals != nil {
		e.addOwn("principals", cmp.Or(strings.Join(*s.Principals, ", "), "none"))
	}
	if s.Shared {
		e.addOwn("shared", "true")
	}
	if s.Hops != nil {
		e.addOwn("hops", fmt.Sprint(*s.Hops))
	}
	if s.KeepStructured {
		e.addOwn("keep_structured", "true")
	}
	e.addOwn("pass_meta", s.PassMeta...)
	e.addOwn("pass_methods", s.PassMethods...)
}

func (e *explanation) addTool(name string) {
	key, own := "tools."+name+".", e.server.Tools[name]
	hints := e.pins.Hints(name, e.pins.OnMachine)
	effect, basis := e.server.EffectOf(name, hints)
	if basis != clearance.FromDefault || clearance.ClientOf(e.Server) == "" {
		e.add(key+"effect", string(effect), basis)
	}
	if _, basis := e.server.HasSafeReads(hints); basis == clearance.FromHints && effect == clearance.Read {
		e.add(key+"safe_reads", "true", basis)
	}
	if named, basis := e.server.DestinationOf(name); basis != clearance.FromDefault {
		e.add(key+"destination", cmp.Or(strings.Join(named, ", "), "none"), basis)
	} else if effect != clearance.Read {
		e.add(key+"destination", "found by name and format", basis)
	}
	for _, condition := range own.AllowWhen {
		var parts []string
		for _, parameter := range slices.Sorted(maps.Keys(condition)) {
			parts = append(parts, fmt.Sprintf("%s = %q", parameter, condition[parameter]))
		}
		e.addOwn(key+"allow_when", parts...)
	}
	if own.MaxCalls != nil {
		e.addOwn(key+"max_calls", strconv.Itoa(*own.MaxCalls))
	}
	e.addOwn(key+"accepts_untrusted", own.AcceptsUntrusted...)
	if tool, basis := e.server.ContractsOf(name, clearance.Sealed); basis != clearance.FromDefault {
		contract := "clears " + cmp.Or(strings.Join(slices.Sorted(maps.Keys(tool.Clear)), ", "), "nothing")
		if basis == clearance.FromPack {
			contract = "under strict and sealed, " + contract
		}
		e.add(key+"contract", contract, basis)
	}
}
