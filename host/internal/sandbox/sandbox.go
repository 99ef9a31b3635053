// Package sandbox runs guests: Wasm modules that turn input bytes into output
// bytes, and can do nothing else.
//
// Every call starts from the same state, under limits on fuel, memory, output
// and time, with no files, network, real clock or real randomness. The ABI and
// the limits are described in docs/guests.md.
package sandbox

import (
	"errors"
	"fmt"
	"runtime"
	"runtime/debug"
	"slices"
	"sync"
)

// MaxModule is the size in bytes of the largest module that Load accepts.
const MaxModule = 32 << 20

// ErrClosed is returned by a Sandbox or Module after Close.
var ErrClosed = errors.New("the sandbox is closed")

// A Sandbox loads modules and shares the processors among them.
type Sandbox struct {
	cache cache
	// turns has a place for each long call that may run at once. One processor
	// is left over, so that short calls and the rest of the program never queue
	// behind guests that burn their fuel.
	turns chan struct{}

	mu      sync.Mutex
	modules []*Module // never changed in place
	closed  bool
}

// New returns a sandbox that keeps compiled code in cacheDir, or nowhere if
// that is empty. The code is run as it is found, so nobody else may be able to
// write there. A cache that is damaged or cannot be written only costs time.
func New(cacheDir string) (*Sandbox, error) {
	s := &Sandbox{
		cache: cache(cacheDir),
		turns: make(chan struct{}, max(1, runtime.GOMAXPROCS(0)-1)),
	}
	s.cache.prune()
	return s, nil
}

// Load checks, meters, compiles and initializes a module. It is safe for
// concurrent use, and does not retain wasm.
func (s *Sandbox) Load(wasm []byte) (*Module, error) {
	if len(wasm) > MaxModule {
		return nil, fmt.Errorf("module refused: it has %d bytes, and the limit is %d", len(wasm), MaxModule)
	}
	if len(wasm) > 256<<10 {
		defer releaseGarbage() // the compiler's
	}
	m, err := s.load(wasm, passOptions())
	if err != nil {
		return nil, fmt.Errorf("module refused: %w", err)
	}
	s.mu.Lock()
	open := !s.closed
	if open {
		s.modules = append(slices.Clip(s.modules), m)
	}
	s.mu.Unlock()
	if !open {
		return nil, errors.Join(ErrClosed, m.Close())
	}
	return m, nil
}

// Rest restores the instances that calls have left, so that the next calls need not. Call it when nobody is waiting.
func (s *Sandbox) Rest() {
	s.mu.Lock()
	modules := s.modules
	s.mu.Unlock()
	for _, m := range modules {
		m.pool.rest()
	}
}

// Close closes every module.
func (s *Sandbox) Close() (err error) {
	s.mu.Lock()
	modules := s.modules
	s.modules, s.closed = nil, true
	s.mu.Unlock()
	for _, m := range modules {
		err = errors.Join(err, m.Close())
	}
	return err
}

func (s *Sandbox) forget(m *Module) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.modules = slices.DeleteFunc(slices.Clone(s.modules), func(other *Module) bool { return other == m })
}

// releaseGarbage follows work that leaves tens of megabytes of garbage, on
// which an idle program would otherwise sit for minutes.
func releaseGarbage() { go debug.FreeOSMemory() }
