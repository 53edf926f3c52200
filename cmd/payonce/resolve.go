package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/providers"
)

func (a *app) resolveCommand() *cobra.Command {
	var (
		resolution   payonce.Resolution
		notPaid, yes bool
		timeout      = defaultTimeout
	)
	cmd := a.onJournal(&cobra.Command{
		Use:   "resolve RECORD (--paid REFERENCE | --unpaid) --why TEXT",
		Short: "Manually resolve a record that check leaves Unknown",
		Long: `Manually resolve a record that check leaves Unknown. The journal keeps who
resolved it, and why. After --unpaid, any queued job will pay the record.

It shows the record and asks you to confirm. Then it checks the evidence, which
can take minutes. It refuses if the evidence settles the record or contradicts
you, or if the payment may still arrive.
See ` + runbookURL + `

` + envHelp,
		Example: `  payonce resolve payout-8472 --paid 'https://solscan.io/tx/SIGNATURE' --why 'the other one is a refund'
  payonce resolve payout-8472 --unpaid --why 'not in the statement of 3 March' --yes`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch paid := cmd.Flags().Changed("paid"); {
			case paid == notPaid:
				return errors.New("pass either --paid REFERENCE or --unpaid")
			case paid && lacksValue(resolution.Reference):
				return errors.New("--paid needs the signature or transaction id that paid")
			case lacksValue(resolution.Why):
				return errors.New("--why needs a text: give your evidence")
			case timeout == 0:
				return errors.New("--timeout must be more than 0")
			}
			return oneRecord(cmd, args)
		},
	}, func(ctx context.Context, j journal, args []string) (err error) {
		resolution.Outcome = payonce.Succeeded
		if notPaid {
			resolution.Outcome = payonce.NotExecuted
		}
		if resolution.By, err = operatorName(resolution.By); err != nil {
			return err
		}
		return a.newClients(j, timeout).resolve(ctx, args[0], resolution, yes)
	})
	cmd.Flags().StringVar(&resolution.Reference, "paid", "", "it was paid, by this `reference`: a signature, its explorer link, a position's id, or the provider's id of the payment")
	cmd.Flags().BoolVar(&notPaid, "unpaid", false, "it was not paid, and may be paid now")
	cmd.Flags().StringVar(&resolution.Why, "why", "", "the `text` of your reason (required)")
	cmd.Flags().StringVar(&resolution.By, "by", "", "your `name` (default: your user on this machine)")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "do not ask for confirmation")
	cmd.Flags().Var(&timeout, "timeout", "how long to spend on the check")
	return cmd
}

func (c *clients) resolve(ctx context.Context, typed string, resolution payonce.Resolution, yes bool) error {
	entry, err := find(ctx, c.journal, typed)
	if err != nil {
		return err
	}
	id := entry.Record.SequenceID()
	if resolution.Reference, err = paidReference(entry.Provider, resolution.Reference); err != nil {
		return err
	}
	if settled(entry) { // It would be refused, so do not ask for confirmation.
		return cmp.Or(c.show(entry), exitf(exitRefused, "%s: the record is settled, as %v", id, entry.Outcome))
	}
	by, err := c.of(entry)
	if err != nil {
		return err
	}
	if !yes {
		if err := c.confirm(ctx, entry, resolution); err != nil {
			return err
		}
	}

	ctx, cancel := c.limit(ctx)
	defer cancel()
	p := c.startProgress("Checking the evidence first")
	after, err := by.Resolve(ctx, entry.Record, resolution)
	p.stop()
	if after == nil {
		return err
	}
	shown := c.show(after)
	if after.Outcome == payonce.NotExecuted { // Either the resolution or the check before it made it so.
		c.warn(id + " is NotExecuted: any queued job will now pay this record")
	}
	if err == nil && after.History[len(after.History)-1].Unverified {
		c.warn(resolution.Reference + " could not be looked up, and was accepted unverified")
	}
	return cmp.Or(err, shown)
}

// paidReference returns the reference in --paid. One that cannot be looked up is
// accepted unverified, so a wrong link must be refused here.
func paidReference(provider, typed string) (string, error) {
	switch reference, linked := referenceIn(typed); {
	case provider == providers.Finrock && (linked || strings.Contains(reference, "://")):
		return "", exitf(exitUsage, "--paid: give Finrock's id of the transaction, not a link: an explorer shows the chain's hash")
	case provider == providers.HTTP && (linked || strings.Contains(reference, "://")):
		return "", exitf(exitUsage, "--paid: give the API's id of the payment, not a link")
	case strings.Contains(reference, "://"):
		return "", exitf(exitUsage, "--paid: the link is not a transaction's, as it has no /tx/SIGNATURE")
	case password.MatchString(reference):
		return "", exitf(exitUsage, "--paid: it looks like a connection string, not a signature or a transaction id")
	default:
		return reference, nil
	}
}

// confirm shows the record and asks.
func (a *app) confirm(ctx context.Context, e *payonce.Entry, resolution payonce.Resolution) error {
	if err := describe(a.stderr, e); err != nil {
		return err
	}
	id := e.Record.SequenceID()
	effect := fmt.Sprintf("This marks %s as PAID, by %s. It will never be sent again, even if that reference cannot be looked up.", id, resolution.Reference)
	if resolution.Outcome == payonce.NotExecuted {
		effect = fmt.Sprintf("This marks %s as NOT PAID: any queued job will now pay this record.", id)
	}
	if resolution.Outcome == payonce.NotExecuted && e.Provider == providers.Finrock {
		effect += " Nothing can verify that on Finrock: running the job again settles it safely."
	}
	if len(e.LookAlikes) > 0 && resolution.Outcome == payonce.NotExecuted {
		effect += " The record is held: you are saying that none of the payments above is its own. If one is, the recipient is paid twice."
	} else if len(e.LookAlikes) > 0 {
		effect += " The record is held: it claims that payment, which then holds no other record. If the payment was another record's, that record is paid again."
	}
	return a.ask(ctx, effect, "Resolve it, as "+resolution.By+"?")
}
