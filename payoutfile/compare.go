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
)

// This file compares a file with its own batch in the journal. A record is paid at most
// once, but an edit can give a paid row another record. These rules refuse such a file.

// recently is how long activity keeps another batch from repeating a batch, and a payment keeps its own batch open.
const recently = 5 * 24 * time.Hour

func (p *Plan) ownEntries(ctx context.Context) iter.Seq2[*payonce.Entry, error] {
	return payonce.List(ctx, p.journal, payonce.Filter{Prefix: p.file.Batch.Prefix()})
}

// A survey is what the journal has of a batch, apart from the results of the file's rows.
type survey struct {
	displaced     []entry // The file does not have their payments under their records.
	mispaid       []entry // Their rows are as they asked, but another amount moved.
	otherProvider string  // that may have paid a row
	lastPayment   time.Time
	leased        int
}

// compareWithOwnBatch gives each row what the journal has of it, and refuses a file that has been edited where it must not be.
func (p *Plan) compareWithOwnBatch(ctx context.Context, resume bool) error {
	var s survey
	for e, err := range p.ownEntries(ctx) {
		if err != nil {
			return err
		}
		read, err := p.readEntry(ctx, e)
		if err != nil {
			return err
		}
		p.noteActivity(&s, e)
		p.matchWithRow(&s, read)
	}

	if s.otherProvider != "" {
		p.refuse(0, "batch %q was begun through %s, and cannot go on through %s: use --provider %s, or pay only what is left %s",
			p.file.Batch, oneLine(s.otherProvider), p.file.provider, oneLine(strings.ToLower(s.otherProvider)), inANewBatch)
	} else {
		p.refuseEdits(s.displaced)
		p.refuseMispaid(s.mispaid)
	}
	p.isRefusedForEdits = len(p.Problems) > 0
	if isOld := !s.lastPayment.IsZero() && time.Since(s.lastPayment) > recently; isOld && !resume {
		p.refuse(0, "batch %q was last paid on %s, over five days ago: if this is a new payout, give it a new name with --batch; "+
			"to go on with that one, use --resume", p.file.Batch, formatTime(s.lastPayment))
	}
	if s.leased > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("A run that was killed, or a check, still has the lease on %d of the rows. "+
			"Paying waits for that to end, which takes up to a minute after a kill.", s.leased))
	}
	return nil
}

// noteActivity takes in what an entry shows about the batch as a whole.
func (p *Plan) noteActivity(s *survey, e *payonce.Entry) {
	at := cmp.Or(e.PaidAt, e.Created)
	// A payment is older than its entry if the journal had lost it.
	p.repeatsSince = slices.MinFunc([]time.Time{p.repeatsSince, at, e.Created}, time.Time.Compare)
	if e.Held {
		s.leased++
	}
	if !mayBePaid(e) {
		return
	}
	if at.After(s.lastPayment) {
		s.lastPayment = at
	}
	if Provider(e.Provider) != p.file.provider {
		s.otherProvider = e.Provider
	}
}

// matchWithRow gives an entry to the row that has its record, if that pays what it asked for or what really moved.
func (p *Plan) matchWithRow(s *survey, e entry) {
	row := p.rowOf(e.Record)
	var pays payment
	if row != nil {
		pays = row.payment()
		row.isJournalled = true
	}
	if row != nil && (pays == e.asked || pays == e.moved) {
		row.result = e.resultFor(row)
		row.account = account{e.Provider, e.Host, e.Mode, e.Cluster, e.Wallet}
		row.isStoredOtherwise = row.To != e.Recipient || row.Asset != e.Asset || pays != e.asked
		row.wasAccepted = e.Outcome == payonce.Pending || e.Outcome == payonce.Succeeded
		row.wasSent = mayBePaid(e.Entry) && len(e.LookAlikes) == 0
		if pays != e.moved {
			s.mispaid = append(s.mispaid, e)
		}
		return
	}
	if row != nil && e.Cancelled {
		row.result = resultOfEntry(e.Entry)
		row.result.Note = fmt.Sprintf("Its record was cancelled when that was for %v, so this row is not sent. If it is owed, pay it %s.", e.asked, inANewBatch)
	}
	if e.Cancelled || mayBePaid(e.Entry) {
		s.displaced = append(s.displaced, e)
	}
}

const inANewBatch = "in a file of its own, under a new --batch name"

// linesWhere returns a line for each payment that some of the rows make.
func (p *Plan) linesWhere(matches func(*plannedRow) bool) map[payment]int {
	lineOf := map[payment]int{}
	for i := range p.rows {
		if row := &p.rows[i]; matches(row) {
			lineOf[row.payment()] = row.Line
		}
	}
	return lineOf
}

// refuseEdits refuses a file that has lost, changed or moved the payments of some entries.
func (p *Plan) refuseEdits(displaced []entry) {
	if len(displaced) == 0 {
		return
	}
	lineOf := p.linesWhere(func(*plannedRow) bool { return true })
	unsentLineOf := p.linesWhere(func(row *plannedRow) bool { return row.result.State == Unsent })
	const moved = "but a smaller or equal row for this recipient has been added, removed or changed since, so it would be taken for a new payment: " +
		"undo that edit, and pay anything new " + inANewBatch
	for _, e := range displaced {
		switch row := p.rowOf(e.Record); {
		case e.Cancelled && unsentLineOf[e.asked] == 0:
		case e.Cancelled:
			p.refuse(unsentLineOf[e.asked], "%v was cancelled, %s", e.asked, moved)
		case lineOf[e.moved] != 0:
			p.refuse(lineOf[e.moved], "this batch %s, %s", e.describe(), moved)
		case row != nil:
			p.refuse(row.Line, "it pays %v, but this batch %s, and the file no longer has that row: %s", row.payment(), e.describe(), howToRestore(e))
		default:
			p.refuse(0, "this batch %s, and the file no longer has that row: %s", e.describe(), howToRestore(e))
		}
	}
}

// refuseMispaid refuses each row that may still be sent, though its payment was made under another row's record.
func (p *Plan) refuseMispaid(mispaid []entry) {
	if len(mispaid) == 0 {
		return
	}
	lineOf := p.linesWhere(func(row *plannedRow) bool { return !row.wasAccepted && row.result.State != Cancelled })
	for _, e := range mispaid {
		if line := lineOf[e.moved]; line != 0 {
			p.refuse(line, "this batch %s, so this row could be paid again: if this recipient's rows were edited, undo that edit; "+
				"pay only what is still owed %s", e.describe(), inANewBatch)
		}
	}
}

func howToRestore(e entry) string {
	if e.Outcome == payonce.Succeeded {
		return "put the row back as it was, and pay any correction " + inANewBatch
	}
	return "put the row back as it was, or first run " + command("cancel --why TEXT", e.Record)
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
