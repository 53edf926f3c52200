package main

import (
	"context"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/journal/sqlite"
)

func (a *app) initCommand() *cobra.Command {
	return a.onJournalFrom(opener{postgres.Open, sqlite.Open}, &cobra.Command{
		Use:   "init",
		Short: "Create the journal, once, before the first payout",
		Long: `Create the journal, in which payonce notes every payment. No other command does,
so that a mistyped path cannot make paid rows look new. A journal that exists
keeps all of its records.

Use one journal for every payout of a wallet, and back it up.`,
		Example: `  export PAYONCE_JOURNAL=$HOME/payouts/journal.db
  payonce init`,
		Args: cobra.NoArgs,
	}, func(ctx context.Context, j journal, _ []string) error {
		for _, err := range j.List(ctx, payonce.Filter{}) {
			if err == nil {
				a.warn(fmt.Sprintf("the %v exists already, and keeps its records", j))
			}
			return err
		}
		a.warn(fmt.Sprintf("the %v is ready, and empty. Use it for every payout: it is what knows who has been paid", j))
		return nil
	})
}
