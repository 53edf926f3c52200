package node

import (
	"context"
	"flag"
	"fmt"
	"net/http"
	"os"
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

var full = flag.Bool("full", false, "run every size, and print the table")

var figures = table.New("In simulated time, on a node that limits its rate", "Job", "Measured")

func TestMain(m *testing.M) {
	code := m.Run()
	if *full {
		figures.Print()
	}
	os.Exit(code)
}

// sizes returns the cases to run. The first is the one that has targets.
func sizes[T any](all ...T) []T {
	if *full {
		return all
	}
	return all[:1]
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

func inWorld(t *testing.T, test func(*world)) {
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(400*time.Millisecond), sandbox.NodeLatency(50*time.Millisecond))
		test(&world{t, box, &countingJournal{Journal: payonce.NewMemoryJournal()}})
	})
}

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

func (w *world) knot(transport http.RoundTripper) *payonce.Knot {
	knot, err := payonce.NewKnot(payonce.KnotConfig{Token: w.box.Knot.Token, SolanaRPC: w.box.Solana.URL, HTTPTransport: transport, Journal: w.journal})
	w.must(err)
	return knot
}

// wantPaid counts the ledger, once all that is on its way has landed.
func (w *world) wantPaid(n int) {
	w.Helper()
	time.Sleep(10 * time.Minute)
	if paid := len(w.box.Payments()); paid != n {
		w.Fatalf("the ledger has %d payments, want %d", paid, n)
	}
}

func payouts(kind string, n int) (batch []payonce.TransferRequest) {
	for i := range n {
		record := payonce.Record{Kind: kind, ID: strconv.Itoa(i)}
		batch = append(batch, payonce.TransferRequest{Record: record, To: sandbox.Address(record.SequenceID()), Amount: decimal.NewFromInt(25), Mint: "USDC"})
	}
	return batch
}

func (w *world) payEarlier(n int) {
	_, err := w.knot(w.box).TransferAll(w.Context(), payouts("earlier", n), nil)
	w.must(err)
}

func (w *world) dust(n int) { w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", decimal.New(1, -6), n) }

func TestPreview(t *testing.T) {
	type size struct{ rows, dust, earlier int }
	for i, s := range sizes(size{1000, 0, 0}, size{137, 0, 0}, size{3300, 0, 0}, size{1000, 70, 2500}, size{1000, 4000, 0}, size{20, 4000, 0}) {
		var took time.Duration
		var calls int
		inWorld(t, func(w *world) {
			for range 5 {
				w.box.Solana.Deposit(sandbox.Address("treasury"), "USDC", decimal.NewFromInt(10_000))
				time.Sleep(time.Hour)
			}
			w.dust(s.dust)
			w.payEarlier(s.earlier)
			time.Sleep(time.Minute)
			w.box.Solana.LimitRate(10, 10*time.Second)

			start, before := time.Now(), w.box.Solana.Calls()
			plan, err := w.knot(w.box).Preview(w.Context(), payouts("payout", s.rows))
			took, calls = time.Since(start), w.box.Solana.Calls()-before
			w.must(err)
			w.must(plan.Err())
			w.wantPaid(s.earlier)
		})
		figures.Row("Preview of %d rows, after %d dust deposits and %d payouts | %v, %d calls", s.rows, s.dust, s.earlier, took.Round(time.Second), calls)
		if i == 0 && (took > time.Minute || calls > 60) {
			t.Errorf("it took %v and %d calls, and the target is a minute and 60", took, calls)
		}
	}
}

// A contest is a payout beside a Reconcile.
type contest struct {
	deposits    int
	calls       int // that the node allows of a method in a span
	span        time.Duration
	otherClient bool
	unstated    bool // the node's headers do not give its limit
}

func (c contest) String() string {
	text := fmt.Sprintf("%d deposits, %d calls in %v", c.deposits, c.calls, c.span)
	if c.otherClient {
		text += ", another client"
	}
	if c.unstated {
		text += ", limit not stated"
	}
	return text
}

// A contestResult has the shares of refused calls in percent.
type contestResult struct {
	payout, reconcile       time.Duration
	refusedMeanwhile, inAll int
	payoutErr, reconcileErr error
}

type withoutLimitHeader struct{ *sandbox.Sandbox }

func (s withoutLimitHeader) RoundTrip(r *http.Request) (*http.Response, error) {
	resp, err := s.Sandbox.RoundTrip(r)
	if err == nil {
		resp.Header.Del("X-RateLimit-Method-Limit")
	}
	return resp, err
}

func (c contest) run(t *testing.T, payoutAfter time.Duration) (r contestResult) {
	inWorld(t, func(w *world) {
		since := time.Now()
		w.dust(c.deposits)
		time.Sleep(time.Minute)
		node := w.box.Solana
		node.LimitRate(c.calls, c.span)
		refused := func() int { return 100 * node.Refusals() / node.Calls() }

		var transport http.RoundTripper = w.box
		if c.unstated {
			transport = withoutLimitHeader{w.box}
		}
		auditor := w.knot(transport)
		payer := auditor
		if c.otherClient {
			payer = w.knot(transport)
		}
		var reconciling sync.WaitGroup
		reconciling.Go(func() {
			start := time.Now()
			_, r.reconcileErr = auditor.Reconcile(w.Context(), since)
			r.reconcile = time.Since(start)
		})
		time.Sleep(payoutAfter)
		start := time.Now()
		_, r.payoutErr = payer.Transfer(w.Context(), payouts("payout", 1)[0])
		r.payout = time.Since(start)
		r.refusedMeanwhile = refused()
		reconciling.Wait()
		r.inAll = refused()
		w.wantPaid(1)
	})
	return r
}

func TestAPayoutBesideReconcile(t *testing.T) {
	const span = 10 * time.Second
	for i, c := range sizes(
		contest{deposits: 1000, calls: 10, span: span},
		contest{deposits: 1000, calls: 10, span: span, otherClient: true},
		contest{deposits: 1000, calls: 10, span: span, unstated: true},
		contest{deposits: 230, calls: 10, span: span},
		contest{deposits: 12, calls: 10, span: span},
		contest{deposits: 2700, calls: 40, span: span},
		contest{deposits: 1000, calls: 10, span: time.Second, unstated: true},
		contest{deposits: 3000, calls: 100, span: time.Second, unstated: true},
	) {
		var worst contestResult
		for after := time.Duration(0); after <= 42*time.Second; after += 3 * time.Second {
			r := c.run(t, after)
			if r.payoutErr != nil || r.reconcileErr != nil {
				t.Errorf("%+v, after %v: %v; %v", c, after, r.payoutErr, r.reconcileErr)
			}
			worst.payout = max(worst.payout, r.payout)
			worst.reconcile = max(worst.reconcile, r.reconcile)
			worst.refusedMeanwhile = max(worst.refusedMeanwhile, r.refusedMeanwhile)
			worst.inAll = max(worst.inAll, r.inAll)
		}
		figures.Row("A payout beside Reconcile: %v | payout %v; refused %d%% meanwhile, %d%% in all; Reconcile %v",
			c, worst.payout.Round(time.Second), worst.refusedMeanwhile, worst.inAll, worst.reconcile.Round(time.Second))
		if i == 0 && (worst.payout > 30*time.Second || max(worst.refusedMeanwhile, worst.inAll) > 15) {
			t.Errorf("%+v, and the targets are 30s and 15%%", worst)
		}
	}
}

func TestABusyRecipient(t *testing.T) {
	for i, earlier := range sizes(600, 45, 2300) {
		var reads []int64
		inWorld(t, func(w *world) {
			w.payEarlier(earlier)
			exchange := sandbox.Address("exchange")
			w.box.Solana.Flood(exchange, "USDC", decimal.NewFromInt(1), 8000)
			time.Sleep(time.Minute)
			w.box.Solana.LimitRate(10, 10*time.Second)

			knot := w.knot(w.box)
			for _, req := range payouts("payout", 2) {
				req.To = exchange
				w.journal.loads.Store(0)
				_, err := knot.Transfer(w.Context(), req)
				w.must(err)
				reads = append(reads, w.journal.loads.Load())
			}
			w.wantPaid(earlier + 2)
		})
		figures.Row("A busy recipient, after %d other payouts | %d journal reads, and %d for a repeat", earlier, reads[0], reads[1])
		if i == 0 && reads[1] >= 100 {
			t.Errorf("the repeat made %d reads, and the target is under 100", reads[1])
		}
	}
}
