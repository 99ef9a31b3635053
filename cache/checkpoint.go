package cache

import (
	"crypto/ed25519"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"

	"github.com/go-json-experiment/json"
	"github.com/google/renameio/v2/maybe"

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

// Checkpoint signs the log as it stands, syncs it to disk, and only then moves the head.
func (s *Store) Checkpoint() (Checkpoint, error) {
	s.signing.Lock()
	defer s.signing.Unlock()
	var c Checkpoint
	err := s.Update(func(tx *Tx) error { c = tx.tip; return nil })
	if err != nil || s.signed.Signature != nil && c.Seq == s.signed.Seq {
		return s.signed, err
	}
	c.Signature = ed25519.Sign(s.key, c.message())
	data, err := json.Marshal(c)
	if err == nil && c.Seq > 0 {
		err = s.Update(func(tx *Tx) error { tx.set(withSeq(checkpointKey, c.Seq), data, 0); return nil })
	}
	if err == nil && s.db.Sync() != nil {
		err = errWrite
	}
	if err == nil {
		err = writeError(maybe.WriteFile(s.path("head"), data, 0o600))
	}
	if err != nil {
		return s.signed, err
	}
	s.signed = c
	s.db.SetDiscardTs(s.version.Load())
	return c, nil
}

// Tend does the store's upkeep. Call it about once a second.
func (s *Store) Tend() error {
	s.payloads.sweep()
	if err := s.space.check(); err != nil {
		return err
	}
	_, err := s.Checkpoint()
	return err
}

// loadTip finds the last record, and holds the log against its signed head.
func (s *Store) loadTip() error {
	err := s.Entries(math.MaxUint64, true, func(e Entry) error {
		s.tip = Checkpoint{Seq: e.Seq, Link: e.Link}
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
	head, ok := parseCheckpoint(data, s.PublicKey())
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
// "" if it did not. The next Checkpoint replaces that head, so record this first.
func (s *Store) Lost() string { return s.lost }
