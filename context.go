package payonce

import (
	"context"
	"errors"
	"time"
)

// ended returns why ctx has ended, or nil. It leaves out a cause that comes of
// another call, as in an errgroup: that says nothing about this one.
func ended(ctx context.Context) error {
	if ctx.Err() == nil {
		return nil
	}
	cause := context.Cause(ctx)
	_, foreign := errors.AsType[*Error](cause)
	for _, sentinel := range append(outcomeSentinels[:], ErrInvalid, ErrRejected, ErrConflict, ErrBlocked, ErrShortPaid) {
		foreign = foreign || errors.Is(cause, sentinel)
	}
	if foreign {
		return ctx.Err()
	}
	return onTopOf(ctx.Err(), cause)
}

// orEnded returns err, unless that is only the end of ctx as someone else reports it.
func orEnded(ctx context.Context, err error) error {
	if err != nil && ctx.Err() != nil && errors.Is(err, context.Cause(ctx)) {
		return ended(ctx)
	}
	return err
}

// detach returns a context that outlives ctx, for a time.
func detach(ctx context.Context, timeout time.Duration) (context.Context, context.CancelFunc) {
	return context.WithTimeout(context.WithoutCancel(ctx), timeout)
}

func sleep(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
	case <-ctx.Done():
	}
	return ended(ctx)
}
