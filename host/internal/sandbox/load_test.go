package sandbox

import (
	"bytes"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/tetratelabs/wazero"
	"github.com/tetratelabs/wazero/imports/wasi_snapshot_preview1"

	"quarantine.example/quarantine/host/internal/sandbox/internal/asm"
	"quarantine.example/quarantine/host/internal/sandbox/internal/meter"
	"quarantine.example/quarantine/host/internal/sandbox/sandboxtest"
)

type refusal struct {
	wasm  []byte
	cause string
}

func refusals() map[string]refusal {
	start := asm.Func{Name: exportStart}
	with := func(id byte, content string) []byte {
		return asm.Module{Funcs: []asm.Func{start}, Sections: map[byte]string{id: content}}.Bytes()
	}
	only := func(funcs ...asm.Func) []byte { return asm.Module{Funcs: funcs}.Bytes() }
	echo := sandboxtest.Echo()
	return map[string]refusal{
		"empty":              {nil, "not a WebAssembly core module"},
		"text":               {[]byte("(module)"), "not a WebAssembly core module"},
		"component":          {[]byte("\x00asm\x0d\x00\x01\x00"), "not a WebAssembly core module"},
		"cut short":          {echo[:len(echo)-3], "cut short"},
		"ill-typed":          {command(asm.Add), "not valid WebAssembly"},
		"no entry":           {only(asm.Func{Name: "main"}), "exports neither _start"},
		"wrong entry":        {only(asm.Func{Name: exportStart, Params: i32}), "_start has the wrong signature"},
		"no memory":          {[]byte("\x00asm\x01\x00\x00\x00"), "no memory"},
		"foreign import":     {command("", asm.Func{From: "env", Name: "open\x1b"}), `imports "open\x1b" from "env"`},
		"unknown WASI":       {command("", asm.WASI("sock_open", i32)), `imports "sock_open"`},
		"mistyped WASI":      {command("", asm.WASI("fd_write", i32)), "fd_write with the wrong signature"},
		"imports refuel":     {command("", asm.Func{From: meter.HostModule, Name: meter.Refuel}), `imports "refuel"`},
		"imports memory":     {with(2, "\x01\x03env\x01m\x02\x00\x01"), `imports "m"`},
		"sets the counter":   {command(asm.Const64(1<<60) + asm.GlobalSet(0)), "missing global"},
		"sets a scratch":     {command(asm.Const(0) + asm.LocalSet(0)), "missing local"},
		"calls past the end": {command(asm.Call(1)), "missing function"},
		"huge memory":        {with(5, "\x01\x00"+asm.Uint(4096)), "256 MiB of memory"},
		"shared memory":      {with(5, "\x01\x03\x01\x01"), "shared or 64-bit"},
		"huge table":         {with(4, "\x01\x70\x00"+asm.Uint(1<<30)), "table entries"},
		"huge count":         {with(1, asm.Uint(1<<30)), "types, and the limit"},
		"huge locals":        {only(asm.Func{Name: exportStart, Locals: 1 << 30}), "locals"},
		"deep nesting": {
			command(strings.Repeat(asm.Block, 60_000) + strings.Repeat(asm.End, 60_000)),
			"nests blocks",
		},
		"table.grow":          {command("\xfc\x0f\x00"), "changing tables"},
		"table.set":           {command("\x26\x00"), "instruction 0x26"},
		"data.drop":           {command("\xfc\x09\x00"), "changing tables or segments"},
		"SIMD":                {command("\xfd\x0f"), "SIMD"},
		"tail call":           {command("\x12\x00"), "tail calls"},
		"data outside memory": {with(11, "\x01\x00"+asm.Const(-1)+asm.End+"\x02ab"), "outside memory"},
		"start that crashes": {
			asm.Module{Funcs: []asm.Func{start, {Code: asm.Unreachable}}, Sections: map[byte]string{8: "\x01"}}.Bytes(),
			"initializing, the guest crashed",
		},
	}
}

func TestRefusalNamesTheCause(t *testing.T) {
	cases := refusals()
	cases["oversize"] = refusal{append(sandboxtest.Echo(), make([]byte, MaxModule)...), "the limit is"}
	cases["endless set-up"] = refusal{
		asm.Module{Funcs: []asm.Func{{Name: exportStart}, {Name: exportInitialize, Code: asm.Forever("")}}}.Bytes(),
		"initializing, the guest ran out of fuel",
	}
	s := newSandbox(t, t.TempDir())
	for name, c := range cases {
		if _, err := s.Load(c.wasm); err == nil || !strings.Contains(err.Error(), c.cause) {
			t.Errorf("%s: got %v, want %q", name, err, c.cause)
		}
	}
}

func TestWhatIsTooCostlyToCompileIsRefused(t *testing.T) {
	const n = 3000
	branches := strings.Repeat(asm.MemorySize+asm.If+asm.End, n)
	value := asm.Const(0) + asm.Load
	for name, c := range map[string]struct {
		funcs   []asm.Func
		refused bool
	}{
		"many branches": {[]asm.Func{{Code: branches}}, false},
		"and operands used up": {
			[]asm.Func{{Code: branches + value + strings.Repeat(value+asm.Add+value+value+asm.Store, n) + asm.Drop}},
			false,
		},
		"and many locals":   {[]asm.Func{{Locals: n, Code: branches}}, true},
		"and many operands": {[]asm.Func{{Code: strings.Repeat(value, n) + branches + asm.Return}}, true},
		"and results of calls": {
			[]asm.Func{{Results: i32, Code: strings.Repeat(asm.Call(0), n) + branches + asm.Return}}, true,
		},
		"and results of blocks": {
			[]asm.Func{{Code: strings.Repeat("\x02"+i32+value+asm.End, n) + branches + asm.Return}}, true,
		},
		"very many branches":    {[]asm.Func{{Code: strings.Repeat(branches, 20)}}, true},
		"many costly functions": {slices.Repeat([]asm.Func{{Locals: 500, Code: branches}}, 30), true},
	} {
		_, err := meter.Rewrite(asm.Module{Funcs: c.funcs}.Bytes(), passOptions())
		if (err != nil) != c.refused || err != nil && !strings.Contains(err.Error(), "to compile") {
			t.Errorf("%s: got %v", name, err)
		}
	}
}

// FuzzPass holds that loading never panics, and that fuel stops whatever loads.
func FuzzPass(f *testing.F) {
	for _, c := range refusals() {
		if len(c.wasm) < 1000 {
			f.Add(c.wasm)
		}
	}
	for _, wasm := range [][]byte{
		sandboxtest.Echo(), sandboxtest.Loop(), sandboxtest.Grow(), spinsOnEmpty(), randomProgram(3),
	} {
		f.Add(wasm)
	}
	f.Fuzz(func(t *testing.T, wasm []byte) {
		metered, err := meter.Rewrite(wasm, passOptions())
		if err != nil || len(metered.Exports) != 1 {
			return // set-up functions would run under the full limits
		}
		m, err := newSandbox(t, "").Load(wasm)
		if err != nil {
			return
		}
		in, err := m.newInstance()
		if err != nil {
			t.Fatal(err)
		}
		defer in.close()
		in.begin(t.Context(), []byte("{}"), 0)
		defer in.end()
		in.limits.fuel = 2 * portion
		err = in.command([]byte("input"), &Result{})
		if failure, ok := errors.AsType[*Failure](err); ok && failure.Kind == FailTime {
			t.Fatal("a little fuel lasted past the time limit")
		}
	})
}

func TestWASISignaturesAreWazeros(t *testing.T) {
	r := wazero.NewRuntime(t.Context())
	defer r.Close(t.Context())
	wasi, err := wasi_snapshot_preview1.NewBuilder(r).Compile(t.Context())
	if err != nil {
		t.Fatal(err)
	}
	var imports []asm.Func
	for name, f := range wasi.ExportedFunctions() {
		imports = append(
			imports,
			asm.Func{From: wasiModule, Name: name, Params: string(f.ParamTypes()), Results: string(f.ResultTypes())},
		)
	}
	if len(imports) != len(wasiFunctions()) {
		t.Errorf("wazero has %d functions, and we have %d", len(imports), len(wasiFunctions()))
	}
	load(t, command("", imports...))
}

func cacheFiles(t *testing.T, dir string) (code, seal string) {
	t.Helper()
	err := filepath.WalkDir(dir, func(path string, entry fs.DirEntry, err error) error {
		switch {
		case err != nil || entry.IsDir():
		case entry.Name() == sealFile:
			seal = path
		default:
			code = path
		}
		return err
	})
	if err != nil || code == "" || seal == "" {
		t.Fatalf("the cache holds %q and %q: %v", code, seal, err)
	}
	return code, seal
}

func useCache(t *testing.T, dir string) {
	t.Helper()
	s := newSandbox(t, dir)
	defer s.Close()
	m, err := s.Load(sandboxtest.Print(marker))
	if err != nil {
		t.Fatal(err)
	}
	if got := mustRun(t, m, "", "").Output; string(got) != marker {
		t.Fatalf("got %q", got)
	}
}

func TestCacheIsReused(t *testing.T) {
	dir := t.TempDir()
	useCache(t, dir)
	code, _ := cacheFiles(t, dir)
	old := time.Now().Add(-time.Hour).Truncate(time.Second)
	if err := os.Chtimes(code, old, old); err != nil {
		t.Fatal(err)
	}
	useCache(t, dir)
	if info, err := os.Stat(code); err != nil || !info.ModTime().Equal(old) {
		t.Errorf("the module was compiled again (%v)", err)
	}
}

func TestDamagedCacheIsRebuilt(t *testing.T) {
	dir := t.TempDir()
	useCache(t, dir)
	code, seal := cacheFiles(t, dir)
	good := readFile(t, code)
	damage := func(path string, data []byte) {
		if err := os.WriteFile(path, data, 0o600); err != nil {
			t.Fatal(err)
		}
		useCache(t, dir)
		if !bytes.Equal(readFile(t, code), good) {
			t.Fatal("the cache was not rebuilt")
		}
	}
	for i := range 48 { // the header and offsets, which wazero takes on trust, and the first code
		flipped := bytes.Clone(good)
		flipped[i] ^= 0x40
		damage(code, flipped)
	}
	damage(code, good[:len(good)/2])
	damage(code, nil)
	damage(seal, nil)
}

func TestUnusableCacheCostsOnlyTime(t *testing.T) {
	file := filepath.Join(t.TempDir(), "file")
	if err := os.WriteFile(file, nil, 0o600); err != nil {
		t.Fatal(err)
	}
	useCache(t, file)
}

func TestOldCacheEntriesArePruned(t *testing.T) {
	dir := t.TempDir()
	useCache(t, dir)
	_, seal := cacheFiles(t, dir)
	stranger := filepath.Join(dir, "stranger")
	if err := os.Mkdir(stranger, 0o700); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{filepath.Dir(seal), stranger} {
		if err := os.Chtimes(path, time.Time{}, time.Now().Add(-2*cacheExpiry)); err != nil {
			t.Fatal(err)
		}
	}
	newSandbox(t, dir)
	if entries, _ := os.ReadDir(dir); len(entries) != 1 || entries[0].Name() != "stranger" {
		t.Errorf("the cache holds %v", entries)
	}
}
