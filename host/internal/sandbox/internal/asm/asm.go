// Package asm assembles tiny Wasm modules for tests, with nothing but Go.
package asm

import (
	"encoding/binary"
	"strings"
)

// Value types.
const (
	I32 = "\x7f"
	I64 = "\x7e"
)

// Instructions. Code is a string, so that pieces join with +. Blocks have no
// results, and memory accesses no offset.
const (
	Unreachable = "\x00"
	Block       = "\x02\x40"
	Loop        = "\x03\x40"
	If          = "\x04\x40"
	Else        = "\x05"
	End         = "\x0b"
	Return      = "\x0f"
	Drop        = "\x1a"
	Load        = "\x28\x00\x00"
	Store       = "\x36\x00\x00"
	MemorySize  = "\x3f\x00"
	MemoryGrow  = "\x40\x00"
	Eqz         = "\x45"
	Add         = "\x6a"
	Sub         = "\x6b"
	MemoryCopy  = "\xfc\x0a\x00\x00"
	MemoryFill  = "\xfc\x0b\x00"
)

// Uint encodes a count or an index.
func Uint(n int) string { return string(binary.AppendUvarint(nil, uint64(n))) }

func signed(n int64) string {
	if -64 <= n && n < 64 {
		return string([]byte{byte(n) & 0x7F})
	}
	return string([]byte{byte(n) | 0x80}) + signed(n>>7)
}

// Const pushes each value as an i32.
func Const(values ...int) (code string) {
	for _, v := range values {
		code += "\x41" + signed(int64(int32(v)))
	}
	return code
}

// Const64 pushes an i64.
func Const64(v int64) string { return "\x42" + signed(v) }

// Instructions with an index.

func Br(depth int) string      { return "\x0c" + Uint(depth) }
func BrIf(depth int) string    { return "\x0d" + Uint(depth) }
func Call(function int) string { return "\x10" + Uint(function) }
func LocalGet(i int) string    { return "\x20" + Uint(i) }
func LocalSet(i int) string    { return "\x21" + Uint(i) }
func GlobalGet(i int) string   { return "\x23" + Uint(i) }
func GlobalSet(i int) string   { return "\x24" + Uint(i) }

// Forever repeats code without end.
func Forever(code string) string { return Loop + code + Br(0) + End }

// A Func is imported from module From if that is set, and is otherwise defined
// by Code, and exported if it has a name. Its type has the same index as it has.
type Func struct {
	From, Name      string
	Params, Results string
	Locals          int // of type i32
	Code            string
}

// WASI imports a function that returns an error number.
func WASI(name, params string) Func {
	return Func{From: "wasi_snapshot_preview1", Name: name, Params: params, Results: I32}
}

// A Module describes a module with one memory.
type Module struct {
	Funcs   []Func // imports first
	Globals int    // mutable, of type i32
	Pages   int    // at least 1
	Data    string // at address 0
	// Sections replaces or adds the content of sections, by id.
	Sections map[byte]string
}

func sized(s string) string { return Uint(len(s)) + s }

func vector(items ...string) string { return Uint(len(items)) + strings.Join(items, "") }

// Bytes assembles the module.
func (m Module) Bytes() []byte {
	var types, imports, functions, bodies []string
	exports := []string{sized("memory") + "\x02\x00"}
	for i, f := range m.Funcs {
		types = append(types, "\x60"+sized(f.Params)+sized(f.Results))
		if f.From != "" {
			imports = append(imports, sized(f.From)+sized(f.Name)+"\x00"+Uint(i))
			continue
		}
		functions = append(functions, Uint(i))
		bodies = append(bodies, sized(vector(Uint(f.Locals)+I32)+f.Code+End))
		if f.Name != "" {
			exports = append(exports, sized(f.Name)+"\x00"+Uint(i))
		}
	}
	sections := map[byte]string{
		1:  vector(types...),
		2:  vector(imports...),
		3:  vector(functions...),
		5:  vector("\x00" + Uint(max(m.Pages, 1+len(m.Data)>>16))),
		6:  Uint(m.Globals) + strings.Repeat(I32+"\x01"+Const(0)+End, m.Globals),
		7:  vector(exports...),
		10: vector(bodies...),
		11: vector("\x00" + Const(0) + End + sized(m.Data)),
	}
	for id, content := range m.Sections {
		sections[id] = content
	}
	wasm := []byte("\x00asm\x01\x00\x00\x00")
	for id := range byte(16) {
		if content, ok := sections[id]; ok {
			wasm = append(wasm, id)
			wasm = append(wasm, sized(content)...)
		}
	}
	return wasm
}
