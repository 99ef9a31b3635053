package cache

import (
	"bytes"
	"fmt"
	"os"

	"quarantine.example/quarantine/cache/internal/disk"
	"quarantine.example/quarantine/clearance"
)

// KeepModule stores a guest's module for good, so that its steps can be replayed after it is replaced.
func (s *Store) KeepModule(wasm clearance.Text) error {
	path := s.path("modules", wasm.Digest().String()+".wasm")
	if kept, err := os.ReadFile(path); err == nil && bytes.Equal(kept, wasm.Bytes()) {
		return nil
	}
	if err := os.MkdirAll(s.path("modules"), 0o700); err != nil {
		return disk.Explain(err)
	}
	return disk.WriteFile(path, wasm.Bytes())
}

// Module returns the module with this digest, having checked it.
func (s *Store) Module(d clearance.Digest) ([]byte, error) {
	wasm, err := os.ReadFile(s.path("modules", d.String()+".wasm"))
	if err != nil || clearance.Sum(wasm) != d {
		return nil, fmt.Errorf("module %s is missing from %s, or damaged", d.Short(), s.path("modules"))
	}
	return wasm, nil
}
