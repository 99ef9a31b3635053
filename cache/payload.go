package cache

import (
	"cmp"
	"encoding/binary"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"
	"time"

	"github.com/gofrs/flock"

	"quarantine.example/quarantine/clearance"
)

// The errors for a payload that cannot be read.
var (
	ErrExpired = errors.New("its payload has expired")
	ErrDamaged = errors.New("its stored payload is damaged")
)

type segment struct {
	id      int64 // when it was started, in nanoseconds
	size    int64
	written time.Time
}

// payloads is the folder of append-only segments.
type payloads struct {
	dir    string
	lock   *flock.Flock
	others atomic.Int64 // what the rest of the store takes of the quota
	ttl    atomic.Int64

	mu       sync.Mutex
	quota    int64
	segments []segment // oldest first
	file     *os.File  // the last segment, or nil if the next write starts one
}

// payloadsLock is held by whoever may write or delete segments.
const payloadsLock = "payloads.lock"

func (s *Store) openPayloads() error {
	p := &s.payloads
	p.dir, p.lock = s.path("payloads"), flock.New(s.path(payloadsLock))
	if err := os.MkdirAll(p.dir, 0o700); err != nil {
		return writeError(err)
	}
	if err := p.lock.Lock(); err != nil { // only Sweep can hold it, and not for long
		return writeError(err)
	}
	return writeError(p.list())
}

func (p *payloads) list() error {
	entries, err := os.ReadDir(p.dir)
	for _, e := range entries {
		var id int64
		if info, err := e.Info(); err == nil {
			if _, err := fmt.Sscanf(e.Name(), "%x.seg", &id); err == nil {
				p.segments = append(p.segments, segment{id, info.Size(), info.ModTime()})
			}
		}
	}
	return err
}

// Sweep deletes the expired payloads of the store in dir, unless it is open, and so does that itself.
// keep says how long payloads are kept; if it returns zero, none is deleted.
func Sweep(dir string, keep func() time.Duration) {
	p := payloads{dir: filepath.Join(dir, "payloads"), lock: flock.New(filepath.Join(dir, payloadsLock))}
	if _, err := os.Stat(p.dir); err != nil {
		return
	}
	if locked, _ := p.lock.TryLock(); !locked {
		return
	}
	defer p.close()
	if p.list() == nil && len(p.segments) > 0 {
		p.retain(keep(), math.MaxInt64)
	}
}

// Retain sets how long payloads are kept, and how much they and the log may take
// together, and deletes those that are due. Until it is called, nothing is dropped.
func (s *Store) Retain(keep time.Duration, quota int64) { s.payloads.retain(keep, quota) }

func (p *payloads) retain(keep time.Duration, quota int64) {
	p.ttl.Store(int64(keep))
	p.mu.Lock()
	p.quota = quota
	p.mu.Unlock()
	p.sweep()
}

// Keep returns how long payloads are kept.
func (s *Store) Keep() time.Duration { return s.payloads.keep() }

func (p *payloads) keep() time.Duration { return time.Duration(p.ttl.Load()) }

func (p *payloads) path(id int64) string { return filepath.Join(p.dir, fmt.Sprintf("%016x.seg", id)) }

// Written is a payload whose bytes are on disk. It can be read once a Tx indexes it.
type Written struct {
	digest clearance.Digest
	place  [4]int64 // segment, offset, length, and when it was written
}

// Write stores a payload's bytes.
func (s *Store) Write(t clearance.Text) (Written, error) {
	if err := cmp.Or(s.usable(), s.injected(), s.space.take(len(t.Bytes()))); err != nil {
		return Written{}, err
	}
	p, now := &s.payloads, time.Now()
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.file != nil && p.quota > 0 && p.last().size+int64(len(t.Bytes())) > p.segmentBytes() {
		p.rotate()
		p.drop(now)
	}
	if p.file == nil {
		id := now.UnixNano()
		if len(p.segments) > 0 {
			id = max(id, p.last().id+1)
		}
		file, err := os.OpenFile(p.path(id), os.O_WRONLY|os.O_CREATE|os.O_EXCL, 0o600)
		if err != nil {
			return Written{}, writeError(err)
		}
		p.file, p.segments = file, append(p.segments, segment{id: id})
	}
	last := p.last()
	w := Written{t.Digest(), [4]int64{last.id, last.size, int64(len(t.Bytes())), now.UnixNano()}}
	n, err := p.file.WriteAt(t.Bytes(), last.size)
	last.size, last.written = last.size+int64(n), now
	if err != nil {
		return w, cmp.Or(s.space.check(), writeError(err)) // a disk that has just filled up must stop Badger's writes too
	}
	return w, nil
}

// Index makes a written payload readable by its digest.
func (tx *Tx) Index(w Written) {
	place := make([]byte, 0, 32)
	for _, n := range w.place {
		place = binary.AppendVarint(place, n)
	}
	tx.set([]byte(payloadKey+string(w.digest[:])), place, tx.store.Keep())
}

// Payload returns the payload with this digest, having checked it.
func (s *Store) Payload(d clearance.Digest) (clearance.Text, error) {
	value, err := s.get([]byte(payloadKey + string(d[:])))
	if err != nil {
		return clearance.Text{}, err
	}
	if value == nil {
		return clearance.Text{}, ErrExpired
	}
	var place [4]int64
	for i := range place {
		var n int
		place[i], n = binary.Varint(value)
		if n <= 0 || place[i] < 0 || i == 2 && place[i] > 1<<30 {
			return clearance.Text{}, ErrDamaged
		}
		value = value[n:]
	}
	if keep := s.Keep(); keep > 0 && time.Since(time.Unix(0, place[3])) > keep {
		return clearance.Text{}, ErrExpired
	}
	file, err := os.Open(s.payloads.path(place[0]))
	if errors.Is(err, fs.ErrNotExist) {
		return clearance.Text{}, ErrExpired
	} else if err != nil {
		return clearance.Text{}, writeError(err)
	}
	defer file.Close()
	data := make([]byte, place[2])
	_, err = file.ReadAt(data, place[1])
	if text := clearance.NewText(data); err == nil && text.Digest() == d {
		return text, nil
	}
	return clearance.Text{}, ErrDamaged
}

func (p *payloads) last() *segment { return &p.segments[len(p.segments)-1] }

func (p *payloads) rotate() {
	if p.file != nil {
		_ = p.file.Close() // what it holds is checked when it is read
		p.file = nil
	}
}

func (p *payloads) limit() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.quota
}

func (p *payloads) sweep() {
	p.mu.Lock()
	defer p.mu.Unlock()
	// A segment expires with its newest payload, so none may span much of their life.
	if now := time.Now(); p.keep() > 0 {
		if p.file != nil && now.Sub(time.Unix(0, p.last().id)) > p.keep()/8 {
			p.rotate()
		}
		p.drop(now)
	}
}

func (p *payloads) segmentBytes() int64 { return min(32<<20, p.quota/32) }

// drop deletes the oldest segments, while they have expired or the store is over its quota.
func (p *payloads) drop(now time.Time) {
	total := p.total()
	room := p.quota - p.others.Load() - p.segmentBytes() // the next segment must fit too
	for len(p.segments) > 0 && (p.file == nil || len(p.segments) > 1) {
		oldest := p.segments[0]
		expired := now.Sub(oldest.written) > p.keep()
		// The newest payloads always get a quarter of the quota, so that handles work beside a large log.
		crowdedOut := total > room && total-oldest.size >= p.quota/4
		if !expired && !crowdedOut {
			return
		}
		if err := os.Remove(p.path(oldest.id)); err != nil && !errors.Is(err, fs.ErrNotExist) {
			return
		}
		p.segments = p.segments[1:]
		total -= oldest.size
	}
}

func (p *payloads) total() (n int64) {
	for _, s := range p.segments {
		n += s.size
	}
	return n
}

func (p *payloads) size() int64 {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.total()
}

func (p *payloads) close() error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.lock != nil {
		defer p.lock.Close()
	}
	if p.file == nil {
		return nil
	}
	defer p.rotate()
	return p.file.Sync()
}
