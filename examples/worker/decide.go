package main

import (
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce"
)

// A state is a payout's, and says what becomes of its job.
type state string

const (
	paid        state = "paid"         // the job is done
	queued      state = "queued"       // the job snoozes
	needsPerson state = "needs_person" // the job stops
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

// decide maps the result of a run to a verdict, given how often the job has snoozed.
func (p snoozePolicy) decide(err error, snoozes int) verdict {
	e, ok := errors.AsType[*payonce.Error](err)
	switch {
	case err == nil:
		return verdict{state: paid, outcome: payonce.Succeeded}
	case !ok: // it says nothing about the money
		return verdict{state: needsPerson, outcome: payonce.Unknown, note: err.Error()}
	case e.Outcome == payonce.Succeeded, // something other than this payout was paid
		e.Outcome == payonce.Failed, // only a re-issue pays it, and that is a person's choice
		!e.Retryable:
		return verdict{state: needsPerson, outcome: e.Outcome, note: err.Error()}
	case snoozes >= p.limit:
		return verdict{state: needsPerson, outcome: e.Outcome, note: fmt.Sprintf("gave up after %d runs: %v", snoozes+1, err)}
	}
	wait := min(p.first<<min(snoozes, 16), p.longest)
	return verdict{state: queued, outcome: e.Outcome, note: err.Error(), snooze: max(wait, e.RetryAfter)}
}
