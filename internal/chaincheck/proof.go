package chaincheck

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
)

// This file is the proof by balance. A node's lists can be wrong with no error, but
// its balances come from other data. So a list proves that there was no payment only
// if its transactions add up to the change in the wallet's balances.

// maxListings is how often the history is listed before a difference needs a person.
const maxListings = 6

// A witness is an account whose balance a payment must change. There are two for a
// token, because a deposit could cancel out the change in either one alone.
type witness struct {
	account, mint    string
	decimals         int32
	opening, closing uint64
}

// witnesses returns the wallet's SOL, which pays for every transaction of Knot's,
// and for a token transfer the wallet's token account too.
func (q *Inquiry) witnesses(ctx context.Context) ([]witness, error) {
	sol := witness{account: q.Wallet, mint: solana.Native, decimals: solana.NativeDecimals, opening: q.Progress.Lamports}
	t := q.Transfer
	if t == nil || t.Mint == solana.Native {
		return []witness{sol}, nil
	}
	account, err := q.Chain.holdingOf(ctx, t.Wallet, t.Mint)
	return []witness{sol, {account: account, mint: t.Mint, decimals: t.Decimals, opening: q.Progress.Units}}, err
}

// readClosing reads the witnesses' balances from a node that has reached the slot that showed expiry.
func (q *Inquiry) readClosing(ctx context.Context, expired uint64) (*solana.State, error) {
	witnesses, err := q.witnesses(ctx)
	if err != nil {
		return nil, err
	}
	var addresses []string
	for _, w := range witnesses {
		addresses = append(addresses, w.account)
	}
	state, err := q.Chain.Node.Accounts(ctx, solana.Finalized, expired, addresses...)
	if err != nil {
		return nil, err
	}
	return &state, nil
}

// explainBalances reads every transaction between the opening and the closing balances.
// No verdict and no error mean that they add up, and that none of them may be the payment.
func (q *Inquiry) explainBalances(ctx context.Context) (Finding, error) {
	if q.Transfer == nil && q.Reference == "" {
		return Finding{}, cause.Manual("there is no signature to look for")
	}
	witnesses, err := q.witnesses(ctx)
	if err != nil {
		return Finding{}, NodeError(err)
	}
	var all []*solana.Transaction
	var incomplete error
	for _, w := range witnesses {
		txs, err := q.explain(ctx, w)
		if isIncomplete(err) {
			q.Chain.history(w.account).Forget(ctx)
			incomplete = cmp.Or(incomplete, err)
		} else if err != nil {
			return Finding{}, NodeError(err)
		}
		all = append(all, txs...)
	}

	found, err := q.examine(ctx, all)
	if found.Verdict != 0 || incomplete == nil {
		return found, err
	}
	if q.ignoreIfResolving(err) != nil {
		return Finding{}, err
	}
	if q.listings++; q.listings < maxListings {
		return Finding{}, incomplete
	}
	return Finding{}, cause.Manualf("%v; a later check or another node may be able to settle it", incomplete)
}

// explain returns a witness's transactions between its two balances, failed ones
// included. Beside them it returns an errIncomplete if their changes do not add up.
func (q *Inquiry) explain(ctx context.Context, w witness) ([]*solana.Transaction, error) {
	entries, err := q.Chain.history(w.account).Between(ctx, q.Progress.Slot, q.closing.Slot)
	if err != nil {
		return nil, err
	}
	txs, err := q.Chain.Transactions.All(ctx, entries)
	if txs = slices.DeleteFunc(txs, func(tx *solana.Transaction) bool { return tx == nil }); err != nil {
		return txs, err
	}
	if !q.Progress.Opened {
		if w.opening, err = q.Chain.balanceAt(ctx, w.account, w.mint, q.Progress.Slot); err != nil {
			return txs, err
		}
	}
	if w.closing = q.closing.Accounts[w.account].Units; w.mint == solana.Native {
		w.closing = q.closing.Accounts[w.account].Lamports
	}

	sum := newBalanceSum(w.opening, w.closing)
	for _, tx := range txs {
		b, _ := tx.Balance(w.account, w.mint)
		sum.explain(b)
	}
	if !sum.addsUp() {
		return txs, fmt.Errorf("%w in the wallet", sum.gapError(w.mint, w.decimals))
	}
	return txs, nil
}

// examine returns the verdict, if any, from the wallet's transactions since the send.
func (q *Inquiry) examine(ctx context.Context, txs []*solana.Transaction) (Finding, error) {
	var unclaimed []*solana.Transaction
	seen := map[string]bool{} // A token transfer is in both witnesses' lists.
	for _, tx := range txs {
		switch {
		case tx.Signature == q.Reference:
			return q.JudgeNamed(tx)
		case q.Transfer == nil, seen[tx.Signature], !q.Transfer.MayBe(tx):
			continue
		}
		seen[tx.Signature] = true
		if claimed, err := q.IsClaimed(ctx, tx.Signature); err != nil {
			return Finding{}, err
		} else if !claimed {
			unclaimed = append(unclaimed, tx)
		}
	}
	if len(unclaimed) == 0 {
		return Finding{}, nil
	}
	return q.recognise(ctx, unclaimed)
}
