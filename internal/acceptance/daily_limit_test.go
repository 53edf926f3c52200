package acceptance

import (
	"net/http"
	"slices"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func TestABatchKeepsToKnotsDailyLimit(t *testing.T) {
	for _, earlier := range []int{0, 3} {
		inEachMode(t, func(w *world, newKnot func(...func(*payonce.KnotConfig)) *payonce.Knot) {
			batch := hundreds(25)
			for _, req := range batch[:earlier] {
				w.pay(newKnot(), req)
			}
			_, err := newKnot().TransferAll(w.Context(), batch, nil)
			wantBatchError(w, err)
			w.wantPaid(5)
		})
	}
}

func TestABatchCountsTradesAndOtherTokensAgainstTheDailyLimit(t *testing.T) {
	inWorld(t, func(w *world) {
		for _, id := range []string{"a", "b", "c"} {
			_, err := w.checked().Trade(w.Context(), payonce.TradeRequest{Record: record(id), From: "USDT", To: "USDC", Amount: dec("100")})
			w.must(err)
		}
		_, _ = w.checked().TransferAll(w.Context(), hundreds(5), nil)
		w.wantPaid(3 + 2)
	}, sandbox.LandingDelay(4))

	inWorld(t, func(w *world) {
		dollars := hundreds(5)
		sol := slices.Clone(dollars) // Each recipient gets $60 of it first.
		for i := range sol {
			sol[i].Record.Kind, sol[i].Mint, sol[i].Amount = "bonus", "SOL", dec("0.4")
		}
		_, _ = w.checked().TransferAll(w.Context(), append(sol, dollars...), nil)
		w.wantPaid(5 + 2)
	}, sandbox.LandingDelay(4))
}

func TestOne404DoesNotMeanThatKnotHasNoPolicy(t *testing.T) {
	inWorld(t, func(w *world) {
		var answered atomic.Bool
		knot := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if strings.HasSuffix(req.URL.Path, "/policy") && !answered.Swap(true) {
					return answering(canned(404, "<html>no backend</html>")).RoundTrip(req)
				}
				return w.box.RoundTrip(req)
			})
		})
		_, _ = knot.TransferAll(w.Context(), hundreds(25), nil)
		w.wantPaid(5)
	}, sandbox.LandingDelay(4))
}

func TestARowThatGoesAloneWaitsForASendThatWasLeftInFlight(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
		w.setDailyLimit(100)
		w.box.Solana.Stall(true)
		time.AfterFunc(100*time.Second, func() { w.box.Solana.Stall(false) })
		_, _ = w.checked().TransferAll(w.Context(), hundreds(3), nil) // The first row is postponed.
		w.wantPaid(1)
	}, sandbox.LandingDelay(4))

	inWorld(t, func(w *world) {
		batch := hundreds(10)
		_, _ = w.checked().TransferAll(w.within(10*time.Second), batch[:5], nil)
		_, _ = w.checked().TransferAll(w.Context(), batch[5:], nil)
		w.wantPaid(5)
	}, sandbox.LandingDelay(20))
}
