package payonce

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
)

// An Outcome says whether money moved for a record. It covers every call ever
// made for that record, not only the last.
type Outcome uint8

const (
	// Unknown means that money may have moved. Call again with the same record.
	Unknown Outcome = iota
	// NotExecuted means that no attempt for the record, in this call or an
	// earlier one, moved money or still can. Once an attempt may have run, that
	// needs evidence: a later error does not show it. Fix the cause, then call
	// again with the same record. That call may pay it, so refund only after [Knot.Cancel].
	NotExecuted
	// Pending means accepted, with a reference, and not final. Wait, or call again.
	Pending
	// Succeeded is final: money moved. With any error but [ErrDuplicate], something
	// other than what was asked for was paid, and a person must look.
	Succeeded
	// Failed means that Finrock accepted the transaction, and shows that it has not
	// paid. The record is paid only by a re-issue, or if Finrock revives the transaction.
	Failed
)

var outcomeNames = [...]string{"Unknown", "NotExecuted", "Pending", "Succeeded", "Failed"}

// String returns the name of the constant, such as "NotExecuted".
func (o Outcome) String() string {
	if int(o) >= len(outcomeNames) {
		return fmt.Sprintf("Outcome(%d)", uint8(o))
	}
	return outcomeNames[o]
}

// MarshalText returns the same name as String. Journals store it.
func (o Outcome) MarshalText() ([]byte, error) { return []byte(o.String()), nil }

// UnmarshalText reads an outcome's name, ignoring case, '-', '_' and spaces.
func (o *Outcome) UnmarshalText(text []byte) error {
	name := nameSeparators.Replace(string(text))
	for i, known := range outcomeNames {
		if strings.EqualFold(name, known) {
			*o = Outcome(i)
			return nil
		}
	}
	return fmt.Errorf("%q is not an outcome: want one of %s", text, strings.Join(outcomeNames[:], ", "))
}

var nameSeparators = strings.NewReplacer("-", "", "_", "", " ", "")

// final reports whether the provider has ended the payment. Only a re-issue, or Finrock reviving it, changes Failed.
func (o Outcome) final() bool { return o == Succeeded || o == Failed }

// unpaid reports whether the outcome says that no money has moved.
func (o Outcome) unpaid() bool { return o == NotExecuted || o == Failed }

// settled reports whether no payment for the record is under way or in doubt.
func (o Outcome) settled() bool { return o.final() || o == NotExecuted }

// The outcome of an [Error], for errors.Is. At most one matches, and none if
// the outcome is Succeeded.
var (
	ErrNotExecuted    = cause.ErrNotExecuted
	ErrOutcomeUnknown = cause.ErrOutcomeUnknown
	ErrPending        = cause.ErrPending
	ErrFailed         = cause.ErrFailed
)

// The causes that callers branch on, for errors.Is. A cause does not say
// whether money moved: the outcome does.
var (
	// ErrInvalid means bad input or configuration. This call sent no payment.
	ErrInvalid = cause.ErrInvalid
	// ErrRejected means that the provider refused a request, with a 4xx, or that
	// the wallet's funds do not cover a transfer, so that it was not sent.
	ErrRejected = cause.ErrRejected
	// ErrConflict means that the record is already tied to something else:
	// another payload, provider, wallet or mode, or contrary evidence.
	ErrConflict = cause.ErrConflict
	// ErrDisputed comes with ErrConflict. It means that the provider has contradicted the record, as by
	// showing a Succeeded transaction as failed, or a cancelled record as paid. A person must look.
	ErrDisputed = errors.New("the provider has changed its answer")
	// ErrBlocked means that something else must end first, such as an unsettled
	// transfer to the same recipient, or that a look-alike on chain holds the record.
	// The error's text names it.
	ErrBlocked = cause.ErrBlocked
	// ErrShortPaid means that the recipient got less than the amount. The outcome
	// is Succeeded, and the record is never sent again.
	ErrShortPaid = cause.ErrShortPaid
	// ErrCancelled means that the record was cancelled, so that no call will ever pay it.
	// It is not Retryable, and needs no person. See [Knot.Cancel].
	ErrCancelled = cause.ErrCancelled
	// ErrNotSent comes with Unknown. It means that this call sent nothing, and could not look for an
	// earlier payment that the journal may have forgotten. The record needs no resolution: call
	// again, or if the error is not Retryable, fix its cause first.
	ErrNotSent = errors.New("not sent")
	// ErrOverLimit means that the payment would pass one of the config's Limits, so that it was not sent.
	// It is Retryable, with the time until there is room, unless the amount could never fit.
	ErrOverLimit = cause.ErrOverLimit
	// ErrDuplicate means that the API has already accepted a [Transport]'s write, and that
	// there is no response to give for it. The outcome is Succeeded: treat it as paid.
	ErrDuplicate = errors.New("already accepted")
)

// An Error is the error of every money call. Its text says what happened and
// what to do next, and shows no credential.
type Error struct {
	Outcome Outcome

	// Retryable says that calling again, with nothing changed, can make progress.
	// It is false where a person must act. Calling again is safe either way.
	Retryable bool
	// RetryAfter is how long to wait first, as the provider or its rate allowance asks, or zero.
	RetryAfter time.Duration

	// Keys are the keys or sequence ids that this call sent or looked into, in order.
	Keys []string
	// Attempts counts this call's sends. HTTPStatus is that of the reply behind
	// the error, or zero.
	Attempts, HTTPStatus int
	// Code and Message are the provider's, cut short and made printable.
	Code, Message string
	// Body is the reply behind a [Transport]'s error, or nil. With [ErrDuplicate] it often
	// names the original payment. It is decompressed, and the request's credentials are hidden.
	Body []byte

	// Err is the cause.
	Err error

	subject string // a sequence id, or whatever else the call was about
	advice  string // replaces the outcome's own, for calls that have no record
}

// newError describes err, and takes from it what the provider said.
func newError(subject string, outcome Outcome, err error) *Error {
	e := &Error{
		Outcome:    outcome,
		Retryable:  outcome != Succeeded && cause.Retryable(err),
		RetryAfter: cause.RetryAfter(err),
		Err:        err,
		subject:    subject,
	}
	if refusal, ok := errors.AsType[*cause.Refusal](err); ok {
		e.Code = refusal.Code
		e.Message = refusal.Message
	} else if reply, ok := errors.AsType[*httpx.ReplyError](err); ok {
		e.HTTPStatus = reply.Status
		e.Code = reply.Code
		e.Message = reply.Message
	}
	switch {
	case errors.Is(err, ErrDisputed):
		e.advice = disputeAdvice
	case errors.Is(err, ErrCancelled):
		e.advice = cancelledAdvice
	case errors.Is(err, ErrNotSent):
		e.advice = notSentAdvice(e.Retryable)
	}
	if errors.Is(err, cause.ErrHasOutcome) {
		e.Err = cause.Opaque(err.Error(), err) // Another call's outcome must not show through.
	}
	return e
}

// newReadError returns the error of a call that only reads.
func newReadError(subject string, err error) *Error {
	e := newError(subject, Unknown, err)
	e.advice = readAdvice
	return e
}

// markDuplicate makes e say that its write has already been accepted.
func (e *Error) markDuplicate() {
	e.Outcome = Succeeded
	e.Retryable = false
	e.RetryAfter = 0
	e.advice = duplicateAdvice
	if e.Err == nil {
		e.Err = ErrDuplicate
	} else {
		e.Err = fmt.Errorf("%w: %w", ErrDuplicate, e.Err)
	}
}

// errorOrNil keeps a nil *Error from becoming an error that is not nil.
func errorOrNil(e *Error) error {
	if e == nil {
		return nil
	}
	return e
}

// Error implements the error interface.
func (e *Error) Error() string {
	var b strings.Builder
	b.WriteString("payonce: ")
	if e.subject != "" {
		b.WriteString(e.subject + ": ")
	}
	b.WriteString(e.Outcome.String())
	if e.Attempts > 1 {
		fmt.Fprintf(&b, " after %d attempts", e.Attempts)
	}
	if e.Err != nil {
		b.WriteString(": " + strings.TrimSuffix(e.Err.Error(), "."))
	}
	if e.advice != "" {
		b.WriteString(". " + e.advice)
	} else {
		b.WriteString(". " + advice(e.Outcome, e.Retryable))
	}
	if e.RetryAfter > 0 {
		fmt.Fprintf(&b, " Wait %v first.", e.RetryAfter.Round(time.Millisecond))
	}
	return b.String()
}

// Unwrap returns the cause.
func (e *Error) Unwrap() error { return e.Err }

// Is reports whether target is the sentinel of e's outcome.
func (e *Error) Is(target error) bool {
	return target == cause.ErrHasOutcome || slices.Index(outcomeSentinels[:], target) == int(e.Outcome)
}

var outcomeSentinels = [...]error{Unknown: ErrOutcomeUnknown, NotExecuted: ErrNotExecuted, Pending: ErrPending, Failed: ErrFailed}

// advice says what to do about a record whose call ended with an error.
func advice(outcome Outcome, retryable bool) string {
	switch {
	case outcome == Succeeded:
		return "Money moved, but not as this call asked: do not send it again; a person must look."
	case outcome == Failed && retryable:
		return "This call made no re-issue: ask for it again."
	case outcome == Failed:
		return "This transaction has not paid, but Finrock can revive it, and a restored journal can lack its re-issue: if the record is still owed, re-issue it; do not pay it another way."
	case outcome == NotExecuted && retryable:
		return "No money moved: call again with the same record."
	case outcome == NotExecuted:
		return "No money moved: fix the cause, then call again with the same record."
	case outcome == Pending && retryable:
		return "It is accepted and not final: wait, or call again with the same record."
	case outcome == Pending:
		return "It is accepted and not final: a person must look; do not pay it another way."
	case retryable:
		return "Money may have moved: call again with the same record; do not pay it another way."
	}
	return "Money may have moved: a person must look, and then call again with the same record or resolve it (see \"payonce show\"); do not pay it another way."
}

// notSentAdvice says what to do about an [ErrNotSent].
func notSentAdvice(retryable bool) string {
	const known = "This call sent nothing, but could not look for an earlier payment: "
	if retryable {
		return known + "call again with the same record; do not pay it another way."
	}
	return known + "fix the cause, then call again with the same record; do not pay it another way."
}

// These replace the outcome's own advice.
const (
	readAdvice      = "A read that fails says nothing about any payment."
	disputeAdvice   = "A person must look, and ask the provider what was paid; until then, do not refund it or pay it another way."
	heldAdvice      = "It may be paid already: a person must resolve it, as paid by that payment or as unpaid (see \"payonce reconcile\"); do not pay it another way."
	cancelledAdvice = "It is cancelled: no call will pay it, and there is nothing to do."
	duplicateAdvice = "Treat it as paid: do not pay it another way."
	// namelessAdvice is for a Failed transaction that Finrock shows with no sequence id.
	namelessAdvice = "This transaction has not paid, but Finrock does not show its sequence_id, so its record was not found, and a re-issue may have paid: call CreateTransaction for the record."
	// transactionOnlyAdvice is for a Failed transaction whose record no journal has.
	transactionOnlyAdvice = "This transaction has not paid, but a re-issue of it may have, and no journal shows whether one was made: look at Finrock before you refund it or pay it another way."
)
