package batch

import (
	"context"
	"errors"
	"flag"
	"net/http"
	"os"
	"slices"
	"strconv"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/bench/internal/table"
	"github.com/payonce/payonce/sandbox"
)

var full = flag.Bool("full", false, "run the payroll for every place of its faults, and print the table")

var figures = table.New("In simulated time, at the providers' limits", "Job", "Measured", "Target")

func TestMain(m *testing.M) {
	code := m.Run()
	if *full {
		figures.Print()
	}
	os.Exit(code)
}

// A world is a sandbox and a journal that counts its loads.
type world struct {
	*testing.T
	box     *sandbox.Sandbox
	journal *countingJournal
}

type countingJournal struct {
	payonce.Journal
	loads atomic.Int64
}

func (j *countingJournal) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	j.loads.Add(1)
	return j.Journal.Load(ctx, by, value)
}

type roundTripper func(*http.Request) (*http.Response, error)

func (f roundTripper) RoundTrip(r *http.Request) (*http.Response, error) { return f(r) }

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(sandbox.NoPolicy(), sandbox.BlockTime(400*time.Millisecond),
			sandbox.Latency(20*time.Millisecond), sandbox.SettleTime(24*time.Hour))
		test(&world{t, box, &countingJournal{Journal: payonce.NewMemoryJournal()}})
		for _, r := range append(box.Knot.Requests(), box.Finrock.Requests()...) {
			if r.Status == http.StatusTooManyRequests {
				t.Fatalf("a request was answered with 429: %+v", r)
			}
		}
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) knot(transport http.RoundTripper, retry payonce.RetryPolicy) *payonce.Knot {
	knot, err := payonce.NewKnot(payonce.KnotConfig{
		Token: w.box.Knot.Token, SolanaRPC: w.box.Solana.URL, HTTPTransport: transport, Journal: w.journal, Retry: retry,
	})
	w.must(err)
	return knot
}

// wantPaid counts the ledger, once all that is on its way has landed.
func (w *world) wantPaid(n int) []sandbox.Payment {
	w.Helper()
	time.Sleep(10 * time.Minute)
	payments := w.box.Payments()
	if len(payments) != n {
		w.Fatalf("the ledger has %d payments, want %d", len(payments), n)
	}
	return payments
}

func record(n int) payonce.Record { return payonce.Record{Kind: "payout", ID: strconv.Itoa(n)} }

func payout(n int) payonce.TransferRequest {
	return payonce.TransferRequest{Record: record(n), To: sandbox.Address(strconv.Itoa(n)), Amount: decimal.NewFromInt(25), Mint: sandbox.USDC}
}

func TestAPayoutBehindWaiters(t *testing.T) {
	const waiters = 3000
	inWorld(t, func(w *world) {
		finrock, err := payonce.NewFinrock(payonce.FinrockConfig{
			APIKey: w.box.Finrock.APIKey, Token: w.box.Finrock.Token, HTTPTransport: w.box, Journal: w.journal,
		})
		w.must(err)
		created := 0
		create := func() string {
			created++
			tx, err := finrock.CreateTransaction(w.Context(), payonce.TransactionRequest{
				Record: record(created), Asset: "USDT_ETH", Amount: decimal.NewFromInt(100), Destination: "0xa11ce",
			})
			w.must(err)
			return tx.ID
		}
		var ids []string
		for range waiters {
			ids = append(ids, create())
		}
		time.Sleep(time.Minute) // The payouts above have used the allowance themselves.

		ctx, stop := context.WithCancel(w.Context())
		var waiting sync.WaitGroup
		for _, id := range ids {
			waiting.Go(func() {
				if _, err := finrock.Wait(ctx, id); ctx.Err() == nil {
					w.Errorf("Wait ended early: %v", err)
				}
			})
		}
		var longest time.Duration
		for end := time.Now().Add(5 * time.Minute); time.Now().Before(end); {
			time.Sleep(7 * time.Second)
			start := time.Now()
			create()
			longest = max(longest, time.Since(start))
		}
		stop()
		waiting.Wait()

		w.wantPaid(created)
		figures.Row("A Finrock payout behind 3,000 waiters | %v | 1s", longest)
		if polls := len(w.box.Finrock.Requests()) - created; longest > time.Second || polls < 4000 {
			w.Errorf("the longest payout took %v, beside %d polls", longest, polls)
		}
	})
}

// payroll returns how long 300 rows take, if every twentieth, from the given one, meets the fault.
func payroll(t *testing.T, first int, fault sandbox.Fault) (took time.Duration) {
	inWorld(t, func(w *world) {
		var batch []payonce.TransferRequest
		troubled := map[string]bool{} // by first key
		for n := range 300 {
			batch = append(batch, payout(n))
			troubled[record(n).SequenceID()] = n%20 == first
		}
		// The sandbox gives a fault to the next send, so sends are handed to it one at a time.
		turn := make(chan struct{}, 1)
		knot := w.knot(roundTripper(func(r *http.Request) (*http.Response, error) {
			if key := r.Header.Get("Idempotency-Key"); r.Method == http.MethodPost && key != "" {
				turn <- struct{}{}
				defer func() { <-turn }()
				if troubled[key] {
					delete(troubled, key)
					w.box.Knot.Script(fault)
				}
			}
			return w.box.RoundTrip(r)
		}), payonce.RetryPolicy{})

		start := time.Now()
		_, err := knot.TransferAll(w.Context(), batch, nil)
		took = time.Since(start)
		w.must(err)
		w.wantPaid(300)
		failed := slices.DeleteFunc(w.box.Knot.Requests(), func(r sandbox.Request) bool { return r.Status != http.StatusInternalServerError })
		if len(failed) != 15 {
			w.Errorf("%d sends met a 500, want 15", len(failed))
		}
	})
	return took.Round(time.Second)
}

func TestAPayroll(t *testing.T) {
	// The wallet's lookup and the policy's use three requests, so the last three rows can leave only after ten minutes.
	const firstLatePlace, lastPlace = 17, 19
	places := []int{0, 9, firstLatePlace - 1, lastPlace}
	if *full {
		places = nil
		for place := range lastPlace + 1 {
			places = append(places, place)
		}
	}
	for _, tc := range []struct {
		name  string
		fault sandbox.Fault
		// The target is out of reach if one of those rows needs a proof.
		lastLimit time.Duration
	}{
		{"each 500 paid", sandbox.FailAfterPaying, 12 * time.Minute},
		{"no 500 paid", sandbox.FailBeforePaying, 13 * time.Minute},
	} {
		var slowest, last time.Duration
		for _, place := range places {
			if took := payroll(t, place, tc.fault); place >= firstLatePlace {
				last = max(last, took)
			} else {
				slowest = max(slowest, took)
			}
		}
		figures.Row("300 Knot payouts, %s | %v | 12m", tc.name, slowest)
		figures.Row("the same, and one of the last three rows meets one | %v | 12m", last)
		if slowest > 12*time.Minute || last > tc.lastLimit {
			t.Errorf("%s: it took up to %v, and %v with a fault on one of the last rows", tc.name, slowest, last)
		}
	}
}

func TestOneRecipient(t *testing.T) {
	const transfers = 100
	inWorld(t, func(w *world) {
		knot := w.knot(w.box, payonce.RetryPolicy{MaxElapsed: time.Hour})
		var calls sync.WaitGroup
		for n := range transfers {
			req := payout(n)
			req.To = sandbox.Address("alice")
			calls.Go(func() {
				if _, err := knot.Transfer(w.Context(), req); err != nil {
					w.Error(err)
				}
			})
			time.Sleep(time.Millisecond)
		}
		calls.Wait()

		outOfTurn := 0
		for n, p := range w.wantPaid(transfers) {
			if p.Key != record(n).SequenceID() {
				outOfTurn++
			}
		}
		reads := float64(w.journal.loads.Load()) / transfers
		figures.Row("100 transfers to one recipient | %d out of turn, %.1f reads each | in order, 100 reads each", outOfTurn, reads)
		if outOfTurn > 0 || reads > 100 {
			w.Errorf("%d went out of turn, with %.1f reads each", outOfTurn, reads)
		}
	})
}

func TestASweep(t *testing.T) {
	const doubts = 400
	inWorld(t, func(w *world) {
		// Each request is lost, and its caller leaves at once.
		var leave context.CancelFunc
		sender := w.knot(roundTripper(func(r *http.Request) (*http.Response, error) {
			if r.Header.Get("Idempotency-Key") != "" {
				defer leave()
			}
			return w.box.RoundTrip(r)
		}), payonce.RetryPolicy{})
		for n := range doubts {
			ctx, cancel := context.WithCancel(w.Context())
			leave = cancel
			w.box.Knot.Script(sandbox.LoseRequest)
			if _, err := sender.Transfer(ctx, payout(n)); !errors.Is(err, payonce.ErrOutcomeUnknown) {
				w.Fatalf("the record is not in doubt: %v", err)
			}
		}
		time.Sleep(24 * time.Hour)

		before := len(w.box.Knot.Requests())
		start := time.Now()
		settled := 0
		for entry, err := range w.knot(w.box, payonce.RetryPolicy{}).CheckAll(w.Context(), payonce.Filter{}) {
			if w.must(err); entry.Outcome == payonce.NotExecuted {
				settled++
			}
		}
		took := time.Since(start)

		probes := len(slices.DeleteFunc(w.box.Knot.Requests()[before:], func(r sandbox.Request) bool { return r.Key == "" }))
		ratio := took.Minutes() / (float64(probes) / 30)
		w.wantPaid(0)
		figures.Row("400 day-old doubts, swept | %v, %.2f times the cost of their %d probes | 1.5 times", took.Round(time.Second), ratio, probes)
		if settled != doubts || ratio > 1.5 || probes > 2*doubts {
			w.Errorf("%d were settled in %v, which is %.2f times the cost of %d probes", settled, took, ratio, probes)
		}
	})
}
