package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// This file lets one unsettled record at a time have a lane. See [terms.lane].

// laneTicket returns a ticket for this client's queue for a payload's lane, or nil
// if it needs no lane. Only the first in that queue asks the journal for the lane.
func (c *client) laneTicket(p payload) *wait.Ticket {
	// The wallet may not be known yet, but a client has only one.
	unpaid := state{account: c.account, payload: p}
	if lane := unpaid.terms().lane; lane != "" {
		return c.laneQueues.Ticket(lane)
	}
	return nil
}

// joinLaneQueue takes a place in the queue for a payload's lane, and does not wait. It
// must come before any I/O, since calls that share a lookup wake in no fixed order.
func (c *client) joinLaneQueue(p payload) *wait.Ticket {
	ticket := c.laneTicket(p)
	if ticket != nil {
		ticket.Join()
	}
	return ticket
}

// takeLane claims the record together with its lane, if it needs one.
// It queues behind the calls that this client has begun for that lane.
func (c *client) takeLane(ctx context.Context, record *leasedRecord) error {
	ticket := c.laneTicket(record.payload)
	defer ticket.Leave()
	return c.takeLaneInTurn(ctx, record, ticket)
}

// takeLaneInTurn is takeLane for a call that has its own ticket.
func (c *client) takeLaneInTurn(ctx context.Context, record *leasedRecord, ticket *wait.Ticket) error {
	lane := record.terms().lane
	if lane == "" {
		return nil
	}
	// The record that has the lane must not queue, because those ahead are waiting for it.
	if record.savedLane() != lane {
		if err := ticket.Wait(ctx); err != nil {
			return c.stillQueued(ctx, lane, err)
		}
	}
	record.inLane = true
	for {
		if err := record.save(ctx); !errors.Is(err, ErrTaken) {
			return err
		}
		if err := c.awaitLane(ctx, record); err != nil {
			return err
		}
	}
}

// stillQueued returns the error of a call that ended before its turn. It names the record in the lane, if it can.
func (c *client) stillQueued(ctx context.Context, lane string, err error) error {
	detached, cancel := wait.Detach(ctx, rereadTimeout)
	defer cancel()
	other, _ := c.loadRow(detached, ByLane, lane)
	return blockedBy(ctx, cmp.Or(other.ID, "an earlier call's record"), err)
}

// awaitLane returns once it has seen the record's lane free. If the record in the
// lane was abandoned, awaitLane checks that record's evidence, but never sends it.
func (c *client) awaitLane(ctx context.Context, record *leasedRecord) error {
	for nextWait := busyBackoff(); ; {
		other, err := c.load(ctx, ByLane, record.terms().lane)
		switch {
		case errors.Is(err, ErrNotFound):
			return cause.FromContext(ctx)
		case err != nil:
			return err
		case other.id == record.id && record.written:
			return errLeaseLost
		case other.id == record.id:
			return errRaced
		case other.isBusy():
			err = wait.Sleep(ctx, nextWait())
		default:
			if err = c.settleFor(ctx, other); other.released && other.savedLane() == "" {
				err = nil // It has left the lane.
			}
		}
		if err != nil && !errors.Is(err, errRaced) {
			return blockedBy(ctx, other.id, err)
		}
	}
}

// blockedBy names the record in the lane. That record's error is shown only as
// text, because it is not this record's cause.
func blockedBy(ctx context.Context, id string, theirs error) error {
	text := fmt.Sprintf("%s, a payment to the same recipient, must be settled first (%v)", id, theirs)
	if cause.Retryable(theirs) {
		return fmt.Errorf("%w: %w", ErrBlocked, cause.Opaque(text, cause.FromContext(ctx)))
	}
	err := fmt.Errorf("%w: %w", ErrBlocked, cause.Manual(text))
	if errors.Is(theirs, cause.ErrPossiblePayment) {
		return cause.Marked(err, errLaneUndecided)
	}
	return err
}

var errLaneUndecided = errors.New("only a person can say whether a payment is that of the record in the lane")

// takeLaneToClaim is takeLane for a record to which a person gives a payment. The record in the lane is settled
// first, as the payment may be its own. If only a person can tell, this is their answer, and no lane is needed.
func (c *client) takeLaneToClaim(ctx context.Context, record *leasedRecord) error {
	err := c.takeLane(ctx, record)
	if errors.Is(err, errLaneUndecided) {
		record.inLane = false
		return record.save(ctx)
	}
	return err
}
