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
