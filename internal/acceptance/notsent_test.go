package acceptance

import (
	"errors"
	"strconv"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// wantNotSent checks the error of a call that could not search, and that it has left the journal's word alone.
func (w *world) wantNotSent(err error, isRetryable bool, id string) {
	w.Helper()
	wantError(w, err, payonce.Unknown, isRetryable, payonce.ErrNotSent)
	wantText(w, err, "This call sent nothing", "resolve")
	entry, err := payonce.Lookup(w.Context(), w.journal, record(id))
	if !errors.Is(err, payonce.ErrNotFound) && (entry.Outcome != payonce.NotExecuted || entry.NeedsPerson) {
		w.Errorf("the journal has %+v", entry)
	}
}

func TestAForgottenPaymentIsNeverReportedAsUnpaid(t *testing.T) {
	for name, tt := range map[string]struct {
		trouble   func(*world)
		retryable bool
	}{
		"the node is down":      {func(w *world) { w.box.Solana.SetDown(true) }, retryable},
		"Knot is down":          {func(w *world) { w.box.Knot.SetDown(true) }, retryable},
		"the token has expired": {func(*world) { time.Sleep(8 * day) }, notRetryable},
		"the lists are down": {func(w *world) {
			w.box.Solana.SetMethodFault("getSignaturesForAddress", sandbox.NodeError(-32005))
		}, retryable},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.paidAndForgotten(payout("1"))
				tt.trouble(w)
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.wantNotSent(err, tt.retryable, "1")
				w.wantPaid(1)
			})
		})
	}
}

func TestOnlyARequestThatNoReleaseCouldSendNeedsNoSearch(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.SetDown(true)
		malformed, noMint := payout("1"), payout("2")
		malformed.To = "nobody"
		noMint.Mint = ""
		_, err := w.checked().Transfer(w.Context(), malformed)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		_, err = w.checked().Transfer(w.Context(), noMint)
		wantIs(w, err, payonce.ErrOutcomeUnknown, payonce.ErrNotSent)
		w.wantPaid(0)
	})
}

// refusedThenPaidAndRestored leaves the journal with a record that is NotExecuted, though it was paid after the backup.
func (w *world) refusedThenPaidAndRestored() (signature string) {
	w.box.Knot.Script(sandbox.Refuse)
	_, err := w.checked().Transfer(w.Context(), payout("1"))
	wantError(w, err, payonce.NotExecuted, notRetryable)
	restore := w.backUp()
	signature = w.pay(w.checked(), payout("1")).Signature
	time.Sleep(time.Hour)
	restore()
	return signature
}

func TestCheckSearchesForAnUnpaidTransfer(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.refusedThenPaidAndRestored()
		w.box.Solana.SetDown(true)
		entry, err := w.checked().Check(w.Context(), record("1"))
		if wantIs(w, err, payonce.ErrNotSent); entry.Outcome != payonce.Unknown || w.entry("1").Outcome != payonce.NotExecuted {
			w.Errorf("the entry is %v, and the journal has %v", entry.Outcome, w.entry("1").Outcome)
		}

		// The refusal did not use up the first key, so Knot shows whose payment it is.
		w.box.Solana.SetDown(false)
		entry, err = w.checked().Check(w.Context(), record("1"))
		if w.must(err); entry.Outcome != payonce.Succeeded || entry.Reference != signature {
			w.Errorf("%+v", entry)
		}
		w.wantPaid(1)
	})
}

func TestAStoppedBatchDoesNotCallForgottenRowsUnpaid(t *testing.T) {
	inWorld(t, func(w *world) {
		w.setDailyLimit(2500)
		paid := payroll(100)
		_, err := w.checked().TransferAll(w.Context(), paid, nil)
		w.must(err)
		time.Sleep(time.Hour)
		w.loseJournal()

		batch := append(payroll(200)[100:], paid...) // The daily limit stops it at its first row.
		results, err := w.checked().TransferAll(w.Context(), batch, nil)
		wantBatchError(w, err)
		w.wantTrueResults(batch, results)
		for _, r := range results[:100] {
			wantError(w, r.Err, payonce.NotExecuted, retryable)
		}
		w.wantPaid(100)
	})
}

func TestAnEntryHasTheTimeOfItsPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.LoseReply)
		w.created(w.finrock(), "2")
		time.Sleep(3 * day)
		_, err := w.checked().Check(w.Context(), record("1"))
		w.must(err)
		_, err = w.finrock().Check(w.Context(), record("2"))
		w.must(err)
		for i, payment := range w.wantPaid(2) {
			entry := w.entry(strconv.Itoa(i + 1))
			if entry.PaidAt.Sub(payment.Time).Abs() > time.Second || !entry.Delivered.Equal(payment.Amount) {
				w.Errorf("%s delivered %s at %v, and the ledger has %+v", entry.Provider, entry.Delivered, entry.PaidAt, payment)
			}
		}
	})
}
