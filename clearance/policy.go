package clearance

import (
	"fmt"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
)

// Policy is the policy file. docs/policy.md describes each key.
type Policy struct {
	Posture        Posture                `toml:"posture"`
	PageBytes      int                    `toml:"page_bytes"`
	AllowURLs      []string               `toml:"allow_urls"`
	KeepPayloads   Duration               `toml:"keep_payloads"`
	Quota          Size                   `toml:"quota"`
	UntrustedPaths []string               `toml:"untrusted_paths"`
	Secrets        SecretMode             `toml:"secrets"` // see [Policy.SecretsOf]
	Shell          Shell                  `toml:"shell"`
	Model          Model                  `toml:"model"`
	Approvals      Approvals              `toml:"approvals"`
	OIDC           *OIDC                  `toml:"oidc"` // nil accepts no JWT
	Limits         Limits                 `toml:"limits"`
	Servers        map[string]Server      `toml:"servers"`
	Guests         map[string]CustomGuest `toml:"guests"`
}

// DefaultPolicy is what holds with no policy file.
func DefaultPolicy() *Policy {
	return &Policy{
		Posture: Frame, PageBytes: 40000, KeepPayloads: Duration(7 * 24 * time.Hour), Quota: 2 << 30,
		Model: defaultModel,
	}
}

// Server is the policy for one server. The zero value trusts nothing.
type Server struct {
	Trust          Trust             `toml:"trust"`
	Hops           *[]Hop            `toml:"hops"` // nil means undeclared, which is open
	Keys           []PublicKey       `toml:"keys"`
	Pack           string            `toml:"pack"`
	Private        *bool             `toml:"private"` // nil leaves it to the pack; see [Server.IsPrivate]
	Secrets        SecretMode        `toml:"secrets"`
	SafeReads      *bool             `toml:"safe_reads"`
	ReadOnly       []string          `toml:"read_only"`
	Allow          []string          `toml:"allow"`
	KeepStructured bool              `toml:"keep_structured"`
	PassMeta       []string          `toml:"pass_meta"`
	PassMethods    []string          `toml:"pass_methods"`
	Command        []string          `toml:"command"`
	Env            map[string]string `toml:"env"`
	URL            string            `toml:"url"`
	Headers        []string          `toml:"headers"`
	OAuth          OAuth             `toml:"oauth"`
	Principals     *[]string         `toml:"principals"` // nil means all; see [Server.Serves]
	Shared         bool              `toml:"shared"`     // all accounts reach the same data there
	Tools          map[string]Tool   `toml:"tools"`

	pack *Pack // see [Policy.Server]
}

// Tool is the policy for one tool: a contract, others for certain arguments, and what the gate is to know.
type Tool struct {
	Contract
	Cases            []Contract  `toml:"case"`
	AcceptsUntrusted []string    `toml:"accepts_untrusted"`
	Effect           Effect      `toml:"effect"`
	Destination      *[]string   `toml:"destination"` // nil means not named, and empty that the tool has none
	AllowWhen        []Condition `toml:"allow_when"`
	MaxCalls         *int        `toml:"max_calls"`
}

// CustomGuest names a module of the user's own.
type CustomGuest struct {
	Path string `toml:"path"`
}

// Trust is what policy believes of a server. Empty means nothing.
type Trust string

// The kinds of trust.
const (
	TrustNone     Trust = "untrusted"
	TrustAll      Trust = "trusted"
	TrustLabelled Trust = "labelled"
)

// UnmarshalText accepts a kind of trust in any letter case.
func (t *Trust) UnmarshalText(text []byte) error {
	return oneOf(t, "trust", text, TrustNone, TrustAll, TrustLabelled)
}

// Believed reports whether anything from s could be trusted.
func (s Server) Believed() bool { return s.Trust == TrustAll || s.Trust == TrustLabelled }

// listed reports whether a list in policy holds name, or "*" for every name.
func listed(list []string, name string) bool {
	return slices.Contains(list, name) || slices.Contains(list, "*")
}

// Duration is a length of time such as "36h" or "7d".
type Duration time.Duration

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	s := strings.ToLower(string(text))
	if days, ok := strings.CutSuffix(s, "d"); ok {
		if n, err := strconv.ParseFloat(days, 64); err == nil {
			s = strconv.FormatFloat(n*24, 'f', -1, 64) + "h"
		}
	}
	parsed, err := time.ParseDuration(s)
	if err != nil || parsed < 0 {
		return fmt.Errorf(`%q is not a length of time: write it like "7d" or "36h"`, text)
	}
	*d = Duration(parsed)
	return nil
}

// Size is a number of bytes such as "2GiB".
type Size int64

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Size) UnmarshalText(text []byte) error {
	n, err := humanize.ParseBytes(string(text))
	if err != nil || n > 1<<60 || strings.Contains(string(text), ",") {
		return fmt.Errorf(`%q is not a size: write it like "2GiB" or "500MB"`, text)
	}
	*s = Size(n)
	return nil
}
