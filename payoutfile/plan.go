package payoutfile

import (
	"cmp"
	"context"
	"errors"
	"math"
	"net/http"
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/wait"
)

// A Payer plans and pays files.
//
// Only one file may be planned and paid on a journal at a time, or two versions of it could both
// be paid. Take the journal's TryLock before [Payer.Plan], and keep it until [Plan.Pay] has returned.
type Payer struct {
	// Journal is required, and must be the client's.
	Journal payonce.Journal
	// Only the client of the file's provider is required. Knot's needs SolanaRPC.
	Knot    *payonce.Knot
	Finrock *payonce.Finrock

	// AllowRepeats (--allow-repeats) accepts a row whose recipient and amount another batch
	// may yet pay, or has paid if it was active in the last five days or since this batch
	// began. The plan's Warnings then name such rows.
	AllowRepeats bool
	// Resume (--resume) accepts a batch whose last payment is over five days old.
	Resume bool
}

// A Plan is what paying a file would do. It must not be used concurrently.
type Plan struct {
	// Problems refuse the file. They are in the order of their lines, with those of the whole file last.
	Problems []Problem
	// Warnings say what will delay or stop the run. A row's own warning is the Note of its [Plan.Result].
	Warnings []string
	// Totals has an element for each asset, as the plan found them.
	Totals []Total

	journal payonce.Journal
	sender  sender
	finrock *payonce.Finrock // nil unless the Payer has one
	began   time.Time
	file    *File
	rows    []plannedRow // as in file.Rows
	byID    map[string]*plannedRow

	// repeatsSince is five days ago, or when the batch began if that is earlier: a row that
	// it left unsent may have been paid in another batch at any time since.
	repeatsSince      time.Time
	isRefusedForEdits bool
}

// A Total is what a file needs of one asset, in whole tokens.
type Total struct {
	Asset string // as in [Row]
	// Paid is what the batch has delivered already. Owed is for the rows that may still be sent.
	Paid, Owed decimal.Decimal
	// Fees and Balance are as in [payonce.AssetNeeds]. Finrock shows neither, so there they are zero.
	Fees, Balance decimal.Decimal
}

// A plannedRow is a row, and all that is known of its payment.
type plannedRow struct {
	Row
	result  Result
	account account // that its entry names, if it is paid
	answer  *answer // of its call, once Pay has made that
	// earlier is the row before it with its recipient and asset, once Pay has begun.
	earlier *plannedRow

	// These say what the plan found in the journal.
	isJournalled      bool // it has the row's record
	wasSent           bool // the record may have been paid by a send that the journal has
	wasAccepted       bool // the record was Pending or Succeeded
	isStoredOtherwise bool // the record has the row's payment, but its request is not the row's
	hasConflict       bool // the record has paid something else

	isAmountSeen bool // Finrock has shown that the record's transaction is for the row's amount
}

// An account is where a record's money comes from.
type account struct{ provider, host, mode, cluster, wallet string }

// A sender is one provider's way to check and pay rows.
type sender interface {
	// preview adds to the plan what the client finds in the rows, and what they need. After an error it has added nothing.
	preview(ctx context.Context, plan *Plan, rows []*plannedRow) error
	// send pays rows, of which no two share a recipient and an asset. It calls done on the caller's
	// goroutine for each that it has a result for. Its error says that no more should be sent.
	send(ctx context.Context, rows []*plannedRow, done func(answer)) error
	// verify makes sure that rows which were accepted are the payments that they ask for. It
	// returns an answer with an error for each that is not, or of which it cannot tell.
	verify(ctx context.Context, rows []*plannedRow) []answer
	// follow waits for the payments that were accepted and are not final.
	follow(ctx context.Context, plan *Plan) error
}

// Plan compares a file with the journal, and runs the client's checks on its rows. It sends and
// journals nothing. Its error says that it could not look: what it found is in the plan.
//
// Besides a row that the client would refuse, and a total above the balance, these are problems:
//
//   - The file lacks or changes a row that this batch has paid or may have paid, unless that record is cancelled.
//   - A row that may still be sent has been paid under another row's record.
//   - The batch was begun through the other provider.
//   - A row that was cancelled has moved to a new record, as another row was added or removed.
//   - Those that [Payer.AllowRepeats] and [Payer.Resume] accept.
//
// A row that is held, in doubt, paid short, Failed or cancelled is none.
func (p Payer) Plan(ctx context.Context, file *File) (*Plan, error) {
	plan, err := p.newPlan(file)
	if err != nil {
		return nil, err
	}
	if err := plan.compareWithOwnBatch(ctx, p.Resume); err != nil {
		return nil, err
	}
	if err := p.checkRows(ctx, plan); err != nil {
		return nil, err
	}
	return plan, nil
}

// AllProblems returns the problems of a file that [Read] has refused, and those that a plan finds
// in its readable rows, so that all can be corrected at once. If it cannot look, it returns only the first kind.
func (p Payer) AllProblems(ctx context.Context, refused *Error) []Problem {
	plan, err := p.newPlan(refused.partial)
	if err != nil || plan.leaveOutJournalled(ctx) != nil || p.checkRows(ctx, plan) != nil {
		return refused.Problems
	}
	return sortProblems(slices.Concat(refused.Problems, plan.Problems))
}

func (p Payer) newPlan(file *File) (*Plan, error) {
	if file == nil {
		return nil, cause.Invalidf("file: it is nil")
	}
	plan := &Plan{
		journal: p.Journal, finrock: p.Finrock, file: file, began: time.Now(), repeatsSince: time.Now().Add(-recently),
		rows: make([]plannedRow, len(file.Rows)), byID: make(map[string]*plannedRow, len(file.Rows)),
	}
	switch {
	case file.provider == Knot && p.Knot != nil:
		plan.sender = knotSender{p.Knot}
	case file.provider == Finrock && p.Finrock != nil:
		plan.sender = finrockSender{p.Finrock}
	default:
		return nil, cause.Invalidf("Payer.%s: it is required, as the file was read for that provider", file.provider)
	}
	for i := range file.Rows {
		plan.rows[i] = plannedRow{Row: file.Rows[i], result: Result{State: Unsent, Outcome: payonce.NotExecuted}}
		plan.byID[file.Rows[i].Record.ID] = &plan.rows[i]
	}
	return plan, nil
}

// rowOf returns the row that has a record of the plan's batch, or nil.
func (p *Plan) rowOf(record payonce.Record) *plannedRow {
	return p.byID[record.SequenceID()[len(recordKind+"-"):]]
}

// checkRows finds the problems that rows have by themselves.
func (p Payer) checkRows(ctx context.Context, plan *Plan) error {
	if err := plan.compareWithOtherBatches(ctx, p.AllowRepeats); err != nil {
		return err
	}
	for _, row := range plan.rows {
		total := plan.totalOf(row.Asset)
		total.Paid = total.Paid.Add(row.result.Delivered)
	}
	err := plan.preview(ctx)
	plan.withholdBehindConflicts()
	sortProblems(plan.Problems)
	return err
}

// preview runs the client's checks. It waits out a rate limit, as a run that has just stopped may have used the whole allowance.
func (p *Plan) preview(ctx context.Context) error {
	rows := p.rowsToPreview()
	giveUp := time.Now().Add(longWait)
	for {
		err := p.sender.preview(ctx, p, rows)
		e := asError(err)
		if e == nil || e.HTTPStatus != http.StatusTooManyRequests {
			return err
		}
		pause := max(e.RetryAfter, retryPause)
		if time.Now().Add(pause).After(giveUp) || wait.Sleep(ctx, pause) != nil {
			return err
		}
	}
}

// rowsToPreview returns the rows about which the client may know more than the journal has said. Of
// a paid row it can say only that another wallet paid it, so one row is enough for each wallet.
func (p *Plan) rowsToPreview() (rows []*plannedRow) {
	seen := map[account]bool{}
	for i, row := range p.rows {
		switch row.result.State {
		case Cancelled:
			continue
		case Paid:
			if seen[row.account] || row.isStoredOtherwise {
				continue
			}
			seen[row.account] = true
		}
		rows = append(rows, &p.rows[i])
	}
	// Limits count the rows in the order in which they are paid.
	slices.SortStableFunc(rows, byRank)
	return rows
}

// notePreview takes in what a client has found wrong with a row, if anything.
func (p *Plan) notePreview(row *plannedRow, e *payonce.Error) {
	switch {
	case e == nil:
	case row.result.State == NeedsPerson, row.result.State == Closed:
		row.hasConflict = errors.Is(e, payonce.ErrConflict)
	case errors.Is(e, payonce.ErrConflict):
		if !p.isRefusedForEdits { // That has been explained already.
			p.refuse(row.Line, "this batch was begun with another provider or wallet (%s): use the same one, or pay what is left %s", causeOf(e), inANewBatch)
		}
	case e.Outcome == payonce.NotExecuted && !mayPassUnchanged(e):
		p.refuse(row.Line, "%s", refusalText(e))
	default:
		row.result = resultOfError(e, row.Record)
		if row.result.State == NeedsPerson && !row.isJournalled {
			row.result.Note = doubtNote(e.Outcome, causeOf(e)) + " Paying the file looks again, and gives it a record to resolve."
		}
	}
}

// mayPassUnchanged reports whether an unsent row is stopped by something other than a mistake in it, or a lack of funds.
func mayPassUnchanged(e *payonce.Error) bool {
	return e.Retryable || errors.Is(e, payonce.ErrBlocked) || errors.Is(e, payonce.ErrCancelled)
}

// refusalText returns why a row would be refused, and the way forward if the cause does not name it.
func refusalText(e *payonce.Error) string {
	switch {
	case e.Code == policyViolation:
		return e.Message + ": correct the row, or change the wallet's policy at Knot"
	case errors.Is(e, payonce.ErrOverLimit):
		return causeOf(e) + ": correct the row, or have the limit changed"
	}
	return causeOf(e)
}

// totalOf returns an asset's total, which is valid until the next call.
func (p *Plan) totalOf(asset string) *Total {
	i := slices.IndexFunc(p.Totals, func(t Total) bool { return t.Asset == asset })
	if i < 0 {
		i = len(p.Totals)
		p.Totals = append(p.Totals, Total{Asset: asset})
	}
	return &p.Totals[i]
}

func (p *Plan) refuse(line int, format string, args ...any) {
	p.Problems = append(p.Problems, problemf(line, format, args...))
}

func sortProblems(problems []Problem) []Problem {
	place := func(p Problem) int { return cmp.Or(p.Line, math.MaxInt) }
	slices.SortStableFunc(problems, func(a, b Problem) int { return cmp.Compare(place(a), place(b)) })
	return problems
}

// Result returns what is known of one of the file's rows: as the plan found it, and later
// as [Plan.Pay] and [Plan.Follow] have left it. Pass it to [File.SaveReport].
func (p *Plan) Result(row Row) Result {
	planned := p.byID[row.Record.ID]
	switch {
	case planned == nil:
		return Result{}
	case planned.result.State == Unsent && len(p.Problems) > 0: // It may have been paid under another record.
		return Result{State: Unsent, Outcome: payonce.Unknown, Note: "Not sent: the file has problems. Do not pay it another way."}
	}
	return planned.result
}

// countWhere returns how many rows have a result that matches.
func (p *Plan) countWhere(matches func(Result) bool) (n int) {
	for i := range p.rows {
		if matches(p.rows[i].result) {
			n++
		}
	}
	return n
}

// Count returns how many rows are in a state.
func (p *Plan) Count(state State) int {
	return p.countWhere(func(r Result) bool { return r.State == state })
}
