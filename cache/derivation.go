package cache

import (
	"crypto/hmac"
	"crypto/sha256"
	"errors"
	"fmt"

	"quarantine.example/quarantine/cache/internal/crypt"
	"quarantine.example/quarantine/clearance"
)

// Derivation is guest work that was done once, under the key of its whole chain (R5).
// It holds no verdict: each consumer is judged anew (R4).
type Derivation struct {
	Chain clearance.Chain `json:"chain"`
	Call  string          `json:"call"` // the call that did the work
	Seal  []byte          `json:"seal"`
}

var derivations = Table[Derivation]{Name: "derivation"}

// seal covers what the key does not: the last output, which nothing else vouches for.
func (s *Store) seal(d Derivation, output clearance.Digest) []byte {
	mac := hmac.New(sha256.New, s.sealKey)
	fmt.Fprintln(mac, d.Chain.Key(), output, d.Call)
	return mac.Sum(nil)
}

// maxRemembered is how many bytes of derivations one transaction takes. A cache must not make it too large to store.
const maxRemembered = 128 << 10

// Remember caches the last step of a chain, whose output the caller stores as a payload.
// It does nothing if tx has no room left for it.
func (tx *Tx) Remember(call string, chain clearance.Chain) {
	d := Derivation{Chain: chain, Call: call}
	d.Seal = tx.store.seal(d, chain.Steps[len(chain.Steps)-1].Output)
	key, data := derivations.key(chain.Key().String()), derivations.encode(tx, d)
	size := len(key) + len(data) + crypt.Overhead
	if tx.remembered+size > maxRemembered {
		return
	}
	tx.remembered += size
	tx.setSealed([]byte(key), data, tx.store.retained()) // it holds its guests' arguments
}

// Recall looks for the output of a chain whose last step has not run. It checks
// the chain and the output again; an entry that fails is logged, and is a miss.
func (s *Store) Recall(chain clearance.Chain) (d Derivation, output clearance.Text, hit bool) {
	key := chain.Key()
	d, found, err := derivations.Load(s, key.String())
	if !found && err == nil {
		return d, output, false
	}
	if n := len(d.Chain.Steps); err == nil && n > 0 {
		want := d.Chain.Steps[n-1].Output
		if d.Chain.Key() == key && d.Chain.Yields(want) && hmac.Equal(d.Seal, s.seal(d, want)) {
			output, err = s.Payload(want)
			if err == nil || errors.Is(err, ErrExpired) {
				return d, output, err == nil
			}
		}
	}
	s.log.Warn().Stringer("chain", key).Msg("a cached derivation is damaged, so its guest runs again")
	return d, output, false
}
