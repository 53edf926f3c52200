package main

import (
	"errors"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

const (
	safe    = "It is safe to refund it"
	notSafe = "a refund is NOT safe"
)

func cancelArgs(id string, more ...string) []string {
	return append([]string{"cancel", "payout-" + id, "--why", "withdrawn", "--by", "on-call", "--yes"}, more...)
}

// paymentFlags describe a payout that the journal lacks.
func paymentFlags(id string, more ...string) []string {
	return append([]string{"--to", payout(id).To, "--amount", "2.01", "--asset", "USDC"}, more...)
}

// runJob runs a payout's job on Knot, and returns its error.
func (d *desk) runJob(id string) error {
	knot, err := payonce.NewKnot(d.knotConfig())
	must(d, err)
	_, err = knot.Transfer(d.Context(), payout(id))
	return err
}

// refuse leaves a payout NotExecuted on Knot.
func (d *desk) refuse(id string) {
	d.Helper()
	d.box.Knot.Script(sandbox.Refuse)
	_ = d.runJob(id)
	d.wantOutcome(id, payonce.NotExecuted)
}

func (d *desk) wantNoRefund(code exitCode, args ...string) output {
	d.Helper()
	out := d.run(code, args...)
	out.stderr.has(notSafe)
	if strings.Contains(out.stdout.s+out.stderr.s, safe) {
		d.Errorf("payonce %q allows a refund:\n%s%s", args, out.stdout.s, out.stderr.s)
	}
	return out
}

func TestCancelOnKnotKeepsEveryLaterJobFromPaying(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.refuse("refused")
		d.strand("lost", sandbox.LoseRequest)
		d.run(exitOK, "show", "payout-refused").stdout.has("The journal has no payment for it", "payonce cancel --why TEXT payout-refused")

		d.run(exitOK, cancelArgs("refused")...).stderr.has(safe)
		d.run(exitOK, cancelArgs("lost")...).stdout.has("Outcome NotExecuted (cancelled)", "cancelled by on-call NotExecuted withdrawn")
		d.wantNoRefund(exitNotFound, cancelArgs("queued")...).stderr.has("--to, --amount and --asset")
		d.wantNoRefund(exitUsage, cancelArgs("queued", paymentFlags("queued")...)...).stderr.has("pass --provider")
		out := d.run(exitOK, cancelArgs("queued", paymentFlags("queued", "--provider", "knot", "--json")...)...)
		if r := lines[record](out.stdout)[0]; !r.Cancelled || r.Kind != "payout" || r.Payload["amount"] != "2.01" {
			d.Errorf("got %+v", r)
		}
		d.run(exitOK, cancelArgs("trusting", paymentFlags("trusting", "--provider", "knot", "--trust-api")...)...).stderr.has("unless this journal has lost")

		for _, id := range []string{"refused", "lost", "queued", "trusting"} {
			if err := d.runJob(id); !errors.Is(err, payonce.ErrCancelled) {
				d.Errorf("the job of %s got %v", id, err)
			}
			d.run(exitOK, cancelArgs(id)...).stderr.has(safe)
		}
		d.run(exitOK, "list", "--all").stdout.has("cancelled: it will never be paid")
		d.wantPayments(0)
	})
}

func TestCancelNeverAllowsTheRefundOfAPayment(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.pay("paid")
		d.strand("doubt", sandbox.LoseReply)
		d.payOutside(payout("forgotten"))
		d.wantNoRefund(exitRefused, cancelArgs("paid")...).stderr.has("is paid")
		d.wantNoRefund(exitRefused, cancelArgs("doubt")...).stdout.has("Outcome Succeeded")

		// The library cancels a request that could never be sent with no search, so a typing mistake must not reach it.
		forgotten := cancelArgs("forgotten", paymentFlags("forgotten", "--provider", "knot")...)
		for flag, typo := range map[string]string{"--to": payout("forgotten").To + "0", "--asset": "USCD"} {
			d.wantNoRefund(exitUsage, append(slices.Clone(forgotten), flag, typo)...).stderr.has(flag)
		}
		for _, typo := range []string{"2,01", "0", "-2", "1e3"} {
			d.run(exitUsage, append(slices.Clone(forgotten), "--amount", typo)...).stderr.has("--amount")
		}
		d.wantNoRefund(exitNotFound, "cancel", d.box.Payments()[2].Reference, "--provider", "http", "--why", "x", "--yes")
		d.wantNoRefund(exitRefused, forgotten...).stdout.has("It is held")

		d.refuse("unpaid")
		d.wantNoRefund(exitUnsettled, cancelArgs("unpaid", "--timeout", "30s")...).stderr.has("--timeout has passed")
		d.wantNoRefund(exitRefused, cancelArgs("unpaid", "--provider", "http")...).stderr.has("last tried through Knot")
		d.wantNoRefund(exitRefused, "cancel", "payout-unpaid", "--why", "x").stderr.has("no terminal")
		d.runWith(d.Context(), typing(strings.NewReader("n\n")), exitRefused, "cancel", "payout-unpaid", "--why", "x")
		d.pay("unpaid")
		d.wantPayments(4)
	})
}

func TestCancelOnFinrock(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit("failed", sandbox.EndFailed)
		d.submit("paying", sandbox.None)
		d.submit("blocked", sandbox.EndAs("AML_Blocked"))
		d.wantNoRefund(exitUnsettled, cancelArgs("failed")...)
		time.Sleep(time.Minute)
		d.wantNoRefund(exitRefused, cancelArgs("paying")...)
		d.wantNoRefund(exitRefused, cancelArgs("blocked")...)
		d.run(exitOK, cancelArgs("failed")...).stderr.has(safe, "unless this journal has lost records")

		delete(d.vars, envKnotToken)
		asked := d.runWith(d.Context(), typing(strings.NewReader("y\n")), exitOK, append([]string{"cancel", "payout-queued", "--why", "x"}, paymentFlags("queued")...)...)
		asked.stderr.has("2.01 USDC to "+payout("queued").To, "letter for letter", safe)
		d.submit("queued", sandbox.None)
		d.wantPayments(1)

		d.box.Finrock.SetDown(true)
		d.wantNoRefund(exitFailed, cancelArgs("failed")...).stdout.is("")
		d.box.Finrock.SetDown(false)
		d.box.Finrock.SetStatus(d.wantOutcome("failed", payonce.Failed).Reference, "Success")
		d.wantNoRefund(exitRefused, cancelArgs("failed")...).stdout.has("Outcome Succeeded", "A person must look")
	})
}

func TestCancelOfATransportsRecord(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.vars = map[string]string{envJournal: d.vars[envJournal]}
		api := fakeapi.Stripe()
		transport := &payonce.Transport{
			Base: api, Style: recipes.Stripe, Retry: payonce.RetryPolicy{MaxAttempts: 1}, Journal: d.journal, Pays: recipes.IsPost, Wallet: "eu",
		}
		pay := func(id string, faults ...fakeapi.Fault) error {
			api.Script(faults...)
			_, err := recipes.Pay(d.Context(), transport, api.URL, payout(id).Record)
			return err
		}
		_ = pay("refused", fakeapi.Refuse)
		_ = pay("doubt", fakeapi.FailAfterPaying)

		d.wantNoRefund(exitRefused, cancelArgs("doubt")...)
		d.run(exitOK, cancelArgs("refused")...).stderr.has(safe)
		d.run(exitOK, cancelArgs("queued", "--provider", "HTTP", "--wallet", "eu")...).stdout.has("Wallet eu")
		for _, id := range []string{"refused", "queued"} {
			if err := pay(id); !errors.Is(err, payonce.ErrCancelled) {
				d.Errorf("the job of %s got %v", id, err)
			}
		}
		if len(api.Payments()) != 1 {
			d.Errorf("the ledger has %v", api.Payments())
		}
	})
}

func TestCheckSearchesForAForgottenPayment(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.refuse("1")
		d.refuse("2")
		d.run(exitOK, "check", "payout-1").stdout.has("Outcome NotExecuted")
		signature := d.payOutside(payout("1"))
		d.payOutside(payout("2"))

		d.box.Solana.SetDown(true)
		d.run(exitFailed, "check", "payout-1").stdout.has("Outcome Unknown")
		d.box.Solana.SetDown(false)
		delete(d.vars, envSolanaRPC)
		d.run(exitUsage, "check", "payout-1").stdout.is("")
		d.vars[envSolanaRPC] = d.box.Solana.URL

		d.run(exitUnsettled, "check", "payout-1").stdout.has("It is held", signature)
		d.run(exitUnsettled, "check", "--all", "--outcome", "not-executed").stdout.has("payout-2 Unknown")
	})
}
