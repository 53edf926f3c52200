package chaincheck

import (
	"context"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/wait"
)

// AwaitExpiry returns nil once nothing that was sent until LastSent can land. It takes
// the steps of a proof of absence that come before the balances, and looks for no payment.
// Later snapshots are from after that moment, even if they come from a backend that lags.
func (q *Inquiry) AwaitExpiry(ctx context.Context) error {
	// A probe shows nothing until the send has had time to arrive.
	if err := wait.Sleep(ctx, time.Until(q.LastSent.Add(knot.ArrivalTime))); err != nil {
		return err
	}
	return q.Poller.Until(ctx, func() (done bool, err error) {
		expired, err := q.stepToExpiry(ctx)
		return expired || !cause.Retryable(err), err
	})
}

// stepToExpiry takes as many steps as need no waiting, and reports whether they were the last.
func (q *Inquiry) stepToExpiry(ctx context.Context) (expired bool, err error) {
	if q.Progress.Quiet.IsZero() {
		if _, err := q.awaitQuiet(ctx); err != nil || q.Progress.Quiet.IsZero() {
			return false, err
		}
	}
	if q.Progress.Height == 0 {
		if _, err := q.markExpiry(ctx); err != nil || q.Progress.Height == 0 {
			return false, err
		}
	}
	slot, _, err := q.confirmExpiry(ctx)
	q.Chain.requireSlot(slot)
	return slot != 0, err
}
