package acceptance

import (
	"context"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

var (
	swap    = payonce.TradeRequest{Record: record("1"), From: "usdc", To: "SOL", Amount: dec("20")}
	deposit = payonce.AddLiquidityRequest{Record: record("deposit"), Pool: sandbox.Address("pool"), AmountX: dec("40")}
)

func TestTheLifeOfAPositionAndATrade(t *testing.T) {
	for mode, client := range map[string]func(*world, ...func(*payonce.KnotConfig)) *payonce.Knot{"SolanaRPC": (*world).checked, "TrustAPI": (*world).trusting} {
		t.Run(mode, func(t *testing.T) {
			inWorld(t, func(w *world) {
				for _, replayed := range []bool{false, true} { // the second time from the journal
					knot := client(w)
					trade, err := knot.Trade(w.Context(), swap)
					w.must(err)
					added, err := knot.AddLiquidity(w.Context(), deposit)
					w.must(err)
					rewards, err := knot.ClaimRewards(w.Context(), payonce.ClaimRewardsRequest{Record: record("claim"), PositionID: added.PositionID})
					w.must(err)
					removed, err := knot.RemoveLiquidity(w.Context(), payonce.RemoveLiquidityRequest{
						Record: record("remove"), PositionID: " " + strings.ToUpper(added.PositionID), Percentage: 50,
					})
					w.must(err)

					paid := w.wantPaid(4)
					if trade.Signature != paid[0].Reference || trade.InputAmount != "20 USDC" || trade.FeeBps != 100 || trade.Replayed != replayed {
						w.Errorf("trade: %+v", trade)
					}
					if !added.DepositedAmountX.Equal(dec("40")) || !added.DepositedAmountY.IsPositive() || added.Key != "payout-deposit" || added.Replayed != replayed {
						w.Errorf("deposit: %+v", added)
					}
					if !rewards.FeeY.Equal(dec("3")) || rewards.Status != "confirmed" || rewards.Replayed != replayed {
						w.Errorf("rewards: %+v", rewards)
					}
					if removed.PercentageRemoved != 50 || removed.Status != "partial" || !removed.AmountXReturned.IsPositive() || removed.Replayed != replayed {
						w.Errorf("withdrawal: %+v", removed)
					}
				}
			})
		})
	}
}

func TestTradesAndLiquidityUnderFaults(t *testing.T) {
	calls := map[string]func(context.Context, *payonce.Knot) error{
		"trade": func(ctx context.Context, k *payonce.Knot) error { _, err := k.Trade(ctx, swap); return err },
		"add":   func(ctx context.Context, k *payonce.Knot) error { _, err := k.AddLiquidity(ctx, deposit); return err },
	}
	for _, tt := range []struct {
		call  string
		fault sandbox.Fault
		stuck bool
		paid  int
	}{
		{"trade", sandbox.LoseReply, false, 1},
		{"trade", sandbox.Slow(2 * time.Minute), false, 1},
		{"trade", sandbox.FailOnChain, false, 1},
		{"trade", sandbox.None.NeverLanding(), false, 1},
		{"trade", sandbox.None.LandingLate(), false, 1},
		{"trade", sandbox.NoSignature, true, 1},
		{"trade", sandbox.RefuseAfterPaying, true, 1},
		{"trade", sandbox.FailAfterPaying, true, 1},
		{"trade", sandbox.Crash, true, 1},
		{"trade", sandbox.LoseRequest, true, 0},
		{"add", sandbox.LoseReply, false, 1},
		{"add", sandbox.GatewayTimeout, false, 1},
		{"add", sandbox.RefuseAfterPaying, true, 1},
		{"add", sandbox.UnavailableAfterPaying, true, 1},
		{"add", sandbox.FailBeforePaying, true, 0},
	} {
		t.Run(tt.call+"/"+tt.fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(tt.fault)
				for range 2 {
					if err := calls[tt.call](w.Context(), w.checked()); tt.stuck {
						wantError(w, err, payonce.Unknown, notRetryable)
					} else {
						w.must(err)
					}
					w.wantPaid(tt.paid)
				}
			})
		})
	}
	for name, call := range calls {
		t.Run(name+"/refused", func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(sandbox.Refuse)
				wantError(w, call(w.Context(), w.checked()), payonce.NotExecuted, notRetryable, payonce.ErrRejected)
				w.must(call(w.Context(), w.checked()))
				w.wantPaid(1)
			})
		})
	}
}

func TestLiquidityThatIsNotConfiguredIsARefusal(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.checked().AddLiquidity(w.Context(), deposit)
		if e := wantError(w, err, payonce.NotExecuted, notRetryable); e.Attempts != 1 {
			w.Error(err)
		}
	}, sandbox.NoLiquidity())
}

func TestBadTradesAndLiquidityCallsAreRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		knot, ctx := w.checked(), w.Context()
		trade := func(change func(*payonce.TradeRequest)) error {
			req := swap
			change(&req)
			_, err := knot.Trade(ctx, req)
			return err
		}
		add := func(change func(*payonce.AddLiquidityRequest)) error {
			req := deposit
			change(&req)
			_, err := knot.AddLiquidity(ctx, req)
			return err
		}
		_, removeErr := knot.RemoveLiquidity(ctx, payonce.RemoveLiquidityRequest{Record: record("1"), PositionID: "e57db872-198a-4e24-baae-1f324b0f39c4"})
		_, claimErr := knot.ClaimRewards(ctx, payonce.ClaimRewardsRequest{Record: record("1"), PositionID: "7"})
		for field, err := range map[string]error{
			"From":        trade(func(r *payonce.TradeRequest) { r.From = "" }),
			`To "NOSUCH"`: trade(func(r *payonce.TradeRequest) { r.To = "NOSUCH" }),
			"same token":  trade(func(r *payonce.TradeRequest) { r.To = sandbox.USDC }),
			"Amount":      trade(func(r *payonce.TradeRequest) { r.Amount = dec("-1") }),
			"SlippageBps": trade(func(r *payonce.TradeRequest) { r.SlippageBps = 5001 }),
			"Pool":        add(func(r *payonce.AddLiquidityRequest) { r.Pool = "pool" }),
			"AmountX":     add(func(r *payonce.AddLiquidityRequest) { r.AmountX = dec("0") }),
			"AmountY":     add(func(r *payonce.AddLiquidityRequest) { r.AmountY = new(dec("-2")) }),
			"Strategy":    add(func(r *payonce.AddLiquidityRequest) { r.Strategy = "wide" }),
			"RangeWidth":  add(func(r *payonce.AddLiquidityRequest) { r.RangeWidth = 101 }),
			"Percentage":  removeErr,
			"PositionID":  claimErr,
		} {
			if wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid); !strings.Contains(err.Error(), field) {
				w.Errorf("%s is not named: %v", field, err)
			}
		}
		if requests := w.box.Knot.Requests(); len(requests) > 0 {
			w.Errorf("sent %+v", requests)
		}
	})
}

func TestARecordHasOneOperation(t *testing.T) {
	inWorld(t, func(w *world) {
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.must(err)
		receipt, err := w.checked().Trade(w.Context(), swap)
		if wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict); receipt != nil {
			w.Errorf("a transfer has the receipt of a trade: %+v", receipt)
		}
		w.wantPaid(1)
	})
}

func TestBalances(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("", dec("1.5"))
		w.box.Knot.SetBalance("USDT", dec("2000000000.25"))
		w.box.Knot.ScriptReads(sandbox.LoseReply, sandbox.None, sandbox.Refuse)
		b, err := w.checked().Balances(w.Context())
		w.must(err)
		if top := b.Tokens[0]; b.Address != w.box.Knot.Wallet || !b.SOL.Equal(dec("1.5")) || top.Mint != sandbox.USDT || top.Decimals != 6 || !top.Balance.Equal(dec("2000000000.25")) {
			w.Errorf("%+v", b)
		}
		_, err = w.checked().Balances(w.Context())
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrRejected)
	})
}

func TestBalancesAsKnotsDocumentationShowsThem(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("", dec("1.5"))
		b, err := w.checked().Balances(w.Context())
		if w.must(err); !b.SOL.Equal(dec("1.5")) {
			w.Errorf("%+v", b)
		}
		w.pay(w.checked(), payout("1"))
		w.wantPaid(1)
	}, sandbox.SOLAsObject())
}

func TestATransferNeedsOnlyTheAddressOfTheBalances(t *testing.T) {
	for field, odd := range map[string]string{`"sol":`: `"sol":"n/a","x":`, `"balance":`: `"balance":{},"x":`} {
		inWorld(t, func(w *world) {
			knot := w.checked(w.editReplies(field, odd))
			w.pay(knot, payout("1"))
			w.wantPaid(1)
			if b, err := knot.Balances(w.Context()); err == nil {
				w.Errorf("with %s, the balances are %+v", odd, b)
			}
		})
	}
}
