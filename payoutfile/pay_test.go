package payoutfile_test

import (
	"errors"
	"fmt"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

func newPayer(t *testing.T, box *sandbox.Sandbox) payoutfile.Payer {
	t.Helper()
	journal := payonce.NewMemoryJournal()
	knot, knotErr := payonce.NewKnot(payonce.KnotConfig{
		BaseURL: box.Knot.URL, Token: box.Knot.Token, SolanaRPC: box.Solana.URL, HTTPTransport: box, Journal: journal,
	})
	client, err := payonce.NewFinrock(payonce.FinrockConfig{
		BaseURL: box.Finrock.URL, APIKey: box.Finrock.APIKey, Token: box.Finrock.Token, HTTPTransport: box, Journal: journal,
	})
	if err = errors.Join(knotErr, err); err != nil {
		t.Fatal(err)
	}
	return payoutfile.Payer{Journal: journal, Knot: knot, Finrock: client}
}

func mustPlan(t *testing.T, payer payoutfile.Payer, file *payoutfile.File) *payoutfile.Plan {
	t.Helper()
	plan, err := payer.Plan(t.Context(), file)
	if err != nil {
		t.Fatal(err)
	}
	return plan
}

// manyRows pays some people once, and the first ten of them twice.
func manyRows(rows int) string {
	var sheet strings.Builder
	for i := range rows {
		fmt.Fprintf(&sheet, "%s,%d\n", sandbox.Address(fmt.Sprint(i%(rows-10))), i+1)
	}
	return sheet.String()
}

func TestAPlanWithProblemsPaysNothing(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New()
		plan := mustPlan(t, newPayer(t, box), mustRead(t, "ALICE,5\nBOB,101"))
		if _, ok := errors.AsType[*payoutfile.Error](plan.Pay(t.Context(), nil)); !ok || len(box.Payments()) > 0 {
			t.Errorf("the problems are %v, and the ledger has %v", plan.Problems, box.Payments())
		}
		if result := plan.Result(mustRead(t, "ALICE,5").Rows[0]); result.Outcome != payonce.Unknown {
			t.Errorf("a refused plan says %+v", result)
		}
		if _, err := (payoutfile.Payer{}).Plan(t.Context(), mustRead(t, "ALICE,5")); !errors.Is(err, payonce.ErrInvalid) {
			t.Errorf("a Payer with no client got %v", err)
		}
	})
}

func TestPayFillsTheProvidersAllowance(t *testing.T) {
	t.Parallel()
	for name, test := range map[string]struct {
		provider        option
		rows, perMinute int
	}{"Knot": {nil, 600, 30}, "Finrock": {finrock("USDC"), 5000, 1000}} {
		t.Run(name, func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				box := sandbox.New(sandbox.NoPolicy(), sandbox.BlockTime(400*time.Millisecond), sandbox.Latency(100*time.Millisecond))
				plan := mustPlan(t, newPayer(t, box), mustRead(t, manyRows(test.rows), test.provider))
				began := time.Now()
				err := plan.Pay(t.Context(), nil)
				ratio := time.Since(began).Minutes() / (float64(test.rows) / float64(test.perMinute))
				t.Logf("on the sandbox's clock it took %.2f times what the allowance needs", ratio)
				if err = errors.Join(err, plan.Follow(t.Context())); err != nil || ratio > 1.1 {
					t.Errorf("the ratio is %.2f, and the error %v", ratio, err)
				}
				if paid := len(box.Payments()); paid != test.rows || plan.Count(payoutfile.Paid) != paid {
					t.Errorf("the ledger has %d payments, and the plan %d", paid, plan.Count(payoutfile.Paid))
				}
			})
		})
	}
}

func TestEveryResultIsTrueUnderFaults(t *testing.T) {
	t.Parallel()
	for seed := range uint64(6) {
		synctest.Test(t, func(t *testing.T) {
			box := sandbox.New(sandbox.NoPolicy(), sandbox.BlockTime(400*time.Millisecond), sandbox.FaultRate(0.4, seed))
			payer := newPayer(t, box)
			file := mustRead(t, manyRows(30), []option{nil, finrock("USDC")}[seed%2])
			for range 3 {
				plan := mustPlan(t, payer, file)
				if err := errors.Join(plan.Pay(t.Context(), nil), plan.Follow(t.Context())); err != nil {
					t.Fatalf("seed %d: %v", seed, err)
				}
				paid := map[string]int{} // by amount, which no two rows share
				for _, p := range box.Payments() {
					paid[p.Amount.String()]++
				}
				for _, row := range file.Rows {
					result, n := plan.Result(row), paid[row.Amount.String()]
					if n > 1 || result.State == payoutfile.Paid && n == 0 || result.State == payoutfile.Unsent && n > 0 {
						t.Errorf("seed %d: line %d has %d payments, and the result %+v", seed, row.Line, n, result)
					}
				}
			}
			if len(box.Payments()) < 20 {
				t.Errorf("seed %d: only %d rows were paid", seed, len(box.Payments()))
			}
		})
	}
}

func TestPayGivesUpWhileFinrockIsDown(t *testing.T) {
	t.Parallel()
	synctest.Test(t, func(t *testing.T) {
		box := sandbox.New(sandbox.NoLimits())
		payer := newPayer(t, box)
		file := mustRead(t, manyRows(1200), finrock("USDC"))
		plan := mustPlan(t, payer, file)
		box.Finrock.SetDown(true)
		tried := 0
		err := plan.Pay(t.Context(), func(done, _ int) { tried = done })
		if err == nil || tried > 100 || plan.Count(payoutfile.Unsent) != 1200 || plan.Result(file.Rows[1199]).Note == "" {
			t.Errorf("it tried %d rows, left %d unsent, and ended with %v", tried, plan.Count(payoutfile.Unsent), err)
		}
		box.Finrock.SetDown(false)
		if err := mustPlan(t, payer, file).Pay(t.Context(), nil); err != nil || len(box.Payments()) != 1200 {
			t.Errorf("the rerun paid %d rows: %v", len(box.Payments()), err)
		}
	})
}
