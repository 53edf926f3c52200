package main

import (
	"cmp"
	"context"
	"errors"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
)

// A selection says which records to list.
type selection struct {
	filter      payonce.Filter
	period      period
	hasPeriod   bool
	needsPerson bool
}

func (a *app) listCommand() *cobra.Command {
	var (
		wanted     selection
		all, asCSV bool
		batch      string
	)
	cmd := a.onJournal(&cobra.Command{
		Use:   "list",
		Short: "List records, oldest first; by default the unsettled ones",
		Long: `List records, oldest first; by default the unsettled ones, Unknown and Pending.
--since, --until, --batch and --needs-person cover every outcome. A period selects
by the time paid, or else by the last change. If an unsettled record may have been
paid in the period, it is named, and the exit code is 5.

It lists what the journal has, and needs no credentials. A journal that was
restored can lack a payment.`,
		Example: `  payonce list
  payonce list --outcome not-executed,unknown --older-than 2d
  payonce list --since 2027-03-01 --until 2027-03-31 --outcome succeeded --csv > march.csv
  payonce list --needs-person --json | jq -r .record`,
		Args: cobra.MatchAll(cobra.NoArgs, func(cmd *cobra.Command, _ []string) error {
			flags := cmd.Flags()
			if asCSV && a.json {
				return errors.New("pass --csv or --json, not both")
			}
			if flags.Changed("batch") {
				parsed, err := payoutfile.ParseBatch(batch)
				if err != nil {
					return err
				}
				wanted.filter.Prefix = parsed.Prefix()
			}
			wanted.hasPeriod = flags.Changed("since") || flags.Changed("until")
			all = all || wanted.hasPeriod || wanted.needsPerson || flags.Changed("batch")
			return wanted.period.check()
		}),
	}, func(ctx context.Context, j journal, _ []string) error {
		if !all && wanted.filter.Outcomes == nil {
			wanted.filter.Outcomes = unsettled
		}
		return a.list(ctx, j, wanted, a.listFormat(asCSV))
	})
	flags := cmd.Flags()
	flags.Var((*outcomes)(&wanted.filter.Outcomes), "outcome", "any of unknown, pending, not-executed, succeeded and failed, with commas between")
	flags.BoolVar(&all, "all", false, "every outcome")
	flags.BoolVar(&wanted.needsPerson, "needs-person", false, "only records that need a person, including refused and failed ones")
	flags.Var((*duration)(&wanted.filter.OlderThan), "older-than", "only records first saved at least this long ago, such as 15m or 2d")
	flags.StringVar(&batch, "batch", "", "only the records of the payout file that was paid under this `name`")
	flags.BoolVar(&asCSV, "csv", false, "print CSV, for a spreadsheet")
	wanted.period.addFlags(cmd)
	cmd.MarkFlagsMutuallyExclusive("outcome", "all")
	return cmd
}

// journalFilter lets the journal leave out what is too old for the period.
func (s selection) journalFilter() payonce.Filter {
	const clockSlack = day // A record is saved after it is paid, but by another clock.
	if !s.period.since.IsZero() {
		s.filter.ChangedWithin = time.Since(s.period.since.Add(-clockSlack))
	}
	return s.filter
}

func (s selection) has(e *payonce.Entry) bool {
	if s.needsPerson && !e.NeedsPerson {
		return false
	}
	return s.period.has(cmp.Or(e.PaidAt, e.Updated))
}

func (a *app) list(ctx context.Context, j journal, wanted selection, out listWriter) error {
	var rows, unreadable int
	for entry, err := range payonce.List(ctx, j, wanted.journalFilter()) {
		if err != nil {
			if unreadable++; ctx.Err() == nil {
				a.warn(err.Error())
			}
			continue
		}
		if !wanted.has(entry) {
			continue
		}
		rows++
		if err := out.write(entry); err != nil {
			return err
		}
	}
	switch err := out.flush(); {
	case err != nil:
		return err
	case unreadable > 0:
		return exitf(exitFailed, "the list is not complete")
	case rows == 0 && len(wanted.filter.Outcomes) > 0:
		a.warn("no records match in the journal; --all lists every outcome, and --needs-person the refused and failed records too")
	case rows == 0:
		a.warn("no records match in the journal")
	}
	if !wanted.hasPeriod {
		return nil
	}
	open, err := a.nameUnsettled(ctx, j, wanted.period, func(e *payonce.Entry) bool { return strings.HasPrefix(e.Record.SequenceID(), wanted.filter.Prefix) })
	return cmp.Or(err, unsettledError(open))
}
