package payonce

import (
	"cmp"
	"fmt"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// A state is all that a call knows about a record. The methods that change it
// are all in this file; stored.go converts it to and from what the journal keeps.
type state struct {
	id      string // the sequence id
	begun   bool   // some call has given it an account and a payload
	kind    string
	account account
	payload payload

	// outcome is what the evidence shows. The Row's outcome differs in one case: it
	// stays Unknown, and not NotExecuted, while a worker that has the lease may still send.
	outcome Outcome
	result
	dispute string // how the provider has contradicted the record

	key       string // of the last send
	keyUse    keyUse
	firstSent time.Time // the send that began the present doubt
	lastSent  time.Time // nothing left the client after this

	parts

	note        string // why the last call ended as it did
	needsPerson bool
	cancelled   bool // no call may send it again
	closed      bool // a person has dealt with the record's problem
	history     []Event

	changed bool // a finding was applied since it was loaded
	sent    bool // it was sent since it was loaded
}

// A result is what a provider accepted for a record.
type result struct {
	reference   string
	explorerURL string
	delivered   string // to the recipient
	fee         string // the provider's, in the asset sent
	networkCost string
	short       bool
	paidAt      time.Time // zero if the provider has not shown it
	position    uint64    // as in [spend]
	mismatch    string    // how it differs from the payload
	replies

	replayed bool // the provider's cache or the journal gave it, in this call
}

// apply is the one place where a finding changes a record.
func (s *state) apply(f finding) {
	if f.part != nil {
		f.part.storeIn(&s.parts)
	}
	if f.dispute != nil {
		s.dispute = *f.dispute
	}
	s.key = cmp.Or(f.key, s.key)
	s.keyUse.Spent = s.keyUse.Spent || f.keySpent
	s.keyUse.Barred = s.keyUse.Barred || f.keyBarred
	if f.verdict == nil {
		return
	}

	s.outcome = f.verdict.outcome
	s.result = f.verdict.result
	if s.cancelled && !s.outcome.unpaid() { // Evidence of a payment still wins, but the record may have been refunded.
		s.dispute = cmp.Or(s.dispute, "the record was cancelled, and the provider has a payment for it all the same")
	}
	event := f.verdict.event
	if event == (Event{}) {
		return
	}
	event.Time = time.Now().UTC()
	event.Outcome = s.outcome
	s.history = append(s.history, event)
	s.changed = true
	s.needsPerson = false
	s.cancelled = s.cancelled || event.Cancelled
	s.closed = event.Closed
	if !s.closed {
		s.note = ""
	}
}

// startOver gives a record that has not been paid the account and payload of a new call.
func (s *state) startOver(kind string, payer account, p payload) {
	s.parts.startOver(!p.equals(s.payload))
	s.begun = true
	s.kind = kind
	s.account = payer
	s.payload = p
}

// beginSend puts the record in doubt, as it must be before anything is sent.
func (s *state) beginSend(a *attempt, retry retryState, now time.Time) {
	if !retry.doubt {
		s.firstSent = now.UTC()
	}
	s.outcome = Unknown
	s.sent = true
	s.key = a.key
	s.keyUse = retry.key
	s.keyUse.Unanswered = true
	s.lastSent = a.deadline.UTC()
	s.parts.beginSend()
	s.note = ""
	s.needsPerson = false
	s.closed = false
	s.history = append(s.history, Event{Time: now.UTC(), Key: a.key, Ending: EndingUnanswered})
}

// endSend notes how the send ended. reply is what the provider made of its reply.
func (s *state) endSend(a *attempt, retry retryState, reply finding) {
	s.keyUse = retry.key
	s.lastSent = time.Now().UTC()
	if a.ending != EndingAccepted && !retry.doubt {
		s.outcome = NotExecuted
	}
	s.apply(reply)

	event := s.lastEvent()
	event.Ending = a.ending
	event.HTTPStatus = a.Status
	event.Outcome = s.outcome
	if a.failure != nil {
		event.Why = a.failure.Error()
	}
	s.history = foldRepeats(s.history)
}

// noteEnd notes why a call for the record ended, for whoever reads the entry next.
func (s *state) noteEnd(err error) {
	wasStuck := s.needsPerson && s.outcome == Unknown
	switch {
	case err == nil, s.outcome.final():
		s.note = ""
		s.needsPerson = false
	case wasStuck && cause.Retryable(err):
		// An interrupted check does not undo the need for a person.
	default:
		s.note = err.Error()
		s.needsPerson = !cause.Retryable(err)
		s.closed = false
	}
}

// record returns the record as its caller named it.
func (s *state) record() Record {
	if id, ok := strings.CutPrefix(s.id, s.kind+"-"); ok && s.kind != "" {
		return Record{Kind: s.kind, ID: id}
	}
	return Record{ID: s.id}
}

func (s *state) lastEvent() *Event { return &s.history[len(s.history)-1] }

// isBlank reports whether no call has given the record an account and a payload.
func (s *state) isBlank() bool { return !s.begun }

// isAccepted reports whether the provider has taken the record on, so that it must not be sent again.
func (s *state) isAccepted() bool { return s.outcome == Pending || s.outcome.final() }

// isCancelled reports whether the record was cancelled, and no payment has turned up since.
func (s *state) isCancelled() bool { return s.cancelled && s.outcome.unpaid() }

// isHeld reports whether a payment that may be the record's keeps it from being sent.
func (s *state) isHeld() bool { return s.terms().held }

// needsCheck reports whether evidence may change the outcome.
func (s *state) needsCheck() bool { return !s.outcome.settled() || s.mayBeRevived() }

// mayBeRevived reports whether the record is unpaid, but the provider can still pay it with no further send.
func (s *state) mayBeRevived() bool { return s.outcome.unpaid() && s.terms().mayChange }

// disputeError returns an ErrDisputed if the provider has contradicted the record, and otherwise nil.
func (s *state) disputeError() error {
	if s.dispute == "" {
		return nil
	}
	return fmt.Errorf("%w: %w: %w", ErrConflict, ErrDisputed, cause.Manual(s.dispute))
}

// mismatchError returns an error if what was paid is not what the payload asks for.
func (s *state) mismatchError() error {
	switch {
	case s.dispute != "":
		return s.disputeError()
	case s.mismatch != "":
		return cause.Conflictf("another payment was made than the record asks for, as when its key, %s, was used before: %s", text.Quote(s.key), s.mismatch)
	case s.short:
		return fmt.Errorf("%w: %s of %s was delivered", ErrShortPaid, s.delivered, s.payload.value(fieldAmount))
	}
	return nil
}

// problem returns what is wrong with a payment that the provider has accepted, or nil.
func (s *state) problem() error {
	if s.isCancelled() && s.dispute == "" {
		return nil
	}
	return cmp.Or(s.mismatchError(), s.terms().problem)
}
