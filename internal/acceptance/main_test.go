package acceptance

import (
	"context"
	"errors"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/shopspring/decimal"
	"go.uber.org/goleak"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestMain(m *testing.M) { goleak.VerifyTestMain(m) }

var alice, bob = sandbox.Address("alice"), sandbox.Address("bob")

func dec(s string) decimal.Decimal { return decimal.RequireFromString(s) }

func record(id string) payonce.Record { return payonce.Record{Kind: "payout", ID: id} }

func payout(id string) payonce.TransferRequest {
	return payonce.TransferRequest{Record: record(id), To: alice, Amount: dec("25"), Mint: "USDC"}
}

func withdrawal(id string) payonce.TransactionRequest {
	return payonce.TransactionRequest{Record: record(id), Asset: "USDT_ETH", Amount: dec("100"), Destination: "0xa11ce"}
}

// A world is a sandbox and a journal, on a simulated clock with Solana's real block time.
type world struct {
	*testing.T
	box     *sandbox.Sandbox
	journal *flakyJournal
}

func inWorld(t *testing.T, test func(*world), opts ...sandbox.Option) {
	t.Helper()
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(append([]sandbox.Option{sandbox.BlockTime(400 * time.Millisecond)}, opts...)...)
		test(&world{t, box, &flakyJournal{Journal: payonce.NewMemoryJournal()}})
	})
}

// checked returns a new client that checks the chain, as after a restart.
func (w *world) checked(changes ...func(*payonce.KnotConfig)) *payonce.Knot {
	w.Helper()
	cfg := payonce.KnotConfig{BaseURL: w.box.Knot.URL, Token: w.box.Knot.Token, SolanaRPC: w.box.Solana.URL, HTTPTransport: w.box, Journal: w.journal}
	for _, change := range changes {
		change(&cfg)
	}
	knot, err := payonce.NewKnot(cfg)
	w.must(err)
	return knot
}

func (w *world) trusting(changes ...func(*payonce.KnotConfig)) *payonce.Knot {
	w.Helper()
	return w.checked(append(changes, func(cfg *payonce.KnotConfig) { cfg.SolanaRPC, cfg.TrustAPI = "", true })...)
}

func (w *world) finrock(changes ...func(*payonce.FinrockConfig)) *payonce.Finrock {
	w.Helper()
	cfg := payonce.FinrockConfig{APIKey: w.box.Finrock.APIKey, Token: w.box.Finrock.Token, HTTPTransport: w.box, Journal: w.journal}
	for _, change := range changes {
		change(&cfg)
	}
	finrock, err := payonce.NewFinrock(cfg)
	w.must(err)
	return finrock
}

func oneAttempt(cfg *payonce.KnotConfig) { cfg.Retry.MaxAttempts = 1 }

func (w *world) must(err error) {
	w.Helper()
	if err != nil {
		w.Fatal(err)
	}
}

// within returns a context that ends after d.
func (w *world) within(d time.Duration) context.Context {
	ctx, cancel := context.WithTimeout(w.Context(), d)
	w.Cleanup(cancel)
	return ctx
}

// wantPaid counts the ledger, once all that is on its way has landed.
func (w *world) wantPaid(n int) []sandbox.Payment {
	w.Helper()
	time.Sleep(10 * time.Minute)
	payments := w.box.Payments()
	if len(payments) != n {
		w.Fatalf("the ledger has %d payments, want %d: %+v", len(payments), n, payments)
	}
	return payments
}

// sends returns the key of each money call that was sent to a provider.
func sends(requests []sandbox.Request) (keys []string) {
	for _, r := range requests {
		if r.Method == "POST" && r.Key != "" {
			keys = append(keys, r.Key)
		}
	}
	return keys
}

func (w *world) entry(id string) *payonce.Entry {
	w.Helper()
	entry, err := payonce.Lookup(w.Context(), w.journal, record(id))
	w.must(err)
	return entry
}

var outcomeErrors = map[payonce.Outcome]error{
	payonce.Unknown: payonce.ErrOutcomeUnknown, payonce.NotExecuted: payonce.ErrNotExecuted,
	payonce.Pending: payonce.ErrPending, payonce.Failed: payonce.ErrFailed,
}

const retryable, notRetryable = true, false

// wantError checks an error's outcome, that no other outcome's sentinel matches, and its causes.
func wantError(t testing.TB, err error, outcome payonce.Outcome, retryable bool, causes ...error) payonce.Error {
	t.Helper()
	e, ok := errors.AsType[*payonce.Error](err)
	if !ok || e.Outcome != outcome || e.Retryable != retryable {
		t.Fatalf("want an *Error that is %v with Retryable %v, got: %v", outcome, retryable, err)
	}
	for o, sentinel := range outcomeErrors {
		if errors.Is(err, sentinel) != (o == outcome) {
			t.Fatalf("errors.Is(%v) is wrong for: %v", sentinel, err)
		}
	}
	wantIs(t, err, causes...)
	return *e
}

func wantIs(t testing.TB, err error, causes ...error) {
	t.Helper()
	for _, cause := range causes {
		if !errors.Is(err, cause) {
			t.Fatalf("want %q as a cause, got: %v", cause, err)
		}
	}
}

var errDisk = errors.New("the disk is full")

// A flakyJournal counts its calls, and lets a test come between the client and the store.
type flakyJournal struct {
	payonce.Journal
	mu           sync.Mutex
	loads, saves int
	loadErr      error
	onSave       func(payonce.Row) error
}

func (j *flakyJournal) set(loadErr error, onSave func(payonce.Row) error) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.loads, j.saves, j.loadErr, j.onSave = 0, 0, loadErr, onSave
}

func (j *flakyJournal) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	j.mu.Lock()
	j.loads++
	err, store := j.loadErr, j.Journal
	j.mu.Unlock()
	if err != nil {
		return payonce.Row{}, err
	}
	return store.Load(ctx, by, value)
}

func (j *flakyJournal) Save(ctx context.Context, row payonce.Row) error {
	j.mu.Lock()
	j.saves++
	hook, store := j.onSave, j.Journal
	j.mu.Unlock()
	if hook != nil {
		if err := hook(row); err != nil {
			return err
		}
	}
	return store.Save(ctx, row)
}
