package clearance

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"github.com/pelletier/go-toml/v2/unstable"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits below which a setting would only get in its user's way.
const (
	minPageBytes = 256
	minQuota     = 1 << 20
	minKeep      = Duration(100 * time.Millisecond)
)

// ParsePolicy reads a policy file. An error names the line at fault.
func ParsePolicy(file []byte) (*Policy, error) {
	file, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, fmt.Errorf("%w; save the file as UTF-8", err)
	}
	p := DefaultPolicy()
	err = toml.NewDecoder(bytes.NewReader(file)).DisallowUnknownFields().Decode(p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("line %d: unknown key %q; fix its spelling, move it to its table or remove it",
			line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		message := strings.TrimPrefix(bad.Error(), "toml: ")
		// What follows " into " names our own types, which mean nothing to the user.
		given, _, wrongType := strings.Cut(strings.TrimPrefix(message, "cannot decode TOML "), " into ")
		if wrongType {
			message = fmt.Sprintf("%s does not take a TOML %s; write numbers and true or false bare, "+
				"words in quotes, and lists in [ ]", strings.Join(bad.Key(), "."), given)
		}
		if wrongType && slices.Contains(bad.Key(), "allow_when") {
			message = `write allow_when like [{ to = "*@acme.example" }], with one pattern in quotes for ` +
				`each parameter; "{a,b}" matches either`
		}
		return nil, fmt.Errorf("line %d: %s", line, message)
	}
	if err != nil { // a number or a boolean where a word belongs, which the message quotes
		return nil, err
	}
	c := &checker{}
	c.index(file)
	p.compile(c)
	if c.err != nil {
		return nil, c.err
	}
	return p, nil
}

// checker keeps the first fault that is found in a policy, with its line.
type checker struct {
	lines map[string]int
	err   error
}

// indexKey is a key's path as the decoder reads it: only the names of servers,
// guests, tools and principals keep their letter case.
func indexKey(path []string) string {
	path = slices.Clone(path)
	for i := range path {
		named := i == 1 && (path[0] == "servers" || path[0] == "guests") || i == 3 && path[2] == "tools" ||
			i == 2 && path[0] == "limits"
		if !named {
			path[i] = strings.ToLower(path[i])
		}
	}
	return strings.Join(path, "\x00")
}

// index notes the line of each table and key. It refuses a setting that is made
// twice in different letter case, where the decoder would keep the last.
func (c *checker) index(file []byte) {
	c.lines = map[string]int{}
	var parser unstable.Parser
	var table []string
	line, counted := 1, 0
	parser.Reset(file)
	for parser.NextExpression() {
		e := parser.Expression()
		if e.Kind != unstable.KeyValue {
			table = nil
		}
		path := slices.Clone(table)
		for key := e.Key(); key.Next(); {
			at := int(key.Node().Raw.Offset)
			line += bytes.Count(file[counted:at], []byte("\n"))
			counted = at
			path = append(path, string(key.Node().Data))
		}
		// The user names these keys, or they belong to a case, so they may repeat.
		free := len(path) > 5 || len(path) == 4 && strings.EqualFold(path[2], "env")
		if first := c.lines[indexKey(path)]; first == 0 {
			c.lines[indexKey(path)] = line
		} else if e.Kind == unstable.KeyValue && !free && c.err == nil {
			c.err = fmt.Errorf("line %d: %s is set twice, first on line %d; remove one",
				line, strings.Join(path, "."), first)
		}
		if e.Kind != unstable.KeyValue {
			table = path
		}
	}
}

// fail notes err, if there is one, at the line of the key with this path or of the nearest table around it.
func (c *checker) fail(err error, path ...string) {
	if err == nil || c.err != nil {
		return
	}
	for n := len(path); n > 0; n-- {
		first := 0
		for key, line := range c.lines {
			if strings.HasPrefix(key+"\x00", indexKey(path[:n])+"\x00") && (first == 0 || line < first) {
				first = line
			}
		}
		if first != 0 {
			c.err = fmt.Errorf("line %d: %w", first, err)
			return
		}
	}
	c.err = err
}

func (c *checker) require(ok bool, message string, path ...string) {
	if !ok {
		c.fail(errors.New(message), path...)
	}
}

// compile checks what the decoder does not, which includes each word from a fixed set, and prepares contracts for use.
func (p *Policy) compile(c *checker) {
	c.fail(p.Posture.UnmarshalText([]byte(p.Posture)), "posture")
	c.require(p.Posture != "", "posture is empty: use frame, strict or sealed", "posture")
	c.require(p.PageBytes == 0 || p.PageBytes >= minPageBytes,
		fmt.Sprintf("page_bytes must be at least %d, or 0 to turn paging off", minPageBytes), "page_bytes")
	c.require(p.Quota >= minQuota,
		`quota must be at least "1MiB", since handles and pages are read from stored payloads`, "quota")
	c.require(p.KeepPayloads >= minKeep,
		`write keep_payloads like "7d" or "36h"; handles and pages are read from stored payloads`, "keep_payloads")
	for i, entry := range p.AllowURLs {
		_, rest, _ := strings.Cut(entry, "://")
		p.AllowURLs[i] = originOf(entry)
		c.require(p.AllowURLs[i] != "" && rest != "" && !strings.ContainsAny(strings.TrimSuffix(rest, "/"), "/?#*"),
			fmt.Sprintf(`%q is not an origin; write it like "https://go.dev", with no path or wildcard`, entry),
			"allow_urls")
	}
	c.fail(p.Secrets.check(), "secrets")
	p.compileShell(c)
	p.Model.compile(c)
	p.Approvals.compile(c)
	p.OIDC.compile(c)
	p.Limits.compile(c)
	for name, g := range p.Guests {
		c.require(g.Path != "", "give the path of the guest's .wasm file", "guests", name)
	}
	for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
		s := p.Servers[name]
		s.compile(c, name)
		if s.Pack != "" && s.Pack != NoPack && packs()[s.Pack] == nil {
			c.fail(fmt.Errorf("there is no pack %q; use %q or one of %s",
				s.Pack, NoPack, strings.Join(PackNames(), ", ")), "servers", name, "pack")
		}
		for toolName, tool := range s.Tools {
			c.require(p.Model.URL != "" || !tool.asks(),
				"a contract that asks needs a [model] table with url and name", "servers", name, "tools", toolName)
		}
		p.Servers[name] = s
	}
}

func (s *Server) compile(c *checker, name string) {
	c.require(SafeName(name) == name,
		fmt.Sprintf("no server can be called %q, since that name becomes %q; use that", name, ServerName(name)),
		"servers", name)
	c.require(len(s.Command) == 0 || s.URL == "", "give command or url, not both", "servers", name, "url")
	c.require(s.URL != "" || s.OAuth.Equal(OAuth{}), "oauth is for a remote server; give its url",
		"servers", name, "oauth")
	c.fail(s.OAuth.Check(), "servers", name, "oauth")
	c.fail(s.checkPrincipals(), "servers", name, "principals")
	c.fail(s.Secrets.check(), "servers", name, "secrets")
	if s.Trust != "" {
		c.fail(s.Trust.UnmarshalText([]byte(s.Trust)), "servers", name, "trust")
	}
	c.require(s.Trust != TrustLabelled || len(s.Keys) > 0,
		`trust = "labelled" needs keys; run "quarantine key" on that host`, "servers", name, "trust")
	if s.Hops != nil {
		for i, hop := range *s.Hops {
			c.fail((*s.Hops)[i].UnmarshalText([]byte(hop)), "servers", name, "hops")
		}
	}
	for _, toolName := range slices.Sorted(maps.Keys(s.Tools)) {
		tool := s.Tools[toolName]
		c.require(toolName != "*", `"*" cannot stand for every tool here; give each tool its own table`,
			"servers", name, "tools", toolName)
		if err := tool.compile(); err != nil {
			c.fail(fmt.Errorf("tool %q: %w", toolName, err), "servers", name, "tools", toolName)
		}
		s.Tools[toolName] = tool
	}
}

func (t *Tool) compile() error {
	if t.When != nil {
		return errors.New("when belongs in a [[case]] table under the tool")
	}
	if err := t.checkGate(); err != nil {
		return err
	}
	for i := range t.Cases {
		if len(t.Cases[i].When) == 0 {
			return fmt.Errorf("case %d: give when, the arguments that choose it", i+1)
		}
		if err := t.Cases[i].compile(); err != nil {
			return fmt.Errorf("case %d: %w", i+1, err)
		}
	}
	return t.Contract.compile()
}
