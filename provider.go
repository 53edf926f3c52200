package payonce

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/shopspring/decimal"
)

// A provider is one way of paying. It is given a copy of a record's state, and returns findings.
// It cannot change or save a record: it has only a [reader] of the journal.
//
// What the engine must know about a provider without asking it is in its [terms].
type provider interface {
	// identify returns the account that this client pays from, for comparison with the record's.
	identify(ctx context.Context, s state) (account, error)

	// check looks for evidence of what became of the record. It never sends money, and to
	// find nothing allows nothing: [sendError] alone decides whether the record is sent again.
	check(ctx context.Context, s state) (finding, error)

	// search looks for a payment that the journal has forgotten, for a searchable record that does
	// not have its lane. Its finding holds the record, or says that it has searched.
	search(ctx context.Context, s state) (finding, error)

	// remembersLaterSend reports whether this client has sent the record since the last send in s.
	remembersLaterSend(s state) bool

	// confirmUnpaid does all that the provider can, short of a search, to make sure that an
	// unpaid record will stay so. It returns nil only if it has, or with a finding that says otherwise.
	confirmUnpaid(ctx context.Context, s state) (finding, error)

	// prepare runs the checks that precede a send, and returns the request.
	prepare(ctx context.Context, s state, o order) (request, finding, error)

	// readReply corrects an attempt's facts from what its reply holds, and returns
	// what the reply says about the record. It does no I/O.
	readReply(s state, a *attempt) finding

	// verifyResolution returns the finding that applies a manual resolution, or an
	// error if the evidence is against it. Until then it may return findings as check does.
	verifyResolution(ctx context.Context, s state, r Resolution) (finding, error)
}

// terms are what a provider declares about one of its records. They follow from the record's
// state alone, since any client may meet any record. The zero value never sends a record again
// that may have been paid.
type terms struct {
	retry retryRules
	// keyLife is how long the API remembers the record's key, or [wait.Forever].
	keyLife time.Duration
	// lane, if set, is shared by records that must not be unsettled at the same time.
	lane string
	// locked, if set, says why the record keeps its account and payload even while it is NotExecuted.
	locked string
	// searchable says that the provider can look for a payment that the journal has forgotten.
	// The record is then reported as NotExecuted only by a call that has looked.
	searchable bool
	// held says that the provider has a payment which may be the record's, so that it must not be sent.
	held bool
	// mayChange says that the provider can still overturn a settled outcome.
	mayChange bool
	// subject is another record's reference on which this one acts.
	subject string
	// mayShare says that one payment can have paid several records, so the provider judges a reference that another has.
	mayShare bool
	// problem, if set, says why the provider will not complete the payment.
	problem error
}

// A spend is what a record takes from its wallet, as far as the record's provider declares it.
type spend struct {
	to, asset string // each in one spelling
	amount    decimal.Decimal
	at        time.Time // when the money was sent, or paid if that was before the record knew
	// position says where the provider's balances begin to show the payment. It is zero if that is not known.
	position uint64
}

// A provider's error matches one of these if it changes what the engine does next.
var (
	// errStatusUnread comes from a check of an accepted record. The journal's answer is then good enough for a payment.
	errStatusUnread = errors.New("the transaction could not be read")
	// errEvidenceUnread does not stop a manual resolution, as the provider may never show the evidence.
	errEvidenceUnread = errors.New("the evidence could not be read")
)

// A finding is what a provider has learned about a record. The zero value changes nothing.
type finding struct {
	verdict *verdict
	part    part    // the provider's own part of the state, from now on
	dispute *string // how the provider contradicts the record; empty if it no longer does

	key       string // the key under which a forgotten payment was made
	keySpent  bool   // the record's key must not be sent again
	keyBarred bool   // something else has used the record's key

	// searched says that the provider has looked for a forgotten payment, and that there is none.
	searched bool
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

// conclude returns the finding that a record has an outcome, for the reason given.
func conclude(outcome Outcome, r result, why string) finding {
	return finding{verdict: &verdict{outcome: outcome, result: r, event: Event{Why: why}}}
}

func (f finding) changesOutcomeOf(s state) bool {
	return f.verdict != nil && f.verdict.outcome != s.outcome
}

func (f finding) disputes() bool { return f.dispute != nil && *f.dispute != "" }

// withoutSearch has the methods of a provider that cannot look for a forgotten payment.
type withoutSearch struct{}

func (withoutSearch) search(context.Context, state) (finding, error) { return finding{}, nil }

func (withoutSearch) remembersLaterSend(state) bool { return false }

// withoutEvidence has the methods of a provider whose replies are all that can be known.
type withoutEvidence struct{ withoutSearch }

// check has no evidence to ask for. Only sending the key again can tell what happened.
func (withoutEvidence) check(context.Context, state) (finding, error) { return finding{}, nil }

// confirmUnpaid has only the journal's word, which is that no send is in doubt.
func (withoutEvidence) confirmUnpaid(_ context.Context, s state) (finding, error) {
	return finding{}, falseRefusalError(s)
}

// lateArrival is how long after its attempt has ended a request may still reach an API.
const lateArrival = 30 * time.Second

// verifyResolution accepts "unpaid" only once no call can send the key again, and no send can still arrive.
func (withoutEvidence) verifyResolution(_ context.Context, s state, r Resolution) (finding, error) {
	if r.Outcome == Succeeded {
		return r.acceptUnverified(result{reference: r.Reference}), nil
	}
	terms := s.terms()
	safe := keyExpiry(&s, terms)
	if arrived := s.lastSent.Add(lateArrival); arrived.After(safe) {
		safe = arrived
	}
	now := time.Now()
	if !now.Before(safe) {
		return r.accept(result{}), nil
	}
	err := fmt.Errorf("%w: the payment may yet be made until %s", ErrBlocked, safe.Format(time.RFC3339))
	if sendError(&s, terms, now) == nil {
		err = fmt.Errorf("%w; before then, calling again with the same record can settle it", err)
	}
	return finding{}, err
}
