//go:build unix

package main

import (
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"
	"golang.org/x/sync/errgroup"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/sqlite"
	"github.com/payonce/payonce/sandbox"
)

// restoreJobs returns 300 payouts. Many pay the same person the same amount, before and after
// the backup, and one person gets more such payments than an entry has room for.
func restoreJobs() (jobs []payonce.TransferRequest) {
	for i := range 300 {
		req := payout(fmt.Sprint(i))
		switch i % 5 {
		case 0:
			req.To = sandbox.Address("a regular")
		case 1:
			req.To = sandbox.Address(fmt.Sprint("one of ten ", i%50))
		case 2:
			req.To = sandbox.Address(fmt.Sprint("paid in SOL ", i%100))
			req.Mint = "SOL"
			req.Amount = decimal.New(int64(10_000_000+i), -9)
		default:
			req.Amount = decimal.New(int64(1_000_001+7919*i), -6)
		}
		jobs = append(jobs, req)
	}
	return jobs
}

// runJobs runs the jobs as a new worker would, and returns how many ended held.
func (d *desk) runJobs(jobs []payonce.TransferRequest) int {
	d.Helper()
	cfg := d.knotConfig()
	cfg.Poll = payonce.PollPolicy{InitialWait: 20 * time.Millisecond, MaxWait: 200 * time.Millisecond}
	cfg.Retry = payonce.RetryPolicy{InitialWait: 10 * time.Millisecond, MaxAttempts: 10}
	knot, err := payonce.NewKnot(cfg)
	must(d, err)
	var held atomic.Int32
	var workers errgroup.Group
	workers.SetLimit(32)
	for _, req := range jobs {
		workers.Go(func() error {
			_, err := knot.Transfer(d.Context(), req)
			if e, ok := errors.AsType[*payonce.Error](err); ok && e.Outcome == payonce.Unknown && errors.Is(err, payonce.ErrBlocked) {
				held.Add(1)
				return nil
			}
			return err
		})
	}
	must(d, workers.Wait())
	return int(held.Load())
}

// restore follows docs/restore.md.
func (bin binary) restore(t *testing.T) {
	d := listening(t, sqlite.Open, filepath.Join(t.TempDir(), "journal.db"))
	balance := func(mint string) decimal.Decimal { return d.box.Solana.Balance(d.box.Knot.Wallet, mint) }
	opening := map[string]decimal.Decimal{"": balance(""), sandbox.USDC: balance(sandbox.USDC)}
	since := time.Now().Format(time.RFC3339)
	jobs := restoreJobs()

	// The backup is taken while record 100 is in doubt.
	jobs[99] = payout("99")
	d.strand("99", sandbox.LoseReply)
	// None of these faults loses a request, since the wait for one to arrive takes minutes.
	faults := []sandbox.Fault{
		sandbox.FailAfterPaying, sandbox.LoseReply, sandbox.FailOnChain, sandbox.CutReply, sandbox.UnavailableAfterPaying,
		sandbox.FailBeforePaying, sandbox.BadGateway, sandbox.Crash, sandbox.FailAfterPaying.LandingLate(),
	}
	for i := range 60 {
		d.box.Knot.Script(sandbox.None, sandbox.None, sandbox.None, sandbox.None, faults[i%len(faults)])
	}
	held := d.runJobs(jobs[:99])
	backup, err := os.ReadFile(d.vars[envJournal])
	must(t, err)
	if held += d.runJobs(jobs[99:]); held > 0 {
		t.Fatalf("%d records were held, though the journal had lost nothing", held)
	}
	d.wantPayments(300)

	d.vars[envJournal] = filepath.Join(t.TempDir(), "restored.db")
	must(t, os.WriteFile(d.vars[envJournal], backup, 0o600))
	restored, err := sqlite.OpenExisting(t.Context(), d.vars[envJournal])
	must(t, err)
	defer restored.Close()
	d.journal = restored
	d.box.Knot.Restart()

	reconcile := func(want exitCode, args ...string) reportJSON {
		return lines[reportJSON](bin.run(d, want, append([]string{"reconcile", "--json", "--since", since}, args...)...).stdout)[0]
	}
	if r := reconcile(exitDifference); len(r.Unclaimed) != 200 || len(r.Pairs) != 0 {
		t.Fatalf("before the jobs ran again, %d payments were unclaimed, and %d paired", len(r.Unclaimed), len(r.Pairs))
	}
	bin.run(d, exitOK, "check", "--all").stdout.has("payout-99 Succeeded")
	if held := d.runJobs(jobs); held != 200 {
		t.Fatalf("%d records were held, want 200", held)
	}
	d.wantPayments(300)
	bin.run(d, exitDifference, "reconcile", "--since", since).stdout.has("pair off with held records: 200")
	r := reconcile(exitOK, "--resolve", "--yes", "--why", "restored from a backup")
	if held := d.runJobs(jobs); held != 0 || len(r.Resolved) != 200 {
		t.Fatalf("%d records were resolved, and %d are still held", len(r.Resolved), held)
	}
	d.wantPayments(300)
	bin.run(d, exitOK, "list").stdout.is("")

	// Each record has a payment of its own, and the fees are those of the entries.
	ledger := map[string]sandbox.Payment{}
	for _, p := range d.box.Payments() {
		ledger[p.Reference] = p
	}
	paid, fees := map[string]decimal.Decimal{}, map[string]decimal.Decimal{}
	for _, req := range jobs {
		e := d.wantOutcome(req.Record.ID, payonce.Succeeded)
		p := ledger[e.Reference]
		if delete(ledger, e.Reference); p.To != req.To || !p.Amount.Equal(req.Amount) {
			t.Fatalf("%v has the payment %+v", req, p)
		}
		paid[p.Asset] = paid[p.Asset].Add(p.Amount)
		fees[p.Asset] = fees[p.Asset].Add(e.Fee)
		fees[""] = fees[""].Add(e.NetworkCost)
	}
	got := map[string]assetJSON{}
	for _, a := range r.Assets {
		got[a.Mint] = a
	}
	for asset, mint := range map[string]string{"": "SOL", sandbox.USDC: sandbox.USDC} {
		other := opening[asset].Sub(paid[asset]).Sub(fees[asset]).Sub(balance(asset))
		want := assetJSON{mint, opening[asset].String(), "0", paid[asset].String(), fees[asset].String(), other.String(), balance(asset).String()}
		// Only failed transactions cost anything else, and only in SOL.
		if got[mint] != want || other.IsPositive() != (mint == "SOL") {
			t.Errorf("the totals are %+v, want %+v", got[mint], want)
		}
	}
}
