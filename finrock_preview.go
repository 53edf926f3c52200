package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce/internal/cause"
)

// Preview runs the checks of [Finrock.CreateTransaction] on each request, and sends and journals nothing.
// It needs a journal, and is bounded by ctx alone. Its error says that it could not look.
//
// problems has an element for each request: nil, or an [*Error] that says why it cannot be paid as
// it is written, with the outcome that the journal has. The config's Limits count the requests in order.
// Finrock shows no balance, and cannot be asked whether it would accept a transaction.
func (f *Finrock) Preview(ctx context.Context, batch []TransactionRequest) (problems []error, err error) {
	if err := requireJournal(f.client.journal); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	rows, err := f.previewRows(ctx, batch)
	if err != nil {
		return nil, newReadError("preview", err)
	}
	problems = make([]error, len(batch))
	for i, row := range rows {
		if row.problem != nil {
			problems[i] = newError(batch[i].Record.validID(), row.outcome, row.problem)
		}
	}
	return problems, nil
}

// A transactionPreview is what a call for one request would find.
type transactionPreview struct {
	outcome Outcome
	problem error
	owed    *spend // nil unless the call would begin a payment
}

func (f *Finrock) previewRows(ctx context.Context, batch []TransactionRequest) ([]transactionPreview, error) {
	ids := make([]string, len(batch))
	for i, req := range batch {
		ids[i] = req.Record.validID()
	}
	records, err := f.client.newBatchReader(ctx, ids)
	if err != nil {
		return nil, err
	}
	rows := make([]transactionPreview, len(batch))
	err = forEachRow(ctx, len(batch), func(ctx context.Context, i int) (err error) {
		rows[i], err = f.previewTransaction(ctx, records, transactionOrder(batch[i]))
		return err
	})
	if err != nil {
		return nil, err
	}
	return rows, f.previewLimits(ctx, rows)
}

func (f *Finrock) previewTransaction(ctx context.Context, records batchReader, o order) (transactionPreview, error) {
	if err := o.record.validate(); err != nil {
		return transactionPreview{outcome: NotExecuted, problem: err}, nil
	}
	record, err := records.read(ctx, o.record.SequenceID())
	if cause.IsManual(err) { // The entry cannot be read, which is this row's problem alone.
		return transactionPreview{problem: err}, nil
	}
	if err != nil {
		return transactionPreview{}, err
	}

	row := transactionPreview{outcome: record.outcome, problem: o.invalid}
	if record.isCancelled() {
		row.problem = ErrCancelled
	}
	if row.problem != nil {
		return row, nil
	}
	switch _, err := f.client.admit(ctx, o, record); {
	case errors.Is(err, ErrConflict):
		row.problem = err
	case err != nil:
		return row, err
	case record.outcome != NotExecuted:
		row.problem = record.problem()
	case o.refusal != nil && !record.finrock.payloadLocked:
		row.problem = o.refusal
	default:
		row.owed = new(transactionSpend(&state{payload: o.payload}))
	}
	return row, nil
}

// previewLimits gives a problem to each row that would not fit the client's limits, beside those before it.
func (f *Finrock) previewLimits(ctx context.Context, rows []transactionPreview) error {
	c := f.client
	if c.limits == nil {
		return nil
	}
	view := c.viewOf(f.provider.payer)
	var unreadable error
	err := view.read(ctx, 0, func() {
		unreadable = view.unreadableError()
		planned := totals{}
		for i, row := range rows {
			if row.owed != nil {
				rows[i].problem = c.limits.plan(*row.owed, view.totals, planned)
			}
		}
	})
	return cmp.Or(err, unreadable)
}
