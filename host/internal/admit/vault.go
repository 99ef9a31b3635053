package admit

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base32"
	"errors"
	"slices"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/invalid"
)

// A vault keeps the secrets that stand-ins stand for. Each is a payload, and so is encrypted and expires.
type vault struct {
	store *cache.Store
	key   []byte
	// account is whose secrets it holds. Another's stand-in is none to it.
	account clearance.Account
}

func newVault(store *cache.Store) vault {
	return vault{store: store, key: store.Secret("stand-ins for secrets")}
}

// of returns an account's vault.
func (v vault) of(account clearance.Account) vault {
	v.account = account
	return v
}

func (a *admission) ownVault() vault { return a.vault.of(a.context.Account()) }

// A vaultEntry outlasts its secret, so that a stand-in is never taken for ordinary text.
type vaultEntry struct {
	clearance.Secret
	Payload clearance.Digest `json:"payload"`
	Homes   []string         `json:"homes,omitempty"` // the servers that it came from
}

var vaultEntries = cache.Table[vaultEntry]{Name: "secret"}

// standInAlphabet has no q, so a stand-in never holds the start of another, or of a handle.
var standInAlphabet = base32.NewEncoding("0123456789abcdefghjkmnprstuvwxyz")

const standInLength = len(clearance.StandInPrefix) + 24

// standInFor returns the same word for the same secret. Without the store's key, neither tells anything of the other.
func (v vault) standInFor(secret []byte) string {
	mac := hmac.New(sha256.New, v.key)
	mac.Write([]byte(v.account.Qualify("")))
	mac.Write(secret)
	return (clearance.StandInPrefix + standInAlphabet.EncodeToString(mac.Sum(nil)))[:standInLength]
}

// keep returns a secret's stand-in, and has the commit store the secret. home is the server that it came from, if any.
func (v vault) keep(p *pending, secret []byte, found clearance.Secret, home string) string {
	standIn := v.standInFor(secret)
	if slices.Contains(p.standIns, standIn) {
		return standIn
	}
	payload := clearance.NewText(secret)
	p.standIns, p.payloads = append(p.standIns, standIn), append(p.payloads, payload)
	p.writes = append(p.writes, func(tx *cache.Tx) {
		entry, known := vaultEntries.Get(tx, v.account.Qualify(standIn))
		if !known {
			entry = vaultEntry{Secret: found, Payload: payload.Digest()}
		}
		isNewHome := home != "" && !slices.Contains(entry.Homes, home)
		if isNewHome {
			entry.Homes = append(entry.Homes, home)
		}
		if isNewHome || !known {
			vaultEntries.Put(tx, v.account.Qualify(standIn), entry)
		}
	})
	return standIn
}

// A keptSecret is one that was read back.
type keptSecret struct {
	vaultEntry
	standIn string
	text    []byte
}

var errLostSecret = invalid.Because(words.Of("a qs_ stand-in in it is unknown or has expired, so its secret would be " +
	"lost; read the text again, and copy the stand-in exactly"))

// find returns the entry for the stand-in that a word starts with, if this host issued it.
func (v vault) find(word string) (vaultEntry, bool, error) {
	if len(word) < standInLength {
		return vaultEntry{}, false, nil
	}
	return vaultEntries.Load(v.store, v.account.Qualify(word[:standInLength]))
}

// open returns the secret of the stand-in that a word starts with.
func (v vault) open(word string) (keptSecret, error) {
	entry, issued, err := v.find(word)
	if err != nil {
		return keptSecret{}, err
	}
	if !issued {
		return keptSecret{}, errLostSecret
	}
	payload, err := v.store.Payload(entry.Payload)
	if errors.Is(err, cache.ErrExpired) || errors.Is(err, cache.ErrDamaged) {
		err = errLostSecret
	}
	return keptSecret{entry, word[:standInLength], payload.Bytes()}, err
}
