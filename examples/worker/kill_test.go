package main

import (
	"context"
	"io"
	"log"
	"log/slog"
	"math/rand/v2"
	"os"
	"os/exec"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// asReplica is the variable that makes the test binary serve jobs.
const asReplica = "WORKER_TEST_REPLICA"

func serveUntilKilled() {
	go func() { // The pipe closes if the test dies first.
		_, _ = io.Copy(io.Discard, os.Stdin)
		os.Exit(1)
	}()
	t := testTiming
	t.retry.AttemptTimeout = 2 * time.Second // A dead worker's lease lasts twice as long.
	t.snooze.limit = 1000
	log.Fatal(run(context.Background(), []string{"serve"}, t, slog.New(slog.DiscardHandler)))
}

// processes starts two replicas as processes, and returns what ends both with SIGKILL.
func (d *deployment) processes() (kill func()) {
	var replicas []*exec.Cmd
	kill = sync.OnceFunc(func() {
		for _, replica := range replicas {
			_ = replica.Process.Kill()
		}
		for _, replica := range replicas {
			if err := replica.Wait(); replica.ProcessState.Exited() {
				d.Errorf("a replica ended by itself: %v", err)
			}
		}
	})
	d.Cleanup(kill)
	for range 2 {
		replica := exec.Command(os.Args[0])
		replica.Env = append(os.Environ(), asReplica+"=1", "GORACE=halt_on_error=1")
		replica.Stderr = os.Stderr
		_, err := replica.StdinPipe()
		d.must(err)
		d.must(replica.Start())
		replicas = append(replicas, replica)
	}
	return kill
}

// rescue does at once what River does after seven minutes: it frees the jobs of dead replicas.
func (d *deployment) rescue() {
	d.Log("killed while running:", d.query("SELECT count(*) FILTER (WHERE kind = 'pay') || ' payouts, ' || count(*) FILTER (WHERE kind = 'cancel') || ' cancels' FROM river_job WHERE state = 'running'"))
	d.exec("UPDATE river_job SET state = 'available' WHERE state = 'running'")
}

func TestAKillInMidRefund(t *testing.T) {
	d := deploy(t)
	d.pay(1, byFinrock)
	release := d.hold("pay")
	d.cancel(1)

	// The refund stops at this lock, after it has changed the payout's row.
	lock, err := d.db.Begin(t.Context())
	d.must(err)
	defer lock.Rollback(context.WithoutCancel(t.Context())) //nolint:errcheck // It has ended, unless the test has failed.
	var holder string
	d.must(lock.QueryRow(t.Context(), "SELECT pg_backend_pid()::text FROM balances FOR UPDATE").Scan(&holder))
	kill := d.processes()
	d.awaitSQL("EXISTS (SELECT FROM pg_stat_activity WHERE " + holder + " = ANY (pg_blocking_pids(pid)))")
	kill()
	d.must(lock.Rollback(t.Context()))
	d.wantBalance("9974.5")

	d.rescue()
	release()
	d.processes()
	d.awaitJobs()
	d.want(1, refunded, payonce.NotExecuted, 0)
	d.wantBalance("10000")
}

// The cases run side by side, because on Knot each Cancel takes 30 seconds that cannot be simulated.
func TestEachWithdrawalIsPaidOrRefundedAcrossKills(t *testing.T) {
	d := deploy(t)
	d.must(d.command("deposit", "bob", "10000", "USDC"))
	d.must(d.command("deposit", "bob", "10000", "USDT"))
	d.box.Knot.SetBalance(sandbox.USDT, decimal.Zero)

	// A payout's amount is its id, so that the ledger is counted without trusting a key.
	last := 0
	withdraw := func(customer, provider, asset, to string) (id int) {
		last++
		d.must(d.command("pay", strconv.Itoa(last), customer, provider, strconv.Itoa(last), asset, to))
		return last
	}

	// The second job has read its row, and waits for the first, which pays the same recipient.
	// Nothing has been sent for it, and yet a refund that does not wait for Cancel would be wrong.
	kill := d.processes()
	d.box.Knot.Script(sandbox.Slow(3 * time.Second))
	sent := withdraw("ann", byKnot, "USDC", recipient(0))
	d.awaitSQL("EXISTS (SELECT FROM payonce_records WHERE lane IS NOT NULL)")
	waiting := withdraw("ann", byKnot, "USDC", recipient(0))
	d.awaitSQL("SELECT count(*) = 2 FROM river_job WHERE state = 'running'")
	d.cancel(sent)
	d.cancel(waiting)

	// The wallet has no USDT, so this one can only be refunded, however often its Cancel is killed.
	unfunded := withdraw("bob", byKnot, "USDT", recipient(last+1))
	d.cancel(unfunded)
	d.cancel(unfunded)
	d.awaitSQL("SELECT state = 'paid' FROM payouts WHERE id = " + strconv.Itoa(sent))
	time.Sleep(2 * time.Second) // The job that was waiting has its turn.

	d.box.Knot.Script(sandbox.LoseRequest) // It comes first, since a second send that met it would add another proof.
	for range 3 {
		d.box.Knot.Script(sandbox.Hang, sandbox.FailAfterPaying.LandingLate(), sandbox.Refuse)
		d.box.Finrock.Script(sandbox.Hang, sandbox.EndFailed, sandbox.LoseRequest, sandbox.RateLimited, sandbox.LoseReply.FailingOnChain())
	}
	for round := range 5 {
		kill()
		d.rescue()
		// With no replica running, a payout's jobs all start at the same moment.
		for i, provider := range []string{byKnot, byKnot, byFinrock, byFinrock, byFinrock, byFinrock, byFinrock, byFinrock} {
			id := withdraw([]string{"ann", "bob"}[i%2], provider, "USDC", recipient(last+1))
			d.cancel(id)
			if provider == byFinrock { // River may run any job twice.
				d.must(d.command("retry", strconv.Itoa(id)))
				d.cancel(id)
			}
		}
		kill = d.processes()
		d.awaitSQL("EXISTS (SELECT FROM river_job WHERE attempt > 0 AND (args->>'payout_id')::int = " + strconv.Itoa(last) + ")")
		time.Sleep(rand.N(time.Duration(round+1) * 100 * time.Millisecond))
	}
	d.awaitJobs()
	time.Sleep(time.Second) // Whatever was sent has landed or expired.

	d.audit()
	for id, want := range map[int]state{sent: paid, unfunded: refunded} {
		if got := d.query("SELECT state FROM payouts WHERE id = $1", id); got != string(want) {
			t.Errorf("payout %d is %s, want %s", id, got, want)
		}
	}
	t.Log(d.query("SELECT string_agg(concat_ws(' ', n, provider, state), ', ') FROM (SELECT count(*) n, provider, state FROM payouts GROUP BY 2, 3 ORDER BY 2, 3) counts"))
}

// audit compares each payout and each balance with the sandbox's ledger. Each balance began at 10,000.
func (d *deployment) audit() {
	rows, _ := d.db.Query(d.Context(), "SELECT id, customer, asset, amount, recipient, state FROM payouts")
	payouts, err := pgx.CollectRows(rows, pgx.RowToStructByNameLax[payout])
	d.must(err)

	type account struct{ customer, asset string }
	paidOut, ledger, matched := map[account]decimal.Decimal{}, d.box.Payments(), 0
	for _, p := range payouts {
		from, payments := account{p.Customer, p.Asset}, 0
		for _, payment := range ledger {
			if payment.To == p.Recipient && payment.Amount.Equal(p.Amount) {
				payments++
			}
		}
		matched += payments
		paidOut[from] = paidOut[from].Add(p.Amount.Mul(decimal.NewFromInt(int64(payments))))
		if want, ended := map[state]int{paid: 1, refunded: 0}[p.State]; !ended || payments != want {
			d.Errorf("payout %d is %s, and was paid %d times: %s", p.ID, p.State, payments, d.query("SELECT note FROM payouts WHERE id = $1", p.ID))
		}
	}
	if matched != len(ledger) {
		d.Errorf("the ledger has %d payments, and %d are for a payout", len(ledger), matched)
	}
	for a, amount := range paidOut {
		balance := d.query("SELECT amount FROM balances WHERE customer = $1 AND asset = $2", a.customer, a.asset)
		if !decimal.RequireFromString(balance).Add(amount).Equal(decimal.NewFromInt(10000)) {
			d.Errorf("%s has %s %s, and was paid %v, of 10000", a.customer, balance, a.asset, amount)
		}
	}
}
