package meter

const (
	// stretch is the most instructions that one unit of fuel pays for.
	stretch = 160
	// A caller pays for the first callWeight instructions of its callee. That
	// spares a charge where a function is tiny or opens with a loop, as most of
	// Go's do, and yet no function reaches a call without being charged.
	callWeight = 16
	// growCost is the fuel for memory.grow, which leaves native code.
	growCost = 16
	// bulkShift turns the bytes of a bulk operation into fuel.
	bulkShift = 5
)

// A frame is an open block, loop or if.
type frame struct {
	op     byte
	atElse int // unpaid on entering an if
	atEnd  int // the most unpaid of the branches to its end
	// The height of the operand stack where each arm begins, and at the end.
	before, after int
}

// A body rewrites one function at a time.
type body struct {
	*pass
	reader
	code   []byte
	frames []frame
	slots  int // parameters and locals
	// unpaid is the most instructions run since the last charge, over all paths to here.
	unpaid int
	// constant is the value that the last instruction pushed, if it was i32.const, or -1.
	constant int64
	dispatch dispatch
	effort
}

func (p *pass) readCode(r *reader) {
	own := p.functions[len(p.Imports):]
	if int(r.u32()) != len(own) {
		malformed("its functions and their bodies differ in number")
	}
	out := &p.out[sectionCode]
	out.data = make([]byte, 0, len(r.data)+len(r.data)/4)
	b := body{pass: p}
	for _, signature := range own {
		b.reader = reader{data: r.bytes(r.count("bytes in one function", maxBody))}
		b.rewrite(p.types[signature])
		out.data = appendSized(out.data, b.code)
		out.n++
	}
}

func (b *body) rewrite(signature Signature) {
	groups := b.count("groups of locals in one function", maxLocals)
	b.code = appendU32(b.code[:0], groups+2)
	b.slots = len(signature.Params)
	for range groups {
		n := b.count("locals in one function", maxLocals)
		b.slots += int(n)
		b.locals += n
		if b.slots > maxLocals || b.locals > maxAllLocals {
			refuse("it has more than %d locals in one function or %d in all", maxLocals, maxAllLocals)
		}
		b.operand(n)
		b.code = append(b.code, b.valueType())
	}
	b.code = append(b.code, 2, typeI32, 2, typeI64) // see scratch
	b.frames = append(b.frames[:0], frame{op: opBlock})
	b.unpaid, b.constant = stretch-callWeight, -1
	b.dispatch, b.effort = dispatch{targets: b.dispatch.targets[:0]}, effort{}
	for len(b.frames) > 0 {
		b.instruction(b.byte())
	}
	if !b.done() {
		malformed("a function goes on after its end")
	}
	b.checkEffort()
}

func (b *body) instruction(op byte) {
	constant := b.constant
	b.constant = -1
	b.push(growth(op))
	switch {
	case op == opI32RemS, op == opI32RemU, op == opI64RemS, op == opI64RemU:
		b.remainder(op)
	case opFirstNumeric <= op && op <= opLastNumeric, op == opDrop, op == opSelect, op == opNop:
		b.emit(op, 1)
	case opLocalGet <= op && op <= opLocalTee:
		b.emit(op, 1)
		local := b.index("local", b.slots)
		b.operand(local)
		if op == opLocalSet && constant >= 0 {
			b.shortCut(local, constant)
		}
	case op == opGlobalGet, op == opGlobalSet:
		b.emit(op, 1)
		b.operand(b.index("global", b.globals))
	case op == opI32Const:
		value := b.signed(32)
		b.emit(op, 1)
		b.code = appendSigned(b.code, value)
		b.constant = int64(uint32(value))
	case opI64Const <= op && op <= opF64Const:
		b.spend(1)
		b.code = appendConstant(b.code, op, &b.reader)
	case opFirstAccess <= op && op <= opLastAccess:
		b.emit(op, 1)
		b.operand(b.index("alignment", 4))
		b.operand(b.u32())
	case op == opCall:
		b.emit(op, callWeight+1)
		function := b.index("function", len(b.functions))
		b.operand(b.moved(function))
		b.push(b.types[b.functions[function]].growth())
	case op == opCallIndirect:
		b.emit(op, callWeight+1)
		signature := b.index("type", len(b.types))
		b.operand(signature)
		b.push(b.types[signature].growth())
		b.operand(b.index("table", b.tables))
	case op == opSelectTyped:
		b.emit(op, 1)
		b.operand(b.count("results of a select", 1))
		b.code = append(b.code, b.valueType())
	case op == opMemorySize, op == opMemoryGrow:
		if op == opMemoryGrow {
			b.charge(growCost)
		}
		b.emit(op, 1)
		b.operand(b.index("memory", 1))
	case op == opMisc:
		b.misc(constant)
	default:
		b.control(op)
	}
}

// misc handles the prefixed instructions. size is their last operand, if it is a constant.
func (b *body) misc(size int64) {
	op := b.u32()
	switch {
	case op <= miscLastTruncation:
		b.spend(1)
	case op != miscMemoryCopy && op != miscMemoryFill:
		refuse("it uses instruction 0xfc %d: changing tables or segments is not offered", op)
	case 0 <= size && size < stretch:
		b.spend(callWeight)
	default:
		b.chargeBulk()
	}
	b.code = append(b.code, opMisc, byte(op))
	if op > miscLastTruncation {
		b.push(-3)
		b.blocks += 4 // wazero fills in a loop
		b.operand(b.index("memory", 1))
	}
	if op == miscMemoryCopy {
		b.operand(b.index("memory", 1))
	}
}

func (b *body) control(op byte) {
	switch op {
	case opBlock, opLoop, opIf:
		b.open(op)
	case opElse:
		f := &b.frames[len(b.frames)-1]
		if f.op != opIf {
			malformed("an else has no if")
		}
		f.op = opElse
		f.atEnd = max(f.atEnd, b.unpaid)
		b.unpaid = f.atElse
		b.height = f.before
		b.code = append(b.code, op)
	case opEnd:
		f := b.frames[len(b.frames)-1]
		b.frames = b.frames[:len(b.frames)-1]
		b.dispatch.open = min(b.dispatch.open, len(b.frames))
		b.unpaid = max(b.unpaid, f.atEnd)
		b.push(f.after - b.height)
		if f.op == opIf {
			b.unpaid = max(b.unpaid, f.atElse)
		}
		b.code = append(b.code, op)
	case opBrIf:
		b.emit(op, 1)
		b.label()
		b.blocks++
	case opBr:
		b.emit(op, 1)
		b.label()
		b.unpaid = 0
	case opBrTable:
		b.emit(op, 1)
		n := b.count("branches in a table", maxBody)
		b.operand(n)
		for range n + 1 {
			b.label()
		}
		b.unpaid = 0
	case opReturn, opUnreachable:
		b.code = append(b.code, op)
		b.unpaid = 0
	default:
		refuse("it uses instruction %#x: "+
			"SIMD, threads, exceptions, tail calls and reference values are not offered", op)
	}
}

func (b *body) open(op byte) {
	if len(b.frames) > maxNesting {
		refuse("it nests blocks more than %d deep", maxNesting)
	}
	if op == opIf {
		b.spend(1)
	}
	// A block's type is a type index, or a one-byte code read as a negative number.
	blockType := b.signed(33)
	if blockType >= int64(len(b.types)) || blockType < typeF64-0x80 && blockType != typeEmpty-0x80 {
		malformed("a block has an unknown type")
	}
	b.code = appendSigned(append(b.code, op), blockType)
	f := frame{op: op, atElse: b.unpaid, before: b.height, after: b.height}
	if blockType >= 0 {
		f.after += b.types[blockType].growth()
	} else if blockType != typeEmpty-0x80 {
		f.after++
	}
	b.frames = append(b.frames, f)
	b.blocks++
	if op != opBlock {
		b.blocks += 2
	}
	if op == opLoop {
		b.charge(1)
		if blockType == typeEmpty-0x80 {
			b.findDispatch()
		}
	}
}

// label copies a branch's target, and notes what is unpaid on arriving there.
func (b *body) label() { b.branchTo(b.index("label", len(b.frames))) }

func (b *body) branchTo(depth uint32) {
	b.operand(depth)
	b.blocks++
	if f := &b.frames[len(b.frames)-1-int(depth)]; f.op != opLoop {
		f.atEnd = max(f.atEnd, b.unpaid)
	}
}

func (b *body) operand(v uint32) { b.code = appendU32(b.code, v) }

func (b *body) emit(op byte, weight int) {
	b.spend(weight)
	b.code = append(b.code, op)
}

// spend accounts for the next instruction, charging first if the stretch is used up.
func (b *body) spend(weight int) {
	if b.unpaid+weight > stretch {
		b.charge(1)
	}
	b.unpaid += weight
}

func (b *body) variable(op byte, index uint32) { b.code = appendU32(append(b.code, op), index) }

// scratch returns the two locals of a type that follow the guest's own.
func (b *body) scratch(valueType byte) (x, y uint32) {
	x = uint32(b.slots)
	if valueType == typeI64 {
		x += 2
	}
	return x, x + 1
}

func (b *body) charge(units int64) {
	b.unpaid = 0
	if b.Free {
		return
	}
	b.variable(opGlobalGet, b.counter())
	b.code = appendSigned(append(b.code, opI64Const), units)
	b.settle()
}

// chargeBulk charges for the size on top of the stack, and leaves it there.
func (b *body) chargeBulk() {
	b.spend(2 * callWeight)
	if b.Free {
		return
	}
	size, _ := b.scratch(typeI32)
	b.variable(opLocalTee, size)
	b.variable(opGlobalGet, b.counter())
	b.variable(opLocalGet, size)
	b.code = append(b.code, opI32Const, bulkShift, opI32ShrU, opI64ExtendU)
	b.settle()
}

// settle takes the counter and a cost from the stack, stores their difference,
// and refuels if it is negative.
func (b *body) settle() {
	b.blocks += 3
	b.code = append(b.code, opI64Sub)
	b.variable(opGlobalSet, b.counter())
	b.variable(opGlobalGet, b.counter())
	// wazero lays out the first arm as the straight path, so the call goes in the second.
	b.code = append(b.code, opI64Const, 0, opI64GeS, opIf, typeEmpty, opElse, opCall)
	b.operand(b.refuel())
	b.code = append(b.code, opEnd)
}
