package meter

// remainder writes x % y as x - x/y*y.
//
// On arm64, wazero v1.12.0 gives a remainder's register two definitions, which
// its allocator does not expect: when registers run short, the result is
// whatever was on the native stack. Every processor gets this form, so that
// every machine tests it.
func (b *body) remainder(op byte) {
	var valueType, constant byte = typeI32, opI32Const
	var equal, multiply, subtract byte = opI32Eq, opI32Mul, opI32Sub
	if op >= opI64RemS {
		valueType, constant = typeI64, opI64Const
		equal, multiply, subtract = opI64Eq, opI64Mul, opI64Sub
	}
	x, y := b.scratch(valueType)
	b.spend(4)
	b.variable(opLocalSet, y)
	b.variable(opLocalTee, x)
	b.variable(opLocalGet, x)
	if op == opI32RemS || op == opI64RemS {
		// Dividing by -1 can trap. Dividing by 1 leaves the same remainder.
		b.code = append(b.code, constant, 1)
		b.variable(opLocalGet, y)
		b.variable(opLocalGet, y)
		b.code = append(b.code, constant)
		b.code = appendSigned(b.code, -1)
		b.code = append(b.code, equal, opSelect)
		b.variable(opLocalSet, y)
	}
	b.variable(opLocalGet, y)
	b.code = append(b.code, op-(opI32RemS-opI32DivS))
	b.variable(opLocalGet, y)
	b.code = append(b.code, multiply, subtract)
}
