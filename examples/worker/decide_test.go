package main

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
)

func TestDecide(t *testing.T) {
	passing := func(o payonce.Outcome) error { return &payonce.Error{Outcome: o, Retryable: true} }
	lasting := func(o payonce.Outcome) error { return &payonce.Error{Outcome: o} }
	limited := &payonce.Error{Outcome: payonce.NotExecuted, Retryable: true, RetryAfter: time.Hour}

	for _, tc := range []struct {
		name    string
		err     error
		snoozes int
		state   state
		outcome payonce.Outcome
		snooze  time.Duration
	}{
		{"paid", nil, 0, paid, payonce.Succeeded, 0},
		{"paid on the last run", nil, 100, paid, payonce.Succeeded, 0},

		{"a lost reply", passing(payonce.Unknown), 0, queued, payonce.Unknown, 10 * time.Second},
		{"an outage", passing(payonce.NotExecuted), 1, queued, payonce.NotExecuted, 20 * time.Second},
		{"not final", passing(payonce.Pending), 99, queued, payonce.Pending, 15 * time.Minute},
		{"a 429", limited, 0, queued, payonce.NotExecuted, time.Hour},
		{"wrapped", fmt.Errorf("paying: %w", limited), 0, queued, payonce.NotExecuted, time.Hour},

		{"out of snoozes", passing(payonce.Pending), 100, needsPerson, payonce.Pending, 0},
		{"a refusal", lasting(payonce.NotExecuted), 0, needsPerson, payonce.NotExecuted, 0},
		{"a dead end", lasting(payonce.Unknown), 0, needsPerson, payonce.Unknown, 0},
		{"held for its risk", lasting(payonce.Pending), 0, needsPerson, payonce.Pending, 0},
		{"paid short", lasting(payonce.Succeeded), 0, needsPerson, payonce.Succeeded, 0},
		{"failed", lasting(payonce.Failed), 0, needsPerson, payonce.Failed, 0},
		{"failed, with an outage", passing(payonce.Failed), 0, needsPerson, payonce.Failed, 0},
		{"cancelled", &payonce.Error{Outcome: payonce.NotExecuted, Err: payonce.ErrCancelled}, 0, refunded, payonce.NotExecuted, 0},
		{"cancelled, and revived", &payonce.Error{Outcome: payonce.Pending, Err: errors.Join(payonce.ErrCancelled, payonce.ErrDisputed)}, 0, disputed, payonce.Pending, 0},
		{"not payonce's", errors.New("a bug"), 0, needsPerson, payonce.Unknown, 0},
	} {
		t.Run(tc.name, func(t *testing.T) {
			v := production.snooze.decide(tc.err, tc.snoozes)
			if v.state != tc.state || v.outcome != tc.outcome || v.snooze != tc.snooze {
				t.Errorf("got %v, %v, %v; want %v, %v, %v", v.state, v.outcome, v.snooze, tc.state, tc.outcome, tc.snooze)
			}
			if tc.err != nil && !strings.Contains(v.note, tc.err.Error()) {
				t.Errorf("the note %q lacks the error", v.note)
			}
		})
	}
}

func TestNoErrorFromCancelLeadsToARefund(t *testing.T) {
	for _, tc := range []struct {
		name    string
		err     error
		snoozes int
		state   state
	}{
		{"an outage", &payonce.Error{Retryable: true}, 0, queued},
		{"only a send can settle it", &payonce.Error{Err: payonce.ErrBlocked}, 0, queued},
		{"out of snoozes", &payonce.Error{Outcome: payonce.Pending, Retryable: true}, 100, needsPerson},
		{"too late", &payonce.Error{Outcome: payonce.Succeeded, Err: payonce.ErrConflict}, 100, paid},
		{"revived", &payonce.Error{Outcome: payonce.Succeeded, Err: payonce.ErrDisputed}, 0, disputed},
		{"not payonce's", errors.New("a bug"), 0, needsPerson},
	} {
		if v := production.snooze.decideUncancelled(tc.err, tc.snoozes); v.state != tc.state {
			t.Errorf("%s: got %v, want %v", tc.name, v.state, tc.state)
		}
	}
}
