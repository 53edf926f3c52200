package main

import (
	"strings"
	"testing"

	"github.com/payonce/payonce"
)

func importArgs(id, signature string, more ...string) []string {
	return append([]string{"import", "payout-" + id, "--paid", signature, "--why", "paid by hand", "--yes"}, more...)
}

// This is the runbook's held record whose payment is another row's.
func TestImportReleasesAHeldRecord(t *testing.T) {
	atDesk(t, func(d *desk) {
		signature := d.payOutside(payout("old"))
		owed := payoutTo("old", "new")
		d.hold(owed)

		d.run(exitNotFound, importArgs("old", signature)...).stderr.has("--to, --amount and --asset")
		d.run(exitUsage, importArgs("old", signature, "--to", owed.To)...).stderr.has("must all be set")
		d.run(exitRefused, importArgs("old", signature, paymentFlags("old", "--amount", "3")...)...).stderr.has("is not a payment of 3")
		asking := append([]string{"import", "payout-old", "--paid", signature, "--why", "x"}, paymentFlags("old")...)
		d.runWith(d.Context(), typing(strings.NewReader("\n")), exitRefused, asking...).stderr.has("payout-old (2.01 USDC to " + owed.To + ") as PAID")
		d.run(exitNotFound, "show", "payout-old")

		for range 2 {
			d.run(exitOK, importArgs("old", "https://solscan.io/tx/"+signature, paymentFlags("old")...)...).stdout.has("Outcome Succeeded", "Paid at 2000-")
		}
		d.run(exitRefused, importArgs("new", signature)...).stderr.has("payout-old")
		d.pay("old")
		d.wantPayments(1)
		knot, err := payonce.NewKnot(d.knotConfig())
		must(d, err)
		_, err = knot.Transfer(d.Context(), owed)
		must(d, err)
		d.wantPayments(2)
		d.run(exitOK, "reconcile", "--since", "all")
	})
}

func TestImportTakesThePaymentFromTheJournal(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.refuse("1")
		d.run(exitOK, importArgs("1", d.payOutside(payout("1")))...)
		d.pay("1")
		d.wantPayments(1)

		d.refuse("2")
		d.run(exitOK, cancelArgs("2")...)
		d.run(exitRefused, importArgs("2", d.payOutside(payout("2")))...).stdout.has("Outcome Succeeded", "A person must look")
	})
}
