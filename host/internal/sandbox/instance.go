package sandbox

import (
	"context"
	"errors"
	"fmt"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/experimental"

	"quarantine.example/quarantine/host/internal/sandbox/internal/memory"
	"quarantine.example/quarantine/host/internal/sandbox/internal/meter"
)

// An instance serves one call at a time.
type instance struct {
	module *Module
	self   context.Context // leads host functions back to the instance
	wasm   api.Module
	memory *memory.Linear
	// resyncing is set while wazero is to be told the memory's size, not to change it.
	resyncing bool
	stale     bool // it has served a call since it was last restored

	counter      api.MutableGlobal
	globals      []api.MutableGlobal
	entry, alloc api.Function
	stack        [2]uint64

	wasiState
	call
}

type instanceKey struct{}

func (m *Module) newInstance() (*instance, error) {
	in, err := m.instantiate(m.start.image, m.start.image.Size())
	if err != nil {
		return nil, err
	}
	in.restoreState()
	return in, nil
}

// instantiate makes an instance whose memory is image, extended to size bytes.
func (m *Module) instantiate(image *memory.Image, size int) (*instance, error) {
	linear, err := memory.New(image)
	if err == nil {
		if err = linear.Grow(size); err != nil {
			linear.Close()
		}
	}
	if err != nil {
		return nil, fmt.Errorf("the system has no memory for a guest: %w", err)
	}
	in := &instance{module: m, memory: linear, resyncing: true}
	in.self = context.WithValue(context.Background(), instanceKey{}, in)
	ctx := experimental.WithMemoryAllocator(in.self, experimental.MemoryAllocatorFunc(
		func(_, _ uint64) experimental.LinearMemory { return in }))
	config := wazero.NewModuleConfig().WithName("").WithStartFunctions()
	in.wasm, err = m.runtime.InstantiateModule(ctx, m.compiled, config)
	if err != nil {
		linear.Close()
		return nil, fmt.Errorf("it cannot be instantiated: %w", err)
	}
	in.resyncing = false
	in.counter = in.wasm.ExportedGlobal(meter.Counter).(api.MutableGlobal)
	for _, name := range m.globalNames {
		in.globals = append(in.globals, in.wasm.ExportedGlobal(name).(api.MutableGlobal))
	}
	in.bind()
	return in, nil
}

// bind looks up the guest's functions. Each owns a native stack, so binding
// again lets go of one that grew.
func (in *instance) bind() {
	if in.module.reactor {
		in.entry, in.alloc = in.wasm.ExportedFunction(exportRun), in.wasm.ExportedFunction(exportAlloc)
	} else {
		in.entry = in.wasm.ExportedFunction(exportStart)
	}
}

// Reallocate implements experimental.LinearMemory. Passing the sandbox's limit
// stops the guest, so that no result depends on an allocation having failed.
func (in *instance) Reallocate(size uint64) []byte {
	switch {
	case in.resyncing:
	case size > uint64(in.limits.memory):
		in.fail(FailMemory)
	case size > uint64(in.module.maxMemory):
		return nil // the module's own maximum
	case in.memory.Grow(int(size)) != nil:
		in.fail(FailMemory)
	}
	return in.memory.Bytes()
}

// Free implements experimental.LinearMemory. The instance frees its own memory.
func (in *instance) Free() {}

// restore returns the instance to its module's snapshot.
func (in *instance) restore() error {
	if err := in.memory.Reset(); err != nil {
		return err
	}
	// Wasm memory cannot shrink, but wazero adopts whatever slice Reallocate
	// answers a growth with. A guest must not even learn the last call's size.
	if mem, size := in.wasm.Memory(), uint32(len(in.memory.Bytes())); mem.Size() != size {
		in.resyncing = true
		mem.Grow(1)
		in.resyncing = false
		if mem.Size() != size {
			return errors.New("the guest's memory did not shrink")
		}
	}
	in.restoreState()
	in.stale = false
	return nil
}

func (in *instance) restoreState() {
	for i, global := range in.globals {
		global.Set(in.module.start.globals[i])
	}
	in.wasiState = in.module.start.wasiState
}

func (in *instance) close() {
	_ = in.wasm.Close(context.Background()) // it holds no file that could fail to close
	in.memory.Close()
}
