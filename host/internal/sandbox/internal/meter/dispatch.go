package meter

// Go compiles a function to one loop around a branch table, and every jump,
// even a forward one, to a trip through both:
//
//	loop  block block block  local.get $pc  br_table 0 1 2  end
//	  ...  i32.const 2  local.set $pc  br $loop  ...
//
// Charging at that loop's head would charge for every if. A forward jump can
// go straight to the end of its block instead, which is no loop and is free.

// A dispatch is such a loop. Frames are named by their place in body.frames.
type dispatch struct {
	loop    int
	local   uint32
	targets []int // the frame that each value of local branches to
	open    int   // frames below this are still the ones that the table meant
}

// findDispatch looks ahead from the head of a loop that takes no values.
func (b *body) findDispatch() {
	if b.dispatch.loop < b.dispatch.open {
		return // already within one
	}
	r := b.reader
	d := dispatch{loop: len(b.frames) - 1, open: len(b.frames), targets: b.dispatch.targets[:0]}
	op := r.byte()
	for ; op == opBlock && r.byte() == typeEmpty; op = r.byte() {
		d.open++
	}
	if op != opLocalGet {
		return
	}
	d.local = r.u32()
	if r.byte() != opBrTable {
		return
	}
	for range r.count("branches in a table", maxBody) {
		d.targets = append(d.targets, d.open-1-int(r.index("label", d.open)))
	}
	b.dispatch = d
}

// shortCut follows the setting of a local to a constant. If a branch to the
// dispatch loop comes next and would lead forward, it is aimed there directly.
func (b *body) shortCut(local uint32, value int64) {
	d, r := &b.dispatch, b.reader
	if local != d.local || value >= int64(len(d.targets)) || r.byte() != opBr {
		return
	}
	innermost, target := len(b.frames)-1, d.targets[value]
	if int64(r.u32()) != int64(innermost-d.loop) || target <= d.loop || target >= d.open {
		return
	}
	b.reader = r
	b.emit(opBr, 1)
	b.branchTo(uint32(innermost - target))
	b.unpaid = 0
}
