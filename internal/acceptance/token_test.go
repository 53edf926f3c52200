package acceptance

import (
	"fmt"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// The extensions that are refused are among doomedTransfers.
func TestAnExtensionThatChangesNothingIsPaid(t *testing.T) {
	for name, extend := range map[string]func(c *sandbox.Solana, m string){
		"no basis points": func(c *sandbox.Solana, m string) { c.SetTransferFee(m, 0, dec("5")) },
		"no maximum":      func(c *sandbox.Solana, m string) { c.SetTransferFee(m, 100, dec("0")) },
		"a fee that has ended": func(c *sandbox.Solana, m string) {
			c.SetTransferFee(m, 100, dec("5"))
			time.Sleep(time.Until(c.ScheduleTransferFee(m, 0, dec("0"))) + time.Minute)
		},
		"a multiplier that has ended": func(c *sandbox.Solana, m string) {
			c.SetMultiplier(m, 4, time.Time{})
			c.SetMultiplier(m, 1, time.Now().Add(time.Minute))
			time.Sleep(2 * time.Minute)
		},
		"accounts that are thawed": func(c *sandbox.Solana, m string) {
			c.SetDefaultFrozen(m, true)
			c.SetFrozen(alice, m, false)
			c.SetFrozen(sandbox.New().Knot.FeeWallet, m, false)
		},
		"all switched off": func(c *sandbox.Solana, m string) {
			c.AddUnparseableExtension(m)
			c.SetPaused(m, false)
			c.SetTransferHook(m, "")
			c.SetDefaultFrozen(m, false)
			c.SetInterest(m, 0)
			c.SetMemoRequired(alice, m, false)
			c.SetPlainCredits(alice, m, true)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				req := payout("1")
				inToken(extend)(w, &req)
				w.must(w.preview(req).Err())
				w.pay(w.checked(), req)
				if paid := w.wantPaid(1)[0]; !paid.Amount.Equal(req.Amount) {
					w.Errorf("%v arrived", paid.Amount)
				}
			})
		})
	}
}

// raisingFee gives PYUSD a transfer fee just as the first send leaves: too late for the checks before it.
func (w *world) raisingFee(basisPoints int) func(*payonce.KnotConfig) {
	return w.atSend(func() { w.box.Solana.SetTransferFee(sandbox.PYUSD, basisPoints, dec("100")) })
}

// A raisedFee is a transfer fee that comes after the checks, and what it leaves of a payment.
type raisedFee struct {
	req         payonce.TransferRequest
	basisPoints int
	delivered   string
}

func underRaisedFees(t *testing.T, test func(*world, raisedFee)) {
	for _, tt := range []struct {
		amount      string
		basisPoints int
		delivered   string
	}{{"25", 300, "24.25"}, {"25", 10_000, "0"}, {"0.000001", 1, "0"}} {
		t.Run(fmt.Sprint(tt), func(t *testing.T) {
			req := payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec(tt.amount), Mint: "PYUSD"}
			inWorld(t, func(w *world) { test(w, raisedFee{req, tt.basisPoints, tt.delivered}) })
		})
	}
}

// wantShortPaid calls for the record, and wants the ledger's one payment as a short one.
func (w *world) wantShortPaid(knot *payonce.Knot, fee raisedFee) {
	w.Helper()
	receipt, err := knot.Transfer(w.Context(), fee.req)
	wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrShortPaid)
	paid := w.wantPaid(1)[0]
	knotsFee := fee.req.Amount.Shift(-2).Add(dec("0.1")).Truncate(6)
	if !paid.Amount.Equal(dec(fee.delivered)) || !receipt.Delivered.Equal(paid.Amount) || receipt.Signature != paid.Reference || !receipt.Fee.Equal(knotsFee) {
		w.Errorf("the receipt is %+v, and the ledger has %+v", receipt, paid)
	}
}

func TestAFeeThatIsRaisedLaterIsAShortPayment(t *testing.T) {
	for name, fault := range map[string]sandbox.Fault{"named": sandbox.None, "searched for": sandbox.FailAfterPaying} {
		t.Run(name, func(t *testing.T) {
			underRaisedFees(t, func(w *world, fee raisedFee) {
				since := startPeriod()
				w.box.Knot.Script(fault)
				w.wantShortPaid(w.checked(w.raisingFee(fee.basisPoints)), fee)
				w.wantShortPaid(w.checked(), fee)
				w.wantDifferences(w.reconcile(since))
			})
		})
	}
}

func TestAPaymentThatAFeeTookIsResolvedOnlyAsPaid(t *testing.T) {
	underRaisedFees(t, func(w *world, fee raisedFee) {
		w.box.Knot.Script(sandbox.FailAfterPaying)
		_, _ = w.checked(w.raisingFee(fee.basisPoints)).Transfer(w.within(time.Second), fee.req)
		w.box.Solana.Pay(alice, "PYUSD", dec("3")) // With a second payment, only a person can tell which is the record's.
		time.Sleep(time.Minute)

		entry, err := w.checked().Resolve(w.Context(), fee.req.Record, payonce.Resolution{Outcome: payonce.NotExecuted, By: "ann", Why: "nothing arrived"})
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		entry, err = w.checked().Resolve(w.Context(), fee.req.Record, paidWith(w.box.Payments()[0].Reference))
		if w.wantEntry(entry, err, payonce.Succeeded, nil); !entry.Delivered.Equal(dec(fee.delivered)) || entry.History[len(entry.History)-1].Unverified {
			w.Errorf("%+v", entry)
		}
		_, err = w.checked().Transfer(w.Context(), fee.req)
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrShortPaid)
		w.wantPaid(2)
	})
}

func TestAPaymentThatAFeeTookHoldsItsRecordAfterALostJournal(t *testing.T) {
	for name, later := range map[string]int{"the fee stays": 10_000, "the fee ends": 0} {
		t.Run(name, func(t *testing.T) {
			underRaisedFees(t, func(w *world, fee raisedFee) {
				_, _ = w.checked(w.raisingFee(fee.basisPoints)).Transfer(w.Context(), fee.req)
				signature := w.wantPaid(1)[0].Reference
				w.box.Solana.SetTransferFee(sandbox.PYUSD, later, dec("100"))
				w.box.Knot.Restart()

				withoutOwners := w.editReplies(`"owner":"`+alice+`","programId"`, `"programId"`)
				for _, knot := range []*payonce.Knot{w.checked(withoutOwners), w.checked()} {
					w.loseJournal()
					_, err := knot.Transfer(w.Context(), fee.req)
					w.wantHeld(err, "1", signature)
				}
				entry, err := w.checked().Resolve(w.Context(), fee.req.Record, paidWith(signature))
				w.wantEntry(entry, err, payonce.Succeeded, nil)
				w.wantShortPaid(w.checked(), fee)
			})
		})
	}
}

// The recipient's account is named, and the amount and Knot's fee leave the wallet, but for someone else.
func TestAPaymentToAnotherIsNotTakenForOneThatAFeeTook(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.SetTransferFee(sandbox.PYUSD, 300, dec("100"))
		w.box.Solana.PayMany("PYUSD", map[string]decimal.Decimal{alice: dec("0"), bob: dec("25.35")})
		w.box.Solana.SetTransferFee(sandbox.PYUSD, 0, dec("0"))
		time.Sleep(time.Minute)
		req := payout("1")
		req.Mint = "PYUSD"
		w.pay(w.checked(), req)
		w.wantPaid(3)
	})
}
