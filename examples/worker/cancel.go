package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/payonce/payonce"
)

// cancelArgs name a payout that its customer no longer wants.
type cancelArgs struct {
	PayoutID int64 `json:"payout_id"`
}

func (cancelArgs) Kind() string { return "cancel" }

// A cancelWorker cancels a payout and refunds it, unless it is paid first.
// It races the payout's job, and payonce lets only one of them win.
type cancelWorker struct {
	river.WorkerDefaults[cancelArgs]
	service
}

func (w *cancelWorker) Work(ctx context.Context, job *river.Job[cancelArgs]) error {
	snoozes, err := countSnoozes(job.Metadata)
	if err != nil {
		return err
	}
	p, err := loadOpen(ctx, w.db, job.Args.PayoutID)
	if errors.Is(err, pgx.ErrNoRows) {
		return nil // another run has ended it
	} else if err != nil {
		return err
	}

	entry, cancelErr := w.cancel(ctx, p)

	ctx, stop := contextToSave(ctx)
	defer stop()
	if cancelErr == nil {
		// If the worker dies here, River runs the job again, and Cancel returns nil again.
		return refund(ctx, w.db, p.ID, entry.Outcome)
	}
	v := w.timing.snooze.decideUncancelled(cancelErr, snoozes)
	switch v.state {
	case paid:
		return nil // The payout's job saves that, as only it knows whether it was paid in full.
	case queued:
		return river.JobSnooze(v.snooze)
	}
	if err := handOver(ctx, w.db, p.ID, v); err != nil {
		return err
	}
	return river.JobCancel(cancelErr)
}

// cancel returns nil only if the payout has paid nothing, and no job will ever pay it.
func (w *cancelWorker) cancel(ctx context.Context, p payout) (*payonce.Entry, error) {
	const by, why = "the payout service", "the customer asked to cancel it"
	switch p.Provider {
	case byKnot:
		return w.knot.Cancel(ctx, p.transfer(), by, why)
	case byFinrock:
		return w.finrock.Cancel(ctx, p.transaction(), by, why)
	}
	return nil, fmt.Errorf("there is no provider %q", p.Provider)
}
