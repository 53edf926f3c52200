package acceptance

import (
	"errors"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func (w *world) wantNoneShort(payments []sandbox.Payment, amount string) {
	w.Helper()
	for _, p := range payments {
		if !p.Amount.Equal(dec(amount)) {
			w.Errorf("%s was paid %s of %s", p.Key, p.Amount, amount)
		}
	}
}

// inLowWallet runs a test whose wallet has that much USDC, where concurrent transfers race.
func inLowWallet(t *testing.T, usdc string, test func(*world)) {
	inWorld(t, func(w *world) {
		w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
		w.box.Knot.SetBalance("USDC", dec(usdc))
		time.Sleep(time.Minute)
		test(w)
	}, sandbox.NoPolicy(), sandbox.LandingDelay(3))
}

func TestTenReplicasPayNobodyShort(t *testing.T) {
	// The tenth payout is covered, but its fee is not: Knot would take that out of the amount.
	for _, funds := range []string{"960", "1010"} {
		for _, apart := range []time.Duration{0, 300 * time.Millisecond, 5 * time.Second} {
			inLowWallet(t, funds, func(w *world) {
				errs := make([]error, 10)
				var replicas sync.WaitGroup
				for i, req := range hundreds(10) {
					knot := w.checked()
					replicas.Go(func() { _, errs[i] = knot.Transfer(w.Context(), req) })
					time.Sleep(apart)
				}
				replicas.Wait()
				w.wantNoneShort(w.wantPaid(9), "100")
				wantError(w, errors.Join(errs...), payonce.NotExecuted, notRetryable, payonce.ErrRejected)
			})
		}
	}
}

func TestARestartedClientCountsTheTransferThatItLeftInFlight(t *testing.T) {
	for fault, second := range map[sandbox.Fault]error{sandbox.Hang: payonce.ErrRejected, sandbox.HangBeforePaying: nil} {
		inLowWallet(t, "201.5", func(w *world) {
			batch := hundreds(2)
			w.box.Knot.Script(fault)
			_, err := w.checked().Transfer(w.within(time.Second), batch[0])
			wantError(w, err, payonce.Unknown, retryable)
			if _, err = w.checked().Transfer(w.Context(), batch[1]); !errors.Is(err, second) {
				w.Errorf("after %v: %v", fault, err)
			}
			w.wantNoneShort(w.wantPaid(1), "100")
		})
	}
}

func TestAPaymentJustMadeByHandIsCounted(t *testing.T) {
	inLowWallet(t, "200", func(w *world) {
		w.box.Solana.Pay(bob, "USDC", dec("100"))
		time.Sleep(8 * time.Second)
		_, err := w.checked().Transfer(w.Context(), hundreds(1)[0])
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
		w.wantSends(0)
	})
}

func TestATopUpThatIsNotFinalIsWaitedFor(t *testing.T) {
	inLowWallet(t, "1", func(w *world) {
		w.box.Solana.Deposit(bob, "USDC", dec("200"))
		time.Sleep(time.Second)
		w.pay(w.checked(), payout("1"))
		w.wantNoneShort(w.wantPaid(1), "25")
	})
}

func TestATradeInFlightIsCounted(t *testing.T) {
	inLowWallet(t, "150", func(w *world) {
		var trading sync.WaitGroup
		trading.Go(func() {
			if _, err := w.checked().Trade(w.Context(), payonce.TradeRequest{Record: record("trade"), From: "USDC", To: "USDT", Amount: dec("49.5")}); err != nil {
				w.Error(err)
			}
		})
		time.Sleep(500 * time.Millisecond)
		slowToSend := w.atSend(func() { time.Sleep(3 * time.Second) })
		_, err := w.checked(slowToSend).Transfer(w.Context(), hundreds(1)[0])
		trading.Wait()
		w.wantPaid(1)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
	})
}

// With so little SOL the rows go one at a time, as each allows for the others' rent.
func TestRowsThatWaitForFundsAreAllPaidInTheEnd(t *testing.T) {
	inLowWallet(t, "10000", func(w *world) {
		batch := payroll(150)
		for _, row := range batch {
			w.box.Solana.OpenTokenAccount(row.To, "USDC")
		}
		w.box.Knot.SetBalance("", dec("0.003"))
		time.Sleep(time.Minute)
		_, err := w.checked().TransferAll(w.Context(), batch, nil)
		w.must(err)
		w.wantPaid(len(batch))
	})
}
