package chaincheck

import (
	"context"
	"errors"
	"fmt"
	"math/big"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file has the arithmetic by which the proof and a statement test a node's lists against its balances.

// maxOpeningSlots is how many of an account's slots are read to find an opening balance.
const maxOpeningSlots = 50

// errIncomplete marks a history that does not explain the balances.
var errIncomplete = errors.New("the node's history is incomplete")

// isIncomplete reports whether listing the history again may get past err.
func isIncomplete(err error) bool {
	return errors.Is(err, errIncomplete) || errors.Is(err, solana.ErrNotShown)
}

// A balanceSum is the part of an account's change that no transaction has explained yet, in base units.
type balanceSum struct{ unexplained *big.Int }

func newBalanceSum(opening, closing uint64) balanceSum {
	return balanceSum{solana.Balance{Before: opening, After: closing}.Change()}
}

func (s balanceSum) explain(b solana.Balance) { s.unexplained.Sub(s.unexplained, b.Change()) }

func (s balanceSum) addsUp() bool { return s.unexplained.Sign() == 0 }

func (s balanceSum) gapError(mint string, decimals int32) error {
	gap := amount.Format(decimal.NewFromBigInt(s.unexplained, -decimals))
	return fmt.Errorf("%w: it leaves unexplained a change of %s %s", errIncomplete, gap, knot.SymbolOf(mint))
}

// openingBalance returns what an account held after its last transactions. nextSlot gives those of
// one slot at each call, newest first, and none at the end. It reports false if they do not show the balance.
func openingBalance(h holding, nextSlot func() ([]*solana.Transaction, error)) (units uint64, ok bool, err error) {
	// One slot is not enough if its changes cancel out, or if it only names the account.
	var txs []*solana.Transaction
	for range maxOpeningSlots {
		inSlot, err := nextSlot()
		if err != nil || len(inSlot) == 0 {
			return 0, false, err
		}
		txs = append(txs, inSlot...)
		if units, ok := balanceAfter(txs, h); ok {
			return units, true, nil
		}
	}
	return 0, false, nil
}

// balanceAfter returns an account's balance after all of the transactions. Their order is
// not known, but the last balance is the one that no other transaction starts from.
// It reports false if that leaves none, or several.
func balanceAfter(txs []*solana.Transaction, h holding) (uint64, bool) {
	surplus := map[uint64]int{} // how many more transactions end with a balance than start with it
	for _, tx := range txs {
		if b, ok := tx.Balance(h.account, h.mint); ok {
			surplus[b.After]++
			surplus[b.Before]--
		}
	}
	var last []uint64
	for units, n := range surplus {
		if n > 0 || len(surplus) == 1 {
			last = append(last, units)
		}
	}
	if len(last) != 1 {
		return 0, false
	}
	return last[0], true
}

// balanceAt returns what one of the wallet's accounts held of mint at the end of a slot, in base units.
func (c *Chain) balanceAt(ctx context.Context, account, mint string, slot uint64) (uint64, error) {
	units, ok, err := openingBalance(holding{account, mint}, func() ([]*solana.Transaction, error) {
		entries, err := c.history(account).LastUpTo(ctx, slot)
		if err != nil || len(entries) == 0 {
			return nil, err
		}
		slot = entries[0].Slot - 1
		return c.Transactions.All(ctx, entries)
	})
	if err == nil && !ok {
		err = fmt.Errorf("%w: it does not show what the wallet held of %s before the send", errIncomplete, knot.SymbolOf(mint))
	}
	return units, err
}
