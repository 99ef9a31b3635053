package admit

import (
	"slices"
	"unicode"
	"unicode/utf8"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/jsonrpc"
)

// Restored is a call's arguments with their stand-ins replaced by secrets.
type Restored struct {
	Arguments []byte // nil if they held none
	StandIns  []string
	Secrets   []clearance.Secret // of those stand-ins
	Foreign   []string           // the sources of those that did not come from the call's server
}

// A restoration replaces the stand-ins in one call's arguments.
type restoration struct {
	Restored
	vault  vault
	server string
	strict bool                  // a model may have been given stand-ins that this store does not know
	opened map[string]keptSecret // by stand-in
	size   int                   // of the arguments so far
}

// RestoreSecrets replaces each stand-in in the arguments of an account's call to server.
func (p *Pipeline) RestoreSecrets(
	policy *clearance.Policy, a clearance.Account, server string, arguments rawjson.Value,
) (Restored, error) {
	r := restoration{vault: p.vault.of(a), server: server, strict: policy.HidesSecrets(), size: len(arguments.Raw())}
	var edits []rawjson.Edit
	for v := range arguments.Strings() {
		if !mayHold(v, clearance.FindStandIns) {
			continue
		}
		text, changed, err := r.expand(v.Text())
		if err != nil {
			return Restored{}, err
		}
		if changed {
			edits = append(edits, rawjson.Edit{At: v, With: rawjson.AppendString(nil, text)})
		}
	}
	if edits != nil {
		r.Arguments = rawjson.Splice(arguments, edits...)
	}
	return r.Restored, nil
}

// HoldsStandIn reports whether RestoreSecrets would take anything in arguments for a stand-in.
func (p *Pipeline) HoldsStandIn(policy *clearance.Policy, arguments rawjson.Value) (bool, error) {
	r := restoration{vault: p.vault, strict: policy.HidesSecrets()}
	for v := range arguments.Strings() {
		text := v.Text()
		for at, word := range clearance.FindStandIns(text) {
			if found, err := r.isStandIn(text[:at], word); found || err != nil {
				return true, err
			}
		}
	}
	return false, nil
}

// isStandIn reports whether a word is meant for a stand-in. While secrets are hidden, one that this
// host never issued is too, unless it is the end of a longer word: a model may have miscopied it.
func (r *restoration) isStandIn(before []byte, word string) (bool, error) {
	last, _ := utf8.DecodeLastRune(before)
	afterEscape := len(before) > 1 && before[len(before)-2] == '\\'
	if r.strict && (last > unicode.MaxASCII || !unicode.IsLetter(last) || afterEscape) {
		return true, nil
	}
	_, issued, err := r.vault.find(word)
	return issued, err
}

func (r *restoration) expand(text []byte) (expanded []byte, changed bool, err error) {
	done := 0
	for at, word := range clearance.FindStandIns(text) {
		found, err := r.isStandIn(text[:at], word)
		if err != nil {
			return nil, false, err
		}
		if !found {
			continue
		}
		secret, err := r.open(word)
		if err != nil {
			return nil, false, err
		}
		expanded = append(append(expanded, text[done:at]...), secret.text...)
		done = at + standInLength
	}
	return append(expanded, text[done:]...), done > 0, nil
}

// open returns what a word stands for, and notes that the call carries it.
func (r *restoration) open(word string) (secret keptSecret, err error) {
	secret, opened := r.opened[word[:min(len(word), standInLength)]]
	if !opened {
		if secret, err = r.vault.open(word); err != nil {
			return secret, err
		}
		r.note(secret)
	}
	r.size += len(secret.text)
	if r.size > jsonrpc.MaxMessage || len(r.StandIns) > maxHidden {
		return secret, invalid.Because(words.Of("with its secrets restored, the call would be over the limit of "+
			"32 MiB or of %s secrets; pass less at a time", words.Number(maxHidden)))
	}
	return secret, nil
}

func (r *restoration) note(secret keptSecret) {
	if r.opened == nil {
		r.opened = map[string]keptSecret{}
	}
	r.opened[secret.standIn] = secret
	r.StandIns, r.Secrets = append(r.StandIns, secret.standIn), clearance.Union(r.Secrets, secret.Secret)
	if !slices.Contains(secret.Homes, r.server) {
		r.Foreign = clearance.Union(r.Foreign, secret.Source)
	}
}
