package sandbox

import (
	"context"
	"errors"
	"sync"

	"quarantine.example/quarantine/host/internal/sandbox/internal/memory"
)

// A Module is a loaded guest. It is safe for concurrent use.
type Module struct {
	program
	sandbox     *Sandbox
	reactor     bool
	globalNames []string
	maxMemory   int
	start       snapshot
	pool        pool
	closing     sync.Once
}

// A snapshot is all the state of an instance.
type snapshot struct {
	image     *memory.Image
	globals   []uint64
	wasiState wasiState
}

// A Result is what a guest made of one input. All of it is untrusted.
type Result struct {
	// Output is the input slice itself if the guest changed nothing.
	Output []byte
	// Count is a number that a reactor may report beside its output.
	Count int
	// Fuel is the work done. It is the same whenever the call is repeated.
	Fuel uint64
	// Stderr is the start of the guest's diagnostics and error text.
	Stderr []byte
}

// Run calls the guest from clean state. args is a JSON object; empty means {}.
//
// The error is a *Failure if the guest is at fault, and the context's error if
// that ended first. With an error, the result has only Fuel and Stderr.
func (m *Module) Run(ctx context.Context, input, args []byte) (Result, error) {
	var result [1]Result
	_, err := m.run(ctx, [][]byte{input}, args, result[:])
	return result[0], err
}

// RunEach is Run for each part of one message. A reactor gets them all in one
// instance and under one set of limits, so it could carry something from one
// part to the next. With an error, the results end with the part that failed.
func (m *Module) RunEach(ctx context.Context, inputs [][]byte, args []byte) ([]Result, error) {
	results := make([]Result, len(inputs))
	batch := 1
	if m.reactor {
		batch = len(inputs)
	}
	for i := 0; i < len(inputs); i += batch {
		if done, err := m.run(ctx, inputs[i:i+batch], args, results[i:]); err != nil {
			return results[:i+done+1], err
		}
	}
	return results, nil
}

// run gives inputs to one instance, and returns how many it completed.
func (m *Module) run(ctx context.Context, inputs [][]byte, args []byte, results []Result) (int, error) {
	if len(args) == 0 {
		args = []byte("{}")
	}
	in, err := m.pool.get(ctx)
	if err != nil {
		return 0, err
	}
	done, err := in.run(ctx, inputs, args, results)
	if _, returned := errors.AsType[replied](err); err != nil && !returned {
		m.pool.discard(in)
	} else {
		m.pool.put(in)
	}
	return done, err
}

// Close stops the calls in progress, which return ErrClosed, and frees the module.
func (m *Module) Close() (err error) {
	m.closing.Do(func() {
		m.pool.close()
		m.start.image.Close()
		err = m.unload()
		m.sandbox.forget(m)
	})
	return err
}
