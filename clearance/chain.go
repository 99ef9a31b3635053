package clearance

import (
	"crypto/sha256"
	"encoding/hex"
	"errors"
	"fmt"
	"slices"

	"quarantine.example/quarantine/clearance/rawjson"
)

// Digest is a SHA-256 digest. Its text form is hexadecimal.
type Digest [sha256.Size]byte

// Sum returns the digest of data.
func Sum(data []byte) Digest { return sha256.Sum256(data) }

func (d Digest) String() string { return hex.EncodeToString(d[:]) }

// Short returns enough of d for a person to tell digests apart.
func (d Digest) Short() string { return hex.EncodeToString(d[:6]) }

// AppendText implements [encoding.TextAppender].
func (d Digest) AppendText(dst []byte) ([]byte, error) { return hex.AppendEncode(dst, d[:]), nil }

// MarshalText implements [encoding.TextMarshaler].
func (d Digest) MarshalText() ([]byte, error) { return d.AppendText(nil) }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Digest) UnmarshalText(text []byte) error {
	if len(text) == hex.EncodedLen(len(d)) {
		if _, err := hex.Decode(d[:], text); err == nil {
			return nil
		}
	}
	return errors.New("a digest is 64 hexadecimal digits")
}

// Text is bytes with their digest, so that they are hashed once.
type Text struct {
	bytes  []byte
	digest Digest
}

// NewText hashes data, which must not change afterwards.
func NewText(data []byte) Text { return Text{data, Sum(data)} }

// Bytes returns the text.
func (t Text) Bytes() []byte { return t.bytes }

// Digest returns the text's digest.
func (t Text) Digest() Digest { return t.digest }

// Span names bytes by their place in a stored payload.
type Span struct {
	Payload Digest `json:"payload,omitzero"` // in a record, zero means the envelope's
	Offset  int    `json:"offset"`
	Length  int    `json:"length"`
	Quoted  bool   `json:"quoted,omitzero"` // the bytes are a JSON string, to be decoded
	Skip    int    `json:"skip,omitzero"`   // decoded bytes to leave off the start
	Drop    int    `json:"drop,omitzero"`   // and off the end
}

// Whole returns the span of all of a payload.
func Whole(payload Text) Span { return Span{Payload: payload.digest, Length: len(payload.bytes)} }

// SpanOf returns the span of v's content in the payload that v was parsed from.
func SpanOf(payload Digest, v rawjson.Value) Span {
	return Span{Payload: payload, Offset: v.Offset(), Length: len(v.Raw()), Quoted: v.Kind() == rawjson.String}
}

// Cut returns the bytes that s names in payload.
func (s Span) Cut(payload []byte) ([]byte, error) {
	if s.Offset >= 0 && s.Length >= 0 && s.Length <= len(payload)-s.Offset {
		text := payload[s.Offset:][:s.Length]
		if s.Quoted {
			text = rawjson.Unquote(text)
		}
		if s.Skip >= 0 && s.Drop >= 0 && s.Drop <= len(text)-s.Skip {
			return text[s.Skip : len(text)-s.Drop], nil
		}
	}
	return nil, errors.New("a recorded span lies outside its payload")
}

// Normalizer is the guest that runs last on all free text that is released.
const Normalizer = "normalize"

// Step is one run of a guest (R1).
type Step struct {
	Guest   string `json:"guest"`
	Module  Digest `json:"module"`
	Args    string `json:"args,omitzero"`    // one JSON object
	Strings bool   `json:"strings,omitzero"` // the input is JSON, and the guest ran on each string in it
	Input   Digest `json:"input"`
	Output  Digest `json:"output,omitzero"`
	Fuel    uint64 `json:"fuel,omitzero"`
	Cached  bool   `json:"cached,omitzero"`
	Failure string `json:"failure,omitzero"` // in the host's words
	// ArgsPayload is the payload that holds Args. The log has it in their place, so that they expire.
	ArgsPayload Digest `json:"args_payload,omitzero"`
}

// LacksArgs reports whether s has arguments that are still to be read from their payload.
func (s Step) LacksArgs() bool { return s.Args == "" && s.ArgsPayload != Digest{} }

// Chain is how some bytes came to be: where they entered, and each step since.
type Chain struct {
	Source string `json:"source"`
	Origin Origin `json:"origin"`
	Prior  Digest `json:"prior,omitzero"` // the key of the chain whose output Input was cut from
	Input  Digest `json:"input"`
	Steps  []Step `json:"steps,omitempty"`
}

// Cut returns the chain of part, a slice of the output whole. The steps so far
// are folded into Prior. If c does not yield whole, the result yields nothing.
func (c Chain) Cut(whole, part Digest) Chain {
	if !c.Yields(whole) {
		part = Digest{}
	}
	if len(c.Steps) > 0 {
		c.Prior = c.Key()
	}
	c.Input, c.Steps = part, nil
	return c
}

// guestMade reports whether a guest had a hand in c's output.
func (c Chain) guestMade() bool { return len(c.Steps) > 0 || c.Prior != Digest{} }

// normalized reports whether c's last step was the normalizer.
func (c Chain) normalized() bool {
	return len(c.Steps) > 0 && c.Steps[len(c.Steps)-1].Guest == Normalizer
}

// Then returns c with one more step. c is unchanged.
func (c Chain) Then(s Step) Chain {
	c.Steps = append(slices.Clip(c.Steps), s)
	return c
}

// Yields reports whether every step succeeded on the output of the one before,
// and the last one gave output.
func (c Chain) Yields(output Digest) bool {
	at := c.Input
	for _, s := range c.Steps {
		if s.Failure != "" || s.Input != at {
			return false
		}
		at = s.Output
	}
	return at == output
}

// Key names the work that c stands for (R5). It covers all that decides the
// last step's output, and not that output, so it is known before the step runs.
func (c Chain) Key() Digest {
	b := fmt.Appendf(nil, "%q %q %s %s", c.Source, c.Origin, c.Prior, c.Input)
	for _, s := range c.Steps {
		b = fmt.Appendf(b, "\n%s %q %t %s", s.Module, s.Args, s.Strings, s.Input)
	}
	return Sum(b)
}
