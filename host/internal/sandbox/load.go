package sandbox

import (
	"context"
	"errors"
	"fmt"
	"runtime"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"quarantine.example/quarantine/host/internal/sandbox/internal/memory"
	"quarantine.example/quarantine/host/internal/sandbox/internal/meter"
)

// The functions that a guest may export.
const (
	exportStart      = "_start"
	exportInitialize = "_initialize"
	exportAlloc      = "quarantine_alloc"
	exportRun        = "quarantine_run"
)

func passOptions() meter.Options {
	return meter.Options{Keep: []string{exportStart, exportInitialize, exportAlloc, exportRun}}
}

func (s *Sandbox) load(wasm []byte, options meter.Options) (*Module, error) {
	metered, err := meter.Rewrite(wasm, options)
	if err != nil {
		return nil, err
	}
	if metered.MinMemory > baseMemory {
		return nil, fmt.Errorf("it starts with %d MiB of memory, and the limit is %d",
			metered.MinMemory>>20, baseMemory>>20)
	}
	m := &Module{sandbox: s, globalNames: metered.Globals, maxMemory: int(min(metered.MaxMemory, memory.Max))}
	m.pool.init(m.newInstance)
	if m.reactor, err = checkExports(metered.Exports); err != nil {
		return nil, err
	}
	if err := checkImports(metered.Imports); err != nil {
		return nil, err
	}
	if m.program, err = s.cache.compile(metered.Wasm); err != nil {
		return nil, err
	}
	if err = instantiateHost(m.runtime, metered.Imports); err == nil {
		err = m.initialize(metered)
	}
	if err != nil {
		return nil, errors.Join(err, m.unload())
	}
	return m, nil
}

// checkExports reports whether the exports are a reactor's rather than a command's.
func checkExports(exports map[string]meter.Signature) (reactor bool, err error) {
	want := map[string]meter.Signature{
		exportAlloc: {Params: i32, Results: i32},
		exportRun:   {Params: i32 + i32, Results: i32},
	}
	for name, signature := range exports {
		if signature != want[name] {
			return false, fmt.Errorf("its function %s has the wrong signature: see docs/guests.md", name)
		}
	}
	has := func(name string) bool {
		_, ok := exports[name]
		return ok
	}
	reactor = has(exportAlloc) && has(exportRun)
	if !reactor && !has(exportStart) {
		return false, fmt.Errorf("it exports neither %s, as a WASI command does, nor %s and %s",
			exportStart, exportAlloc, exportRun)
	}
	if reactor && has(exportStart) && !has(exportInitialize) {
		return false, errors.New("it is a reactor linked as a command: " +
			"build it with -buildmode=c-shared, or your language's equivalent")
	}
	return reactor, nil
}

// A program is compiled code and the runtime that owns it.
type program struct {
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
	cache    wazero.CompilationCache // may be nil
}

// compile uses the cache if it can, and does without if it cannot.
func (c cache) compile(wasm []byte) (program, error) {
	if c == "" {
		return compile(wasm, nil)
	}
	if entry, err := c.open(wasm); err == nil {
		if store, err := wazero.NewCompilationCacheWithDir(string(entry)); err == nil {
			if p, err := compile(wasm, store); err == nil {
				entry.seal()
				return p, nil
			}
		}
		_ = entry.drop()
	}
	return compile(wasm, nil)
}

func compile(wasm []byte, store wazero.CompilationCache) (p program, err error) {
	config := wazero.NewRuntimeConfig().
		WithCoreFeatures(api.CoreFeaturesV2 &^ api.CoreFeatureSIMD).
		WithDebugInfoEnabled(false).
		WithCompilationCache(store)
	ctx := experimental.WithCompilationWorkers(context.Background(), min(runtime.GOMAXPROCS(0), 4))
	p = program{runtime: wazero.NewRuntimeWithConfig(ctx, config), cache: store}
	if p.compiled, err = p.runtime.CompileModule(ctx, wasm); err != nil {
		// The pass dropped the module's names, so the error cannot quote them.
		return program{}, errors.Join(fmt.Errorf("it is not valid WebAssembly: %w", err), p.unload())
	}
	return p, nil
}

func (p program) unload() error {
	err := p.runtime.Close(context.Background())
	if p.cache != nil {
		err = errors.Join(err, p.cache.Close(context.Background()))
	}
	return err
}

// initialize runs the module's own set-up, and saves the state that it leaves.
func (m *Module) initialize(metered *meter.Module) error {
	empty := memory.NewCopiedImage(nil)
	in, err := m.instantiate(empty, int(metered.MinMemory))
	if err != nil {
		return err
	}
	defer in.close()
	if err := in.initialize(metered.Data); err != nil {
		return fmt.Errorf("while it was initializing, %w", err)
	}
	m.start = snapshot{image: memory.NewImage(in.memory.Bytes()), wasiState: in.wasiState}
	for _, global := range in.globals {
		m.start.globals = append(m.start.globals, global.Get())
	}
	return nil
}
