package payonce

import (
	"context"
	"errors"
	"fmt"
)

// takeLane claims the record together with its lane. A wallet has one unsettled
// transfer to each recipient, so that no search can find a look-alike's payment.
func (r *chainRail) takeLane(ctx context.Context, h *hold) error {
	h.lane = h.Cluster + " " + h.Wallet + " " + h.field("To")
	for {
		if err := h.save(ctx); !errors.Is(err, ErrTaken) {
			return err
		}
		if err := r.awaitLane(ctx, h); err != nil {
			return err
		}
	}
}

// awaitLane returns when the lane was last seen free. If the record in it was
// abandoned, it runs that record's check, and never its send.
func (r *chainRail) awaitLane(ctx context.Context, h *hold) error {
	for waits := leaseWaits(); ; {
		other, err := r.load(ctx, ByLane, h.lane)
		switch {
		case errors.Is(err, ErrNotFound):
			return ended(ctx)
		case err != nil:
			return err
		case other.row.ID == h.row.ID && h.claimed:
			return errLeaseLost
		case other.row.ID == h.row.ID:
			return errRaced
		case other.busy():
			err = sleep(ctx, waits())
		case other.Outcome.settled(): // its holder died before it sent
			err = other.close(ctx, nil)
		default:
			err = other.close(ctx, r.check(ctx, other))
		}
		if err != nil && !errors.Is(err, errRaced) {
			return blockedBy(ctx, other.row.ID, err)
		}
	}
}

// blockedBy names the record in the lane. Its trouble is shown as text only: it is not this record's cause.
func blockedBy(ctx context.Context, id string, trouble error) error {
	text := fmt.Sprintf("%s, a transfer to the same recipient, must be settled first (%v)", id, trouble)
	if !retryable(trouble) {
		return fmt.Errorf("%w: %w", ErrBlocked, deadEnd(text))
	}
	return fmt.Errorf("%w: %w", ErrBlocked, &opaqueError{text, ended(ctx)})
}
