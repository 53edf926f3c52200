package main

import (
	"context"
	"errors"
	"fmt"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"

	"github.com/payonce/payonce"
)

// payArgs name a payout. The row, not the job, says what to pay.
type payArgs struct {
	PayoutID int64 `json:"payout_id"`
}

func (payArgs) Kind() string { return "pay" }

// A payWorker runs a payout's job. River may run one job twice, even at once, and payonce makes that safe.
type payWorker struct {
	river.WorkerDefaults[payArgs]
	service
}

func (w *payWorker) Work(ctx context.Context, job *river.Job[payArgs]) error {
	snoozes, err := countSnoozes(job.Metadata)
	if err != nil {
		return err
	}
	p, err := loadOpen(ctx, w.db, job.Args.PayoutID)
	if errors.Is(err, pgx.ErrNoRows) || p.State == needsPerson {
		return nil // another run has ended it
	} else if err != nil {
		return err
	}

	reference, payErr := w.pay(ctx, p)
	v := w.timing.snooze.decide(payErr, snoozes)
	if v.state == refunded {
		return nil // The cancel job makes the refund.
	}

	ctx, stop := contextToSave(ctx)
	defer stop()
	if err := save(ctx, w.db, p.ID, reference, v); err != nil {
		return err
	}
	switch v.state {
	case paid:
		return nil
	case queued:
		return river.JobSnooze(v.snooze)
	default:
		return river.JobCancel(payErr)
	}
}

// pay returns nil only if the payout is paid in full, and its reference whenever one is known.
func (w *payWorker) pay(ctx context.Context, p payout) (reference string, err error) {
	switch p.Provider {
	case byKnot:
		receipt, err := w.knot.Transfer(ctx, p.transfer())
		if receipt == nil {
			return "", err
		}
		return receipt.Signature, err

	case byFinrock:
		return w.payByFinrock(ctx, p)
	}
	return "", fmt.Errorf("there is no provider %q", p.Provider)
}

// payByFinrock never waits for a transaction, whose approval can take days. The job
// snoozes instead, and on its next run the same call reads the transaction again.
func (w *payWorker) payByFinrock(ctx context.Context, p payout) (reference string, err error) {
	if p.Pending { // If Finrock is slow or its allowance is used up, the journal's answer will do.
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, w.timing.finrockRead)
		defer cancel()
	}
	tx, err := w.finrock.CreateTransaction(ctx, p.transaction())
	if tx == nil {
		return "", err
	}
	if err == nil && tx.Status.Outcome() == payonce.Pending {
		err = &payonce.Error{
			Outcome:   payonce.Pending,
			Retryable: tx.Status != payonce.StatusAMLBlocked,
			Err:       fmt.Errorf("the transaction %s is %s", tx.ID, tx.Status),
		}
	}
	return tx.ID, err
}
