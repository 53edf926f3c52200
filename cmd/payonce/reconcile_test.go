package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// payoutTo is a payout of the usual amount to someone who may get others.
func payoutTo(name, id string) payonce.TransferRequest {
	req := payout(id)
	req.To = sandbox.Address(name)
	return req
}

// payOutside makes a payment like req's that the journal does not have.
func (d *desk) payOutside(req payonce.TransferRequest) string {
	defer time.Sleep(time.Minute)
	return d.box.Solana.Pay(req.To, req.Mint, req.Amount)
}

// hold runs a payout's job, which must end with the record held.
func (d *desk) hold(req payonce.TransferRequest) {
	d.Helper()
	knot, err := payonce.NewKnot(d.knotConfig())
	must(d, err)
	if _, err := knot.Transfer(d.Context(), req); !errors.Is(err, payonce.ErrBlocked) {
		d.Fatalf("want %s held, got: %v", req.Record.ID, err)
	}
}

func (d *desk) reconcileJSON(want exitCode, args ...string) reportJSON {
	d.Helper()
	return lines[reportJSON](d.run(want, append([]string{"reconcile", "--json"}, args...)...).stdout)[0]
}

func TestReconcileReports(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pay("1")
		out := d.run(exitOK, "reconcile", "--since", "1h")
		out.stdout.has("Wallet "+d.box.Knot.Wallet, "USDC 1000000000 0 2.01 0.1201 0 999999997.8699", "The journal and the chain agree.")
		out.stderr.is("")
		d.run(exitOK, "reconcile", "--since", "1h", "--json").stdout.has(`"agrees":true,"assets":[{"mint":"SOL","opening":"10000000","in":"0","paid":"0",`,
			`"unclaimed":[],"missing":[],"pairs":[],"unpaired":[],"resolved":[]}`)

		signature := d.payOutside(payout("2"))
		cfg := d.knotConfig()
		trustAPI(&cfg)
		trusting, err := payonce.NewKnot(cfg)
		must(d, err)
		d.box.Knot.Script(sandbox.FailOnChain)
		failed, err := trusting.Transfer(d.Context(), payout("3"))
		must(d, err)
		out = d.run(exitDifference, "reconcile", "--since", "yesterday", "--resolve", "--why", "nothing pairs off")
		out.stdout.has("2.01 USDC "+payout("2").To+" "+signature, "payout-3 transfer "+failed.Signature)
		out.stderr.has("1 unclaimed, 1 missing")
		if r := d.reconcileJSON(exitDifference, "--since", "all"); r.Agrees || r.Unclaimed[0].Signature != signature || r.Missing[0].Record != "payout-3" {
			d.Errorf("%+v", r)
		}

		d.box.Solana.Hide(signature)
		out = d.runWith(d.Context(), func(a *app) { a.stderrIsTerminal = true }, exitFailed, "reconcile", "--since", "1d")
		out.stderr.has("Reading the chain: 3 of 3 transactions", "unexplained")
		out.stdout.is("")
		delete(d.vars, envSolanaRPC)
		d.run(exitUsage, "reconcile", "--since", "1d").stderr.has(envSolanaRPC)
		d.wantPayments(2)
	})
}

func TestReconcileClosesAPeriod(t *testing.T) {
	atDesk(t, func(d *desk) {
		balance := func() string { return d.box.Solana.Balance(d.box.Knot.Wallet, "USDC").String() }
		usdc := func(r reportJSON) assetJSON {
			return r.Assets[slices.IndexFunc(r.Assets, func(a assetJSON) bool { return a.Mint == sandbox.USDC })]
		}
		d.pay("1")
		closing := balance()
		time.Sleep(time.Until(time.Now().Truncate(day).Add(day)))

		// The next day begins with a payment in its first second, and has a difference of each kind.
		d.payOutside(payout("2"))
		d.box.Solana.Deposit(sandbox.Address("a customer"), "USDC", decimal.NewFromInt(7))
		d.pay("3")
		cfg := d.knotConfig()
		trustAPI(&cfg)
		trusting, err := payonce.NewKnot(cfg)
		must(d, err)
		d.box.Knot.Script(sandbox.FailOnChain)
		_, err = trusting.Transfer(d.Context(), payout("4"))
		must(d, err)
		time.Sleep(day)

		first := d.reconcileJSON(exitOK, "--since", "2000-01-01", "--until", "2000-01-01")
		if want := (assetJSON{sandbox.USDC, "1000000000", "0", "2.01", "0.1201", "0", closing}); usdc(first) != want || first.Until != "2000-01-02T00:00:00Z" {
			d.Errorf("until %s the totals are %+v, want %+v", first.Until, usdc(first), want)
		}
		second := d.reconcileJSON(exitDifference, "--since", "2000-01-02", "--until", "yesterday")
		if want := (assetJSON{sandbox.USDC, closing, "7", "2.01", "0.1201", "2.01", balance()}); usdc(second) != want {
			d.Errorf("the second day's totals are %+v, want %+v", usdc(second), want)
		}
		if len(second.Unclaimed) != 1 || len(second.Missing) != 1 || second.Assets[0].Opening != first.Assets[0].Closing {
			d.Errorf("the second day has %+v", second)
		}

		d.run(exitUsage, "reconcile", "--since", "1d", "--until", "today").stderr.has("not over")
		d.run(exitFailed, "reconcile", "--since", "1d", "--until", "1s").stderr.has("not final yet")
	})
}

func TestReconcileDoesNotAgreeWithWhatItCouldNotVerify(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.box.Solana.KeepHistory(24 * time.Hour)
		time.Sleep(48 * time.Hour)
		d.pay("before")
		time.Sleep(2 * time.Hour)
		d.pay("1")
		idle := accountJSON{Address: d.box.Solana.TokenAccount(d.box.Knot.Wallet, "USDT"), Mint: sandbox.USDT}

		out := d.run(exitUnsettled, "reconcile", "--since", "1h")
		out.stdout.has("USDC 999999997.8699 0 2.01 0.1201 0", "Unverified accounts", "USDT "+idle.Address, "use a node with older history")
		out.stderr.has("could not be verified")
		if r := d.reconcileJSON(exitUnsettled, "--since", "1h"); r.Agrees || !slices.Contains(r.Unverified, idle) {
			d.Errorf("%+v", r)
		}
		d.payOutside(payout("2"))
		d.run(exitDifference, "reconcile", "--since", "1h").stdout.has("Unverified accounts", "Unclaimed payments")
		d.wantPayments(3)
	})
}

func TestOnlyWhatPairsOffIsResolved(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.payOutside(payoutTo("early", ""))
		time.Sleep(48 * time.Hour)
		for _, name := range []string{"one", "twins", "twins", "fewer", "more", "more", "later", "two amounts"} {
			d.payOutside(payoutTo(name, ""))
		}
		for name, records := range map[string]int{"early": 1, "one": 1, "twins": 2, "fewer": 2, "more": 1, "later": 2, "two amounts": 1} {
			for i := range records {
				d.hold(payoutTo(name, fmt.Sprint(strings.Fields(name)[0], i)))
			}
		}
		d.payOutside(payoutTo("later", ""))
		larger := payoutTo("two amounts", "larger")
		larger.Amount = decimal.RequireFromString("2.010001")
		d.hold(larger)

		resolve := []string{"reconcile", "--since", "1d", "--resolve", "--why", "restored", "--by", "on-call"}
		d.run(exitRefused, resolve...).stderr.has("pair off with held records: 3", "3 in all", "no terminal")
		d.runWith(d.Context(), typing(strings.NewReader("n\n")), exitRefused, resolve...).stdout.is("")
		d.run(exitUsage, append(resolve, "--yes", "--by", "\x1b")...)
		d.wantOutcome("one0", payonce.Unknown)

		d.runWith(d.Context(), typing(strings.NewReader("y\n")), exitDifference, resolve...).stdout.has(
			"Resolved as paid: 3", "try an earlier --since Records payout-early0", "2 held, 1 unclaimed Records payout-fewer0 payout-fewer1",
			"1 held, 2 unclaimed Records payout-more0", "not every payment holds every record Records payout-later0", "another amount too Records payout-larger")
		paid := d.box.Payments()
		for i, id := range []string{"one0", "twins0", "twins1"} {
			if e := d.wantOutcome(id, payonce.Succeeded); e.Reference != paid[i+1].Reference || e.History[len(e.History)-1].By != "on-call" {
				d.Errorf("%+v", e)
			}
		}
		for _, id := range []string{"early0", "fewer0", "fewer1", "more0", "later0", "later1", "two0", "larger"} {
			d.wantOutcome(id, payonce.Unknown)
		}

		// A payment that has found its record no longer counts in the group.
		d.run(exitOK, "resolve", "payout-fewer0", "--paid", paid[4].Reference, "--why", "the customer says so", "--yes")
		d.run(exitDifference, "reconcile", "--since", "3d").stdout.has("run their jobs again Records payout-fewer1", "held records: 1 RECORD TIME AMOUNT TO SIGNATURE payout-early0")
		d.wantPayments(10)
	})
}

func TestShowAndResolveExplainAHeldRecord(t *testing.T) {
	atDesk(t, func(d *desk) {
		signature := d.payOutside(payout("1"))
		d.hold(payout("1"))
		d.run(exitOK, "show", "payout-1").stdout.has("It is held", "2000-01-01T00:00:00Z "+signature, "payonce reconcile --since", "--unpaid --why TEXT payout-1")
		d.run(exitOK, "show", "payout-1", "--json").stdout.has(`"look_alikes":[{"signature":"` + signature + `","time":"2000-01-01T00:00:00Z"}]`)
		d.run(exitRefused, "resolve", "payout-1", "--unpaid", "--why", "x").stderr.has("none of the payments above is its own")
		d.run(exitRefused, "resolve", "payout-1", "--paid", signature, "--why", "x").stderr.has("it claims that payment")

		d.run(exitUnsettled, "check", "payout-1")
		for _, bad := range []string{"2d", "2999-01-01"} {
			d.vars[envJournalSince] = bad
			d.run(exitUsage, "check", "payout-1").stderr.has(envJournalSince)
		}
		d.vars[envJournalSince] = " 2000-01-01 00:00:30\n"
		for _, bad := range []string{"soon", "2d"} {
			d.vars[envMaxNodeLag] = bad
			d.run(exitUsage, "check", "payout-1").stderr.has(envMaxNodeLag)
		}
		d.vars[envMaxNodeLag] = "10m"
		if r := d.reconcileJSON(exitDifference, "--since", "1h"); len(r.Pairs) > 0 {
			d.Errorf("a payment of older code was paired: %+v", r.Pairs)
		}
		d.run(exitOK, "check", "payout-1").stdout.has("Outcome NotExecuted")
		d.wantPayments(1)
	})
}

func TestShowHasTheFees(t *testing.T) {
	atDesk(t, func(d *desk) {
		cost := d.pay("1").NetworkCost.String()
		d.run(exitOK, "show", "payout-1").stdout.has("Knot's fee 0.1201 Network cost " + cost + " SOL")
		d.run(exitOK, "show", "payout-1", "--json").stdout.has(`"fee":"0.1201","network_cost":"` + cost + `"`)
		d.submit("2", sandbox.None)
		time.Sleep(2 * time.Minute)
		out := d.run(exitOK, "check", "payout-2")
		e := d.wantOutcome("2", payonce.Succeeded)
		out.stdout.has("Network fee " + e.NetworkFee.String() + " Hash " + e.Hash + " Reference")
		d.run(exitOK, "show", "payout-2", "--json").stdout.has(`"hash":"` + e.Hash + `","network_fee":"` + e.NetworkFee.String() + `"`)
	})
}

func TestSince(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		time.Sleep(36 * time.Hour)
		for want, spellings := range map[string][]string{
			"1999-03-01T00:00:00Z": {"1999-03-01", " 1999-3-1\n", "1999/03/01", "1 March 1999", "mar 1, 1999", "1999-03-01 UTC"},
			"1999-03-01T14:30:00Z": {
				"1999-03-01 14:30", "1999-03-01t14:30:00z", "1999-03-01T16:30:00+02:00", "1999-03-01 16:30:00.12+02",
				"1999-03-01 09:30 -0500", "1999-03-01 14:30:00 +0000 UTC",
			},
			"2000-01-01T00:00:00Z": {"36h", "1.5 days", "1d 12h ago", "Yesterday"},
			"2000-01-02T00:00:00Z": {"today"},
			"":                     {"all"},
		} {
			for _, typed := range spellings {
				var got start
				if err := got.Set(typed); err != nil || timestamp(time.Time(got)) != want {
					t.Errorf("%q is %v (%v), want %s", typed, time.Time(got), err, want)
				}
			}
		}
		for _, typed := range []string{"", "0", "7", "-2d", "1M", "1 month", "01/03/1999", "1999-02-30", "1999-03-01 14:30 EST", "2000-01-03"} {
			var got start
			if err := got.Set(typed); err == nil {
				t.Errorf("%q was taken for %v", typed, time.Time(got))
			}
		}
	})
}
