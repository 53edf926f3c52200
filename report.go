package payonce

import (
	"cmp"
	"context"
	"errors"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// rereadTimeout limits the last read of the journal, which outlives the caller's context.
const rereadTimeout = 2 * time.Second

// report returns the record's state and the caller's error, given the error that ended the call.
func (p *payment) report(ctx context.Context, err error) (*state, *Error) {
	record := p.record
	if err != nil && (record == nil || !record.released) {
		record, err = p.reread(ctx, err)
	}
	s := &record.state
	if err = cmp.Or(err, s.mismatchError()); err == nil && s.outcome == Failed {
		err = transactionError(s.transaction)
	}

	var e *Error
	if err != nil {
		if s.outcome == NotExecuted && p.mayBeForgotten(s, err) {
			s.outcome = Unknown
		}
		if s.outcome == Failed && len(s.replaced) > 0 && record.claimed && cause.IsJournal(err) {
			s.outcome = Unknown // The journal failed before the earlier transactions were read.
		}
		e = p.call.newError(p.id, s.outcome, err)
		if len(e.Keys) == 0 && s.key != "" {
			e.Keys = []string{s.key}
		}
		if s.isHeld() && errors.Is(err, ErrBlocked) {
			e.advice = heldAdvice
		}
		if s.outcome == Failed && p.journal == nil {
			e.advice = transactionOnlyAdvice
		}
	}
	if operation := s.payload.operation; operation != "" && operation != p.order.payload.operation {
		s = &state{outcome: s.outcome} // The stored result is not of the caller's type.
	}
	return s, e
}

// reread asks the journal about a record that this call did not manage to save.
// Another worker may have paid it in the meantime.
func (p *payment) reread(ctx context.Context, callErr error) (*leasedRecord, error) {
	own := cmp.Or(p.record, &leasedRecord{})
	detached, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	stored, err := p.loadOrNew(detached, p.id)
	if err != nil {
		own.outcome = Unknown
		if !cause.IsJournal(callErr) {
			callErr = cause.After(err, callErr)
		}
		return own, callErr
	}
	stored.outcome = stored.loaded.Outcome

	switch {
	case p.record == nil && cause.IsJournal(callErr) && ctx.Err() == nil && stored.mayBeRevived():
		// The journal failed before Finrock was asked, so its answer may be stale.
		stored.outcome = Unknown
	case (stored.outcome == Failed || stored.outcome == NotExecuted) && own.changed && own.outcome != Failed && own.reference != "":
		// The transaction was seen running again just now, and only the save was lost.
		own.outcome = Pending
		return own, callErr
	case stored.outcome.final() && own.changed && own.dispute != "":
		return own, cause.After(callErr, own.mismatchError())
	case stored.outcome.final():
		stored.replayed = true
		if p.order.replaces == "" && !errors.Is(callErr, ErrInvalid) && !errors.Is(callErr, ErrConflict) {
			callErr = p.admit(ctx, stored) // If it is this call's payment, there is no error left.
		}
	case own.claimed && own.outcome != NotExecuted:
		// What this call sent is not known to be over, whatever the journal says.
		if own.outcome != Pending {
			own.outcome = Unknown
		}
		return own, callErr
	}
	return stored, callErr
}
