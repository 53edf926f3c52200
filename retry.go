package payonce

import (
	"cmp"
	"time"

	"github.com/cenkalti/backoff/v4"
)

// A RetryPolicy bounds the attempts of one call. A zero field takes its
// default, and a negative one is invalid. No policy weakens a safety rule.
type RetryPolicy struct {
	// MaxAttempts bounds the sends of one call: 5. 1 turns retries off. Asking
	// again after a 409 is waiting, and does not count.
	MaxAttempts int
	// AttemptTimeout bounds one send, reading the reply included: 30s.
	AttemptTimeout time.Duration
	// MaxElapsed bounds the whole call, all queueing and waiting included: 5m.
	MaxElapsed time.Duration
	// InitialWait is the first wait between attempts: 250ms. Waits double, with jitter.
	InitialWait time.Duration
	// MaxWait bounds each wait, unless a Retry-After asks for more: 10s.
	MaxWait time.Duration

	// OnAttempt is called after each attempt, on the caller's goroutine, once
	// what follows is known. The typed clients report payments only, not reads.
	OnAttempt func(Attempt)
}

func (p RetryPolicy) withDefaults() (RetryPolicy, error) {
	if p.MaxAttempts < 0 {
		return p, invalidf("Retry.MaxAttempts %d: it must not be negative", p.MaxAttempts)
	}
	err := cmp.Or(
		notNegative("Retry.", "AttemptTimeout", p.AttemptTimeout),
		notNegative("Retry.", "MaxElapsed", p.MaxElapsed),
		checkWaits("Retry.", p.InitialWait, p.MaxWait),
	)
	p.MaxAttempts = cmp.Or(p.MaxAttempts, 5)
	p.AttemptTimeout = min(cmp.Or(p.AttemptTimeout, 30*time.Second), forever)
	p.MaxElapsed = min(cmp.Or(p.MaxElapsed, 5*time.Minute), forever)
	p.InitialWait = cmp.Or(p.InitialWait, 250*time.Millisecond)
	p.MaxWait = cmp.Or(p.MaxWait, max(10*time.Second, p.InitialWait))
	return p, err
}

// forever caps durations that come from outside, so that sums of them cannot overflow.
const forever = 50 * 365 * 24 * time.Hour

func notNegative(policy, field string, d time.Duration) error {
	if d < 0 {
		return invalidf("%s%s %v: it must not be negative", policy, field, d)
	}
	return nil
}

func checkWaits(policy string, initial, longest time.Duration) error {
	if longest > 0 && initial > longest {
		return invalidf("%sInitialWait %v: it is more than %[1]sMaxWait, %[3]v", policy, initial, longest)
	}
	return cmp.Or(notNegative(policy, "InitialWait", initial), notNegative(policy, "MaxWait", longest))
}

// doubling returns a source of waits that double up to longest, with jitter, and never stop.
func doubling(initial, longest time.Duration, jitter float64) func() time.Duration {
	longest = min(longest, forever)
	b := backoff.NewExponentialBackOff(
		backoff.WithInitialInterval(min(initial, longest)),
		backoff.WithMaxInterval(longest),
		backoff.WithMultiplier(2),
		backoff.WithRandomizationFactor(jitter),
		backoff.WithMaxElapsedTime(0),
	)
	return func() time.Duration { return min(b.NextBackOff(), longest) } // the jitter comes after backoff's own cap
}

// An Attempt is one send, as [RetryPolicy.OnAttempt] sees it.
type Attempt struct {
	Number     int           // from 1, within one call
	Key        string        // the Idempotency-Key, or a typed call's sequence_id
	Ending     Ending        // how it ended
	HTTPStatus int           // zero if no reply came
	Duration   time.Duration // from the send to the end of the reply
	Wait       time.Duration // until the next attempt; zero if none follows
}

// An Ending is how an attempt ended. The values are stable, and fit a metric's label.
type Ending string

// The endings. An ending alone does not say whether money moved: the [Outcome] does.
const (
	EndingAccepted     Ending = "accepted"      // a whole 2xx that holds what it must
	EndingNotSent      Ending = "not_sent"      // proof that the request never left
	EndingUnanswered   Ending = "unanswered"    // a timeout, a reset, or a reply that cannot be read
	EndingServerError  Ending = "server_error"  // the API's own 5xx
	EndingGatewayError Ending = "gateway_error" // any other 5xx: a timeout by another name
	EndingRefused      Ending = "refused"       // a 4xx
	EndingInProgress   Ending = "in_progress"   // a 409: an earlier attempt still runs
	EndingRedirected   Ending = "redirected"    // a 3xx, which is never followed
)

// A Style is what an API promises about a request that is sent again. The zero
// Style promises nothing: a write that may have been sent is never sent again.
type Style uint8

const (
	// KnotStyle promises that a write with the same Idempotency-Key header runs
	// once, and that the API's own 5xx means that it did not run. A write
	// without a key is given a UUID.
	KnotStyle Style = iota + 1
	// FinrockStyle promises that a write with the same "sequence_id" in its JSON
	// body runs once. A write without one is treated as in the zero Style.
	FinrockStyle
)

// keyUse is what has happened to the current key.
type keyUse struct {
	Changes    int  `json:"changes,omitempty"`    // how many keys came before it
	Declined   bool `json:"declined,omitempty"`   // the API answered it with an error, which it may have cached
	Unanswered bool `json:"unanswered,omitempty"` // a send of it got no final answer
	Spent      bool `json:"spent,omitempty"`      // it must not be sent again, whatever else holds
}

// A standing is what a call knows between attempts.
type standing struct {
	style Style
	read  bool
	doubt bool // some attempt may have run. Only evidence clears it
	key   keyUse
	sends int // the attempts that count toward MaxAttempts
	again bool
}

// facts are what an attempt reports.
type facts struct {
	ending       Ending
	garbled      bool // an error reply that is cut, or is not the API's own
	afterSigning bool // an error reply that the API is known to give after paying, too
}

// decide is the retry table: it returns the standing after an attempt, with
// again set if the rules allow another. It does no I/O and reads no clock.
func decide(s standing, f facts) standing {
	if f.ending != EndingInProgress {
		s.sends++
	}
	s.again = f.ending != EndingAccepted && f.ending != EndingRefused && f.ending != EndingRedirected

	switch {
	case s.read, f.ending == EndingAccepted, f.ending == EndingNotSent:
		return s
	case f.ending == EndingRefused && !f.garbled:
		s.key.Declined = true
		s.doubt = s.doubt || f.afterSigning
	case f.ending == EndingServerError && !f.garbled && s.style == KnotStyle:
		s.key.Declined = true
		s.doubt = s.doubt || f.afterSigning
	default: // and so is any case that nobody foresaw
		s.key.Unanswered = true
		s.doubt = true
	}
	// Only the API's promise makes it safe to repeat what may have been sent.
	s.again = s.again && s.style != 0
	return s
}

// nextKey returns the key for the next send in KnotStyle. A key in doubt is kept, since only
// that key can find the earlier send; so is one that a stray send may still carry.
func (s standing) nextKey() keyUse {
	used := s.key.Spent || s.key.Declined && !s.key.Unanswered
	if !s.doubt && used {
		return keyUse{Changes: s.key.Changes + 1}
	}
	return s.key
}
