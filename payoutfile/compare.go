package payoutfile

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// This file compares a file with the journal. A record is paid at most once, but an edit or
// a new batch name can give a paid row another record. These rules refuse such a file.

// recently is how long a payment keeps another batch from repeating it, and keeps its own batch open.
const recently = 5 * 24 * time.Hour

// A payment is what a row or an entry pays. Its amount is in canonical form.
type payment struct{ to, asset, amount string }

func paymentOf(e *payonce.Entry) payment {
	return payment{e.Recipient, e.Asset, amount.Format(e.Amount)}
}

func (r *Row) payment() payment { return payment{r.To, r.Asset, amount.Format(r.Amount)} }

func (p payment) String() string {
	return text.Printable(fmt.Sprintf("%s %s to %s", amount.FormatCents(amount.Parse(p.amount)), knot.SymbolOf(p.asset), p.to))
}

// mayBePaid reports whether a record has paid, or can still pay with no new send.
func mayBePaid(e *payonce.Entry) bool {
	if e.Cancelled {
		return false
	}
	if e.Outcome != payonce.NotExecuted {
		return true
	}
	// Nothing can verify a person's word on Finrock, and it can revive a transaction whose re-issue was refused.
	return Provider(e.Provider) == Finrock && slices.ContainsFunc(e.History, func(event payonce.Event) bool {
		isResolution := event.By != "" && !event.Closed
		return isResolution || event.Outcome == payonce.Failed
	})
}

func (p *Plan) ownEntries(ctx context.Context) iter.Seq2[*payonce.Entry, error] {
	return payonce.List(ctx, p.journal, payonce.Filter{Prefix: p.file.Batch.Prefix()})
}

// compareWithOwnBatch gives each row what the journal has of it, and refuses a file that has been edited where it must not be.
func (p *Plan) compareWithOwnBatch(ctx context.Context, resume bool) error {
	var displaced []*payonce.Entry // The file does not have their payments under their records.
	var lastPayment time.Time
	leased := 0
	for e, err := range p.ownEntries(ctx) {
		if err != nil {
			return err
		}
		if at := cmp.Or(e.PaidAt, e.Created); mayBePaid(e) && at.After(lastPayment) {
			lastPayment = at
		}
		if e.Created.Before(p.repeatsSince) {
			p.repeatsSince = e.Created
		}
		if e.Held {
			leased++
		}
		row := p.rowOf(e.Record)
		if row != nil && row.payment() == paymentOf(e) {
			row.result = resultOfEntry(e)
			row.account = account{e.Provider, e.Host, e.Mode, e.Cluster, e.Wallet}
			continue
		}
		if row != nil && e.Cancelled {
			row.result = resultOfEntry(e)
			row.result.Note = fmt.Sprintf("Its record was cancelled when that was for %v, so this row is not sent. If it is owed, pay it %s.", paymentOf(e), inANewBatch)
		}
		if e.Cancelled || mayBePaid(e) {
			displaced = append(displaced, e)
		}
	}

	p.refuseEdits(displaced)
	p.isRefusedForEdits = len(p.Problems) > 0
	if isOld := !lastPayment.IsZero() && time.Since(lastPayment) > recently; isOld && !resume {
		p.refuse(0, "batch %q was last paid on %s, over five days ago: if this is a new payout, give it a new name with --batch; "+
			"to go on with that one, use --resume", p.file.Batch, formatTime(lastPayment))
	}
	if leased > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("A run that was killed, or a check, still has the lease on %d of the rows. "+
			"Paying waits for that to end, which takes up to a minute after a kill.", leased))
	}
	return nil
}

const inANewBatch = "in a file of its own, under a new --batch name"

// refuseEdits refuses a file that has lost, changed or moved the payments of some entries.
func (p *Plan) refuseEdits(displaced []*payonce.Entry) {
	if len(displaced) == 0 {
		return
	}
	lineOf, unsentLineOf := map[payment]int{}, map[payment]int{}
	for _, row := range p.rows {
		lineOf[row.payment()] = row.Line
		if row.result.State == Unsent {
			unsentLineOf[row.payment()] = row.Line
		}
	}
	const moved = "but a smaller or equal row for this recipient has been added, removed or changed since, so it would be taken for a new payment: " +
		"undo that edit, and pay anything new " + inANewBatch
	for _, e := range displaced {
		was := paymentOf(e)
		switch row := p.rowOf(e.Record); {
		case e.Cancelled && unsentLineOf[was] == 0:
		case e.Cancelled:
			p.refuse(unsentLineOf[was], "%v was cancelled, %s", was, moved)
		case lineOf[was] != 0:
			p.refuse(lineOf[was], "this batch %s, %s", describePayment(e), moved)
		case row != nil:
			p.refuse(row.Line, "it pays %v, but this batch %s, and the file no longer has that row: %s", row.payment(), describePayment(e), howToRestore(e))
		default:
			p.refuse(0, "this batch %s, and the file no longer has that row: %s", describePayment(e), howToRestore(e))
		}
	}
}

// describePayment says what an entry has paid, or may have paid.
func describePayment(e *payonce.Entry) string {
	if e.Outcome == payonce.Succeeded {
		return fmt.Sprintf("paid %v on %s", paymentOf(e), formatTime(cmp.Or(e.PaidAt, e.Updated)))
	}
	return fmt.Sprintf("may have paid %v, or may yet", paymentOf(e))
}

func howToRestore(e *payonce.Entry) string {
	if e.Outcome == payonce.Succeeded {
		return "put the row back as it was, and pay any correction " + inANewBatch
	}
	return "put the row back as it was, or first run " + command("cancel --why TEXT", e.Record)
}

// compareWithOtherBatches refuses each unsent row whose recipient and amount another batch has lately paid, or may yet pay.
// The asset does not count, as two providers spell it differently.
func (p *Plan) compareWithOtherBatches(ctx context.Context) error {
	unsent := map[payment][]int{} // their lines
	for _, row := range p.rows {
		if row.result.State == Unsent {
			key := payment{to: row.To, amount: amount.Format(row.Amount)}
			unsent[key] = append(unsent[key], row.Line)
		}
	}
	if len(unsent) == 0 {
		return nil
	}
	const clockSlack = time.Hour // The provider dates a payment, and the store its entry.
	for _, filter := range []payonce.Filter{
		// A record that becomes paid meanwhile is in the second list if it is not in the first.
		{Prefix: recordKind + "-", Outcomes: []payonce.Outcome{payonce.Unknown, payonce.Pending, payonce.Failed, payonce.NotExecuted}},
		{Prefix: recordKind + "-", Outcomes: []payonce.Outcome{payonce.Succeeded}, ChangedWithin: time.Since(p.repeatsSince) + clockSlack},
	} {
		for e, err := range payonce.List(ctx, journalWithout{p.journal, p.file.Batch}, filter) {
			if err != nil {
				return err
			}
			key := payment{to: e.Recipient, amount: amount.Format(e.Amount)}
			if len(unsent[key]) == 0 || !p.isLatelyPaid(e) {
				continue
			}
			if other, ok := BatchOf(e.Record); ok {
				p.refuseRepeats(unsent[key], other, e)
				delete(unsent, key)
			}
		}
	}
	return nil
}

// A journalWithout leaves one batch out of its lists, before the work of decoding the entries.
type journalWithout struct {
	payonce.Journal
	batch Batch
}

func (j journalWithout) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for row, err := range j.Journal.List(ctx, filter) {
			isLeftOut := err == nil && strings.HasPrefix(row.ID, j.batch.Prefix())
			if !isLeftOut && !yield(row, err) {
				return
			}
		}
	}
}

// isLatelyPaid reports whether a record has paid recently, or may yet pay.
func (p *Plan) isLatelyPaid(e *payonce.Entry) bool {
	if e.Outcome == payonce.Succeeded {
		return !cmp.Or(e.PaidAt, e.Updated).Before(p.repeatsSince)
	}
	return mayBePaid(e)
}

func (p *Plan) refuseRepeats(lines []int, other Batch, e *payonce.Entry) {
	advice := "if this is that payout, use its name for --batch, or delete the row; if both are owed, use --allow-repeats"
	if e.Outcome != payonce.Succeeded {
		advice += "; to pay this one in its place, first run " + command("cancel --why TEXT", e.Record)
	}
	for _, line := range lines {
		p.refuse(line, "batch %s %s: %s", text.Quote(other.name), describePayment(e), advice)
	}
}

// leaveOutJournalled drops the rows whose records the journal has. In part of a file, those may be other rows' records.
func (p *Plan) leaveOutJournalled(ctx context.Context) error {
	for e, err := range p.ownEntries(ctx) {
		if err != nil {
			return err
		}
		if row := p.rowOf(e.Record); row != nil {
			delete(p.byID, row.Record.ID)
		}
	}
	p.rows = slices.DeleteFunc(slices.Clone(p.rows), func(row plannedRow) bool { return p.byID[row.Record.ID] == nil })
	return nil
}
