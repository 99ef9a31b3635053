package cache

import (
	"bufio"
	"bytes"
	"cmp"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"time"
)

// segmentRecords is how many records one archive file holds. They share all but
// the last byte of their keys, which lets Badger drop them as a prefix.
const segmentRecords = 256

// batchSegments is how many files are moved at once. Badger stands still while it drops their records.
const batchSegments = 64

// archive is the folder of old records. A file is gzipped lines of "SEQ LINK BODY".
type archive struct {
	dir string
	// end is the first record after the last file. Badger's copies of those before
	// it do not count, since a kill can leave any part of them behind.
	end    atomic.Uint64
	moving sync.Mutex

	mu      sync.Mutex
	bytes   int64 // on disk, or 0 if not yet measured
	segment uint64
	entries []Entry // of the last file that was read, since readers go in order
}

const archiveName = "%012d.log.gz"

func (s *Store) archivePath(segment uint64) string {
	return s.path("archive", fmt.Sprintf(archiveName, segment*segmentRecords))
}

func (s *Store) openArchive() error {
	s.archive.dir = s.path("archive")
	files, err := os.ReadDir(s.archive.dir)
	for _, file := range slices.Backward(files) {
		var start uint64
		if _, err := fmt.Sscanf(file.Name(), archiveName, &start); err == nil && s.archivePath(start/segmentRecords) == s.path("archive", file.Name()) {
			s.archive.end.Store(start + segmentRecords)
			break
		}
	}
	if errors.Is(err, fs.ErrNotExist) {
		return nil
	}
	return writeError(err)
}

func (a *archive) size() int64 {
	a.mu.Lock()
	defer a.mu.Unlock()
	if a.bytes == 0 && a.end.Load() > 0 {
		a.bytes = folderBytes(a.dir)
	}
	return a.bytes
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

// eachArchived visits the entries of the file that holds from, starting there.
func (s *Store) eachArchived(from uint64, reverse bool, f func(Entry) error) error {
	entries, err := s.archived(from / segmentRecords)
	order := slices.All(entries)
	if reverse {
		order = slices.Backward(entries)
	}
	for _, e := range order {
		if err == nil && (e.Seq == from || e.Seq < from == reverse) {
			err = f(e)
		}
	}
	return err
}

// Archive moves whole segments of records from before a time out of Badger into
// compressed files, where they can still be read and verified. It returns how many it moved.
func (s *Store) Archive(before time.Time) (moved int, err error) {
	for n := -1; n != 0 && err == nil; moved += n {
		n, err = s.archiveBatch(before)
	}
	return moved, err
}

func (s *Store) archiveBatch(before time.Time) (moved int, err error) {
	a := &s.archive
	a.moving.Lock()
	defer a.moving.Unlock()
	signed, err := s.Checkpoint()
	if err != nil {
		return 0, err
	}
	for range batchSegments {
		segment := a.end.Load() / segmentRecords
		if (segment+1)*segmentRecords > signed.Seq { // the head's own record stays
			break
		}
		n, done, err := s.writeArchive(segment, before)
		if err != nil {
			return moved, err
		} else if !done {
			break
		}
		moved += n
		a.end.Add(segmentRecords)
	}
	a.mu.Lock()
	a.bytes = 0
	a.mu.Unlock()
	return moved, s.dropArchived()
}

// writeArchive writes one segment's file, unless its last record is too new.
func (s *Store) writeArchive(segment uint64, before time.Time) (records int, done bool, err error) {
	var file bytes.Buffer
	var last Entry
	zipped := gzip.NewWriter(&file)
	err = s.scan(segmentPrefix(segment), nil, false, func(key, value []byte) error {
		last, records = entryOf(seqOf(key), slices.Clone(value)), records+1
		_, err := fmt.Fprintf(zipped, "%d %s %s\n", last.Seq, last.Link, last.Body)
		return err
	})
	if err != nil || records == 0 { // with none, its file was taken away and may be put back
		return 0, err == nil, err
	}
	if r, err := last.Record(); err != nil || !r.Time.Before(before) {
		return 0, false, err
	}
	if err := errors.Join(zipped.Close(), os.MkdirAll(s.archive.dir, 0o700)); err != nil {
		return 0, false, writeError(err)
	}
	if _, err := os.Stat(s.archivePath(segment)); err == nil {
		return 0, false, fmt.Errorf(`%s was put there while the store was open; run "quarantine stop"`, s.archivePath(segment))
	}
	return records, true, writeError(writeFile(s.archivePath(segment), file.Bytes()))
}

func segmentPrefix(segment uint64) string {
	return string(withSeq(recordKey, segment*segmentRecords)[:8])
}

// dropArchived takes out of Badger what the archive holds, and what an earlier try left behind.
func (s *Store) dropArchived() error {
	var prefixes [][]byte
	err := s.scan(recordKey, nil, false, func(key, _ []byte) error {
		if seqOf(key) >= s.archive.end.Load() {
			return Stop
		}
		if prefix := key[:8]; len(prefixes) == 0 || !bytes.Equal(prefixes[len(prefixes)-1], prefix) {
			if _, err := os.Stat(s.archivePath(seqOf(key) / segmentRecords)); err == nil {
				prefixes = append(prefixes, slices.Clone(prefix))
			}
		}
		return nil
	})
	if err != nil || prefixes == nil {
		return err
	}
	return s.Update(func(*Tx) error { // Badger refuses writes while it drops
		if err := cmp.Or(s.space.check(), s.settle()); err != nil {
			return err
		}
		if s.db.DropPrefix(prefixes...) != nil {
			return errWrite
		}
		return nil
	})
}
