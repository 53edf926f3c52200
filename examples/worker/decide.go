package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

// A state is a payout's, and says what becomes of its jobs.
type state string

const (
	queued      state = "queued"       // the job snoozes
	needsPerson state = "needs_person" // the job stops, and a person may retry or cancel the payout
	paid        state = "paid"         // the job is done
	refunded    state = "refunded"     // the job is done
	disputed    state = "disputed"     // the provider has changed its answer, and no job touches the payout again
)

// A verdict is what one run makes of a payout.
type verdict struct {
	state   state
	outcome payonce.Outcome
	note    string
	snooze  time.Duration // if the state is queued
}

// A snoozePolicy bounds a job. River does not count a snooze as an attempt, so nothing else would.
type snoozePolicy struct {
	first, longest time.Duration // the wait doubles from one to the other
	limit          int
}

// decide maps the result of a payment to a verdict, given how often the job has snoozed.
func (p snoozePolicy) decide(err error, snoozes int) verdict {
	e, ok := errors.AsType[*payonce.Error](err)
	switch {
	case err == nil:
		return verdict{state: paid, outcome: payonce.Succeeded}
	case !ok: // it says nothing about the money
		return verdict{state: needsPerson, outcome: payonce.Unknown, note: err.Error()}
	case errors.Is(err, payonce.ErrDisputed):
		return verdict{state: disputed, outcome: e.Outcome, note: err.Error()}
	case errors.Is(err, payonce.ErrCancelled):
		return verdict{state: refunded, outcome: e.Outcome, note: err.Error()}
	case e.Outcome == payonce.Succeeded, // something other than this payout was paid
		e.Outcome == payonce.Failed, // only a re-issue pays it, and that is a person's choice
		!e.Retryable:
		return verdict{state: needsPerson, outcome: e.Outcome, note: err.Error()}
	}
	return p.tryAgain(e, err.Error(), snoozes)
}

// decideUncancelled maps an error from Cancel to a verdict, which is never a refund.
func (p snoozePolicy) decideUncancelled(err error, snoozes int) verdict {
	e, ok := errors.AsType[*payonce.Error](err)
	switch {
	case !ok:
		return verdict{state: needsPerson, outcome: payonce.Unknown, note: err.Error()}
	case errors.Is(err, payonce.ErrDisputed):
		return verdict{state: disputed, outcome: e.Outcome, note: err.Error()}
	case e.Outcome == payonce.Succeeded: // the request came too late
		return verdict{state: paid, outcome: e.Outcome, note: err.Error()}
	}
	// Even an error that is not Retryable can pass. On Finrock only a send settles a record
	// in doubt, and the payout's job makes that send, or else hands the payout to a person.
	return p.tryAgain(e, err.Error(), snoozes)
}

// tryAgain snoozes a job, unless it has reached the limit.
func (p snoozePolicy) tryAgain(e *payonce.Error, note string, snoozes int) verdict {
	if snoozes >= p.limit {
		return verdict{state: needsPerson, outcome: e.Outcome, note: fmt.Sprintf("gave up after %d runs: %s", snoozes+1, note)}
	}
	wait := min(p.first<<min(snoozes, 16), p.longest)
	return verdict{state: queued, outcome: e.Outcome, note: note, snooze: max(wait, e.RetryAfter)}
}
