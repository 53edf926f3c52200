package payonce

import (
	"errors"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// This file decides whether a record may be sent. It does no I/O and reads no clock.

var (
	errAccepted = cause.Manual("the provider has accepted the record, so it is not sent again")
	errNoProof  = errors.New("an earlier send may have paid, and nothing has proved that it did not")
)

// sendError returns nil if a record may be sent now, and otherwise the reason why not.
// Every send passes through it, and it refuses unless one of two rules allows:
// nothing was paid, or the API is sure to run the key only once.
func sendError(s *state, t terms, now time.Time) error {
	switch {
	case s.cancelled:
		return ErrCancelled
	case s.outcome == NotExecuted:
		return nil
	case s.outcome != Unknown:
		return errAccepted
	case s.dispute != "":
		return s.mismatchError()
	case t.retry.needsProof, t.held:
		return errNoProof
	case s.keyUse.Barred:
		return cause.Manualf("the API has already accepted the key %s, though the record was not in doubt: something else has used it", text.Quote(s.key))
	case !t.retry.repeatable, t.keyLife == 0: // This does not depend on the clock, which may be behind the sender's.
		return cause.Manual("the request may have run, and is not sent again, as the API takes no key")
	case t.keyLife == wait.Forever, now.Before(keyExpiry(s, t)):
		return nil
	}
	return cause.Manualf("the key %s has been in doubt for %.4g hours or more, and is not sent again, as the API may have forgotten it",
		text.Quote(s.key), keyExpiry(s, t).Sub(s.firstSent).Hours())
}

// keyExpiry returns the time from which a key in doubt is not sent again. That is a little before the API may forget it.
func keyExpiry(s *state, t terms) time.Time {
	if s.keyUse.Barred {
		return s.firstSent
	}
	return s.firstSent.Add(t.keyLife / 24 * 23)
}

// stuckError returns an error if the record is in doubt, and only a person can settle it.
func (s *state) stuckError(now time.Time) error {
	if s.outcome != Unknown {
		return nil
	}
	if err := sendError(s, s.terms(), now); !cause.Retryable(err) {
		return err
	}
	return nil
}
