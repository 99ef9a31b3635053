package cache

import (
	"bytes"
	"cmp"
	"encoding/binary"
	"errors"
	"slices"

	"github.com/dgraph-io/badger/v4"

	"quarantine.example/quarantine/clearance"
)

// firsts returns the value of the first key that has each prefix, or nil. The
// prefixes have 9 bytes or more, and share the first. It takes them in one pass,
// in order, which is several times quicker than a look-up for each.
func (s *Store) firsts(prefixes [][]byte) (values [][]byte, err error) {
	if len(prefixes) == 0 {
		return nil, nil
	}
	type place struct {
		head uint64
		i    int
	}
	order := make([]place, len(prefixes))
	for i, prefix := range prefixes {
		order[i] = place{binary.BigEndian.Uint64(prefix[1:]), i}
	}
	slices.SortFunc(order, func(a, b place) int {
		if a.head != b.head {
			return cmp.Compare(a.head, b.head)
		}
		return bytes.Compare(prefixes[a.i], prefixes[b.i])
	})
	err = s.view(func(txn *badger.Txn) (err error) {
		values = make([][]byte, len(prefixes))
		it := txn.NewIterator(badger.IteratorOptions{Prefix: prefixes[0][:1]})
		defer it.Close()
		it.Seek(prefixes[order[0].i])
		for _, at := range order {
			for steps := 0; it.Valid() && bytes.Compare(it.Item().Key(), prefixes[at.i]) < 0; steps++ {
				if steps < 6 {
					it.Next()
				} else {
					it.Seek(prefixes[at.i])
				}
			}
			if it.ValidForPrefix(prefixes[at.i]) {
				if values[at.i], err = it.Item().ValueCopy([]byte{}); err != nil {
					return s.damaged()
				}
			}
		}
		return nil
	})
	return values, err
}

// EverReleased reports which of texts have any Releases.
func (s *Store) EverReleased(texts []clearance.Digest) ([]bool, error) {
	s.checking.Wait()
	prefixes, room := make([][]byte, len(texts)), make([]byte, 0, 17*len(texts))
	for i := range texts {
		room = append(append(room, releasedKey...), texts[i][:16]...)
		prefixes[i] = room[17*i:]
	}
	values, err := s.firsts(prefixes)
	found := make([]bool, len(texts))
	for i, value := range values {
		found[i] = value != nil
	}
	return found, err
}

// Results returns the record of each call's result, or a zero record if there is none.
func (s *Store) Results(calls ...string) ([]clearance.Record, error) {
	keys := make([][]byte, len(calls))
	for i, call := range calls {
		if len(call) < 7 || len(call) > 64 { // no id is
			call = "-------"
		}
		keys[i] = []byte(callKey + call + "r")
	}
	seqs, err := s.firsts(keys)
	if err != nil {
		return nil, err
	}
	for i, seq := range seqs {
		keys[i] = withSeq(recordKey, 0)
		if len(seq) == 8 {
			copy(keys[i][1:], seq)
		}
	}
	values, err := s.firsts(keys)
	if err != nil {
		return nil, err
	}
	records := make([]clearance.Record, len(calls))
	for i, value := range values {
		var r clearance.Record
		switch seq := seqOf(keys[i]); {
		case seq == 0:
			continue
		case value == nil || seq < s.archive.end.Load():
			r, err = s.Record(seq)
		default:
			r, err = entryOf(seq, value).Record()
		}
		if err != nil && !errors.Is(err, ErrNoRecord) {
			return nil, err
		}
		if r.Result != nil && r.Call == calls[i] { // a lost record's number is used again
			records[i] = r
		}
	}
	return records, nil
}
