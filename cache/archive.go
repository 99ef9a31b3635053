package cache

import (
	"bufio"
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"time"

	"github.com/google/renameio/v2/maybe"
)

// segmentRecords is how many records one archive file holds. They share all but
// the last byte of their keys, which lets Badger drop them as a prefix.
const segmentRecords = 256

// archive remembers the last file that was read, since readers go in order.
// A file is gzipped lines of "SEQ LINK BODY".
type archive struct {
	moving  sync.Mutex
	mu      sync.Mutex
	segment uint64
	entries []Entry
}

func (s *Store) archivePath(segment uint64) string {
	return s.path("archive", fmt.Sprintf("%012d.log.gz", segment*segmentRecords))
}

// archived returns one file's entries, and none if there is no such file.
func (s *Store) archived(segment uint64) ([]Entry, error) {
	a := &s.archive
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.entries != nil && a.segment == segment {
		return a.entries, nil
	}
	entries, err := readArchive(s.archivePath(segment))
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, fmt.Errorf("the archive %s is damaged; restore it from a backup", s.archivePath(segment))
	}
	a.segment, a.entries = segment, entries
	return entries, nil
}

func readArchive(path string) (entries []Entry, err error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer file.Close()
	unzipped, err := gzip.NewReader(bufio.NewReader(file))
	if err != nil {
		return nil, err
	}
	data, err := io.ReadAll(unzipped)
	for line := range bytes.Lines(data) {
		seq, rest, _ := bytes.Cut(bytes.TrimSuffix(line, []byte("\n")), []byte(" "))
		link, body, _ := bytes.Cut(rest, []byte(" "))
		e := Entry{Body: body}
		var bad error
		e.Seq, bad = strconv.ParseUint(string(seq), 10, 64)
		err, entries = errors.Join(err, bad, e.Link.UnmarshalText(link)), append(entries, e)
	}
	return entries, err
}

// eachArchived visits the archived entries below firstLive, from the file that holds from.
func (s *Store) eachArchived(from, firstLive uint64, reverse bool, f func(Entry) error) error {
	if !reverse && from >= firstLive {
		return nil
	}
	files, _ := os.ReadDir(s.path("archive"))
	if reverse {
		slices.Reverse(files)
	}
	for _, file := range files {
		var start uint64
		if _, err := fmt.Sscanf(file.Name(), "%d.log.gz", &start); err != nil || start >= firstLive ||
			reverse && start > from || !reverse && start+segmentRecords <= from {
			continue
		}
		entries, err := s.archived(start / segmentRecords)
		if reverse {
			entries = slices.Clone(entries)
			slices.Reverse(entries)
		}
		for _, e := range entries {
			if err == nil && e.Seq < firstLive {
				err = f(e)
			}
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Archive moves whole segments of records from before a time out of Badger into
// compressed files, where they can still be read and verified. It returns how many it moved.
func (s *Store) Archive(before time.Time) (moved int, err error) {
	s.archive.moving.Lock()
	defer s.archive.moving.Unlock()
	signed, err := s.Checkpoint()
	if err != nil {
		return 0, err
	}
	if err := os.MkdirAll(s.path("archive"), 0o700); err != nil {
		return 0, writeError(err)
	}
	var prefixes [][]byte
	var file bytes.Buffer
	zipped, count := gzip.NewWriter(&file), 0
	err = s.scan(recordKey, nil, false, func(key, value []byte) error {
		e := entryOf(seqOf(key), value)
		fmt.Fprintf(zipped, "%d %s %s\n", e.Seq, e.Link, e.Body)
		if count++; (e.Seq+1)%segmentRecords != 0 {
			return nil
		}
		if r, err := e.Record(); err != nil {
			return err
		} else if e.Seq >= signed.Seq || !r.Time.Before(before) {
			return Stop
		}
		if err := errors.Join(zipped.Close(), maybe.WriteFile(s.archivePath(e.Seq/segmentRecords), file.Bytes(), 0o600)); err != nil {
			return writeError(err)
		}
		prefixes, moved = append(prefixes, slices.Clone(key[:len(key)-1])), count
		file.Reset()
		zipped.Reset(&file)
		return nil
	})
	if err != nil || moved == 0 {
		return 0, err
	}
	return moved, s.Update(func(*Tx) error { // Badger refuses writes while it drops
		if s.db.DropPrefix(prefixes...) != nil {
			return errWrite
		}
		return nil
	})
}

// Compact frees the space of large values that have expired. It is slow, and seldom needed.
func (s *Store) Compact() {
	for s.db.RunValueLogGC(0.5) == nil {
		continue
	}
}
