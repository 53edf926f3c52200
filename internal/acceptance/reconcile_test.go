package acceptance

import (
	"context"
	"fmt"
	"iter"
	"net/http"
	"regexp"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// startPeriod returns a time that is well apart from all that has happened, and all that will.
func startPeriod() time.Time {
	time.Sleep(time.Minute)
	defer time.Sleep(time.Minute)
	return time.Now()
}

func (w *world) pay(knot *payonce.Knot, req payonce.TransferRequest) *payonce.Receipt {
	w.Helper()
	receipt, err := knot.Transfer(w.Context(), req)
	w.must(err)
	return receipt
}

// reconcileNow runs Reconcile, and checks that each asset's totals add up.
func (w *world) reconcileNow(since time.Time, changes ...func(*payonce.KnotConfig)) *payonce.Reconciliation {
	w.Helper()
	result, err := w.checked(changes...).Reconcile(w.Context(), since)
	w.must(err)
	for _, a := range result.Assets {
		negative := slices.ContainsFunc([]decimal.Decimal{a.Opening, a.In, a.Paid, a.Fees, a.Other}, decimal.Decimal.IsNegative)
		if negative || !a.Opening.Add(a.In).Sub(a.Paid).Sub(a.Fees).Sub(a.Other).Equal(a.Closing) {
			w.Fatalf("the totals do not add up: %v", a)
		}
	}
	return result
}

// reconcile is reconcileNow once all is final.
func (w *world) reconcile(since time.Time, changes ...func(*payonce.KnotConfig)) *payonce.Reconciliation {
	w.Helper()
	time.Sleep(time.Minute)
	return w.reconcileNow(since, changes...)
}

func (w *world) totals(result *payonce.Reconciliation, mint string) payonce.AssetTotals {
	w.Helper()
	i := slices.IndexFunc(result.Assets, func(a payonce.AssetTotals) bool { return a.Mint == mint })
	if i < 0 {
		w.Fatalf("there are no totals of %s", mint)
	}
	return result.Assets[i]
}

// wantTotals checks In, Paid, Fees and Other.
func (w *world) wantTotals(result *payonce.Reconciliation, mint string, want ...string) {
	w.Helper()
	a := w.totals(result, mint)
	wantStrings(w, "totals of "+mint, []string{a.In.String(), a.Paid.String(), a.Fees.String(), a.Other.String()}, want...)
}

// wantDifferences checks the unclaimed payments, as "amount to", and then the ids of the missing records.
func (w *world) wantDifferences(result *payonce.Reconciliation, want ...string) {
	w.Helper()
	var got []string
	for _, m := range result.Unclaimed {
		got = append(got, m.Amount.String()+" "+m.To)
	}
	for _, e := range result.Missing {
		got = append(got, e.Record.ID)
	}
	wantStrings(w, "differences", got, want...)
}

func TestReconcileExplainsEveryBaseUnit(t *testing.T) {
	for name, edit := range map[string][2]string{"whole replies": {"", ""}, "no times": {`"blockTime":`, `"x":`}} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				knot := w.checked()
				w.pay(knot, payout("before"))
				since := startPeriod()
				balance := func(mint string) decimal.Decimal { return w.box.Solana.Balance(w.box.Knot.Wallet, mint) }
				usdc, sol := balance("USDC"), balance("")

				w.box.Knot.Script(sandbox.FailAfterPaying, sandbox.FailOnChain)
				w.pay(knot, payout("1"))
				w.pay(knot, payout("2"))
				w.pay(knot, payonce.TransferRequest{Record: record("3"), To: bob, Amount: dec("0.5"), Mint: "SOL"})
				opening := w.pay(knot, toOwnRecipient("4"))
				w.box.Solana.Deposit(bob, "USDC", dec("7"))
				w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 1200)
				time.Sleep(time.Minute)

				w.journal.set(nil, func(payonce.Row) error { return errDisk })
				result := w.reconcile(since, w.editReplies(edit[0], edit[1]))
				w.wantDifferences(result)
				w.wantTotals(result, sandbox.USDC, "7", "75", "1.05", "0")
				w.wantTotals(result, "SOL", "0.0012", "0.5", opening.NetworkCost.Add(dec("0.006015")).String(), "0.000005")
				first, token := result.Assets[0], w.totals(result, sandbox.USDC)
				wantStrings(w, "balances", []string{first.Opening.String(), first.Closing.String(), token.Opening.String(), token.Closing.String()},
					sol.String(), balance("").String(), usdc.String(), balance("USDC").String())
				if w.wantPaid(5); w.journal.saves != 0 {
					w.Errorf("it made %d saves", w.journal.saves)
				}

				all := w.reconcile(time.Time{})
				w.wantTotals(all, sandbox.USDC, "1000000007", "100", "1.4", "0")
				w.wantTotals(w.reconcileNow(time.Now()), sandbox.USDC, "0", "0", "0", "0")
			})
		})
	}
}

func TestReconcileNamesWhatNoRecordHas(t *testing.T) {
	for _, mint := range []string{"USDC", "SOL", "PYUSD", "So11111111111111111111111111111111111111112"} {
		for _, amount := range []string{"0.05", "0.51"} { // The first is less than a token's fee.
			inWorld(t, func(w *world) {
				since := startPeriod()
				forgotten := w.paidAndForgotten(payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec(amount), Mint: mint})
				w.box.Solana.Pay(bob, "", dec("2"))
				result := w.reconcile(since)
				w.wantDifferences(result, amount+" "+alice, "2 "+bob)
				m := result.Unclaimed[0]
				if paid := w.wantPaid(2)[0]; m.Signature != forgotten || m.Time.Sub(paid.Time).Abs() > time.Second || !w.totals(result, m.Mint).Paid.IsZero() {
					w.Errorf("%+v, and the ledger has %+v", m, paid)
				}

				req := payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec(amount), Mint: mint}
				_, err := w.checked().Import(w.Context(), req, paidWith(forgotten))
				w.must(err)
				result = w.reconcile(since)
				if w.wantDifferences(result, "2 "+bob); !w.totals(result, m.Mint).Paid.Equal(req.Amount) {
					w.Errorf("%v", w.totals(result, m.Mint))
				}
			})
		}
	}
}

func TestReconcileFetchesTheFeesThatAnOldEntryLacks(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		receipt := w.pay(w.checked(), payout("1"))
		row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
		w.must(err)
		row.Version++
		row.Data = regexp.MustCompile(`"(fee|network_cost)":`).ReplaceAll(row.Data, []byte(`"unknown":`))
		w.must(w.journal.Save(w.Context(), row))
		if e := w.entry("1"); !e.Fee.IsZero() || !e.NetworkCost.IsZero() {
			w.Fatalf("the entry still has its fees: %s", row.Data)
		}
		result := w.reconcile(since)
		w.wantTotals(result, sandbox.USDC, "0", "25", "0.35", "0")
		w.wantTotals(result, "SOL", "0", "0", receipt.NetworkCost.String(), "0")
	})
}

func TestReconcileCountsWhatAShortPaymentLostAsOther(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		withheld := toOwnRecipient("withheld")
		withheld.Mint = "PYUSD"
		_, err := w.checked(w.raisingFee(300)).Transfer(w.Context(), withheld)
		wantIs(w, err, payonce.ErrShortPaid)
		_, err = w.checked(w.atSend(func() { w.box.Solana.Reassign(alice, "USDC", bob) })).Transfer(w.Context(), payout("diverted"))
		wantIs(w, err, payonce.ErrShortPaid)

		result := w.reconcile(since)
		w.wantDifferences(result)
		w.wantTotals(result, sandbox.PYUSD, "0", "24.25", "0.35", "0.75")
		w.wantTotals(result, sandbox.USDC, "0", "0", "0.35", "25")
		w.loseJournal()
		w.wantDifferences(w.reconcile(since), "24.25 "+withheld.To, "25 "+bob)
	})
}

func TestReconcileFollowsTokenAccountsThatComeAndGo(t *testing.T) {
	inWorld(t, func(w *world) {
		wallet, fresh := w.box.Knot.Wallet, sandbox.Address("a new token")
		w.box.Knot.SetBalance("USDT", dec("40"))
		w.box.Knot.SetBalance("USDC", dec("9"))
		for i := range 120 { // More than one call can read.
			w.box.Solana.MakeTokenAccount(sandbox.Address(fmt.Sprint("spare", i)), wallet, "PYUSD")
		}
		since := startPeriod()
		w.box.Solana.Send(bob, wallet, "USDT", dec("2")) // Only the token account's list has it.
		w.box.Solana.Pay(alice, "USDT", dec("42"))
		w.box.Knot.SetBalance("USDT", dec("0"))
		w.box.Knot.SetBalance(fresh, dec("5"))
		w.box.Solana.Reassign(wallet, "USDC", bob)

		result := w.reconcile(since)
		w.wantTotals(result, sandbox.USDT, "2", "0", "0", "42")
		w.wantTotals(result, fresh, "5", "0", "0", "0")
		w.wantTotals(result, sandbox.USDC, "0", "0", "0", "9")
		slices.SortFunc(result.Unclaimed, func(a, b payonce.Movement) int { return a.Amount.Cmp(b.Amount) })
		w.wantDifferences(result, "9 "+bob, "42 "+alice)
	})
}

// A closed account is found, and so read, after the others. What reached it meanwhile is not of the period.
func TestAllTotalsEndInTheSameSlot(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.box.Knot.SetBalance("USDT", dec("0"))
		reopen := sync.OnceFunc(func() {
			w.box.Solana.Deposit(bob, "USDT", dec("3"))
			time.Sleep(time.Minute)
		})
		result := w.reconcile(since, func(cfg *payonce.KnotConfig) {
			cfg.Retry.AttemptTimeout = 2 * time.Minute
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if w.box.Solana.CallsByMethod()["getMultipleAccounts"] > 0 {
					reopen()
				}
				return w.box.RoundTrip(req)
			})
		})
		w.wantTotals(result, sandbox.USDT, "0", "0", "0", "1000000000")
	})
}

func TestReconcileKnowsTheJournalsTradesAndLiquidity(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		knot := w.checked()
		_, err := knot.Trade(w.Context(), swap)
		w.must(err)
		added, err := knot.AddLiquidity(w.Context(), deposit)
		w.must(err)
		_, err = knot.RemoveLiquidity(w.Context(), payonce.RemoveLiquidityRequest{Record: record("out"), PositionID: added.PositionID, Percentage: 100})
		w.must(err)
		time.Sleep(time.Second)
		w.box.Solana.Pay(alice, "USDT", dec("40")) // The deposit explains its amount once.

		result := w.reconcile(since)
		w.wantDifferences(result, "40 "+alice)
		w.wantTotals(result, sandbox.USDC, "39.005", "0", "0", "60")
		w.loseJournal()
		if result = w.reconcile(since); len(result.Unclaimed) != 4 {
			w.Errorf("with no journal: %v", result.Unclaimed)
		}
	})
}

func TestReconcileChecksEntriesOfTrustAPI(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.FailOnChain)
		w.pay(w.trusting(), payout("before the period"))
		since := startPeriod()
		w.box.Knot.Script(sandbox.None, sandbox.FailOnChain, sandbox.None.NeverLanding())
		for _, id := range []string{"paid", "failed", "dropped"} {
			w.pay(w.trusting(), toOwnRecipient(id))
		}
		time.Sleep(time.Minute)
		w.pay(w.trusting(), toOwnRecipient("not final yet"))

		result := w.reconcileNow(since)
		w.wantDifferences(result, "dropped", "failed")
		w.wantTotals(result, sandbox.USDC, "0", "25", "0.35", "0")
		w.wantPaid(2)
	})
}

func TestReconcileLeavesOtherWalletsEntriesAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		other := &world{w.T, sandbox.New(sandbox.Wallet("other"), sandbox.BlockTime(400*time.Millisecond)), w.journal}
		other.pay(other.checked(), payout("1"))
		other.pay(other.trusting(), payout("2"))
		w.created(w.finrock(), "3")
		result := w.reconcile(since)
		w.wantDifferences(result)
		w.wantTotals(result, sandbox.USDC, "0", "0", "0", "0")
	})
}

func TestReconcileFindsAResolutionThatWasWrong(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		wrong := w.box.Solana.Pay(bob, "USDC", dec("3"))
		for id, signature := range map[string]string{"1": wrong, "2": sandbox.New().Solana.Pay(bob, "USDC", dec("1"))} {
			w.box.Knot.Script(sandbox.LoseRequest)
			_, _ = w.trusting(oneAttempt).Transfer(w.Context(), payout(id))
			_, err := w.trusting().Resolve(w.Context(), record(id), paidWith(signature))
			w.must(err)
		}
		w.wantDifferences(w.reconcile(since), "3 "+bob, "1", "2")
	})
}

func TestARecordInDoubtRaisesNoFalseAlarm(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
		w.leaveInDoubt(toOwnRecipient("unpaid"), sandbox.FailBeforePaying)
		_, err := w.checked().Transfer(w.within(3*time.Second), toOwnRecipient("pending"))
		wantIs(w, err, payonce.ErrPending)
		w.box.Solana.Pay(alice, "USDC", dec("25")) // A record explains one payment.
		time.Sleep(3 * time.Hour)
		w.box.Solana.Pay(sandbox.Address("unpaid"), "USDC", dec("25"))

		result := w.reconcile(since)
		w.wantDifferences(result, "25 "+alice, "25 "+sandbox.Address("unpaid"))
		w.wantTotals(result, sandbox.USDC, "0", "50", "0.7", "50")
		w.wantPaid(4)
	})
}

func TestReconcileRunsBesidePayouts(t *testing.T) {
	inWorld(t, func(w *world) {
		for i := range 120 { // Their balances are read in several slots.
			w.box.Solana.MakeTokenAccount(sandbox.Address(fmt.Sprint("spare", i)), w.box.Knot.Wallet, "PYUSD")
		}
		since := startPeriod()
		var payouts sync.WaitGroup
		knot := w.checked()
		for i := range 40 {
			payouts.Go(func() {
				time.Sleep(time.Duration(i) * 3 * time.Second)
				req := toOwnRecipient(fmt.Sprint(i))
				req.Mint = []string{"USDC", "USDT", "JUP", "WIF"}[i%4]
				for range 5 { // The ledger is counted below.
					if _, err := knot.Transfer(w.Context(), req); err == nil {
						break
					}
				}
			})
		}
		for range 5 {
			w.wantDifferences(w.reconcileNow(since))
		}
		payouts.Wait()
		w.wantPaid(40)
		w.wantTotals(w.reconcile(since), sandbox.USDC, "0", "250", "3.5", "0")
	}, slowNode, sandbox.NoLimits(), sandbox.FaultRate(0.3, 1))
}

func TestReconcileBelievesNoListThatDoesNotAddUp(t *testing.T) {
	for name, tt := range map[string]struct {
		fault func(w *world, payment string)
		want  string
	}{
		"a hidden payment": {func(w *world, payment string) { w.box.Solana.Hide(payment) }, "unexplained a change of -0.000005 SOL"},
		"a hidden deposit": {func(w *world, _ string) {
			w.box.Solana.Hide(w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDT", dec("3")))
		}, "unexplained a change of 3 USDT"},
		"empty lists":     {func(w *world, _ string) { w.box.Solana.SetMethodFault(listMethod, sandbox.NodeOmitAll) }, "unexplained"},
		"pruned history":  {func(w *world, _ string) { w.box.Solana.Prune() }, "does not show what that account held before"},
		"no transactions": {func(w *world, _ string) { w.box.Solana.SetMethodFault("getTransaction", sandbox.NodeNull) }, "does not show it"},
		"a node far behind": {func(w *world, _ string) {
			time.Sleep(2 * time.Hour)
			w.box.Solana.Lag(20_000)
		}, "the node is behind"},
		"a few bad replies": {func(w *world, _ string) {
			w.box.Solana.ScriptMethod(listMethod, slices.Repeat([]sandbox.NodeFault{sandbox.NodeOmitPayments, sandbox.NodeReordered, sandbox.NodeOmitAll}, 8)...)
			w.box.Solana.ScriptMethod("getTransaction", sandbox.NodeNull, sandbox.NodeError(-32011))
		}, ""},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Solana.OpenTokenAccount(alice, "USDC")
				since := startPeriod()
				tt.fault(w, w.box.Solana.Pay(alice, "USDC", dec("25")))
				time.Sleep(time.Minute)
				if tt.want == "" {
					w.wantDifferences(w.reconcile(since), "25 "+alice)
					return
				}
				result, err := w.checked().Reconcile(w.Context(), since)
				if wantInError(w, err, tt.want); result != nil {
					w.Errorf("beside the error: %v", result)
				}
			})
		})
	}
}

func TestTheOpeningBalanceSurvivesChangesThatCancelOut(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDC", dec("5"))
		w.box.Solana.Pay(alice, "USDC", dec("5"))
		result := w.reconcile(startPeriod())
		w.wantDifferences(result)
		wantStrings(w, "opening", []string{w.totals(result, sandbox.USDC).Opening.String()}, "1000000000")
	})
}

func TestALongReconciliationReadsEachTransactionOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", dec("0.000001"), 3000)
		time.Sleep(time.Minute)
		start := time.Now()
		result := w.reconcileNow(since, func(cfg *payonce.KnotConfig) { cfg.Retry.MaxElapsed = 5 * time.Second })
		w.wantTotals(result, sandbox.USDC, "0.003", "0", "0", "0")
		took, calls := time.Since(start), w.box.Solana.Calls()
		if w.Logf("%v and %d node calls", took, calls); calls > 3000+3*len(result.Assets) {
			w.Errorf("it made these calls: %v", w.box.Solana.CallsByMethod())
		}
	}, slowNode)
}

func TestWhatReconcileRefuses(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.trusting().Reconcile(w.Context(), time.Time{})
		wantIs(w, err, payonce.ErrInvalid)
		_, err = w.checked().Reconcile(w.Context(), time.Now().Add(time.Hour))
		wantIs(w, err, payonce.ErrInvalid)
		_, err = w.checked().Reconcile(w.within(time.Second), time.Time{})
		wantIs(w, err, context.DeadlineExceeded)
	}, slowNode)
}

func TestReconcileWaitsForAnAllowanceThatAnotherProcessHasUsedUp(t *testing.T) {
	inWorld(t, func(w *world) {
		since := startPeriod()
		w.setDailyLimit(1000)
		time.Sleep(time.Minute)
		knot := w.checked()
		var payers sync.WaitGroup
		for _, req := range payroll(29) {
			payers.Go(func() { _, _ = knot.Transfer(w.Context(), req) })
		}
		payers.Wait()
		result := w.reconcileNow(since)
		if count429s(w.box.Knot.Requests()) == 0 {
			w.Fatal("the allowance was not used up")
		}
		w.wantDifferences(result)
		wantStrings(w, "wallet", []string{result.Wallet}, w.box.Knot.Wallet)
		w.wantPaid(29)
	})
}

// countingLists counts the rows that it lists.
type countingLists struct {
	payonce.Journal
	rows int
}

func (j *countingLists) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for row, err := range j.Journal.List(ctx, filter) {
			if j.rows++; !yield(row, err) {
				return
			}
		}
	}
}

func TestAShortPeriodListsOnlyItsOwnRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.checked().TransferAll(w.Context(), payroll(10), nil)
		w.must(err)
		time.Sleep(2 * day)
		since := startPeriod()
		w.pay(w.checked(), payout("new"))
		counting := &countingLists{Journal: w.journal}
		w.wantDifferences(w.reconcile(since, func(cfg *payonce.KnotConfig) { cfg.Journal = counting }))
		if counting.rows != 1 {
			w.Errorf("it listed %d rows", counting.rows)
		}
		w.wantDifferences(w.reconcile(since, func(cfg *payonce.KnotConfig) { cfg.Journal = ignoringFilters{w.journal} }))
	})
}
