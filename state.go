package payonce

import (
	"cmp"
	"encoding/json"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/finrock"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// A state is all that a call knows about a record. The methods that change it
// are all in this file; stored.go converts it to and from what the journal keeps.
type state struct {
	id      string // the sequence id
	kind    string
	account account
	payload payload

	// outcome is what the evidence shows. The Row's outcome differs in one case: it
	// stays Unknown, and not NotExecuted, while a worker that holds the record may still send.
	outcome Outcome
	result

	key       string // of the last send
	keyUse    keyUse
	firstSent time.Time // the send that began the present doubt
	lastSent  time.Time // nothing left the client after this

	keyLife time.Duration // with a Transport, how long the API remembers the key; zero if it takes none
	sender  sender        // with a Transport, of the send that began the present doubt

	// These are for SolanaRPC.
	progress  chaincheck.Progress
	hold      hold
	dismissed []string // the beginnings of signatures that a person has said are not this record's

	// These are for Finrock.
	replaced  []string // the failed transactions that were re-issued
	abandoned []string // the re-issues that it left for an earlier transaction, which Finrock revived
	outdated  int      // how many of those were sent before the payload was last corrected
	tied      bool     // resolved as unpaid, though its sequence id may have reached Finrock
	dispute   string   // how Finrock contradicted the record

	note        string // why the last call ended as it did
	needsPerson bool
	closed      bool // a person has dealt with the record's problem
	history     []Event

	changed bool // a finding was applied since it was loaded
}

// A result is what a provider accepted for a record.
type result struct {
	reference   string
	explorerURL string
	delivered   string // by a transfer
	fee         string // Knot's, in the asset sent
	networkCost string // in SOL
	short       bool
	mismatch    string // how it differs from the payload

	figures     json.RawMessage      // the reply to a trade or a liquidity call
	transaction *finrock.Transaction // on Finrock
	response    *storedResponse      // with a Transport, if it could be kept

	replayed bool // the provider's cache or the journal gave it, in this call
}

// A finding is what a provider has learned about a record. The zero value changes nothing.
type finding struct {
	verdict  *verdict
	progress *chaincheck.Progress
	keySpent bool // the record's key must not be sent again

	// These are for SolanaRPC.
	hold      *hold
	dismissed []string // signatures that must not hold the record again
	key       string   // the key under which a forgotten payment was made

	// These are for a Transport.
	keyLife   time.Duration
	sender    *sender
	keyBarred bool // something else has used the record's key

	// These are for Finrock.
	reissued string // this failed transaction is now being replaced
	revived  *line  // another of its transactions is the current one now, with these around it
	dispute  string

	// more asks for the finding to be journalled, and the provider to be called again.
	more bool
}

// A verdict is a record's outcome, with what was accepted for it.
type verdict struct {
	outcome Outcome
	result  result
	// event says how the verdict was reached. There is none for a reply, whose
	// attempt has an event already, or for fresher details of the same outcome.
	event Event
}

func (f finding) changesOutcomeOf(s state) bool {
	return f.verdict != nil && f.verdict.outcome != s.outcome
}

// conclude returns the finding that a record has an outcome, for the reason given.
func conclude(outcome Outcome, r result, why string) finding {
	return finding{verdict: &verdict{outcome: outcome, result: r, event: Event{Why: why}}}
}

// apply is the one place where a finding changes a record.
func (s *state) apply(f finding) {
	if f.progress != nil {
		s.progress = *f.progress
	}
	if f.keySpent {
		s.keyUse.Spent = true
	}
	if f.hold != nil {
		s.hold = *f.hold
	} else if f.verdict != nil && f.verdict.outcome == NotExecuted {
		s.hold = hold{}
	}
	for _, signature := range f.dismissed {
		s.dismissed = append(slices.Clip(s.dismissed), signature[:dismissedPrefix])
	}
	s.key = cmp.Or(f.key, s.key)
	if f.keyLife != 0 {
		s.keyLife = f.keyLife
	}
	if f.sender != nil {
		s.sender = *f.sender
	}
	if f.keyBarred {
		s.keyUse.Barred = true
	}
	if f.reissued != "" {
		s.replaced = append(slices.Clip(s.replaced), f.reissued)
		s.keyUse = keyUse{}
		s.tied = false // The new sequence id has never been sent.
		s.dispute = "" // The check that follows finds it again if it still holds.
	}
	if f.revived != nil {
		s.replaced = f.revived.replaced
		s.abandoned = f.revived.abandoned
		s.dispute = ""
	}
	if f.dispute != "" {
		s.dispute = f.dispute
	}
	if f.verdict == nil {
		return
	}

	s.outcome = f.verdict.outcome
	s.result = f.verdict.result
	if len(s.abandoned) > 0 && s.abandoned[0] == s.reference {
		s.abandoned = s.abandoned[1:]
	}
	event := f.verdict.event
	if event == (Event{}) {
		return
	}
	event.Time = time.Now().UTC()
	event.Outcome = s.outcome
	s.history = append(s.history, event)
	s.changed = true
	if s.closed = event.Closed; !s.closed {
		s.note = ""
	}
	s.needsPerson = false
	s.tied = s.tied || s.account.provider == providerFinrock && event.resolvedAsUnpaid()
}

// startOver gives a record that has not been paid the account and payload of a new call.
func (s *state) startOver(kind string, payer account, p payload) {
	if len(s.replaced) > s.outdated && p.conflictWith(s.payload) != nil {
		s.outdated = len(s.replaced)
	}
	s.kind = kind
	s.account = payer
	s.payload = p
	s.keyLife = 0
	s.progress = chaincheck.Progress{}
}

// beginSend puts the record in doubt, as it must be before anything is sent.
func (s *state) beginSend(a *attempt, retry retryState, now time.Time) {
	if !retry.doubt {
		s.firstSent = now.UTC()
	}
	s.outcome = Unknown
	s.key = a.key
	s.keyUse = retry.key
	s.keyUse.Unanswered = true
	s.lastSent = a.deadline.UTC()
	s.progress = s.progress.ForNewSend()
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
	switch {
	case err == nil || s.outcome.final():
		s.note = ""
		s.needsPerson = false
	case s.needsPerson && s.outcome == Unknown && cause.Retryable(err):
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

// isAccepted reports whether the provider has taken the record on, so that it must not be sent again.
func (s *state) isAccepted() bool { return s.outcome == Pending || s.outcome.final() }

// isHeld reports whether look-alikes on chain keep the record from being sent.
func (s *state) isHeld() bool { return s.outcome == Unknown && len(s.hold.lookAlikes) > 0 }

// needsCheck reports whether evidence may change the outcome.
func (s *state) needsCheck() bool { return !s.outcome.settled() || s.mayBeRevived() }

// mayBeRevived reports whether the record is unpaid, but has a failed transaction.
// Finrock can revive that transaction, even if it was re-issued.
func (s *state) mayBeRevived() bool {
	return s.outcome == Failed || s.outcome == NotExecuted && len(s.replaced) > 0
}

// lastReplaced returns the failed transaction that was re-issued last, or "".
func (s *state) lastReplaced() string {
	if len(s.replaced) == 0 {
		return ""
	}
	return s.replaced[len(s.replaced)-1]
}

// lane returns the lane that the record takes while it is unsettled, or "" if it needs none.
// A wallet has one unsettled transfer to each recipient, so that no search of the
// chain can mistake one record's payment for another's.
func (s *state) lane() string {
	if s.account.mode != modeChain || s.payload.operation != knot.OpTransfer {
		return ""
	}
	return s.account.cluster + " " + s.account.wallet + " " + s.payload.to
}

// keyExpiry returns the time from which a key in doubt is not sent again, because
// the API may have forgotten it. It is zero if the record has no such limit,
// so a new provider whose API forgets keys needs a case here.
func (s *state) keyExpiry() time.Time {
	life := s.keyLife
	switch {
	case s.account.mode == modeTrust:
		life = knot.KeyLife
	case s.account.provider != providerHTTP:
		return time.Time{}
	case s.keyUse.Barred:
		life = 0
	}
	return s.firstSent.Add(life / 24 * 23)
}

// keyExpiredError returns an error if the record is in doubt past its [state.keyExpiry].
func (s *state) keyExpiredError(now time.Time) error {
	expiry := s.keyExpiry()
	switch {
	case s.outcome != Unknown || expiry.IsZero():
		return nil
	// The next two cases do not read the clock, which may be behind the sender's.
	case s.keyUse.Barred:
		return cause.Manualf("the API has already accepted the key %s, though the record was not in doubt: something else has used it", text.Quote(s.key))
	case expiry.Equal(s.firstSent):
		return cause.Manual("the request may have run, and is not sent again, as the API takes no key")
	case now.Before(expiry):
		return nil
	}
	return cause.Manualf("the key %s has been in doubt for %.4g hours or more, and is not sent again, as the API may have forgotten it",
		text.Quote(s.key), expiry.Sub(s.firstSent).Hours())
}

// mismatchError returns an error if what was paid is not what the payload asks for.
func (s *state) mismatchError() error {
	switch {
	case s.dispute != "":
		return fmt.Errorf("%w: %w: %w", ErrConflict, ErrDisputed, cause.Manual(s.dispute))
	case s.mismatch != "":
		return cause.Conflictf("another payment was made than the record asks for, as when its key, %s, was used before: %s", text.Quote(s.key), s.mismatch)
	case s.short:
		return fmt.Errorf("%w: %s of %s was delivered", ErrShortPaid, s.delivered, s.payload.amount)
	}
	return nil
}
