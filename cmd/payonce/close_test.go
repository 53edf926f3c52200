package main

import (
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestCloseClearsTheAlertUntilThereIsNewTrouble(t *testing.T) {
	atDesk(t, func(d *desk) {
		d.submit("1", sandbox.EndFailed)
		d.submit("2", sandbox.EndAs("NeedsApproval"))
		d.submit("3", sandbox.Refuse)
		time.Sleep(time.Minute)
		d.run(exitOK, "check", "payout-1").stdout.has("payonce close --why TEXT payout-1")

		credentials := d.vars
		d.vars = map[string]string{envJournal: d.vars[envJournal]}
		d.run(exitUsage, "close", "payout-1").stderr.has("--why")
		d.run(exitNotFound, "close", "payout-4", "--why", "refunded")
		d.run(exitRefused, "close", "payout-2", "--why", "refunded").stderr.has("Pending")
		d.run(exitOK, "close", "payout-1", "--why", "refunded", "--by", "on-call").stdout.has("Outcome Failed", "closed by on-call Failed refunded")
		out := d.run(exitOK, "close", "payout-3", "--why", "cancelled", "--json")
		out.stdout.has(`"needs_person":false,"closed":true`)
		out.stderr.has("can still be paid", "payonce cancel")
		d.run(exitOK, "list", "--all").stdout.has("closed, but it can still be paid until payonce cancel")
		d.run(exitOK, "show", "payout-1").stdout.has("a call can still pay it", "payonce cancel --why TEXT payout-1")
		d.run(exitOK, "list", "--needs-person").stdout.is("")
		d.wantPayments(0)

		d.vars = credentials
		d.box.Finrock.SetStatus(d.wantOutcome("1", payonce.Failed).Reference, "Success")
		d.run(exitRefused, "check", "payout-1").stderr.has("was closed as Failed")
		d.run(exitOK, "list", "--needs-person").stdout.has("payout-1 Succeeded")
		d.wantPayments(1)
	})
}
