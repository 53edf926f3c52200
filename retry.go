package payonce

import (
	"cmp"
	"net/http"
	"regexp"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/wait"
)

// A RetryPolicy bounds the attempts of one call. A zero field takes its
// default, and a negative one is invalid. No policy weakens a safety rule.
type RetryPolicy struct {
	// MaxAttempts limits the sends of one call. The default is 5, and 1 turns
	// retries off. Asking again after a 409 is waiting, and does not count.
	MaxAttempts int
	// AttemptTimeout limits one send, including reading the reply. The default is 30s.
	AttemptTimeout time.Duration
	// MaxElapsed limits the whole call, including all queueing and waiting. The default is 5m.
	MaxElapsed time.Duration
	// InitialWait is the first wait between attempts. The default is 250ms. Waits double, with jitter.
	InitialWait time.Duration
	// MaxWait limits each wait, unless a Retry-After asks for more. The default is 10s.
	MaxWait time.Duration

	// OnAttempt is called after each attempt, on the caller's goroutine, once
	// what follows is known. The typed clients report payments only, not reads.
	// [Knot.TransferAll] calls it from several goroutines of its own.
	OnAttempt func(Attempt)
}

func (p RetryPolicy) withDefaults() (RetryPolicy, error) {
	if p.MaxAttempts < 0 {
		return p, cause.Invalidf("Retry.MaxAttempts %d: it must not be negative", p.MaxAttempts)
	}
	err := cmp.Or(
		notNegative("Retry.", "AttemptTimeout", p.AttemptTimeout),
		notNegative("Retry.", "MaxElapsed", p.MaxElapsed),
		checkWaits("Retry.", p.InitialWait, p.MaxWait),
	)
	p.MaxAttempts = cmp.Or(p.MaxAttempts, 5)
	p.AttemptTimeout = min(cmp.Or(p.AttemptTimeout, 30*time.Second), wait.Forever)
	p.MaxElapsed = min(cmp.Or(p.MaxElapsed, 5*time.Minute), wait.Forever)
	p.InitialWait = cmp.Or(p.InitialWait, 250*time.Millisecond)
	p.MaxWait = cmp.Or(p.MaxWait, max(10*time.Second, p.InitialWait))
	return p, err
}

func notNegative(policy, field string, d time.Duration) error {
	if d < 0 {
		return cause.Invalidf("%s%s %v: it must not be negative", policy, field, d)
	}
	return nil
}

func checkWaits(policy string, initial, longest time.Duration) error {
	if longest > 0 && initial > longest {
		return cause.Invalidf("%sInitialWait %v: it is more than %[1]sMaxWait, %[3]v", policy, initial, longest)
	}
	return cmp.Or(notNegative(policy, "InitialWait", initial), notNegative(policy, "MaxWait", longest))
}

// An Attempt is one send, as [RetryPolicy.OnAttempt] sees it.
type Attempt struct {
	Number     int           // from 1, within one call
	Key        string        // the key in the header, or a record's key in the body
	Ending     Ending        // how it ended
	HTTPStatus int           // zero if no reply came
	Duration   time.Duration // from the send to the end of the reply
	Wait       time.Duration // until the next attempt; zero if none follows
}

// An Ending is how an attempt ended. The values are stable, and fit a metric's label.
type Ending string

// The endings. An ending alone does not say whether money moved: the [Outcome] does.
const (
	EndingAccepted     Ending = "accepted"      // a whole 2xx with the fields that it must have
	EndingNotSent      Ending = "not_sent"      // proof that the request never left
	EndingUnanswered   Ending = "unanswered"    // a timeout, a reset, or a reply that cannot be read
	EndingServerError  Ending = "server_error"  // the API's own 5xx
	EndingGatewayError Ending = "gateway_error" // any other 5xx, which counts as a timeout
	EndingRefused      Ending = "refused"       // a 4xx
	EndingInProgress   Ending = "in_progress"   // a 409: an earlier attempt still runs
	EndingRedirected   Ending = "redirected"    // a 3xx, which is never followed
	EndingDuplicate    Ending = "duplicate"     // the API has accepted this key before; only [Style.Classify] says so
)

// retryRules are the parts of a [Style] that the retry table needs. The zero
// value never repeats a write that may have been sent.
type retryRules struct {
	read          bool // the request changes nothing, so it can always be repeated
	repeatable    bool // the API runs a write once for each key
	freshKeyOn5xx bool // the API's own 5xx did not run, and uses up the key
	needsProof    bool // the API may run a key twice, so only evidence allows a send in doubt
}

// keyUse is what has happened to the current key. Journals store this JSON.
type keyUse struct {
	Changes    int  `json:"changes,omitempty" format:"1"`    // how many keys came before it
	Declined   bool `json:"declined,omitempty" format:"1"`   // the API answered it with an error, which it may have cached
	Unanswered bool `json:"unanswered,omitempty" format:"1"` // a send of it got no final answer
	Spent      bool `json:"spent,omitempty" format:"1"`      // it must never be sent again
	Barred     bool `json:"barred,omitempty" format:"2"`     // the API will not run it: Classify said so, or something else has used it
}

// facts are what an attempt reports to the retry table.
type facts struct {
	ending      Ending
	garbled     bool // an error reply that is cut short, or that the API did not write
	mayHavePaid bool // an error reply that the API is known to give after paying, too
	unconfirmed bool // an accepted reply that must be checked before it is believed
	leavesKey   bool // an error reply that the API is known not to keep under the key
	classified  bool // [Style.Classify] gave the ending
}

// answered reports whether the API itself gave a final answer.
func (f facts) answered() bool {
	switch f.ending {
	case EndingAccepted, EndingDuplicate:
		return true
	case EndingRefused, EndingServerError:
		return !f.garbled
	}
	return false
}

// declines reports whether the API itself has said that it did not run the write.
func (f facts) declines(rules retryRules) bool {
	if f.garbled {
		return false
	}
	switch f.ending {
	case EndingRefused:
		return true
	case EndingServerError:
		return rules.freshKeyOn5xx
	}
	return false
}

var inProgress = regexp.MustCompile(`(?i)IDEMPOTENCY_CONFLICT|in.progress|in.flight|being processed|(still|already) (running|processing)`)

// classify says how an exchange ended, as far as its status and body show.
func classify(s retryState, x *httpx.Exchange) facts {
	class := x.Status / 100
	switch {
	case x.NotSent:
		return facts{ending: EndingNotSent}
	case class == 3:
		return facts{ending: EndingRedirected}
	case class == 4:
		return classify4xx(s, x)
	case x.Err != nil:
		return facts{ending: EndingUnanswered}
	case class == 2:
		return facts{ending: EndingAccepted}
	case class != 5:
		return facts{ending: EndingUnanswered}
	case isGateways(x.Status):
		return facts{ending: EndingGatewayError}
	case x.Status == http.StatusInternalServerError, httpx.IsJSONObject(x.Body):
		return facts{ending: EndingServerError}
	}
	return facts{ending: EndingGatewayError}
}

func classify4xx(s retryState, x *httpx.Exchange) facts {
	if x.Status == http.StatusConflict && !s.read {
		if s.doubt || inProgress.Match(x.Body) {
			return facts{ending: EndingInProgress}
		}
		if x.Undecodable { // It may be saying that the payment is under way.
			return facts{ending: EndingRefused, garbled: true}
		}
	}
	return facts{ending: EndingRefused, garbled: x.Err != nil || mayFollowForwarding(x.Status)}
}

// isGateways reports whether only a gateway gives a 5xx. Those from 520 to 530 are Cloudflare's.
func isGateways(status int) bool {
	switch status {
	case http.StatusBadGateway, http.StatusGatewayTimeout:
		return true
	}
	return status >= 520 && status <= 530
}

// statusClientClosed is nginx's status for a request that it stopped waiting for.
const statusClientClosed = 499

// mayFollowForwarding reports whether a proxy can give a 4xx after it has passed the request on.
func mayFollowForwarding(status int) bool {
	return status == http.StatusRequestTimeout || status == statusClientClosed
}

// reclassify corrects the facts of a whole reply with the ending that [Style.Classify] gave it.
func (f facts) reclassify(status int, said Ending) facts {
	switch {
	case said == "":
		return f
	case said == EndingDuplicate:
	case f.ending == EndingRedirected: // If it were returned, the caller's client would follow it.
		return f
	case said == EndingRefused && mayFollowForwarding(status):
		return f
	case said == EndingAccepted, said == EndingRefused, said == EndingInProgress:
	case status/100 == 4: // Any other answer causes doubt, but a 4xx is never retried.
		return facts{ending: EndingRefused, mayHavePaid: true, classified: true}
	case said != EndingServerError && said != EndingGatewayError:
		said = EndingUnanswered
	}
	return facts{ending: said, classified: true}
}

// A step is what the retry table allows after an attempt.
type step uint8

const (
	stepStop          step = iota // the call sends nothing more
	stepRetry                     // send again, if the policy has room
	stepCheckEvidence             // find out what the attempt did before anything else
)

// A retryState is what a call knows between attempts.
type retryState struct {
	retryRules
	doubt bool // some attempt may have run; only evidence clears this
	key   keyUse
	sends int // the attempts that count toward MaxAttempts
	next  step
}

// decide is the retry table. It returns the state after an attempt, with the
// step that follows. It does no I/O and reads no clock.
func decide(s retryState, f facts) retryState {
	if f.ending != EndingInProgress || s.needsProof {
		s.sends++
	}
	switch {
	case s.read, f.ending == EndingAccepted, f.ending == EndingNotSent:
		// These cause no doubt, and do not use up the key.
	case f.declines(s.retryRules):
		s.key.Declined = s.key.Declined || !f.leavesKey
		s.doubt = s.doubt || f.mayHavePaid
		isKeptRefusal := f.ending == EndingRefused && f.classified
		s.key.Barred = isKeptRefusal && !s.doubt
	default: // Any case that nobody foresaw is doubt, too.
		s.key.Unanswered = true
		s.doubt = true
	}

	switch {
	case f.ending == EndingAccepted && f.unconfirmed:
		s.next = stepCheckEvidence
	case f.ending == EndingAccepted:
		s.next = stepStop
	case s.doubt && s.needsProof:
		s.next = stepCheckEvidence
	case isNeverRetried(f.ending):
		s.next = stepStop
	case s.doubt && !s.repeatable: // Only the API's promise makes it safe to repeat what may have run.
		s.next = stepStop
	default:
		s.next = stepRetry
	}
	return s
}

// decideAfterProof is the table's last row. It returns the state once evidence
// has proved that the attempt with the given ending paid nothing.
func decideAfterProof(s retryState, ending Ending) retryState {
	s.doubt = false
	s.next = stepRetry
	if isNeverRetried(ending) {
		s.next = stepStop
	}
	return s
}

func isNeverRetried(ending Ending) bool {
	switch ending {
	case EndingRefused, EndingRedirected, EndingDuplicate:
		return true
	}
	return false
}

// nextKey returns the key for the next send. A key in doubt is kept, because only
// that key can find the earlier send. So is a key that a delayed send may still carry.
func (s retryState) nextKey() keyUse {
	fresh := keyUse{Changes: s.key.Changes + 1}
	switch {
	case s.doubt:
		return s.key
	case s.key.Barred:
		return fresh
	case !s.freshKeyOn5xx:
		return s.key
	case s.key.Spent, s.key.Declined && !s.key.Unanswered:
		return fresh
	}
	return s.key
}
