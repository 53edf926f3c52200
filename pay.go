package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// An order describes one money call.
type order struct {
	record  Record
	payload payload
	body    []byte // what to send, unless the provider builds the body itself

	// invalid is the first fault in the request. It ends the call at once.
	invalid error
	// halt, if set, also ends the call at once, though the request may have been sent before.
	halt error
	// searchedEarlier, if set, returns nil if the caller has looked for a forgotten payment, and found none.
	searchedEarlier func() error
	// refusal, if set, is why the request must not begin a payment. A record that is paid or in doubt is answered all the same.
	refusal error
	// amendment is set for a call that may make an accepted record payable again.
	amendment amendment
	// goesAlone asks for the wallet's abandoned sends to be settled first, as they may still land.
	goesAlone bool
	// maySend, if set, is asked last before each send. Its error ends the call.
	maySend func() error
	// sent, if set, is told of each attempt that no retry follows at once. The reference is that of an accepted one.
	sent func(ctx context.Context, ending Ending, reference string)

	// others are the records that compete with this one for the wallet's funds. The engine sets it.
	others crowd
}

// An amendment is a call that pays a record anew after its payment has failed.
type amendment interface {
	// reopen returns the finding that makes the record payable again.
	reopen(ctx context.Context, s state) (finding, error)
	// mayCorrect reports whether the call may give the record another payload.
	mayCorrect(s state) bool
}

// A payment holds the state of one call to pay.
type payment struct {
	*client
	order  order
	id     string // the record's sequence id
	payer  account
	record *leasedRecord // nil until it has been read
	ticket *wait.Ticket  // its place in the queue for its lane, if it needs one
	call   call
	reply  finding // what the last reply says about the record

	checked bool // the evidence check has run to its end
}

// pay is the path that every money call takes. It returns what is known of the
// record, which is never nil, and an error unless all is well.
func (c *client) pay(ctx context.Context, o order) (*state, error) {
	s, e := c.execute(ctx, o)
	if c.log != nil {
		c.callLog(o.record.validID(), o.payload.operation).outcome(ctx, s.outcome, s.result, e)
	}
	return s, errorOrNil(e)
}

// execute is pay for a caller that logs the outcome itself.
func (c *client) execute(ctx context.Context, o order) (*state, *Error) {
	if err := o.record.validate(); err != nil {
		return &state{outcome: NotExecuted}, newError("", NotExecuted, err) // No such record can ever have been sent.
	}
	ctx, cancel := c.limitTime(ctx)
	defer cancel()

	p := &payment{client: c, order: o, id: o.record.SequenceID()}
	err := cmp.Or(o.invalid, o.halt)
	if err == nil {
		p.ticket = c.joinLaneQueue(o.payload)
		defer p.ticket.Leave()
		err = p.claimAndSettle(ctx)
	}
	return p.answer(ctx, err)
}

// limitTime returns a context that ends after MaxElapsed.
func (c *client) limitTime(ctx context.Context) (context.Context, context.CancelFunc) {
	return context.WithTimeoutCause(ctx, c.api.policy.MaxElapsed, cause.ErrMaxElapsed)
}

// claimAndSettle takes the record, does what is left to do for it, and saves the result.
func (p *payment) claimAndSettle(ctx context.Context) error {
	defer p.finish()
	admit := func(r *leasedRecord) (err error) {
		p.record = r
		if r.isBusy() {
			p.ticket.Leave() // The call that has the lease may be behind this one in the queue.
		}
		if r.isCancelled() && !r.mayBeRevived() {
			return ErrCancelled
		}
		p.payer, err = p.admit(ctx, p.order, r.state)
		return err
	}
	return p.withRecord(ctx, p.id, admit, func(*leasedRecord) error { return p.settle(ctx) })
}

// finish tells the request's done hook and OnAttempt that the call has ended.
func (p *payment) finish() {
	if p.call.done != nil {
		p.call.done(p.record.outcome)
	}
	p.call.reportAttempt()
}

// settle checks the evidence on a record that needs it, and sends only if the record is still
// unpaid after that. A send that ends in doubt comes back to the check, if the provider needs proof.
func (p *payment) settle(ctx context.Context) error {
	record := p.record
	if p.order.amendment != nil && !record.cancelled {
		found, err := p.order.amendment.reopen(ctx, record.state)
		record.apply(found)
		if errors.Is(err, ErrInvalid) && record.mayBeRevived() { // A refusal still tells the record's outcome.
			_ = p.checkEvidence(ctx, record)
		}
		if err != nil {
			return err
		}
	}
	record.replayed = record.isAccepted()

	for {
		// If the record is in doubt, look for evidence. This can take minutes.
		if record.needsCheck() {
			err := p.checkEvidence(ctx, record)
			p.checked = !cause.IsJournal(err)
			if err != nil && !errors.Is(err, errStatusUnread) {
				return cause.After(err, p.call.lastFailure())
			}
		}
		if record.isCancelled() {
			return cause.Both(record.disputeError(), ErrCancelled)
		}
		if record.isAccepted() { // An earlier send may have been accepted, and not this call's correction.
			return p.order.payload.conflictWith(record.payload)
		}

		// Nothing was paid, or the provider makes it safe to repeat the same key.
		if p.call.retry.next == stepCheckEvidence && !p.call.resume(ctx) {
			return cmp.Or(p.call.err(), errors.New("the provider accepted it, but "+record.lastEvent().Why))
		}
		req, err := p.prepare(ctx)
		if err != nil {
			return cause.After(err, p.call.lastFailure())
		}
		if record.isHeld() { // The provider has a payment that the journal may have forgotten.
			continue
		}

		// The retry loop calls commitSend before each attempt, and applyAttempt after it.
		if err := p.send(ctx, req); p.call.retry.next != stepCheckEvidence {
			return err
		}
	}
}

// admit returns the account that an order pays from. It refuses a record that belongs to another payload or account.
func (c *client) admit(ctx context.Context, o order, s state) (account, error) {
	if s.isBlank() {
		return c.provider.identify(ctx, s)
	}
	if s.outcome != NotExecuted {
		return c.compare(ctx, o, s)
	}
	locked := s.terms().locked
	if locked == "" && o.amendment == nil { // Nothing was paid, so the call may change anything.
		return c.provider.identify(ctx, s)
	}
	payer, err := c.compare(ctx, o, s)
	if locked != "" && errors.Is(err, ErrConflict) {
		return payer, fmt.Errorf("%w; %s", err, locked)
	}
	return payer, err
}

// compare returns an ErrConflict that names the first field in which an order differs from the record.
func (c *client) compare(ctx context.Context, o order, s state) (account, error) {
	if err := c.account.conflictWith(s); err != nil {
		return account{}, err
	}
	mayCorrect := o.amendment != nil && o.amendment.mayCorrect(s)
	if err := o.payload.conflictWith(s.payload); err != nil && !mayCorrect {
		return account{}, err
	}
	payer, err := c.provider.identify(ctx, s)
	if err != nil {
		return payer, err
	}
	return payer, payer.conflictWith(s)
}

// prepare gives an unpaid record this call's payload, takes its lane, and runs
// the provider's checks before sending.
func (p *payment) prepare(ctx context.Context) (request, error) {
	record := p.record
	if record.outcome == NotExecuted || record.isBlank() {
		record.startOver(p.order.record.Kind, p.payer, p.order.payload)
	}
	record.claims = p.needsRoom(&record.state)
	if err := p.takeLaneInTurn(ctx, record, p.ticket); err != nil {
		return request{}, p.holdIfForgotten(ctx, err)
	}
	if record.claims {
		return p.prepareInRoom(ctx)
	}
	return p.askProvider(ctx, p.order)
}

// askProvider runs the provider's checks before sending.
func (p *payment) askProvider(ctx context.Context, o order) (request, error) {
	req, found, err := p.provider.prepare(ctx, p.record.state, o)
	p.record.apply(found)
	p.record.searched = found.searched
	return req, err
}

// holdIfForgotten searches for a record whose call gave up waiting for its turn, so that the
// call can say whether it is unpaid. It returns nil if the record is now held, and otherwise waitErr.
func (p *payment) holdIfForgotten(ctx context.Context, waitErr error) error {
	waited := errors.Is(waitErr, ErrBlocked) || ctx.Err() != nil
	if !waited || errors.Is(waitErr, errRaced) {
		return waitErr
	}
	if !p.record.terms().searchable {
		return waitErr
	}
	found, err := p.provider.search(ctx, p.record.state)
	if err != nil && ctx.Err() != nil { // The wait has used up the call's time.
		detached, cancel := wait.Detach(ctx, rereadTimeout)
		defer cancel()
		found, err = p.provider.search(detached, p.record.state)
	}
	p.record.searched = found.searched
	if found.verdict == nil {
		return cause.Both(waitErr, err)
	}
	p.record.inLane = false
	p.record.apply(found)
	return nil
}

// send runs the retry loop until the retry table stops it, or asks for evidence.
func (p *payment) send(ctx context.Context, req request) error {
	req.rules = p.record.terms().retry
	req.rules.repeatable = req.rules.repeatable && req.carriesKey()
	req.readReply = func(a *attempt) { p.reply = p.provider.readReply(p.record.state, a) }
	p.call.api = p.api
	p.call.retry.doubt = p.record.outcome == Unknown
	p.call.retry.key = p.record.keyUse
	p.call.retry.next = stepStop
	p.call.beforeSend = p.commitSend
	p.call.afterSend = p.applyAttempt
	p.call.onAttempt = p.callLog(p.id, p.order.payload.operation).attempts(ctx, p.api.policy.OnAttempt)
	return p.call.run(ctx, req)
}

// commitSend journals a send before it leaves, as if it had gone unanswered.
// That is what the next worker must find if this one is killed.
func (p *payment) commitSend(ctx context.Context, a *attempt) error {
	record := p.record
	now := time.Now()
	terms := record.terms()
	terms.retry = p.call.rules
	if err := sendError(&record.state, terms, now); err != nil {
		return err
	}
	if p.order.maySend != nil {
		if err := p.order.maySend(); err != nil {
			return err
		}
	}
	// The send must end well within the lease, which starts at the write below.
	if latest := now.Add(p.leaseTime / 4 * 3); latest.Before(a.deadline) {
		a.deadline = latest
	}
	unsent := record.state
	record.beginSend(a, p.call.retry, now)
	if err := record.save(ctx); err != nil {
		record.state = unsent
		return err
	}
	if p.call.leaves != nil {
		p.call.leaves()
	}
	return nil
}

// applyAttempt notes how a send ended, and what that makes of the record.
func (p *payment) applyAttempt(ctx context.Context, a *attempt) error {
	p.record.endSend(a, p.call.retry, p.reply)
	if p.call.retry.next != stepRetry {
		if p.order.sent != nil {
			p.order.sent(ctx, a.ending, p.record.reference)
		}
		return p.record.stuckError(time.Now()) // The evidence check or the release saves it.
	}
	return p.record.save(ctx) // Otherwise a crash during the wait would leave needless doubt.
}
