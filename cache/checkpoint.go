package cache

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
)

// Checkpoint vouches for the log up to one record. Its signature is Ed25519
// over "quarantine checkpoint v1\nSEQ\nLINK\n".
type Checkpoint struct {
	Seq       uint64           `json:"seq"`
	Link      clearance.Digest `json:"link"`
	Signature []byte           `json:"signature"`
}

func (c Checkpoint) message() []byte {
	return fmt.Appendf(nil, "quarantine checkpoint v1\n%d\n%s\n", c.Seq, c.Link)
}

func (c Checkpoint) signedBy(key clearance.PublicKey) bool {
	return ed25519.Verify(key[:], c.message(), c.Signature)
}

func parseCheckpoint(data []byte, key clearance.PublicKey) (c Checkpoint, ok bool) {
	ok = json.Unmarshal(data, &c) == nil && c.signedBy(key)
	return c, ok
}

// sign returns c with its signature, and as it is stored.
func (s *Store) sign(c Checkpoint) (Checkpoint, []byte) {
	c.Signature = ed25519.Sign(s.key, c.message())
	data, _ := json.Marshal(c) // it cannot fail
	return c, data
}

// Checkpoint signs the log as it stands, syncs it to disk, and only then moves the head.
func (s *Store) Checkpoint() (Checkpoint, error) {
	s.signing.Lock()
	defer s.signing.Unlock()
	if err := s.checkInPlace(); err != nil {
		return s.signed, err
	}
	var c Checkpoint
	err := s.Update(func(tx *Tx) error { c = tx.tip; return nil })
	if err != nil || s.signed.Signature != nil && c.Seq == s.signed.Seq {
		return s.signed, err
	}
	if s.lost != "" && c.Seq == s.cut {
		return s.signed, errors.New(s.lost) // until the log says so, the old head is the only evidence
	}
	c, data := s.sign(c)
	if c.Seq > 0 {
		err = s.Update(func(tx *Tx) error { tx.set(withSeq(checkpointKey, c.Seq), data, 0); return nil })
	}
	if err == nil {
		err = s.use(s.syncBadger)
	}
	if err == nil {
		err = writeError(writeFile(s.path("head"), data))
	}
	if err != nil {
		return s.signed, err
	}
	s.signed = c
	s.discard.Store(s.version.Load())
	s.db.SetDiscardTs(s.discard.Load())
	return c, nil
}

// loadTip finds the last record, and holds the log against its signed head.
func (s *Store) loadTip() error {
	s.setTip(Checkpoint{})
	err := s.Entries(math.MaxUint64, true, func(e Entry) error {
		s.setTip(Checkpoint{Seq: e.Seq, Link: e.Link})
		return Stop
	})
	if err != nil {
		return err
	}
	data, err := os.ReadFile(s.path("head"))
	if errors.Is(err, fs.ErrNotExist) && s.tip.Seq == 0 {
		_, err = s.Checkpoint()
		return err
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return writeError(err)
	}
	head, ok := parseCheckpoint(data, s.PublicKey())
	s.cut = s.tip.Seq
	switch e, err := s.entry(head.Seq); {
	case !ok:
		s.lost = "the signed head is missing, or is not this host's"
	case head.Seq > s.tip.Seq:
		s.lost = fmt.Sprintf("records %d to %d are missing: the log ends before its signed head", s.tip.Seq+1, head.Seq)
	case head.Seq > 0 && (err != nil || e.Link != head.Link):
		s.lost = fmt.Sprintf("record %d is not the one that the signed head vouches for", head.Seq)
	default:
		s.signed = head
	}
	return nil
}

// Lost says how the log fell short of its signed head when it was opened, or
// "" if it did not. That head stays until another record is added, which must say so.
func (s *Store) Lost() string { return s.lost }
