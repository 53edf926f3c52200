package main

import (
	"cmp"
	"context"
	"errors"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
)

func (a *app) closeCommand() *cobra.Command {
	var by, why string
	cmd := a.onJournal(&cobra.Command{
		Use:   "close RECORD --why TEXT",
		Short: "Take a settled record that has been dealt with off the --needs-person list",
		Long: `Take a settled record that has been dealt with off the --needs-person list: for
example, a short payment whose rest was paid. The journal keeps who closed it,
and why. A new problem puts it back on the list.

The outcome stays, and an unpaid record can still be paid: to prevent that, use
payonce cancel. An Unknown or Pending record is refused. Only the journal is
used, so no credentials are needed.`,
		Example: `  payonce close payout-8472 --why 'the rest was paid as payout-8519'`,
		Args: func(cmd *cobra.Command, args []string) error {
			if lacksValue(why) {
				return errors.New("--why needs a text: say what was done about the record")
			}
			return oneRecord(cmd, args)
		},
	}, func(ctx context.Context, j journal, args []string) error {
		name, err := operatorName(by)
		if err != nil {
			return err
		}
		entry, err := find(ctx, j, args[0])
		if err != nil {
			return err
		}
		after, err := payonce.CloseRecord(ctx, j, entry.Record, name, why)
		if after == nil {
			return err
		}
		shown := a.show(after)
		if err == nil && isStillPayable(after) {
			a.warn(after.Record.SequenceID() + " can still be paid, as by a queued job: before a refund, run payonce cancel")
		}
		return cmp.Or(err, shown)
	})
	cmd.Flags().StringVar(&why, "why", "", "the `text` of your reason (required)")
	cmd.Flags().StringVar(&by, "by", "", "your `name` (default: your user on this machine)")
	return cmd
}
