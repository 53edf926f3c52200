package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/providers"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/payoutfile"
)

// A payRun is one run of pay. The rules are all in package payoutfile.
type payRun struct {
	*app
	options     payoutfile.Options
	payer       payoutfile.Payer
	provider    providerFlag
	dryRun, yes bool
	reportPath  string
	timeout     duration

	file *payoutfile.File
	plan *payoutfile.Plan
}

func (a *app) payCommand() *cobra.Command {
	r := &payRun{app: a, provider: providerFlag{choices: []string{providers.Knot, providers.Finrock}}, timeout: duration(30 * time.Minute)}
	cmd := a.onJournal(&cobra.Command{
		Use:   "pay FILE --batch NAME",
		Short: "Pay each row of a spreadsheet once. This sends money",
		Long: `Pay each row of a spreadsheet that was saved as CSV. This sends money.

It shows the plan, and asks before it pays. If the plan has any problem, nothing
is sent. A row needs a recipient's address, an amount in whole tokens, and an
asset, which is in a column or in --asset.

The batch's name says which payout this is. Under the same name no row is paid
twice, even if the file is sorted, saved again or renamed. It is safe to stop at
any time: to go on, run the same command again. A new name is a new payout.

It exits with 0 if every row is paid, or if a dry run finds no problem; with 4 if
the file is refused or you did not confirm; and with 5 if some rows are left.
See ` + docsURL + `files.md

` + envHelp + `
To keep a service's Limits, put them in ` + envKnotLimits + ` or
` + envFinrockLimits + `, as in [{"Asset": "USDC", "PerDay": 20000}].`,
		Example: `  payonce pay may.csv --batch payroll-2027-05 --dry-run
  payonce pay may.csv --batch payroll-2027-05 --report may-paid.csv
  payonce pay refunds.csv --batch refunds-17 --provider finrock --asset USDT_ETH --columns=-,to,amount`,
		Args: func(cmd *cobra.Command, args []string) error {
			switch {
			case len(args) != 1:
				return errors.New("name one file, such as payouts.csv; if a file's or a batch's name has a space, put it in quotes")
			case lacksValue(r.options.Batch):
				return errors.New("--batch needs a name for this payout, such as payroll-2027-05")
			case cmd.Flags().Changed("report") && lacksValue(r.reportPath):
				return errors.New("--report needs the name of a file")
			}
			return nil
		},
	}, func(ctx context.Context, j journal, args []string) error { return r.run(ctx, j, args[0]) })

	flags := cmd.Flags()
	flags.StringVar(&r.options.Batch, "batch", "", "the `name` of this payout, such as payroll-2027-05 (required)")
	flags.Var(&r.provider, "provider", "who pays (default: the one that has credentials)")
	flags.StringVar(&r.options.Asset, "asset", "", "the `asset` of every row, such as USDC, or USDT_ETH on Finrock")
	flags.StringVar(&r.options.Columns, "columns", "", "the `list` of the columns in order, as to, amount, asset, or - to skip one")
	flags.BoolVar(&r.dryRun, "dry-run", false, "show the plan, and send nothing")
	flags.BoolVarP(&r.yes, "yes", "y", false, "do not ask for confirmation")
	flags.StringVar(&r.reportPath, "report", "", "write the rows, and what became of each, to this CSV `file`")
	flags.BoolVar(&r.options.AllowDuplicates, "allow-duplicates", false, "pay rows that have the same recipient, asset and amount")
	flags.BoolVar(&r.payer.AllowRepeats, "allow-repeats", false, "pay rows that a batch which was active in the last five days has paid, or that any may yet pay")
	flags.BoolVar(&r.payer.Resume, "resume", false, "go on with a batch whose last payment is over five days old")
	flags.BoolVar(&r.options.NoTagNeeded, "no-tag-needed", false, "on Finrock, every recipient has confirmed that their address needs no tag or memo")
	flags.Var(&r.timeout, "timeout", "on Finrock, how long to wait for the payments to be final once all are sent")
	return cmd
}

func (r *payRun) run(ctx context.Context, j journal, path string) error {
	if err := r.connect(j); err != nil {
		return &exitError{exitUsage, err}
	}
	ctx, release, err := j.TryLock(ctx)
	if errors.Is(err, sqlite.ErrLocked) { // PostgreSQL's is the same error.
		return exitf(exitRefused, "nothing was sent: another payonce pay is running on this journal, or is waiting for an answer. Let it end, and run this again")
	}
	if err != nil {
		return err
	}
	defer release()

	if err := r.outdateReport(path); err != nil {
		return err
	}
	if err := r.makePlan(ctx, path); err != nil {
		return err
	}
	if err := r.showPlan(); err != nil {
		return err
	}
	if r.dryRun {
		r.warn(r.dryRunVerdict())
		return r.finish()
	}
	paidBefore := r.plan.Count(payoutfile.Paid)
	var stopped error
	if r.rowsLeft() > r.plan.Count(payoutfile.Cancelled) {
		if err := r.confirm(ctx); err != nil {
			return err
		}
		stopped = r.pay(ctx)
	}
	// The report comes first, as stdout may be closed.
	err = cmp.Or(r.finish(), r.showSummary(paidBefore))
	return r.result(ctx, stopped, err)
}

// connect makes the provider's client. It sends nothing.
func (r *payRun) connect(j journal) error {
	provider, err := r.provider.choose(r.env)
	if err != nil {
		return err
	}
	r.options.Provider = payoutfile.Provider(provider)
	r.payer.Journal = j
	c := r.newClients(j, defaultTimeout)
	c.retry = payonce.RetryPolicy{}
	variable := map[string]string{providers.Knot: envKnotLimits, providers.Finrock: envFinrockLimits}[provider]
	if c.limits, err = r.env.limits(variable); err != nil {
		return err
	}
	if provider == providers.Knot {
		r.payer.Knot, err = c.knot(providers.ModeChain)
	} else {
		r.payer.Finrock, err = c.finrock()
	}
	if err != nil {
		return errors.New(strings.Replace(err.Error(), "Limits[", variable+"[", 1))
	}
	return nil
}

// outdateReport keeps an earlier report from calling a row unpaid, however this run ends.
func (r *payRun) outdateReport(inputPath string) error {
	batch, err := payoutfile.ParseBatch(r.options.Batch)
	if err != nil || r.reportPath == "" || isSameFile(inputPath, r.reportPath) {
		return err
	}
	if err := batch.OutdateReport(r.reportPath); err != nil {
		return &exitError{exitUsage, err}
	}
	return nil
}

func isSameFile(a, b string) bool {
	first, firstErr := os.Stat(a)
	second, secondErr := os.Stat(b)
	return firstErr == nil && secondErr == nil && os.SameFile(first, second)
}

// makePlan reads the file and plans it. If that finds problems, it prints them and refuses.
func (r *payRun) makePlan(ctx context.Context, path string) error {
	p := r.startProgress("Checking the file")
	problems, err := r.findProblems(ctx, path)
	p.stop()
	if err != nil || len(problems) == 0 {
		return err
	}
	return cmp.Or(r.showProblems(problems), exitf(exitRefused, "nothing was sent, as the file has %s", count(len(problems), "problem")))
}

func (r *payRun) findProblems(ctx context.Context, path string) (problems []payoutfile.Problem, err error) {
	r.file, err = payoutfile.ReadFile(path, r.options)
	if refused, ok := errors.AsType[*payoutfile.Error](err); ok {
		return r.payer.AllProblems(ctx, refused), nil
	}
	if failure, ok := errors.AsType[*fs.PathError](err); ok {
		return nil, exitf(exitUsage, "the file %q cannot be read: %w", hidePassword(path), failure.Err)
	}
	if err != nil {
		return nil, err
	}
	if r.reportPath != "" {
		if err := r.file.CheckReportPath(r.reportPath); err != nil {
			return nil, &exitError{exitUsage, err}
		}
	}
	if r.plan, err = r.payer.Plan(ctx, r.file); err != nil {
		return nil, exitf(exitFailed, "nothing was sent, as the file could not be checked: %w", causeOf(err))
	}
	return r.plan.Problems, nil
}

// causeOf returns a read's error without its outcome, which is about no row.
func causeOf(err error) error {
	if e, ok := errors.AsType[*payonce.Error](err); ok {
		return e.Err
	}
	return err
}

func (r *payRun) confirm(ctx context.Context) error {
	if r.yes {
		return nil
	}
	return r.ask(ctx, r.effect(), "Pay now?")
}

// pay sends the rows, and waits until they are final. Its error says why it stopped early.
func (r *payRun) pay(ctx context.Context) error {
	p := r.startProgress("Paying")
	defer p.stop()
	stopped := r.plan.Pay(ctx, func(done, total int) { p.setLabel(fmt.Sprintf("Paying: %d of %d rows done", done, total)) })
	if ctx.Err() != nil {
		return stopped
	}
	p.setLabel(fmt.Sprintf("Waiting for %s to confirm %s", r.options.Provider, count(r.plan.Count(payoutfile.Unsettled), "payment")))
	ctx, cancel := context.WithTimeoutCause(ctx, time.Duration(r.timeout), errTimeout)
	defer cancel()
	err := r.plan.Follow(ctx)
	if errors.Is(err, errTimeout) {
		err = errors.New("--timeout has passed")
	}
	return cmp.Or(stopped, err)
}

// finish writes the results that were asked for, as a file and as JSON.
func (r *payRun) finish() error {
	var reportErr, jsonErr error
	if r.reportPath != "" {
		if err := r.file.SaveReport(r.reportPath, r.reportedResult()); err != nil {
			reportErr = exitf(exitFailed, "the report could not be written: %w. To get it, run the same command again", err)
		}
	}
	if r.json {
		jsonErr = writeJSON(r.stdout, r.payJSON(nil))
	}
	return cmp.Or(reportErr, jsonErr)
}

// reportedResult dates what a dry run says of an unsent row, as a later run may pay it and write no report.
func (r *payRun) reportedResult() func(payoutfile.Row) payoutfile.Result {
	note := "Not sent by " + minute(time.Now()) + ", when this dry run was made. A later run may have paid it."
	return func(row payoutfile.Row) payoutfile.Result {
		result := r.plan.Result(row)
		if r.dryRun && result.State == payoutfile.Unsent {
			result.Note = strings.TrimSpace(note + " " + result.Note)
		}
		return result
	}
}

// rowsLeft counts the rows that are not paid. A short payment that a person has closed is dealt with.
func (r *payRun) rowsLeft() int {
	return len(r.file.Rows) - r.plan.Count(payoutfile.Paid) - r.plan.Count(payoutfile.Closed)
}

// result returns the error with which a run ends once it has paid.
func (r *payRun) result(ctx context.Context, stopped, outputErr error) error {
	left := r.rowsLeft()
	switch {
	case outputErr != nil:
		return outputErr
	case left == 0 && (stopped == nil || ctx.Err() != nil):
		return nil
	case ctx.Err() != nil, left == 0: // The lock was lost, or the report lacks the journal's figures.
		return exitf(exitFailed, "the run was cut short: %w. Run the same command again", cmp.Or(context.Cause(ctx), stopped))
	case stopped != nil:
		return exitf(exitUnsettled, "%s left, as the run stopped early: %w", count(left, "row"), stopped)
	}
	return exitf(exitUnsettled, "%s left", count(left, "row"))
}
