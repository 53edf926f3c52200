package payoutfile_test

import (
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
	"github.com/payonce/payonce/sandbox"
)

// A restoreRun pays one person from files that are edited at random, with a journal that loses payments.
type restoreRun struct {
	*testing.T
	box      *sandbox.Sandbox
	payer    payoutfile.Payer
	provider option
	steps    []string
}

// pay pays a file, and checks that no amount is paid twice, or is reported wrongly.
func (r *restoreRun) pay(amounts []int, name string) {
	var sheet strings.Builder
	for _, n := range amounts {
		fmt.Fprintf(&sheet, "BOB,%d\n", n)
	}
	file := mustRead(r, sheet.String(), r.provider, batch(name))
	plan := mustPlan(r.T, r.payer, file)
	r.steps = append(r.steps, fmt.Sprint("pay ", name, amounts, " refused: ", len(plan.Problems) > 0))
	if plan.Pay(r.Context(), nil) != nil || plan.Follow(r.Context()) != nil {
		return
	}
	time.Sleep(time.Minute)
	paid := map[string]int{}
	for _, p := range r.box.Payments() {
		paid[p.Amount.String()]++
	}
	for _, row := range file.Rows {
		result, n := plan.Result(row), paid[row.Amount.String()]
		if n > 1 || result.State == payoutfile.Paid && n == 0 || result.Outcome == payonce.NotExecuted && n > 0 {
			r.Fatalf("%v was paid %d times, and has the result %+v, after\n%s", row.Amount, n, result, strings.Join(r.steps, "\n"))
		}
	}
}

// resolveHeld gives a held record one of the payments, as a careless person might.
func (r *restoreRun) resolveHeld(random *rand.Rand) {
	for e, err := range payonce.List(r.Context(), r.payer.Journal, payonce.Filter{Outcomes: []payonce.Outcome{payonce.Unknown}}) {
		if err != nil {
			r.Fatal(err)
		}
		payment := r.box.Payments()[random.IntN(len(r.box.Payments()))]
		_, err := r.payer.Knot.Resolve(r.Context(), e.Record, payonce.Resolution{Outcome: payonce.Succeeded, Reference: payment.Reference, By: "Al", Why: "seen"})
		r.steps = append(r.steps, fmt.Sprint("resolve ", e.Record.ID, " for ", e.Amount, " to ", payment.Amount, ": ", err))
		return
	}
}

func TestNoEditAfterARestorePaysTwice(t *testing.T) {
	t.Parallel()
	for seed := range uint64(150) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			synctest.Test(t, func(t *testing.T) {
				random := rand.New(rand.NewPCG(seed, 1))
				box := sandbox.New(sandbox.NoLimits(), sandbox.BlockTime(400*time.Millisecond))
				r := &restoreRun{T: t, box: box, payer: newPayer(t, box), provider: []option{nil, nil, finrock("USDC")}[seed%3]}
				original := []int{20, 40, 60}
				r.pay(original, "may")

				// The backup has the first few payments.
				lost, kept := r.payer.Journal, random.IntN(3)
				r.payer = newPayer(t, box)
				r.steps = append(r.steps, fmt.Sprint("restore ", kept))
				for row, err := range lost.List(t.Context(), payonce.Filter{}) {
					if kept--; err == nil && kept >= 0 {
						row.Version = 1
						err = r.payer.Journal.Save(t.Context(), row)
					}
					if err != nil {
						t.Fatal(err)
					}
				}
				for range 5 {
					if random.IntN(4) == 0 {
						r.steps = append(r.steps, "restart")
						box.Knot.Restart()
					}
					if r.provider == nil && random.IntN(3) == 0 {
						r.resolveHeld(random)
					}
					var amounts []int
					for n := 10; n <= 70; n += 10 {
						if isOriginal := n%20 == 0; (random.IntN(4) > 0) == isOriginal {
							amounts = append(amounts, n)
						}
					}
					if len(amounts) == 0 {
						amounts = original
					}
					r.pay(amounts, "may")
					r.pay(amounts, "may")
				}
			})
		})
	}
}
