// Package cache is quarantine's store: the audit log, the state that decisions
// rest on, the derivation cache, and the payloads and modules that replay needs.
//
// A state folder holds:
//
//	format     the store's format version
//	key        the seed of the host's Ed25519 key
//	head       the last signed checkpoint, outside Badger so that a lost tail shows
//	db/        Badger: records, their indexes, and state; and JOURNAL, the commits on their way there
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
	"strconv"
	"strings"
	"sync"
	"sync/atomic"

	"github.com/dgraph-io/badger/v4"
	"github.com/google/renameio/v2/maybe"
	lru "github.com/hashicorp/golang-lru/v2/simplelru"
	"github.com/rs/zerolog"

	"quarantine.example/quarantine/clearance"
)

// Format is the version of the state folder's layout that this code uses.
const Format = 2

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
	journal  journal

	inventories inventories

	version  atomic.Uint64 // of Badger's last commit, at which readers read
	discard  atomic.Uint64 // Badger may drop what a read at an earlier version needs
	damage   atomic.Pointer[error]
	checking sync.WaitGroup
	checks   tableChecks
	folder   fs.FileInfo // db/, as it was opened
	tended   int         // how often Tend has run
	position atomic.Pointer[string]
	fault    atomic.Pointer[func() error]
	using    sync.RWMutex // shared by each use of db outside an Update, so that Close waits for it

	mu   sync.Mutex // held for each Update
	tip  Checkpoint // the last record, unsigned
	hot  *lru.LRU[string, hotEntry]
	lost string
	cut  uint64 // the last record when lost was set

	scratch [8 << 10]byte // where a Tx's changes start out

	syncing      sync.Mutex
	owed, synced atomic.Uint64 // counts of durable transactions

	signing sync.Mutex
	signed  Checkpoint
}

// Open opens the store in dir, which must exist, and makes one if it is empty.
//
// vital names the tables in which a missing or outdated entry could let something through.
// Their keys are listed in memory, so that damage to them is always an error.
func Open(dir string, log zerolog.Logger, vital ...string) (_ *Store, err error) {
	s := &Store{dir: dir, log: log, space: space{dir: dir}, inventories: inventories{}}
	for _, name := range vital {
		s.inventories[name] = &inventory{entries: map[string]inventoryEntry{}}
	}
	s.hot, _ = lru.NewLRU[string, hotEntry](4096, nil)
	for _, step := range []func() error{s.space.check, s.checkFormat, s.openBadger} {
		if err := step(); err != nil {
			return nil, err
		}
	}
	for _, step := range []func() error{s.loadKey, s.openPayloads, s.openArchive, s.openJournal, s.loadTip} {
		if err := step(); err != nil {
			s.checking.Wait()
			return nil, errors.Join(err, s.payloads.close(), s.closeJournal(), s.db.Close())
		}
	}
	return s, nil
}

var errClosed = errors.New("the store is closed")

// Close signs the log's head and closes the store. Any use of it then fails.
func (s *Store) Close() error {
	s.archive.moving.Lock()
	defer s.archive.moving.Unlock()
	s.payloads.sweep()
	_, err := s.Checkpoint()
	s.checking.Wait()
	s.mu.Lock()
	defer s.mu.Unlock()
	s.using.Lock()
	defer s.using.Unlock()
	if s.damage.Swap(&errClosed) == &errClosed {
		return nil
	}
	if s.checkInPlace() != nil { // Badger writes and deletes by name as it closes
		return s.payloads.close()
	}
	return errors.Join(err, s.payloads.close(), s.closeJournal(), s.closeBadger())
}

// InjectFaults has f called before each read and write, which fails with f's error. It is for tests.
func (s *Store) InjectFaults(f func() error) { s.fault.Store(&f) }

func (s *Store) injected() error {
	if f := s.fault.Load(); f != nil {
		return (*f)()
	}
	return nil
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
		data, err = initial, writeFile(s.path(name), initial)
	}
	return data, writeError(err)
}

// writeFile replaces a file whole, and returns when the new one would survive a power loss.
func writeFile(path string, data []byte) error {
	if err := maybe.WriteFile(path, data, 0o600); err != nil {
		return err
	}
	_ = syncFile(filepath.Dir(path)) // not every system can sync a folder
	return nil
}

func syncFile(path string) error {
	file, err := os.Open(path)
	if err != nil {
		return err
	}
	defer file.Close()
	return file.Sync()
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
	if found, err := strconv.Atoi(strings.TrimSpace(string(data))); err != nil {
		return fmt.Errorf("%s is damaged; restore it from a backup", s.path("format"))
	} else if found == 1 { // it lacks only the journal, which the release that wrote it would pass over
		return writeError(writeFile(s.path("format"), fmt.Appendln(nil, Format)))
	} else if found != Format {
		return fmt.Errorf("the store in %s has format %d, and this quarantine reads format %d; upgrade quarantine", s.dir, found, Format)
	}
	return nil
}

const withoutKey = `restore it from a backup, or remove it and "head" to start a new one, which taints every context and verifies no old record`

func (s *Store) loadKey() error {
	_, keyErr := os.Stat(s.path("key"))
	if _, err := os.Stat(s.path("head")); err == nil && errors.Is(keyErr, fs.ErrNotExist) { // a new one would sign over the old log
		return fmt.Errorf("%s is missing; %s", s.path("key"), withoutKey)
	}
	seed := make([]byte, ed25519.SeedSize)
	_, _ = rand.Read(seed) // it cannot fail
	seed, err := s.readOrCreate("key", seed)
	if err != nil {
		return err
	}
	if len(seed) != ed25519.SeedSize {
		return fmt.Errorf("the key in %s is damaged; %s", s.path("key"), withoutKey)
	}
	s.key = ed25519.NewKeyFromSeed(seed)
	s.mac = s.Secret("derivations")
	return nil
}

func (s *Store) usable() error {
	if err := s.damage.Load(); err != nil {
		return *err
	}
	return nil
}

// Usage is how much a store holds.
type Usage struct {
	Records  uint64 `json:"records"`
	Log      int64  `json:"log_bytes"` // all of Badger: records, indexes and state
	Archive  int64  `json:"archive_bytes"`
	Payloads int64  `json:"payload_bytes"`
}

// Usage reports how much the store holds.
func (s *Store) Usage() Usage {
	return Usage{s.Last(), folderBytes(s.path("db")), s.archive.size(), s.payloads.size()}
}

// PublicKey returns the key that verifies the log.
func (s *Store) PublicKey() clearance.PublicKey { return clearance.PublicKeyOf(s.key) }
