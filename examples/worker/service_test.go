package main

import (
	"errors"
	"net/http"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/sandbox"
)

func TestReplicasPayEachPayoutOnce(t *testing.T) {
	d := deploy(t)
	for range 2 {
		faults := []sandbox.Fault{
			sandbox.LoseReply, sandbox.FailAfterPaying, sandbox.FailBeforePaying, sandbox.CutReply, sandbox.BadGateway,
			sandbox.RateLimitedAfterPaying, sandbox.UnavailableAfterPaying, sandbox.RateLimited, sandbox.None,
		}
		d.box.Knot.Script(append(faults, sandbox.FailOnChain, sandbox.FailAfterPaying.LandingLate())...)
		d.box.Finrock.Script(append(faults, sandbox.LoseRequest)...)
	}
	const payouts = 40
	for id := range payouts {
		d.pay(id, []string{byKnot, byFinrock}[id%2])
		d.must(d.command("retry", strconv.Itoa(id))) // a second job, to race the first
	}
	for range 3 {
		d.replica()
	}
	d.awaitJobs()

	for id := range payouts {
		d.want(id, paid, payonce.Succeeded, 1)
	}
	if d.query("SELECT count(DISTINCT attempted_by[1]) > 1 AND bool_or(metadata ? 'snoozes') FROM river_job") != "true" {
		t.Error("one replica ran every job, or none snoozed")
	}
}

func TestShutdownInMidPayment(t *testing.T) {
	d := deploy(t)
	d.box.Knot.Script(sandbox.Hang)
	d.pay(1, byKnot)
	stop := d.replica()
	d.await("the payment", func() bool { return len(d.box.Payments()) > 0 })
	stop()
	d.want(1, queued, payonce.Unknown, 1)

	d.box.Knot.Restart() // it would now pay the same key again
	d.replica()
	d.awaitJobs()
	d.want(1, paid, payonce.Succeeded, 1)
}

func TestARefusalWaitsForAPerson(t *testing.T) {
	d := deploy(t)
	d.box.Knot.SetBalance(sandbox.USDC, decimal.NewFromInt(1))
	d.pay(1, byKnot)
	d.replica()
	d.awaitJobs()
	d.want(1, needsPerson, payonce.NotExecuted, 0)

	d.box.Knot.SetBalance(sandbox.USDC, decimal.NewFromInt(100))
	d.must(d.command("retry", "1"))
	d.awaitJobs()
	d.want(1, paid, payonce.Succeeded, 1)
	if err := d.command("retry", "1"); err == nil {
		t.Error("a paid payout was queued again")
	}
}

func TestFinrockStopsAndIsNeverReissued(t *testing.T) {
	for _, tc := range []struct {
		status  string
		outcome payonce.Outcome
		note    string
	}{
		{"Failed", payonce.Failed, "re-issue"},
		{"AML_Blocked", payonce.Pending, "AML_Blocked"},
		{"NeedsApproval", payonce.Pending, "gave up after 3 runs"},
	} {
		t.Run(tc.status, func(t *testing.T) {
			d := deploy(t)
			d.timing.snooze.limit = 2
			d.box.Finrock.Script(sandbox.EndAs(tc.status))
			d.pay(1, byFinrock)
			d.replica()
			d.awaitJobs()

			d.want(1, needsPerson, tc.outcome, 0)
			if note := d.query("SELECT note FROM payouts"); !strings.Contains(note, tc.note) {
				t.Errorf("the note lacks %q: %s", tc.note, note)
			}
			if job := d.query("SELECT state FROM river_job"); job != "cancelled" {
				t.Errorf("the job is %s", job)
			}
			for _, r := range d.box.Finrock.Requests()[1:] {
				if r.Method == http.MethodPost {
					t.Errorf("a second send: %+v", r)
				}
			}
		})
	}
}

func TestPendingTransactionsHoldNoWorker(t *testing.T) {
	d := deploy(t)
	d.timing.finrockRead = time.Hour // It must not be a time limit that frees the worker.
	d.timing.snooze.first = time.Hour
	d.timing.snooze.longest = time.Hour
	const payouts = 30 // three times the workers
	for id := range payouts {
		d.box.Finrock.Script(sandbox.EndAs("NeedsApproval"))
		d.pay(id, byFinrock)
	}
	d.replica()
	d.await("every job to snooze", func() bool {
		return d.query("SELECT count(*) FROM river_job WHERE state = 'scheduled'") == strconv.Itoa(payouts)
	})
	if n := len(d.box.Finrock.Requests()); n != payouts {
		t.Errorf("%d requests, want one for each payout", n)
	}

	for id := range payouts {
		d.want(id, queued, payonce.Pending, 0)
		d.box.Finrock.SetStatus(d.query("SELECT reference FROM payouts WHERE id = $1", id), "Success")
	}
	d.exec("UPDATE river_job SET state = 'available', scheduled_at = now()") // An hour passes.
	d.awaitJobs()
	for id := range payouts {
		d.want(id, paid, payonce.Succeeded, 1)
	}
}

func TestARowItsDebitAndItsJobCommitTogether(t *testing.T) {
	d := deploy(t)
	d.pay(1, byKnot)
	for cause, args := range map[string][]string{
		"duplicate key":           {"pay", "1", "ann", byKnot, "30", "USDC", recipient(1)},
		"less than 9974.51":       {"pay", "2", "ann", byKnot, "9974.51", "USDC", recipient(2)},
		`less than 1 of "USDT"`:   {"pay", "2", "ann", byKnot, "1", "USDT", recipient(2)},
		`"bob" has less`:          {"pay", "2", "bob", byKnot, "1", "USDC", recipient(2)},
		`"-1" is not a positive`:  {"pay", "2", "ann", byKnot, "-1", "USDC", recipient(2)},
		`"-50" is not a positive`: {"deposit", "ann", "-50", "USDC"},
		"does not exist":          {"cancel", "2"},
	} {
		if err := d.command(args...); err == nil || !strings.Contains(err.Error(), cause) {
			t.Errorf("%v gave %v, want %q", args, err, cause)
		}
	}

	jobs, err := river.NewClient(riverpgxv5.New(d.db), &river.Config{})
	d.must(err)
	errLater := errors.New("a later step of the transaction fails")
	err = pgx.BeginFunc(t.Context(), d.db, func(tx pgx.Tx) error {
		d.must(withdraw(t.Context(), jobs, tx, payout{ID: 2, Customer: "ann", Provider: byKnot, Asset: "USDC", Amount: decimal.NewFromInt(5), Recipient: recipient(2)}))
		return errLater
	})
	if rows, queue := d.query("SELECT count(*) FROM payouts"), d.query("SELECT count(*) FROM river_job"); rows != "1" || queue != "1" {
		t.Errorf("%s rows and %s jobs, want one of each (%v)", rows, queue, err)
	}
	d.wantBalance("9974.5")
}

func TestServeRefusesADatabaseWithNoJournal(t *testing.T) {
	d := deploy(t)
	t.Setenv("DATABASE_URL", pgtest.URL(t))
	if err := d.command("serve"); err == nil || !strings.Contains(err.Error(), "journal") {
		t.Errorf("got %v", err)
	}
}
