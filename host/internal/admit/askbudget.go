package admit

import (
	"fmt"

	"quarantine.example/quarantine/cache"
	"quarantine.example/quarantine/clearance"
	"quarantine.example/quarantine/clearance/words"
	"quarantine.example/quarantine/host/internal/invalid"
	"quarantine.example/quarantine/host/internal/state"
)

// itemBudget is what has been spent on the items of one source call.
type itemBudget struct {
	Queries int     `json:"queries"`
	Items   int     `json:"items"` // the most that one query gave
	Spent   float64 `json:"spent"`
}

var (
	itemBudgets = cache.Table[itemBudget]{Name: "itembudget"}
	// paid notes the queries and questions that have been charged. Asking again tells nothing new, and is free.
	paid = cache.Table[bool]{Name: "paid"}
)

// maxQueries is how many different queries may select items from one source. Each tells how many there are.
const maxQueries = 16

// payOnce runs charge in tx, unless what has been paid for on this handle's data.
func (p *parsed) payOnce(tx *cache.Tx, what string, charge func() error) error {
	key := clearance.Sum(fmt.Appendf(nil, "%q %s %q", p.roots(), p.asking.input, what)).String()
	if _, done := paid.Get(tx, key); done {
		return nil
	}
	paid.PutFor(tx, key, true, p.state.Store.Keep())
	return charge()
}

func (p *parsed) payForQuery() error {
	return p.state.Store.Update(p.context.Name, func(tx *cache.Tx) error {
		return p.payOnce(tx, "query "+p.asking.each, func() error {
			for _, root := range p.roots() {
				budget, _ := itemBudgets.Get(tx, root)
				budget.Queries++
				if budget.Queries > maxQueries {
					return invalid.Because(words.Of("this source's budget of %s different queries in each is spent; "+
						"use one of those again", words.Number(maxQueries)))
				}
				itemBudgets.Put(tx, root, budget)
			}
			return nil
		})
	})
}

// payForAnswers charges an agent's question, and records it before any data goes to the model.
func (p *parsed) payForAnswers(items int) error {
	bits := max(p.asking.question.Type.Bits(), 1)
	return p.state.Store.Update(p.context.Name, func(tx *cache.Tx) error {
		if earlier, _ := state.OperationOf(p.ctx).Earlier(tx, p.envelope.Call); earlier == nil {
			request := &clearance.Request{Allowed: true}
			tx.Append(clearance.Record{Context: p.context.Name, Envelope: p.envelope, Request: request})
		}
		return p.payOnce(tx, "question "+p.envelope.Arguments.String(), func() error {
			if p.asking.each != "" {
				return p.chargeItems(tx, items, bits)
			}
			if left := p.bitsLeft(tx); bits > left {
				return overBudget(bits, left)
			}
			p.charge(tx, bits)
			return nil
		})
	})
}

func (p *parsed) chargeItems(tx *cache.Tx, items int, bits float64) error {
	cost := float64(items) * bits
	for _, root := range p.roots() {
		size := 0
		if _, source := cache.CallIn(tx, root); source != nil {
			size = source.Result.Size
		}
		budget, _ := itemBudgets.Get(tx, root)
		budget.Items = max(budget.Items, items)
		if left := clearance.ItemsBudget(budget.Items, size) - budget.Spent; cost > left {
			return overBudget(cost, left)
		}
		budget.Spent += cost
		itemBudgets.Put(tx, root, budget)
	}
	return nil
}

func overBudget(cost, left float64) error {
	return invalid.Because(words.Of("the answers can hold %s bits, and only %s are left of this source's budget; "+
		"narrow the schema with minimum, maximum or enum", wholeBits(cost), words.Number(int(left))))
}
