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

// knowledge is all that is known about a record as its call ends.
type knowledge struct {
	err error // what ended the call

	// journal is what the journal has, or nil if it cannot be read.
	journal *state
	// own is what the call learned. It is the same as journal if the call has saved it, and blank if the call read nothing.
	own *state
	// claimed says that the call had the record's lease, and so may have sent it.
	claimed bool

	// unconfirmed says that there may be a payment which the journal does not show.
	unconfirmed bool
	// sent says that the call made an attempt.
	sent bool
	// errIfFinal takes the place of err if the journal has a final outcome. It is nil if that outcome answers this call.
	errIfFinal error
}

// A report is what a caller is told.
type report struct {
	outcome Outcome
	err     error
	details *state // has the reference, the key and the figures
}

// reportOn decides what a caller is told. It does no I/O.
func reportOn(k knowledge) report {
	switch {
	case k.journal == nil: // Another worker may have done anything.
		return told(Unknown, k.own, k.err)
	case k.own != k.journal && k.ownIsNewer():
		return k.reportUnsaved()
	case k.journal.outcome.unpaid() && k.unconfirmed:
		return k.reportUnconfirmed()
	case k.journal.outcome.final():
		return told(k.journal.outcome, k.journal, k.errIfFinal)
	}
	return told(k.journal.outcome, k.journal, k.err)
}

// ownIsNewer reports whether the call knows something that it could not save, and that the journal's answer would hide.
func (k knowledge) ownIsNewer() bool {
	switch {
	case k.sawRevival():
		return true
	case k.journal.outcome.final():
		return k.own.changed && k.own.dispute != ""
	}
	// What this call sent is not known to be over, whatever the journal says.
	return k.claimed && k.own.outcome != NotExecuted
}

// reportUnconfirmed reports a record that the journal has as unpaid, though it may have forgotten a payment.
func (k knowledge) reportUnconfirmed() report {
	if k.sent {
		return told(Unknown, k.journal, k.err)
	}
	return told(Unknown, k.journal, cause.Marked(k.err, ErrNotSent))
}

// sawRevival reports whether the call saw a payment under way for a record that the journal has as unpaid.
func (k knowledge) sawRevival() bool {
	if !k.own.changed || !k.journal.outcome.unpaid() {
		return false
	}
	return k.own.reference != "" && k.own.outcome != Failed
}

// reportUnsaved reports what only the call knows. No outcome is settled until the journal has it, so that a job comes back.
func (k knowledge) reportUnsaved() report {
	switch {
	case k.sawRevival():
		return told(Pending, k.own, k.err)
	case k.journal.outcome.final(): // It is disputed, which changes no outcome.
		return told(k.own.outcome, k.own, cause.After(k.err, k.own.mismatchError()))
	case k.own.outcome == Pending:
		return told(Pending, k.own, k.err)
	}
	return told(Unknown, k.own, k.err)
}

var errNoVerdict = errors.New("the provider's reply does not say what became of the record")

// told returns a report. A call that ended well still has an error if something else was paid, or the payment failed.
func told(outcome Outcome, s *state, err error) report {
	err = cmp.Or(err, s.mismatchError())
	if s.isCancelled() && outcome.unpaid() && s.dispute == "" { // Whatever else was wrong with the call no longer matters.
		err = ErrCancelled
	}
	if err == nil && outcome != Succeeded && outcome != Pending {
		err = cmp.Or(s.terms().problem, errNoVerdict)
	}
	return report{outcome: outcome, err: err, details: s}
}

// answer returns the record's state and the caller's error, given the error that ended the call.
func (p *payment) answer(ctx context.Context, callErr error) (*state, *Error) {
	r := reportOn(p.gather(ctx, callErr))
	s := r.details
	var e *Error
	if r.err != nil {
		e = p.call.newError(p.id, r.outcome, r.err)
		if len(e.Keys) == 0 && s.key != "" {
			e.Keys = []string{s.key}
		}
		if s.isHeld() && errors.Is(r.err, ErrBlocked) {
			e.advice = heldAdvice
		}
		if r.outcome == Failed && p.journal == nil {
			e.advice = transactionOnlyAdvice
		}
	}
	if !s.isBlank() && s.payload.operation != p.order.payload.operation {
		s = &state{} // The stored result is not of the caller's type.
	}
	s.outcome = r.outcome
	return s, e
}

// gather collects what is known about the record. If the call did not manage to
// save it, gather asks the journal, since another worker may have paid it meanwhile.
func (p *payment) gather(ctx context.Context, callErr error) knowledge {
	record := p.record
	if record == nil {
		record = &leasedRecord{}
	}
	k := knowledge{err: callErr, errIfFinal: callErr, own: &record.state, journal: &record.state, claimed: record.written}
	if callErr == nil {
		return k
	}
	if !record.released {
		var err error
		if k.journal, err = p.reread(ctx, p.id); err != nil {
			if !cause.IsJournal(callErr) {
				k.err = cause.After(err, callErr)
			}
			return k
		}
		k.errIfFinal = p.errorBesideFinal(ctx, k.journal, callErr)
	}
	k.sent = p.call.attempts() > 0
	k.unconfirmed = p.mayHaveMissedPayment(ctx, k.journal, callErr)
	if !k.unconfirmed && p.lacksSearch(k.journal) {
		searchErr := p.order.searchEarlier()
		k.unconfirmed = searchErr != nil
		if !errors.Is(searchErr, errNoSearch) {
			k.err = cause.Both(k.err, searchErr)
		}
	}
	return k
}

// reread returns a record as the journal has it, even if ctx has ended.
func (s store) reread(ctx context.Context, id string) (*state, error) {
	ctx, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	stored, err := s.loadOrNew(ctx, id)
	if err != nil {
		return nil, err
	}
	stored.outcome = stored.loaded.Outcome
	stored.replayed = stored.outcome.final()
	return &stored.state, nil
}

// errorBesideFinal returns what is left of a call's error if the record is final. Nothing is, if that is this call's payment.
func (p *payment) errorBesideFinal(ctx context.Context, s *state, callErr error) error {
	if !s.outcome.final() {
		return callErr
	}
	isCallersFault := errors.Is(callErr, ErrInvalid) || errors.Is(callErr, ErrConflict)
	if isCallersFault && !cause.IsJournal(callErr) { // A call that lost its lease was refused for what another has since paid.
		return callErr
	}
	if p.order.amendment != nil { // The final outcome is what it meant to change.
		return callErr
	}
	_, err := p.admit(ctx, p.order, *s)
	return err
}

// mayHaveMissedPayment reports whether the call ended before it could rule out a payment that the journal does not show.
func (p *payment) mayHaveMissedPayment(ctx context.Context, s *state, callErr error) bool {
	journalFailed := cause.IsJournal(callErr) && ctx.Err() == nil
	mayBeStale := !p.checked && s.mayBeRevived()
	if journalFailed && mayBeStale {
		return true
	}
	return p.provider.remembersLaterSend(*s)
}

// lacksSearch reports whether the call must search before it says that the record is unpaid, and has not.
func (p *payment) lacksSearch(s *state) bool {
	switch {
	case s.outcome != NotExecuted, s.cancelled:
		return false
	case p.record != nil && p.record.searched:
		return false
	case p.order.invalid != nil: // No release could have sent it.
		return false
	}
	asked := state{account: p.account, payload: p.order.payload}
	return asked.terms().searchable
}

var (
	errNoSearch = errors.New("no search was made")
	// errSendForgotten makes a money call wait, until the payment holds the record or can no longer land.
	errSendForgotten = errors.New("the journal has lost a send that this client has just made, and it may yet land")
)

func (o order) searchEarlier() error {
	if o.searchedEarlier == nil {
		return errNoSearch
	}
	return o.searchedEarlier()
}
