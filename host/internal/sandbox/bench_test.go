package sandbox

import (
	"fmt"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"quarantine.example/quarantine/guests"
)

// workload returns about size bytes of what a built-in guest is for, and its arguments.
func workload(t testing.TB, guest string, size int) (input, args string) {
	fill := func(format string) string {
		var b strings.Builder
		for i := 0; b.Len() < size; i++ {
			fmt.Fprintf(&b, format, i, i*7919%1000)
		}
		return b.String()
	}
	const prose = "Build %d finished in %d ms, and the café’s report is at https://example.com/reports.\n"
	switch guest {
	case "jq":
		return "[" +
				fill(
					`{"number":%d,"state":"open","title":"The report is late again","labels":["bug","ci"],`+
						`"comments":%d},`,
				) + "{}]",
			`{"query":"map(select(.comments > 500) | {number, title})"}`
	case "html":
		return fill(
			`<div class="item"><h2>Build %d</h2><p>It finished in <b>%d ms</b>, ` +
				`and the <a href="/reports">report</a> is ready.</p></div>`,
		), "{}"
	case "csv":
		return "build,ms,note\n" + fill("%d,%d,\"finished, and the report is ready\"\n"), "{}"
	case "regex":
		return fill(prose), `{"pattern":"in (\\d+) ms"}`
	case "answer":
		return `{"answer":[` + fill(`{"number":%d,"comments":%d},`) + "{}]}", "{}"
	case "normalize", "datamark", "inspect", "secrets":
		return fill(prose), "{}"
	}
	t.Fatalf("guest %s has no workload", guest)
	return "", ""
}

// compare reports the median ratio of f's time to base's. They alternate, so
// that a busy machine slows both alike.
func compare(b *testing.B, unit string, f, base func()) {
	timed := func(f func()) float64 {
		f() // the other side has just emptied the processor's caches
		start := time.Now()
		f()
		return float64(time.Since(start))
	}
	var times, ratios []float64
	for b.Loop() {
		took := timed(f)
		times, ratios = append(times, took), append(ratios, took/timed(base))
	}
	slices.Sort(times)
	slices.Sort(ratios)
	b.ReportMetric(times[len(times)/2], "ns/op")
	b.ReportMetric(ratios[len(ratios)/2], unit)
}

// restored runs a call and waits for its instance to be restored, so that both are timed.
func restored(b *testing.B, m *Module, input, args string) func() {
	in, err := m.newInstance()
	if err != nil {
		b.Fatal(err)
	}
	b.Cleanup(in.close)
	inputs, argBytes, results := [][]byte{[]byte(input)}, []byte(args), make([]Result, 1)
	return func() {
		if _, err := in.run(b.Context(), inputs, argBytes, results); err != nil {
			b.Fatalf("%v: %s", err, results[0].Stderr)
		}
		if err := in.restore(); err != nil {
			b.Fatal(err)
		}
	}
}

// The target is at most 0.1.
func BenchmarkReactorVsNewInstance(b *testing.B) {
	for _, name := range guests.Names() {
		b.Run(name, func(b *testing.B) {
			input, args := workload(b, name, 2<<10)
			plain := newReference(b, builtinWasm(b, name), wazero.NewRuntimeConfig())
			compare(
				b,
				"x-new-instance",
				restored(b, builtin(b, name), input, args),
				func() { plain.run(b, input, args) },
			)
		})
	}
}

// The target is at most 1.15.
func BenchmarkMetering(b *testing.B) {
	for _, name := range guests.Names() {
		b.Run(name, func(b *testing.B) {
			options := passOptions()
			options.Free = true
			free, err := newSandbox(b, "").load(builtinWasm(b, name), options)
			if err != nil {
				b.Fatal(err)
			}
			b.Cleanup(func() { _ = free.Close() })
			for _, size := range []int{2, 100} {
				b.Run(fmt.Sprintf("%dKB", size), func(b *testing.B) {
					input, args := workload(b, name, size<<10)
					compare(
						b,
						"x-unmetered",
						restored(b, builtin(b, name), input, args),
						restored(b, free, input, args),
					)
				})
			}
		})
	}
}

func BenchmarkNormalize(b *testing.B) {
	for _, text := range []struct{ name, line string }{
		{"ascii", "The build finished in 12 ms, and the report is ready for review.\n"},
		{"markup", "<li><a href=\"/a\">One</a></li>\r\n\t<ul><li><b>Two</b></li></ul>"},
		{"cjk", "ビルドは十二ミリ秒で完了しました。報告書を確認してください。\n"},
		{"persian", "ساخت به\u200cزودی تمام می\u200cشود و گزارش آماده است.\n"},
		{"emoji", "Done ✅ 👩\u200d💻 ❤\ufe0f 🇯🇵 🎉🎉\n"},
		{"coloured", "\x1b[32mok\x1b[0m  the build finished in 12 ms\n"},
	} {
		for _, size := range []int{1, 100, 1000} {
			b.Run(fmt.Sprintf("%s/%dKB", text.name, size), func(b *testing.B) {
				input := strings.Repeat(text.line, size<<10/len(text.line))
				call := restored(b, builtin(b, "normalize"), input, "{}")
				b.SetBytes(int64(len(input)))
				for b.Loop() {
					call()
				}
			})
		}
	}
	b.Run("1000-blocks", func(b *testing.B) {
		m, blocks := builtin(b, "normalize"), slices.Repeat([][]byte{[]byte("The build finished in 12 ms.")}, 1000)
		for b.Loop() {
			if _, err := m.RunEach(b.Context(), blocks, nil); err != nil {
				b.Fatal(err)
			}
		}
	})
}

func BenchmarkLoadFromCache(b *testing.B) {
	s := newSandbox(b, b.TempDir())
	load := func() {
		m, err := s.Load(builtinWasm(b, "normalize"))
		if err != nil {
			b.Fatal(err)
		}
		_ = m.Close()
	}
	load()
	for b.Loop() {
		load()
	}
}

// A reference runs a reactor as wazero would with none of this package: as it
// was built, on wazero's own WASI, in a new instance for each call.
type reference struct {
	runtime  wazero.Runtime
	compiled wazero.CompiledModule
}

func newReference(t testing.TB, wasm []byte, config wazero.RuntimeConfig) reference {
	r := wazero.NewRuntimeWithConfig(t.Context(), config)
	t.Cleanup(func() { _ = r.Close(t.Context()) })
	wasi_snapshot_preview1.MustInstantiate(t.Context(), r)
	compiled, err := r.CompileModule(t.Context(), wasm)
	if err != nil {
		t.Fatal(err)
	}
	return reference{r, compiled}
}

func (r reference) run(t testing.TB, input, args string) string {
	ctx := t.Context()
	m, err := r.runtime.InstantiateModule(
		ctx,
		r.compiled,
		wazero.NewModuleConfig().WithName("").WithStartFunctions(exportInitialize),
	)
	if err != nil {
		t.Fatal(err)
	}
	defer m.Close(ctx)
	call := func(name string, params ...uint64) uint32 {
		results, err := m.ExportedFunction(name).Call(ctx, params...)
		if err != nil {
			t.Fatal(err)
		}
		return uint32(results[0])
	}
	m.Memory().WriteString(call(exportAlloc, uint64(len(args)+len(input))), args+input)
	reply := call(exportRun, uint64(len(args)), uint64(len(input)))
	data, _ := m.Memory().ReadUint32Le(reply + 4)
	size, _ := m.Memory().ReadUint32Le(reply + 8)
	output, _ := m.Memory().Read(data, size)
	return string(output)
}
