package html

// A span is a formatting element, which lasts until its own end tag even if its parent ends first.
type span struct {
	*tag
	element            int // its place in the stack, while it has one
	markers            int
	hides, shown, done bool
}

const (
	// Past either of these a formatting end tag is ignored. The first is the
	// standard's; the second, like maxReopened, keeps the work linear.
	maxMisnestedBlocks   = 8
	maxMisnestedElements = 64
	maxReopened          = 12
)

// reopenFormatting gives a place in the stack again to spans whose parents have ended.
func (t *tree) reopenFormatting() {
	first := len(t.spans)
	for first > max(len(t.spans)-maxReopened, 0) && t.spans[first-1].markers == t.markers && t.spans[first-1].element == 0 {
		first--
	}
	for i := first; i < len(t.spans); i++ {
		if s := &t.spans[i]; !s.done {
			t.enter(s.tag).span = i + 1
			s.element = len(t.stack) - 1
		}
	}
}

// endFormatting is the part of the standard's adoption agency that decides what stays open.
func (t *tree) endFormatting(g *tag) {
	if len(g.spans) == 0 {
		return
	}
	s := &t.spans[g.spans[len(g.spans)-1]]
	if s.markers != t.markers {
		return
	}
	if first, lastBlock := s.element, t.top().special; first > lastBlock {
		t.popTo(first)
	} else if first != 0 {
		if first < t.top().boundary || lastBlock-first > maxMisnestedElements {
			return
		}
		blocks := 0
		for i := lastBlock; i > first; i = t.stack[i-1].special {
			blocks++
		}
		if blocks >= maxMisnestedBlocks {
			return
		}
		// The blocks stay open, and the inline elements around them end.
		t.popTo(lastBlock + 1)
		for i := first; i < lastBlock; i++ {
			if e := &t.stack[i]; e.traits&(special|formatting) == 0 || i == first {
				e.removed = true
			}
		}
		t.stack[first].span, s.element = 0, 0
	}
	t.endSpan(s)
}

// endSpan ends s, which is the last span of its name.
func (t *tree) endSpan(s *span) {
	s.done = true
	s.spans = s.spans[:len(s.spans)-1]
	if s.hides {
		t.hiding--
	}
	if s.shown {
		t.out.end(s.tag)
	}
	for len(t.spans) > 0 && t.spans[len(t.spans)-1].done {
		t.spans = t.spans[:len(t.spans)-1]
	}
}
