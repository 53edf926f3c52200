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

func (a *app) checkCommand() *cobra.Command {
	var (
		all       bool
		wanted    outcomes
		olderThan duration
		timeout   = defaultTimeout
	)
	cmd := a.onJournal(&cobra.Command{
		Use:   "check RECORD | --all",
		Short: "Settle records from the chain, or from Finrock",
		Long: `Settle records from the chain, or from Finrock. It sends no money, but a
record that it shows to be NotExecuted is paid by the next job that runs for it.

To prove that nothing was paid takes minutes. It is safe to stop: the next
check goes on from there. --all skips, and counts, other wallets' records and
those for which no credentials are set; it then exits with 5.

A settled record is checked too if it is named, or if --outcome selects it:
Finrock can change its answer, and the chain can have a payment of a NotExecuted
transfer that the journal has forgotten.

` + envHelp,
		Example: `  export PAYONCE_KNOT_TOKEN_FILE=/run/secrets/knot PAYONCE_SOLANA_RPC_FILE=/run/secrets/rpc
  payonce check payout-8472
  payonce check --all --older-than 10m --json
  payonce check --all --outcome failed`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch flags := cmd.Flags(); {
			case timeout == 0:
				return errors.New("--timeout must be more than 0")
			case all == (len(args) > 0):
				return errors.New("name one record, such as payout-8472, or else pass --all")
			case all:
				return nil
			case flags.Changed("older-than"):
				return errors.New("--older-than goes with --all")
			case flags.Changed("outcome"):
				return errors.New("--outcome goes with --all")
			}
			return oneRecord(cmd, args)
		},
	}, func(ctx context.Context, j journal, args []string) error {
		c := a.newClients(j, timeout)
		if all {
			if wanted == nil {
				wanted = unsettled
			}
			return c.checkAll(ctx, payonce.Filter{Outcomes: wanted, OlderThan: time.Duration(olderThan)})
		}
		return c.checkOne(ctx, args[0])
	})
	cmd.Flags().BoolVar(&all, "all", false, "every unsettled record")
	cmd.Flags().Var(&wanted, "outcome", "with --all, check these outcomes in place of unknown and pending, such as failed")
	cmd.Flags().Var(&olderThan, "older-than", "with --all, only records first saved at least this long ago, such as 15m or 2d")
	cmd.Flags().Int("parallel", 0, "") // Scripts written for commit 03081ca pass it.
	_ = cmd.Flags().MarkHidden("parallel")
	cmd.Flags().Var(&timeout, "timeout", "how long to spend on each record")
	return cmd
}

// A verdict is what came of checking one record.
type verdict string

const (
	verdictSettled       verdict = "settled"
	verdictUnsettled     verdict = "unsettled"
	verdictFailed        verdict = "failed"
	verdictDisputed      verdict = "disputed"
	verdictOtherWallet   verdict = "other_wallet"
	verdictNoCredentials verdict = "no_credentials"
)

// A finding is a record after its check, and the check's error.
type finding struct {
	entry *payonce.Entry
	err   error
}

func (f finding) verdict() verdict {
	_, missing := errors.AsType[missingError](f.err)
	switch {
	case missing:
		return verdictNoCredentials
	case errors.Is(f.err, payonce.ErrDisputed):
		return verdictDisputed
	case errors.Is(f.err, payonce.ErrConflict):
		return verdictOtherWallet
	case f.err != nil && (!errors.Is(f.err, errTimeout) || settled(f.entry)):
		return verdictFailed
	case settled(f.entry):
		return verdictSettled
	}
	return verdictUnsettled
}

type checkedRecord struct {
	record
	Check verdict `json:"check"`
	Error string  `json:"error"`
}

func (f finding) json() checkedRecord {
	r := checkedRecord{record: recordOf(f.entry), Check: f.verdict()}
	if f.err != nil {
		r.Error = f.err.Error()
	}
	return r
}

func (c *clients) check(ctx context.Context, by client, e *payonce.Entry) finding {
	ctx, cancel := c.limit(ctx)
	defer cancel()
	checked, err := by.Check(ctx, e.Record)
	return finding{cmp.Or(checked, e), err}
}

// mayChange reports whether a check can change a record. Any other has nothing to ask, and no need of credentials.
func mayChange(e *payonce.Entry) bool {
	mayBeForgotten := e.Outcome == payonce.NotExecuted && !e.Cancelled && isSearchable(e)
	return !settled(e) || e.Provider == providers.Finrock || mayBeForgotten
}

// isSearchable reports whether the chain can show a payment of the record that the journal has forgotten.
func isSearchable(e *payonce.Entry) bool {
	return e.Mode == providers.ModeChain && e.Operation == knot.OpTransfer
}

func (c *clients) checkOne(ctx context.Context, typed string) error {
	entry, err := find(ctx, c.journal, typed)
	if err != nil {
		return err
	}
	f := finding{entry: entry}
	if mayChange(entry) {
		by, err := c.of(entry)
		_, missing := errors.AsType[missingError](err)
		switch {
		case err == nil:
			p := c.startProgress("Checking")
			f = c.check(ctx, by, entry)
			p.stop()
		case missing && entry.Provider == providers.Finrock && settled(entry) && entry.Outcome != payonce.Failed:
			c.warn("Finrock was not asked: " + err.Error())
		default:
			return err
		}
	}

	if c.json {
		err = writeJSON(c.stdout, f.json())
	} else {
		err = describe(c.stdout, f.entry)
	}
	switch v := f.verdict(); {
	case err != nil, v == verdictSettled:
		return err
	case v == verdictOtherWallet:
		return fmt.Errorf("%w. %s", f.err, accountHint(entry))
	case v == verdictFailed, v == verdictDisputed:
		return f.err
	}
	return &exitError{exitUnsettled, cmp.Or(f.err, fmt.Errorf("%s is still %v", entry.Record.SequenceID(), f.entry.Outcome))}
}
