package meter

import "slices"

func (p *pass) readTypes(r *reader) {
	values := func() string {
		types := make([]byte, r.count("values in a signature", maxValues))
		for i := range types {
			types[i] = r.valueType()
		}
		return string(types)
	}
	for range r.count("types", maxTypes) {
		if r.byte() != typeFunc {
			refuse("it declares a type that is not a function's: garbage-collected Wasm is not offered")
		}
		s := Signature{Params: values(), Results: values()}
		p.types = append(p.types, s)
		p.out[sectionType].add(appendSized(appendSized([]byte{typeFunc}, s.Params), s.Results))
	}
}

func (p *pass) readImports(r *reader) {
	for range r.count("imports", maxImports) {
		module, name := string(r.sized()), string(r.sized())
		if r.byte() != kindFunction || module == HostModule {
			refuse("it imports %+.40q from %+.40q, and only WASI's functions are offered", name, module)
		}
		signature := r.index("type", len(p.types))
		p.Imports = append(p.Imports, Import{module, name, p.types[signature]})
		p.functions = append(p.functions, signature)
		p.addImport(module, name, signature)
	}
}

func (p *pass) readFunctions(r *reader) {
	for range r.count("functions", maxFunctions) {
		signature := r.index("type", len(p.types))
		p.functions = append(p.functions, signature)
		p.out[sectionFunction].add(appendU32(nil, signature))
	}
}

// readLimits reads the size of a table or memory. It may start with up to limit units.
func readLimits(r *reader, units string, limit uint32) (least, most uint32) {
	flags := r.byte()
	if flags > 1 {
		refuse("it asks for shared or 64-bit memory or tables, which are not offered")
	}
	least, most = r.count(units, limit), limit
	if flags == 1 {
		most = min(r.u32(), limit)
	}
	if most < least {
		malformed("a maximum size is below the minimum")
	}
	return least, most
}

func (p *pass) readTables(r *reader) {
	for range r.count("tables", 1) {
		if r.byte() != typeFuncref {
			refuse("it has a table of something other than functions")
		}
		size, _ := readLimits(r, "table entries", maxTable)
		p.out[sectionTable].add(appendU32([]byte{typeFuncref, 0}, size))
		p.tables++
	}
}

func (p *pass) readMemory(r *reader) {
	for range r.count("memories", 1) {
		least, most := readLimits(r, "pages of memory", maxPages)
		p.MinMemory, p.MaxMemory = uint64(least)*PageSize, uint64(most)*PageSize
		p.out[sectionMemory].add(appendU32([]byte{0}, least))
	}
}

func (p *pass) readGlobals(r *reader) {
	for i := range r.count("globals", maxGlobals) {
		valueType, mutable := r.valueType(), r.byte()
		if mutable != 0 {
			p.exportGlobal(i)
		}
		entry := appendConstant([]byte{valueType, mutable}, r.byte(), r)
		endConstant(r)
		p.out[sectionGlobal].add(append(entry, opEnd))
		p.globals++
	}
}

func (p *pass) readExports(r *reader) {
	for range r.count("exports", maxExports) {
		name, kind := string(r.sized()), r.byte()
		if kind == kindFunction && slices.Contains(p.Keep, name) {
			p.exportFunction(name, r.index("function", len(p.functions)))
		} else {
			r.u32()
		}
	}
}

func (p *pass) readElements(r *reader) {
	room := uint32(maxTable)
	for range r.count("element segments", maxSegments) {
		if r.u32() != 0 {
			refuse("it has an element segment that is not a plain list of functions")
		}
		entry := appendSigned([]byte{0, opI32Const}, int64(readOffset(r)))
		entry = append(entry, opEnd)
		n := r.count("more table elements", room)
		room -= n
		entry = appendU32(entry, n)
		for range n {
			entry = appendU32(entry, p.moved(r.index("function", len(p.functions))))
		}
		p.out[sectionElement].add(entry)
	}
}

func (p *pass) readData(r *reader) {
	for range r.count("data segments", maxSegments) {
		if r.u32() != 0 {
			refuse("it has a passive data segment: build it without threads")
		}
		s := Segment{Offset: uint32(readOffset(r)), Bytes: r.sized()}
		if uint64(s.Offset)+uint64(len(s.Bytes)) > p.MinMemory {
			malformed("a data segment lies outside memory")
		}
		p.Data = append(p.Data, s)
	}
}

func readOffset(r *reader) int32 {
	if r.byte() != opI32Const {
		refuse("it places a segment at an offset that is not a constant")
	}
	offset := int32(r.signed(32))
	endConstant(r)
	return offset
}

func endConstant(r *reader) {
	if r.byte() != opEnd {
		refuse("it uses an extended constant expression, which is not offered")
	}
}

// appendConstant copies the constant instruction op, whose operand is next in r.
func appendConstant(b []byte, op byte, r *reader) []byte {
	b = append(b, op)
	switch op {
	case opI32Const:
		return appendSigned(b, r.signed(32))
	case opI64Const:
		return appendSigned(b, r.signed(64))
	case opF32Const:
		return append(b, r.bytes(4)...)
	case opF64Const:
		return append(b, r.bytes(8)...)
	}
	refuse("it starts a global with something other than a number")
	return nil
}
