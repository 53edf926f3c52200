package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/httpx"
)

// searchGrace is how long a batch that has stopped waits for its search, so that the rows it did not reach can be NotExecuted.
const searchGrace = 30 * time.Second

// A batchSearch looks for forgotten payments of all of a batch's rows, behind the batch's own
// calls. It decides only what is reported of a row that no call has searched for, and never a send.
type batchSearch struct {
	results []atomic.Pointer[error] // by row; nil until it has been searched for
	stop    context.CancelFunc
	done    chan struct{}
	err     error // why it ended early; set once done is closed

	graceEnds func() time.Time
}

func (p *chainProvider) beginBatchSearch(ctx context.Context, batch []TransferRequest) *batchSearch {
	ctx, stop := context.WithCancel(httpx.WithPriority(ctx, httpx.Poll))
	b := &batchSearch{
		results:   make([]atomic.Pointer[error], len(batch)),
		stop:      stop,
		done:      make(chan struct{}),
		graceEnds: sync.OnceValue(func() time.Time { return time.Now().Add(searchGrace) }),
	}
	go func() {
		defer close(b.done)
		b.err = b.run(ctx, p, batch)
	}()
	return b
}

func (b *batchSearch) end() {
	b.stop()
	<-b.done
}

func (b *batchSearch) run(ctx context.Context, p *chainProvider, batch []TransferRequest) error {
	// The rows that are paid are left out, so that a rerun with nothing to do makes no request.
	var rows []int
	var payloads []payload
	for row, req := range batch {
		o := p.transferOrder(req)
		if o.invalid != nil {
			continue
		}
		if stored, err := p.records.loadRow(ctx, ByID, req.Record.SequenceID()); err == nil && stored.Outcome == Succeeded {
			continue
		}
		rows = append(rows, row)
		payloads = append(payloads, o.payload)
	}
	if len(rows) == 0 {
		return nil
	}
	payer, err := p.identify(ctx, state{})
	if err != nil {
		return err
	}
	transfers := make([]chaincheck.Transfer, len(rows))
	for i, asked := range payloads {
		transfers[i] = *chainRecord(state{account: payer, payload: asked}).Transfer
	}

	shared := p.newSharedSearch(transfers)
	return p.forEachSnapshot(ctx, transfers, func(ctx context.Context, i int, snapshot *chaincheck.Snapshot) error {
		var result error
		if snapshot.CheckRequest(payer.cluster) == nil {
			filter := p.lookAlikeFilter(state{payload: payloads[i]})
			filter.Shared = shared
			lookAlikes, _, err := p.chain.FindLookAlikes(ctx, snapshot, filter)
			if err != nil {
				return err
			}
			if len(lookAlikes) > 0 {
				result = errors.New("the wallet has made a payment like it that this journal does not have: " + lookAlikes[0].Signature)
			}
		}
		b.results[rows[i]].Store(&result)
		return nil
	})
}

// resultOf returns nil if the row has been searched for, and has no look-alike.
func (b *batchSearch) resultOf(ctx context.Context, row int) error {
	if b.results[row].Load() == nil {
		select {
		case <-b.done:
		case <-ctx.Done():
		case <-time.After(time.Until(b.graceEnds())):
		}
	}
	if result := b.results[row].Load(); result != nil {
		return *result
	}
	select {
	case <-b.done:
		return cause.Opaque(fmt.Sprintf("%v: %v", errSearchFailed, cmp.Or(b.err, errNoSearch)), nil)
	default:
		return errNoSearch
	}
}
