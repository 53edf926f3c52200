package acceptance

import (
	"bytes"
	"io"
	"net/http"
	"slices"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func maxNodeLag(d time.Duration) func(*payonce.KnotConfig) {
	return func(cfg *payonce.KnotConfig) { cfg.MaxNodeLag = d }
}

func TestMaxNodeLagIsADurationForSolanaRPC(t *testing.T) {
	for _, cfg := range []payonce.KnotConfig{
		{SolanaRPC: "https://node.test", MaxNodeLag: -time.Minute},
		{SolanaRPC: "https://node.test", MaxNodeLag: 120},
		{SolanaRPC: "https://node.test", MaxNodeLag: 13 * time.Hour},
		{TrustAPI: true, MaxNodeLag: time.Minute},
	} {
		cfg.BaseURL, cfg.Token, cfg.Journal = "https://knot.test", "token", payonce.NewMemoryJournal()
		_, err := payonce.NewKnot(cfg)
		wantBadConfig(t, err, "MaxNodeLag")
	}
}

func TestMaxNodeLagAllowsForAChainWhoseClockHasDrifted(t *testing.T) {
	inWorld(t, func(w *world) {
		byHand := w.box.Solana.Pay(bob, "USDC", dec("25"))
		time.Sleep(time.Minute)
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.wantNotSent(err, retryable, "1")
		wantInError(w, err, "clock is 5m1", "MaxNodeLag allows 2m0s")
		_, err = w.checked().Import(w.Context(), toOwnRecipient("bob"), paidWith(byHand)) // It needs no search.
		w.must(err)

		w.pay(w.checked(maxNodeLag(6*time.Minute)), payout("1"))
		w.wantPaid(2)
	}, sandbox.ClockDrift(-5*time.Minute))
}

func TestAClientRemembersItsSendsForAsLongAsTheNodeMayLag(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying.LandingLate()} {
		inWorld(t, func(w *world) {
			time.Sleep(time.Hour)
			knot := w.checked(maxNodeLag(15 * time.Minute))
			w.box.Knot.Script(fault)
			_, _ = knot.Transfer(w.within(20*time.Second), payout("1")) // The ledger is counted below.
			w.loseJournal()
			w.box.Knot.Restart()
			time.Sleep(6 * time.Minute)
			w.box.Solana.Lag(slotsInTenMinutes)
			_, err := knot.Transfer(w.within(time.Minute), payout("1"))
			w.wantPaid(1)
			w.wantNotSent(err, retryable, "1")
		})
	}
}

// bodyHas reports whether a request's body has all of the texts, and leaves it unread.
func bodyHas(req *http.Request, texts ...string) bool {
	if req.Body == nil {
		return false
	}
	body, _ := io.ReadAll(req.Body)
	req.Body = io.NopCloser(bytes.NewReader(body))
	return !slices.ContainsFunc(texts, func(text string) bool { return !bytes.Contains(body, []byte(text)) })
}

func TestASlowSearchDoesNotOutlastTheMemoryOfASend(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(time.Hour)
		var slow atomic.Bool
		knot := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.Retry.AttemptTimeout = 2 * time.Minute
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				listsAlice := bodyHas(req, listMethod, w.box.Solana.TokenAccount(alice, "USDC"))
				resp, err := w.box.RoundTrip(req)
				if listsAlice && slow.Swap(false) {
					time.Sleep(time.Minute)
				}
				return resp, err
			})
		})
		signature := w.pay(knot, payout("1")).Signature
		w.loseJournal()
		w.box.Knot.Restart()
		time.Sleep(70 * time.Second)
		w.box.Solana.Lag(240)
		slow.Store(true)
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.wantPaid(1)
		w.wantHeld(err, "1", signature)
	})
}

func TestTheFundsCheckLooksBackAsFarAsTheNodeMayLag(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("USDC", dec("50.4"))
		time.Sleep(time.Hour)
		w.pay(w.checked(), payout("1"))
		time.Sleep(18 * time.Minute)
		w.box.Solana.Lag(2 * slotsInTenMinutes)
		_, err := w.checked(maxNodeLag(30*time.Minute)).Transfer(w.within(time.Minute), toOwnRecipient("bob"))
		w.wantPaid(1)
		wantError(w, err, payonce.NotExecuted, retryable)
	})
}

// Behind a load balancer, the search can reach a backend that is within MaxNodeLag, and has not come as far as the wait for expiry.
func TestCancelSearchesASlotAfterItsWait(t *testing.T) {
	inWorld(t, func(w *world) {
		time.Sleep(time.Hour)
		time.AfterFunc(2*time.Minute, func() { w.payAliceByHand() })
		knot := w.checked(w.atCall(alice, func() *http.Response {
			w.box.Solana.Lag(240)
			return nil
		}))
		_, err := knot.Cancel(w.Context(), payout("1"), "ada", "the customer asked")
		w.wantHeld(err, "1", w.wantPaid(1)[0].Reference)
	})
}

// Behind a load balancer, the list that is checked and those that are searched can come from different backends.
func TestOneLaggingBackendDoesNotHideAForgottenPayment(t *testing.T) {
	for name, isLagging := range map[string]func(*world, *http.Request) bool{
		"the recipient's list": func(w *world, req *http.Request) bool {
			return bodyHas(req, listMethod, w.box.Solana.TokenAccount(alice, "USDC"))
		},
		"the wallet's history": func(_ *world, req *http.Request) bool { return bodyHas(req, listMethod, "finalized") },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				time.Sleep(time.Hour)
				signature := w.paidAndForgotten(payout("1"))
				time.Sleep(5 * time.Minute)
				balancer := func(cfg *payonce.KnotConfig) {
					cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
						if isLagging(w, req) {
							w.box.Solana.ScriptMethod(listMethod, sandbox.NodeIndexLagging(10*time.Minute))
						}
						return w.box.RoundTrip(req)
					})
				}
				if plan, err := w.checked(balancer).Preview(w.Context(), []payonce.TransferRequest{payout("1")}); err != nil || plan.Err() == nil {
					w.Errorf("Preview has not seen the payment: %v", err)
				}
				_, err := w.checked(balancer).Transfer(w.Context(), payout("1"))
				w.wantPaid(1)
				w.wantHeld(err, "1", signature)
			})
		})
	}
}
