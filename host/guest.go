package host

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

	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/host/internal/sandbox"
)

// A guest is a module that is compiled when it is first run.
type guest struct {
	name   string
	digest clearance.Digest
	stamp  fs.FileInfo // of a custom guest's file

	mu       sync.Mutex
	load     func() (*sandbox.Module, error)
	compiled *sandbox.Module
}

// module compiles g once it succeeds. A failure is tried again, since its cause may have been the disk.
func (g *guest) module() (_ *sandbox.Module, err error) {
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

func (g *guest) close() {
	g.mu.Lock()
	defer g.mu.Unlock()
	if g.compiled != nil {
		_ = g.compiled.Close()
	}
}

type guestSet struct {
	sandbox *sandbox.Sandbox
	dir     string // what a custom guest's path is relative to
	keep    func(wasm clearance.Text) error

	mu     sync.Mutex
	byName map[string]*guest // a built-in guest's name, or a file's path
}

func newGuestSet(o Options, keep func(clearance.Text) error) (*guestSet, error) {
	box, err := sandbox.New(filepath.Join(o.Home, "compiled"))
	return &guestSet{sandbox: box, dir: filepath.Dir(o.Policy), keep: keep, byName: map[string]*guest{}}, err
}

func (s *guestSet) close() error { return s.sandbox.Close() }

func (s *guestSet) newGuest(name string, wasm []byte) *guest {
	text := clearance.NewText(wasm)
	return &guest{name: name, digest: text.Digest(), load: func() (*sandbox.Module, error) {
		module, err := s.sandbox.Load(wasm)
		if err != nil {
			return nil, err
		}
		if err := s.keep(text); err != nil {
			_ = module.Close()
			return nil, err
		}
		return module, nil
	}}
}

// named returns a built-in guest, or one that policy names. A model may choose the name, so it is never a path.
func (s *guestSet) named(p *clearance.Policy, name string) (*guest, error) {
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
		return nil, invalid("there is no such guest; use one of %s", strings.Join(guestNames(p), ", "))
	}
	return s.remember(name, s.newGuest(name, wasm)), nil
}

func guestNames(p *clearance.Policy) []string {
	return append(guests.Names(), slices.Sorted(maps.Keys(p.Guests))...)
}

func (s *guestSet) fromFile(name, path string) (*guest, error) {
	stamp, err := os.Stat(path)
	if err != nil {
		return nil, fmt.Errorf("guest %s: %w; build the module, or correct its path", name, err)
	}
	if stamp.Size() > sandbox.MaxModule {
		return nil, fmt.Errorf("guest %s: the module is too large: %d bytes, over the limit of %d", name, stamp.Size(), sandbox.MaxModule)
	}
	key := name + "\x00" + path
	s.mu.Lock()
	g := s.byName[key]
	s.mu.Unlock()
	if g != nil && sameFile(g.stamp, stamp) {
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

// withDigest returns the guest in use that has this module, or nil.
func (s *guestSet) withDigest(digest clearance.Digest) *guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	for _, g := range s.byName {
		if g.digest == digest {
			return g
		}
	}
	return nil
}

// remember keeps g, unless the same module got there first.
func (s *guestSet) remember(key string, g *guest) *guest {
	s.mu.Lock()
	defer s.mu.Unlock()
	if known := s.byName[key]; known != nil && known.digest == g.digest && sameFile(known.stamp, g.stamp) {
		return known
	} else if known != nil {
		time.AfterFunc(10*time.Minute, known.close) // by when every call that uses it is over
	}
	s.byName[key] = g
	return g
}

// RunGuest runs a guest in the sandbox with no store and no verdict, for people
// who are writing one. guest is a name, or the path of a .wasm file.
func RunGuest(ctx context.Context, o Options, guest string, input, args []byte) (sandbox.Result, error) {
	o, err := o.resolved()
	if err != nil {
		return sandbox.Result{}, err
	}
	set, err := newGuestSet(o, func(clearance.Text) error { return nil })
	if err != nil {
		return sandbox.Result{}, err
	}
	defer set.close()
	policy := clearance.DefaultPolicy()
	if strings.HasSuffix(guest, ".wasm") || strings.ContainsAny(guest, `/\`) {
		set.dir, policy.Guests = ".", map[string]clearance.CustomGuest{guest: {Path: guest}}
	} else if !slices.Contains(guests.Names(), guest) {
		if policy, err = ReadPolicy(o.Policy); err != nil {
			return sandbox.Result{}, err
		}
	}
	g, err := set.named(policy, guest)
	if err != nil {
		return sandbox.Result{}, err
	}
	module, err := g.module()
	if err != nil {
		return sandbox.Result{}, err
	}
	return module.Run(ctx, input, args)
}
