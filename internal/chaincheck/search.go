package chaincheck

import (
	"context"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
)

// A payment can be the record's only if it was made this close to the sends.
// The margins allow for clocks that differ, and for a Knot that is slow.
const (
	// MarginBefore is how long before the first send.
	MarginBefore = 2 * time.Minute
	// marginAfter is how long after the last.
	marginAfter = time.Hour
)

// A send in doubt cannot be proved unpaid sooner than this, and until then it keeps others out of its lane.
const (
	quickestProof      = 2 * time.Minute
	quickestProofSlots = 300
)

// mayBeLaterSends reports whether a payment can be that of a later send in the lane, which a restored journal has forgotten.
func (r *Record) mayBeLaterSends(tx *solana.Transaction, made time.Time) bool {
	if r.Watched {
		return false
	}
	return made.After(r.FirstSent.Add(quickestProof)) && tx.Slot > r.Progress.Slot+quickestProofSlots
}

func (r *Record) isFarFromSend(made time.Time) bool {
	return made.Before(r.FirstSent.Add(-MarginBefore)) || made.After(r.LastSent.Add(marginAfter))
}

// isAfterOpening reports whether tx is later than the state that was read before the send, as the payment must be.
func (r *Record) isAfterOpening(tx *solana.Transaction) bool { return tx.Slot > r.Progress.Slot }

// maxUndatedPayment is how often a node may fail to date a payment before another node is needed.
const maxUndatedPayment = 3

// fewEntries is the longest list that is cheaper to look up in the journal than to compare with the wallet's history.
const fewEntries = 128

// candidates returns the entries that may be unclaimed payments from the wallet to the
// recipient, newest first. It lists the account that receives, back to the first entry
// for which isOld is true, and keeps those that the wallet's history has too. So neither
// dust in the wallet nor a busy recipient makes it fetch anything.
func (c *Chain) candidates(ctx context.Context, commitment solana.Commitment, t *Transfer, reached uint64, isOld func(solana.Entry) bool, isClaimed IsClaimed) ([]solana.Entry, error) {
	receiver, err := c.holdingOf(ctx, t.To, t.Mint)
	if err != nil {
		return nil, err
	}
	entries, unlisted, err := c.listReceiver(ctx, commitment, t.Wallet, receiver, reached, isOld, isClaimed)
	if err != nil {
		return nil, err
	}
	unfinal, final := splitUnfinal(slices.DeleteFunc(entries, hasFailed))
	if unfinal, err = c.keepWalletsUnfinal(ctx, t.Wallet, unfinal, reached, isClaimed); err != nil {
		return nil, err
	}
	final, err = c.keepWallets(ctx, t.Wallet, final, reached, isClaimed)
	return slices.Concat(unfinal, final, unlisted), err
}

// hasFailed reports whether a transaction has failed for good.
func hasFailed(e solana.Entry) bool { return e.Failed && !e.Unfinal }

func splitUnfinal(entries []solana.Entry) (unfinal, final []solana.Entry) {
	for _, e := range entries {
		if e.Unfinal {
			unfinal = append(unfinal, e)
		} else {
			final = append(final, e)
		}
	}
	return unfinal, final
}

// A receiver with more pages than longList may be an exchange or a program, whose list has no useful end.
const (
	longList = 5
	// fetchesPerPage is how many transactions can be fetched in the time of one page.
	fetchesPerPage = 8
)

// listReceiver lists the account that receives, newest first. It gives up on a long list once
// it is cheaper to fetch all of the wallet's unclaimed transactions from the time that
// is left. It returns those as unlisted.
func (c *Chain) listReceiver(ctx context.Context, commitment solana.Commitment, wallet, receiver string, reached uint64, isOld func(solana.Entry) bool, isClaimed IsClaimed) (entries, unlisted []solana.Entry, err error) {
	seen := map[string]bool{}
	pages := 0
	for page, err := range c.Node.PagesAt(ctx, commitment, receiver, reached) {
		if err != nil {
			return nil, nil, err
		}
		for _, e := range page.Entries {
			if isOld(e) {
				return entries, nil, nil
			}
			if !seen[e.Signature] {
				seen[e.Signature] = true
				entries = append(entries, e)
			}
		}
		if page.Oldest().Unfinal { // The wallet's history cannot stand in for these.
			continue
		}
		if pages++; pages < longList || page.Last {
			continue
		}
		isListed := func(e solana.Entry) bool { return seen[e.Signature] || e.Slot > page.Oldest().Slot }
		if pages == longList {
			if unlisted, err = c.history(wallet).Until(ctx, reached, isOld); err != nil {
				return nil, nil, err
			}
			unlisted = slices.DeleteFunc(unlisted, func(e solana.Entry) bool { return e.Failed || isListed(e) })
			if unlisted, err = dropClaimed(ctx, unlisted, isClaimed); err != nil {
				return nil, nil, err
			}
			slices.Reverse(unlisted)
		}
		unlisted = slices.DeleteFunc(unlisted, isListed)
		if len(unlisted) <= pages*fetchesPerPage {
			return entries, unlisted, nil
		}
	}
	return entries, nil, nil
}

// keepWallets returns those of the receiver's entries that may be the wallet's, and that no record has.
func (c *Chain) keepWallets(ctx context.Context, wallet string, entries []solana.Entry, reached uint64, isClaimed IsClaimed) (_ []solana.Entry, err error) {
	few := len(entries) <= fewEntries
	if few {
		if entries, err = dropClaimed(ctx, entries, isClaimed); err != nil || len(entries) == 0 {
			return nil, err
		}
	}
	if entries, err = c.history(wallet).Filter(ctx, entries, reached); err != nil || few {
		return entries, err
	}
	return dropClaimed(ctx, entries, isClaimed)
}

// keepWalletsUnfinal is keepWallets for entries that are too new for the wallet's history. A few are simply fetched.
func (c *Chain) keepWalletsUnfinal(ctx context.Context, wallet string, entries []solana.Entry, reached uint64, isClaimed IsClaimed) ([]solana.Entry, error) {
	if len(entries) > fetchesPerPage {
		own, _, err := c.listUpTo(ctx, wallet, reached, func(e solana.Entry) bool { return !e.Unfinal }, math.MaxInt)
		if err != nil {
			return nil, err
		}
		isOwn := map[string]bool{}
		for _, e := range own {
			isOwn[e.Signature] = true
		}
		entries = slices.DeleteFunc(entries, func(e solana.Entry) bool { return !isOwn[e.Signature] })
	}
	return dropClaimed(ctx, entries, isClaimed)
}

func dropClaimed(ctx context.Context, entries []solana.Entry, isClaimed IsClaimed) (unclaimed []solana.Entry, err error) {
	for _, e := range entries {
		if claimed, err := isClaimed(ctx, e.Signature); err != nil {
			return nil, err
		} else if !claimed {
			unclaimed = append(unclaimed, e)
		}
	}
	return unclaimed, nil
}

// search looks for the payment among what the node lists. Finding none proves nothing.
func (q *Inquiry) search(ctx context.Context) (Finding, error) {
	beforeSend := func(e solana.Entry) bool { return e.Slot <= q.Progress.Slot }
	entries, err := q.Chain.candidates(ctx, solana.Finalized, q.Transfer, q.Progress.Slot, beforeSend, q.IsClaimed)
	if err != nil {
		return Finding{}, NodeError(err)
	}
	txs, err := q.Chain.Transactions.All(ctx, entries)
	if err != nil {
		return Finding{}, NodeError(err)
	}
	return q.recognise(ctx, slices.DeleteFunc(txs, func(tx *solana.Transaction) bool { return !q.Transfer.MayBe(tx) }))
}

// recognise returns the verdict from the transactions that may be the payment, and that no record has.
func (q *Inquiry) recognise(ctx context.Context, unclaimed []*solana.Transaction) (Finding, error) {
	if q.Claim == ClaimUnpaid {
		unclaimed = q.overlookOtherTimes(ctx, unclaimed)
	}
	payment, err := q.Transfer.Pick(unclaimed)
	if payment == nil {
		return Finding{}, err
	}
	// The search has no end, and it begins too early if the node lagged. So the time must fit too.
	made, err := q.Chain.TimeOf(ctx, payment)
	if err != nil {
		if q.undatedPayment++; q.undatedPayment < maxUndatedPayment || ctx.Err() != nil {
			return Finding{}, fmt.Errorf("dating the payment %s: %w", payment.Signature, err)
		}
		return Finding{}, fmt.Errorf("%w, %s, but the node does not show when it was made (%v); another node may be able to",
			cause.ErrPossiblePayment, payment.Signature, err.Error())
	}
	if q.isFarFromSend(made) {
		return Finding{}, cause.Manualf("the chain has a payment like this one, %s, but it was made at %s, far from this record's send",
			payment.Signature, made.Format(time.RFC3339))
	}
	if q.mayBeLaterSends(payment, made) {
		return Finding{}, fmt.Errorf("%w, %s, but it was made at %s, late enough to be that of a send which this journal has forgotten",
			cause.ErrPossiblePayment, payment.Signature, made.Format(time.RFC3339))
	}
	return Finding{Verdict: Paid, Payment: payment, Why: "the chain has the payment, " + payment.Signature}, nil
}

// overlookOtherTimes drops the payments like the record's that were made far from its
// send, however many there are. A person has said that they are not the record's.
func (q *Inquiry) overlookOtherTimes(ctx context.Context, txs []*solana.Transaction) (kept []*solana.Transaction) {
	q.overlooked = nil
	for _, tx := range txs {
		if q.Transfer.Matches(tx) {
			if made, err := q.Chain.TimeOf(ctx, tx); err == nil && q.isFarFromSend(made) {
				q.overlooked = append(q.overlooked, tx.Signature)
				continue
			}
		}
		kept = append(kept, tx)
	}
	return kept
}
