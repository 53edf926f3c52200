package acceptance

import (
	"errors"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestAForgottenPaymentHoldsARecordWhoseLaneIsStuck(t *testing.T) {
	// Of two equal payments, either may be the stuck record's, but not both.
	for _, amount := range []string{"25", "7"} {
		t.Run(amount, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.leaveInDoubt(payout("stuck"), sandbox.FailAfterPaying)
				backup, err := w.journal.Load(w.Context(), payonce.ByID, "payout-stuck")
				w.must(err)
				forgotten := payout("forgotten")
				forgotten.Amount = dec(amount)
				w.paidAndForgotten(forgotten)
				backup.Version = 1
				w.must(w.journal.Save(w.Context(), backup))

				_, err = w.checked().Transfer(w.Context(), forgotten)
				wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
				paid := w.wantPaid(2)
				wantInError(w, err, paid[1].Reference)
				for i, id := range []string{"stuck", "forgotten"} {
					entry, err := w.checked().Resolve(w.Context(), record(id), paidWith(paid[i].Reference))
					w.wantEntry(entry, err, payonce.Succeeded, nil)
				}
				_, err = w.checked().Transfer(w.Context(), forgotten)
				w.must(err)
				w.wantPaid(2)
			})
		})
	}
}

func TestACallThatEndsWaitingForItsLaneStillLooksForAForgottenPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("forgotten"))
		slow := payout("slow")
		slow.Amount = dec("7")
		w.box.Knot.Script(sandbox.FailBeforePaying)
		var wg sync.WaitGroup
		wg.Go(func() { _, _ = w.checked().Transfer(w.Context(), slow) })
		time.Sleep(time.Second)

		_, err := w.checked().Transfer(w.within(time.Minute), payout("forgotten"))
		wantError(w, err, payonce.Unknown, retryable)
		wg.Wait()
		_, err = w.checked().Transfer(w.Context(), payout("forgotten"))
		w.wantHeld(err, "forgotten", signature)
		w.wantPaid(2)
	})
}

func TestThePaymentOfTheRecordInTheLaneHoldsNoOther(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
		time.Sleep(time.Minute)
		plan, err := w.checked().Preview(w.Context(), []payonce.TransferRequest{payout("1"), payout("2")})
		w.must(err)
		w.must(plan.Err())

		row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
		w.must(err)
		row.Version++
		row.Lease = time.Minute // A worker has it, and is slow.
		w.must(w.journal.Save(w.Context(), row))
		_, err = w.checked().Transfer(w.within(time.Second), payout("2"))
		wantError(w, err, payonce.Unknown, retryable, payonce.ErrNotSent, payonce.ErrBlocked)
		_, err = w.checked().Transfer(w.Context(), payout("2"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestAClientWaitsOutItsOwnSendThatTheJournalHasLost(t *testing.T) {
	for fault, held := range map[sandbox.Fault]bool{
		sandbox.FailAfterPaying: true, sandbox.FailAfterPaying.LandingLate(): true, sandbox.FailBeforePaying: false,
	} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(fault)
				knot := w.checked(w.atSend(w.loseJournal))
				for _, nodeDown := range []bool{false, true, false} {
					w.box.Solana.SetDown(nodeDown)
					_, err := knot.Transfer(w.within(time.Second), payout("1"))
					wantError(w, err, payonce.Unknown, retryable)
				}
				_, err := knot.Transfer(w.Context(), payout("1"))
				if errors.Is(err, payonce.ErrOutcomeUnknown) { // The wait is as long as one call.
					_, err = knot.Transfer(w.Context(), payout("1"))
				}
				if paid := w.wantPaid(1); held {
					w.wantHeld(err, "1", paid[0].Reference)
				} else {
					w.must(err)
				}
			})
		})
	}
}

func TestAProofForAnEarlierSendDoesNotClearOneThatTheJournalHasLost(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.FailAfterPaying.LandingLate(), sandbox.FailBeforePaying} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
				_, _ = w.checked().Check(w.within(time.Minute), record("1")) // The proof begins.
				time.Sleep(10 * time.Minute)
				restore := w.backUp()

				w.box.Knot.Script(fault)
				knot := w.checked(w.atSend(sync.OnceFunc(restore)))
				var err error
				for range 2 {
					_, err = knot.Transfer(w.within(10*time.Second), payout("1"))
					wantError(w, err, payonce.Unknown, retryable)
				}
				for e := (*payonce.Error)(nil); errors.As(err, &e) && e.Retryable; {
					_, err = knot.Transfer(w.Context(), payout("1"))
				}
				if fault != sandbox.FailBeforePaying { // The chain does not show that the lost send was this record's.
					wantInError(w, err, w.wantPaid(1)[0].Reference)
					_, err = knot.Resolve(w.Context(), record("1"), paidWith(w.box.Payments()[0].Reference))
				}
				w.must(err)
				time.Sleep(time.Hour)
				w.wantPaid(1)
			})
		})
	}
}

func TestAnyNumberOfPaymentsFromOtherTimesCanBeDismissed(t *testing.T) {
	for _, others := range []int{1, 3} {
		t.Run(strconv.Itoa(others), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
				for range others {
					time.Sleep(day)
					w.box.Solana.Pay(alice, "USDC", dec("25"))
				}
				time.Sleep(time.Minute)
				entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
				w.wantEntry(entry, err, payonce.NotExecuted, nil)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(others + 1)
			})
		})
	}
}

func TestALaggingNodeDoesNotHideWhatAResumedRecordSpent(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("USDC", dec("50.4"))
		time.Sleep(time.Minute)
		w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
		knot := w.checked()
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)

		w.box.Solana.Lag(100)
		toBob := payout("2")
		toBob.To = bob
		_, err = knot.Transfer(w.Context(), toBob)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
		w.wantPaid(1)
	})
}

func TestAWorkerThatHasLostItsRecordNeverWritesItAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		var cancelling sync.WaitGroup
		cancelling.Go(func() {
			wantError(w, w.cancelAt(w.checked(), payout("1")), payonce.Unknown, retryable)
		})
		time.Sleep(time.Second)
		restore := w.backUp()
		w.loseJournal()
		time.Sleep(time.Minute) // A renewal finds that the row is gone.
		restore()               // It has the version that the worker last saved.
		cancelling.Wait()
		if w.entry("1").Cancelled {
			w.Error("the worker has written over another's row")
		}
	})
}
