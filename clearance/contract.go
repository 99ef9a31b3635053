package clearance

import (
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance/rawjson"
)

// Inline is a TOML table that stands for a JSON object of any shape.
type Inline map[string]any

func (t Inline) json() ([]byte, error) { return json.Marshal(t, json.Deterministic(true)) }

// Contract says which guests a tool's result goes through, and which values of
// their output are cleared.
type Contract struct {
	When     Inline            `toml:"when"`
	Input    string            `toml:"input"` // "text", or "structured" for structuredContent
	Pipeline []Stage           `toml:"pipeline"`
	Clear    map[string]Inline `toml:"clear"`
	Ask      map[string]string `toml:"ask"` // by a path in Clear, the question whose answer takes that value's place

	when  rawjson.Value
	root  *rule
	words map[string]bool // the keys that may be shown, because policy wrote them
}

// Stage is one guest of a pipeline.
type Stage struct {
	Guest string `toml:"guest"`
	Args  Inline `toml:"args"`

	args string
}

// JSONArgs returns the stage's arguments as one JSON object.
func (s Stage) JSONArgs() string { return s.args }

// A rule is a place in the output, with the type declared for it or for places below.
type rule struct {
	typ     *Type
	ask     *ModelQuestion
	members map[string]*rule
	each    *rule
}

// Choose returns the number of the first case whose arguments all match, or 0.
func (t Tool) Choose(arguments rawjson.Value) int {
	return 1 + slices.IndexFunc(t.Cases, func(c Contract) bool {
		for name, want := range c.when.Members() {
			if !rawjson.Equal(want, arguments.Get(name.Str())) {
				return false
			}
		}
		return true
	})
}

// Case returns the contract that Choose gave this number.
func (t Tool) Case(n int) Contract {
	if 0 < n && n <= len(t.Cases) {
		return t.Cases[n-1]
	}
	return t.Contract
}

func (t Tool) asks() bool {
	return len(t.Ask) > 0 || slices.ContainsFunc(t.Cases, func(c Contract) bool { return len(c.Ask) > 0 })
}

// Structured reports whether the pipeline takes a result's structuredContent.
func (c Contract) Structured() bool { return c.Input == "structured" }

func (c *Contract) compile() error {
	c.Input = strings.ToLower(c.Input)
	if c.Input != "" && c.Input != "text" && !c.Structured() {
		return errors.New(`input must be "text" or "structured"`)
	}
	when, err := c.When.json()
	if err != nil {
		return fmt.Errorf("when: %w", err)
	}
	c.when, _ = rawjson.Parse(when)
	if len(c.Pipeline) == 0 && len(c.Clear) > 0 { // only a guest's output can be cleared (R3)
		c.Pipeline = []Stage{{Guest: "jq", Args: Inline{"query": "."}}}
	}
	c.words = map[string]bool{}
	for i := range c.Pipeline {
		stage := &c.Pipeline[i]
		args, err := stage.Args.json()
		if err != nil || stage.Guest == "" {
			return fmt.Errorf(`pipeline step %d: write it like { guest = "jq", args = { query = "." } }`, i+1)
		}
		stage.args = string(args)
		parsed, _ := rawjson.Parse(args)
		for _, arg := range parsed.Members() {
			separates := func(r rune) bool { return !isAlnum(r) && r != '_' }
			for word := range strings.FieldsFuncSeq(string(arg.Content()), separates) {
				c.words[word] = true
			}
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Ask)) {
		if c.Clear[path] == nil {
			return fmt.Errorf("ask %q: give the answer's type in clear, under the same path", path)
		}
		if err := CheckQuestion(c.Ask[path]); err != nil {
			return fmt.Errorf("ask %q: %w", path, err)
		}
	}
	for _, path := range slices.Sorted(maps.Keys(c.Clear)) {
		if err := c.declare(path, c.Clear[path]); err != nil {
			return fmt.Errorf("clear %q: %w", path, err)
		}
	}
	return nil
}

func (c *Contract) declare(path string, schema Inline) error {
	errPath := errors.New(`write a path like "$", "$.total", "$.items[*].id" or "$['odd key']"`)
	rest, ok := strings.CutPrefix(path, "$")
	if !ok {
		return errPath
	}
	at := &c.root
	for {
		if *at == nil {
			*at = &rule{members: map[string]*rule{}}
		}
		here, name := *at, ""
		switch {
		case rest == "":
			data, err := schema.json()
			if err == nil {
				here.typ, err = ParseType(data)
			}
			if question, asks := c.Ask[path]; asks {
				here.ask = &ModelQuestion{Text: question, Schema: data, Type: here.typ}
			}
			return err
		case strings.HasPrefix(rest, "[*]"):
			at, rest = &here.each, rest[3:]
			continue
		case strings.HasPrefix(rest, "['"):
			name, rest, ok = strings.Cut(rest[2:], "']")
		case rest[0] == '.':
			end := strings.IndexAny(rest[1:]+".", ".[") + 1
			name, rest = rest[1:end], rest[end:]
			ok = name != "" && name != "*"
		default:
			ok = false
		}
		if !ok {
			return errPath
		}
		if here.members[name] == nil {
			here.members[name] = &rule{members: map[string]*rule{}}
		}
		next := here.members[name]
		at = &next
	}
}

// otherKeys is the member that stands for those whose keys policy did not write.
const otherKeys = "_other"

// names reports whether an outline shows this key of the object that r is for.
func (r *rule) names(key string, words map[string]bool) bool {
	return key != otherKeys && (r.members[key] != nil || words[key])
}

// A Field is a hole in an Outline.
type Field struct {
	At    int           // where in the skeleton it goes
	Value rawjson.Value // its place in the output; absent for otherKeys
	Text  []byte
	Type  *Type          // set if the value fits what was declared for it
	Ask   *ModelQuestion // set if the answer to this is to take its place
}

// Outline is the shape of a pipeline's output: a skeleton of punctuation and
// keys that policy wrote, and a field for each part that comes from the output.
type Outline struct {
	skeleton []byte
	Fields   []Field
}

// Skeleton returns the outline without its fields.
func (o Outline) Skeleton() []byte { return o.skeleton }

// Outline splits output along the contract's clear paths. It reports false if
// nothing is declared, or output has none of the declared shape.
func (c Contract) Outline(output []byte) (Outline, bool) {
	if c.root == nil {
		return Outline{}, false
	}
	v, err := rawjson.Parse(output)
	if err != nil {
		return Outline{}, false
	}
	var o Outline
	o.walk(v, c.root, c.words)
	return o, len(o.skeleton) > 0 || o.Fields[0].Type != nil || o.Fields[0].Ask != nil
}

func (o *Outline) walk(v rawjson.Value, r *rule, words map[string]bool) {
	switch {
	case r != nil && r.ask != nil:
		o.Fields = append(o.Fields, Field{At: len(o.skeleton), Value: v, Text: v.Content(), Ask: r.ask})
	case r != nil && r.typ != nil && r.typ.Fits(v):
		o.Fields = append(o.Fields, Field{At: len(o.skeleton), Value: v, Text: v.Raw(), Type: r.typ})
	case r != nil && r.each != nil && v.Kind() == rawjson.Array:
		o.skeleton = append(o.skeleton, '[')
		comma := ""
		for element := range v.Elements() {
			o.skeleton = append(o.skeleton, comma...)
			comma = ","
			o.walk(element, r.each, words)
		}
		o.skeleton = append(o.skeleton, ']')
	case r != nil && len(r.members) > 0 && v.Kind() == rawjson.Object:
		o.skeleton = append(o.skeleton, '{')
		other := []byte{'{'}
		for name, member := range v.Members() {
			if key := name.Str(); r.names(key, words) {
				o.skeleton = rawjson.AppendName(o.skeleton, key)
				o.walk(member, r.members[key], words)
			} else {
				other = rawjson.AppendName(other, key)
				other = append(other, member.Raw()...)
			}
		}
		if len(other) > 1 {
			o.skeleton = rawjson.AppendName(o.skeleton, otherKeys)
			o.Fields = append(o.Fields, Field{At: len(o.skeleton), Text: append(other, '}')})
		}
		o.skeleton = append(o.skeleton, '}')
	default:
		o.Fields = append(o.Fields, Field{At: len(o.skeleton), Value: v, Text: v.Content()})
	}
}
