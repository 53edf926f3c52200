package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/chaincheck"
	"github.com/payonce/payonce/internal/providers"
)

func (a *app) reconcileCommand() *cobra.Command {
	var (
		period       period
		resolve, yes bool
		by, why      string
	)
	cmd := a.onJournal(&cobra.Command{
		Use:   "reconcile --since WHEN [--until WHEN | --resolve --why TEXT]",
		Short: "Compare the Knot wallet's history on chain with the journal",
		Long: `Compare the Knot wallet's history on chain with the journal. It shows the totals
of each asset, the payments that no record has, and the records whose payment is
not on chain. If there are any of either, it exits with 6. Otherwise it exits
with 5 if the node's history is too short to verify one of the wallet's accounts,
or if an unsettled record may have been paid in the period.

With --until, the closing balances are those at the end of a period that is over.

After a restore, run the payouts' jobs again first, so that forgotten records are
held. Where held records and unclaimed payments pair off one to one, it shows the
pairs. --resolve marks those records as paid, after one confirmation. Without
--resolve, nothing is changed.

` + envHelp,
		Example: `  payonce reconcile --since 2d
  payonce reconcile --since 2027-03-01 --until 2027-03-31
  payonce reconcile --since 2027-03-01 --json | jq .unclaimed
  payonce reconcile --since 30d --resolve --why 'restored from the backup of 3 March'`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch flags := cmd.Flags(); {
			case len(args) > 0:
				return errors.New("reconcile takes no record; if --since has a space, put it in quotes")
			case !flags.Changed("since"):
				return errors.New("pass --since, with a date such as 2027-03-01 or a length of time such as 2d")
			case !resolve && (yes || flags.Changed("by") || flags.Changed("why")):
				return errors.New("--why, --by and --yes go with --resolve")
			case period.until.After(time.Now()):
				return errors.New("--until: that period is not over in UTC, so it has no closing balance: leave it out to reconcile up to now")
			case resolve && flags.Changed("until"):
				return errors.New("--resolve needs every payment up to now: leave out --until")
			case resolve && lacksValue(why):
				return errors.New("--why needs a text: say why the journal lacks these payments")
			}
			return period.check()
		},
	}, func(ctx context.Context, j journal, _ []string) (err error) {
		r := &reconciliation{clients: a.newClients(j, defaultTimeout), period: period}
		if resolve {
			r.resolution = &payonce.Resolution{Outcome: payonce.Succeeded, Why: why}
			if r.resolution.By, err = operatorName(by); err != nil {
				return err
			}
		}
		return r.run(ctx, yes)
	})
	period.addFlags(cmd)
	cmd.Flags().BoolVar(&resolve, "resolve", false, "mark the held records that pair off as paid")
	cmd.Flags().StringVar(&why, "why", "", "with --resolve, the `text` of your reason (required)")
	cmd.Flags().StringVar(&by, "by", "", "with --resolve, your `name` (default: your user on this machine)")
	cmd.Flags().BoolVarP(&yes, "yes", "y", false, "with --resolve, do not ask for confirmation")
	return cmd
}

// A walletReader is the part of Knot's client that reconcile needs. It cannot send money.
type walletReader interface {
	client
	ReconcilePeriod(ctx context.Context, since, until time.Time) (*payonce.Reconciliation, error)
}

// A reconciliation is one run of the command.
type reconciliation struct {
	*clients
	period
	resolution *payonce.Resolution // nil without --resolve

	reader walletReader
}

func (r *reconciliation) run(ctx context.Context, yes bool) (err error) {
	if r.reader, err = r.knot(providers.ModeChain); err != nil {
		return &exitError{exitUsage, err}
	}
	found, err := r.compare(ctx)
	if err != nil {
		return err
	}
	var resolveErr error
	if r.resolution != nil && len(found.pairs) > 0 {
		if !yes {
			if err := r.confirmPairs(ctx, found); err != nil {
				return err
			}
		}
		var resolved []pair
		resolved, resolveErr = r.resolvePairs(ctx, found.pairs)
		r.warn(fmt.Sprintf("resolved %d of %d records as paid", len(resolved), len(found.pairs)))
		if found, err = r.compare(ctx); err != nil { // The totals have changed.
			return err
		}
		found.resolved = resolved
	}

	if found.unsettled, err = r.nameUnsettled(ctx, r.journal, r.period, found.isOfWallet); err != nil {
		return err
	}
	if r.json {
		err = writeJSON(r.stdout, found.json())
	} else {
		err = found.describe(r.stdout)
	}
	return cmp.Or(err, resolveErr, found.err())
}

// compare reconciles the wallet, and pairs its held records with the unclaimed payments.
func (r *reconciliation) compare(ctx context.Context) (*report, error) {
	p := r.startProgress("Reading the chain")
	defer p.stop()
	counting := chaincheck.WithProgress(ctx, func(read, listed int) {
		p.setLabel(fmt.Sprintf("Reading the chain: %d of %d transactions", read, listed))
	})
	result, err := r.reader.ReconcilePeriod(counting, r.since, r.until)
	if err != nil {
		return nil, err
	}
	found := &report{Reconciliation: result, period: r.period}
	if !r.until.IsZero() { // A held record's payment may be later.
		return found, nil
	}

	p.setLabel("Looking for held records")
	journalSince, err := r.env.journalSince()
	if err != nil {
		return nil, err
	}
	held, err := listHeld(ctx, r.journal, result.Wallet, journalSince)
	if err != nil {
		return nil, err
	}
	found.pairs, found.unpaired = pairOff(held, result.Unclaimed, journalSince)
	return found, nil
}

func (r *reconciliation) confirmPairs(ctx context.Context, found *report) error {
	if err := found.describe(r.stderr); err != nil {
		return err
	}
	effect := fmt.Sprintf("This marks each paired record as PAID, by the payment beside it: %d in all. They will never be sent. "+
		"A pair is wrong if its payment was made by hand, or for an equal record whose job has not run again.", len(found.pairs))
	return r.ask(ctx, effect, "Resolve them, as "+r.resolution.By+"?")
}

// resolvePairs resolves the pairs in their order, and returns those that it could. One that fails stops no other.
func (r *reconciliation) resolvePairs(ctx context.Context, pairs []pair) (resolved []pair, firstErr error) {
	p := r.startProgress("Resolving")
	defer p.stop()
	for i, pair := range pairs {
		p.setLabel(fmt.Sprintf("Resolving: %d of %d records", i, len(pairs)))
		resolution := *r.resolution
		resolution.Reference = pair.payment.Signature
		limited, cancel := r.limit(ctx)
		_, err := r.reader.Resolve(limited, pair.record.Record, resolution)
		cancel()
		switch {
		case err == nil:
			resolved = append(resolved, pair)
		case ctx.Err() != nil, errors.Is(err, payonce.ErrInvalid): // The others would fail alike.
			return resolved, err
		default:
			p.update(func() string {
				r.warn(err.Error())
				return p.label
			})
			firstErr = cmp.Or(firstErr, exitf(codeOf(err), "some records could not be resolved"))
		}
	}
	return resolved, firstErr
}
