package acceptance

import (
	"context"
	"encoding/json"
	"errors"
	"regexp"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A liquidityCall makes one of the three calls for a record. A deposit has no use for the position.
type liquidityCall func(ctx context.Context, knot *payonce.Knot, id, position string) error

func addLiquidity(ctx context.Context, knot *payonce.Knot, id, _ string) error {
	req := deposit
	req.Record = record(id)
	_, err := knot.AddLiquidity(ctx, req)
	return err
}

func removeHalf(ctx context.Context, knot *payonce.Knot, id, position string) error {
	_, err := knot.RemoveLiquidity(ctx, payonce.RemoveLiquidityRequest{Record: record(id), PositionID: position, Percentage: 50})
	return err
}

func claimRewards(ctx context.Context, knot *payonce.Knot, id, position string) error {
	_, err := knot.ClaimRewards(ctx, payonce.ClaimRewardsRequest{Record: record(id), PositionID: position})
	return err
}

var (
	liquidityCalls = map[string]liquidityCall{"add": addLiquidity, "remove": removeHalf, "claim": claimRewards}
	proceedsCalls  = map[string]liquidityCall{"remove": removeHalf, "claim": claimRewards}
	noProceeds     = sandbox.FailOnChain.At(sandbox.StepX, sandbox.StepY)
	asUnpaid       = payonce.Resolution{Outcome: payonce.NotExecuted, By: "ann", Why: "Knot has put it back"}
)

// openPosition makes a deposit, which is one send and one payment, and returns its position's id.
func (w *world) openPosition(id string) string {
	w.Helper()
	w.must(addLiquidity(w.Context(), w.checked(), id, ""))
	return w.entry(id).Reference
}

// withPosition runs a test for each call, in a world that has one position.
func withPosition(t *testing.T, calls map[string]liquidityCall, test func(w *world, call liquidityCall, position string)) {
	for name, call := range calls {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) { test(w, call, w.openPosition("first")) }, sandbox.NoLimits())
		})
	}
}

// leavePending makes a call for record 1, and gives up as soon as Knot has answered.
func (w *world) leavePending(call liquidityCall, position string, fault sandbox.Fault) {
	w.Helper()
	ctx, leave := context.WithCancel(w.Context())
	defer leave()
	w.box.Knot.Script(fault)
	err := call(ctx, w.checked(w.atSend(func() { time.AfterFunc(time.Second, leave) })), "1", position)
	wantError(w, err, payonce.Pending, retryable)
}

func TestALiquidityCallIsPendingUntilTheChainShowsIt(t *testing.T) {
	withPosition(t, liquidityCalls, func(w *world, call liquidityCall, position string) {
		w.leavePending(call, position, sandbox.None)
		if format := w.storedFormat("1"); format != "3" {
			w.Errorf("a released worker would read the Pending entry, which is in format %s", format)
		}
		w.box.Knot.Restart()
		time.Sleep(3 * day)
		entry, err := w.checked().Check(w.Context(), record("1"))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		if format := w.storedFormat("1"); format != "1" {
			w.Errorf("the Succeeded entry is in format %s", format)
		}
		w.must(call(w.Context(), w.checked(), "1", position))
		w.wantSends(2)
		w.wantPaid(2)
	})
}

func TestALiquidityCallThatLandsLateOrLosesItsReplySucceeds(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.LoseReply, sandbox.None.LandingLate(), sandbox.None.DroppedThenLanding().At(sandbox.StepY)} {
		t.Run(fault.String(), func(t *testing.T) {
			withPosition(t, liquidityCalls, func(w *world, call liquidityCall, position string) {
				w.box.Knot.Script(fault)
				w.must(call(w.Context(), w.checked(), "1", position))
				w.wantSends(2)
				w.wantPaid(2)
			})
		})
	}
}

func TestADepositThatOpensNoPositionIsUnknown(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.FailOnChain, sandbox.None.NeverLanding(), sandbox.None.Dropped()} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				since := startPeriod()
				w.box.Knot.Script(fault.At(sandbox.StepPool))
				for range 2 {
					added, err := w.checked().AddLiquidity(w.Context(), deposit)
					wantError(w, err, payonce.Unknown, notRetryable)
					wantInError(w, err, `retry-withdrawal {"positionId":"`+added.PositionID+`"}`, "do not GET the position first")
					w.box.Knot.Restart()
					w.wantPaid(1)
				}
				if entry := w.entry("deposit"); !entry.NeedsPerson || w.storedFormat("deposit") != "3" {
					w.Errorf("%+v", entry)
				}
				w.wantDifferences(w.reconcile(since), "40 "+w.box.Knot.LiquidityWallet, "40 "+w.box.Knot.LiquidityWallet)
				w.wantSends(1)

				entry, err := w.checked().Resolve(w.Context(), deposit.Record, asUnpaid)
				w.wantEntry(entry, err, payonce.NotExecuted, nil)
				w.openPosition("deposit")
				w.wantPaid(2)
			})
		})
	}
}

func TestLamportsAloneAreNoPosition(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.Send(bob, alice, "", dec("1"))
		w.box.Knot.Script(sandbox.FailOnChain.At(sandbox.StepPool))
		knot := w.checked(w.editReplies(`"positionPubkey":`, `"positionPubkey":"`+alice+`","x":`))
		wantError(w, addLiquidity(w.Context(), knot, "1", ""), payonce.Unknown, notRetryable)
		w.wantPaid(1)
	})
}

func TestProceedsThatDoNotAllArriveAreUnknown(t *testing.T) {
	for _, tt := range []struct {
		fault sandbox.Fault
		paid  int // 2 if a part has arrived
	}{
		{sandbox.FailOnChain, 1},
		{noProceeds, 1},
		{sandbox.FailOnChain.At(sandbox.StepX), 2},
		{sandbox.None.Dropped().At(sandbox.StepY), 2},
	} {
		t.Run(tt.fault.String(), func(t *testing.T) {
			withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
				w.box.Knot.Script(tt.fault)
				for range 2 {
					err := call(w.Context(), w.checked(), "1", position)
					wantError(w, err, payonce.Unknown, notRetryable)
					wantInError(w, err, "does not show all of the proceeds", "ask Knot's support")
					w.box.Knot.Restart()
				}
				w.wantSends(2)

				entry, err := w.checked().Resolve(w.Context(), record("1"), asUnpaid)
				if tt.paid == 1 {
					w.wantEntry(entry, err, payonce.NotExecuted, nil)
				} else {
					w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
					entry, err = w.checked().Resolve(w.Context(), record("1"), paidWith(position))
					w.wantEntry(entry, err, payonce.Succeeded, nil)
				}
				w.wantPaid(tt.paid)
			})
		})
	}
}

// wantOnlyOneSucceeded checks that of two equal calls, the one that Succeeded is the one that the ledger has.
func (w *world) wantOnlyOneSucceeded(ids ...string) {
	w.Helper()
	paid := w.wantPaid(3)[2]
	for _, id := range ids {
		want := payonce.Unknown
		if paid.Key == record(id).SequenceID() {
			want = payonce.Succeeded
		}
		entry, err := w.checked().Check(w.Context(), record(id))
		w.wantEntry(entry, err, want, nil)
	}
	w.wantSends(4)
}

func TestEqualCallsAtOnceDoNotTakeEachOthersProceeds(t *testing.T) {
	for _, script := range [][]sandbox.Fault{{noProceeds, sandbox.None}, {sandbox.None, noProceeds}} {
		withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
			positions := map[string]string{"a": position, "b": w.openPosition("second")}
			w.box.Knot.Script(script...)
			var wg sync.WaitGroup
			for id, position := range positions {
				wg.Go(func() { _ = call(w.Context(), w.checked(anHour), id, position) })
			}
			wg.Wait()
			w.wantOnlyOneSucceeded("a", "b")
		})
	}
}

func TestALaggingNodeDoesNotGiveACallTheProceedsOfTheOneBefore(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		second := w.openPosition("second")
		w.must(call(w.Context(), w.checked(), "a", position))
		w.box.Solana.Lag(100)
		w.box.Knot.Script(noProceeds)
		_ = call(w.Context(), w.checked(anHour), "b", second)
		w.wantOnlyOneSucceeded("a", "b")
	})
}

func TestAnAbandonedCallIsCheckedBeforeAnEqualOneIsSent(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		second := w.openPosition("second")
		w.leavePending(call, position, noProceeds)
		wantError(w, call(w.within(time.Second), w.checked(), "b", second), payonce.NotExecuted, retryable, payonce.ErrBlocked)
		if err := call(w.Context(), w.checked(), "b", second); errors.Is(err, payonce.ErrBlocked) {
			w.must(call(w.Context(), w.checked(), "b", second)) // Its check has freed the lane.
		}
		w.wantOnlyOneSucceeded("1", "b")
	})
}

func TestLateProceedsOfACallInDoubtAreNotTheNextOnes(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		second := w.openPosition("second")
		w.box.Knot.Script(sandbox.FailAfterPaying.LandingLate().At(sandbox.StepY), sandbox.FailOnChain.At(sandbox.StepY))
		wantError(w, call(w.Context(), w.checked(), "a", position), payonce.Unknown, notRetryable)
		wantError(w, call(w.Context(), w.checked(), "b", second), payonce.Unknown, notRetryable)
		w.wantPaid(4)
	})
}

// A claim reports 1.98 of X and 2.87 of Y. Here X does not arrive as USDT.
func TestWhatCountsAsProceeds(t *testing.T) {
	for name, tt := range map[string]struct {
		fromKnot     bool
		mint, amount string
		confirms     bool
	}{
		"unwrapped SOL":      {true, "", "1.98", true},
		"a new token":        {true, sandbox.Address("new token"), "1.98", true},
		"one unit less":      {true, "USDT", "1.979999", false},
		"more of Y":          {true, "USDC", "1.98", false},
		"a stranger's token": {false, "USDT", "1.98", false},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				position := w.openPosition("first")
				payer := map[bool]string{true: w.box.Knot.LiquidityWallet, false: bob}[tt.fromKnot]
				w.box.Knot.Script(sandbox.FailOnChain.At(sandbox.StepX))
				knot := w.checked(w.atSend(func() { w.box.Solana.Deposit(payer, tt.mint, dec(tt.amount)) }))
				if err := claimRewards(w.Context(), knot, "1", position); (err == nil) != tt.confirms {
					w.Errorf("got %v", err)
				}
				w.wantPaid(2)
			})
		})
	}
}

func TestTheWalletsOwnTradeIsNoProceeds(t *testing.T) {
	inWorld(t, func(w *world) {
		position := w.openPosition("first")
		knot := w.checked(w.editReplies(`"netFeeX":1.98,"netFeeY":2.87`, `"netFeeX":19.8,"netFeeY":0`))
		w.box.Knot.Script(noProceeds)
		time.AfterFunc(time.Minute, func() {
			_, _ = w.checked().Trade(w.Context(), payonce.TradeRequest{Record: record("trade"), From: "USDC", To: "USDT", Amount: dec("20")})
		})
		err := claimRewards(w.Context(), knot, "1", position)
		wantError(w, err, payonce.Unknown, notRetryable)
		wantInError(w, err, "reported, "+w.wantPaid(2)[1].Amount.String()+", and")
	})
}

// A resolution would free the lane, and the next call could take what lands late.
func TestAWithdrawalIsNotResolvedWhileItsProceedsMayLand(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		w.leavePending(call, position, noProceeds)
		entry, err := w.checked(w.editReplies(`"unixTimestamp"`, `"x"`)).Resolve(w.Context(), record("1"), paidWith(position))
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrBlocked)
		w.wantPaid(1)
	})
}

func TestProceedsThatOneNodeLacksAreFoundByALaterCheck(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		w.box.Solana.SetMethodFault(listMethod, sandbox.NodeOmitAll)
		wantError(w, call(w.Context(), w.checked(), "1", position), payonce.Unknown, notRetryable)
		w.box.Solana.Restore()
		entry, err := w.checked().Check(w.Context(), record("1"))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		w.wantPaid(2)
	})
}

func TestAWithdrawalIsNotSentThroughANodeThatCannotConfirmIt(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		w.box.Solana.SetMethodFault("getTokenAccountsByOwner", sandbox.NodeError(-32601))
		wantError(w, call(w.Context(), w.checked(), "1", position), payonce.NotExecuted, notRetryable)
		w.wantPaid(1)
	})
}

func TestAClaimOfNothingSucceeds(t *testing.T) {
	inWorld(t, func(w *world) {
		position := w.openPosition("first")
		w.must(claimRewards(w.Context(), w.checked(), "1", position))
		rewards, err := w.checked().ClaimRewards(w.Context(), payonce.ClaimRewardsRequest{Record: record("2"), PositionID: position})
		if w.must(err); rewards.Status != "no_rewards" {
			w.Errorf("%+v", rewards)
		}
		w.wantPaid(2)
	})
}

func TestAReplyThatLacksItsReportConfirmsNothing(t *testing.T) {
	for name, field := range map[string]string{"add": `"positionPubkey"`, "remove": `"amountYReturned"`, "claim": `"netFeeX"`} {
		inWorld(t, func(w *world) {
			position := w.openPosition("first")
			err := liquidityCalls[name](w.Context(), w.checked(w.editReplies(field, `"x"`)), "1", position)
			wantError(w, err, payonce.Unknown, notRetryable)
			w.wantPaid(2)
		})
	}
}

func TestProceedsThatKnotReplaysAfterALostJournalAreLeftToAPerson(t *testing.T) {
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		w.must(call(w.Context(), w.checked(), "1", position))
		w.loseJournal()
		err := call(w.Context(), w.checked(), "1", position)
		wantError(w, err, payonce.Unknown, notRetryable)
		wantInError(w, err, "another journal")
		w.wantPaid(2)
	})
}

func TestLiquidityEntriesOfTheReleasedVersion(t *testing.T) {
	// It believed Knot's reply, as TrustAPI still does.
	withPosition(t, liquidityCalls, func(w *world, call liquidityCall, position string) {
		w.box.Knot.Script(sandbox.FailOnChain)
		w.must(call(w.Context(), w.trusting(), "1", position))
		w.editEntry(func(fields map[string]json.RawMessage) {
			fields["mode"] = []byte(`"SolanaRPC"`)
			fields["wallet"] = []byte(`"` + w.box.Knot.Wallet + `"`)
		})
		before := w.storedData()
		w.must(call(w.Context(), w.checked(), "1", position))
		entry, err := w.checked().Check(w.Context(), record("1"))
		if w.wantEntry(entry, err, payonce.Succeeded, nil); string(w.storedData()) != string(before) || w.storedFormat("1") != "1" {
			w.Errorf("%s has become %s", before, w.storedData())
		}
		w.wantPaid(1)
	})
	// It noted no slot, so an earlier call's proceeds could be taken for those of one that it left in doubt.
	withPosition(t, proceedsCalls, func(w *world, call liquidityCall, position string) {
		w.must(call(w.Context(), w.checked(), "a", w.openPosition("second")))
		w.leavePending(call, position, noProceeds)
		w.editEntry(func(fields map[string]json.RawMessage) {
			fields["watch"] = regexp.MustCompile(`"slot":\d+,`).ReplaceAll(fields["watch"], nil)
		})
		w.wantOnlyOneSucceeded("a", "1")
	})
}

func TestReconcileGivesAPendingDepositItsOutflows(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.leavePending(addLiquidity, "", sandbox.None)
		w.wantDifferences(w.reconcile(since))
		w.wantPaid(1)
	})
}

func TestATradesOutputIsReadFromItsTransaction(t *testing.T) {
	for to, want := range map[string]string{"SOL": "0.066 SOL", "USDT": "9.9 USDT", "BONK": "495000 BONK"} {
		inWorld(t, func(w *world) {
			w.box.Knot.SetBalance("BONK", dec("0")) // The trade pays the rent of its account.
			req := swap
			req.To = to
			w.box.Knot.Script(sandbox.QuoteOnly.Slipping(5000))
			for range 2 { // the second time from the journal
				trade, err := w.checked().Trade(w.Context(), req)
				if w.must(err); trade.OutputAmount != want || trade.InputAmount != "20 USDC" || w.wantPaid(1)[0].Amount.String()+" "+to != want {
					w.Errorf("%+v, and the ledger has %+v", trade, w.box.Payments())
				}
			}
		})
	}
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.Crash.Slipping(5000))
		_, _ = w.checked().Trade(w.Context(), swap)
		_, err := w.checked().Resolve(w.Context(), swap.Record, paidWith(w.wantPaid(1)[0].Reference))
		w.must(err)
		trade, err := w.checked().Trade(w.Context(), swap)
		if w.must(err); trade.OutputAmount != "0.066 SOL" {
			w.Errorf("after a resolution: %+v", trade)
		}
	})
}
