package payonce

import (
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
)

// batchTurns decides which of a batch's rows may be in flight together. Two things at Knot go wrong
// only for transfers that overlap: its daily limit counts a transfer once that has confirmed, and
// the transfers that race to create its fee account for a token fail, all but one.
type batchTurns struct {
	knot *Knot

	mu         sync.Mutex
	firstRows  map[string]chan struct{} // by mint; holds a token while a row that may be its first is in flight
	knownMints map[string]bool          // those for which Knot has accepted a transfer
	dollars    []*dollarsSent           // in the last 24 hours, oldest first
	total      decimal.Decimal          // of dollars

	admitting  chan struct{} // is held while a row of dollars takes its turn, so that they go in the order in which they were counted
	inFlight   *semaphore.Weighted
	dailyLimit *decimal.Decimal // nil until it has been read; zero if there is none
}

// dollarsSent is what Knot may have counted for one call.
type dollarsSent struct {
	amount decimal.Decimal
	at     time.Time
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
	dollars *dollarsSent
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
		t.readLimit(ctx)
		r.dollars = &dollarsSent{at: time.Now()}
		total := t.add(r.dollars, value)
		if t.dailyLimit == nil || exceeds(total, *t.dailyLimit) {
			weight = alone
		}
	}
	if err := t.inFlight.Acquire(ctx, weight); err != nil {
		return err
	}
	r.weight = weight
	return nil
}

// readLimit reads Knot's daily limit, and what the journal shows of the day's spending, unless it has done so already.
func (t *batchTurns) readLimit(ctx context.Context) {
	if t.dailyLimit != nil {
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
	if httpx.HasStatus(err, http.StatusNotFound) { // An API in Knot's style need have no policy.
		t.dailyLimit = new(decimal.Zero)
	}
	if err != nil || t.countEarlierSends(ctx) != nil {
		return // This row goes alone, and the next one asks again.
	}
	t.dailyLimit = &policy.DailyLimitUSD
}

// countEarlierSends counts the dollars that the journal shows as sent in the last 24 hours.
func (t *batchTurns) countEarlierSends(ctx context.Context) error {
	c := t.knot.client
	payer, err := c.provider.identify(ctx, state{})
	if err != nil {
		return err
	}
	var earlier []*dollarsSent
	for row, err := range c.journal.List(ctx, Filter{ChangedWithin: limitPeriod}) {
		if err != nil {
			return err
		}
		s, err := decodeState(c.journal, row)
		if err != nil || s.payload.operation != knot.OpTransfer || !payer.maySpendFor(s.account) {
			continue
		}
		if spent := transferSpend(&s); knot.IsDollar(spent.asset) {
			earlier = append(earlier, &dollarsSent{amount: spent.amount.Mul(decimal.NewFromInt(sendsKnotCounts(s))), at: spent.at})
		}
	}
	slices.SortFunc(earlier, func(a, b *dollarsSent) int { return a.at.Compare(b.at) })
	t.mu.Lock()
	defer t.mu.Unlock()
	for _, sent := range earlier {
		t.total = t.total.Add(sent.amount)
	}
	t.dollars = append(earlier, t.dollars...)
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

// add counts more dollars for a call, and returns the total of the last 24 hours.
func (t *batchTurns) add(sent *dollarsSent, more decimal.Decimal) decimal.Decimal {
	t.mu.Lock()
	defer t.mu.Unlock()
	if sent.amount.IsZero() {
		t.dollars = append(t.dollars, sent)
	}
	sent.amount = sent.amount.Add(more)
	t.total = t.total.Add(more)
	for len(t.dollars) > 0 && time.Since(t.dollars[0].at) > limitPeriod+clockSlack {
		t.total = t.total.Sub(t.dollars[0].amount)
		t.dollars = t.dollars[1:]
	}
	return t.total
}

// end gives the turn back, with the result of its call.
func (r *rowTurn) end(s *state, err error) {
	t := r.turns
	if r.dollars != nil { // It was counted for one send.
		counted := r.sends
		if counted > 0 && s.outcome == NotExecuted && errors.Is(err, ErrRejected) {
			counted--
		}
		t.add(r.dollars, r.dollars.amount.Mul(decimal.NewFromInt(int64(counted-1))))
	}
	r.endFirstRow(s.outcome == Succeeded && err == nil)
	t.inFlight.Release(r.weight)
}

// noteEnding lets the token's next row go without waiting for this one's check, as Knot answers only once its transaction has landed.
func (r *rowTurn) noteEnding(ending Ending) { r.endFirstRow(ending == EndingAccepted) }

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
