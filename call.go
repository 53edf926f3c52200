package payonce

import (
	"context"
	"errors"
	"fmt"
	"math"
	"net/http"
	"net/url"
	"time"

	"github.com/hashicorp/go-retryablehttp"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/wait"
)

// A call sends one request, and retries it in go-retryablehttp's loop. Reads, payments and
// a Transport all use it. It makes only the retries that need no evidence.
type call struct {
	api *api
	request
	retry retryState

	// beforeSend runs last before a send, and may bring the attempt's deadline
	// forward. afterSend runs once the retry table has decided. An error from
	// either ends the call. All three hooks are optional.
	beforeSend, afterSend func(context.Context, *attempt) error
	onAttempt             func(Attempt)

	deadline time.Time
	nextWait func() time.Duration
	first    attempt      // is most calls' only one, and so shares the call's memory
	sending  *attempt     // the one that was prepared last
	place    *httpx.Place // of that attempt in the pacer
	last     *attempt
	reported int      // the number of the last attempt that onAttempt has seen
	oldKeys  []string // sent before the last attempt's key
	stopped  error    // what ended the call, other than its last attempt
}

// run makes attempts until the retry table or the policy says to stop. It returns
// nil if the last attempt was accepted. It may be called again after [call.resume].
func (c *call) run(ctx context.Context, req request) error {
	c.request = req
	c.retry.retryRules = req.rules
	c.deadline = time.Now().Add(c.api.policy.MaxElapsed)
	if deadline, ok := ctx.Deadline(); ok && deadline.Before(c.deadline) {
		c.deadline = deadline
	}
	defer c.leavePacer()

	if err := c.prepareAttempt(ctx); err != nil {
		return cause.After(err, c.lastFailure())
	}
	if c.send(ctx); c.judgeAttempt(ctx) {
		c.retryInLoop(ctx)
	}
	if c.stopped == nil && c.last.wait > 0 { // Only the context can interrupt a wait.
		c.stopped = cause.FromContext(ctx)
	}
	return c.err()
}

// retryInLoop leaves the waits and the further attempts to go-retryablehttp. Most calls need none, and
// are spared its cost. So the loop begins with an attempt that has been made and judged already.
func (c *call) retryInLoop(ctx context.Context) {
	loop := retryablehttp.Client{
		// The call has no CloseIdleConnections method, so the loop cannot close a shared pool.
		HTTPClient: &http.Client{Transport: c},
		RetryMax:   math.MaxInt,
		CheckRetry: func(context.Context, *http.Response, error) (bool, error) {
			return c.isJudged() || c.judgeAttempt(ctx), nil
		},
		Backoff:      func(_, _ time.Duration, _ int, _ *http.Response) time.Duration { return c.last.wait },
		PrepareRetry: func(*http.Request) error { return c.prepareAttempt(ctx) },
		ErrorHandler: retryablehttp.PassthroughErrorHandler,
	}
	// Each attempt has a request of its own, so the loop's carries only the context.
	_, _ = loop.Do(&retryablehttp.Request{Request: emptyRequest.WithContext(ctx)}) //nolint:bodyclose // The loop is given no response.
}

var (
	emptyRequest = &http.Request{URL: &url.URL{}, Header: http.Header{}}
	// errReplyKept is all that the loop learns of an attempt, so that it can neither read a reply nor follow a redirect.
	errReplyKept = errors.New("the call keeps the reply")
)

// RoundTrip is the loop's way to send.
func (c *call) RoundTrip(carrier *http.Request) (*http.Response, error) {
	if !c.isJudged() {
		c.send(carrier.Context())
	}
	return nil, errReplyKept
}

// isJudged reports whether the attempt that was prepared last has been made and judged.
func (c *call) isJudged() bool { return c.sending == c.last }

// prepareAttempt does all that precedes a send. After an error, nothing was sent.
func (c *call) prepareAttempt(ctx context.Context) (err error) {
	defer func() { c.stopped = err }()
	if ctx.Err() != nil {
		return cause.FromContext(ctx)
	}
	c.retry.key = c.retry.nextKey()
	a := &c.first
	if c.sending != nil {
		a = new(attempt)
	}
	*a = attempt{number: c.attempts() + 1, key: c.keyAfter(c.retry.key.Changes), deadline: c.deadline, followsDoubt: c.retry.doubt}

	// Getting a token may take requests, so it comes before the queue. A signature expires, so it comes after.
	var token string
	if c.token != nil {
		if token, err = c.token(ctx); err != nil {
			return err
		}
	}
	if c.api.pacer != nil {
		place, err := c.api.pacer.Wait(ctx, c.deadline, max(c.cost, 1))
		if err != nil {
			return err
		}
		c.place = &place
	}
	c.sending = a
	if a.Request, err = c.buildRequest(a.key, token); err != nil {
		return err
	}
	if c.beforeSend == nil {
		return nil
	}
	return c.beforeSend(ctx, a)
}

// buildRequest returns the request for one attempt, with its key and credentials.
func (c *call) buildRequest(key, token string) (*http.Request, error) {
	addKey := c.keyHeader != "" && firstValue(c.template.Header, c.keyHeader) != key
	if c.isCallers && !addKey {
		return c.template, nil
	}
	req := *c.template
	if req.Header = req.Header.Clone(); req.Header == nil {
		req.Header = http.Header{}
	}
	if addKey {
		req.Header[c.keyHeader] = []string{key}
	}
	if token != "" {
		req.Header["Authorization"] = []string{"Bearer " + token}
	}
	if c.api.sign == nil {
		return &req, nil
	}
	return &req, c.api.sign(&req, c.body)
}

// firstValue is [http.Header.Get] for a name that is canonical already.
func firstValue(header http.Header, name string) string {
	if values := header[name]; len(values) > 0 {
		return values[0]
	}
	return ""
}

// send sends the prepared attempt, once. It decides nothing.
func (c *call) send(ctx context.Context) {
	a := c.sending
	if timeout := time.Now().Add(c.api.policy.AttemptTimeout); timeout.Before(a.deadline) {
		a.deadline = timeout
	}
	a.Exchange = a.outgoing.Send(ctx, c.api.base, a.Request, c.body, a.deadline)
}

// judgeAttempt applies the retry table to the attempt just made, and reports whether to retry.
func (c *call) judgeAttempt(ctx context.Context) bool {
	a := c.sending
	if c.last != nil && c.last.key != a.key {
		c.oldKeys = append(c.oldKeys, c.last.key)
	}
	c.last = a

	c.readFacts(a)
	c.leavePacer()
	a.failure = a.describeFailure(c.api, c.body)
	c.retry = decide(c.retry, a.facts)
	if c.afterSend != nil {
		c.stopped = c.afterSend(ctx, a)
	}
	if c.retry.next == stepCheckEvidence {
		return false // The attempt is reported once the evidence shows what follows it.
	}
	return c.scheduleRetry(ctx)
}

var (
	errWebPage     = errors.New("it is a web page, which a proxy may have written in place of the API")
	errUndecodable = errors.New("it cannot be decompressed for Classify: ask for no encoding but gzip or deflate")
)

// readFacts works out how an attempt ended.
func (c *call) readFacts(a *attempt) {
	isCallersRead := c.isCallers && c.rules.read // Its reply is passed on unread, unless it is an error.
	if !isCallersRead || a.Status >= http.StatusBadRequest {
		a.Decompress()
	}
	a.facts = classify(c.retry, &a.Exchange)
	isAcceptedWrite := a.ending == EndingAccepted && !c.rules.read

	var said Ending
	switch {
	case c.classify == nil, !a.IsWhole():
	case a.Undecodable: // Classify might have called it a duplicate, or a refusal.
		a.garbled = true
		if isAcceptedWrite {
			a.reject(errUndecodable)
		}
	default:
		said = c.classify(a.Status, a.Response.Header, a.Body)
	}
	if isAcceptedWrite && said != EndingAccepted && a.IsWebPage() {
		a.reject(errWebPage)
	} else {
		a.facts = a.reclassify(a.Status, said)
	}
	if c.readReply != nil {
		c.readReply(a)
	}
}

// resume continues a call whose last attempt was proved to have paid nothing.
// It waits for the next attempt, and reports whether one is allowed.
func (c *call) resume(ctx context.Context) bool {
	c.retry = decideAfterProof(c.retry, c.last.ending)
	if !c.scheduleRetry(ctx) {
		return false
	}
	c.stopped = wait.Sleep(ctx, c.last.wait)
	return c.stopped == nil
}

var errNoTime = fmt.Errorf("no time is left for another attempt (%w)", context.DeadlineExceeded)

// scheduleRetry sets the wait before the next attempt, if the table and the policy allow one.
func (c *call) scheduleRetry(ctx context.Context) bool {
	defer c.reportAttempt()
	policy := &c.api.policy
	switch {
	case c.retry.next != stepRetry || c.stopped != nil:
		return false
	case ctx.Err() != nil:
		c.stopped = cause.FromContext(ctx)
		return false
	case c.retry.sends >= policy.MaxAttempts:
		return false
	}
	if c.nextWait == nil {
		c.nextWait = wait.Backoff(policy.InitialWait, policy.MaxWait, 0.5)
	}
	pause := max(c.nextWait(), cause.RetryAfter(c.last.failure), 1)
	if pause >= time.Until(c.deadline) {
		c.stopped = errNoTime
		return false
	}
	c.last.wait = pause
	return true
}

// reportAttempt passes the last attempt to onAttempt, unless it has done so already.
func (c *call) reportAttempt() {
	if c.onAttempt == nil || c.reported == c.attempts() {
		return
	}
	a := c.last
	c.reported = a.number
	c.onAttempt(Attempt{Number: a.number, Key: a.key, Ending: a.ending, HTTPStatus: a.Status, Duration: a.Duration, Wait: a.wait})
}

// leavePacer gives back the current attempt's place, if it has one.
func (c *call) leavePacer() {
	if c.place != nil {
		c.api.pacer.Done(*c.place, &c.sending.Exchange, c.sending.answered())
		c.place = nil
	}
}

func (c *call) attempts() int {
	if c.last == nil {
		return 0
	}
	return c.last.number
}

func (c *call) lastFailure() error {
	if c.last == nil {
		return nil
	}
	return c.last.failure
}

// err returns why the call ended, or nil if its last attempt was accepted.
func (c *call) err() error { return cause.After(c.stopped, c.lastFailure()) }

// newError returns the call's error, with what the call sent.
func (c *call) newError(subject string, outcome Outcome, err error) *Error {
	e := newError(subject, outcome, err)
	e.Attempts = c.attempts()
	if c.last != nil && c.last.key != "" {
		e.Keys = append(c.oldKeys, c.last.key)
	}
	return e
}
