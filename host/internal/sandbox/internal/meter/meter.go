// Package meter checks a Wasm module and rewrites it to run on fuel.
//
// The pass decodes all that it accepts and encodes it afresh, so the compiler
// never sees bytes that it might read differently. Types are left for the
// compiler to validate. In the module that comes out:
//
//   - A counter goes down at every loop head, on the way into functions, along
//     long stretches of code, and by the size of bulk memory operations. Below
//     zero, the module calls the imported function Refuel.
//   - All state is in memory and in the exported globals. Instructions that
//     change tables or segments are refused.
//   - Instantiating runs nothing and writes no memory: data segments and the
//     start function are handed to the host.
package meter

import (
	"bytes"
	"slices"
	"strconv"
)

// What the rewritten module imports and exports for the host.
const (
	HostModule = "meter"
	Refuel     = "refuel"
	Counter    = "meter.counter"
	Start      = "meter.start"
)

// PageSize is the unit of Wasm memory.
const PageSize = 64 << 10

// Limits on what the decoder and the compiler allocate for.
const (
	maxTypes     = 10_000
	maxValues    = 100 // parameters, or results
	maxImports   = 200
	maxFunctions = 100_000
	maxTable     = 200_000
	maxGlobals   = 200
	maxExports   = 10_000
	maxSegments  = 200_000
	maxBody      = 2 << 20
	maxLocals    = 10_000
	maxAllLocals = 2_000_000
	maxNesting   = 50_000
	maxPages     = 1 << 16
)

const header = "\x00asm\x01\x00\x00\x00"

const (
	sectionCustom = iota
	sectionType
	sectionImport
	sectionFunction
	sectionTable
	sectionMemory
	sectionGlobal
	sectionExport
	sectionStart
	sectionElement
	sectionCode
	sectionData
	sectionDataCount
)

const (
	kindFunction = iota
	kindTable
	kindMemory
	kindGlobal
)

const (
	typeI32     = 0x7F
	typeI64     = 0x7E
	typeF64     = 0x7C
	typeFuncref = 0x70
	typeFunc    = 0x60
	typeEmpty   = 0x40
)

// A Module is a rewritten module and what the host needs to run it.
type Module struct {
	Wasm                 []byte
	Imports              []Import
	Exports              map[string]Signature // the functions that were kept, and Start if there is one
	Globals              []string             // exported names of the guest's mutable globals
	Data                 []Segment            // within MinMemory
	MinMemory, MaxMemory uint64               // in bytes, as declared; Wasm itself declares no maximum
}

// A Signature holds value types as the binary format encodes them.
type Signature struct{ Params, Results string }

// An Import is a function that the guest asks for.
type Import struct {
	Module, Name string
	Signature
}

// A Segment is part of the memory's initial content. Bytes aliases the original module.
type Segment struct {
	Offset uint32
	Bytes  []byte
}

// Options adjust the pass.
type Options struct {
	Keep []string // the exported functions to keep; all else is unexported
	Free bool     // charge nothing, to measure what charging costs
}

type pass struct {
	Module
	Options
	types     []Signature
	functions []uint32 // each function's type, imports first
	globals   int
	tables    int
	locals    uint32
	allEffort int64
	out       [sectionCode + 1]vector
}

// Rewrite checks and meters wasm. An error completes the sentence "the module
// is refused because".
func Rewrite(wasm []byte, options Options) (m *Module, err error) {
	defer func() {
		switch r := recover().(type) {
		case nil:
		case refusal:
			m, err = nil, r.error
		default:
			panic(r)
		}
	}()
	if !bytes.HasPrefix(wasm, []byte(header)) {
		refuse("it is not a WebAssembly core module: build it for wasip1")
	}
	p := pass{Options: options, Module: Module{Exports: map[string]Signature{}}}
	p.readSections(&reader{data: wasm, pos: len(header)})
	p.Wasm = p.write()
	module := p.Module
	return &module, nil
}

func (p *pass) readSections(r *reader) {
	type section struct {
		id   byte
		read func(*reader)
	}
	sections := []section{
		{sectionType, p.readTypes},
		{sectionImport, p.readImports},
		{sectionFunction, p.readFunctions},
		{sectionTable, p.readTables},
		{sectionMemory, p.readMemory},
		{sectionGlobal, p.readGlobals},
		{sectionExport, p.readExports},
		{sectionStart, func(r *reader) { p.exportFunction(Start, r.index("function", len(p.functions))) }},
		{sectionElement, p.readElements},
		{sectionDataCount, func(r *reader) { r.u32() }},
		{sectionCode, p.readCode},
		{sectionData, p.readData},
	}
	for !r.done() {
		id, body := r.byte(), &reader{data: r.sized()}
		if id == sectionCustom {
			continue
		}
		i := slices.IndexFunc(sections, func(s section) bool { return s.id == id })
		if i < 0 {
			refuse("its section %d is out of order or not offered", id)
		}
		sections[i].read(body)
		if !body.done() {
			malformed("a section has bytes left over")
		}
		sections = sections[i+1:]
	}
	if p.out[sectionMemory].n == 0 {
		refuse("it has no memory: build it for wasip1")
	}
}

// The additions come after the guest's own types and globals. Refuel comes
// after its imports, which moves its own functions up by one.

func (p *pass) counter() uint32 { return uint32(p.globals) }
func (p *pass) refuel() uint32  { return uint32(len(p.Imports)) }

func (p *pass) moved(function uint32) uint32 {
	if function >= p.refuel() {
		return function + 1
	}
	return function
}

func (p *pass) write() []byte {
	p.out[sectionType].add([]byte{typeFunc, 0, 0})
	p.addImport(HostModule, Refuel, uint32(len(p.types)))
	p.out[sectionGlobal].add([]byte{typeI64, 1, opI64Const, 0, opEnd})
	p.export(Counter, kindGlobal, p.counter())

	wasm := []byte(header)
	for id := range p.out {
		if p.out[id].n > 0 {
			wasm = p.out[id].appendTo(wasm, byte(id))
		}
	}
	return wasm
}

func (p *pass) addImport(module, name string, signature uint32) {
	entry := appendSized(nil, module)
	entry = appendSized(entry, name)
	entry = append(entry, kindFunction)
	p.out[sectionImport].add(appendU32(entry, signature))
}

func (p *pass) export(name string, kind byte, index uint32) {
	entry := appendSized(nil, name)
	entry = append(entry, kind)
	p.out[sectionExport].add(appendU32(entry, index))
}

func (p *pass) exportFunction(name string, index uint32) {
	p.Exports[name] = p.types[p.functions[index]]
	p.export(name, kindFunction, p.moved(index))
}

func (p *pass) exportGlobal(index uint32) {
	name := "meter.global" + strconv.Itoa(int(index))
	p.Globals = append(p.Globals, name)
	p.export(name, kindGlobal, index)
}
