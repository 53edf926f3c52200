package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
)

// check runs the chain check until it has something to journal.
func (p *chainProvider) check(ctx context.Context, s state) (finding, error) {
	if s.isHeld() {
		return p.checkHold(ctx, s)
	}
	found, _, err := p.inquire(ctx, s, 0)
	return found, err
}

// glance is the part of check that does not wait, and asks nothing of Knot.
func (p *chainProvider) glance(ctx context.Context, s state) (finding, error) {
	if s.isHeld() {
		return p.reviewHold(ctx, s)
	}
	inquiry := chaincheck.Inquiry{Record: chainRecord(s), Chain: p.chain, IsClaimed: p.claimedByOthers(s)}
	next, err := inquiry.FindPayment(ctx)
	if next.Verdict != chaincheck.Paid {
		return finding{}, err
	}
	return conclude(Succeeded, resultOfPayment(s, next.Payment), next.Why), nil
}

// inquire runs package chaincheck on a record, and translates what it finds.
// With a claim, expired reports that nothing more can land.
func (p *chainProvider) inquire(ctx context.Context, s state, claim chaincheck.Claim) (found finding, expired bool, err error) {
	var cached verdict // the last reply that a probe found under the key
	inquiry := chaincheck.Inquiry{
		Record:      chainRecord(s),
		Chain:       p.chain,
		Poller:      p.poller,
		MaxRefusals: p.api.policy.MaxAttempts,
		Claim:       claim,
		ProbeKey: func(ctx context.Context) (key chaincheck.Key, err error) {
			key, cached, err = p.probeKey(ctx, s, s.key)
			found.keySpent = found.keySpent || key.Replied
			return key, err
		},
		IsClaimed: p.claimedByOthers(s),
	}
	next, err := inquiry.Next(ctx)
	part := s.chain.withProgress(next.Progress)
	found.part = part

	switch {
	case next.Verdict == chaincheck.Expired:
		found.part = part.dismiss(next.Overlooked...)
	case next.Verdict == chaincheck.Paid:
		found.verdict = &verdict{outcome: Succeeded, result: resultOfPayment(s, next.Payment), event: Event{Why: next.Why}}
	case next.Verdict == chaincheck.Confirmed:
		found.verdict = &verdict{outcome: Succeeded, result: s.result, event: Event{Why: next.Why}}
	case next.Verdict == chaincheck.Unpaid && p.remembersLaterSend(s):
		// The proof is for an earlier send. It is made again once the later one is final, or cannot land.
		err = p.awaitForgottenSend(ctx, s)
		found.more = err == nil
	case next.Verdict == chaincheck.Unpaid:
		p.sends.end(s.id, NotExecuted)
		found.verdict = &verdict{outcome: NotExecuted, event: Event{Why: next.Why}}
	case next.Verdict == chaincheck.Replied && cached.outcome == Pending:
		cached.event.Why = "Knot has kept a reply under the key"
		found.verdict = &cached
		found.more = true
	case next.Verdict == chaincheck.Replied, next.Verdict == chaincheck.Progressed:
		found.more = true
	case cause.IsManual(err) && s.outcome == Pending:
		found.verdict = &verdict{outcome: Unknown, result: s.result, event: Event{Why: err.Error()}}
	}
	return found, next.Verdict == chaincheck.Expired, err
}

// claimedByOthers returns a function that reports whether another record has a signature.
func (p *chainProvider) claimedByOthers(s state) chaincheck.IsClaimed {
	return p.claimedBy(s, func(Row) bool { return true })
}

// claimedBy is claimedByOthers for the owners that count. The record's own claim
// never does: after a rollback, a second worker can have settled it unnoticed.
func (p *chainProvider) claimedBy(s state, counts func(owner Row) bool) chaincheck.IsClaimed {
	return func(ctx context.Context, signature string) (bool, error) {
		owner, err := p.records.ownerOf(ctx, signature)
		p.notePayee(owner)
		return owner.ID != "" && owner.ID != s.id && counts(owner), err
	}
}

// chainRecord returns what package chaincheck needs to know about a record.
func chainRecord(s state) chaincheck.Record {
	r := chaincheck.Record{
		Wallet:    s.account.wallet,
		Operation: s.payload.operation,
		Reference: s.reference,
		Pending:   s.outcome == Pending,
		Watched:   s.sent,
		FirstSent: s.firstSent,
		LastSent:  s.lastSent,
		Progress:  s.chain.progress,
	}
	if knot.IsLiquidity(s.payload.operation) {
		r.Report = knot.ReadReport(s.payload.operation, s.figures)
	}
	if s.payload.operation == knot.OpTransfer {
		r.Transfer = &chaincheck.Transfer{
			Wallet:   s.account.wallet,
			To:       s.payload.value(fieldTo),
			Mint:     s.payload.value(fieldMint),
			Amount:   amount.Parse(s.payload.value(fieldAmount)),
			Decimals: s.chain.progress.Decimals,
		}
	}
	return r
}

// resultOfPayment returns the result of a record that tx has paid.
func resultOfPayment(s state, tx *solana.Transaction) result {
	var r result
	if s.reference == tx.Signature {
		r = s.result
	}
	r.reference = tx.Signature
	r.paidAt = tx.Time
	r.position = tx.Slot
	r.explorerURL = cmp.Or(r.explorerURL, solana.ExplorerURL(s.account.cluster, tx.Signature))
	t := chainRecord(s).Transfer
	if t == nil {
		r.networkCost = amount.Format(chaincheck.NetworkFee(tx, s.account.wallet))
		if s.payload.operation == knot.OpTrade {
			bought := s.payload.value(fieldTo)
			r.figures = knot.WithOutput(r.figures, chaincheck.TradeOutput(tx, s.account.wallet, bought), bought)
		}
		return r
	}
	r.fee = amount.Format(t.KnotFee(tx))
	r.networkCost = amount.Format(t.NetworkCost(tx))
	got := t.Delivered(tx)
	r.delivered = amount.Format(got)
	r.short = got.LessThan(t.Amount)
	// This journal's own send can lose any amount to a token's transfer fee. A replayed one may be another payment.
	wasReplayed := s.chain.progress.Foreign && s.reference == tx.Signature
	replayedOther := wasReplayed && r.short && !t.Matches(tx)
	if got.GreaterThan(t.Amount) || replayedOther {
		r.mismatch = "its Amount is " + r.delivered
	}
	return r
}

// probeKey asks Knot what it holds under a key, with a GET, which executes nothing.
func (p *chainProvider) probeKey(ctx context.Context, s state, key string) (chaincheck.Key, verdict, error) {
	var cached verdict
	var fromKnot bool
	req := p.api.newRequest(http.MethodGet, knot.ActionsPath+knot.OpTransfer, nil)
	req.firstKey = key
	req.keyHeader = idempotencyHeader
	req.token = p.tokenFor(s.account)
	req.readReply = func(a *attempt) {
		if fromKnot = knot.IsOwnError(a.Body); !a.IsWhole() {
			return
		}
		var err error
		switch cached, err = readAccepted(s.payload.operation, a); {
		case cached.result.replayed: // Even a cached error, or a 2xx with no signature, is Knot's final answer.
			a.ending = EndingAccepted
		case a.ending == EndingAccepted && err != nil:
			a.reject(err)
		}
	}
	switch err := p.api.read(ctx, req); {
	case httpx.HasStatus(err, http.StatusNotFound) && fromKnot:
		return chaincheck.Key{}, verdict{}, nil
	case httpx.HasStatus(err, http.StatusConflict):
		return chaincheck.Key{Running: true}, verdict{}, nil
	case err != nil:
		return chaincheck.Key{}, verdict{}, fmt.Errorf("probing the key: %w", err)
	}
	cached.result.replayed = true
	return chaincheck.Key{Replied: true, Signature: nameOfReply(s, cached)}, cached, nil
}

// verifyResolution waits until nothing more can land, whatever the resolution says.
// A settled record gives up its lane, and the next record in that lane would take
// a late payment for its own.
func (p *chainProvider) verifyResolution(ctx context.Context, s state, r Resolution) (finding, error) {
	if s.isHeld() {
		return p.resolveHold(ctx, s, r)
	}
	accepted := r.accept(result{})
	claim := chaincheck.ClaimUnpaid
	var err error
	if r.Outcome == Succeeded {
		claim = chaincheck.ClaimPaid
		accepted, err = p.verifyReference(ctx, s, r)
		isKnotsTransaction := solana.IsSignature(r.Reference) && r.Reference == s.chain.progress.Signature
		nothingElseCanLand := s.terms().lane == "" || isKnotsTransaction
		if err == nil && nothingElseCanLand {
			return accepted, nil
		}
		if err != nil && !errors.Is(err, errAbsent) {
			return finding{}, err
		}
	}
	absent := err != nil

	switch found, expired, err := p.inquire(ctx, s, claim); {
	case expired && absent: // It may only not have been final, and by now it would be.
		return p.verifyReference(ctx, s, r)
	case expired:
		accepted.part = found.part // It dismisses the payments that would hold the record next.
		return accepted, nil
	case err == nil || cause.IsJournal(err):
		return found, err
	case errors.Is(err, cause.ErrPossiblePayment):
		return found, fmt.Errorf("%w: %w", ErrConflict, err)
	default:
		return found, fmt.Errorf("%w: the payment may yet land: %w", ErrBlocked, err)
	}
}

var errAbsent = errors.New("the node's history covers the time of this record's send, and has no such transaction")

// verifyReference looks up the transaction that a person says has paid the record.
func (p *chainProvider) verifyReference(ctx context.Context, s state, r Resolution) (finding, error) {
	if !solana.IsSignature(r.Reference) {
		return verifyPosition(s, r)
	}
	if shared, err := p.isShared(ctx, s, r.Reference); err != nil {
		return finding{}, err
	} else if shared {
		return p.verifyShare(ctx, s, r)
	}
	tx, err := p.chain.Transactions.Get(ctx, r.Reference)
	switch {
	case errors.Is(err, solana.ErrGap):
		return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
	case err != nil:
		return finding{}, err
	case tx != nil:
		record := chainRecord(s)
		if verified, err := record.Verify(tx); err != nil {
			return finding{}, err
		} else if !verified {
			return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
		}
		return r.accept(resultOfPayment(s, tx)), nil
	}
	switch covered, err := p.historyCovers(ctx, s); {
	case err != nil && !errors.Is(err, solana.ErrCannot):
		return finding{}, err
	case covered:
		return finding{}, fmt.Errorf("%w: %w: check %s for a typing mistake", ErrConflict, errAbsent, r.Reference)
	}
	return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
}

// verifyPosition accepts a position's id as the reference of a liquidity call.
func verifyPosition(s state, r Resolution) (finding, error) {
	if !knot.IsLiquidity(s.payload.operation) {
		return finding{}, cause.Invalidf("Reference %s: it is not a 64-byte base58 signature", text.Quote(r.Reference))
	}
	id, err := parsePositionID(r.Reference)
	switch {
	case err != nil:
		return finding{}, cause.Invalidf("Reference %s: it is neither a 64-byte base58 signature nor a position's id", text.Quote(r.Reference))
	case s.payload.operation != knot.OpAddLiquidity && id != s.payload.value(fieldPosition):
		return finding{}, cause.Conflictf("the record's position is %s, not %s", s.payload.value(fieldPosition), id)
	}
	r.Reference = id
	return r.acceptUnverified(unverifiedResult(s, r.Reference)), nil
}

// historyCovers reports whether the node's history begins before the record's payment can have been made.
func (p *chainProvider) historyCovers(ctx context.Context, s state) (bool, error) {
	first, err := p.chain.Node.FirstAvailable(ctx)
	switch {
	case err != nil:
		return false, err
	case first == 0:
		return true, nil
	case first <= s.chain.progress.Slot && !s.chain.progress.Foreign:
		return true, nil
	}
	// A deposit notes no slot, and a reply that Knot replayed can be a day old.
	earliest := s.firstSent.Add(-chaincheck.MarginBefore)
	if s.chain.progress.Foreign {
		earliest = earliest.Add(-knot.KeyLife)
	}
	made, err := p.chain.Node.BlockTime(ctx, first)
	return err == nil && made.Before(earliest), err
}
