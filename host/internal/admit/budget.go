package admit

import (
	"cmp"
	"errors"
	"math"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/guestset"
	"quarantine.example/quarantine/host/internal/state"
)

// budgets holds the bits that have been spent on each source call.
var budgets = cache.Table[float64]{Name: "budget"}

var errOverBudget = errors.New("over budget")

// roots returns every budget that a value from a's content is charged to. Each pays
// in full, since nobody can tell how much of a value came from which source.
func (a *admission) roots() []string {
	return clearance.Union([]string{cmp.Or(a.root, a.envelope.Call)}, a.otherRoots...)
}

// afford charges a type that a model declared to its sources' budgets, and returns it. If too little
// is left, it says so and returns nil. Even a miss costs a bit, since it tells the model something.
func (p *parsed) afford(typ *clearance.Type, bits float64) (*clearance.Type, error) {
	cost, left := max(bits, 1), 0.0
	err := p.state.Command(p.ctx, func(tx *cache.Tx) error {
		left = p.bitsLeft(tx)
		if cost > left {
			return errOverBudget
		}
		p.charge(tx, cost)
		return nil
	})
	if !errors.Is(err, errOverBudget) {
		return typ, err
	}
	p.notices = append(p.notices, words.Of("The schema can hold %s bits, and only %s of this source's %s are left, "+
		"so the output is free text. Narrow it with minimum, maximum or enum.",
		wholeBits(cost), words.Number(int(left)), words.Number(clearance.Budget)))
	return nil, nil
}

func wholeBits(bits float64) words.Phrase {
	return words.Number(int(min(math.Ceil(bits), math.MaxInt32)))
}

func (a *admission) bitsLeft(tx *cache.Tx) float64 {
	left := float64(clearance.Budget)
	for _, root := range a.roots() {
		spent, _ := budgets.Get(tx, root)
		left = min(left, clearance.Budget-spent)
	}
	return left
}

func (a *admission) charge(tx *cache.Tx, bits float64) {
	for _, root := range a.roots() {
		spent, _ := budgets.Get(tx, root)
		budgets.Put(tx, root, spent+bits)
	}
}

// What a failed run tells a model, in bits.
const (
	reportedFailureBits = 1 // that it failed
	otherFailureBits    = 3 // and which limit it passed
)

// refundIfFailed gives back what c's type cost beyond the news of a failure, should a guest fail on c.
// The whole is taken before the guest runs, so that parallel calls cannot overspend.
func (p *parsed) refundIfFailed(c *content) {
	if c.typ == nil {
		return
	}
	paid, a := c.typ.Bits(), p.admission
	p.writes = append(p.writes, func(tx *cache.Tx) {
		owed := float64(otherFailureBits)
		if c.Failure == guestset.Reported {
			owed = reportedFailureBits
		}
		_, earlier := state.OperationOf(a.ctx).Earlier(tx, a.envelope.Call) // a repeat has paid only once
		if c.failed() && paid > owed && earlier == nil {
			a.charge(tx, owed-paid)
		}
	})
}
