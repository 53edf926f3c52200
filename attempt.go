package payonce

import (
	"fmt"
	"net/http"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
)

// An attempt is one send, and what the client makes of it.
type attempt struct {
	httpx.Exchange
	outgoing httpx.Outgoing
	facts
	followsDoubt bool // an earlier attempt may have run

	number   int
	key      string
	deadline time.Time
	wait     time.Duration // until the next attempt, or zero

	unusable error // why a whole 2xx cannot be used
	failure  error // nil only if the attempt was accepted

	// liftsAfter is set for a refusal that time alone will lift, and is how long to wait.
	liftsAfter time.Duration
}

// reject marks a 2xx that lacks what it must hold. That counts as no answer.
func (a *attempt) reject(why error) {
	a.ending = EndingUnanswered
	a.unusable = why
}

// whenAccepted returns a readReply that passes a 2xx to read, and rejects it if read fails.
func whenAccepted(read func(*attempt) error) func(*attempt) {
	return func(a *attempt) {
		if a.ending != EndingAccepted {
			return
		}
		if err := read(a); err != nil {
			a.reject(err)
		}
	}
}

// describeFailure returns the error of an attempt that was not accepted, in words that are safe to show.
// sent is the body of its request.
func (a *attempt) describeFailure(from *api, sent []byte) error {
	if a.ending == EndingAccepted {
		return nil
	}
	secrets := from.secrets(a, sent)
	switch {
	case a.NotSent:
		return fmt.Errorf("nothing was sent to %s: %w", from.name, secrets.Clean(a.Err))
	case a.Response == nil:
		return fmt.Errorf("no reply from %s: %w", from.name, secrets.Clean(a.Err))
	}

	unusable := cause.After(a.unusable, a.Err)
	e := httpx.NewReplyError(from.name, &a.Exchange, unusable, secrets)
	e.Rejected = a.ending == EndingRefused
	switch a.Status {
	case http.StatusRequestTimeout, http.StatusTooEarly, http.StatusTooManyRequests, statusClientClosed:
		e.Transient = true
	default:
		provesNothing := a.mayHavePaid || unusable != nil
		e.Transient = provesNothing || !isNeverRetried(a.ending)
	}
	if a.liftsAfter > 0 {
		e.Transient = true
		e.RetryAfter = max(e.RetryAfter, a.liftsAfter)
	}
	if from.hint != nil {
		e.Hint = from.hint(&a.Exchange)
	}
	return e
}
