package payoutfile

import (
	"cmp"
	"context"
	"fmt"
	"iter"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/text"
)

// This file compares a file with the other batches, as a new name gives a paid row another record.

// clockSlack allows for the provider dating a payment, and the store its entry.
const clockSlack = time.Hour

// A repeat is an unsent row whose recipient and amount another batch has paid, or may yet pay.
type repeat struct {
	line int
	of   entry
}

// compareWithOtherBatches refuses the repeats, or warns of them if they are allowed.
func (p *Plan) compareWithOtherBatches(ctx context.Context, areAllowed bool) error {
	shown, more := 0, 0
	err := p.findRepeats(ctx, func(r repeat) {
		switch {
		case !areAllowed:
			p.refuse(r.line, "%s: %s", r.describe(), r.advice())
		case shown < maxListed:
			shown++
			p.Warnings = append(p.Warnings, fmt.Sprintf("Line %d is a repeat: %s. --allow-repeats lets it be paid again.", r.line, r.describe()))
		default:
			more++
		}
	})
	if more > 0 {
		p.Warnings = append(p.Warnings, fmt.Sprintf("So are %d more. A dry run without --allow-repeats lists them all.", more))
	}
	return err
}

func (r repeat) describe() string {
	other, _ := BatchOf(r.of.Record)
	return fmt.Sprintf("batch %s %s", text.Quote(other.name), r.of.describe())
}

func (r repeat) advice() string {
	advice := "if this is that payout, use its name for --batch, or delete the row; if both are owed, use --allow-repeats"
	if r.of.Outcome != payonce.Succeeded {
		advice += "; to pay this one in its place, first run " + command("cancel --why TEXT", r.of.Record)
	}
	return advice
}

// findRepeats compares the unsent rows with every record that may yet pay, and with all
// that a recently active batch has paid. The asset does not count, as two providers spell it differently.
func (p *Plan) findRepeats(ctx context.Context, found func(repeat)) error {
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
	compare := func(filter payonce.Filter) error {
		for e, err := range payonce.List(ctx, journalWithout{p.journal, p.isOwn}, filter) {
			if err != nil {
				return err
			}
			if _, ok := BatchOf(e.Record); !ok || !mayBePaid(e) {
				continue
			}
			other, err := p.readEntry(ctx, e)
			if err != nil {
				return err
			}
			for _, key := range other.payments() {
				key.asset = ""
				for _, line := range unsent[key] {
					found(repeat{line, other})
				}
				delete(unsent, key)
			}
		}
		return nil
	}

	// These go first. A record that becomes paid meanwhile is then in a later list.
	err := compare(payonce.Filter{Prefix: recordKind + "-", Outcomes: []payonce.Outcome{payonce.Unknown, payonce.Pending, payonce.Failed, payonce.NotExecuted}})
	if err != nil {
		return err
	}
	active, err := p.activeBatches(ctx)
	if err != nil {
		return err
	}
	for _, prefix := range active {
		if err := compare(payonce.Filter{Prefix: prefix, Outcomes: []payonce.Outcome{payonce.Succeeded}}); err != nil {
			return err
		}
	}
	return nil
}

// activeBatches returns the prefixes of the other batches that have paid a row, or tried to, since p.repeatsSince.
func (p *Plan) activeBatches(ctx context.Context) ([]string, error) {
	active := map[string]bool{}
	isKnown := func(id string) bool { return p.isOwn(id) || active[id[:strings.Index(id, nameEnd)+1]] }
	changed := payonce.Filter{Prefix: recordKind + "-", ChangedWithin: time.Since(p.repeatsSince) + clockSlack}
	for e, err := range payonce.List(ctx, journalWithout{p.journal, isKnown}, changed) {
		if err != nil {
			return nil, err
		}
		if other, ok := BatchOf(e.Record); ok && !lastActivity(e).Before(p.repeatsSince) {
			active[other.Prefix()] = true
		}
	}
	return slices.Sorted(maps.Keys(active)), nil
}

// lastActivity returns when a record was last begun, sent or paid. A check does not count.
func lastActivity(e *payonce.Entry) time.Time {
	times := []time.Time{e.Created}
	if e.Outcome == payonce.Succeeded {
		times = append(times, cmp.Or(e.PaidAt, e.Updated))
	}
	for _, event := range e.History {
		if event.Key != "" {
			times = append(times, event.Time)
		}
	}
	return slices.MaxFunc(times, time.Time.Compare)
}

func (p *Plan) isOwn(id string) bool { return strings.HasPrefix(id, p.file.Batch.Prefix()) }

// A journalWithout leaves some records out of its lists, before the work of decoding the entries.
type journalWithout struct {
	payonce.Journal
	isLeftOut func(id string) bool
}

func (j journalWithout) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for row, err := range j.Journal.List(ctx, filter) {
			if err == nil && j.isLeftOut(row.ID) {
				continue
			}
			if !yield(row, err) {
				return
			}
		}
	}
}
