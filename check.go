package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/wait"
)

// This file settles records from evidence, and never sends.

// checkEvidence applies all that the provider can find out about a record. If that leaves
// the record in doubt, it returns nil only if sending the record again can settle it.
func (c *client) checkEvidence(ctx context.Context, record *leasedRecord) error {
	err := followFindings(ctx, record, func(s state) (finding, error) { return c.provider.check(ctx, s) })
	if err != nil {
		return err
	}
	if record.outcome != Unknown || record.isBlank() {
		return nil
	}
	return sendError(&record.state, record.terms(), time.Now())
}

// settleFor checks a record that has no worker and is in another's way. It never sends it.
func (c *client) settleFor(ctx context.Context, other *leasedRecord) error {
	return other.workOn(ctx, func(*leasedRecord) error {
		if other.outcome.settled() { // Its worker died before it sent.
			return nil
		}
		return c.checkEvidence(ctx, other)
	})
}

// followFindings applies each finding that next returns, and journals it before
// asking for more. The last finding is saved when the record is released.
func followFindings(ctx context.Context, record *leasedRecord, next func(state) (finding, error)) error {
	// A proof takes minutes, so the record is claimed before it starts.
	for save := record.terms().retry.needsProof; ; save = true {
		if save {
			if err := saveProgress(ctx, record); err != nil {
				return err
			}
		}
		found, err := next(record.state)
		if record.apply(found); err != nil || !found.more {
			return err
		}
	}
}

// saveProgress saves a record in the middle of its check. If another record has its reference,
// that is dropped. The check can go on only for a record with a lane, whose payment can be found without one.
func saveProgress(ctx context.Context, record *leasedRecord) error {
	err := record.save(ctx)
	lostReference := errors.Is(err, errReferenceTaken) && !cause.IsJournal(err)
	if lostReference && record.terms().lane != "" {
		return nil
	}
	return err
}

// checkRecord checks a record for a caller that will send nothing, so its requests are polls.
func (c *client) checkRecord(ctx context.Context, record Record) (*Entry, error) {
	return c.checkOrResolve(httpx.WithPriority(ctx, httpx.Poll), record, nil)
}

// checkOrResolve checks a record's evidence and then, if there is one, applies a manual resolution.
func (c *client) checkOrResolve(ctx context.Context, record Record, resolution *Resolution) (*Entry, error) {
	err := cmp.Or(requireJournal(c.journal), record.validate())
	if err == nil && resolution != nil {
		err = resolution.clean()
	}
	if err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	ctx, cancel := c.limitTime(ctx)
	defer cancel()
	return c.review(ctx, record,
		func(ctx context.Context, r *leasedRecord) error { return c.admitToCheck(ctx, r, resolution != nil) },
		func(ctx context.Context, r *leasedRecord) (note, err error) {
			return c.checkAndResolve(ctx, r, resolution)
		})
}

// review is withNote for a call that returns the record's entry. As for a payment, the
// entry is NotExecuted only if the call has looked for a payment that the journal has forgotten.
func (c *client) review(ctx context.Context, record Record, admit admission, work task) (*Entry, error) {
	id := record.SequenceID()
	searched := false
	err := c.withNote(ctx, id, admit, func(ctx context.Context, r *leasedRecord) (note, err error) {
		note, err = work(ctx, r)
		searched = r.searched
		return note, err
	})
	entry, s, err := c.entryAfter(ctx, id, err)
	if entry != nil && entry.Outcome == NotExecuted && s.needsSearch() && !searched {
		entry.Outcome = Unknown
		entry.Advice = notSentAdvice(cause.Retryable(err))
		err = cause.Marked(cmp.Or(err, errNoSearch), ErrNotSent)
	}
	return entry, err
}

// An admission refuses a record that a call must not work on.
type admission func(context.Context, *leasedRecord) error

// A task is the work of a call that sends nothing. The entry keeps its note, which says what
// is wrong with the record. The caller gets its error, which says why the call failed.
type task func(context.Context, *leasedRecord) (note, err error)

// withNote is [store.withRecord] for a task.
func (s store) withNote(ctx context.Context, id string, admit admission, work task) error {
	var note, callErr error
	err := s.withRecord(ctx, id, func(r *leasedRecord) error { return admit(ctx, r) }, func(r *leasedRecord) error {
		if note, callErr = work(ctx, r); errors.Is(callErr, errRaced) {
			return callErr
		}
		return note
	})
	if err == note { //nolint:errorlint // The record was released with nothing added to the note.
		return callErr
	}
	return err
}

// entryAfter reads a record once a call on it has ended with callErr, even if ctx has ended too.
func (j reader) entryAfter(ctx context.Context, id string, callErr error) (entry *Entry, s *state, err error) {
	ctx, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	record, err := store{reader: j}.load(ctx, ByID, id)
	if err == nil {
		entry, s = record.entry(record.loaded), &record.state
	}
	if err = cmp.Or(callErr, err); err != nil {
		return entry, s, fmt.Errorf("payonce: %s: %w", id, err)
	}
	return entry, s, nil
}

// checkAndResolve checks a record, and applies the resolution if there is one. It is a [task].
func (c *client) checkAndResolve(ctx context.Context, record *leasedRecord, resolution *Resolution) (note, err error) {
	if record.needsCheck() || record.terms().mayChange {
		note = c.checkEvidence(ctx, record)
	}
	if note == nil {
		note = c.searchIfUnpaid(ctx, record)
	}
	if note != nil && !isLeftToPerson(note, resolution != nil) {
		return note, cause.After(note, record.disputeError())
	}

	// From here the note can only say that a person is needed. The entry shows that, and it does not fail this call.
	if resolution == nil {
		err = record.disputeError()
	} else if err = c.resolve(ctx, record, *resolution); err == nil {
		note = c.searchIfUnpaid(ctx, record) // The person may have been shown only some of the look-alikes.
	}
	switch {
	case record.outcome.settled():
		return nil, err
	case errors.Is(err, cause.ErrPossiblePayment): // This finding is newer.
		return err, err
	}
	return note, err
}

// needsSearch reports whether only the journal says that the record is unpaid, though the provider could tell.
func (s *state) needsSearch() bool {
	return s.outcome == NotExecuted && !s.cancelled && s.terms().searchable
}

// searchIfUnpaid looks for a payment of an unpaid record that the journal has forgotten, and holds the record if there may be one.
func (c *client) searchIfUnpaid(ctx context.Context, record *leasedRecord) error {
	if !record.needsSearch() {
		return nil
	}
	found, err := c.provider.search(ctx, record.state)
	record.searched = found.searched && !c.provider.remembersLaterSend(record.state)
	if record.apply(found); record.isHeld() {
		return c.checkEvidence(ctx, record)
	}
	if !record.searched {
		return cause.Marked(cmp.Or(err, errSendForgotten), ErrNotSent)
	}
	return nil
}

// isLeftToPerson reports whether a check ended because only a person can get further.
func isLeftToPerson(checkErr error, resolving bool) bool {
	switch {
	case cause.IsJournal(checkErr), errors.Is(checkErr, ErrNotSent):
		return false
	case resolving && errors.Is(checkErr, errEvidenceUnread):
		return true
	}
	return cause.IsManual(checkErr)
}

// admitToCheck refuses a record that this client cannot check, or cannot resolve now.
func (c *client) admitToCheck(ctx context.Context, record *leasedRecord, resolving bool) error {
	if record.isBlank() {
		return ErrNotFound
	}
	if err := c.account.exactConflictWith(record.account); err != nil {
		return err
	}
	if resolving && record.isBusy() {
		return fmt.Errorf("%w: a worker holds the record", ErrBlocked)
	}
	payer, err := c.provider.identify(ctx, record.state)
	return cmp.Or(err, payer.exactConflictWith(record.account))
}
