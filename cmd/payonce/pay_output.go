package main

import (
	"fmt"
	"io"
	"strconv"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/payoutfile"
)

// This file words what pay prints, for a person in finance.

const (
	// shownRows is how many rows a plan lists. The report has them all.
	shownRows = 20
	// shownLines is how many lines are named beside a note that they share.
	shownLines = 10
)

var states = []payoutfile.State{payoutfile.Paid, payoutfile.Unsent, payoutfile.Unsettled, payoutfile.NeedsPerson, payoutfile.Closed, payoutfile.Cancelled}

// textOutput is stdout, unless that is kept for JSON.
func (r *payRun) textOutput() io.Writer {
	if r.json {
		return r.stderr
	}
	return r.stdout
}

func (r *payRun) showProblems(problems []payoutfile.Problem) error {
	if r.json {
		return writeJSON(r.stdout, r.payJSON(problems))
	}
	p := newPage()
	p.row("The file cannot be paid:")
	for _, problem := range problems {
		p.row("  - " + problem.String())
	}
	return p.writeTo(r.stdout)
}

func (r *payRun) showPlan() error {
	p := newPage()
	p.row(fmt.Sprintf("Batch %q has %s, to be paid through %s.", r.file.Batch, count(len(r.file.Rows), "row"), r.options.Provider))
	p.row(r.file.DescribeColumns())
	p.row()
	p.row("LINE", "RECIPIENT", "AMOUNT", "STATE")
	for _, row := range r.file.Rows[:min(len(r.file.Rows), shownRows)] {
		result := r.plan.Result(row)
		state := string(result.State)
		if result.State == payoutfile.Paid && !result.PaidAt.IsZero() {
			state += " on " + minute(result.PaidAt)
		}
		p.row(strconv.Itoa(row.Line), row.To, money(row.Amount, row.Asset), state)
	}
	if more := len(r.file.Rows) - shownRows; more > 0 {
		p.row(fmt.Sprintf("and %d more, which --dry-run --report FILE lists", more))
	}
	p.row()
	r.addTotals(p)
	if paid := r.plan.Count(payoutfile.Paid); paid > 0 {
		p.row()
		p.row(fmt.Sprintf("Paid already, and not sent again: %s%s.", count(paid, "row"), r.whenPaid()))
	}
	r.addNotes(p)
	for _, warning := range r.plan.Warnings {
		p.row()
		p.row("Warning: " + warning)
	}
	return p.writeTo(r.textOutput())
}

func (r *payRun) addTotals(p *page) {
	if r.options.Provider == payoutfile.Finrock {
		p.row("ASSET", "PAID ALREADY", "TO PAY")
		for _, t := range r.plan.Totals {
			p.row(t.Asset, amount.FormatCents(t.Paid), amount.FormatCents(t.Owed))
		}
		p.row("Finrock shows no balance or fees beforehand: check that the wallet has enough.")
		return
	}
	p.row("ASSET", "PAID ALREADY", "TO PAY", "FEES ON TOP", "BALANCE")
	for _, t := range r.plan.Totals {
		balance := amount.FormatCents(t.Balance)
		if t.Owed.Add(t.Fees).IsZero() { // It was not read.
			balance = "-"
		}
		p.row(knot.SymbolOf(t.Asset), amount.FormatCents(t.Paid), amount.FormatCents(t.Owed), amount.FormatCents(t.Fees), balance)
	}
}

// whenPaid returns the words for the time in which the paid rows were paid, if that is known.
func (r *payRun) whenPaid() string {
	var first, last time.Time
	for _, row := range r.file.Rows {
		at := r.plan.Result(row).PaidAt
		if at.After(last) {
			last = at
		}
		if !at.IsZero() && (first.IsZero() || at.Before(first)) {
			first = at
		}
	}
	switch {
	case last.IsZero():
		return ""
	case minute(first) == minute(last):
		return ", on " + minute(last)
	}
	return ", from " + minute(first) + " to " + minute(last)
}

// addNotes adds each note once, with the lines that have it.
func (r *payRun) addNotes(p *page) {
	var notes []string
	linesOf := map[string][]int{}
	for _, row := range r.file.Rows {
		note := r.plan.Result(row).Note
		if note != "" && linesOf[note] == nil {
			notes = append(notes, note)
		}
		linesOf[note] = append(linesOf[note], row.Line)
	}
	for _, note := range notes {
		p.row()
		p.row(nameLines(linesOf[note]) + ": " + note)
	}
}

func nameLines(lines []int) string {
	names := strings.Join(convert(lines[:min(len(lines), shownLines)], strconv.Itoa), ", ")
	switch {
	case len(lines) == 1:
		return "Line " + names
	case len(lines) > shownLines:
		return fmt.Sprintf("Lines %s and %d more", names, len(lines)-shownLines)
	}
	return "Lines " + names
}

// effect says what a yes will do. It stands alone, as the plan may have gone to a file.
func (r *payRun) effect() string {
	rows, sums := r.sumUp(r.maySend)
	if rows == 0 {
		open := r.rowsLeft() - r.plan.Count(payoutfile.Cancelled)
		return fmt.Sprintf("This looks again at %s of batch %q, and sends nothing new.", count(open, "row"), r.file.Batch)
	}
	effect := fmt.Sprintf("This pays up to %s, plus fees, for %s of batch %q.", sums, count(rows, "row"), r.file.Batch)
	isInDoubt := func(result payoutfile.Result) bool { return r.maySend(result) && result.Outcome != payonce.NotExecuted }
	if rows, sums := r.sumUp(isInDoubt); rows > 0 {
		effect += fmt.Sprintf(" Of those, %s (%s) may be paid already, and will be sent only if found to be owed.", count(rows, "row"), sums)
	}
	return effect + " A payment cannot be taken back."
}

// maySend reports whether this run could send a row. One that is held or in doubt is sent if it turns out to be unpaid.
func (r *payRun) maySend(result payoutfile.Result) bool {
	switch result.Outcome {
	case payonce.Succeeded, payonce.Failed:
		return false
	case payonce.Pending: // Knot's transaction may never land.
		return r.options.Provider == payoutfile.Knot
	}
	return result.State != payoutfile.Cancelled
}

func (r *payRun) dryRunVerdict() string {
	if rows := r.plan.Count(payoutfile.NeedsPerson); rows > 0 {
		return fmt.Sprintf("this was a dry run, and nothing was sent: the file can be paid, but %s would need a person", count(rows, "row"))
	}
	return "this was a dry run: it found no problem, and nothing was sent"
}

func (r *payRun) showSummary(paidBefore int) error {
	p := newPage()
	p.row()
	paid := r.plan.Count(payoutfile.Paid)
	p.row(fmt.Sprintf("Batch %q: %d of %s paid, %d of them confirmed in this run.", r.file.Batch, paid, count(len(r.file.Rows), "row"), paid-paidBefore))
	if rows, sums := r.sumUp(isFoundAgain); rows > 0 {
		p.row(fmt.Sprintf("Warning: this run sent nothing for %s (%s), which an earlier use of this batch's name had paid.", count(rows, "row"), sums))
	}
	for _, state := range states {
		if rows, sums := r.sumUp(func(result payoutfile.Result) bool { return result.State == state }); rows > 0 {
			p.row("  "+string(state), count(rows, "row"), sums)
		}
	}
	r.addNotes(p)
	return p.writeTo(r.textOutput())
}

// isFoundAgain reports whether a row was paid long before, as that is the only note that a paid row can have.
func isFoundAgain(result payoutfile.Result) bool {
	return result.State == payoutfile.Paid && result.Note != ""
}

// sumUp counts the rows whose results match, and adds up their amounts by asset.
func (r *payRun) sumUp(matches func(payoutfile.Result) bool) (rows int, sums string) {
	sumOf := map[string]decimal.Decimal{}
	for _, row := range r.file.Rows {
		if matches(r.plan.Result(row)) {
			rows++
			sumOf[row.Asset] = sumOf[row.Asset].Add(row.Amount)
		}
	}
	var parts []string
	for _, t := range r.plan.Totals {
		if sum, ok := sumOf[t.Asset]; ok {
			parts = append(parts, money(sum, t.Asset))
		}
	}
	return rows, strings.Join(parts, ", ")
}

func money(value decimal.Decimal, asset string) string {
	return amount.FormatCents(value) + " " + knot.SymbolOf(asset)
}

func minute(t time.Time) string { return t.UTC().Format("2 Jan 2006 at 15:04 UTC") }

func count(n int, noun string) string {
	if n == 1 {
		return "1 " + noun
	}
	return fmt.Sprintf("%d %ss", n, noun)
}
