package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce/internal/cause"
)

// CloseRecord notes that a person has dealt with a settled record that needed
// one, such as a Failed record that is no longer owed, or a short payment that
// was paid in full later. It clears [Entry.NeedsPerson], and keeps by and why in the
// history; they are as in a [Resolution]. It reads and writes only the journal.
//
// The outcome stays, and calls for the record answer as before. So closing is
// not [Knot.Cancel]: a NotExecuted record is still paid by the next call, and a Failed
// one by [Finrock.Reissue]. A new problem makes the record need a person again,
// as when Finrock pays a transaction that was closed as Failed.
//
// The error is [ErrNotFound]; [ErrBlocked] if the record is Unknown or Pending,
// or a worker holds it or changes it meanwhile; or [ErrConflict] if it needs no
// person. The entry also comes beside an error if it can be read.
func CloseRecord(ctx context.Context, journal Journal, record Record, by, why string) (*Entry, error) {
	if err := cmp.Or(requireJournal(journal), record.validate(), cleanReason("By", &by), cleanReason("Why", &why)); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	s := store{reader: reader{journal}}
	id := record.SequenceID()
	entry, _, err := s.entryAfter(ctx, id, s.closeRecord(ctx, id, Event{By: by, Why: why, Closed: true}))
	return entry, err
}

func (s store) closeRecord(ctx context.Context, id string, closing Event) error {
	record, err := s.load(ctx, ByID, id)
	if err != nil {
		return err
	}
	switch entry := record.entry(record.loaded); {
	case entry.Held:
		return fmt.Errorf("%w: a worker holds the record", ErrBlocked)
	case !entry.Outcome.settled():
		return fmt.Errorf("%w: the record is %v, and must be settled before it is closed", ErrBlocked, entry.Outcome)
	case entry.Closed:
		return cause.Conflictf("the record is closed already")
	case !entry.NeedsPerson:
		return cause.Conflictf("the record is %v, and needs no person", entry.Outcome)
	}
	record.apply(finding{verdict: &verdict{outcome: record.outcome, result: record.result, event: closing}})
	// There is no second try, because it could close a problem that the person has not seen.
	if err = record.commit(ctx, 0); errors.Is(err, errRaced) {
		return fmt.Errorf("%w: the record changed just now: look at it again", ErrBlocked)
	}
	return err
}
