package main

import (
	"os"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/journal/postgres"
	"github.com/payonce/payonce/sandbox"
)

// These tests use Finrock, where Cancel does not wait. Knot is in kill_test.go.

// hold keeps the jobs of one kind that exist now from running, and returns what lets them run.
func (d *deployment) hold(kind string) (release func()) {
	d.exec("UPDATE river_job SET state = 'pending' WHERE kind = '" + kind + "'")
	return func() {
		d.exec("UPDATE river_job SET state = 'available', scheduled_at = now() WHERE state = 'pending'")
	}
}

// cancelInJournal leaves a payout as a worker does that dies between Cancel and the refund.
func (d *deployment) cancelInJournal(id int64) {
	d.Helper()
	journal, err := postgres.OpenExisting(d.Context(), os.Getenv("DATABASE_URL"))
	d.must(err)
	defer journal.Close()
	finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
		BaseURL: d.box.Finrock.URL, APIKey: d.box.Finrock.APIKey, Token: d.box.Finrock.Token, Journal: journal,
	})
	d.must(err)
	p, err := loadOpen(d.Context(), d.db, id)
	d.must(err)
	_, err = finrock.Cancel(d.Context(), p.transaction(), "a worker", "it is about to die")
	d.must(err)
}

func TestAJobForACancelledRecordEndsQuietly(t *testing.T) {
	d := deploy(t)
	d.pay(1, byFinrock)
	d.cancelInJournal(1)
	d.replica()
	d.awaitJobs()
	if got := d.query("SELECT concat_ws(' ', j.state, p.state, NULLIF(p.note, '')) FROM river_job j, payouts p"); got != "completed queued" {
		t.Errorf("the job and the payout are %s", got)
	}
	d.wantBalance("9974.5")

	d.cancel(1)
	d.awaitJobs()
	d.want(1, refunded, payonce.NotExecuted, 0)
	d.wantBalance("10000")
	for _, command := range []string{"retry", "cancel"} {
		if d.command(command, "1") == nil {
			t.Errorf("%s accepted a refunded payout", command)
		}
	}
}

func TestACancelThatComesTooLateLeavesThePayoutPaid(t *testing.T) {
	d := deploy(t)
	d.timing.snooze = snoozePolicy{first: time.Hour, longest: time.Hour, limit: 2}
	d.box.Finrock.Script(sandbox.EndAs("NeedsApproval"))
	d.pay(1, byFinrock)
	d.replica()
	d.awaitSQL("SELECT state = 'scheduled' FROM river_job")
	release := d.hold("pay")
	d.box.Finrock.SetStatus(d.query("SELECT reference FROM payouts"), "Success")

	d.cancel(1)
	d.awaitSQL("SELECT state = 'completed' FROM river_job WHERE kind = 'cancel'")
	release()
	d.awaitJobs()
	d.want(1, paid, payonce.Succeeded, 1)
	d.wantBalance("9974.5")
}

func TestARecordInDoubtIsLeftToItsPayoutJob(t *testing.T) {
	for _, tc := range []struct {
		secondSend sandbox.Fault
		state      state
		outcome    payonce.Outcome
		payments   int
		balance    string
	}{
		{sandbox.None, paid, payonce.Succeeded, 1, "9974.5"},
		{sandbox.EndFailed, refunded, payonce.Failed, 0, "10000"},
	} {
		t.Run(string(tc.state), func(t *testing.T) {
			d := deploy(t)
			d.box.Finrock.Script(sandbox.HangBeforePaying, tc.secondSend)
			d.pay(1, byFinrock)
			stop := d.replica()
			d.await("the first send", func() bool { return len(d.box.Finrock.Requests()) > 0 })
			stop()
			release := d.hold("pay")

			d.cancel(1)
			d.replica()
			d.awaitSQL("SELECT metadata ? 'snoozes' FROM river_job WHERE kind = 'cancel'")
			d.want(1, queued, payonce.Unknown, 0)
			release()
			d.awaitJobs()
			d.want(1, tc.state, tc.outcome, tc.payments)
			d.wantBalance(tc.balance)
		})
	}
}

func TestACancelThatNeverSucceedsGoesToAPerson(t *testing.T) {
	d := deploy(t)
	d.timing.snooze.limit = 2
	d.box.Finrock.Script(sandbox.EndAs("AML_Blocked"))
	d.pay(1, byFinrock)
	d.replica()
	d.awaitJobs()
	d.cancel(1)
	d.awaitJobs()
	d.want(1, needsPerson, payonce.Pending, 0)
	d.wantBalance("9974.5")
	if note := d.query("SELECT note FROM payouts"); !strings.Contains(note, "asked to cancel it: gave up after 3 runs") {
		t.Errorf("the note is %s", note)
	}
}

func TestARevivedTransactionIsDisputed(t *testing.T) {
	for _, command := range []string{"cancel", "retry"} {
		t.Run(command, func(t *testing.T) {
			d := deploy(t)
			d.box.Finrock.Script(sandbox.EndFailed)
			d.pay(1, byFinrock)
			d.replica()
			d.awaitJobs()
			d.cancelInJournal(1)
			d.box.Finrock.SetStatus(d.query("SELECT reference FROM payouts"), "Success")

			d.must(d.command(command, "1"))
			d.awaitJobs()
			d.must(refund(t.Context(), d.db, 1, payonce.Failed)) // A run that saw Cancel return nil wakes up late.
			d.want(1, disputed, payonce.Succeeded, 1)
			d.wantBalance("9974.5")
		})
	}
}

func TestLateRunsDoNotUndoOrRepeatARefund(t *testing.T) {
	d := deploy(t)
	d.pay(1, byFinrock)
	var runs sync.WaitGroup
	for range 4 {
		runs.Go(func() {
			if err := refund(t.Context(), d.db, 1, payonce.NotExecuted); err != nil {
				t.Error(err)
			}
		})
	}
	runs.Wait()
	d.must(save(t.Context(), d.db, 1, "", verdict{state: queued}))
	d.must(handOver(t.Context(), d.db, 1, verdict{state: needsPerson}))
	d.want(1, refunded, payonce.NotExecuted, 0)

	d.must(handOver(t.Context(), d.db, 1, verdict{state: disputed, outcome: payonce.Pending}))
	d.want(1, disputed, payonce.Pending, 0)
	d.wantBalance("10000")
}
