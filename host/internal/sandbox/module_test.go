package sandbox

import (
	"bytes"
	"fmt"
	"strings"
	"sync"
	"testing"
	"unicode/utf8"

	"quarantine.example/quarantine/guests/corpustest"
	"quarantine.example/quarantine/guests/normalize"
	"quarantine.example/quarantine/host/internal/sandbox/internal/asm"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

func TestUnchangedOutputIsTheInputSlice(t *testing.T) {
	input := bytes.Repeat([]byte("plain text\n"), 20_000)
	for _, m := range []*Module{builtin(t, "normalize"), load(t, sandboxtest.Echo())} {
		result, err := m.Run(t.Context(), input, nil)
		if err != nil || len(result.Output) != len(input) || &result.Output[0] != &input[0] || result.Count != 0 {
			t.Errorf("got %d other bytes, count %d, %v", len(result.Output), result.Count, err)
		}
	}
}

func TestCorpusComesThroughNormalize(t *testing.T) {
	for path, text := range corpustest.Read(t, "*/*") {
		if utf8.Valid(text) {
			if result := mustRun(t, builtin(t, "normalize"), string(text), ""); !bytes.Equal(result.Output, text) {
				t.Errorf("%s was changed in %d places", path, result.Count)
			}
		}
	}
}

func TestLargestMessageGoesThroughNormalize(t *testing.T) {
	if raceEnabled || testing.Short() {
		t.Skip("it moves hundreds of megabytes")
	}
	for _, line := range []string{"plain text\n", "日本語\n", strings.Repeat("log ", 50) + "\x1b[0m\n", "a\x01\x01"} {
		input := bytes.Repeat([]byte(line), 32<<20/len(line))
		want, marks := normalize.Text(input)
		result, err := builtin(t, "normalize").Run(t.Context(), input, nil)
		if err != nil || !bytes.Equal(result.Output, want) || result.Count != marks {
			t.Errorf("%.20q: got %d bytes and %d marks, %v", line, len(result.Output), result.Count, err)
		}
	}
}

func TestMegabytesGoThroughEveryGuest(t *testing.T) {
	for _, name := range testedGuests() {
		const size = 3 << 20
		input, args := workload(t, name, size)
		if fuel := mustRun(t, builtin(t, name), input, args).Fuel; int64(fuel) > limitsFor(size).fuel/4 {
			t.Errorf("%s took %d fuel, which is too near its limit", name, fuel)
		}
	}
}

func TestRunEach(t *testing.T) {
	inputs := [][]byte{[]byte("a\x00"), nil, bytes.Repeat([]byte("b"), 100_000), []byte("\u202ec\x00")}
	for _, c := range []struct {
		m    *Module
		want func([]byte) ([]byte, int)
	}{
		{builtin(t, "normalize"), normalize.Text},
		{load(t, sandboxtest.Echo()), func(b []byte) ([]byte, int) { return b, 0 }},
	} {
		results, err := c.m.RunEach(t.Context(), inputs, nil)
		if err != nil || len(results) != len(inputs) {
			t.Fatalf("got %d results, %v", len(results), err)
		}
		for i, result := range results {
			if want, count := c.want(inputs[i]); !bytes.Equal(result.Output, want) || result.Count != count ||
				result.Fuel == 0 {
				t.Errorf("part %d: got %.20q, count %d, fuel %d", i, result.Output, result.Count, result.Fuel)
			}
		}
		if results, err := c.m.RunEach(t.Context(), nil, nil); len(results) != 0 || err != nil {
			t.Errorf("no parts gave %v, %v", results, err)
		}
	}
	results, err := load(t, sandboxtest.Fail(marker)).RunEach(t.Context(), inputs, nil)
	wantFailure(t, err, FailExit)
	if len(results) != 1 || string(results[0].Stderr) != marker {
		t.Errorf("got %v", results)
	}
}

func TestConcurrentCallsAreApartAndRepeatable(t *testing.T) {
	m := builtin(t, "normalize")
	var callers sync.WaitGroup
	for caller := range 2 * maxCalls {
		callers.Go(func() {
			input := []byte(strings.Repeat(fmt.Sprintf("caller %03d\x00\n", caller), 1<<(caller%16)))
			want, _ := normalize.Text(input)
			first, _ := m.Run(t.Context(), input, nil)
			second, err := m.Run(t.Context(), input, nil)
			if !bytes.Equal(first.Output, want) || !bytes.Equal(second.Output, want) || first.Fuel != second.Fuel {
				t.Errorf(
					"caller %d got %.30q for %d fuel, then %.30q for %d: %v",
					caller,
					first.Output,
					first.Fuel,
					second.Output,
					second.Fuel,
					err,
				)
			}
		})
	}
	callers.Wait()
}

func TestIdleInstancesAreGivenBack(t *testing.T) {
	m := load(t, reactor(1, asm.LocalGet(1)+asm.MemoryGrow+asm.Drop))
	var held []*instance
	for range maxIdle + 3 {
		in, err := m.pool.get(t.Context())
		if err != nil {
			t.Fatal(err)
		}
		held = append(held, in)
	}
	for _, in := range held {
		m.pool.put(in)
	}
	wantIdle := func(want int, sweeping bool) {
		t.Helper()
		m.pool.mu.Lock()
		defer m.pool.mu.Unlock()
		if len(m.pool.idle) != want || (m.pool.timer != nil) != sweeping {
			t.Fatalf("%d idle instances and timer %v, want %d", len(m.pool.idle), m.pool.timer, want)
		}
		if sweeping {
			m.pool.timer.Stop() // the test sweeps by hand
		}
	}
	wantIdle(maxIdle, true)
	m.pool.sweep()
	m.pool.sweep()
	wantIdle(1, false)

	mustRun(t, m, "grow", "")
	settle(m)
	m.pool.sweep()
	wantIdle(1, true)
	m.pool.sweep()
	wantIdle(0, false)
	mustRun(t, m, "", "")
}
