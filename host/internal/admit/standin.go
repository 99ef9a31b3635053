package admit

import (
	"bytes"
	"crypto/aes"
	"crypto/cipher"
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/rawjson"
	"quarantine.example/quarantine/host/internal/wire"
)

const standInPrefix = "qv_"

// standIns encrypts the cursors, ids and state that a client must hand back to a server.
// Some clients show them to their model, and a server cannot make ciphertext spell anything.
type standIns struct {
	aead     cipher.AEAD
	nonceKey []byte
}

func newStandIns(store *cache.Store) standIns {
	block, _ := aes.NewCipher(store.Secret("stand-ins")) // neither fails for a key of 32 bytes
	aead, _ := cipher.NewGCM(block)
	return standIns{aead, store.Secret("stand-in nonces")}
}

// hide returns the stand-in for a server's text. The nonce is a MAC of the text, so
// that a task has the same id in every message.
func (s standIns) hide(server string, text []byte) string {
	mac := hmac.New(sha256.New, s.nonceKey)
	mac.Write([]byte(server + "\x00"))
	mac.Write(text)
	nonce := mac.Sum(nil)[:s.aead.NonceSize()]
	sealed := s.aead.Seal(bytes.Clone(nonce), nonce, text, []byte(server))
	return standInPrefix + base64.RawURLEncoding.EncodeToString(sealed)
}

// reveal returns the text that a stand-in for this server hides.
func (s standIns) reveal(server string, standIn []byte) (text []byte, ok bool) {
	encoded, ok := bytes.CutPrefix(standIn, []byte(standInPrefix))
	if !ok {
		return nil, false
	}
	sealed, err := base64.RawURLEncoding.AppendDecode(nil, encoded)
	size := s.aead.NonceSize()
	if err != nil || len(sealed) < size {
		return nil, false
	}
	text, err = s.aead.Open(nil, sealed[:size], sealed[size:], []byte(server))
	return text, err == nil
}

// standInFor hides a text of a's server, so that only a's account can hand it back.
func (a *admission) standInFor(text []byte) string {
	return a.standIns.hide(a.context.Account().Qualify(a.envelope.Server), text)
}

// RestoreStandIns returns an account's request as its server must get it, and whether it held any stand-in.
func (p *Pipeline) RestoreStandIns(a clearance.Account, server string, r wire.Request) (wire.Request, bool, error) {
	server = a.Qualify(server)
	var edits []rawjson.Edit
	for name, member := range r.Params.Members() {
		if name.Str() == "arguments" {
			continue
		}
		for v := range member.Strings() {
			if text, ok := p.standIns.reveal(server, v.Text()); ok {
				edits = append(edits, rawjson.Edit{At: v, With: rawjson.AppendString(nil, text)})
			}
		}
	}
	if edits == nil {
		return r, false, nil
	}
	restored, err := wire.ParseRequest(rawjson.Splice(r.Root, edits...))
	return restored, true, err
}
