package acceptance

import (
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestKnotsFeeWalletIsPaidLikeAnyOther(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying} {
		for mint, fee := range map[string]string{"USDC": "0.105", "SOL": "0.006"} {
			t.Run(fault.String()+"/"+mint, func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
					since := startPeriod()
					req := payonce.TransferRequest{Record: record("1"), To: w.box.Knot.FeeWallet, Amount: dec("0.5"), Mint: mint}
					w.box.Knot.Script(fault)
					receipt := w.pay(w.checked(), req)
					if !receipt.Delivered.Equal(w.wantPaid(1)[0].Amount) || !receipt.Fee.Equal(dec(fee)) {
						w.Errorf("%+v", receipt)
					}
					w.wantDifferences(w.reconcile(since))

					w.loseJournal()
					w.box.Knot.Restart()
					_, err := w.checked().Transfer(w.Context(), req)
					w.wantHeld(err, "1", receipt.Signature)
					w.wantPaid(1)
				})
			})
		}
	}
}

func TestOneTransferOfTheAmountAndTheFeeIsAnotherPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		byHand := w.box.Solana.Pay(alice, "USDC", dec("25.35"))
		time.Sleep(time.Minute)
		_, err := w.checked().Import(w.Context(), payout("1"), paidWith(byHand))
		wantIs(w, err, payonce.ErrConflict)
		w.pay(w.checked(), payout("1"))
		w.wantPaid(2)
	})
}
