package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/providers"
)

// A cancellation is one run of cancel.
type cancellation struct {
	*clients
	asked   payment
	by, why string
	yes     bool

	// These describe a record that the journal lacks.
	provider providerFlag
	trustAPI bool
	wallet   string
}

func (a *app) cancelCommand() *cobra.Command {
	c := &cancellation{provider: providerFlag{choices: []string{providers.Knot, providers.Finrock, providers.HTTP}}}
	timeout := duration(15 * time.Minute) // A record in doubt needs its check and then the proof.
	cmd := a.onJournal(&cobra.Command{
		Use:   "cancel RECORD --why TEXT",
		Short: "Make sure that an unpaid record is never paid, so that it is safe to refund",
		Long: `Make sure that an unpaid record is never paid. This cannot be undone.

Exit code 0 is the only result on which to refund the record, or to pay it another
way. 4 means that it is paid, held or in doubt, and 5 that it is too early to tell.

For a Knot transfer it first proves on chain that nothing was paid, which takes
about three minutes. Otherwise it needs a journal that has lost nothing.

If the journal lacks the record, as when its job has not run, give its exact id,
its provider, and the payment that the job would ask for. A Transport's record
has the provider http, and needs no payment and no credentials.

` + envHelp,
		Example: `  payonce cancel payout-8472 --why 'the customer withdrew the request'
  payonce cancel payout-8473 --provider knot --to ADDRESS --amount 25.50 --asset USDC --why 'refunded'`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case lacksValue(c.why):
				return errors.New("--why needs a text: say why the record must not be paid")
			case timeout == 0:
				return errors.New("--timeout must be more than 0")
			}
			return oneRecord(cmd, args)
		},
	}, func(ctx context.Context, j journal, args []string) error {
		c.clients = a.newClients(j, timeout)
		entry, err := c.run(ctx, args[0])
		if err != nil {
			a.warn("a refund is NOT safe: do not refund this record, or pay it another way")
			return err
		}
		a.warn(refundAdvice(entry))
		return a.show(entry)
	})
	flags := cmd.Flags()
	flags.StringVar(&c.why, "why", "", "the `text` of your reason (required)")
	flags.StringVar(&c.by, "by", "", "your `name` (default: your user on this machine)")
	flags.BoolVarP(&c.yes, "yes", "y", false, "do not ask for confirmation")
	flags.Var(&timeout, "timeout", "how long to spend on the proof")
	flags.Var(&c.provider, "provider", "who would pay a record that the journal lacks (default: the one that has credentials)")
	flags.BoolVar(&c.trustAPI, "trust-api", false, "with --provider knot, the service sets TrustAPI")
	flags.StringVar(&c.wallet, "wallet", "", "with --provider http, the `name` in the Transport's Wallet")
	c.asked.addFlags(cmd)
	return cmd
}

// run returns the entry of a record that is cancelled, or else an error.
func (c *cancellation) run(ctx context.Context, typed string) (*payonce.Entry, error) {
	record, entry, err := findOrName(ctx, c.journal, typed)
	if err != nil {
		return nil, err
	}
	if c.by, err = operatorName(c.by); err != nil {
		return nil, err
	}
	if entry != nil && entry.Outcome == payonce.Succeeded { // It would be refused, so do not ask for confirmation.
		return nil, cmp.Or(c.show(entry), exitf(exitRefused, "%s: the record is paid", record.SequenceID()))
	}
	target, err := c.target(record, entry)
	if err != nil {
		return nil, err
	}
	by, err := c.of(target)
	if err != nil {
		return nil, err
	}
	if !c.yes {
		if err := c.confirm(ctx, target, entry); err != nil {
			return nil, err
		}
	}

	after, err := c.cancel(ctx, by, target)
	if err == nil {
		return after, nil
	}
	if after != nil && !unpaid(after) { // It shows what stands in the way.
		_ = c.show(after)
	}
	return nil, cancelError(err)
}

// target returns the record as its client must be told of it: from the flags, and otherwise from its entry.
func (c *cancellation) target(record payonce.Record, entry *payonce.Entry) (target *payonce.Entry, err error) {
	if entry != nil {
		target = new(*entry)
	} else if target, err = c.newTarget(record); err != nil {
		return nil, err
	}
	if c.provider.name != "" && c.provider.name != target.Provider {
		return nil, exitf(exitRefused, "%s was last tried through %s: leave out --provider", record.SequenceID(), target.Provider)
	}
	if !c.asked.isGiven() {
		return target, nil
	}
	target.Recipient, target.Asset, target.Amount = c.asked.to, c.asked.asset, c.asked.amount
	return target, c.asked.check(target.Provider)
}

// newTarget describes a record that the journal lacks.
func (c *cancellation) newTarget(record payonce.Record) (*payonce.Entry, error) {
	if !c.asked.isGiven() && c.provider.name != providers.HTTP {
		return nil, exitf(exitNotFound, "the %v has no record %q. If that is its exact id, pass its payment in --to, --amount and --asset, "+
			"or --provider http if it is a Transport's", c.journal, hidePassword(record.SequenceID()))
	}
	provider, err := c.provider.choose(c.env)
	if err != nil {
		return nil, err
	}
	target := &payonce.Entry{Record: record, Provider: provider, Wallet: c.wallet}
	if provider != providers.Knot {
		return target, nil
	}
	target.Operation, target.Mode = knot.OpTransfer, providers.ModeChain
	if c.trustAPI {
		target.Mode = providers.ModeTrust
	}
	return target, nil
}

// confirm shows the record and asks. entry is nil if the journal lacks it.
func (c *cancellation) confirm(ctx context.Context, target, entry *payonce.Entry) error {
	what := target.Record.SequenceID()
	if asked := paymentOf(target); asked.isGiven() {
		what += fmt.Sprintf(" (%v)", asked)
	}
	effect := "This cancels " + what + ", if it is unpaid. It will never be paid, and that cannot be undone."
	if entry == nil {
		effect += " The journal does not have this record, so check the id and the payment letter for letter: with a mistake in either, the real record may still be paid."
	} else if err := describe(c.stderr, entry); err != nil {
		return err
	}
	return c.ask(ctx, effect, "Cancel it, as "+c.by+"?")
}

func (c *cancellation) cancel(ctx context.Context, by client, target *payonce.Entry) (*payonce.Entry, error) {
	ctx, stop := c.limit(ctx)
	defer stop()
	label := "Making sure that it is unpaid"
	if target.Mode == providers.ModeChain {
		label += ", which takes about three minutes"
	}
	defer c.startProgress(label).stop()

	switch by := by.(type) {
	case *payonce.Knot:
		return by.Cancel(ctx, paymentOf(target).transfer(target.Record), c.by, c.why)
	case *payonce.Finrock:
		return by.Cancel(ctx, paymentOf(target).transaction(target.Record), c.by, c.why)
	case *payonce.Transport:
		return by.Cancel(ctx, target.Record, c.by, c.why)
	}
	return nil, fmt.Errorf("a record of %s cannot be cancelled", target.Provider)
}

// cancelError gives the exit code for "too early to tell" to an error that waiting can cure.
func cancelError(err error) error {
	e, _ := errors.AsType[*payonce.Error](err)
	isUnderWay := errors.Is(err, payonce.ErrPending) || errors.Is(err, errTimeout)
	switch {
	case e != nil && e.Retryable && isUnderWay:
		return &exitError{exitUnsettled, err}
	case errors.Is(err, payonce.ErrPending):
		return &exitError{exitRefused, err}
	}
	return err
}

// refundAdvice says what a cancellation allows, and what that rests on.
func refundAdvice(e *payonce.Entry) string {
	advice := e.Record.SequenceID() + " is cancelled: it has paid nothing, and will never be paid. It is safe to refund it, once"
	if isSearchable(e) {
		return advice
	}
	return advice + ", unless this journal has lost records, as in a restore"
}
