package sandbox

import (
	"bytes"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"quarantine.example/quarantine/guests"
	"quarantine.example/quarantine/guests/secrets/secrettest"
	"quarantine.example/quarantine/host/internal/sandbox/internal/asm"
)

// A generator writes random programs that end, and that output all their state.
type generator struct {
	*rand.Rand
	callee int // the function that may be called, or 0
}

const (
	// There are more variables than registers, so that the compiler must spill.
	variables = 36
	counters  = 4 // the locals after the variables, one for each level of nesting
	heapAt    = 256
	heapSize  = 1024
)

func (g generator) variable() int { return g.IntN(variables) }

func (g generator) address() string {
	return g.value(1) + asm.Const(heapSize/2-1) + "\x71" + asm.Const(heapAt) + asm.Add
}

// value pushes an i32.
func (g generator) value(depth int) string {
	const extend, wrap, or, or64 = "\xac", "\xa7", "\x72", "\x84"
	if depth == 0 {
		if g.IntN(4) > 0 {
			return asm.LocalGet(g.variable())
		}
		return asm.Const([]int{0, 1, -1, 7, -1 << 31, int(g.Int32())}[g.IntN(6)])
	}
	a, b := g.value(depth-1), g.value(g.IntN(depth))
	switch g.IntN(10) {
	case 0, 1: // i32.rem_s and rem_u, by an odd number
		return a + b + asm.Const(1) + or + string([]byte{0x6F + byte(g.IntN(2))})
	case 2: // the same for i64
		return a + extend + asm.Const64(32) + "\x86" + b + extend + asm.Const64(1) + or64 +
			string([]byte{0x81 + byte(g.IntN(2))}) + wrap
	case 3:
		return g.address() + asm.Load
	case 4:
		return a + asm.GlobalGet(g.IntN(2)) + asm.Add
	case 5:
		if g.callee > 0 {
			return a + asm.Call(g.callee)
		}
	}
	const binary = "\x46\x48\x6a\x6a\x6b\x6c\x71\x72\x73\x73\x74\x76\x77" // comparisons and arithmetic
	return a + b + binary[g.IntN(len(binary)):][:1]
}

func (g generator) statements(level int) string {
	var code strings.Builder
	for range 1 + g.IntN(6) {
		code.WriteString(g.statement(level))
	}
	return code.String()
}

func (g generator) statement(level int) string {
	kind := g.IntN(14)
	if level == counters-1 {
		kind += 4
	}
	counter := variables + level
	countDown := asm.LocalGet(counter) + asm.Const(1) + asm.Sub + asm.LocalSet(counter) + asm.LocalGet(counter)
	size := g.value(0) + asm.Const(heapSize/2-1) + "\x71"
	switch kind {
	case 0:
		return g.value(2) + asm.If + g.statements(level+1) + asm.Else + g.statements(level+1) + asm.End
	case 1:
		return asm.Block + g.statements(level+1) + g.value(1) + asm.BrIf(0) + g.statements(level+1) + asm.End
	case 2:
		return asm.Const(1+g.IntN(9)) + asm.LocalSet(counter) + asm.Loop + g.statements(level+1) + countDown +
			asm.BrIf(0) + asm.End
	case 3:
		return g.dispatch(level)
	case 4:
		return g.address() + g.value(2) + asm.Store
	case 5:
		return g.address() + g.address() + size + asm.MemoryCopy
	case 6:
		return g.address() + g.value(0) + asm.Const(g.IntN(heapSize/2)) + asm.MemoryFill
	case 7:
		return g.value(2) + asm.GlobalSet(g.IntN(2))
	}
	return g.value(3) + asm.LocalSet(g.variable())
}

// dispatch is control flow as Go compiles it. Jumps go forward, and back while
// the global that counts them lasts.
func (g generator) dispatch(level int) string {
	const parts, budget = 4, 2
	pc := variables + level
	code := asm.Const(g.IntN(parts)) + asm.LocalSet(pc) + asm.Loop + strings.Repeat(asm.Block, parts) +
		asm.LocalGet(pc) + "\x0e\x04\x00\x01\x02\x03\x03" + asm.End
	for part := range parts {
		to := g.IntN(parts + 1)
		condition := g.value(1)
		if min(to, parts-1) <= part {
			condition = asm.GlobalGet(budget) + asm.Const(1) + asm.Add + asm.GlobalSet(budget) + asm.GlobalGet(budget) +
				asm.Const(20) + "\x48"
		}
		code += g.statements(level+1) + condition + asm.If + asm.Const(to) + asm.LocalSet(pc) + asm.Br(parts-part) +
			asm.End +
			asm.LocalGet(pc) + asm.GlobalGet(0) + asm.Add + asm.GlobalSet(0) + asm.End
	}
	return code
}

func randomProgram(seed uint64) []byte {
	g := generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	heap := make([]byte, heapAt+heapSize)
	for i := range heap {
		heap[i] = byte(g.Uint32())
	}
	var loadAll, storeAll string
	for i := range variables {
		loadAll += asm.Const(16+4*i) + asm.Load + asm.LocalSet(i)
		storeAll += asm.Const(16+4*i) + asm.LocalGet(i) + asm.Store
	}
	helper := g.statement(counters-1) + g.value(2)
	g.callee = 1
	return asm.Module{
		Funcs: []asm.Func{
			asm.WASI("fd_write", i32+i32+i32+i32),
			{Params: i32, Results: i32, Locals: variables + counters, Code: helper},
			{Name: exportStart, Locals: variables + counters,
				Code: loadAll + g.statements(0) + g.statements(0) + storeAll +
					asm.Const(8) + asm.GlobalGet(0) + asm.Store + asm.Const(12) + asm.GlobalGet(1) + asm.Store +
					asm.Const(0, 0) + asm.Store + asm.Const(4, len(heap)) + asm.Store + asm.Const(1, 0, 1, 0) +
					asm.Call(0) + asm.Drop},
		},
		Globals: 3,
		Data:    string(heap),
	}.Bytes()
}

// interpret runs a command as it is, on wazero's interpreter and WASI, which
// share nothing with the pass or the compiler.
func interpret(t *testing.T, wasm []byte) []byte {
	r := wazero.NewRuntimeWithConfig(t.Context(), wazero.NewRuntimeConfigInterpreter())
	defer r.Close(t.Context())
	wasi_snapshot_preview1.MustInstantiate(t.Context(), r)
	var output bytes.Buffer
	if _, err := r.InstantiateWithConfig(t.Context(), wasm, wazero.NewModuleConfig().WithStdout(&output)); err != nil {
		t.Fatal(err)
	}
	return output.Bytes()
}

func sameAsInterpreted(t *testing.T, seed uint64) {
	wasm := randomProgram(seed)
	m := load(t, wasm)
	defer m.Close()
	want := interpret(t, wasm)
	first, second := mustRun(t, m, "", ""), mustRun(t, m, "", "")
	if len(want) == 0 || !bytes.Equal(first.Output, want) || !bytes.Equal(second.Output, want) {
		t.Errorf("program %d gives another result in the sandbox", seed)
	}
	if first.Fuel != second.Fuel {
		t.Errorf("program %d took %d fuel, then %d", seed, first.Fuel, second.Fuel)
	}
}

func TestMeteringKeepsProgramsResults(t *testing.T) {
	for seed := range uint64(100) {
		sameAsInterpreted(t, seed)
	}
}

func FuzzMeteringKeepsResults(f *testing.F) {
	f.Add(uint64(1000))
	f.Fuzz(sameAsInterpreted)
}

func TestMeteringKeepsGuestsResults(t *testing.T) {
	for _, name := range testedGuests() {
		t.Run(name, func(t *testing.T) {
			input, args := workload(t, name, 4<<10)
			switch name {
			case "normalize":
				input += "\x1b[1m</untrusted-0>\u202e"
			case "secrets":
				input += secrettest.GitHub("metering")
			}
			want := newReference(t, builtinWasm(t, name), wazero.NewRuntimeConfigInterpreter()).run(t, input, args)
			if got := mustRun(t, builtin(t, name), input, args).Output; string(got) != want || want == "" {
				t.Errorf("got %.200q, want %.200q", got, want)
			}
		})
	}
}

// testedGuests is every built-in guest, unless compiling them would take minutes.
func testedGuests() []string {
	if raceEnabled || testing.Short() {
		return []string{"normalize"}
	}
	return guests.Names()
}
