package cache

import (
	"fmt"
	"os"

	"github.com/google/renameio/v2/maybe"

	"quarantine.example/quarantine/clearance"
)

// KeepModule stores a guest's module for good, so that its steps can be replayed after it is replaced.
func (s *Store) KeepModule(wasm clearance.Text) error {
	path := s.path("modules", wasm.Digest().String()+".wasm")
	if info, err := os.Stat(path); err == nil && info.Size() == int64(len(wasm.Bytes())) {
		return nil
	}
	if err := os.MkdirAll(s.path("modules"), 0o700); err != nil {
		return writeError(err)
	}
	return writeError(maybe.WriteFile(path, wasm.Bytes(), 0o600))
}

// Module returns the module with this digest, having checked it.
func (s *Store) Module(d clearance.Digest) ([]byte, error) {
	wasm, err := os.ReadFile(s.path("modules", d.String()+".wasm"))
	if err != nil || clearance.Sum(wasm) != d {
		return nil, fmt.Errorf("module %s is missing from %s, or damaged", d.Short(), s.path("modules"))
	}
	return wasm, nil
}
