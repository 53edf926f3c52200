package payonce

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// Reissue pays a record whose transaction has Failed, under a sequence id that
// is derived from the record and failedID, so that a repeat pays nothing more.
// req may correct the payload. It returns as [Finrock.CreateTransaction] does.
//
// It needs a journal. failedID must be the record's newest transaction, and
// Finrock must show it as failed now; otherwise the error is [ErrInvalid].
func (f *Finrock) Reissue(ctx context.Context, failedID string, req TransactionRequest) (*Transaction, error) {
	failedID, err := text.ParseName("failedID", failedID)
	if f.provider.journal == nil {
		err = cause.Invalidf("config: Reissue needs a Journal, to remember which transaction is the newest")
	}
	o := transactionOrder(req)
	o.invalid = cmp.Or(err, o.invalid)
	o.replaces = failedID
	o.reopen = func(ctx context.Context, s state) (finding, error) {
		return f.provider.reopen(ctx, s, failedID, o.payload)
	}
	s, err := f.provider.pay(ctx, o)
	return publicTransaction(s.transaction, req.Record), err
}

// reopen returns the finding that makes a record payable again, if failedID is its
// transaction and has failed, and next passes the checks before a send.
func (p *finrockProvider) reopen(ctx context.Context, s state, failedID string, next payload) (finding, error) {
	notItsOwn := cause.Invalidf("failedID %s: it is not this record's newest transaction", failedID)
	switch {
	case slices.Contains(s.replaced, failedID):
		return finding{}, nil
	case s.outcome == Succeeded && s.dispute != "":
		return finding{}, s.mismatchError()
	case s.reference != "" && s.reference != failedID:
		return finding{}, notItsOwn
	}
	tx, err := p.get(ctx, failedID)
	switch {
	case err != nil:
		return finding{}, err
	case !isCurrent(s, tx):
		return finding{}, notItsOwn
	case !hasFailed(tx) || s.outcome == Succeeded:
		found := observeTransaction(s, tx)
		if s.dispute = cmp.Or(found.dispute, s.dispute); s.dispute != "" {
			return found, s.mismatchError()
		}
		return found, cause.Invalidf("failedID %s: only a record that has failed can be re-issued, and this transaction is %s", failedID, tx.Status)
	case len(fmt.Sprintf("%q", s.replaced)) > maxReplaced:
		return observeTransaction(s, tx), cause.Invalidf("failedID %s: the record has been re-issued %d times, and has no room for more: pay it under a new record", failedID, len(s.replaced))
	}
	if err := checkDestination(next); err != nil {
		return observeTransaction(s, tx), err
	}
	found := conclude(NotExecuted, result{}, fmt.Sprintf("%v, and is re-issued", transactionError(tx)))
	found.reissued = failedID
	return found, nil
}
