package payonce

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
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
	if f.client.journal == nil {
		err = cause.Invalidf("config: Reissue needs a Journal, to remember which transaction is the newest")
	}
	o := transactionOrder(req)
	o.invalid = cmp.Or(err, o.invalid)
	o.amendment = reissue{provider: f.provider, failedID: failedID, refusal: o.refusal}
	s, err := f.client.pay(ctx, o)
	return publicTransaction(s.transaction, req.Record), err
}

// A reissue is the [amendment] that replaces a failed transaction.
type reissue struct {
	provider *finrockProvider
	failedID string
	refusal  error // the order's
}

// mayCorrect allows a new payload until the re-issue may have reached Finrock.
func (r reissue) mayCorrect(s state) bool {
	if !slices.Contains(s.finrock.replaced, r.failedID) {
		return true
	}
	wasRefused := s.outcome == NotExecuted && !s.finrock.payloadLocked
	return wasRefused && r.failedID == s.finrock.lastReplaced()
}

// reopen makes the record payable again if failedID is its current transaction, and has failed.
func (r reissue) reopen(ctx context.Context, s state) (finding, error) {
	notItsOwn := cause.Invalidf("failedID %s: it is not this record's newest transaction", r.failedID)
	switch {
	case slices.Contains(s.finrock.replaced, r.failedID):
		return finding{}, nil
	case s.outcome == Succeeded && s.dispute != "":
		return finding{}, s.mismatchError()
	case s.reference != "" && s.reference != r.failedID:
		return finding{}, notItsOwn
	}
	tx, err := r.provider.get(ctx, r.failedID)
	if err != nil {
		return finding{}, err
	}
	if !isCurrent(s, tx) {
		return finding{}, notItsOwn
	}
	seen := observeTransaction(s, tx)
	if err := r.refusalOf(s, seen, tx); err != nil {
		return seen, err
	}

	found := conclude(NotExecuted, result{}, fmt.Sprintf("%v, and is re-issued", transactionError(tx)))
	part := s.finrock
	part.replaced = append(slices.Clip(part.replaced), r.failedID)
	part.abandoned = part.abandonedBeside(r.failedID)
	part.payloadLocked = hasUnansweredRequest(s) // After a revival, the new sequence id may be that request's.
	found.part = part
	found.dispute = new("") // The check that follows finds it again if it still holds.
	return found, nil
}

// refusalOf returns why the record's current transaction, just read, cannot be re-issued, or nil.
func (r reissue) refusalOf(s state, seen finding, tx *finrock.Transaction) error {
	if !hasFailed(tx) || s.outcome == Succeeded {
		if seen.disputes() {
			s.dispute = *seen.dispute
		}
		if s.dispute != "" {
			return s.mismatchError()
		}
		return cause.Invalidf("failedID %s: only a record that has failed can be re-issued, and this transaction is %s", r.failedID, tx.Status)
	}
	if replaced := s.finrock.replaced; len(fmt.Sprintf("%q", replaced)) > maxReplaced {
		return cause.Invalidf("failedID %s: the record has been re-issued %d times, and has no room for more: pay it under a new record", r.failedID, len(replaced))
	}
	return r.refusal
}
