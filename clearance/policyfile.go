package clearance

import (
	"bytes"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

// Limits below which a setting would only get in its user's way.
const (
	minPageBytes = 256
	minQuota     = 1 << 20
)

// ParsePolicy reads a policy file. An error names the line or the key at fault.
func ParsePolicy(file []byte) (*Policy, error) {
	file, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), file)
	if err != nil {
		return nil, fmt.Errorf("%w; save the file as UTF-8", err)
	}
	p := DefaultPolicy()
	err = toml.NewDecoder(bytes.NewReader(file)).DisallowUnknownFields().Decode(p)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return nil, fmt.Errorf("line %d: unknown key %q; fix its spelling or remove it", line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if bad, ok := errors.AsType[*toml.DecodeError](err); ok {
		line, _ := bad.Position()
		return nil, fmt.Errorf("line %d: %s", line, strings.TrimPrefix(bad.Error(), "toml: "))
	}
	if err == nil {
		err = p.compile()
	}
	if err != nil {
		return nil, err
	}
	return p, nil
}

// compile checks what the decoder cannot, and prepares contracts for use.
func (p *Policy) compile() error {
	if p.Posture == "" {
		return errors.New("posture is empty: use frame, strict or sealed")
	}
	if p.PageBytes != 0 && p.PageBytes < minPageBytes {
		return fmt.Errorf("page_bytes must be at least %d, or 0 to turn paging off", minPageBytes)
	}
	if p.Quota < minQuota || p.KeepPayloads <= 0 {
		return errors.New(`handles and pages are read from stored payloads: give a quota of at least "1MiB", and keep_payloads above zero`)
	}
	for i, entry := range p.AllowURLs {
		_, rest, _ := strings.Cut(entry, "://")
		if p.AllowURLs[i] = OriginOf(entry); p.AllowURLs[i] == "" || rest == "" || strings.ContainsAny(strings.TrimSuffix(rest, "/"), "/?#*") {
			return fmt.Errorf(`allow_urls: %q is not an origin; write it like "https://go.dev", with no path or wildcard`, entry)
		}
	}
	for name, g := range p.Guests {
		if g.Path == "" {
			return fmt.Errorf("guests.%s: give the path of its .wasm file", name)
		}
	}
	for _, name := range slices.Sorted(maps.Keys(p.Servers)) {
		if safe := SafeName(name); safe != name {
			return fmt.Errorf("servers.%q can match no server, since that name becomes %q; use that", name, safe)
		}
		if err := p.Servers[name].compile(); err != nil {
			return fmt.Errorf("servers.%s: %w", name, err)
		}
	}
	return nil
}

func (s Server) compile() error {
	if len(s.Command) > 0 && s.URL != "" {
		return errors.New("give command or url, not both")
	}
	if s.Trust == TrustLabelled && len(s.Keys) == 0 {
		return errors.New(`trust = "labelled" needs keys; run "quarantine key" on that host`)
	}
	for _, name := range slices.Sorted(maps.Keys(s.Tools)) {
		tool := s.Tools[name]
		if err := tool.compile(); err != nil {
			return fmt.Errorf("tool %q: %w", name, err)
		}
		s.Tools[name] = tool
	}
	return nil
}

func (t *Tool) compile() error {
	if t.When != nil {
		return errors.New("when belongs in a [[case]] table under the tool")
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
