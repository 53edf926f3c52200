package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/wait"
)

// A savedTransaction is what the journal made of a transaction that was read.
type savedTransaction struct {
	record   *state // nil if the journal has no record of this wallet for it
	conflict error  // set if the record that has its sequence id is another wallet's
	nameless bool   // neither the journal nor a sequence id shows whose it is
}

// errNotItsRecord means that a transaction does not belong to the record that has its sequence id.
var errNotItsRecord = errors.New("the transaction is not the record's")

// saveTransaction applies a transaction that was just read to its record, if the journal has one.
func (f *Finrock) saveTransaction(ctx context.Context, tx *finrock.Transaction) (saved savedTransaction, err error) {
	if f.client.journal == nil {
		return saved, nil
	}
	ctx, cancel := wait.Detach(ctx, writeTimeout)
	defer cancel()
	owner, err := f.client.ownerOf(ctx, tx.ID)
	if err != nil {
		return saved, err
	}
	id := cmp.Or(owner.ID, recordOf(tx))
	if id == "" {
		return savedTransaction{nameless: true}, nil
	}

	var applyErr error
	admit := func(record *leasedRecord) error {
		if record.isBusy() || f.provider.owns(record.state, tx) {
			return nil
		}
		if f.provider.isOfHost(record.state) && isCurrent(record.state, tx) {
			saved.conflict = f.provider.payer.exactConflictWith(record.account)
		}
		return errNotItsRecord
	}
	err = f.client.withRecord(ctx, id, admit, func(record *leasedRecord) error {
		saved.record = &record.state
		applyErr = f.applyTransaction(ctx, record, tx)
		return nil
	})
	if errors.Is(err, errNotItsRecord) {
		return saved, nil
	}
	return saved, cmp.Or(err, applyErr)
}

// owns reports whether a transaction that has a record's id or sequence id is that record's.
// A transaction's id shows whose it is, but a sequence id is unique only within a wallet.
func (p *finrockProvider) owns(s state, tx *finrock.Transaction) bool {
	if s.isBlank() || !p.isOfHost(s) {
		return false
	}
	return isKnown(s, tx) || p.payer.exactConflictWith(s.account) == nil
}

// applyTransaction applies a transaction that was just read to its record, and reads
// the record's others. If one of those cannot be read, the journal answers for it.
func (f *Finrock) applyTransaction(ctx context.Context, record *leasedRecord, tx *finrock.Transaction) error {
	if !isCurrent(record.state, tx) && !hasFailed(tx) {
		_ = f.client.checkEvidence(ctx, record) // There is no dispute if the current one has failed meanwhile.
	}
	found := observeTransaction(record.state, tx)
	if overturns(record.state, found) && f.provider.hasChangedSince(ctx, tx) {
		return errOutdatedRead
	}
	record.apply(found)
	if !found.disputes() {
		_ = followFindings(ctx, record, func(s state) (finding, error) { return f.provider.checkOthers(ctx, s) })
	}
	return nil
}

// errOutdatedRead means that a transaction was not saved, because Finrock no longer shows it so.
var errOutdatedRead = errors.New("the transaction has changed since it was read")

// overturns reports whether a finding disputes a record, or changes an outcome that was settled.
func overturns(s state, found finding) bool {
	if found.disputes() {
		return true
	}
	return s.outcome.settled() && found.changesOutcomeOf(s)
}

// hasChangedSince reads a transaction again. The first read came before its record was loaded,
// so the journal may have a newer one. If this read fails, the first stands: it may show a second payment.
func (p *finrockProvider) hasChangedSince(ctx context.Context, tx *finrock.Transaction) bool {
	now, err := p.get(httpx.WithPriority(ctx, httpx.Lookup), tx.ID)
	return err == nil && now.Status != tx.Status
}

// named returns the transaction's record, or a zero one.
func (saved savedTransaction) named() Record {
	if saved.record == nil {
		return Record{}
	}
	return saved.record.record()
}

// hasMovedOnFrom reports whether tx has failed, and no longer decides its record's outcome.
func (saved savedTransaction) hasMovedOnFrom(tx *finrock.Transaction) bool {
	if saved.record == nil {
		return false
	}
	return hasFailed(tx) && saved.record.reference != tx.ID
}

// report returns what Wait says about a final transaction. advice is empty where the outcome's own will do.
func (saved savedTransaction) report(tx *finrock.Transaction) (outcome Outcome, advice string, err error) {
	s := saved.record
	switch {
	case s == nil:
		return saved.reportAlone(tx)
	case s.isCancelled() && s.dispute == "":
		return s.outcome, "", cause.Both(transactionError(tx), ErrCancelled)
	case saved.hasMovedOnFrom(tx):
		return s.outcome, "", cmp.Or(s.mismatchError(), awaitedReissueError(*s, tx))
	case s.outcome == Succeeded, isCurrent(*s, tx):
		return s.outcome, "", s.problem()
	}
	return Status(tx.Status).Outcome(), "", cmp.Or(s.mismatchError(), transactionError(tx))
}

// reportAlone is report for a transaction whose record was not found.
func (saved savedTransaction) reportAlone(tx *finrock.Transaction) (outcome Outcome, advice string, err error) {
	switch {
	case !hasFailed(tx):
		return Status(tx.Status).Outcome(), "", cmp.Or(saved.conflict, transactionError(tx))
	case saved.nameless: // The journal has only a record's current transaction as its reference.
		return Unknown, namelessAdvice, transactionError(tx)
	}
	return Failed, transactionOnlyAdvice, cmp.Or(saved.conflict, transactionError(tx))
}

// awaitedReissueError says that the re-issue of a failed transaction has no transaction of its own yet.
func awaitedReissueError(s state, failed *finrock.Transaction) error {
	text := fmt.Sprintf("the transaction %s is %s, and was re-issued, but the re-issue has no transaction yet", failed.ID, failed.Status)
	if s.needsPerson {
		return cause.Manual(text + ": " + s.note)
	}
	return errors.New(text)
}
