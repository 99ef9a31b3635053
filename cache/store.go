// Package cache is quarantine's store: the audit log, the state that decisions
// rest on, the derivation cache, and the payloads and modules that replay needs.
//
// A state folder holds:
//
//	format     the store's format version
//	key        the seed of the host's Ed25519 key
//	head       the last signed checkpoint, outside Badger so that a lost tail shows
//	db/        Badger: records, their indexes, and state
//	payloads/  payload bytes, in append-only segments that expire whole
//	modules/   guest modules, by digest
//	archive/   old records, moved out of Badger
//
// Payloads are indexed in Badger but kept beside it: deleting a segment frees
// its space and its secrets at once, which no Badger compaction promises.
package cache

import (
	"crypto/ed25519"
	"crypto/hkdf"
	"crypto/rand"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/dgraph-io/badger/v4/options"
	"github.com/google/renameio/v2/maybe"
	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
)

// Format is the version of the state folder's layout that this code uses.
const Format = 1

// Store is one state folder. Only one process can have it open.
type Store struct {
	dir      string
	db       *badger.DB
	log      zerolog.Logger
	key      ed25519.PrivateKey
	mac      []byte
	payloads payloads
	space    space
	archive  archive
	version  atomic.Uint64 // of the last commit, at which readers read
	damage   atomic.Pointer[error]
	checking sync.WaitGroup

	mu   sync.Mutex // held for each Update
	tip  Checkpoint // the last record, unsigned
	hot  *lru.LRU[string, hotEntry]
	lost string

	signing sync.Mutex
	signed  Checkpoint
}

// Open opens the store in dir, which must exist, and makes one if it is empty.
func Open(dir string, log zerolog.Logger) (_ *Store, err error) {
	s := &Store{dir: dir, log: log, space: space{dir: dir}}
	s.hot, _ = lru.NewLRU[string, hotEntry](4096, nil)
	for _, step := range []func() error{s.space.check, s.checkFormat, s.openBadger} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, step := range []func() error{s.checkTables, s.loadKey, s.openPayloads, s.loadTip} {
		if err := step(); err != nil {
			s.checking.Wait()
			return nil, errors.Join(err, s.db.Close())
		}
	}
	return s, nil
}

// Close signs the log's head and closes the store.
func (s *Store) Close() error {
	_, err := s.Checkpoint()
	s.checking.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.damage.Store(new(errors.New("the store is closed")))
	return errors.Join(err, s.payloads.close(), s.db.Close())
}

// Key returns the host's signing key.
func (s *Store) Key() ed25519.PrivateKey { return s.key }

// Secret returns a key for one purpose, derived from the host's own.
func (s *Store) Secret(purpose string) []byte {
	secret, _ := hkdf.Key(sha256.New, s.key.Seed(), nil, purpose, 32) // fails only for a far longer key
	return secret
}

func (s *Store) path(name ...string) string { return filepath.Join(s.dir, filepath.Join(name...)) }

// readOrCreate returns a small file's contents, first writing initial if there is no such file.
func (s *Store) readOrCreate(name string, initial []byte) ([]byte, error) {
	data, err := os.ReadFile(s.path(name))
	if errors.Is(err, fs.ErrNotExist) {
		data, err = initial, maybe.WriteFile(s.path(name), initial, 0o600)
	}
	return data, writeError(err)
}

func writeError(err error) error {
	if err == nil {
		return nil
	}
	return fmt.Errorf("cannot use the state folder: %w; check its permissions and free space", err)
}

func (s *Store) checkFormat() error {
	data, err := s.readOrCreate("format", fmt.Appendln(nil, Format))
	if err != nil {
		return err
	}
	if found, _ := strconv.Atoi(strings.TrimSpace(string(data))); found != Format {
		return fmt.Errorf("the store in %s has format %d, and this quarantine reads format %d; upgrade quarantine", s.dir, found, Format)
	}
	return nil
}

func (s *Store) loadKey() error {
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it cannot fail
	seed, err := s.readOrCreate("key", seed)
	if err != nil {
		return err
	}
	if len(seed) != ed25519.SeedSize {
		return fmt.Errorf("the key in %s is damaged; restore it from a backup, or remove it to start a new one", s.path("key"))
	}
	s.key = ed25519.NewKeyFromSeed(seed)
	s.mac = s.Secret("derivations")
	return nil
}

// ErrLocked is the error for a store that another process has open.
var ErrLocked = errors.New("another process has the store open")

func (s *Store) openBadger() (err error) {
	defer func() { // Badger panics on some kinds of damage
		if recover() != nil {
			err = s.damaged()
		}
	}()
	// A kill between creating and sizing one of these leaves a file that Badger refuses.
	entries, _ := os.ReadDir(s.path("db"))
	for _, e := range entries {
		if info, err := e.Info(); err == nil && info.Size() == 0 && slices.Contains([]string{".mem", ".vlog"}, filepath.Ext(e.Name())) {
			_ = os.Remove(s.path("db", e.Name()))
		}
	}
	// Sized for a laptop. The store orders its own commits, so it needs no oracle.
	s.db, err = badger.OpenManaged(badger.DefaultOptions(s.path("db")).
		WithLogger(nil).WithMetricsEnabled(false).WithDetectConflicts(false).
		WithMemTableSize(8 << 20).WithNumMemtables(3).WithNumCompactors(2).
		WithValueThreshold(128 << 10).WithValueLogFileSize(32 << 20).WithVerifyValueChecksum(true).
		WithBlockCacheSize(4 << 20).WithChecksumVerificationMode(options.OnBlockRead))
	switch {
	case err == nil:
		s.version.Store(s.db.MaxVersion())
		return nil
	case strings.Contains(err.Error(), "Another process is using"):
		return fmt.Errorf(`%w in %s; end it with "quarantine stop"`, ErrLocked, s.dir)
	case strings.Contains(err.Error(), "permission denied"), strings.Contains(err.Error(), "read-only"), strings.Contains(err.Error(), "no space"):
		return writeError(err)
	}
	return s.damaged()
}

// damaged leaves out Badger's own message, which may quote stored bytes.
func (s *Store) damaged() error {
	return fmt.Errorf("the store in %s is damaged; restore that folder from a backup, or move it aside to start an empty one, which taints every context", s.path("db"))
}

// checkTables looks for damage at once, because Badger reads a damaged block as
// missing keys, and a missing context would come back clean.
func (s *Store) checkTables() error {
	check := func() {
		defer func() {
			if recover() != nil {
				s.damage.Store(new(s.damaged()))
			}
		}()
		if s.db.VerifyChecksum() != nil {
			s.damage.Store(new(s.damaged()))
		}
	}
	if s.tableBytes() > 64<<20 { // too much to hold up the first reply for
		s.checking.Go(check)
	} else {
		check()
	}
	return s.usable()
}

func (s *Store) usable() error {
	if err := s.damage.Load(); err != nil {
		return *err
	}
	return nil
}

func (s *Store) tableBytes() (n int64) {
	for _, level := range s.db.Levels() {
		n += level.Size
	}
	return n
}

// Usage is how much a store holds.
type Usage struct {
	Records  uint64 `json:"records"`
	Log      int64  `json:"log_bytes"`
	Payloads int64  `json:"payload_bytes"`
}

// Usage reports how much the store holds.
func (s *Store) Usage() Usage { return Usage{s.Last(), s.tableBytes(), s.payloads.size()} }

// PublicKey returns the key that verifies the log.
func (s *Store) PublicKey() clearance.PublicKey { return clearance.PublicKeyOf(s.key) }
