package payoutfile

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/wait"
)

// retryPause is the least time between two calls for the same thing.
const retryPause = 5 * time.Second

// An answer is what one call has said about a row.
type answer struct {
	row       *plannedRow
	outcome   payonce.Outcome // if err is nil
	reference string
	err       *payonce.Error

	isAmountSeen bool // as in [plannedRow]
}

func asError(err error) *payonce.Error {
	if err == nil {
		return nil
	}
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok {
		return &payonce.Error{Outcome: payonce.Unknown, Err: err}
	}
	return e
}

// Pay sends the rows that are owed, as fast as the provider allows, and settles those in doubt.
// What became of each row is in [Plan.Result]. To resume, plan and pay the same file again.
//
// A recipient's rows of one asset go in the order of their ranks. The rest are not sent once one has ended in
// a conflict or with no answer: if the journal has lost payments, that may be the only sign that the ranks have moved.
//
// progress may be nil. It is told how many of the rows have ended, on the caller's goroutine. The error is
// an [*Error] if the plan has problems, and nothing is then sent. Any other says why the run stopped early.
func (p *Plan) Pay(ctx context.Context, progress func(done, total int)) error {
	if len(p.Problems) > 0 {
		return &Error{Problems: p.Problems}
	}
	p.linkRanks()
	queues := p.openRowsByPayee()
	total, done := len(p.rows)-p.Count(Paid)-p.Count(Cancelled), 0

	// Each round pays every recipient's next row, as a client's batch would not stop at a conflict.
	var stopped error
	for len(queues) > 0 && stopped == nil {
		queues = p.verifyEarlierRows(ctx, queues)
		round := make([]*plannedRow, len(queues))
		for i, queue := range queues {
			round[i] = queue[0]
			round[i].answer = nil
		}
		stopped = p.sender.send(ctx, round, func(a answer) {
			a.row.note(a)
			if done++; progress != nil {
				progress(done, total)
			}
		})
		stopped = cmp.Or(context.Cause(ctx), stopped)
		for i, queue := range queues {
			queues[i] = p.advance(queue, stopped != nil)
		}
		queues = slices.DeleteFunc(queues, func(queue []*plannedRow) bool { return len(queue) == 0 })
	}
	return cmp.Or(stopped, p.readPayments(ctx))
}

// verifyEarlierRows returns the queues whose next row may be sent, as the payment before it is known to be its own row's.
func (p *Plan) verifyEarlierRows(ctx context.Context, queues [][]*plannedRow) [][]*plannedRow {
	var earlier []*plannedRow
	placeAfter := map[*plannedRow]int{}
	for i, queue := range queues {
		if row := queue[0].lastAccepted(); row != nil && !queue[0].wasAccepted {
			earlier = append(earlier, row)
			placeAfter[row] = i
		}
	}
	for _, a := range p.sender.verify(ctx, earlier) {
		result := behindUnsettled(a.row)
		if errors.Is(a.err, payonce.ErrConflict) {
			a.row.note(a)
			result = behindConflict(a.row)
		}
		withhold(queues[placeAfter[a.row]], result)
		queues[placeAfter[a.row]] = nil
	}
	return slices.DeleteFunc(queues, func(queue []*plannedRow) bool { return queue == nil })
}

// lastAccepted returns the nearest of the recipient's earlier rows that has a transaction and is not cancelled, or nil.
func (r *plannedRow) lastAccepted() *plannedRow {
	row := r.earlier
	for row != nil && (row.result.Reference == "" || row.result.State == Cancelled) {
		row = row.earlier
	}
	return row
}

// linkRanks tells each row which comes before it.
func (p *Plan) linkRanks() {
	for _, group := range groupByPayee(p.file.Rows) {
		for n := 1; n < len(group); n++ {
			p.rows[group[n]].earlier = &p.rows[group[n-1]]
		}
	}
}

// openRowsByPayee returns, for each recipient and asset, the rows that go to the client, by rank.
func (p *Plan) openRowsByPayee() (queues [][]*plannedRow) {
	placeOf := map[payment]int{}
	for i := range p.rows {
		row := &p.rows[i]
		if row.result.State == Paid || row.result.State == Cancelled {
			continue
		}
		payee := payment{to: row.To, asset: row.Asset}
		if _, seen := placeOf[payee]; !seen {
			placeOf[payee] = len(queues)
			queues = append(queues, nil)
		}
		queues[placeOf[payee]] = append(queues[placeOf[payee]], row)
	}
	for _, queue := range queues {
		slices.SortFunc(queue, byRank)
	}
	return queues
}

func byRank(a, b *plannedRow) int { return a.Rank - b.Rank }

// note gives a row the result of its call.
func (r *plannedRow) note(a answer) {
	r.answer = &a
	r.isAmountSeen = a.isAmountSeen
	switch {
	case r.result.State == Closed: // The call only repeats what the person has dealt with.
		return
	case a.err != nil:
		r.result = resultOfError(a.err, r.Record)
	case a.outcome == payonce.Succeeded:
		r.result = Result{State: Paid, Outcome: a.outcome}
	default:
		r.result = Result{State: Unsettled, Outcome: a.outcome, Note: unsettledNote(a.outcome)}
	}
	r.result.Reference = a.reference
}

// advance returns what is left to send of a recipient's rows once the first has had its turn. The others are told why they were not sent.
func (p *Plan) advance(queue []*plannedRow, isStopped bool) []*plannedRow {
	first, rest := queue[0], queue[1:]
	stoppedRun := Result{State: Unsent, Outcome: payonce.NotExecuted, Note: "Not sent: the run stopped early. " + runAgain + "."}
	switch a := first.answer; {
	case a == nil:
		withhold(queue, stoppedRun)
	case a.err != nil && errors.Is(a.err, payonce.ErrConflict):
		withhold(rest, behindConflict(first))
	case isStopped:
		withhold(rest, stoppedRun)
	case a.err != nil && !p.isLastWord(a.err):
		withhold(rest, behindUnsettled(first))
	default:
		return rest
	}
	return nil
}

// behindUnsettled returns the result of the rows that follow one which may yet show a conflict.
func behindUnsettled(first *plannedRow) Result {
	return Result{State: Unsent, Outcome: payonce.NotExecuted, Note: fmt.Sprintf(
		"Not sent: line %d pays the same recipient, and must be settled first. %s.", first.Line, runAgain)}
}

// behindConflict returns the result of the rows that follow one with a conflict.
func behindConflict(first *plannedRow) Result {
	return Result{State: NeedsPerson, Outcome: payonce.Unknown, Note: fmt.Sprintf(
		"Not sent, as line %d has a conflict: this row may have been paid under that row's record. Do not pay it another way until that is cleared up.", first.Line)}
}

// withholdBehindConflicts makes a plan say of those rows what paying it would.
func (p *Plan) withholdBehindConflicts() {
	hasConflict := func(row *plannedRow) bool { return row.hasConflict }
	for _, queue := range p.openRowsByPayee() {
		if i := slices.IndexFunc(queue, hasConflict); i >= 0 {
			withhold(queue[i+1:], behindConflict(queue[i]))
		}
	}
}

// isLastWord reports whether a call has ended in a way that rules out a conflict that has not shown yet.
func (p *Plan) isLastWord(e *payonce.Error) bool {
	// Finrock shows a conflict only under a sequence id that it has accepted, so the ranks must have no gap.
	leavesGap := p.file.provider == Finrock && e.Outcome == payonce.NotExecuted
	if e.Retryable || leavesGap {
		return false
	}
	isHeld := errors.Is(e, payonce.ErrBlocked)
	return e.Outcome != payonce.Unknown || isHeld
}

// withhold gives a result to the rows that were never sent. The others keep what the plan has found.
func withhold(rows []*plannedRow, result Result) {
	for _, row := range rows {
		if row.result.State != Unsent {
			continue
		}
		isInDoubt := row.result.Outcome == payonce.Unknown
		if row.result = result; isInDoubt {
			row.result.Outcome = payonce.Unknown
		}
	}
}

// Follow waits until the payments that Finrock has accepted are final, or need a person. It sends no money,
// and is bounded by ctx alone: its error says that it has stopped waiting. On Knot, [Plan.Pay] has waited already.
func (p *Plan) Follow(ctx context.Context) error { return p.sender.follow(ctx, p) }

// readPayments adds the journal's figures to the rows that are paid, even if ctx has ended.
// It also finds those that another worker has confirmed.
func (p *Plan) readPayments(ctx context.Context) error {
	ctx, cancel := wait.Detach(ctx, time.Minute)
	defer cancel()
	for e, err := range payonce.List(ctx, p.journal, payonce.Filter{Prefix: p.file.Batch.Prefix(), Outcomes: []payonce.Outcome{payonce.Succeeded}}) {
		if err != nil {
			return err
		}
		row := p.rowOf(e.Record)
		if row == nil || row.payment() != paymentOf(e) {
			continue
		}
		before := row.result
		row.result = resultOfEntry(e)
		if before.State == NeedsPerson && before.Outcome == payonce.Succeeded { // The call may know more, as of another wallet.
			row.result.State, row.result.Note = before.State, before.Note
		}
		if row.result.State == Paid && p.isFoundAgain(row) {
			row.result.Note = foundAgainNote(row.result.PaidAt)
		}
	}
	return nil
}

// isFoundAgain reports whether a row's payment is older than this run, though the journal did not have it.
func (p *Plan) isFoundAgain(row *plannedRow) bool {
	paidAt := row.result.PaidAt
	return !row.wasSent && !paidAt.IsZero() && paidAt.Before(p.began.Add(-clockSlack))
}
