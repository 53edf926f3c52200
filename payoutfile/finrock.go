package payoutfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/wait"
)

const (
	// finrockWidth is how many rows are sent at once. The client paces them, and this many fill its allowance with replies that take two seconds.
	finrockWidth = 32
	// finrockCalls is how often a row that is Retryable is called.
	finrockCalls = 3
)

type finrockSender struct{ client *payonce.Finrock }

func (f finrockSender) preview(ctx context.Context, plan *Plan, rows []*plannedRow) error {
	batch := make([]payonce.TransactionRequest, len(rows))
	for i, row := range rows {
		batch[i] = row.Transaction()
	}
	problems, err := f.client.Preview(ctx, batch)
	if err != nil {
		return err
	}
	for i, row := range rows {
		plan.notePreview(row, asError(problems[i]))
		isInDoubt := row.result.State == Unsettled && row.result.Outcome == payonce.Unknown
		if row.result.State == Unsent || isInDoubt {
			total := plan.totalOf(row.Asset)
			total.Owed = total.Owed.Add(row.Amount)
		}
	}
	return nil
}

// send stops once as many rows in succession as it sends at once have found Finrock unusable.
func (f finrockSender) send(ctx context.Context, rows []*plannedRow, done func(answer)) error {
	running, stop := context.WithCancel(ctx)
	defer stop()
	sendAll := func(ctx context.Context, emit func(answer)) {
		var calls errgroup.Group
		calls.SetLimit(finrockWidth)
		for i := 0; i < len(rows) && running.Err() == nil; i++ {
			calls.Go(func() error {
				emit(f.sendRow(ctx, rows[i]))
				return nil
			})
		}
		_ = calls.Wait() // Each call has emitted its own error.
	}

	var stopped error
	failures := 0
	for a := range wait.Stream(ctx, sendAll) {
		done(a)
		if failures++; !isUnusable(a.err) {
			failures = 0
		}
		if failures == finrockWidth {
			stopped = fmt.Errorf("%d rows in succession could not be paid, and the last says: %s", failures, causeOf(a.err))
			stop()
		}
	}
	return stopped
}

// isUnusable reports whether an error says that Finrock, the journal or the credentials do not work, whatever the row.
func isUnusable(e *payonce.Error) bool {
	if e == nil || errors.Is(e, payonce.ErrOverLimit) {
		return false
	}
	return e.Retryable || e.HTTPStatus == http.StatusUnauthorized || e.HTTPStatus == http.StatusForbidden
}

func (f finrockSender) sendRow(ctx context.Context, row *plannedRow) answer {
	for calls := 1; ; calls++ {
		tx, err := f.client.CreateTransaction(ctx, row.Transaction())
		a := answer{row: row, outcome: payonce.Pending, err: asError(err)}
		if tx != nil {
			a.reference = tx.ID
			a.isAmountSeen = err == nil && !tx.Amount.IsZero()
		}
		if tx != nil && tx.Status.Outcome() == payonce.Succeeded {
			a.outcome = payonce.Succeeded
		}
		if !mayPassSoon(a.err) || calls == finrockCalls {
			return a
		}
		if wait.Sleep(ctx, max(a.err.RetryAfter, retryPause)) != nil {
			return a
		}
	}
}

func mayPassSoon(e *payonce.Error) bool { return e != nil && e.Retryable && e.RetryAfter <= longWait }

// verify reads the transactions whose amounts it has not seen. A reply to a repeated
// sequence id may have only an id and a status, and would hide that the ranks have moved.
func (f finrockSender) verify(ctx context.Context, rows []*plannedRow) []answer {
	answers := make([]answer, len(rows))
	var calls errgroup.Group
	calls.SetLimit(finrockWidth)
	for i, row := range rows {
		calls.Go(func() error {
			answers[i] = answer{row: row, reference: row.result.Reference, err: f.verifyRow(ctx, row)}
			return nil
		})
	}
	_ = calls.Wait() // Each answer has its own error.
	return slices.DeleteFunc(answers, func(a answer) bool { return a.err == nil })
}

func (f finrockSender) verifyRow(ctx context.Context, row *plannedRow) *payonce.Error {
	if row.isAmountSeen {
		return nil
	}
	tx, err := f.client.GetTransaction(ctx, row.result.Reference)
	if err != nil {
		return asError(err)
	}
	if row.isAmountSeen = !showsOtherAmount(tx, row.Amount); row.isAmountSeen {
		return nil
	}
	_, _ = f.client.Check(ctx, row.Record) // It journals the conflict if it can. Otherwise the next run reads it again.
	return &payonce.Error{
		Outcome: tx.Status.Outcome(),
		Err:     fmt.Errorf("%w: Finrock has a transaction for its record already, and that is for %s", payonce.ErrConflict, amount.FormatCents(tx.Amount)),
	}
}

func (f finrockSender) follow(ctx context.Context, plan *Plan) error {
	pending := payonce.Filter{Prefix: plan.file.Batch.Prefix(), Outcomes: []payonce.Outcome{payonce.Pending}}
	poller := wait.Poller{InitialWait: time.Second, MaxWait: 15 * time.Second}
	err := poller.Until(ctx, func() (done bool, lastErr error) {
		done = true
		for e, err := range f.client.CheckAll(ctx, pending) {
			lastErr = cmp.Or(err, lastErr)
			if e == nil {
				done = false
				continue
			}
			if row := plan.rowOf(e.Record); row != nil && row.result.State == Unsettled {
				row.result = resultOfEntry(e)
				done = done && row.result.State != Unsettled
			}
		}
		return done, lastErr
	})
	return cmp.Or(plan.readPayments(ctx), err)
}
