package acceptance

import (
	"errors"
	"fmt"
	"net/http"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A searchPath is a call that searches for record 1. It returns the outcome that it reports.
type searchPath struct {
	// before, if set, makes the journal that is later restored.
	before func(*world)
	call   func(*world, *payonce.Knot) (payonce.Outcome, error)
}

func outcomeOf(err error) payonce.Outcome {
	if e, ok := errors.AsType[*payonce.Error](err); ok {
		return e.Outcome
	}
	return payonce.Succeeded
}

func transferOne(w *world, knot *payonce.Knot) (payonce.Outcome, error) {
	_, err := knot.Transfer(w.Context(), payout("1"))
	return outcomeOf(err), err
}

func previewOneBeside(others int) func(*world, *payonce.Knot) (payonce.Outcome, error) {
	return func(w *world, knot *payonce.Knot) (payonce.Outcome, error) {
		plan, err := knot.Preview(w.Context(), append(payroll(others + 2)[2:], payout("1")))
		switch {
		case err != nil:
			return payonce.Unknown, err
		case plan.Transfers[others].Err == nil:
			return payonce.NotExecuted, nil
		}
		return outcomeOf(plan.Transfers[others].Err), plan.Transfers[others].Err
	}
}

var searchPaths = map[string]searchPath{
	"Transfer":                 {call: transferOne},
	"Preview":                  {call: previewOneBeside(0)},
	"Preview of a large batch": {call: previewOneBeside(50)},
	"Check": {
		before: func(w *world) {
			w.box.Knot.Script(sandbox.Refuse)
			_, _ = w.checked().Transfer(w.Context(), payout("1"))
		},
		call: func(w *world, knot *payonce.Knot) (payonce.Outcome, error) {
			entry, err := knot.Check(w.Context(), record("1"))
			return entry.Outcome, err
		},
	},
	"behind a stuck lane": {
		before: func(w *world) {
			stuck := payout("stuck")
			stuck.Amount = dec("7")
			w.leaveInDoubt(stuck, sandbox.FailBeforePaying)
			w.box.Solana.Pay(alice, "USDC", dec("3"))
			time.Sleep(time.Minute)
			_, err := w.checked().Transfer(w.Context(), stuck)
			wantError(w, err, payonce.Unknown, notRetryable)
		},
		call: transferOne,
	},
	"a row that its batch does not reach": {
		before: func(w *world) { w.setDailyLimit(1) },
		call: func(w *world, knot *payonce.Knot) (payonce.Outcome, error) {
			results, _ := knot.TransferAll(w.Context(), append(payroll(102)[2:], payout("1")), nil)
			return outcomeOf(results[100].Err), results[100].Err
		},
	},
}

// onEachPath runs trouble, which pays alice as record 1 would and leaves no trace in the journal.
// Then no call may pay her again, or say that she is unpaid.
func onEachPath(t *testing.T, trouble func(*world)) {
	t.Helper()
	for name, path := range searchPaths {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				if path.before != nil {
					path.before(w)
				}
				time.Sleep(time.Hour)
				earlier := len(w.box.Payments())
				trouble(w)
				paid := len(w.box.Payments())
				outcome, err := path.call(w, w.checked())
				if w.wantPaid(max(paid, earlier+1)); outcome != payonce.Unknown {
					w.Errorf("it is %v: %v", outcome, err)
				}
			})
		})
	}
}

func (w *world) payAliceByHand() string { return w.box.Solana.Pay(alice, "USDC", dec("25")) }

const slotsInTenMinutes = 1500

var nodesThatAreBehind = map[string]func(*sandbox.Solana){
	"the node":            func(s *sandbox.Solana) { s.Lag(slotsInTenMinutes) },
	"its index":           func(s *sandbox.Solana) { s.LagIndex(10 * time.Minute) },
	"its history backend": func(s *sandbox.Solana) { s.LagHistory(10 * time.Minute) },
}

func TestNoPathTrustsANodeThatIsBehind(t *testing.T) {
	for name, lag := range nodesThatAreBehind {
		t.Run(name, func(t *testing.T) {
			onEachPath(t, func(w *world) {
				w.payAliceByHand()
				time.Sleep(time.Minute)
				lag(w.box.Solana)
			})
		})
	}
}

func TestEveryPathSeesAPaymentThatIsNotFinal(t *testing.T) {
	onEachPath(t, func(w *world) {
		w.payAliceByHand()
		time.Sleep(time.Second)
	})
}

func TestOnNoPathDoesAnotherRecipientsRecordReleaseAPayment(t *testing.T) {
	onEachPath(t, func(w *world) { w.payBothAndImportBobs() })
}

// payBothAndImportBobs pays alice and bob in one transaction, and gives it to bob's record.
func (w *world) payBothAndImportBobs() (signature string) {
	signature = w.box.Solana.PayMany("USDC", map[string]decimal.Decimal{alice: dec("25"), bob: dec("25")})
	time.Sleep(time.Minute)
	_, err := w.checked().Import(w.Context(), toOwnRecipient("bob"), paidWith(signature))
	w.must(err)
	return signature
}

func TestCancelTrustsNoNodeThatIsBehind(t *testing.T) {
	for name, lag := range nodesThatAreBehind {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				time.Sleep(time.Hour)
				w.paidAndForgotten(payout("1"))
				lag(w.box.Solana)
				_, err := w.checked().Cancel(w.Context(), payout("1"), "ada", "the customer asked")
				wantError(w, err, payonce.Unknown, retryable)
				w.wantPaid(1)
			})
		})
	}
}

func TestCancelSeesAPaymentThatIsNotFinal(t *testing.T) {
	inWorld(t, func(w *world) {
		var signature string
		pay := sync.OnceFunc(func() {
			signature = w.payAliceByHand()
			time.Sleep(time.Second)
		})
		knot := w.checked(w.atCall(listMethod, func() *http.Response {
			pay()
			return nil
		}))
		_, err := knot.Cancel(w.Context(), payout("1"), "ada", "the customer asked")
		w.wantHeld(err, "1", signature)
		w.wantPaid(1)
	})
}

func TestARestoredRecordIsNotPaidAgainWhileTheNodeIsBehind(t *testing.T) {
	for name, lag := range nodesThatAreBehind {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				time.Sleep(time.Hour)
				signature := w.paidAndForgotten(payout("1"))
				lag(w.box.Solana)
				knot, start := w.checked(), time.Now()
				_, err := knot.Transfer(w.Context(), payout("1"))
				took := time.Since(start)
				w.wantPaid(1)

				w.wantNotSent(err, retryable, "1")
				wantInError(w, err, "another node")
				if name == "the node" {
					wantInError(w, err, "MaxNodeLag", "clock is 10m")
				} else if took < 100*time.Second || took > 135*time.Second {
					w.Errorf("it waited for %v", took)
				}
				w.box.Solana.Restore()
				w.box.Solana.Lag(0)
				_, err = knot.Transfer(w.Context(), payout("1"))
				w.wantHeld(err, "1", signature)
				w.wantPaid(1)
			})
		})
	}
}

// forgetAfterSending sends record 1, and loses the journal and Knot's keys while its transaction is only confirmed.
func (w *world) forgetAfterSending(fault sandbox.Fault) (signature string) {
	w.box.Knot.Script(fault)
	_, err := w.checked().Transfer(w.within(2*time.Second), payout("1"))
	wantError(w, err, payonce.Pending, retryable)
	signature = w.entry("1").Reference
	w.loseJournal()
	w.box.Knot.Restart()
	return signature
}

func TestAForgottenPaymentThatIsOnlyConfirmedIsWaitedFor(t *testing.T) {
	for fault, pays := range map[sandbox.Fault]bool{
		sandbox.None: true, sandbox.None.DroppedThenLanding(): true, sandbox.None.Dropped(): false, sandbox.FailOnChain: false,
	} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				signature := w.forgetAfterSending(fault)
				receipt, err := w.checked().Transfer(w.Context(), payout("1"))
				if paid := w.wantPaid(1); pays {
					w.wantHeld(err, "1", signature)
				} else if w.must(err); receipt.Signature != paid[0].Reference {
					w.Errorf("%+v", receipt)
				}
			})
		})
	}
}

func TestAClientRemembersADroppedPaymentBetweenCalls(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.forgetAfterSending(sandbox.None.DroppedThenLanding())
		knot := w.checked()
		for range 3 { // After the first, no list has it.
			_, err := knot.Transfer(w.within(10*time.Second), payout("1"))
			w.wantNotSent(err, retryable, "1")
			wantInError(w, err, signature)
		}
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.wantHeld(err, "1", signature)
		w.wantPaid(1)
	})
}

// On another fork, the same transaction can succeed.
func TestAPaymentThatFailedIsWaitedForUntilThatIsFinal(t *testing.T) {
	inWorld(t, func(w *world) {
		start := time.Now()
		w.forgetAfterSending(sandbox.FailOnChain)
		w.pay(w.checked(), payout("1"))
		if after := w.wantPaid(1)[0].Time.Sub(start); after < 13*time.Second || after > 30*time.Second {
			w.Errorf("it was sent again after %v", after)
		}
	})
}

func TestAConfirmedPaymentIsSeenBehindManyOthers(t *testing.T) {
	for _, others := range []int{20, 8000} {
		inWorld(t, func(w *world) {
			signature := w.payAliceByHand()
			time.Sleep(time.Second)
			w.box.Solana.Flood(alice, "USDC", dec("25"), others)
			time.Sleep(time.Second)
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			w.wantHeld(err, "1", signature)
			if fetched := w.box.Solana.CallsByMethod()["getTransaction"]; fetched > 15 {
				w.Errorf("behind %d others, it fetched %d transactions", others, fetched)
			}
			w.wantPaid(1)
		})
	}
}

func TestWhatCannotBeALookAlikeDelaysNothing(t *testing.T) {
	for name, recently := range map[string]func(*world){
		"another recipient":    func(w *world) { w.box.Solana.Pay(bob, "USDC", dec("25")) },
		"another amount":       func(w *world) { w.box.Solana.Pay(alice, "USDC", dec("7")) },
		"a stranger's payment": func(w *world) { w.box.Solana.Send(bob, alice, "USDC", dec("25")) },
		"another record's": func(w *world) {
			_, err := w.checked().Transfer(w.within(time.Second), payout("earlier"))
			wantError(w, err, payonce.Pending, retryable)
		},
	} {
		for _, others := range []int{0, 50} {
			t.Run(fmt.Sprint(name, others), func(t *testing.T) {
				inWorld(t, func(w *world) {
					recently(w)
					time.Sleep(time.Second)
					earlier, start := len(w.box.Payments()), time.Now()
					outcome, err := previewOneBeside(others)(w, w.checked())
					if took := time.Since(start); outcome != payonce.NotExecuted || took > 0 {
						w.Errorf("it is %v after %v: %v", outcome, took, err)
					}
					w.pay(w.checked(), payout("1"))
					waitedForItsLane := name == "another record's"
					if after := w.wantPaid(earlier + 1)[earlier].Time.Sub(start); after > time.Second && !waitedForItsLane {
						w.Errorf("it was paid after %v", after)
					}
				}, sandbox.NoLimits())
			})
		}
	}
}

func TestTheFundsAreReadAgainAfterASearchThatWaited(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("USDC", dec("60"))
		time.Sleep(time.Hour)
		w.box.Solana.Deposit(bob, "", dec("1"))
		time.Sleep(20 * time.Second)
		w.box.Solana.LagIndex(time.Minute)
		time.AfterFunc(10*time.Second, func() { w.box.Solana.Pay(bob, "USDC", dec("34.9")) })
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.wantPaid(1)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
	})
}

func TestAListThatCatchesUpIsSearchedAgain(t *testing.T) {
	onEachPath(t, func(w *world) {
		w.payAliceByHand()
		time.Sleep(15 * time.Second)
		w.box.Solana.LagIndex(20 * time.Second)
	})
}

// The wallet's newest balance is never in the list, so only the first snapshot can be reached.
func TestABusyWalletPaysOnAnIndexThatTrails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.LagIndex(45 * time.Second)
		for i := range 60 {
			time.AfterFunc(time.Duration(i)*5*time.Second, func() { w.box.Solana.Deposit(bob, "", dec("1")) })
		}
		time.Sleep(time.Minute)
		w.pay(w.checked(), payout("1"))
		w.wantPaid(1)
	})
}

func TestALookAlikeHoldsAtOnceThoughTheListIsBehind(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("1"))
		time.Sleep(time.Hour)
		w.box.Solana.Deposit(bob, "", dec("1"))
		time.Sleep(time.Minute)
		w.box.Solana.LagIndex(10 * time.Minute)
		wantInError(w, w.preview(payout("1")).Err(), signature)
		_, err := w.checked().Transfer(w.within(time.Second), payout("1"))
		w.wantHeld(err, "1", signature)
		w.wantPaid(1)
	})
}

func TestAWalletIsNotStuckOnAListThatLacksSomething(t *testing.T) {
	t.Run("its history is trimmed", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.box.Solana.KeepHistory(time.Hour)
			w.pay(w.checked(), payout("1"))
			w.wantPaid(1)
		})
	})
	t.Run("its last slot is out of order", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 100)
			time.Sleep(time.Minute)
			w.box.Solana.SetMethodFault(listMethod, sandbox.NodeReordered)
			w.pay(w.checked(), payout("1"))
			w.wantPaid(1)
		})
	})
	t.Run("its last change is never listed", func(t *testing.T) {
		inWorld(t, func(w *world) {
			w.box.Solana.Hide(w.box.Solana.Deposit(bob, "", dec("1")))
			time.Sleep(time.Hour)
			_, err := w.checked().Transfer(w.Context(), payout("2"))
			w.wantNotSent(err, retryable, "2")
			wantInError(w, err, "send the wallet any amount of SOL")
			w.box.Solana.Deposit(bob, "", dec("0.000001"))
			w.pay(w.checked(), payout("2"))
			w.wantPaid(1)
		})
	})
}

// Each payout pays the fee wallet too, and looks like a payment to it that a transfer fee has cut.
func TestOtherPayoutsDoNotHoldAPaymentToKnotsFeeWallet(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pay(w.checked(), payout("final"))
		_, err := w.checked().Transfer(w.within(time.Second), payout("confirmed"))
		wantError(w, err, payonce.Pending, retryable)
		req := payout("1")
		req.To = w.box.Knot.FeeWallet
		w.pay(w.checked(), req)
		w.wantPaid(3)
	})
}

func TestResolveRefusesWhatTheWalletDidNotSign(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"in doubt": func(w *world) {
			w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
			w.box.Solana.Pay(alice, "USDC", dec("3")) // It leaves the record to a person.
			time.Sleep(time.Minute)
		},
		"held": func(w *world) {
			signature := w.paidAndForgotten(payout("1"))
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			w.wantHeld(err, "1", signature)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				strangers := w.box.Solana.Send(bob, alice, "USDC", dec("25"))
				time.Sleep(time.Hour)
				leave(w)
				entry, err := w.checked().Resolve(w.Context(), record("1"), paidWith(strangers))
				w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
				wantInError(w, err, "the wallet did not sign "+strangers)
				w.wantPaid(1)
			})
		})
	}
}
