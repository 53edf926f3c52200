package chaincheck

import (
	"context"
	"slices"
)

// This file lets a statement go on past an account that was idle for longer than the node keeps history.

// assumeOpening gives an account the opening balance that makes its sum add up, if the node has dropped
// the transactions that would show it. It reports whether it did. Such an account is not verified.
func (r *statementReader) assumeOpening(ctx context.Context, book *accountBook, sum balanceSum) bool {
	if book.opened || book.unverified || !sum.unexplained.IsUint64() {
		return false
	}
	opening := sum.unexplained.Uint64()
	if !r.mayBeginWith(book, opening) {
		return false
	}
	// If the period itself were cut short, the records that were paid early in it would seem to be missing.
	if !r.pruned {
		r.pruned, _ = r.chain.Node.PrunedBefore(ctx, r.since) // After an error, the gap is reported.
	}
	if !r.pruned {
		return false
	}
	book.opening = opening
	book.explained = true
	book.unverified = true
	return true
}

// mayBeginWith reports whether one of an account's first transactions in the period starts from a balance, or there are none.
// Otherwise its list has a hole, which no opening balance explains.
func (r *statementReader) mayBeginWith(book *accountBook, units uint64) bool {
	first := book.closingSlot
	var starts []uint64
	for _, l := range r.lines {
		for _, b := range l.own {
			if (holding{b.Account, b.Mint}) != book.holding || l.slot > first {
				continue
			}
			if l.slot < first {
				first, starts = l.slot, nil
			}
			starts = append(starts, b.Before)
		}
	}
	return len(starts) == 0 || slices.Contains(starts, units)
}
