package acceptance

import (
	"fmt"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// limitLikeAPublicNode lets each of the node's methods be called ten times in ten seconds.
func (w *world) limitLikeAPublicNode() { w.box.Solana.LimitRate(10, 10*time.Second) }

func TestPreviewOfALargeBatchListsTheWalletOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := payroll(1000)
		batch[3].Mint = "SOL"
		forgotten := map[int]string{}
		for _, row := range []int{3, 999} {
			forgotten[row] = w.paidAndForgotten(batch[row])
		}
		for range 5 {
			w.box.Solana.Deposit(bob, "USDC", dec("10000"))
		}
		w.box.Solana.Pay(batch[7].To, "USDC", dec("24"))
		w.box.Solana.Send(bob, batch[8].To, "USDC", dec("25"))
		earlier := batch[9]
		earlier.Record = record("earlier")
		w.pay(w.checked(), earlier)

		w.limitLikeAPublicNode()
		start, before := time.Now(), w.box.Solana.Calls()
		plan := w.preview(batch...)
		if took, calls := time.Since(start), w.box.Solana.Calls()-before; took > time.Minute || calls > 60 {
			w.Errorf("it took %v and %d calls", took, calls)
		}
		for i, row := range plan.Transfers {
			wantInError(w, row.Err, forgotten[i])
			if (row.Err != nil) != (forgotten[i] != "") {
				w.Errorf("row %d: %v", i, row.Err)
			}
		}
		w.wantPaid(4)
	}, slowNode, sandbox.NoLimits())
}

func TestPreviewListsTheRecipientsWhereTheWalletIsNoShortCut(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"much dust": func(w *world) { w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", dec("0.000001"), 4000) },
		"some dust": func(w *world) { w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", dec("0.000001"), 300) },
		"a deposit that cannot be read": func(w *world) {
			w.box.Solana.Deposit(bob, "USDC", dec("1"))
			w.box.Solana.ScriptMethod("getTransaction", sandbox.NodeNull, sandbox.NodeNull)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				batch := payroll(50)
				forgotten := w.paidAndForgotten(batch[20])
				spoil(w)
				time.Sleep(time.Minute)
				before := w.box.Solana.Calls()
				plan := w.preview(batch...)
				wantInError(w, plan.Err(), "1 of 50 rows", forgotten)
				if calls := w.box.Solana.Calls() - before; calls > 75 {
					w.Errorf("it made %d calls", calls)
				}
				w.wantPaid(1)
			}, sandbox.NoLimits())
		})
	}
}

func TestAPayoutGoesAheadOfReconcileOnALimitedNode(t *testing.T) {
	for _, reconciles := range []int{1, 3} {
		inWorld(t, func(w *world) {
			since := startPeriod()
			w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", dec("0.000001"), 1000)
			time.Sleep(time.Minute)
			w.limitLikeAPublicNode()
			knot := w.checked()
			var reconciling sync.WaitGroup
			for range reconciles {
				reconciling.Go(func() {
					if _, err := knot.Reconcile(w.Context(), since); err != nil {
						w.Error(err)
					}
				})
			}
			for i, payer := range []*payonce.Knot{knot, knot, knot, w.checked(), w.checked(), w.checked()} {
				time.Sleep(37 * time.Second)
				if _, err := payer.Transfer(w.within(30*time.Second), toOwnRecipient(fmt.Sprint(i))); err != nil {
					w.Error(err)
				}
			}
			reconciling.Wait()
			if refused, calls := w.box.Solana.Refusals(), w.box.Solana.Calls(); refused*100 > calls*15 {
				w.Errorf("%d of %d calls were refused", refused, calls)
			}
			w.wantPaid(6)
		}, slowNode)
	}
}

// The batch alone needs more than the node allows, for longer than MaxElapsed.
func TestABatchDoesNotStarveReconcile(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.limitLikeAPublicNode()
		knot := w.checked()
		var paying sync.WaitGroup
		paying.Go(func() {
			if _, err := knot.TransferAll(w.Context(), payroll(600), nil); err != nil {
				w.Error(err)
			}
		})
		time.Sleep(30 * time.Second)
		result, err := knot.Reconcile(w.Context(), since)
		paying.Wait()
		w.must(err)
		w.wantDifferences(result)
		w.wantPaid(600)
	}, slowNode, sandbox.NoLimits())
}

func TestACallThatHangsDoesNotStopALimitedNodesQueue(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		w.box.Solana.ScriptMethod(listMethod, sandbox.NodeRateLimited, sandbox.NodeHang)
		var hanging sync.WaitGroup
		hanging.Go(func() { _, _ = knot.Transfer(w.Context(), payout("1")) }) // The ledger is counted below.
		time.Sleep(2 * time.Second)
		_, err := knot.Transfer(w.within(20*time.Second), toOwnRecipient("2"))
		hanging.Wait()
		w.must(err)
		w.wantPaid(2)
	})
}

// makeBusy gives alice more history than a search will list.
func (w *world) makeBusy() {
	w.box.Solana.Flood(alice, "USDC", dec("1"), 8000)
	time.Sleep(time.Minute)
}

func TestARepeatToABusyRecipientDoesNotAskAboutOthersPayments(t *testing.T) {
	for _, restarted := range []bool{false, true} {
		inWorld(t, func(w *world) {
			knot := w.checked()
			w.pay(knot, payout("first"))
			_, err := knot.TransferAll(w.Context(), payroll(600), nil)
			w.must(err)
			for i := range 3 { // By then the client has dropped the transactions themselves.
				time.Sleep(2 * time.Hour)
				w.pay(knot, toOwnRecipient(fmt.Sprint("later", i)))
			}
			w.makeBusy()
			if restarted {
				knot = w.checked()
				w.pay(knot, payout("after the restart"))
			} else {
				w.pay(w.checked(), payout("another worker's"))
			}
			w.journal.set(nil, nil)
			w.pay(knot, payout("repeat"))
			if w.journal.loads >= 100 {
				w.Errorf("the repeat made %d loads", w.journal.loads)
			}
			w.wantPaid(606)
		}, sandbox.NoLimits())
	}
}

// The client learns from the journal whom these signatures paid, and then the journal is lost.
func TestWhatAClientRemembersHidesNoForgottenPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		own := w.pay(w.checked(), payout("own"))
		ten := dec("10")
		forBoth := w.box.Solana.PayMany("USDC", map[string]decimal.Decimal{alice: ten, bob: ten})
		w.makeBusy()
		_, err := w.checked().Import(w.Context(), payonce.TransferRequest{Record: record("bob"), To: bob, Amount: ten, Mint: "USDC"}, paidWith(forBoth))
		w.must(err)

		knot := w.checked()
		other := payout("other")
		other.Amount = dec("7")
		w.pay(knot, other)
		w.loseJournal()
		w.box.Knot.Restart()

		_, err = knot.Transfer(w.Context(), payout("own"))
		w.wantHeld(err, "own", own.Signature)
		_, err = knot.Transfer(w.Context(), payonce.TransferRequest{Record: record("alice"), To: alice, Amount: ten, Mint: "USDC"})
		w.wantHeld(err, "alice", forBoth)
		w.wantPaid(4)
	})
}
