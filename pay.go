package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// An order describes one money call.
type order struct {
	record  Record
	payload payload
	body    []byte // what to send, unless the provider builds the body itself
	invalid error  // the first fault in the request

	// A re-issue names the failed transaction that it replaces. Its reopen
	// returns the finding that makes the record payable again.
	replaces string
	reopen   func(context.Context, state) (finding, error)

	// maySend, if set, is asked last before each send. Its error ends the call.
	maySend func() error
}

// A payment is an order on its way.
type payment struct {
	*client
	order  order
	id     string // the record's sequence id
	payer  account
	record *leasedRecord
	ticket *wait.Ticket // its place in the queue for its lane, if it needs one
	call   call
	reply  finding // what the last reply says about the record

	holdUnsaved bool // the call found a look-alike, and could not journal it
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
	ctx, cancel := context.WithTimeoutCause(ctx, c.api.policy.MaxElapsed, cause.ErrMaxElapsed)
	defer cancel()

	p := &payment{client: c, order: o, id: o.record.SequenceID()}
	err := o.invalid
	if err == nil {
		p.ticket = c.joinLaneQueue(o.payload)
		defer p.ticket.Leave()
		err = repeatIfRaced(ctx, func() error { return p.claimAndSettle(ctx) })
	}
	return p.report(ctx, err)
}

// claimAndSettle takes the record, does what is left to do for it, and saves the result.
func (p *payment) claimAndSettle(ctx context.Context) (err error) {
	p.record, err = p.acquire(ctx, p.id, func(r *leasedRecord) error {
		if r.isBusy() {
			p.ticket.Leave() // The call that holds the record may be behind this one in the queue.
		}
		return p.admit(ctx, r)
	})
	if err != nil {
		return err
	}
	defer p.record.stopRenewing() // A caller's hook may panic.
	defer p.finish()
	err = p.record.release(ctx, p.settle(ctx))
	p.holdUnsaved = p.holdUnsaved || p.record.isHeld() && p.record.changed
	return err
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
	if p.order.reopen != nil {
		found, err := p.order.reopen(ctx, record.state)
		if record.apply(found); err != nil {
			return err
		}
	}
	record.replayed = record.isAccepted()

	for {
		// If the record is in doubt, look for evidence. This can take minutes.
		if record.needsCheck() {
			if err := p.checkEvidence(ctx, record); err != nil && !errors.Is(err, errTransactionUnread) {
				return cause.After(err, p.call.lastFailure())
			}
		}
		if record.isAccepted() {
			if p.order.replaces != "" { // An earlier transaction may have been revived, without this call's correction.
				return p.order.payload.conflictWith(record.payload)
			}
			return nil
		}

		// Nothing was paid, or the provider makes it safe to repeat the same key.
		if p.call.retry.next == stepCheckEvidence && !p.call.resume(ctx) {
			return cmp.Or(p.call.err(), errors.New("the provider accepted it, but "+record.lastEvent().Why))
		}
		req, err := p.prepare(ctx)
		if err != nil {
			return cause.After(err, p.call.lastFailure())
		}

		if record.isHeld() { // The chain has a payment that the journal may have forgotten.
			continue
		}

		// The retry loop calls commitSend before each attempt, and applyAttempt after it.
		if err := p.send(ctx, req); p.call.retry.next != stepCheckEvidence {
			return err
		}
	}
}

// admit refuses a record that is tied to another payload or account.
func (p *payment) admit(ctx context.Context, record *leasedRecord) error {
	unpaid := p.findsUnpaid(record.state)
	if record.isNew() || unpaid && !record.tied && len(record.replaced) == 0 {
		var err error
		p.payer, err = p.provider.identify(ctx, record.state)
		return err
	}
	err := p.compareWith(ctx, record.state)
	if unpaid && record.tied && errors.Is(err, ErrConflict) {
		return fmt.Errorf("%w; its first request may have reached Finrock, so only that request can be sent again", err)
	}
	return err
}

// findsUnpaid reports whether the record is NotExecuted, and this is the call that would send it. A re-issue
// that was refused can be corrected only by Reissue, not by a job that still has the old payload.
func (p *payment) findsUnpaid(s state) bool {
	return s.outcome == NotExecuted && p.order.replaces == s.lastReplaced()
}

// compareWith returns an ErrConflict that names the first field in which this call differs from the record.
func (p *payment) compareWith(ctx context.Context, s state) (err error) {
	if err := p.account.conflictWith(s); err != nil {
		return err
	}
	mayCorrect := p.order.replaces != "" && (!slices.Contains(s.replaced, p.order.replaces) || p.findsUnpaid(s) && !s.tied)
	if err := p.order.payload.conflictWith(s.payload); err != nil && !mayCorrect {
		return err
	}
	if p.payer, err = p.provider.identify(ctx, s); err != nil {
		return err
	}
	return p.payer.conflictWith(s)
}

// prepare gives an unpaid record this call's payload, takes its lane, and runs
// the provider's checks before sending.
func (p *payment) prepare(ctx context.Context) (request, error) {
	record := p.record
	if record.outcome == NotExecuted || record.isNew() {
		record.startOver(p.order.record.Kind, p.payer, p.order.payload)
	}
	if err := p.takeLaneInTurn(ctx, record, p.ticket); err != nil {
		return request{}, p.holdIfForgotten(ctx, err)
	}
	req, found, err := p.provider.prepare(ctx, record.state, p.order.body)
	record.apply(found)
	return req, err
}

// send runs the retry loop until the retry table stops it, or asks for evidence.
func (p *payment) send(ctx context.Context, req request) error {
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
	if err := record.keyExpiredError(now); err != nil {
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
	return nil
}

// applyAttempt notes how a send ended, and what that makes of the record.
func (p *payment) applyAttempt(ctx context.Context, a *attempt) error {
	p.record.endSend(a, p.call.retry, p.reply)
	if p.call.retry.next != stepRetry {
		return p.record.keyExpiredError(time.Now()) // The evidence check or the release saves it.
	}
	return p.record.save(ctx) // Otherwise a crash during the wait would leave needless doubt.
}
