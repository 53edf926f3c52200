package sandbox

import (
	"slices"
	"time"
)

// This file has the transactions of the liquidity calls, and what they do to a position.

const positionSize = 8120 // bytes

var (
	// custodian is Knot's own wallet. It takes deposits, holds the positions, and signs the payouts.
	custodian = Address("Knot's liquidity wallet")
	// poolVault holds the tokens of every pool.
	poolVault   = Address("the pools' vault")
	poolProgram = Address("the pools' program")
)

// A position is Knot's record of one deposit. Knot does not notice a failed
// transaction, so only the chain says what the position holds.
type position struct {
	id, pool string
	account  *account
	x, y     float64 // what went into the pool
	closed   bool    // in Knot's record
	removals []removal
	claims   []*transaction
}

type removal struct {
	tx         *transaction
	percentage float64
}

func (k *Knot) newPosition(id, pool string, x, y float64) *position {
	a := k.box.chain.account(Address(id))
	a.isPosition = true
	return &position{id: id, pool: pool, account: a, x: x, y: y}
}

// shareLeft returns how much of the deposit is still in the pool, from 0 to 1.
func (p *position) shareLeft(c *chain) float64 {
	share := 1.0
	for _, r := range p.removals {
		if c.succeeded(r.tx) {
			share *= 1 - r.percentage/100
		}
	}
	return share
}

// hasRewards reports whether no claim has succeeded in the last hour.
func (p *position) hasRewards(c *chain) bool {
	return !slices.ContainsFunc(p.claims, func(tx *transaction) bool {
		claimed, _ := c.timeOf(tx.height)
		return c.succeeded(tx) && c.box.now.Sub(claimed) < time.Hour
	})
}

// tokenSteps moves each of a pool's two tokens in a transaction of its own, unless there is none of it.
func (k *Knot) tokenSteps(from, to string, x, y float64) (steps []step) {
	names := []Step{StepX, StepY}
	for i, transfer := range k.poolTransfers(from, to, x, y) {
		if transfer.units > 0 {
			steps = append(steps, step{names[i], k.box.chain.sign(from, true, transfer)})
		}
	}
	return steps
}

// poolTransfers returns the transfers of X and of Y.
func (k *Knot) poolTransfers(from, to string, x, y float64) []instruction {
	c := k.box.chain
	usdt, usdc := c.findMint(USDT), c.findMint(USDC)
	return []instruction{c.transfer(from, to, usdt, usdt.floor(x)), c.transfer(from, to, usdc, usdc.floor(y))}
}

func (k *Knot) poolStep(instructions []instruction) step {
	return step{StepPool, k.box.chain.sign(custodian, true, instructions...)}
}

// openStep fills the pool, and creates the position's account.
func (k *Knot) openStep(p *position) step {
	rent := k.box.chain.transfer(custodian, p.account.address, native, rentMinimum(positionSize))
	return k.poolStep(append(k.poolTransfers(custodian, poolVault, p.x, p.y), rent))
}

// removeStep takes x and y out of the pool. Removing all closes the position's account.
func (k *Knot) removeStep(p *position, percentage, x, y float64) step {
	instructions := k.poolTransfers(poolVault, custodian, x, y)
	if percentage == 100 {
		instructions = append(instructions, k.box.chain.transfer(p.account.address, custodian, native, p.account.lamports))
	}
	s := k.poolStep(instructions)
	p.removals = append(p.removals, removal{s.tx, percentage})
	return s
}

func (k *Knot) claimStep(p *position) step {
	s := k.poolStep(k.poolTransfers(poolVault, custodian, rewardX, rewardY))
	p.claims = append(p.claims, s.tx)
	return s
}
