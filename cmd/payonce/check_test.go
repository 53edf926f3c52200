package main

import (
	"context"
	"fmt"
	"maps"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestCheckSettlesAndSendsNothing(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.strand("1", sandbox.LoseReply)
		d.strand("2", sandbox.LoseRequest)
		d.submit("3", sandbox.None)
		d.run(exitUnsettled, "check", "payout-3").stderr.has("payout-3 is still Pending")

		out := d.run(exitOK, "check", "payout-1")
		out.stdout.has("Outcome Succeeded", d.box.Payments()[0].Reference)
		out.stderr.is("") // no progress without a terminal
		d.run(exitOK, "check", "payout-2").stdout.has("Outcome NotExecuted")
		d.run(exitOK, "check", "payout-3", "--json").stdout.has(`"outcome":"Succeeded"`, `"check":"settled","error":""`)
		d.run(exitNotFound, "check", "payout-4")
		d.wantPayments(2)

		d.vars = map[string]string{envJournal: d.vars[envJournal]}
		d.run(exitOK, "check", "payout-1") // settled, so it needs no credentials
	})
}

func TestCheckAllSkipsAndCounts(t *testing.T) {
	atDesk(t, func(d *desk) {
		other := newDesk(d.T, sandbox.New(sandbox.Wallet("other")), d.journal, "")
		other.strand("1", sandbox.LoseReply)
		other.strand("2", sandbox.LoseReply)
		d.strand("3", sandbox.LoseReply)
		d.submit("4", sandbox.None)
		delete(d.vars, envFinrockToken)

		out := d.run(exitUnsettled, "check", "--all")
		out.stdout.has("payout-3 Succeeded", "1 settled, 0 unsettled, 0 failed; skipped 2 of other wallets and 1 with no credentials")
		out.stderr.has("skipped 2: conflict: the record's wallet is "+other.box.Knot.Wallet, "skipped 1: no credentials: set "+envFinrockPrivateKey)

		d.vars[envFinrockToken] = d.box.Finrock.Token
		time.Sleep(time.Minute)
		d.run(exitOK, "check", "--all", "--older-than", "1h").stdout.has("0 settled")
		got := map[string]verdict{}
		for _, r := range lines[checkedRecord](d.run(exitUnsettled, "check", "--all", "--json").stdout) {
			got[r.ID] = r.Check
		}
		if want := (map[string]verdict{"1": "other_wallet", "2": "other_wallet", "4": "settled"}); !maps.Equal(got, want) {
			d.Errorf("got %v, want %v", got, want)
		}
		d.wantOutcome("1", payonce.Unknown)
		d.wantPayments(2)
	})
}

func TestCheckAllChecksSeveralAtOnce(t *testing.T) {
	atDesk(t, func(d *desk) {
		for i := range 6 {
			d.strand(fmt.Sprint(i), sandbox.LoseRequest)
		}
		start := time.Now()
		out := d.run(exitUnsettled, "check", "--all", "--parallel", "3", "--timeout", "10s")
		if took := time.Since(start); took != 10*time.Second {
			d.Errorf("it took %v on the fake clock, want one round of 10s", took)
		}
		out.stdout.has("0 settled, 6 unsettled")
		out.stderr.has("--timeout has passed")

		out = d.runWith(d.Context(), func(a *app) { a.stderrIsTerminal = true }, exitOK, "check", "--all")
		out.stdout.has("6 settled")
		out.stderr.has("Checking: 0 done (1m0s; Ctrl-C stops safely)")
		if !strings.HasSuffix(out.stderr.s, " \r") {
			d.Error("the progress line was not erased")
		}
		d.wantPayments(0)
	})
}

func TestCheckStopsCleanly(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.strand("1", sandbox.LoseRequest)
		released := func() {
			d.Helper()
			if d.wantOutcome("1", payonce.Unknown).Held {
				d.Error("the lease was not given back")
			}
		}
		for _, what := range []string{"payout-1", "--all"} {
			ctx, interrupt := context.WithCancel(d.Context())
			time.AfterFunc(5*time.Second, interrupt)
			d.runWith(ctx, func(*app) {}, exitInterrupted, "check", what).stderr.is("payonce: interrupted\n")
			released()
		}
		d.strand("2", sandbox.LoseReply)
		d.runWith(d.Context(), func(a *app) { a.stdout = &closedPipe{} }, exitClosedPipe, "check", "--all").stderr.is("")
		released()
	})
}

func TestCheckWithTheNodeDown(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.strand("1", sandbox.LoseReply)
		d.box.Solana.SetDown(true)
		d.run(exitFailed, "check", "payout-1").stderr.has("solana.sandbox.invalid")
		d.run(exitFailed, "check", "--all").stdout.has("1 failed")
		d.wantOutcome("1", payonce.Unknown)
	})
}

func TestNoRequestGoesToAHostThatOnlyTheJournalNames(t *testing.T) {
	atDesk(t, func(d *desk) {
		row := payonce.Row{ID: "edited", Version: 1, Data: []byte(`{"format":1,"provider":"Knot","mode":"SolanaRPC","host":"elsewhere.invalid"}`)}
		must(d, d.journal.Save(d.Context(), row))
		nowhere := func(a *app) {
			a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				d.Errorf("a request went to %s", r.URL.Host)
				return nil, http.ErrNotSupported
			})
		}
		const mismatch = "the record's provider host is elsewhere.invalid, and this client's is api.useknot.xyz"
		d.runWith(d.Context(), nowhere, exitRefused, "check", "edited").stderr.has(mismatch, envKnotURL)
		d.runWith(d.Context(), nowhere, exitUnsettled, "check", "--all").stderr.has(mismatch)
		d.runWith(d.Context(), nowhere, exitRefused, "resolve", "edited", "--unpaid", "--why", "x", "--yes").stderr.has(mismatch)
	})
}

func TestCheckReadsAFinalFinrockRecordAgain(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit("1", sandbox.EndFailed)
		time.Sleep(time.Minute)
		d.run(exitOK, "check", "payout-1").stdout.has("Outcome Failed", "before a refund: payonce cancel --why TEXT payout-1")
		id := d.wantOutcome("1", payonce.Failed).Reference
		d.box.Finrock.SetStatus(id, "Success")

		delete(d.vars, envFinrockToken)
		d.run(exitUsage, "check", "payout-1").stderr.has("no credentials")
		d.vars[envFinrockToken] = d.box.Finrock.Token
		d.run(exitOK, "check", "payout-1").stdout.has("Outcome Succeeded")
		d.wantPayments(1)

		d.box.Finrock.SetStatus(id, "Failed")
		d.run(exitRefused, "check", "payout-1", "--json").stdout.has(`"outcome":"Succeeded"`, `"needs_person":true`, `"check":"disputed"`)
		delete(d.vars, envFinrockToken)
		d.run(exitOK, "check", "payout-1").stderr.has("Finrock was not asked")
	})
}

func TestCheckAllFindsARevivedRecordByItsOutcome(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pay("0")
		d.submit("1", sandbox.EndFailed)
		d.submit("2", sandbox.EndFailed)
		time.Sleep(time.Minute)
		d.run(exitOK, "check", "--all")
		d.box.Finrock.SetStatus(d.wantOutcome("1", payonce.Failed).Reference, "Success")
		d.run(exitOK, "check", "--all").stdout.has("0 settled")

		d.run(exitOK, "check", "--all", "--outcome", "failed").stdout.has("payout-1 Succeeded", "payout-2 Failed", "2 settled")
		d.wantPayments(2)
		d.box.Finrock.SetStatus(d.wantOutcome("1", payonce.Succeeded).Reference, "Failed")
		d.run(exitUnsettled, "check", "--all", "--outcome", "succeeded").stderr.has("changed its answer")
		d.run(exitUsage, "check", "payout-1", "--outcome", "failed").stderr.has("goes with --all")
	})
}

func TestCheckAllAfterTheAPIKeyIsRotated(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit("1", sandbox.None)
		d.submit("2", sandbox.LoseReply)
		time.Sleep(time.Minute)
		d.vars[envFinrockAPIKey] = "a-new-key"
		rotated := func(a *app) {
			a.transport = roundTripper(func(r *http.Request) (*http.Response, error) {
				r = r.Clone(r.Context())
				r.Header.Set("X-Api-Key", d.box.Finrock.APIKey)
				return d.box.RoundTrip(r)
			})
		}
		out := d.runWith(d.Context(), rotated, exitUnsettled, "check", "--all")
		out.stdout.has("payout-1 Succeeded", "1 settled", "skipped 1 of other wallets")
		out.stderr.has("some records were skipped")
		d.wantOutcome("2", payonce.Unknown)
		d.wantPayments(2)
	})
}
