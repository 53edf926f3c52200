package payonce

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/internal/wait"
)

// maxBatch limits the rows of a batch. At Knot's allowance, this many take almost six days.
const maxBatch = 250_000

// A TransferResult is what [Knot.Transfer] returned for one row of a batch.
type TransferResult struct {
	Request TransferRequest
	Receipt *Receipt
	Err     error // an [*Error], or nil if the record is paid in full
}

// TransferAll pays a batch as fast as Knot allows, and returns a result for each
// row, in the order given. Running it again pays only the rest. The rows for one
// recipient are paid one after another, in their order.
//
// A bad row stops no other, and rows that share a record are all refused. A row
// that is Retryable is called three times at most, not counting the 429s of Knot's rate limiter, or waits for funds,
// while other rows are accepted. If a row must wait for longer than MaxElapsed, as at Knot's daily
// limit, or meets a PerDay [Limit], the batch stops, though calls that have sent run to their end.
// Rows that it did not reach, then or when ctx ends, take their outcome from the journal and,
// with SolanaRPC, from a search that runs as the batch starts.
//
// Knot checks its daily limit before a transfer, and counts the transfer only later. So a row of a
// dollar stablecoin that might pass that limit is sent alone, and so is each token's first row.
//
// progress may be nil. It gets each row's result once, on the caller's goroutine.
//
// The error is nil only if every row is paid in full. It matches no outcome, since
// each row has its own. A batch of over 250,000 rows is [ErrInvalid], with no results.
func (k *Knot) TransferAll(ctx context.Context, batch []TransferRequest, progress func(TransferResult)) ([]TransferResult, error) {
	if err := checkBatchSize(batch); err != nil {
		return nil, fmt.Errorf("payonce: %w", err)
	}
	run := &batchRun{client: k.client, server: k.server, rows: batch, shared: sharedRecordErrors(batch)}
	run.paid = make([]atomic.Pointer[bool], len(batch))
	results := make([]TransferResult, len(batch))
	if k.chain != nil {
		run.search = k.chain.beginBatchSearch(ctx, batch, run.isPaid)
		defer run.search.end()
	}
	run.turns = newBatchTurns(k)
	for done := range wait.Stream(ctx, run.payAll) {
		results[done.row] = done.result
		if progress != nil {
			progress(done.result)
		}
	}
	return results, batchError(results, run.stopReason)
}

// checkBatchSize returns an ErrInvalid if a batch has too many rows.
func checkBatchSize(batch []TransferRequest) error {
	if len(batch) > maxBatch {
		return cause.Invalidf("batch: it has %d rows, and the limit is %d: split it", len(batch), maxBatch)
	}
	return nil
}

// sharedRecordErrors returns an error for each row: an ErrInvalid if another row has
// its record, and otherwise nil. Nothing shows which of such rows was meant, or
// whether both are owed, so all are refused.
func sharedRecordErrors(batch []TransferRequest) []error {
	errs := make([]error, len(batch))
	firstRow := make(map[string]int, len(batch))
	for row, req := range batch {
		id := req.Record.SequenceID()
		first, seen := firstRow[id]
		if !seen {
			firstRow[id] = row
			continue
		}
		errs[row] = cause.Invalidf("Record: batch[%d] and batch[%d] share it, and each payment needs its own", first, row)
		errs[first] = cmp.Or(errs[first], errs[row])
	}
	return errs
}

// batchError returns nil if every row is paid in full. stopReason is why the batch ended early, if it did.
func batchError(results []TransferResult, stopReason error) error {
	failures := 0
	var first error
	for _, r := range results {
		if r.Err != nil {
			failures++
			first = cmp.Or(first, r.Err)
		}
	}
	if failures == 0 {
		return nil
	}
	summary := fmt.Sprintf("payonce: %d of %d transfers ended with an error, which says for each whether money moved", failures, len(results))
	if stopReason != nil {
		return cause.Opaque(fmt.Sprintf("%s; the batch stopped early: %v", summary, stopReason), stopReason)
	}
	return fmt.Errorf("%s; the first is %s", summary, strings.TrimPrefix(first.Error(), "payonce: "))
}

const (
	// maxRowCalls is how often a batch calls a row that is Retryable.
	maxRowCalls = 3
	// batchWidth is how many recipients are paid at once: Knot's allowance for a
	// minute, and some more for the rows that are waiting for a proof.
	batchWidth = 40
)

// A batchRun is one call of TransferAll. It decides only when each row is called: every row takes the path in pay.go.
type batchRun struct {
	client *client
	server *knotServer
	rows   []TransferRequest
	shared []error      // by row: see [sharedRecordErrors]
	search *batchSearch // nil with TrustAPI
	turns  *batchTurns
	paid   []atomic.Pointer[bool] // by row: see isPaid

	running    context.Context // ends when no more rows may be sent
	stop       context.CancelCauseFunc
	stopReason error // set once payAll has returned

	paying  chan struct{} // holds a token for each recipient that is being paid
	unsent  atomic.Int64  // the recipients whose first row has neither been sent nor ended
	allSent chan struct{} // closed once there are none

	lastAccepted atomic.Pointer[time.Time] // when Knot last accepted a row, or else when the batch began
	journalHangs atomic.Bool               // a read for a row that was not reached has timed out
}

// isPaid reports whether a row's record was paid when the batch first looked. Such a
// row needs no search and no turn, so that a rerun with nothing to do makes no request.
func (b *batchRun) isPaid(ctx context.Context, row int) bool {
	if known := b.paid[row].Load(); known != nil {
		return *known
	}
	stored, err := b.client.loadRow(ctx, ByID, b.rows[row].Record.SequenceID())
	paid := err == nil && stored.Outcome == Succeeded
	b.paid[row].Store(&paid)
	return paid
}

// A finishedRow is the last result of the row with that index.
type finishedRow struct {
	row    int
	result TransferResult
}

// A recipient is the rows for one address, which are paid in their order.
type recipient struct {
	rows     []int
	noteSent func() // takes it off the batch's unsent recipients, the first time that it is called
}

// A longWaitError stops a batch, and is the cause for the rows that were not reached.
type longWaitError struct {
	id   string // of the record that was told to wait
	wait time.Duration

	overLimit bool // it has met a PerDay limit
}

func (e longWaitError) Is(target error) bool { return e.overLimit && target == ErrOverLimit }

func (e longWaitError) Error() string {
	if e.overLimit {
		return fmt.Sprintf("%s is over a PerDay limit for the next %v", e.id, e.wait.Round(time.Second))
	}
	return fmt.Sprintf("%s was told to wait %v, which is longer than MaxElapsed", e.id, e.wait.Round(time.Second))
}

// RetryAdvice implements [cause.RetryAdviser].
func (e longWaitError) RetryAdvice() (bool, time.Duration) { return true, e.wait }

// payAll pays the recipients side by side, and emits one result for every row.
func (b *batchRun) payAll(ctx context.Context, emit func(finishedRow)) {
	b.running, b.stop = context.WithCancelCause(ctx)
	defer b.stop(nil)
	groups := b.rowsByRecipient()
	b.unsent.Store(int64(len(groups)))
	b.lastAccepted.Store(new(time.Now()))
	b.allSent = make(chan struct{})
	b.paying = make(chan struct{}, batchWidth)

	var payers sync.WaitGroup
	for _, rows := range groups {
		to := recipient{rows: rows, noteSent: sync.OnceFunc(func() {
			if b.unsent.Add(-1) == 0 {
				close(b.allSent)
			}
		})}
		b.paying <- struct{}{}
		payers.Go(func() {
			defer func() { <-b.paying }()
			for _, row := range rows {
				result := b.payRow(ctx, to, row)
				to.noteSent()
				emit(finishedRow{row, result})
			}
		})
	}
	payers.Wait()
	b.stopReason = b.whyStopped()
}

// rowsByRecipient groups the rows' indexes. The longest groups come first, because they take longest.
func (b *batchRun) rowsByRecipient() (groups [][]int) {
	groupOf := map[string]int{}
	for row, req := range b.rows {
		to := text.Trim(req.To)
		if _, seen := groupOf[to]; !seen {
			groupOf[to] = len(groups)
			groups = append(groups, nil)
		}
		groups[groupOf[to]] = append(groups[groupOf[to]], row)
	}
	slices.SortStableFunc(groups, func(a, b []int) int { return len(b) - len(a) })
	return groups
}

// payRow calls a row until it is paid, or calling again is no use, or the batch has stopped.
func (b *batchRun) payRow(ctx context.Context, to recipient, row int) TransferResult {
	policy := &b.client.api.policy
	o := b.server.transferOrder(b.rows[row])
	o.halt = b.shared[row]
	if b.search != nil {
		o.searchedEarlier = func() error { return b.search.resultOf(ctx, row) }
	}

	for calls := 0; ; {
		if b.running.Err() != nil {
			return b.unreached(ctx, row, o)
		}
		s, err := b.callInTurn(ctx, row, o, to, calls == 0 && b.mayWaitForOthers(to))
		if errors.Is(err, errBatchStopped) && cause.Retryable(err) {
			return b.unreached(ctx, row, o)
		}
		result := TransferResult{b.rows[row], receiptOf(s), err}
		if result.Receipt != nil && !result.Receipt.Replayed {
			b.lastAccepted.Store(new(time.Now()))
		}
		e, failed := errors.AsType[*Error](err)
		if !failed || !e.Retryable {
			return result
		}
		if !b.hasLostItsTurn(e) {
			calls++
		}

		limit, isOverLimit := errors.AsType[*overLimitError](err)
		switch {
		case errors.Is(err, errPostponed):
			b.awaitAllSent()
			continue
		case isOverLimit && !limit.perDay:
			return result
		case isOverLimit, e.RetryAfter > policy.MaxElapsed:
			b.stop(longWaitError{id: o.record.SequenceID(), wait: e.RetryAfter, overLimit: isOverLimit})
		}
		if calls == maxRowCalls || wait.Sleep(b.running, max(e.RetryAfter, policy.MaxWait)) != nil {
			return result
		}
	}
}

// hasLostItsTurn reports whether others have only come first, for the wallet's allowance or its funds, while the batch still gets some.
func (b *batchRun) hasLostItsTurn(e *Error) bool {
	isLimiters := e.HTTPStatus == http.StatusTooManyRequests && e.Code == knot.RateLimitCode
	isBatchMoving := time.Since(*b.lastAccepted.Load()) <= b.client.api.policy.MaxElapsed
	return (isLimiters || mustWait(e)) && isBatchMoving
}

// callInTurn is callRow once the row may be in flight beside the others.
func (b *batchRun) callInTurn(ctx context.Context, row int, o order, to recipient, mayPostpone bool) (*state, error) {
	if cmp.Or(o.invalid, o.halt, o.record.validate()) != nil || b.isPaid(b.running, row) { // It will not be sent.
		return b.client.pay(ctx, o)
	}
	turn, err := b.turns.await(b.running, o)
	if err != nil {
		return nil, errBatchStopped
	}
	s, err := b.callRow(ctx, o, to, mayPostpone, turn)
	turn.end(s, err)
	return s, err
}

// The causes with which a batch ends one of its own calls.
var (
	errBatchStopped = errors.New("the batch stopped")
	errPostponed    = errors.New("the batch sends its other rows first")
)

// callRow makes one call for a row, and ends it early with one of the causes above.
func (b *batchRun) callRow(ctx context.Context, o order, to recipient, mayPostpone bool, turn *rowTurn) (*state, error) {
	ctx, cancel := context.WithCancelCause(ctx)
	defer cancel(nil)

	// A stop ends the call only until its first send. After that it would leave the record in doubt.
	ignoreStop := sync.OnceValue(context.AfterFunc(b.running, func() { cancel(errBatchStopped) }))
	defer ignoreStop()
	postpone := time.AfterFunc(wait.Forever, func() {
		if mayPostpone && b.isNearTheEnd() {
			cancel(errPostponed)
		}
	})
	defer postpone.Stop()

	o.goesAlone = turn.weight == alone
	o.sent = turn.noteEnding
	o.maySend = func() error {
		if !ignoreStop() {
			return errBatchStopped
		}
		turn.sends++
		to.noteSent()
		postpone.Reset(b.client.api.policy.AttemptTimeout + postponeAfter)
		return nil
	}
	return b.client.pay(ctx, o)
}

// Near the end, rows that were never sent go before rows in doubt. A batch ends with minutes
// of idle allowance while its last proofs run, and the postponed rows use that time.
const (
	// postponeAfter is how long after its send has ended a row is postponed. By
	// then a payment would be final, and a proof has begun but not yet probed.
	postponeAfter = time.Minute
	// lastStretch is how many unsent recipients count as near the end. It keeps a doubt from waiting over a quarter of an hour.
	lastStretch = 450
)

// mayWaitForOthers reports whether a recipient's row can need a proof, and keeps no other row waiting meanwhile.
func (b *batchRun) mayWaitForOthers(to recipient) bool {
	return len(to.rows) == 1 && b.client.account.mode == modeChain
}

func (b *batchRun) isNearTheEnd() bool {
	unsent := b.unsent.Load()
	return unsent > 0 && unsent <= lastStretch
}

// awaitAllSent gives a postponed row's place to another, until all have been sent.
// It needs no context: once the batch has stopped, the unsent rows end at once.
func (b *batchRun) awaitAllSent() {
	<-b.paying
	<-b.allSent
	b.paying <- struct{}{}
}

// unreached returns the result of a row that the batch stopped short of. It sends nothing, and asks the journal.
func (b *batchRun) unreached(ctx context.Context, row int, o order) TransferResult {
	o.halt = cmp.Or(o.halt, fmt.Errorf("%w: %w", errBatchStopped, b.whyStopped()))
	// The read outlives ctx. If every row waited for a journal that hangs, a stopped batch could run on for hours.
	if b.journalHangs.Load() && o.record.validate() == nil {
		return TransferResult{Request: b.rows[row], Err: newError(o.record.SequenceID(), Unknown, cause.After(errJournalHangs, cmp.Or(o.invalid, o.halt)))}
	}
	start := time.Now()
	s, err := b.client.pay(ctx, o)
	if cause.IsJournal(err) && time.Since(start) >= rereadTimeout {
		b.journalHangs.Store(true)
	}
	return TransferResult{b.rows[row], receiptOf(s), err}
}

var errJournalHangs = cause.Journal(errors.New("it did not answer for an earlier row"))

// whyStopped returns why no more rows may be sent, or nil if they may.
func (b *batchRun) whyStopped() error {
	if long, ok := errors.AsType[longWaitError](context.Cause(b.running)); ok {
		return long
	}
	return cause.FromContext(b.running)
}
