package main

import (
	"cmp"
	"context"
	"fmt"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
)

// pageRows is how many rows are buffered, so that their columns can be aligned.
const pageRows = 500

func (a *app) listCommand() *cobra.Command {
	var filter payonce.Filter
	var all, needsPerson bool
	cmd := a.onJournal(&cobra.Command{
		Use:   "list",
		Short: "List records, oldest first; by default the unsettled ones",
		Long: `List records, oldest first; by default the unsettled ones, Unknown and Pending.

It lists what the journal has, and needs no credentials. A journal that was
restored can lack a payment.`,
		Example: `  payonce list
  payonce list --outcome not-executed,unknown --older-than 2d
  payonce list --needs-person --json | jq -r .record`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, j journal, _ []string) error {
		if !all && !needsPerson && filter.Outcomes == nil {
			filter.Outcomes = unsettled
		}
		return a.list(ctx, j, filter, needsPerson)
	})
	cmd.Flags().Var((*outcomes)(&filter.Outcomes), "outcome", "any of unknown, pending, not-executed, succeeded and failed, with commas between")
	cmd.Flags().BoolVar(&all, "all", false, "every outcome")
	cmd.Flags().BoolVar(&needsPerson, "needs-person", false, "only records that need a person, including refused and failed ones")
	cmd.Flags().Var((*duration)(&filter.OlderThan), "older-than", "only records first saved at least this long ago, such as 15m or 2d")
	cmd.MarkFlagsMutuallyExclusive("outcome", "all")
	return cmd
}

func (a *app) list(ctx context.Context, j journal, filter payonce.Filter, needsPerson bool) error {
	table := newTable(a.stdout)
	var rows, unreadable int
	for entry, err := range payonce.List(ctx, j, filter) {
		if err != nil {
			if unreadable++; ctx.Err() == nil {
				a.warn(err.Error())
			}
			continue
		}
		if needsPerson && !entry.NeedsPerson {
			continue
		}
		switch rows++; {
		case a.json:
			err = writeJSON(a.stdout, recordOf(entry))
		case rows == 1:
			err = cmp.Or(writeRow(table, "RECORD", "OUTCOME", "AGE", "PROVIDER", "OPERATION", "DETAIL"), writeRow(table, listRow(entry)...))
		case rows%pageRows == 0:
			err = cmp.Or(writeRow(table, listRow(entry)...), outputError(table.Flush()))
		default:
			err = writeRow(table, listRow(entry)...)
		}
		if err != nil {
			return err
		}
	}
	switch err := table.Flush(); {
	case err != nil:
		return outputError(err)
	case unreadable > 0:
		return exitf(exitFailed, "the list is not complete")
	case rows == 0 && len(filter.Outcomes) > 0:
		a.warn("no records match in the journal; --all lists every outcome, and --needs-person the refused and failed records too")
	case rows == 0:
		a.warn("no records match in the journal")
	}
	return nil
}

func listRow(e *payonce.Entry) []string {
	return []string{e.Record.SequenceID(), e.Outcome.String(), age(time.Since(e.Created)), e.Provider, e.Operation, cmp.Or(detail(e), "-")}
}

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
	const day = 24 * time.Hour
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
