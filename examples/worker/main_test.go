package main

import (
	"context"
	"fmt"
	"log/slog"
	"os"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5/pgxpool"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/pgtest"
	"github.com/payonce/payonce/sandbox"
)

func TestMain(m *testing.M) {
	if os.Getenv(asReplica) != "" {
		serveUntilKilled()
	}
	goleak.VerifyTestMain(m)
}

var testTiming = timing{
	retry:       payonce.RetryPolicy{MaxAttempts: 1, MaxElapsed: time.Minute}, // so that faults reach the job
	poll:        payonce.PollPolicy{InitialWait: 20 * time.Millisecond, MaxWait: 100 * time.Millisecond},
	finrockRead: 200 * time.Millisecond,
	snooze:      snoozePolicy{first: time.Millisecond, longest: 10 * time.Millisecond, limit: 20},
	shutdown:    10 * time.Millisecond,
}

// A deployment is a migrated database and a listening sandbox, both named by the environment.
// Its customer, ann, has deposited 10,000 USDC.
type deployment struct {
	*testing.T
	box    *sandbox.Sandbox
	db     *pgxpool.Pool
	timing timing
}

func deploy(t *testing.T) *deployment {
	url := pgtest.URL(t) // skips without PAYONCE_TEST_POSTGRES
	d := &deployment{T: t, box: sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(2*time.Millisecond)), timing: testTiming}
	d.must(d.box.Listen())
	t.Cleanup(d.box.Close)
	sandboxEnv(t, d.box)
	t.Setenv("DATABASE_URL", url)
	d.must(d.command("migrate"))
	d.must(d.command("deposit", "ann", "10000", "USDC"))

	var err error
	d.db, err = pgxpool.New(t.Context(), url)
	d.must(err)
	t.Cleanup(d.db.Close)
	return d
}

func (d *deployment) must(err error) {
	d.Helper()
	if err != nil {
		d.Fatal(err)
	}
}

func (d *deployment) command(args ...string) error {
	return run(d.Context(), args, d.timing, slog.New(slog.DiscardHandler))
}

// replica starts one, and returns what shuts it down.
func (d *deployment) replica() (stop func()) {
	ctx, cancel := context.WithCancel(d.Context())
	log := slog.New(slog.NewTextHandler(d.Output(), &slog.HandlerOptions{Level: slog.LevelWarn}))
	var running sync.WaitGroup
	running.Go(func() {
		if err := run(ctx, []string{"serve"}, d.timing, log); err != nil {
			d.Error(err)
		}
	})
	stop = func() { cancel(); running.Wait() }
	d.Cleanup(stop)
	return stop
}

// recipient is a payout's own, so that the ledger is counted without trusting a key.
func recipient(id int) string { return sandbox.Address(strconv.Itoa(id)) }

func (d *deployment) pay(id int, provider string) {
	d.Helper()
	d.must(d.command("pay", strconv.Itoa(id), "ann", provider, "25.50", "USDC", recipient(id)))
}

func (d *deployment) cancel(id int) {
	d.Helper()
	d.must(d.command("cancel", strconv.Itoa(id)))
}

func (d *deployment) exec(sql string) {
	d.Helper()
	_, err := d.db.Exec(d.Context(), sql)
	d.must(err)
}

func (d *deployment) query(sql string, args ...any) (text string) {
	d.Helper()
	d.must(d.db.QueryRow(d.Context(), "SELECT ("+sql+")::text", args...).Scan(&text))
	return text
}

func (d *deployment) await(what string, done func() bool) {
	d.Helper()
	for deadline := time.Now().Add(2 * time.Minute); !done(); time.Sleep(20 * time.Millisecond) {
		if time.Now().After(deadline) {
			d.Fatal("timed out waiting for " + what)
		}
	}
}

// awaitSQL waits until a condition is true.
func (d *deployment) awaitSQL(condition string) {
	d.Helper()
	d.await(condition, func() bool { return d.query(condition) == "true" })
}

func (d *deployment) wantBalance(amount string) {
	d.Helper()
	if got := d.query("SELECT trim_scale(amount) FROM balances WHERE customer = 'ann' AND asset = 'USDC'"); got != amount {
		d.Errorf("the balance is %s, want %s", got, amount)
	}
}

func (d *deployment) awaitJobs() {
	d.Helper()
	d.await("every job to end", func() bool { return d.query("SELECT count(*) FROM river_job WHERE finalized_at IS NULL") == "0" })
}

// want checks a payout's row, and how often the ledger has paid it.
func (d *deployment) want(id int, s state, outcome payonce.Outcome, payments int) {
	d.Helper()
	if got := d.query("SELECT concat_ws(' ', state, outcome) FROM payouts WHERE id = $1", id); got != fmt.Sprint(s, " ", outcome) {
		d.Errorf("payout %d is %s, want %v %v: %s", id, got, s, outcome, d.query("SELECT note FROM payouts WHERE id = $1", id))
	}
	reference, n := d.query("SELECT reference FROM payouts WHERE id = $1", id), 0
	for _, p := range d.box.Payments() {
		if p.To != recipient(id) {
			continue
		}
		if n++; p.Amount.String() != "25.5" || s == paid && p.Reference != reference {
			d.Errorf("payout %d has the reference %q, and the ledger has %+v", id, reference, p)
		}
	}
	if n != payments {
		d.Errorf("payout %d was paid %d times, want %d", id, n, payments)
	}
}
