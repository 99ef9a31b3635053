package meter

// wazero's compiler takes memory for each value that lives through each basic
// block, and time for each pair of blocks, and it cannot be stopped. A module of
// 100 KB could take tens of gigabytes. So the pass estimates that effort, and
// refuses first. One unit is about 100 bytes.
const (
	maxEffort    = 8_000_000 // of one function
	maxAllEffort = 100_000_000
	pairsPerUnit = 1000
)

// An effort sizes up one function.
type effort struct {
	blocks       int // basic blocks, and the edges that get one of their own
	height, peak int // of the operand stack
}

// push accounts for n more operands, or fewer if it is negative.
func (e *effort) push(n int) {
	e.height += n
	e.peak = max(e.peak, e.height)
}

func (s Signature) growth() int { return len(s.Results) - len(s.Params) }

// growth is what op does to the height of the stack, where op alone tells.
func growth(op byte) int {
	switch {
	case op == opLocalGet, op == opGlobalGet, op == opMemorySize, opI32Const <= op && op <= opF64Const:
		return 1
	case op == opSelect, op == opSelectTyped, opFirstStore <= op && op <= opLastAccess:
		return -2
	case op == opDrop, op == opLocalSet, op == opGlobalSet, op == opIf, op == opBrIf, op == opCallIndirect:
		return -1
	case opI32Eq <= op && op <= opF64Ge && op != opI64Eqz,
		opI32Add <= op && op <= opI32Rotr, opI64Add <= op && op <= opI64Rotr,
		opF32Add <= op && op <= opF32Copysign, opF64Add <= op && op <= opF64Copysign:
		return -1
	}
	return 0
}

func (b *body) checkEffort() {
	blocks, values := int64(b.blocks), int64(b.slots+b.globals+b.peak)
	units := blocks * (values + blocks/pairsPerUnit)
	b.allEffort += units
	if units > maxEffort || b.allEffort > maxAllEffort {
		refuse("it would take too much time and memory to compile: " +
			"build it with optimization on, or split its largest functions")
	}
}
