package sandbox

import (
	"cmp"
	"slices"
)

// This file puts transactions into blocks, and takes them out again.

// forkLife is how many blocks a transaction stays on a fork before it is dropped.
const forkLife = finalityDepth / 2

// broadcast sends tx to land in the block at height, unless its fate says
// otherwise. It returns the height at which a watcher learns the result.
func (c *chain) broadcast(tx *transaction, height int64, f fate) int64 {
	land := func() { c.land(tx, c.tip()) }
	late := tx.lastValidHeight() - int64(tx.signature[1]%3)
	switch f {
	case neverLands:
		return tx.expiryHeight()
	case landsLate:
		height = late
	}
	tx.mustFail = f == failsOnChain
	tx.onFork = f == dropped || f == landsAgain
	c.at(height, land)
	if tx.onFork {
		c.at(min(height+forkLife, max(height, late)), func() {
			c.drop(tx)
			tx.onFork = false
			if f == landsAgain {
				c.at(late, land)
			}
		})
	}
	return height
}

// land runs tx in the block at height, and adds its payments to the ledger.
func (c *chain) land(tx *transaction, height int64) {
	c.apply(tx, height)
	c.updateLedger(tx)
}

// apply runs tx in the block at height, which is the newest to have a transaction.
func (c *chain) apply(tx *transaction, height int64) {
	if c.landed[tx.signature] != nil {
		return // The same message runs once.
	}
	tx.saveStates()
	if !tx.chargeFee() {
		return // No block takes a transaction that cannot pay its fee.
	}
	if tx.mustFail {
		tx.err = failedInstruction(tx.firstTransfer(), errInsufficientFunds)
	} else {
		tx.err = tx.execute(epochOf(height))
	}
	if tx.err != nil {
		tx.restoreStates()
		tx.chargeFee()
	}
	for i := range tx.keys {
		k := &tx.keys[i]
		k.post = k.state
		k.history = append(k.history, tx)
	}
	tx.order = len(c.history)
	tx.height = height
	c.history = append(c.history, tx)
	c.landed[tx.signature] = tx
}

// has reports whether tx itself is on the chain, and not an equal message.
func (c *chain) has(tx *transaction) bool { return c.landed[tx.signature] == tx }

func (c *chain) succeeded(tx *transaction) bool { return c.has(tx) && tx.err == nil }

// drop takes tx off the chain. The transactions after it run again, each in its
// own block, so that every balance still agrees with them.
func (c *chain) drop(tx *transaction) {
	if !c.has(tx) {
		return
	}
	undone := slices.Clone(c.history[tx.order:])
	c.history = c.history[:tx.order]
	for _, last := range slices.Backward(undone) {
		delete(c.landed, last.signature)
		last.restoreStates()
		for _, k := range last.keys {
			k.history = k.history[:len(k.history)-1]
		}
	}
	for _, later := range undone[1:] {
		c.apply(later, later.height)
	}
	for _, changed := range undone {
		c.updateLedger(changed)
	}
}

// A ledgerEntry is a payment that is in the ledger while a transfer that makes
// it has succeeded. The steps of a liquidity call share one.
type ledgerEntry struct {
	payment Payment
	madeBy  *transaction // nil while it is not in the ledger
	index   int
}

// updateLedger makes the ledger agree with what has become of tx.
func (c *chain) updateLedger(tx *transaction) {
	paid := c.succeeded(tx) && !tx.onFork
	for _, in := range tx.instructions {
		switch e := in.entry; {
		case e == nil:
		case paid && e.madeBy == nil:
			c.recordPayment(tx, in)
		case !paid && e.madeBy == tx:
			c.box.ledger[e.index] = nil
			e.madeBy = nil
		}
	}
}

// recordPayment adds a transfer that has succeeded to the ledger.
func (c *chain) recordPayment(tx *transaction, in instruction) {
	p := in.entry.payment
	p.Reference = tx.signature
	p.To = cmp.Or(p.To, in.party.address)
	p.Asset = in.mint.address
	p.Amount = in.mint.whole(in.units - in.mint.feeIn(epochOf(tx.height)).on(in.units))
	if in.mint != native && in.target.owner != in.party.address {
		p.DivertedTo = in.target.owner
	}
	in.entry.madeBy = tx
	in.entry.index = c.box.addToLedger(p)

	if p.Provider == ProviderKnot {
		for deposit, ok := c.withNextPayment.next(); ok; deposit, ok = c.withNextPayment.next() {
			deposit()
		}
	}
}
