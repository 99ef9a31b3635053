// Package guestset finds guests by name, compiles each once, and runs recorded steps.
package guestset

import (
	"context"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"time"

	lru "github.com/hashicorp/golang-lru/v2"

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/policyfile"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// Guest is a module that is compiled when it is first run.
type Guest struct {
	name   string
	Digest clearance.Digest
	stamp  fs.FileInfo // of a custom guest's file

	goodArgs *lru.Cache[clearance.Digest, struct{}] // that CheckArgs has passed

	mu       sync.Mutex
	load     func() (*sandbox.Module, error)
	compiled *sandbox.Module
}

// Module compiles g if that has not been done. A failure is tried again, since its cause may have been the disk.
func (g *Guest) Module() (_ *sandbox.Module, err error) {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.compiled == nil {
		if g.compiled, err = g.load(); err != nil {
			return nil, fmt.Errorf("guest %s: %w", g.name, err)
		}
		g.load = nil // and with it the module's bytes
	}
	return g.compiled, nil
}

func (g *Guest) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.compiled != nil {
		_ = g.compiled.Close()
	}
}

// Set is the guests of one host. It is safe for concurrent use.
type Set struct {
	*sandbox.Sandbox
	dir  string // what a custom guest's path is relative to
	keep func(wasm clearance.Text) error

	mu     sync.Mutex
	byName map[string]*Guest // a built-in guest's name, or a file's path
}

// New returns a Set. keep, unless it is nil, must store each module before it is first run.
func New(home, policyPath string, keep func(wasm clearance.Text) error) (*Set, error) {
	box, err := sandbox.New(filepath.Join(home, "compiled"))
	return &Set{Sandbox: box, dir: filepath.Dir(policyPath), keep: keep, byName: map[string]*Guest{}}, err
}

// Compile returns the module of a guest; see [Set.Named].
func (s *Set) Compile(p *clearance.Policy, name string) (*sandbox.Module, error) {
	g, err := s.Named(p, name)
	if err != nil {
		return nil, err
	}
	return g.Module()
}

func (s *Set) newGuest(name string, wasm []byte) *Guest {
	text := clearance.NewText(wasm)
	goodArgs, _ := lru.New[clearance.Digest, struct{}](256) // it fails only for no size
	return &Guest{name: name, Digest: text.Digest(), goodArgs: goodArgs, load: func() (*sandbox.Module, error) {
		module, err := s.Load(wasm)
		if err != nil {
			return nil, err
		}
		if s.keep == nil {
			return module, nil
		}
		if err := s.keep(text); err != nil {
			_ = module.Close()
			return nil, err
		}
		return module, nil
	}}
}

// Named returns a built-in guest, or one that policy names. A model may choose the name, so it is never a path.
func (s *Set) Named(p *clearance.Policy, name string) (*Guest, error) {
	if custom, ok := p.Guests[name]; ok {
		if !filepath.IsAbs(custom.Path) {
			custom.Path = filepath.Join(s.dir, custom.Path)
		}
		return s.fromFile(name, custom.Path)
	}
	s.mu.Lock()
	g := s.byName[name]
	s.mu.Unlock()
	if g != nil {
		return g, nil
	}
	wasm, ok := guests.Module(name)
	if !ok {
		var names []words.Phrase
		for _, name := range append(guests.Names(), slices.Sorted(maps.Keys(p.Guests))...) {
			names = append(names, words.Name(name))
		}
		return nil, invalid.Because(words.Of("there is no such guest; use one of %s", words.Join(names, ", ")))
	}
	return s.remember(name, s.newGuest(name, wasm)), nil
}

func (s *Set) fromFile(name, path string) (*Guest, error) {
	stamp, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("guest %s: %w; build the module, or correct its path", name, err)
	}
	if stamp.Size() > sandbox.MaxModule {
		return nil, fmt.Errorf("guest %s: the module is too large: %d bytes, over the limit of %d", name, stamp.Size(),
			sandbox.MaxModule)
	}
	key := name + "\x00" + path
	s.mu.Lock()
	g := s.byName[key]
	s.mu.Unlock()
	if g != nil && policyfile.Unchanged(g.stamp, stamp) {
		return g, nil
	}
	wasm, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("guest %s: %w", name, err)
	}
	g = s.newGuest(name, wasm)
	g.stamp = stamp
	return s.remember(key, g), nil
}

// WithDigest returns the guest in use that has this module, or nil.
func (s *Set) WithDigest(digest clearance.Digest) *Guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.byName {
		if g.Digest == digest {
			return g
		}
	}
	return nil
}

// remember keeps g, unless the same module got there first.
func (s *Set) remember(key string, g *Guest) *Guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[key]; known != nil && known.Digest == g.Digest && policyfile.Unchanged(known.stamp, g.stamp) {
		return known
	} else if known != nil {
		time.AfterFunc(10*time.Minute, known.close) // by when every call that uses it is over
	}
	s.byName[key] = g
	return g
}

// Try runs a guest with no store and no verdict. name may be the path of a .wasm file.
func Try(ctx context.Context, home, policyPath, name string, input, args []byte) (sandbox.Result, error) {
	set, err := New(home, policyPath, nil)
	if err != nil {
		return sandbox.Result{}, err
	}
	defer set.Close()
	policy := clearance.DefaultPolicy()
	if strings.HasSuffix(name, ".wasm") || strings.ContainsAny(name, `/\`) {
		set.dir, policy.Guests = ".", map[string]clearance.CustomGuest{name: {Path: name}}
	} else if !slices.Contains(guests.Names(), name) {
		if policy, err = policyfile.Read(policyPath); err != nil {
			return sandbox.Result{}, err
		}
	}
	module, err := set.Compile(policy, name)
	if err != nil {
		return sandbox.Result{}, err
	}
	return module.Run(ctx, input, args)
}
