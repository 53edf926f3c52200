package payonce

import (
	"context"
	"iter"
	"slices"
)

// Check settles an unsettled record from the chain, if it can. It runs the same check
// as [Knot.Transfer], which can take minutes. With TrustAPI there is no evidence to check.
// For a transfer that is NotExecuted, it searches for a payment that the journal has forgotten,
// and holds the record if there may be one. If that search fails, the entry that it returns is Unknown.
//
// Check sends no money. Its error says that the call failed: [ErrNotFound],
// [ErrConflict] for a record of another provider, wallet or mode, or whatever
// kept it from reading the evidence. The outcome is in the entry, which also comes
// beside an error if it can be read.
func (k *Knot) Check(ctx context.Context, record Record) (*Entry, error) {
	return k.client.checkRecord(ctx, record)
}

// Resolve records a manual resolution of a record that [Knot.Check] leaves Unknown,
// and returns as Check does. After NotExecuted, the next call for the record pays it.
//
// It checks first. The error is [ErrConflict] if the record is then settled, or
// the chain is against the resolution, or the reference is another record's. It is
// [ErrBlocked] if a worker holds the record or the payment may yet land. With
// SolanaRPC, Resolve waits until it no longer can; with TrustAPI, that is 23
// hours after the key was first sent.
//
// For a record that is held by look-alikes, Succeeded claims the payment that it
// names, and NotExecuted dismisses them all, for this record alone.
func (k *Knot) Resolve(ctx context.Context, record Record, r Resolution) (*Entry, error) {
	return k.client.checkOrResolve(ctx, record, &r)
}

// CheckAll runs [Knot.Check] on this client's unsettled records that match filter,
// and yields each checked entry, in the order in which the checks end. It
// skips the records of other providers, wallets and modes. It sends no money. If filter
// names NotExecuted, it searches for those records' forgotten payments too.
//
// It checks 40 records at a time, each for MaxElapsed at most, and its requests
// wait behind the client's payouts. A check that fails yields its error beside the
// entry, and the rest go on. An error with no entry is as in [List], or says that
// ctx has ended. Leaving the loop stops the checks; the next ones go on from there.
func (k *Knot) CheckAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	if len(filter.Outcomes) == 0 {
		filter.Outcomes = unsettled
	}
	filter.Outcomes = slices.DeleteFunc(slices.Clone(filter.Outcomes), Outcome.final)
	return k.client.checkAll(ctx, filter)
}
