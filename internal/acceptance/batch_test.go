package acceptance

import (
	"context"
	"errors"
	"slices"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// payroll returns the records 0 to n-1, each with its own recipient.
func payroll(n int) (batch []payonce.TransferRequest) {
	for i := range n {
		batch = append(batch, toOwnRecipient(strconv.Itoa(i)))
	}
	return batch
}

// wantBatchError checks that a batch's error speaks for no row's outcome.
func wantBatchError(t testing.TB, err error) {
	t.Helper()
	if _, ofOneRow := errors.AsType[*payonce.Error](err); err == nil || ofOneRow {
		t.Fatalf("want an error of the whole batch, got: %v", err)
	}
	for _, sentinel := range outcomeErrors {
		if errors.Is(err, sentinel) {
			t.Fatalf("it matches %v: %v", sentinel, err)
		}
	}
}

// wantTrueResults compares each result with the ledger, and returns how many rows it shows as paid.
func (w *world) wantTrueResults(batch []payonce.TransferRequest, results []payonce.TransferResult) (paid int) {
	w.Helper()
	time.Sleep(10 * time.Minute)
	ledger := map[string]int{}
	for _, id := range paidRecords(w.box.Payments()) {
		ledger[id]++
	}
	if len(results) != len(batch) {
		w.Fatalf("%d results for %d rows", len(results), len(batch))
	}
	for i, r := range results {
		n := ledger[batch[i].Record.ID]
		if r.Request.Record != batch[i].Record || n > 1 || r.Err == nil && (n == 0 || r.Receipt == nil) || errors.Is(r.Err, payonce.ErrNotExecuted) && n > 0 {
			w.Fatalf("row %d has %d payments, and the result %+v", i, n, r)
		}
		if r.Err == nil {
			paid++
		}
	}
	return paid
}

func TestTransferAllPaysEachRowOnceThroughFaults(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := payroll(120)
		var toAlice []string
		for i := 5; i < len(batch); i += 12 {
			batch[i].To = " " + alice
			toAlice = append(toAlice, batch[i].Record.ID)
		}
		reported := map[payonce.Record]int{} // The race detector sees calls that overlap.
		results, err := w.checked().TransferAll(w.Context(), batch, func(r payonce.TransferResult) { reported[r.Request.Record]++ })
		w.must(err)
		if paid := w.wantTrueResults(batch, results); paid != len(batch) || len(reported) != len(batch) || reported[record("7")] != 1 {
			w.Errorf("%d are paid, and progress saw %v", paid, reported)
		}
		alices := slices.DeleteFunc(w.wantPaid(len(batch)), func(p sandbox.Payment) bool { return p.To != alice })
		if got := paidRecords(alices); !slices.Equal(got, toAlice) {
			w.Errorf("one recipient's rows were paid in the order %v", got)
		}

		requests := len(w.box.Knot.Requests())
		results, err = w.checked().TransferAll(w.Context(), batch, nil)
		if w.must(err); !results[0].Receipt.Replayed || len(w.box.Knot.Requests()) != requests {
			w.Errorf("the second run made %d requests", len(w.box.Knot.Requests())-requests)
		}
	}, sandbox.NoPolicy(), sandbox.FaultRate(0.15, 1))
}

func TestABadRowStopsNoOther(t *testing.T) {
	for mode, client := range map[string]func(*world, ...func(*payonce.KnotConfig)) *payonce.Knot{"SolanaRPC": (*world).checked, "TrustAPI": (*world).trusting} {
		t.Run(mode, func(t *testing.T) {
			inWorld(t, func(w *world) {
				batch := payroll(9)
				batch[0].To = "nobody"
				batch[1].Record.ID = ""
				batch[2].Amount = dec("150") // over Knot's limit for one call
				batch[4].Record = batch[3].Record
				batch[5].Record = payonce.Record{ID: "payout-3"} // another spelling of the same record
				results, err := client(w).TransferAll(w.Context(), batch, nil)
				if wantBatchError(w, err); !strings.Contains(err.Error(), "6 of 9") {
					w.Error(err)
				}
				for _, i := range []int{0, 1, 3, 4, 5} {
					wantError(w, results[i].Err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
				}
				wantError(w, results[2].Err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
				if w.wantPaid(3); w.wantTrueResults(batch, results) != 3 || len(sends(w.box.Knot.Requests())) != 4 {
					w.Errorf("sent %q", sends(w.box.Knot.Requests()))
				}
			})
		})
	}
}

func TestRowsThatShareAPaidRecordSayThatItIsPaid(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)
		results, err := knot.TransferAll(w.Context(), []payonce.TransferRequest{payout("1"), payout("1")}, nil)
		wantBatchError(w, err)
		for _, r := range results {
			wantError(w, r.Err, payonce.Succeeded, notRetryable, payonce.ErrInvalid)
		}
		w.wantPaid(1)
	})
}

func TestARetryableRowIsCalledThreeTimes(t *testing.T) {
	for failures, paid := range map[int]int{2: 1, 3: 0} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(slices.Repeat([]sandbox.Fault{sandbox.LoseRequest}, failures)...)
			results, err := w.checked(oneAttempt).TransferAll(w.Context(), payroll(1), nil)
			if w.wantPaid(paid); (err == nil) != (paid == 1) {
				w.Errorf("sent %q: %v", sends(w.box.Knot.Requests()), err)
			}
			if paid == 0 {
				wantError(w, results[0].Err, payonce.NotExecuted, retryable)
			}
		})
	}
}

func TestTheLimitersRefusalsCountOnlyOnceNoRowIsAccepted(t *testing.T) {
	for refusals, paid := range map[int]int{6: 1, 1000: 0} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(slices.Repeat([]sandbox.Fault{sandbox.RateLimited}, refusals)...)
			start := time.Now()
			results, _ := w.checked().TransferAll(w.Context(), payroll(1), nil)
			if took := time.Since(start); took > 20*time.Minute {
				w.Errorf("it took %v", took)
			}
			if w.wantPaid(paid); paid == 0 {
				wantError(w, results[0].Err, payonce.NotExecuted, retryable, payonce.ErrRejected)
			}
		})
	}
}

func TestTenReplicasShareTheAllowanceAndPayEveryRow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
		start := time.Now()
		var replicas sync.WaitGroup
		for batch := range slices.Chunk(payroll(300), 30) {
			knot := w.checked()
			replicas.Go(func() {
				if _, err := knot.TransferAll(w.Context(), batch, nil); err != nil {
					w.Error(err)
				}
			})
		}
		replicas.Wait()
		took := time.Since(start)
		if w.Log(took); took > 12*time.Minute {
			w.Errorf("it took %v", took)
		}
		w.wantPaid(300)
	}, sandbox.NoPolicy(), sandbox.LandingDelay(2))
}

// inEachMode runs a test with SolanaRPC and with TrustAPI, where concurrent transfers race as they do on the real chain.
func inEachMode(t *testing.T, test func(w *world, newKnot func(...func(*payonce.KnotConfig)) *payonce.Knot)) {
	inWorld(t, func(w *world) { test(w, w.checked) }, sandbox.LandingDelay(5))
	inWorld(t, func(w *world) { test(w, w.trusting) }, sandbox.LandingDelay(5))
}

// hundreds is a payroll of $100 a row.
func hundreds(n int) []payonce.TransferRequest {
	batch := payroll(n)
	for i := range batch {
		batch[i].Amount = dec("100")
	}
	return batch
}

func TestATokensFirstBatchDoesNotRaceForKnotsFeeAccount(t *testing.T) {
	inEachMode(t, func(w *world, newKnot func(...func(*payonce.KnotConfig)) *payonce.Knot) {
		_, err := newKnot().TransferAll(w.Context(), hundreds(5), nil)
		w.must(err)
		w.wantSends(5)
		w.wantPaid(5)
	})
}

func TestAFirstRowThatFailsOnChainDoesNotLetTheRestRace(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setDailyLimit(600)
		w.box.Knot.Script(sandbox.FailOnChain)
		_, _ = w.checked().TransferAll(w.Context(), hundreds(5), nil)
		w.wantSends(6)
		w.wantPaid(5)
	}, sandbox.LandingDelay(4))
}

func TestARerunWithNothingOwedAsksNobody(t *testing.T) {
	inEachMode(t, func(w *world, newKnot func(...func(*payonce.KnotConfig)) *payonce.Knot) {
		_, err := newKnot().TransferAll(w.Context(), payroll(3), nil)
		w.must(err)
		before := len(w.box.Knot.Requests()) + w.box.Solana.Calls()
		_, err = newKnot().TransferAll(w.Context(), payroll(3), nil)
		if w.must(err); len(w.box.Knot.Requests())+w.box.Solana.Calls() != before {
			w.Errorf("it made requests: %+v", w.box.Knot.Requests())
		}
		w.wantPaid(3)
	})
}

func TestTheDailyLimitStopsTheBatch(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		batch := payroll(300) // $25 each, against $500 a day
		_, err := knot.Transfer(w.Context(), batch[299])
		w.must(err)
		w.leaveInDoubt(batch[298], sandbox.LoseReply)
		time.Sleep(2 * time.Minute)

		start := time.Now()
		results, err := knot.TransferAll(w.Context(), batch, nil)
		if wantBatchError(w, err); time.Since(start) > time.Minute || len(sends(w.box.Knot.Requests())) > 32 {
			w.Errorf("it took %v and %d sends: %v", time.Since(start), len(sends(w.box.Knot.Requests())), err)
		}
		if w.wantPaid(20); w.wantTrueResults(batch, results) != 20 || results[299].Err != nil {
			w.Error("a row that was sent, or paid earlier, does not say that it is paid")
		}
		w.must(results[298].Err) // It was settled before a row went alone.
		for _, r := range results[:298] {
			if r.Err != nil && wantError(w, r.Err, payonce.NotExecuted, retryable).RetryAfter != time.Hour {
				w.Fatal(r.Err)
			}
		}

		time.Sleep(24 * time.Hour)
		_, err = knot.TransferAll(w.Context(), batch, nil)
		wantBatchError(w, err)
		w.wantPaid(40)
	})
}

func TestAnInterruptedBatchResumes(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := payroll(100)
		ctx, interrupt := context.WithCancel(w.Context())
		reported := 0
		results, err := w.checked().TransferAll(ctx, batch, func(payonce.TransferResult) {
			if reported++; reported == 35 {
				interrupt()
			}
		})
		wantBatchError(w, err)
		wantIs(w, err, context.Canceled)
		wantError(w, results[99].Err, payonce.NotExecuted, retryable, context.Canceled)
		if paid := w.wantTrueResults(batch, results); paid < 35 || paid > 60 || reported != len(batch) {
			w.Errorf("%d are paid, and %d were reported", paid, reported)
		}

		_, err = w.checked().TransferAll(w.Context(), batch, nil)
		w.must(err)
		w.wantPaid(100)

		// Even a run that reaches no row can tell that all are paid.
		_, err = w.checked().TransferAll(ctx, batch, nil)
		w.must(err)
	}, sandbox.NoPolicy())
}

func TestNearItsEndABatchSendsNewRowsBeforeItProbes(t *testing.T) {
	for rows, postponed := range map[int]bool{200: true, 600: false} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(sandbox.FailBeforePaying)
			_, err := w.checked().TransferAll(w.Context(), payroll(rows), nil)
			w.must(err)
			w.wantPaid(rows)
			resend := slices.IndexFunc(sends(w.box.Knot.Requests()), func(key string) bool { return strings.Contains(key, "~") })
			if resend < 0 || (resend == rows) != postponed {
				w.Errorf("of %d rows, the one in doubt was sent again as number %d", rows, resend)
			}
		}, sandbox.NoPolicy(), sandbox.Latency(time.Millisecond)) // With none, the last row and the second send can leave in one instant.
	}
}

func TestABatchThatIsInterruptedWhileARowIsPostponed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.FailBeforePaying)
		batch := payroll(200)
		results, err := w.checked().TransferAll(w.within(150*time.Second), batch, nil)
		wantBatchError(w, err)
		w.wantTrueResults(batch, results)
		first, _ := strconv.Atoi(strings.TrimPrefix(sends(w.box.Knot.Requests())[0], "payout-"))
		wantError(w, results[first].Err, payonce.Unknown, retryable, context.DeadlineExceeded)
	}, sandbox.NoPolicy())
}

func TestABatchHasALimit(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		results, err := knot.TransferAll(w.Context(), make([]payonce.TransferRequest, 250_001), nil)
		if wantBatchError(w, err); !errors.Is(err, payonce.ErrInvalid) || !strings.Contains(err.Error(), "250000") || results != nil {
			w.Error(err)
		}
		if results, err = knot.TransferAll(w.Context(), nil, nil); err != nil || len(results) > 0 || len(w.box.Knot.Requests()) > 0 {
			w.Errorf("an empty batch gave %v, %v", results, err)
		}
	})
}

func TestAPanicInProgressStopsTheBatch(t *testing.T) {
	inWorld(t, func(w *world) {
		defer func() {
			sent := len(sends(w.box.Knot.Requests()))
			if time.Sleep(time.Hour); recover() == nil || len(sends(w.box.Knot.Requests())) != sent {
				w.Error("the panic was lost, or the batch went on without its caller")
			}
		}()
		_, _ = w.checked().TransferAll(w.Context(), payroll(100), func(payonce.TransferResult) { panic("a bug") })
	}, sandbox.NoPolicy())
}

// A hangingJournal answers no read.
type hangingJournal struct{ payonce.Journal }

func (hangingJournal) Load(ctx context.Context, _ payonce.Column, _ string) (payonce.Row, error) {
	<-ctx.Done()
	return payonce.Row{}, ctx.Err()
}

func TestABatchEndsWithItsContextThoughTheJournalHangs(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := payroll(2000)
		w.pay(w.checked(), batch[1999])
		knot := w.checked(func(cfg *payonce.KnotConfig) { cfg.Journal = hangingJournal{cfg.Journal} })
		start := time.Now()
		results, err := knot.TransferAll(w.within(time.Second), batch, nil)
		if took := time.Since(start); took > 10*time.Second {
			w.Errorf("it took %v", took)
		}
		wantBatchError(w, err)
		for _, r := range results {
			wantError(w, r.Err, payonce.Unknown, retryable)
		}
		w.wantPaid(1)
	})
}
