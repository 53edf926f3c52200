package acceptance

import (
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// An earlier release paid an empty Mint in SOL, with the same payload as this request's.
var (
	inNamedSOL = payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec("0.6"), Mint: "SOL"}
	inNoMint   = payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec("0.6")}
)

func TestAnEmptyMintBeginsNoPayment(t *testing.T) {
	inBothModes(t, func(w *world, knot *payonce.Knot) {
		_, err := knot.Transfer(w.Context(), inNoMint)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		wantInError(w, err, `write "SOL"`)
		results, _ := knot.TransferAll(w.Context(), []payonce.TransferRequest{inNoMint}, nil)
		wantError(w, results[0].Err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		w.wantPaid(0)

		first := w.pay(knot, inNamedSOL)
		if again := w.pay(knot, inNoMint); again.Signature != first.Signature {
			w.Errorf("%+v, then %+v", first, again)
		}
		w.wantPaid(1)
	})
}

func TestARecordInDoubtIsSettledWithAnEmptyMint(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseRequest)
		_, _ = w.trusting(oneAttempt).Transfer(w.Context(), inNamedSOL)
		w.pay(w.trusting(), inNoMint) // Only another send can settle it.
		w.wantPaid(1)
	})
	inWorld(t, func(w *world) {
		w.leaveInDoubt(inNamedSOL, sandbox.FailAfterPaying)
		w.pay(w.checked(), inNoMint)
		w.must(w.preview(inNoMint).Err())
		w.wantPaid(1)
	})
	inWorld(t, func(w *world) {
		w.leaveInDoubt(inNamedSOL, sandbox.FailBeforePaying)
		_, err := w.checked().Transfer(w.Context(), inNoMint)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		w.wantPaid(0)
	})
}

func TestAnEmptyMintIsImportedIfItWasPaidInSOL(t *testing.T) {
	inWorld(t, func(w *world) {
		inUSDC := w.box.Solana.Pay(alice, "USDC", inNoMint.Amount)
		inSOL := w.box.Solana.Pay(alice, "", inNoMint.Amount)
		time.Sleep(time.Minute)
		_, err := w.checked().Import(w.Context(), inNoMint, paidWith(inUSDC))
		wantIs(w, err, payonce.ErrConflict)
		entry, err := w.checked().Import(w.Context(), inNoMint, paidWith(inSOL))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		w.pay(w.checked(), inNamedSOL)
		w.wantPaid(2)
	})
}

func TestNoRefusalHidesAForgottenPayment(t *testing.T) {
	inPYUSD := payout("1")
	inPYUSD.Mint = "PYUSD"
	for name, tt := range map[string]struct {
		paid, again payonce.TransferRequest
		since       func(*sandbox.Solana)
	}{
		"an empty mint": {inNamedSOL, inNoMint, func(*sandbox.Solana) {}},
		"a pause":       {inPYUSD, inPYUSD, func(c *sandbox.Solana) { c.SetPaused("PYUSD", true) }},
		"a multiplier":  {inPYUSD, inPYUSD, func(c *sandbox.Solana) { c.SetMultiplier("PYUSD", 4, time.Time{}) }},
		"a memo":        {inPYUSD, inPYUSD, func(c *sandbox.Solana) { c.SetMemoRequired(alice, "PYUSD", true) }},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				signature := w.paidAndForgotten(tt.paid)
				tt.since(w.box.Solana)
				time.Sleep(time.Minute)
				wantError(w, w.preview(tt.again).Transfers[0].Err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
				_, err := w.checked().Transfer(w.Context(), tt.again)
				w.wantHeld(err, "1", signature)
				w.wantPaid(1)
			})
		})
	}
}

func TestARefusalNamesItsCauseBeforeALackOfFunds(t *testing.T) {
	for _, name := range []string{"an empty mint", "a paused token", "a transfer fee"} {
		inWorld(t, func(w *world) {
			req, doomed := payout("1"), doomedTransfers[name]
			doomed.arrange(w, &req)
			w.box.Knot.SetBalance("", dec("0"))
			_, err := w.checked().Transfer(w.Context(), req)
			wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
			wantInError(w, err, doomed.text)
			w.wantPaid(0)
		})
	}
}

func TestASlippageThatKnotWouldIgnoreIsRefused(t *testing.T) {
	bounded := swap
	bounded.SlippageBps = 50
	inWorld(t, func(w *world) {
		_, err := w.checked().Trade(w.Context(), bounded)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		wantInError(w, err, "SlippageBps 50: Knot ignores it")
		w.wantPaid(0)

		// Zero is stored as 50, so this is the record that an earlier release would have left.
		_, err = w.checked().Trade(w.within(time.Second), swap)
		wantIs(w, err, payonce.ErrPending)
		for range 2 {
			_, err = w.checked().Trade(w.Context(), bounded)
			w.must(err)
		}
		w.wantPaid(1)
	})
	inWorld(t, func(w *world) {
		_, err := w.trusting().Trade(w.Context(), bounded)
		w.must(err)
		w.wantPaid(1)
	})
}
