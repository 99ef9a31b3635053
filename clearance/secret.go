package clearance

import (
	"bytes"
	"cmp"
	"iter"
)

// SecretFinder is the guest that looks for secrets in every result.
const SecretFinder = "secrets"

// SecretMode says what is done about a secret in a result. Empty means that it is not stated.
type SecretMode string

// The modes.
const (
	MarkSecrets SecretMode = "mark" // the text is unchanged, and the result is private
	HideSecrets SecretMode = "hide" // a stand-in takes its place
	SecretsOff  SecretMode = "off"
)

// UnmarshalText accepts a mode in any letter case.
func (m *SecretMode) UnmarshalText(text []byte) error {
	return oneOf(m, "mode for secrets", text, MarkSecrets, HideSecrets, SecretsOff)
}

// check refuses a mode that is stated and unknown.
func (m *SecretMode) check() error {
	if *m == "" {
		return nil
	}
	return m.UnmarshalText([]byte(*m))
}

// SecretsOf returns the mode for a server's results.
func (p *Policy) SecretsOf(server string) (SecretMode, Basis) {
	if stated := cmp.Or(p.Servers[server].Secrets, p.Secrets); stated != "" {
		return stated, FromPolicy
	}
	return MarkSecrets, FromDefault
}

// HidesSecrets reports whether any server's secrets get stand-ins.
func (p *Policy) HidesSecrets() bool {
	for _, s := range p.Servers {
		if s.Secrets == HideSecrets {
			return true
		}
	}
	return p.Secrets == HideSecrets
}

// Secret says what kind of secret was found, and where. It never holds the secret.
type Secret struct {
	Kind   string `json:"kind"`
	Source string `json:"source"` // as it is named among private sources
}

func (s Secret) String() string { return s.Kind + " from " + s.Source }

// StandInPrefix starts the word that takes a secret's place.
const StandInPrefix = "qs_"

// FindStandIns yields each word of text that starts as a stand-in does, with its offset.
func FindStandIns(text []byte) iter.Seq2[int, string] { return FindWords(text, StandInPrefix, 16) }

// FindWords yields each word of text that is a prefix and at least some small letters or digits, with its offset.
func FindWords(text []byte, wordPrefix string, least int) iter.Seq2[int, string] {
	prefix := []byte(wordPrefix)
	inWord := func(c byte) bool { return '0' <= c && c <= '9' || 'a' <= c && c <= 'z' }
	return func(yield func(int, string) bool) {
		for end := 0; ; {
			skipped := bytes.Index(text[end:], prefix)
			if skipped < 0 {
				return
			}
			start := end + skipped
			end = start + len(prefix)
			for end < len(text) && inWord(text[end]) && !bytes.HasPrefix(text[end:], prefix) {
				end++
			}
			if end-start >= len(prefix)+least && !yield(start, string(text[start:end])) {
				return
			}
		}
	}
}
