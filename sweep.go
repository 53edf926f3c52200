package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"iter"

	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// sweepWidth is how many records CheckAll checks at once. A proof of absence takes
// two probes, over two minutes apart. Fewer would leave Knot's allowance idle, and
// many more would queue for it until MaxElapsed had passed.
const sweepWidth = 40

// A checked is one result of a sweep.
type checked struct {
	entry *Entry
	err   error
}

func (c *client) checkAll(ctx context.Context, filter Filter) iter.Seq2[*Entry, error] {
	return func(yield func(*Entry, error) bool) {
		sweep := func(ctx context.Context, emit func(checked)) { c.sweep(ctx, filter, emit) }
		for result := range wait.Stream(ctx, sweep) {
			if !yield(result.entry, result.err) {
				return
			}
		}
		if err := cause.FromContext(ctx); err != nil {
			yield(nil, fmt.Errorf("payonce: %w", err))
		}
	}
}

// sweep checks the records as the journal lists them, and returns once all its checks have ended.
func (c *client) sweep(ctx context.Context, filter Filter, emit func(checked)) {
	if len(filter.Outcomes) == 0 {
		return
	}
	var checks errgroup.Group
	checks.SetLimit(sweepWidth)
	for listed, err := range List(ctx, c.journal, filter) {
		if ctx.Err() != nil {
			break
		}
		if err != nil {
			emit(checked{err: err})
			continue
		}
		// Most other clients' records show as such without a request, or another read of the journal.
		if c.account.exactConflictWith(account{provider: listed.Provider, host: listed.Host, mode: listed.Mode}) != nil {
			continue
		}
		checks.Go(func() error {
			entry, err := c.checkRecord(ctx, listed.Record)
			_, foreign := errors.AsType[otherAccountError](err)
			cutShort := err != nil && ctx.Err() != nil
			if !foreign && !cutShort {
				emit(checked{cmp.Or(entry, listed), err})
			}
			return nil
		})
	}
	_ = checks.Wait() // Each check has emitted its own error.
}

// unsettled are the outcomes that a sweep checks unless its filter names others.
var unsettled = []Outcome{Unknown, Pending}
