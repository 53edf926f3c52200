package payonce

import (
	"context"
	"iter"
)

// Check reads all of a record's transactions whose ids are known, and saves what they
// show, even if the record is Failed or Succeeded. It needs a journal, and returns
// as [Knot.Check] does. The error is [ErrDisputed] if Finrock has ever
// contradicted the record, as by showing a Succeeded transaction as failed.
func (f *Finrock) Check(ctx context.Context, record Record) (*Entry, error) {
	return f.client.checkRecord(ctx, record)
}

// Resolve is like [Knot.Resolve]. A Pending record is refused with [ErrBlocked].
// After NotExecuted, the next call for the record sends the same sequence id.
func (f *Finrock) Resolve(ctx context.Context, record Record, r Resolution) (*Entry, error) {
	return f.client.checkOrResolve(ctx, record, &r)
}

// CheckAll is like [Knot.CheckAll], with [Finrock.Check]. Calling it at intervals
// follows any number of transactions, with no goroutine for each. It also checks
// the settled outcomes that filter names, since Finrock can change its answer about those records.
func (f *Finrock) CheckAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	if len(filter.Outcomes) == 0 {
		filter.Outcomes = unsettled
	}
	return f.client.checkAll(ctx, filter)
}

// Cancel is like [Knot.Cancel], and needs a journal that has lost nothing, as Finrock cannot be searched.
// A Failed record is cancelled only if Finrock shows all of its transactions as failed now, and
// [Finrock.Reissue] is refused from then on. Cancelling it again reads them again: Finrock can still
// revive one, and the record is then [ErrDisputed]. A record that was resolved as unpaid is refused.
func (f *Finrock) Cancel(ctx context.Context, req TransactionRequest, by, why string) (*Entry, error) {
	return f.client.cancel(ctx, transactionOrder(req), 0, by, why)
}
