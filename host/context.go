package host

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"time"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
)

const day = 24 * time.Hour

// Caller says which context a request belongs to. The first name that is set counts.
type Caller struct {
	// Context is a name that someone chose. Only such a context starts clean.
	Context string
	// Conversation is the id that the agent's client gives its conversation.
	Conversation string
	// Client stands for the client's process, and so for all its conversations.
	Client string

	// ToolUse is the client's id for one use of a tool. If Bind has tied it to a context, that context counts instead.
	ToolUse string
	// Posture is made the context's own if it is stricter.
	Posture clearance.Posture
}

// Name returns the name of the caller's context.
func (c Caller) Name() string {
	switch {
	case c.Context != "":
		return c.Context
	case c.Conversation != "":
		return implicitName("conversation-", c.Conversation)
	}
	return c.clientName()
}

func (c Caller) clientName() string { return implicitName("client-", cmp.Or(c.Client, "unnamed")) }

// implicitName keeps different ids apart, whatever they are made of.
func implicitName(prefix, id string) string {
	if safe := clearance.SafeName(id); safe != id {
		id = safe[:min(len(safe), 32)] + "-" + clearance.Sum([]byte(id)).Short()
	}
	return prefix + id
}

var (
	contexts = cache.Table[clearance.Context]{Name: "context", Hot: true}
	bindings = cache.Table[string]{Name: "binding"}
	// losses holds, under "log", the record at which the log was last found cut short, until a person resets all contexts.
	losses = cache.Table[uint64]{Name: "loss", Hot: true}
)

var lossCause = clearance.Cause{Note: "the log was found behind its signed head, so what it has read is not known"}

// standing is a context as a request finds it.
type standing struct {
	clearance.Context
	posture clearance.Posture
	client  string // the context of its client's process, if it is one of that client's conversations
}

// enter finds or creates a caller's context, and brings in the marks that it shares.
func enter(tx *cache.Tx, p *clearance.Policy, c Caller) (standing, error) {
	c = succeeded(tx, c)
	named := c.Context != "" // a binding is no proof that a conversation is new
	if c.ToolUse != "" && len(c.ToolUse) <= 256 {
		if bound, ok := bindings.Get(tx, c.ToolUse); ok {
			c.Context = bound
		}
	}
	name := c.Name()
	if err := clearance.CheckContextName(name); err != nil {
		return standing{}, invalidError{err}
	}
	if err := c.Posture.UnmarshalText([]byte(c.Posture)); err != nil {
		return standing{}, invalidError{err}
	}
	var s standing
	var shared clearance.Marks
	if c.Context == "" && c.Conversation != "" && c.Client != "" {
		client := open(tx, p, c.clientName(), false, c.Posture)
		s.client, shared, c.Posture = client.Name, client.Shared(), client.Posture
	}
	s.Context = open(tx, p, name, named, c.Posture)
	s.mark(tx, shared)
	s.posture = s.Under(p.Posture)
	return s, nil
}

func open(tx *cache.Tx, p *clearance.Policy, name string, named bool, posture clearance.Posture) clearance.Context {
	c, found := contexts.Get(tx, name)
	if !found {
		return create(tx, clearance.Context{Name: name, Posture: posture, Marks: clearance.StartMarks(named, posture.Stricter(p.Posture))})
	}
	changed := posture.Stricter(c.Posture) != c.Posture
	c.Posture = posture.Stricter(c.Posture)
	if lost, _ := losses.Get(tx, "log"); lost > c.Since && c.Taint == nil {
		c.Taint, changed = &lossCause, true
	}
	if changed {
		contexts.Put(tx, name, c)
		tx.Durable()
	}
	return c
}

func create(tx *cache.Tx, c clearance.Context) clearance.Context {
	if _, lost := losses.Get(tx, "log"); lost { // this may be a context whose every record was lost
		c.Taint = &lossCause
	}
	c.Created = time.Now().UTC().Truncate(time.Second)
	c.Since = logEvent(tx, c.Name, "", clearance.Event{Kind: clearance.ContextCreated, Subject: c.Parent, Detail: string(c.Posture)})
	if contexts.Put(tx, c.Name, c); c.Posture != "" { // made anew, it could be more open
		tx.Durable()
	}
	return c
}

func logEvent(tx *cache.Tx, context, server string, e clearance.Event) uint64 {
	return tx.Append(clearance.Record{Context: context, Envelope: clearance.Envelope{Server: server}, Event: &e})
}

// mark adds marks to the context as it is stored now, and passes them to its client's context.
func (s *standing) mark(tx *cache.Tx, m clearance.Marks) {
	if stored, found := contexts.Get(tx, s.Name); found {
		s.Context = stored
	}
	var changed bool
	if s.Marks, changed = s.Join(m); changed {
		contexts.Put(tx, s.Name, s.Context)
		tx.Durable()
	}
	if s.client != "" {
		client, _ := contexts.Get(tx, s.client)
		if client.Members, changed = client.Members.Join(s.Shared()); changed {
			contexts.Put(tx, s.client, client)
			tx.Durable()
		}
	}
	// A request with no id may be any conversation's. This is not stored, or a ping would pass one's marks to all the others.
	s.Marks, _ = s.Join(s.Members)
}

// update runs f in a transaction, under the policy in force.
func (h *Host) update(f func(tx *cache.Tx, p *clearance.Policy) error) error {
	policy, err := h.Policy()
	if err != nil {
		return err
	}
	return h.store.Update(func(tx *cache.Tx) error { return f(tx, policy) })
}

// view returns the context with the posture that is in force for it.
func (s standing) view() clearance.Context {
	s.Posture = s.posture
	return s.Context
}

// Context returns a caller's context, creating it if need be. Its Posture is the one in force.
func (h *Host) Context(_ context.Context, c Caller) (found clearance.Context, err error) {
	err = h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		s, err := enter(tx, p, c)
		found = s.view()
		return err
	})
	return found, err
}

// Contexts returns every context, newest first, each with the posture in force.
func (h *Host) Contexts(context.Context) ([]clearance.Context, error) {
	all, err := contexts.All(h.store)
	if err != nil {
		return nil, err
	}
	slices.SortFunc(all, func(a, b clearance.Context) int { return cmp.Compare(b.Since, a.Since) })
	return all, h.update(func(tx *cache.Tx, p *clearance.Policy) error {
		lost, _ := losses.Get(tx, "log")
		for i, c := range all {
			if lost > c.Since && c.Taint == nil {
				c.Taint = &lossCause
			}
			all[i].Marks, _ = c.Join(c.Members)
			all[i].Posture = c.Under(p.Posture)
		}
		return nil
	})
}

// NewContext describes a context to create.
type NewContext struct {
	Name    string            `json:"name"`
	Parent  string            `json:"parent,omitzero"`
	Posture clearance.Posture `json:"posture,omitzero"`
}

// CreateContext creates a context. A child starts with its parent's marks and
// none of its handles (R4). Creating one again can tighten it, and never cleans it.
func (h *Host) CreateContext(_ context.Context, n NewContext) (created clearance.Context, err error) {
	if err := cmp.Or(clearance.CheckContextName(n.Name), n.Posture.UnmarshalText([]byte(n.Posture))); err != nil {
		return created, invalidError{err}
	}
	err = h.update(func(tx *cache.Tx, p *clearance.Policy) (err error) {
		var parent standing
		existing, exists := contexts.Get(tx, n.Name)
		if n.Parent != "" {
			if n.Parent == n.Name || exists && existing.Parent != n.Parent {
				return invalid("the context %q exists, and is not a child of that parent; choose another name", n.Name)
			}
			if parent, err = enter(tx, p, Caller{Context: n.Parent}); err != nil {
				return err
			}
			if !exists {
				create(tx, clearance.Context{Name: n.Name, Parent: n.Parent, Posture: cmp.Or(n.Posture, parent.Posture)})
			}
		}
		s, err := enter(tx, p, Caller{Context: n.Name, Posture: n.Posture})
		s.mark(tx, parent.Marks)
		created = s.view()
		return err
	})
	return created, err
}

func noContext(name string) error {
	return invalidError{fmt.Errorf(`there is no context %q; "quarantine context" lists them`, name)}
}

// Binding ties one use of a tool to a context.
type Binding struct{ ToolUse, Context string }

// Bind makes the MCP request that carries b.ToolUse count as b.Context's. A
// client's hook uses it to tell sub-agents apart on a shared connection.
func (h *Host) Bind(_ context.Context, b Binding) error {
	if b.ToolUse == "" || len(b.ToolUse) > 256 {
		return invalid("a tool use's id is 1 to 256 bytes")
	}
	return h.store.Update(func(tx *cache.Tx) error {
		bindings.PutFor(tx, b.ToolUse, b.Context, day)
		return nil
	})
}
