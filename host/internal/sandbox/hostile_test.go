package sandbox

import (
	"bytes"
	"context"
	"encoding/binary"
	"errors"
	"runtime"
	"strings"
	"sync"
	"testing"
	"time"

	"quarantine.example/quarantine/host/internal/sandbox/internal/asm"
	"quarantine.example/quarantine/host/internal/sandbox/internal/memory"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

const marker = "MARKER-4f1c"

func command(code string, imports ...asm.Func) []byte {
	return asm.Module{Funcs: append(imports, asm.Func{Name: exportStart, Code: code}), Pages: 16}.Bytes()
}

// Where the tests' reactors keep things.
const (
	replyAt  = 0
	outputAt = 64
	inputAt  = 4096
)

// reactor assembles a guest whose run function has a reply to fill in.
func reactor(pages int, code string, imports ...asm.Func) []byte {
	return asm.Module{Pages: pages, Globals: 1, Funcs: append(imports,
		asm.Func{Name: exportAlloc, Params: i32, Results: i32, Code: asm.Const(inputAt)},
		asm.Func{Name: exportRun, Params: i32 + i32, Results: i32, Code: code + asm.Const(replyAt)},
	)}.Bytes()
}

func store(address int, value string) string { return asm.Const(address) + value + asm.Store }

func replyWith(data, size int) string {
	return store(replyAt+4, asm.Const(data)) + store(replyAt+8, asm.Const(size))
}

// spinsOnEmpty loops for ever on empty input, and returns at once on any other.
func spinsOnEmpty() []byte {
	return reactor(32, asm.Loop+asm.LocalGet(1)+asm.Eqz+asm.BrIf(0)+asm.End)
}

// runLimited runs a command under changed limits, which spares tests the wait for real ones.
func runLimited(t *testing.T, wasm []byte, change func(*limits)) error {
	in, err := load(t, wasm).newInstance()
	if err != nil {
		t.Fatal(err)
	}
	defer in.close()
	in.begin(t.Context(), nil, 0)
	defer in.end()
	change(&in.limits)
	return in.command(nil, &Result{})
}

func TestRunawayGuestsAreStopped(t *testing.T) {
	for name, c := range map[string]struct {
		wasm []byte
		kind FailureKind
	}{
		"loop":              {sandboxtest.Loop(), FailFuel},
		"recurse":           {sandboxtest.Recurse(), FailStack},
		"grow":              {sandboxtest.Grow(), FailMemory},
		"flood":             {sandboxtest.Flood(), FailOutput},
		"trap":              {sandboxtest.Trap(marker), FailTrap},
		"exit 1":            {sandboxtest.Fail(marker), FailExit},
		"out of bounds":     {command(asm.Const(-4) + asm.Load + asm.Drop), FailTrap},
		"remainder by zero": {command(asm.Const(1, 0) + "\x6f" + asm.Drop), FailTrap},
		"bad WASI pointer": {
			command(asm.Const(-8, 16)+asm.Call(0)+asm.Drop, asm.WASI("random_get", i32+i32)), FailTrap,
		},
		"huge reply":           {reactor(200, replyWith(0, 200<<16)), FailOutput},
		"reply outside memory": {reactor(1, replyWith(-16, 32)), FailTrap},
		"reactor that exits": {
			reactor(1, asm.Const(0)+asm.Call(0), asm.Func{From: wasiModule, Name: "proc_exit", Params: i32}), FailExit,
		},
	} {
		t.Run(name, func(t *testing.T) {
			result, err := load(t, c.wasm).Run(t.Context(), []byte("input"), nil)
			wantFailure(t, err, c.kind)
			if result.Output != nil || strings.Contains(err.Error(), marker) {
				t.Errorf("a failed call gave output %q and error %q", result.Output, err)
			}
			if bytes.Contains(c.wasm, []byte(marker)) && string(result.Stderr) != marker {
				t.Errorf("stderr is %q", result.Stderr)
			}
		})
	}
}

func TestAllWorkCostsFuel(t *testing.T) {
	// Each function calls the next twice: 2^40 calls, with no loop and a shallow stack.
	tree := asm.Module{Funcs: []asm.Func{{Name: exportStart, Code: asm.Call(1)}}}
	for i := 1; i < 40; i++ {
		tree.Funcs = append(tree.Funcs, asm.Func{Code: asm.Call(i+1) + asm.Call(i+1)})
	}
	tree.Funcs = append(tree.Funcs, asm.Func{})
	wantFailure(t, runLimited(t, tree.Bytes(), func(l *limits) { l.fuel = 1e6 }), FailFuel)

	for name, wasm := range map[string][]byte{
		"straight code": command(strings.Repeat(asm.Const(0)+asm.Load+asm.Drop, 2000)),
		"skipped loops": command(strings.Repeat(asm.Const(0)+asm.Load+asm.If+asm.Loop+asm.End+asm.End, 1000)),
		"memory.fill":   command(asm.Const(0, 0, 1<<20) + asm.MemoryFill),
		"memory.copy":   command(asm.Const(0, 1, 1<<19) + asm.MemoryCopy),
		"random_get":    command(asm.Const(0, 1<<20)+asm.Call(0)+asm.Drop, asm.WASI("random_get", i32+i32)),
		"empty writes":  command(asm.Const(2, 0, 1<<16, 0)+asm.Call(0)+asm.Drop, asm.WASI("fd_write", i32+i32+i32+i32)),
	} {
		if fuel := mustRun(t, load(t, wasm), "", "").Fuel; fuel < 15 {
			t.Errorf("%s cost only %d fuel", name, fuel)
		}
	}
}

func TestTimeIsABackstop(t *testing.T) {
	err := runLimited(t, sandboxtest.Loop(), func(l *limits) { l.fuel, l.time = 1<<62, 80*time.Millisecond })
	wantFailure(t, err, FailTime)
}

func TestStderrIsBounded(t *testing.T) {
	result, _ := load(t, sandboxtest.Trap(strings.Repeat("x", 3*maxStderr))).Run(t.Context(), nil, nil)
	if len(result.Stderr) != maxStderr {
		t.Errorf("stderr has %d bytes", len(result.Stderr))
	}
}

func TestGuestRemembersNothing(t *testing.T) {
	const pages, lastWord, grownWord = 40, 40<<16 - 4, 50 << 16
	loadAt := func(address int) string { return asm.Const(address) + asm.Load }
	secret := loadAt(inputAt + len("{}"))
	// It reports every place where something could be kept, then writes to each.
	wasm := reactor(pages,
		store(outputAt, asm.GlobalGet(0))+
			store(outputAt+4, loadAt(lastWord))+
			store(outputAt+8, asm.MemorySize)+
			asm.LocalGet(1)+asm.Const(20)+asm.Add+asm.MemoryGrow+asm.Drop+
			store(outputAt+12, loadAt(grownWord))+
			store(outputAt+16, loadAt(inputAt+100))+
			asm.Const(0)+asm.Const64(0)+asm.Const(outputAt+20)+asm.Call(0)+asm.Drop+
			asm.Const(outputAt+28, 8)+asm.Call(1)+asm.Drop+
			secret+asm.GlobalSet(0)+store(lastWord, secret)+store(grownWord, secret)+
			replyWith(outputAt, 36),
		asm.WASI("clock_time_get", i32+i64+i32), asm.WASI("random_get", i32+i32))

	for _, portable := range []bool{false, true} {
		m := load(t, wasm)
		if portable {
			m.start.image.Close()
			m.start.image = memory.NewCopiedImage(make([]byte, pages<<16))
		}
		want := mustRun(t, m, "nothing", "").Output
		if size := binary.LittleEndian.Uint32(want[8:]); size != pages {
			t.Fatalf("memory starts at %d pages", size)
		}
		for _, input := range []string{marker, strings.Repeat(marker, 100), "nothing"} {
			settle(m)
			if got := mustRun(t, m, input, "").Output; !bytes.Equal(got[:16], want[:16]) ||
				!bytes.Equal(got[20:], want[20:]) {
				t.Errorf("got %q, want %q", got, want)
			}
		}
		settle(m)
		if got := mustRun(t, m, "nothing", "").Output; !bytes.Equal(got, want) {
			t.Errorf("got %q, want %q", got, want)
		}
		if idle := settle(m); idle != 1 {
			t.Errorf("%d instances served, so the test proves nothing", idle)
		}
	}
}

// settle waits until no instance is being restored, and returns how many are idle.
func settle(m *Module) int {
	for len(m.pool.busy) > 0 {
		runtime.Gosched()
	}
	m.pool.mu.Lock()
	defer m.pool.mu.Unlock()
	return len(m.pool.idle)
}

func TestMemoryOfAnEarlierCallIsOutOfBounds(t *testing.T) {
	m := load(t, reactor(1, asm.LocalGet(1)+asm.MemoryGrow+asm.Drop+asm.Const(1<<16)+asm.Load+asm.Drop))
	mustRun(t, m, "x", "")
	_, err := m.Run(t.Context(), nil, nil)
	wantFailure(t, err, FailTrap)
}

func TestInputChangedInPlaceIsNotTakenForUnchanged(t *testing.T) {
	const at = inputAt + len("{}")
	input := []byte("abcd")
	result, err := load(t, reactor(1, store(at, asm.Const('z'))+replyWith(at, 4))).Run(t.Context(), input, nil)
	if err != nil || string(result.Output) != "z\x00\x00\x00" || string(input) != "abcd" {
		t.Errorf("got %q, %v, and the input is %q", result.Output, err, input)
	}
}

// burn starts calls that never finish by themselves, and waits until they run.
func burn(ctx context.Context, m *Module, n int) (errs chan error) {
	errs = make(chan error, n)
	for range n {
		go func() {
			// Large arguments buy plenty of fuel.
			_, err := m.Run(ctx, nil, bytes.Repeat([]byte(" "), 1<<20))
			errs <- err
		}()
	}
	for len(m.pool.busy) < n {
		runtime.Gosched()
	}
	return errs
}

func TestBurningGuestsHoldUpNobody(t *testing.T) {
	s := newSandbox(t, "")
	spinner, err := s.Load(spinsOnEmpty())
	if err != nil {
		t.Fatal(err)
	}
	echo, err := s.Load(sandboxtest.Echo())
	if err != nil {
		t.Fatal(err)
	}
	ctx, cancel := context.WithCancel(t.Context())
	const burners = 16
	errs := burn(ctx, spinner, burners)
	mustRun(t, spinner, "x", "")
	mustRun(t, echo, "x", "")
	runtime.GC()
	cancel()
	for range burners {
		// Had anything above waited for a burner, it would have run out of fuel.
		if err := <-errs; !errors.Is(err, context.Canceled) {
			t.Errorf("a burner ended with %v", err)
		}
	}
}

func TestCloseStopsCalls(t *testing.T) {
	m := load(t, spinsOnEmpty())
	errs := burn(t.Context(), m, 2)
	var closers sync.WaitGroup
	closers.Go(func() { _ = m.Close() })
	closers.Go(func() { _ = m.sandbox.Close() })
	closers.Wait()
	_, runErr := m.Run(t.Context(), []byte("x"), nil)
	_, loadErr := m.sandbox.Load(sandboxtest.Echo())
	for _, err := range []error{<-errs, <-errs, runErr, loadErr} {
		if !errors.Is(err, ErrClosed) {
			t.Errorf("got %v", err)
		}
	}
}
