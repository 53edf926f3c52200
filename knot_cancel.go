package payonce

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/knot"
)

// Cancel returns nil only if the record has paid nothing, and no call will ever pay it. That is the
// only result on which to refund, or to pay another way. It sends no money. req is the
// request that would have paid the record, and by and why are as in a [Resolution].
//
// From then on every client that shares the journal refuses the record with [ErrCancelled], and
// Cancel returns nil again. It waits for a worker that has the record, and checks one that is unsettled.
//
// With SolanaRPC it first proves that no send which the journal has forgotten has paid, or still
// can. That takes about three minutes, so it is given ten, plus MaxNodeLag, even if MaxElapsed is less.
// A client proves twelve records at a time, and further calls wait for their turn. With
// TrustAPI there is no such proof: nil needs a journal that has lost nothing, and an API whose errors are true.
//
// Any error is an [*Error] that is never NotExecuted or Failed, and is Retryable if waiting can help.
// It is [ErrConflict] for a record that is paid, or was last tried through another provider or
// wallet, and [ErrBlocked] for one that is held or still in doubt. The entry also comes beside an error if it can be read.
func (k *Knot) Cancel(ctx context.Context, req TransferRequest, by, why string) (*Entry, error) {
	o := k.server.transferOrder(req)
	if k.chain == nil {
		return k.client.cancel(ctx, o, 0, by, why)
	}
	if req.Amount.IsZero() { // It would pass for a request that could never have been sent.
		o.halt = cause.Invalidf("Amount: it is missing, and the journal lacks the record: give the whole request, so that its payment can be searched for")
	}
	if err := k.chain.awaitTurnToCancel(ctx); err != nil {
		return nil, notCancelled(req.Record.validID(), nil, err)
	}
	defer k.chain.cancelling.Release(1)
	return k.client.cancel(ctx, o, k.chain.maxNodeLag, by, why)
}

const (
	// maxCancelling keeps a client's cancellations from slowing each other's probes until none ends in time.
	maxCancelling = 12
	// crowdedCancelTime is how long a cancellation takes beside that many.
	crowdedCancelTime = 5 * time.Minute
)

// awaitTurnToCancel gives up once the rest of the caller's time is too short to use a turn.
func (p *chainProvider) awaitTurnToCancel(ctx context.Context) error {
	if p.cancelling.TryAcquire(1) {
		return nil
	}
	if deadline, ok := ctx.Deadline(); ok {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, deadline.Add(-crowdedCancelTime))
		defer stop()
	}
	if p.cancelling.Acquire(ctx, 1) != nil {
		return fmt.Errorf("waiting for this client's other cancellations: %w", cause.FromContext(ctx))
	}
	return nil
}

// keysWatched is how many of a record's next keys Cancel probes. A forgotten call takes a fresh key after each 5xx.
const keysWatched = 4

// confirmUnpaid waits until nothing that was sent for the record before now can land.
// It holds the record if Knot has kept a payment under one of its keys.
func (p *chainProvider) confirmUnpaid(ctx context.Context, s state) (finding, error) {
	var signatures []string
	var replied bool
	inquiry := chaincheck.Inquiry{Record: chaincheck.Record{LastSent: time.Now()}, Chain: p.chain, Poller: p.poller}
	inquiry.ProbeKey = func(ctx context.Context) (running chaincheck.Key, err error) {
		keys := keysWatched
		if !inquiry.Progress.Quiet.IsZero() { // The last probe is a second line of defence, and the allowance is small.
			keys = 1
		}
		for n := range keys {
			kept, _, err := p.probeKey(ctx, s, nextKey(s, n))
			if err != nil || kept.Running {
				return kept, err
			}
			replied = replied || kept.Replied
			if kept.Signature != "" && !slices.Contains(signatures, kept.Signature) {
				signatures = append(signatures, kept.Signature)
			}
		}
		return chaincheck.Key{}, nil
	}
	if err := inquiry.AwaitExpiry(ctx); err != nil {
		return finding{}, fmt.Errorf("waiting until no earlier send can land: %w", err)
	}
	if replied && s.payload.operation != knot.OpTransfer { // Only a transfer can be held.
		return finding{}, onlyASendError("Knot has kept a reply under the record's key that this journal lacks")
	}
	return p.holdIfPaid(ctx, s, signatures)
}

// nextKey returns the key that the record would be sent with, or the n-th after that.
func nextKey(s state, n int) string {
	next := retryState{retryRules: s.terms().retry, key: s.keyUse}.nextKey()
	return freshKey(firstKey(s.id), next.Changes+n)
}

// holdIfPaid holds the record by those of the signatures that did not fail, and that no other record has.
// They were made under its own keys, so they count whomever they paid.
func (p *chainProvider) holdIfPaid(ctx context.Context, s state, signatures []string) (finding, error) {
	var payments []chaincheck.LookAlike
	for _, signature := range signatures {
		claimed, err := p.lookAlikeFilter(s).IsClaimed(ctx, signature)
		if err != nil {
			return finding{}, err
		}
		tx, err := p.chain.Transactions.Get(ctx, signature)
		if err != nil {
			return finding{}, err
		}
		switch {
		case claimed:
		case tx == nil: // It may never have landed, or the node may lack it.
			payments = append(payments, chaincheck.LookAlike{Signature: signature})
		case !tx.Failed:
			payments = append(payments, chaincheck.LookAlike{Signature: signature, Time: tx.Time})
		}
	}
	if len(payments) == 0 {
		return finding{}, nil
	}
	snapshot, err := p.readAccounts(ctx, s) // The payments cannot be judged without the token's decimals.
	if snapshot == nil {
		return finding{}, err
	}
	found := holdBy(s, snapshot, payments)
	found.verdict.event.Why = "it is held, because Knot has kept a payment under its key that no record has: " + payments[0].Signature
	return found, nil
}
