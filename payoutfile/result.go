package payoutfile

import (
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
)

// A State says what is left to do about a row.
type State string

// The states of a row. Only Paid, Closed and Cancelled are final.
const (
	// Paid means paid in full.
	Paid State = "paid"
	// Unsent means that the journal has no payment for it. Paying the file again sends it.
	Unsent State = "not sent"
	// Unsettled means that it is on its way, or may be. Paying the file again settles it.
	Unsettled State = "not confirmed"
	// NeedsPerson means that it is held, Failed, paid short, or in a doubt that paying again cannot settle.
	NeedsPerson State = "needs a person"
	// Closed means that money moved, but not as the row asks, and that a person has dealt with that.
	Closed State = "closed"
	// Cancelled means that it has paid nothing, and never will.
	Cancelled State = "cancelled"
)

// A Result is what became of a row. A zero figure or time is not known, and leaves its cell of a report empty.
type Result struct {
	State   State
	Outcome payonce.Outcome
	// Reference is a signature or a transaction's id.
	Reference                   string
	Delivered, Fee, NetworkCost decimal.Decimal
	PaidAt                      time.Time
	// Note says what went wrong, and what to do about it.
	Note string
}

// resultOfEntry returns what the journal says of a row.
func resultOfEntry(e *payonce.Entry) Result {
	r := Result{
		Outcome: e.Outcome, Reference: e.Reference, PaidAt: e.PaidAt,
		Delivered: e.Delivered, Fee: e.Fee, NetworkCost: e.NetworkCost.Add(e.NetworkFee),
	}
	switch {
	case e.Cancelled:
		r.State, r.Note = Cancelled, cancelledNote
	case e.Outcome == payonce.NotExecuted: // It is tried again, so what stopped it before does not count.
		r.State = Unsent
		if mayBePaid(e) {
			r.Outcome, r.Note = payonce.Unknown, unsettledNote(payonce.Unknown)
		}
	case e.Closed && e.Outcome == payonce.Succeeded:
		r.State, r.Note = Closed, closedNote(e)
	case e.NeedsPerson, e.Closed:
		r.State, r.Note = NeedsPerson, personNote(e.Outcome, e.Note, e.Record)
	case e.Outcome == payonce.Succeeded:
		r.State = Paid
	default:
		r.State, r.Note = Unsettled, unsettledNote(e.Outcome)
	}
	return r
}

// resultOfError returns what a client's error says of a row.
func resultOfError(e *payonce.Error, record payonce.Record) Result {
	r := Result{Outcome: e.Outcome}
	isOpen := e.Outcome == payonce.Unknown || e.Outcome == payonce.Pending
	switch {
	case errors.Is(e, payonce.ErrCancelled) && !errors.Is(e, payonce.ErrDisputed):
		r.State, r.Note = Cancelled, cancelledNote
	case e.Outcome == payonce.NotExecuted, errors.Is(e, payonce.ErrNotSent):
		r.State, r.Note = Unsent, unsentNote(e)
	case isOpen && e.Retryable:
		r.State, r.Note = Unsettled, fmt.Sprintf("%s (%s)", unsettledNote(e.Outcome), causeOf(e))
	default:
		r.State, r.Note = NeedsPerson, personNote(e.Outcome, causeOf(e), record)
	}
	return r
}

const (
	cancelledNote = "It was cancelled, and is never sent."
	runAgain      = "Run the same command again"
)

func unsettledNote(outcome payonce.Outcome) string {
	if outcome == payonce.Pending {
		return "It was accepted, and is not final yet. Do not pay it another way. " + runAgain + " to confirm it."
	}
	return "It may have been paid. Do not pay it another way. " + runAgain + ": that finds out, and pays only what is owed."
}

func closedNote(e *payonce.Entry) string {
	if e.Delivered.IsZero() {
		return "The provider does not show it as paid in the way that the row asks, and a person has closed it. It is not sent again."
	}
	return fmt.Sprintf("It delivered %s of %s, and a person has closed it. It is not sent again.", amount.FormatCents(e.Delivered), paymentOf(e).money())
}

func foundAgainNote(paidAt time.Time) string {
	return fmt.Sprintf("It was paid on %s, and not by this run: this batch's name was used then. If this is a new payout, it is still owed: pay it under a new name.",
		paidAt.UTC().Format("2 Jan 2006"))
}

func personNote(outcome payonce.Outcome, why string, record payonce.Record) string {
	return doubtNote(outcome, why) + " For the next step, run " + command("show", record)
}

// doubtNote says why a row needs a person.
func doubtNote(outcome payonce.Outcome, why string) string {
	for _, kind := range []error{payonce.ErrBlocked, payonce.ErrConflict} {
		why = strings.TrimPrefix(why, kind.Error()+": ")
	}
	state := "It may have been paid, or may yet be"
	switch outcome {
	case payonce.Succeeded:
		state = "Money moved, but not as the row asks"
	case payonce.Failed:
		state = "It failed, but may yet be paid unless it is cancelled"
	}
	return fmt.Sprintf("%s: %s. Do not pay it another way.", state, why)
}

func unsentNote(e *payonce.Error) string {
	switch {
	case e.RetryAfter > longWait:
		return fmt.Sprintf("Not sent: %s. %s after %s.", causeOf(e), runAgain, formatTime(time.Now().Add(e.RetryAfter+time.Minute)))
	case errors.Is(e, payonce.ErrOverLimit) && e.Retryable:
		return fmt.Sprintf("Not sent: %s. %s once there is room.", causeOf(e), runAgain)
	case e.Retryable:
		return fmt.Sprintf("Not sent: %s. %s.", causeOf(e), runAgain)
	}
	return fmt.Sprintf("Not sent: %s. Fix that, and then run the same command again.", causeOf(e))
}

// longWait is more than a rate limit asks for. It takes a limit on spending.
const longWait = 5 * time.Minute

// isToldToWait reports whether the provider takes no more payments for a long time.
func isToldToWait(e *payonce.Error) bool {
	return e.RetryAfter > longWait && !errors.Is(e, payonce.ErrOverLimit)
}

// fileWords replace the names that a request's fields have in Go.
var fileWords = strings.NewReplacer(
	"invalid To ", "the recipient ", "invalid Destination ", "the recipient ", "invalid Amount ", "the amount ", "invalid Mint ", "the asset ")

// causeOf returns an error's cause on one line, without its record and its advice to a programmer.
func causeOf(e *payonce.Error) string {
	switch {
	case errors.Is(e, context.Canceled):
		return "the run was stopped"
	case isToldToWait(e) && e.Attempts == 0:
		return "the provider takes no more payments for now, as at its daily limit"
	}
	return oneLine(fileWords.Replace(strings.TrimSuffix(fmt.Sprint(e.Err), ".")))
}

var plainID = regexp.MustCompile(`^[\w./:-]+$`)

// command returns a command line about a record. No batch's name has an apostrophe.
func command(words string, record payonce.Record) string {
	id := oneLine(record.SequenceID())
	if !plainID.MatchString(id) {
		id = "'" + id + "'"
	}
	return "payonce " + words + " " + id
}

func formatTime(t time.Time) string { return t.UTC().Format("2 Jan 2006 at 15:04 UTC") }
