package acceptance

import (
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

const wrappedSOL = "So11111111111111111111111111111111111111112"

// idleBeyondHistory returns the start of a period. The node's history covers the period, and
// the last transactions before it of SOL and USDC, but of no other token.
func (w *world) idleBeyondHistory() time.Time {
	w.box.Solana.KeepHistory(2 * day)
	time.Sleep(3 * day)
	w.pay(w.checked(), toOwnRecipient("before"))
	return startPeriod()
}

func TestReconcileMarksAccountsThatAreOlderThanTheNodesHistory(t *testing.T) {
	// With latency, the node's first block has gone by the time that it is asked for.
	for _, latency := range []time.Duration{0, 50 * time.Millisecond, time.Second} {
		inWorld(t, func(w *world) {
			since := w.idleBeyondHistory()
			w.pay(w.checked(), payout("1"))
			woken := payout("2")
			woken.Mint = "USDT"
			w.pay(w.checked(), woken)
			w.box.Solana.Pay(bob, "USDT", dec("3"))

			result := w.reconcile(since)
			w.wantDifferences(result, "3 "+bob)
			w.wantTotals(result, sandbox.USDC, "0", "25", "0.35", "0")
			w.wantTotals(result, sandbox.USDT, "0", "25", "0.35", "3")
			w.wantTotals(result, sandbox.PYUSD, "0", "0", "0", "0")
			for _, a := range result.Assets {
				marked := slices.ContainsFunc(result.Unverified, func(u payonce.UnverifiedAccount) bool {
					return u.Mint == a.Mint && (u.Mint == "SOL" || u.Address == w.box.Solana.TokenAccount(result.Wallet, u.Mint))
				})
				if verified := a.Mint == "SOL" || a.Mint == sandbox.USDC; marked == verified {
					w.Errorf("%s: marked is %v", a.Mint, marked)
				}
			}

			w.box.Solana.Restore()
			archive := w.reconcile(since)
			if len(archive.Unverified) > 0 || !w.totals(archive, sandbox.USDT).Opening.Equal(w.totals(result, sandbox.USDT).Opening) {
				w.Errorf("with all history the result is %v, and it was %v", archive, result)
			}
			w.wantPaid(4)
		}, sandbox.NodeLatency(latency))
	}
}

func TestShortHistoryExcusesNoOtherGap(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"a hole in an account that was idle": func(w *world) {
			w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDT", dec("1"))
			time.Sleep(time.Minute)
			w.box.Solana.Hide(w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDT", dec("2")))
		},
		"a hole in an account that was not": func(w *world) { w.box.Solana.Hide(w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDC", dec("2"))) },
		// Its payment would be reported as missing, and so as still owed.
		"history that begins in the period": func(*world) { time.Sleep(2*day + time.Hour) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				since := w.idleBeyondHistory()
				w.pay(w.checked(), payout("1"))
				spoil(w)
				w.wantPaid(2)
				_, err := w.checked().Reconcile(w.Context(), since)
				wantInError(w, err, "unexplained")
			})
		})
	}
}

func TestAStrangersTokenWithAClosedMintStopsNoReconciliation(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		orphan := w.box.Solana.OpenOrphanAccount(w.box.Knot.Wallet)
		w.pay(w.checked(), payout("1"))
		result := w.reconcile(since)
		w.wantDifferences(result)
		w.wantTotals(result, sandbox.USDC, "0", "25", "0.35", "0")

		_, err := w.checked().Transfer(w.Context(), payonce.TransferRequest{Record: record("2"), To: orphan, Amount: dec("1"), Mint: "SOL"})
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		wantInError(w, err, "it is a token account", w.box.Knot.Wallet)
		w.wantPaid(1)
	})
}

func TestUnwrappingSOLPaysNobody(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance(wrappedSOL, dec("5"))
		since := startPeriod()
		w.box.Solana.Pay(alice, wrappedSOL, dec("2"))
		time.Sleep(time.Minute)
		w.box.Solana.Unwrap()
		result := w.reconcile(since)
		w.wantDifferences(result, "2 "+alice)
		w.wantTotals(result, wrappedSOL, "0", "0", "0", "5")
		w.wantPaid(1)
	})
}
