package cache

import (
	"encoding/binary"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/go-json-experiment/json"

	"quarantine.example/quarantine/clearance"
)

// link returns the link of record seq: SHA-256 over the link before it, seq as
// 8 big-endian bytes, and the digest of its body. The link before the first is zero.
func link(previous clearance.Digest, seq uint64, body clearance.Digest) clearance.Digest {
	var b [72]byte
	copy(b[:], previous[:])
	binary.BigEndian.PutUint64(b[32:], seq)
	copy(b[40:], body[:])
	return clearance.Sum(b[:])
}

// Entry is a record as it is stored. Body is valid only during the call that it is passed to.
type Entry struct {
	Seq  uint64
	Link clearance.Digest
	Body []byte
}

func entryOf(seq uint64, value []byte) Entry {
	e := Entry{Seq: seq}
	e.Body = value[copy(e.Link[:], value):]
	return e
}

// Record decodes e.
func (e Entry) Record() (r clearance.Record, err error) {
	if json.Unmarshal(e.Body, &r, lenient) != nil || r.Seq != e.Seq || r.Version != clearance.RecordVersion {
		return r, fmt.Errorf(`record %d cannot be read; run "quarantine verify"`, e.Seq)
	}
	return r, nil
}

// Append adds r to the log, with its version, number and time, and returns the number.
func (tx *Tx) Append(r clearance.Record) uint64 {
	r.Version, r.Seq, r.Time = clearance.RecordVersion, tx.tip.Seq+1, time.Now().UTC().Truncate(time.Millisecond)
	body, err := json.Marshal(&r, lenient)
	if err != nil {
		tx.fail(errWrite)
	}
	tx.tip = Checkpoint{Seq: r.Seq, Link: link(tx.tip.Link, r.Seq, clearance.Sum(body))}
	tx.set(withSeq(recordKey, r.Seq), slices.Concat(tx.tip.Link[:], body), 0)
	switch {
	case r.Request != nil:
		tx.set([]byte(callKey+r.Call+"q"), withSeq("", r.Seq), 0)
		return r.Seq
	case r.Result != nil:
		tx.set([]byte(callKey+r.Call+"r"), withSeq("", r.Seq), 0)
		if r.Result.Exposure == "" {
			return r.Seq
		}
	}
	if r.Context != "" {
		tx.set(withSeq(contextKey+r.Context+"\x00", r.Seq), nil, 0)
	}
	return r.Seq
}

// Last returns the number of the last record.
func (tx *Tx) Last() uint64 { return tx.tip.Seq }

// Last returns the number of the last record.
func (s *Store) Last() uint64 {
	s.mu.Lock()
	defer s.mu.Unlock()
	return s.tip.Seq
}

// Position names the log as it stands, so that [Store.Reached] can later tell it from any other.
// Of two positions of one log, the later sorts last.
func (s *Store) Position() string { return *s.position.Load() }

func (s *Store) setTip(tip Checkpoint) {
	s.tip = tip
	s.position.Store(new(s.positionAt(tip.Seq, tip.Link)))
}

func (s *Store) positionAt(seq uint64, link clearance.Digest) string {
	key := s.PublicKey()
	return string(slices.Concat(withSeq("", seq), link[:8], key[:8]))
}

// Reached reports whether this store's log has ever stood at position.
// If not, it is another store, or an older copy of the same one.
func (s *Store) Reached(position string) (bool, error) {
	if len(position) != len(s.Position()) {
		return false, nil
	}
	seq := seqOf([]byte(position[:8]))
	if seq == 0 {
		return position == s.positionAt(0, clearance.Digest{}), nil
	}
	e, err := s.entry(seq)
	if errors.Is(err, ErrNoRecord) {
		return false, nil
	}
	return err == nil && position == s.positionAt(seq, e.Link), err
}

// ErrNoRecord is the error for a record that is not in the store or its archive.
var ErrNoRecord = errors.New("no such record")

func (s *Store) entry(seq uint64) (Entry, error) {
	value, err := s.get(withSeq(recordKey, seq))
	if err != nil || value != nil && seq >= s.archive.end.Load() {
		return entryOf(seq, value), err
	}
	entries, err := s.archived(seq / segmentRecords)
	if i := slices.IndexFunc(entries, func(e Entry) bool { return e.Seq == seq }); i >= 0 {
		return entries[i], nil
	}
	return Entry{}, errors.Join(ErrNoRecord, err)
}

// Record returns record number seq.
func (s *Store) Record(seq uint64) (clearance.Record, error) {
	e, err := s.entry(seq)
	if err != nil {
		return clearance.Record{}, err
	}
	return e.Record()
}

// Entries calls f on each record from number from on, archived ones too: upward, or downward if reverse is set.
func (s *Store) Entries(from uint64, reverse bool, f func(Entry) error) (err error) {
	// from is always the next record that is due. It can be archived at any moment.
	visit := func(e Entry) error {
		from = e.Seq + 1
		if reverse {
			from = e.Seq - 1
		}
		err = f(e)
		return err
	}
	for err == nil {
		if from < s.archive.end.Load() {
			segment := from / segmentRecords
			err = s.eachArchived(from, reverse, visit)
			if reverse && segment == 0 {
				break
			} else if from = (segment + 1) * segmentRecords; reverse {
				from = segment*segmentRecords - 1
			}
			continue
		}
		if failed := s.scan(recordKey, withSeq(recordKey, from), reverse, func(key, value []byte) error {
			if min(from, seqOf(key)) < s.archive.end.Load() {
				return Stop
			}
			return visit(entryOf(seqOf(key), value))
		}); failed != nil {
			return failed
		}
		if end := s.archive.end.Load(); reverse && end > 0 {
			from = min(from, end-1)
		} else if from >= end {
			break
		}
	}
	return ignoreStop(err)
}

// CallRecords returns the numbers of a call's request and result. Each is 0 if there is none.
func (s *Store) CallRecords(call string) (request, result uint64, err error) {
	if request, err = s.indexed(callKey + call + "q"); err == nil {
		result, err = s.indexed(callKey + call + "r")
	}
	return request, result, err
}

func (s *Store) indexed(key string) (uint64, error) {
	value, err := s.get([]byte(key))
	if len(value) != 8 {
		return 0, err
	}
	return seqOf(value), nil
}

// History calls f, in order, on the number of each of a context's sources, trace steps and events.
func (s *Store) History(context string, from uint64, f func(seq uint64) error) error {
	s.checking.Wait() // a source that damage hides would leave a trace looking clean
	prefix := contextKey + context + "\x00"
	return s.scan(prefix, withSeq(prefix, from), false, func(key, _ []byte) error { return f(seqOf(key)) })
}

// Released notes that record seq released text with no frame, which nothing but its digest ties to it.
func (tx *Tx) Released(text clearance.Digest, seq uint64) {
	tx.set(withSeq(releasedKey+string(text[:16]), seq), nil, 0)
}

// Releases calls f, newest first, on the number of each record that released text with no frame.
func (s *Store) Releases(text clearance.Digest, f func(seq uint64) error) error {
	prefix := releasedKey + string(text[:16])
	return s.scan(prefix, withSeq(prefix, math.MaxUint64), true, func(key, _ []byte) error { return f(seqOf(key)) })
}

// Addresses is some of a context's history of web addresses.
type Addresses struct {
	Written bool // the model wrote them; otherwise a server showed them
	IDs     []clearance.AddressID
}

// AddAddresses stores the addresses that came with record seq, for as long as payloads are kept.
func (tx *Tx) AddAddresses(context string, seq uint64, a Addresses) {
	value, ttl := make([]byte, 1, 1+8*len(a.IDs)), tx.store.payloads.keep()
	if a.Written { // these outlast any showing, since forgetting one would let an echo count
		value[0], ttl = 1, 0
	}
	for _, id := range a.IDs {
		value = binary.BigEndian.AppendUint64(value, uint64(id))
	}
	tx.set(withSeq(addressKey+context+"\x00", seq), value, ttl)
}

// EachAddresses calls f, in order, on what was stored for a context from record number from on.
func (tx *Tx) EachAddresses(context string, from uint64, f func(Addresses)) {
	prefix := addressKey + context + "\x00"
	var a Addresses
	err := tx.store.scan(prefix, withSeq(prefix, from), false, func(_, value []byte) error {
		if len(value)%8 != 1 {
			return tx.store.damaged()
		}
		a.Written, a.IDs = value[0] == 1, a.IDs[:0]
		for id := range slices.Chunk(value[1:], 8) {
			a.IDs = append(a.IDs, clearance.AddressID(seqOf(id)))
		}
		f(a)
		return nil
	})
	if err != nil {
		tx.fail(err)
	}
}
