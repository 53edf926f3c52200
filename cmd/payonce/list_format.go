package main

import (
	"bufio"
	"cmp"
	"encoding/csv"
	"fmt"
	"io"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// A listWriter prints entries as they are read.
type listWriter interface {
	write(*payonce.Entry) error
	flush() error
}

func (a *app) listFormat(asCSV bool) listWriter {
	switch {
	case a.json:
		return jsonList{a.stdout}
	case asCSV:
		return newCSVList(a.stdout)
	}
	out := bufio.NewWriter(a.stdout) // A table writes each cell by itself.
	return &tableList{out: out, table: newTable(out)}
}

type jsonList struct{ w io.Writer }

func (l jsonList) write(e *payonce.Entry) error { return writeJSON(l.w, recordOf(e)) }

func (jsonList) flush() error { return nil }

type csvList struct{ w *csv.Writer }

// newCSVList begins with the header, so that a list with no records has one too. Scripts depend on its names.
func newCSVList(w io.Writer) csvList {
	l := csvList{csv.NewWriter(w)}
	_ = l.w.Write([]string{ // flush reports any error.
		"record", "outcome", "provider", "operation", "recipient", "amount", "asset",
		"delivered", "fee", "network_cost", "paid_at", "updated", "reference", "note",
	})
	return l
}

func (l csvList) write(e *payonce.Entry) error {
	note := detail(e)
	if note == e.Reference {
		note = ""
	}
	cells := []string{
		e.Record.SequenceID(), e.Outcome.String(), e.Provider, e.Operation, e.Recipient, figure(e.Amount), knot.SymbolOf(e.Asset),
		figure(e.Delivered), figure(e.Fee), cmp.Or(figure(e.NetworkCost), figure(e.NetworkFee)), timestamp(e.PaidAt), timestamp(e.Updated), e.Reference, note,
	}
	return outputError(l.w.Write(text.KeepAsText(convert(cells, escape))))
}

func (l csvList) flush() error {
	l.w.Flush()
	return outputError(l.w.Error())
}

// pageRows is how many rows of a table are buffered, so that their columns can be aligned.
const pageRows = 500

type tableList struct {
	out   *bufio.Writer
	table *tabwriter.Writer
	rows  int
}

func (l *tableList) write(e *payonce.Entry) error {
	if l.rows == 0 {
		_ = writeRow(l.table, "RECORD", "OUTCOME", "AGE", "PROVIDER", "OPERATION", "RECIPIENT", "AMOUNT", "ASSET", "PAID", "DETAIL") // It is only buffered.
	}
	cells := []string{
		e.Record.SequenceID(), e.Outcome.String(), age(time.Since(e.Created)), e.Provider, e.Operation,
		e.Recipient, figure(e.Amount), knot.SymbolOf(e.Asset), timestamp(e.PaidAt), detail(e),
	}
	err := writeRow(l.table, convert(cells, orDash)...)
	if l.rows++; l.rows%pageRows == 0 {
		return cmp.Or(err, l.flush())
	}
	return err
}

func (l *tableList) flush() error { return outputError(cmp.Or(l.table.Flush(), l.out.Flush())) }

func orDash(cell string) string { return cmp.Or(cell, "-") }

// detail returns the most useful fact about a record, after its outcome.
func detail(e *payonce.Entry) string {
	switch {
	case e.Held:
		return "a worker holds it"
	case e.NeedsPerson:
		return "needs a person: " + e.Note
	case e.Cancelled:
		return "cancelled: it will never be paid"
	case e.Closed && isStillPayable(e):
		return "closed, but it can still be paid until payonce cancel is run"
	case e.Closed:
		return "closed: " + e.Note
	case e.Outcome == payonce.NotExecuted:
		return strings.TrimSuffix("the journal has no payment for it: "+e.Note, ": ")
	}
	return cmp.Or(e.Note, e.Reference)
}

func age(d time.Duration) string {
	switch {
	case d >= 2*day:
		return fmt.Sprintf("%dd", d/day)
	case d >= 2*time.Hour:
		return fmt.Sprintf("%dh", d/time.Hour)
	case d >= 2*time.Minute:
		return fmt.Sprintf("%dm", d/time.Minute)
	}
	return fmt.Sprintf("%ds", max(0, d/time.Second)) // The journal's clock may be ahead.
}
