package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/providers"
)

func (a *app) importCommand() *cobra.Command {
	var (
		asked      payment
		resolution = payonce.Resolution{Outcome: payonce.Succeeded}
		yes        bool
		timeout    = defaultTimeout
	)
	cmd := a.onJournal(&cobra.Command{
		Use:   "import RECORD --paid SIGNATURE --why TEXT",
		Short: "Give a record a payment that the Knot wallet has made already",
		Long: `Give a record a payment that the Knot wallet has made already: by hand, by older
code, or before the journal was restored. The record is then never sent, and the
payment holds no other record. This cannot be undone.

The signature is verified on chain. It must be final, be this payment from this
wallet, and belong to no other record. If the journal lacks the record, give its
exact id, and the payment that its job would ask for.

` + envHelp,
		Example: `  payonce import payout-8472 --paid SIGNATURE --why 'paid by hand on 3 March'
  payonce import payout-17 --paid SIGNATURE --to ADDRESS --amount 25.50 --asset USDC --why 'paid by the old service'`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case lacksValue(resolution.Reference):
				return errors.New("--paid needs the signature that paid")
			case lacksValue(resolution.Why):
				return errors.New("--why needs a text: say how the record was paid")
			case timeout == 0:
				return errors.New("--timeout must be more than 0")
			}
			return oneRecord(cmd, args)
		},
	}, func(ctx context.Context, j journal, args []string) (err error) {
		if resolution.By, err = operatorName(resolution.By); err != nil {
			return err
		}
		if resolution.Reference, err = paidReference(providers.Knot, resolution.Reference); err != nil {
			return err
		}
		return a.newClients(j, timeout).importPayment(ctx, args[0], asked, resolution, yes)
	})
	flags := cmd.Flags()
	flags.StringVar(&resolution.Reference, "paid", "", "the payment's `signature`, or its explorer link (required)")
	flags.StringVar(&resolution.Why, "why", "", "the `text` of your reason (required)")
	flags.StringVar(&resolution.By, "by", "", "your `name` (default: your user on this machine)")
	flags.BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	flags.Var(&timeout, "timeout", "how long to spend on the check")
	asked.addFlags(cmd)
	return cmd
}

func (c *clients) importPayment(ctx context.Context, typed string, asked payment, resolution payonce.Resolution, yes bool) error {
	record, entry, err := findOrName(ctx, c.journal, typed)
	if err != nil {
		return err
	}
	id := hidePassword(record.SequenceID())
	switch {
	case asked.isGiven():
		err = asked.check(providers.Knot)
	case entry == nil:
		err = exitf(exitNotFound, "the %v has no record %q. If that is its exact id, pass its payment in --to, --amount and --asset", c.journal, id)
	case entry.Provider != providers.Knot || entry.Recipient == "":
		err = exitf(exitUsage, "%s is not a Knot transfer: pass the payment that the wallet made in --to, --amount and --asset", id)
	default:
		asked = paymentOf(entry)
	}
	if err != nil {
		return err
	}
	by, err := c.knot(providers.ModeChain)
	if err != nil {
		return &exitError{exitUsage, err}
	}
	if !yes {
		effect := fmt.Sprintf("This marks %s (%v) as PAID, by %s. It will never be sent. If the payment was another record's, that record is paid again.",
			id, asked, resolution.Reference)
		if err := c.ask(ctx, effect, "Import it, as "+resolution.By+"?"); err != nil {
			return err
		}
	}

	ctx, cancel := c.limit(ctx)
	defer cancel()
	p := c.startProgress("Verifying the payment")
	after, err := by.Import(ctx, asked.transfer(record), resolution)
	p.stop()
	if after == nil {
		return err
	}
	return cmp.Or(err, c.show(after))
}
