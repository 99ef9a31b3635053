package sandbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"math"
	"strings"
	"time"

	"github.com/tetratelabs/wazero/api"
	"github.com/tetratelabs/wazero/sys"

	"quarantine.example/quarantine/host/internal/sandbox/internal/meter"
)

// A call is the host's state while a guest runs.
type call struct {
	ctx    context.Context
	limits limits
	usage

	args           []byte // nil while initializing
	stdin          []byte
	stdout, stderr []byte
	stopped        error // why the host stopped the guest
}

// errExited stops a guest that exits with status 0.
var errExited = errors.New("the guest exited")

// replied is a failure that a reactor returned with. Its instance was not cut short, so it can be restored.
type replied struct{ *Failure }

func (r replied) Unwrap() error { return r.Failure }

func (in *instance) begin(ctx context.Context, args []byte, size int) {
	in.call = call{ctx: ctx, args: args, limits: limitsFor(size), usage: usage{since: time.Now()}}
	in.grant(0)
}

func (in *instance) end() {
	in.leaveTurn()
	in.call = call{}
}

// initialize lays out the module's data and runs its set-up functions.
func (in *instance) initialize(data []meter.Segment) error {
	for _, segment := range data {
		copy(in.memory.Bytes()[segment.Offset:], segment.Bytes)
	}
	in.begin(context.Background(), nil, 0)
	defer in.end()
	for _, name := range []string{meter.Start, exportInitialize} {
		if f := in.wasm.ExportedFunction(name); f != nil {
			if _, err := in.invoke(f, 0, 0); err != nil {
				return err
			}
		}
	}
	return nil
}

// run fills in a result for each input, and returns how many it completed.
func (in *instance) run(ctx context.Context, inputs [][]byte, args []byte, results []Result) (done int, err error) {
	total, longest := 0, 0
	for _, input := range inputs {
		total += len(args) + len(input)
		longest = max(longest, len(input))
	}
	in.begin(ctx, args, total)
	defer in.end()

	var buffer uint32
	var before int64
	for i, input := range inputs {
		result := &results[i]
		if !in.module.reactor {
			err = in.command(input, result)
		} else if buffer, err = in.buffer(buffer, len(args)+longest, i == 0); err == nil {
			err = in.react(buffer, input, result, i == len(inputs)-1)
		}
		used := in.used()
		result.Fuel, before = uint64(used-before), used
		result.Stderr, in.stderr = in.stderr, nil
		if err != nil {
			return i, err
		}
	}
	return len(inputs), nil
}

func (in *instance) command(input []byte, result *Result) error {
	in.stdin = input
	if _, err := in.invoke(in.entry, 0, 0); err != nil && !errors.Is(in.stopped, errExited) {
		return err
	}
	result.Output = in.stdout
	if bytes.Equal(in.stdout, input) {
		result.Output = input
	}
	return nil
}

// buffer returns the address at which a reactor takes its input, asking it for the first.
func (in *instance) buffer(known uint32, size int, first bool) (uint32, error) {
	if !first {
		return known, nil
	}
	if size > in.limits.memory {
		return 0, &Failure{FailMemory}
	}
	return in.invoke(in.alloc, size, 0)
}

// react gives a reactor one input. After the last, its memory may be taken apart.
func (in *instance) react(buffer uint32, input []byte, result *Result, last bool) error {
	request, ok := in.view(buffer, uint32(len(in.args)+len(input)))
	if !ok {
		return &Failure{FailTrap}
	}
	copy(request[copy(request, in.args):], input)
	at, err := in.invoke(in.entry, len(in.args), len(input))
	if err != nil {
		return err
	}
	reply, ok := in.view(at, 16)
	if !ok {
		return &Failure{FailTrap}
	}
	le := binary.LittleEndian
	status, data, size, count := le.Uint32(reply), le.Uint32(reply[4:]), le.Uint32(reply[8:]), le.Uint32(reply[12:])
	output, ok := in.view(data, size)
	switch {
	case !ok:
		return &Failure{FailTrap}
	case status != 0:
		in.diagnose(output)
		return replied{&Failure{reported(status)}}
	case len(output) > in.limits.output:
		return &Failure{FailOutput}
	case bytes.Equal(output, input):
		output = input
	case !last:
		output = bytes.Clone(output)
	default:
		if output, err = in.memory.Extract(int(data), int(data+size)); err != nil {
			return &Failure{FailMemory}
		}
	}
	in.limits.output -= len(output)
	result.Output, result.Count = output, int(min(count, math.MaxInt32))
	return nil
}

// view returns a part of the guest's memory, if it is in bounds.
func (in *instance) view(at, size uint32) ([]byte, bool) {
	mem := in.memory.Bytes()
	if uint64(at)+uint64(size) > uint64(len(mem)) {
		return nil, false
	}
	return mem[at : at+size], true
}

// diagnose adds to the guest's standard error, as far as there is room.
func (in *instance) diagnose(text []byte) {
	in.stderr = append(in.stderr, text[:min(len(text), maxStderr-len(in.stderr))]...)
}

// invoke calls a function that has up to two parameters and one result.
func (in *instance) invoke(f api.Function, a, b int) (uint32, error) {
	in.stack = [2]uint64{uint64(a), uint64(b)}
	err := f.CallWithStack(in.self, in.stack[:])
	switch {
	case err == nil:
		return uint32(in.stack[0]), nil
	case errors.Is(in.stopped, errExited):
		return 0, &Failure{FailExit} // only a command may exit
	case in.stopped != nil:
		return 0, in.stopped
	case strings.Contains(err.Error(), "stack overflow"): // wazero does not export this error
		releaseGarbage() // the stack grew on Go's heap, to wazero's limit
		return 0, &Failure{FailStack}
	}
	return 0, &Failure{FailTrap}
}

// stop unwinds the guest from within a host function.
func (in *instance) stop(reason error) {
	in.stopped = reason
	panic(sys.NewExitError(1)) // the one kind for which wazero formats no stack trace
}

func (in *instance) fail(kind FailureKind) { in.stop(&Failure{kind}) }
