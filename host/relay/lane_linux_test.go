package relay

import "testing"

func TestAKillBetweenAReadAndItsCountLosesNothing(t *testing.T) {
	p := &page{length: 2}
	copy(p.bytes[:], "{\"a\x00\":1}\n")
	if got := string(p.take(true)); got != "{\"a\x00\":1}\n" || *p != (page{}) {
		t.Errorf("took %q", got)
	}
}
