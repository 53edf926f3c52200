package chaincheck

import (
	"context"
	"errors"
	"fmt"
	"math/big"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// This file looks on chain for what Knot's reply to a liquidity call reports. Such a call is
// several transactions that the reply does not name, so nothing here can prove it unpaid.
//
// Proceeds are known only by their amounts. So a wallet makes one withdrawal or claim at a
// time, and each looks only at its own slots: after Progress.Slot, and up to Progress.LastSlot.

// OpenProceeds returns the progress with which the check of a withdrawal or a claim begins.
// It waits for a slot from after now, which is later than the proceeds of any earlier call.
func (c *Chain) OpenProceeds(ctx context.Context, poller wait.Poller, wallet string) (progress Progress, err error) {
	// A node that will not list these could never confirm the call.
	if _, err := c.Node.TokenAccounts(ctx, wallet); err != nil {
		return progress, NodeError(err)
	}
	now := time.Now()
	err = poller.Until(ctx, func() (done bool, err error) {
		clock, err := c.Node.Accounts(ctx, solana.Finalized, 0)
		if err == nil && !clock.Time.After(now) {
			return false, errors.New("the node's clock is behind, or it does not show one")
		}
		progress.Slot = clock.Slot
		return true, NodeError(err)
	})
	return progress, err
}

// findLiquidity returns Confirmed if the chain shows all that Knot has reported.
// If it does not, the record is left to a person, but only once nothing more can land.
func (q *Inquiry) findLiquidity(ctx context.Context) (Finding, error) {
	var err error
	switch {
	case q.Report == nil:
		err = q.unrecognisable()
	case q.Report.Position != "":
		err = q.requirePosition(ctx)
	case len(q.Report.Proceeds) > 0:
		err = q.requireProceeds(ctx)
	}
	switch {
	case err == nil:
		return Finding{Verdict: Confirmed, Why: "the chain shows all that Knot has reported"}, nil
	case cause.IsManual(err) && q.Progress.LastSlot == 0:
		return Finding{}, nil
	}
	return Finding{}, err
}

// endLiquidity notes a slot by which all of a liquidity call has landed, or never will.
func (q *Inquiry) endLiquidity(expired uint64) Finding {
	if q.Progress.LastSlot != 0 { // Only a person's claim gets past what findLiquidity has then found lacking.
		return Finding{Verdict: Expired}
	}
	q.Progress.LastSlot = expired
	return Finding{Verdict: Progressed}
}

// requirePosition returns nil if the deposit's position exists.
func (q *Inquiry) requirePosition(ctx context.Context) error {
	position := q.Report.Position
	state, err := q.Chain.Node.Accounts(ctx, solana.Finalized, q.Progress.LastSlot, position)
	if err != nil {
		return NodeError(err)
	}
	if state.Accounts[position].Size > 0 { // Lamports alone, which anyone can send, make no position.
		return nil
	}
	return cause.Manualf("the chain does not show the position that Knot reported, %s, and Knot may have kept the deposit: "+
		`if it has left the wallet, recover it with POST %sretry-withdrawal {"positionId":%q}, `+
		"and do not GET the position first, which closes it and bars that", position, knot.ActionsPath, q.Reference)
}

// requireProceeds returns nil if all of the proceeds have arrived.
func (q *Inquiry) requireProceeds(ctx context.Context) error {
	const elsewhere = "this journal has no slots in which to look for the proceeds, as another journal or an earlier release sent the call: read the wallet's history"
	if q.Progress.Slot == 0 {
		return cause.Manual(elsewhere)
	}
	credits, err := q.readCredits(ctx)
	if err != nil || includeAll(credits, q.Report.Proceeds) {
		return NodeError(err)
	}
	if q.Progress.Foreign {
		return cause.Manual(elsewhere)
	}
	var amounts []string
	for _, reported := range q.Report.Proceeds {
		amounts = append(amounts, amount.Format(reported))
	}
	lacking := cause.Manualf("the chain does not show all of the proceeds that Knot reported, %s, and Knot may have kept them: "+
		"if another node does not show them either, ask Knot's support to pay them out", strings.Join(amounts, " and "))
	if len(credits) > 0 {
		return fmt.Errorf("%w in part, %s, but %w", cause.ErrPossiblePayment, credits[0].signature, lacking)
	}
	return lacking
}

// A credit is what someone else has paid into one of the wallet's accounts.
type credit struct {
	signature, payer string
	account          solana.Account
	units            *big.Int
}

func (c credit) isOf(reported decimal.Decimal) bool {
	return c.units.Sign() > 0 && knot.IsPaidAs(reported, c.units, c.account.Decimals)
}

// includeAll reports whether the credits include the proceeds, of which there are one or two. Two are of two assets, from one payer.
func includeAll(credits []credit, proceeds []decimal.Decimal) bool {
	return slices.ContainsFunc(credits, func(x credit) bool {
		if !x.isOf(proceeds[0]) {
			return false
		}
		return len(proceeds) == 1 || slices.ContainsFunc(credits, func(y credit) bool {
			isSibling := y.payer == x.payer && y.account.Mint != x.account.Mint
			return isSibling && y.isOf(proceeds[1])
		})
	})
}

// readCredits returns the credits in the call's slots that are of a reported amount. The
// reply does not name the pool's tokens, so it reads the wallet's accounts until it has them all.
func (q *Inquiry) readCredits(ctx context.Context) (credits []credit, err error) {
	last := q.Progress.LastSlot
	if last == 0 {
		clock, err := q.Chain.Node.Accounts(ctx, solana.Finalized, q.Progress.Slot)
		if err != nil || clock.Time.Before(q.Progress.Quiet) { // Knot's last transactions may not be final yet.
			return nil, err
		}
		last = clock.Slot
	}
	accounts, err := q.Chain.accountsOf(ctx, q.Wallet)
	if err != nil {
		return nil, err
	}
	for _, account := range accounts {
		entries, err := q.Chain.history(account.Address).Between(ctx, q.Progress.Slot, last)
		if err != nil {
			return nil, err
		}
		txs, err := q.Chain.Transactions.All(ctx, slices.DeleteFunc(entries, q.cannotBeProceeds))
		if err != nil {
			return nil, err
		}
		for _, tx := range txs {
			b, _ := tx.Balance(account.Address, account.Mint)
			c := credit{signature: tx.Signature, payer: tx.Signers[0], account: account, units: b.Change()}
			if !tx.SignedBy(q.Wallet) && slices.ContainsFunc(q.Report.Proceeds, c.isOf) {
				credits = append(credits, c)
			}
		}
		if includeAll(credits, q.Report.Proceeds) {
			break
		}
	}
	return credits, nil
}

// accountsOf returns the wallet's own account, since Knot pays SOL unwrapped, and its token accounts.
// Those of tokens that Knot does not list come last: strangers can open any number of them.
func (c *Chain) accountsOf(ctx context.Context, wallet string) ([]solana.Account, error) {
	tokenAccounts, err := c.Node.TokenAccounts(ctx, wallet)
	listed := []solana.Account{{Address: wallet, Mint: solana.Native, Decimals: solana.NativeDecimals}}
	var others []solana.Account
	for _, a := range tokenAccounts {
		if knot.SymbolOf(a.Mint) != a.Mint {
			listed = append(listed, a)
		} else {
			others = append(others, a)
		}
	}
	return append(listed, others...), err
}

// cannotBeProceeds spares a check that comes days late from reading all that has happened since.
func (r *Record) cannotBeProceeds(e solana.Entry) bool {
	return e.Failed || e.Time.After(r.LastSent.Add(marginAfter))
}
