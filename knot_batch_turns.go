package payonce

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"sync"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/sync/semaphore"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/httpx"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/wait"
)

// batchTurns decides which of a batch's rows may be in flight together. Two things at Knot go wrong
// only for transfers that overlap: its daily limit counts a transfer once that has confirmed, and
// the transfers that race to create its fee account for a token fail, all but one.
type batchTurns struct {
	knot *Knot

	mu         sync.Mutex
	firstRows  map[string]chan struct{} // by mint; holds a token while a row that may be its first is in flight
	knownMints map[string]bool          // those for which Knot has accepted a transfer
	dollars    tally
	unpriced   tally // counts the sends that are not of dollars, as Knot does not report its prices

	admitting chan struct{} // is held while a row of dollars takes its turn, so that they go in the order in which they were counted
	inFlight  *semaphore.Weighted
	policy    *Policy // nil until it has been read
	notFound  bool    // the last read of the policy got a 404
}

// A tally adds up what Knot may have counted in the last 24 hours.
type tally struct {
	calls []*tallied // oldest first
	total decimal.Decimal
}

// tallied is one call's part of a tally.
type tallied struct {
	amount decimal.Decimal
	at     time.Time
}

// add counts more for a call.
func (t *tally) add(call *tallied, more decimal.Decimal) {
	if call.amount.IsZero() {
		t.calls = append(t.calls, call)
	}
	call.amount = call.amount.Add(more)
	t.total = t.total.Add(more)
	for len(t.calls) > 0 && time.Since(t.calls[0].at) > limitPeriod+clockSlack {
		t.total = t.total.Sub(t.calls[0].amount)
		t.calls = t.calls[1:]
	}
}

// addEarlier counts calls that were made before the tally began.
func (t *tally) addEarlier(calls []*tallied) {
	slices.SortFunc(calls, func(a, b *tallied) int { return a.at.Compare(b.at) })
	for _, call := range calls {
		t.total = t.total.Add(call.amount)
	}
	t.calls = append(calls, t.calls...)
}

// alone is the weight of a row that no other may overlap.
const alone = math.MaxInt32

func newBatchTurns(k *Knot) *batchTurns {
	return &batchTurns{
		knot: k, firstRows: map[string]chan struct{}{}, knownMints: map[string]bool{},
		admitting: make(chan struct{}, 1), inFlight: semaphore.NewWeighted(alone),
	}
}

// A rowTurn is one call's place among those in flight.
type rowTurn struct {
	turns   *batchTurns
	mint    string
	sends   int // the call counts its own
	isFirst chan struct{}
	weight  int64
	tally   *tally
	counted tallied
}

// await returns once the order may be in flight. Its error says that ctx has ended.
func (t *batchTurns) await(ctx context.Context, o order) (*rowTurn, error) {
	turn := &rowTurn{turns: t, mint: o.payload.value(fieldMint)}
	err := turn.awaitFirstRow(ctx)
	if err == nil {
		err = turn.awaitRoom(ctx, amount.Parse(o.payload.value(fieldAmount)))
	}
	if err != nil {
		turn.end(&state{}, err)
	}
	return turn, err
}

// awaitFirstRow lets one row of a token go at a time, until Knot has accepted one.
func (r *rowTurn) awaitFirstRow(ctx context.Context) error {
	t := r.turns
	t.mu.Lock()
	if t.firstRows[r.mint] == nil {
		t.firstRows[r.mint] = make(chan struct{}, 1)
	}
	first := t.firstRows[r.mint]
	t.mu.Unlock()

	if r.mint == solana.Native || t.isKnown(r.mint) {
		return nil
	}
	select {
	case first <- struct{}{}:
	case <-ctx.Done():
		return cause.FromContext(ctx)
	}
	if t.isKnown(r.mint) {
		<-first
		return nil
	}
	r.isFirst = first
	return nil
}

func (t *batchTurns) isKnown(mint string) bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	return t.knownMints[mint]
}

// awaitRoom lets a row overlap others only if Knot's daily limit has room for them all.
func (r *rowTurn) awaitRoom(ctx context.Context, value decimal.Decimal) error {
	t := r.turns
	select {
	case t.admitting <- struct{}{}:
		defer func() { <-t.admitting }()
	case <-ctx.Done():
		return cause.FromContext(ctx)
	}
	weight := int64(1)
	if knot.IsDollar(r.mint) {
		t.readPolicy(ctx)
		if r.count(&t.dollars, value); t.mayPassLimit() {
			weight = alone
		}
	} else {
		r.count(&t.unpriced, decimal.NewFromInt(1))
	}
	if err := t.inFlight.Acquire(ctx, weight); err != nil {
		return err
	}
	r.weight = weight
	return nil
}

// count adds to what Knot may count for the call.
func (r *rowTurn) count(in *tally, more decimal.Decimal) {
	r.turns.mu.Lock()
	defer r.turns.mu.Unlock()
	r.tally = in
	r.counted.at = cmp.Or(r.counted.at, time.Now())
	in.add(&r.counted, more)
}

// mayPassLimit reports whether all that has been counted may pass Knot's daily limit.
func (t *batchTurns) mayPassLimit() bool {
	t.mu.Lock()
	defer t.mu.Unlock()
	if t.policy == nil {
		return true
	}
	mostUnpriced := t.unpriced.total.Mul(t.policy.MaxSingleTransactionUSD)
	return exceeds(t.dollars.total.Add(mostUnpriced), t.policy.DailyLimitUSD)
}

// readPolicy reads Knot's limits, and what the journal shows of the day's spending, unless it has done so already.
func (t *batchTurns) readPolicy(ctx context.Context) {
	if t.policy != nil {
		return
	}
	c := t.knot.client
	ctx, cancel := c.limitTime(ctx)
	defer cancel()
	var policy *Policy
	err := c.poller.Until(ctx, func() (done bool, err error) {
		policy, err = t.knot.Policy(ctx)
		return !httpx.HasStatus(err, http.StatusTooManyRequests), err
	})
	// An API in Knot's style need have no policy. But a proxy can give a 404 too, so it takes two.
	notFound := httpx.HasStatus(err, http.StatusNotFound)
	if notFound && t.notFound {
		t.policy = &Policy{}
	}
	t.notFound = notFound
	if err != nil || t.countEarlierSends(ctx) != nil {
		return // Without a policy this row goes alone, and the next one asks again.
	}
	t.policy = policy
}

// countEarlierSends counts what the journal shows as sent in the last 24 hours.
func (t *batchTurns) countEarlierSends(ctx context.Context) error {
	c := t.knot.client
	payer, err := c.provider.identify(ctx, state{})
	if err != nil {
		return err
	}
	var dollars, unpriced []*tallied
	for row, err := range c.journal.List(ctx, Filter{ChangedWithin: limitPeriod}) {
		if err != nil {
			return err
		}
		s, err := decodeState(c.journal, row)
		if err != nil || !payer.maySpendFor(s.account) {
			continue
		}
		sends := decimal.NewFromInt(sendsKnotCounts(s))
		if spent, isTransfer := s.spend(); isTransfer && knot.IsDollar(spent.asset) {
			dollars = append(dollars, &tallied{amount: spent.amount.Mul(sends), at: spent.at})
		} else {
			unpriced = append(unpriced, &tallied{amount: sends, at: cmp.Or(s.lastSent, row.Updated)})
		}
	}
	t.mu.Lock()
	defer t.mu.Unlock()
	t.dollars.addEarlier(dollars)
	t.unpriced.addEarlier(unpriced)
	return nil
}

// sendsKnotCounts returns how many of a record's sends Knot may have counted. It counts even one that failed on chain.
func sendsKnotCounts(s state) (n int64) {
	for _, event := range s.history {
		if event.Key != "" && event.Ending != EndingRefused && event.Ending != EndingNotSent {
			n++
		}
	}
	if n == 0 && !s.outcome.unpaid() { // It is held or imported, and Knot may have made its payment.
		return 1
	}
	return n
}

// end gives the turn back, with the result of its call.
func (r *rowTurn) end(s *state, err error) {
	t := r.turns
	if r.tally != nil { // It was counted for one send.
		counted := r.sends
		if counted > 0 && s.outcome == NotExecuted && errors.Is(err, ErrRejected) {
			counted--
		}
		r.count(r.tally, r.counted.amount.Mul(decimal.NewFromInt(int64(counted-1))))
	}
	r.endFirstRow(s.outcome == Succeeded && err == nil)
	t.inFlight.Release(r.weight)
}

// noteEnding lets the token's next row go without waiting for this one's check, as Knot answers only once its transaction has landed.
func (r *rowTurn) noteEnding(ctx context.Context, ending Ending, signature string) {
	if r.isFirst != nil {
		r.endFirstRow(ending == EndingAccepted && !r.turns.seemsToHaveFailed(ctx, signature))
	}
}

// seemsToHaveFailed reports whether the node shows, before it is final, that a transaction has failed. Knot answers 200 for those too.
func (t *batchTurns) seemsToHaveFailed(ctx context.Context, signature string) bool {
	if t.knot.chain == nil {
		return false
	}
	ctx, cancel := context.WithTimeout(ctx, confirmTime)
	defer cancel()
	var txs []*solana.Transaction
	poller := wait.Poller{InitialWait: confirmTime / 10, MaxWait: confirmTime / 2}
	err := poller.Until(ctx, func() (done bool, err error) {
		txs, _ = t.knot.chain.chain.Transactions.All(ctx, []solana.Entry{{Signature: signature, Unfinal: true}})
		return txs[0] != nil, nil
	})
	return err == nil && txs[0].Failed
}

// confirmTime is how long the node is given to show a transaction that Knot has seen confirmed.
const confirmTime = 3 * time.Second

func (r *rowTurn) endFirstRow(accepted bool) {
	if accepted {
		r.turns.mu.Lock()
		r.turns.knownMints[r.mint] = true
		r.turns.mu.Unlock()
	}
	if r.isFirst != nil {
		<-r.isFirst
		r.isFirst = nil
	}
}
