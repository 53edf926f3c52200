package acceptance

import (
	"context"
	"fmt"
	"net/http"
	"reflect"
	"strings"
	"sync"
	"testing"
	"time"
	"unicode"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

const accountsMethod = "getMultipleAccounts"

// addressLimits are the ways in which nodes refuse too many addresses.
var addressLimits = map[string]func(*sandbox.Solana){
	"5, with 413":  func(s *sandbox.Solana) { s.LimitAddresses(5, sandbox.NodeError(-32615).WithStatus(413)) },
	"10, with 403": func(s *sandbox.Solana) { s.LimitAddresses(10, sandbox.NodeError(-32602).WithStatus(403)) },
	"7, with 200":  func(s *sandbox.Solana) { s.LimitAddresses(7, sandbox.NodeError(-32602)) },
	"4, with 400":  func(s *sandbox.Solana) { s.LimitAddresses(4, sandbox.NodeError(-32000).WithStatus(400)) },
}

func TestANodeThatTakesFewAddressesServesEveryCall(t *testing.T) {
	for name, limit := range addressLimits {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				since := startPeriod()
				batch := payroll(40)
				for i := range batch {
					batch[i].Mint = []string{"USDC", "PYUSD", "SOL", "USDT", "JUP", "WIF"}[i%6]
				}
				w.box.Solana.SetFrozen(batch[36].To, "USDC", true)
				time.Sleep(time.Minute)
				unlimited := w.preview(batch...)
				limit(w.box.Solana)
				if plan := w.preview(batch...); fmt.Sprint(plan) != fmt.Sprint(unlimited) || plan.Transfers[36].Err == nil {
					w.Errorf("the plan is %v, and without the limit it was %v", plan, unlimited)
				}

				knot := w.checked(oneAttempt)
				w.pay(knot, batch[0])
				refusals := w.box.Solana.Refusals()
				for _, req := range batch[1:6] {
					w.pay(knot, req)
				}
				if again := w.box.Solana.Refusals() - refusals; again > 0 {
					w.Errorf("the client knew the limit, and was refused %d times", again)
				}
				w.box.Knot.Script(sandbox.FailBeforePaying)
				w.pay(w.checked(), batch[6])
				w.wantPaid(7)

				result := w.reconcile(since)
				w.box.Solana.LimitAddresses(0, sandbox.NodeOK)
				if want := w.reconcile(since); !reflect.DeepEqual(result, want) {
					w.Errorf("the result is %v, and without the limit it is %v", result, want)
				}
			}, sandbox.NoLimits())
		})
	}
}

// Each call reads a later slot than the last, and the wallet's balances differ in each.
func TestASplitReadKeepsEachBalanceWithItsSlot(t *testing.T) {
	for _, mint := range []string{"USDC", "PYUSD", "USDT", "JUP"} { // Their addresses sort differently.
		inWorld(t, func(w *world) {
			since := startPeriod()
			w.box.Solana.LimitAddresses(5, sandbox.NodeError(-32615).WithStatus(413))
			depositsFirst := w.atCall(accountsMethod, func() *http.Response {
				w.box.Solana.Deposit(bob, mint, dec("1"))
				w.box.Solana.Deposit(bob, "", dec("1"))
				time.Sleep(14 * time.Second)
				return nil
			})
			req := payout("1")
			req.Mint = mint
			w.box.Knot.Script(sandbox.FailBeforePaying)
			w.pay(w.checked(depositsFirst, func(cfg *payonce.KnotConfig) { cfg.Retry.MaxElapsed = time.Hour }), req)
			w.wantPaid(1)

			// The period ends in one slot, so it has as many deposits of the token as of SOL.
			result := w.reconcile(since, depositsFirst)
			sol, token := w.totals(result, "SOL"), w.totals(result, w.box.Payments()[0].Asset)
			if w.wantDifferences(result); !sol.In.Equal(token.In) {
				w.Errorf("%s: %v and %v", mint, sol, token)
			}
		})
	}
}

func TestANodeThatTakesTooFewAddressesIsNamed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.LimitAddresses(3, sandbox.NodeError(-32615).WithStatus(413).WithText("limited to 3 addresses"))
		_, err := w.checked().Transfer(w.within(time.Second), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrNotSent)
		wantInError(w, err, "limited to 3 addresses")
		w.wantPaid(0)
	})
}

func TestAHistoryBackendThatTrailsIsWaitedFor(t *testing.T) {
	for _, lag := range []time.Duration{20 * time.Second, 45 * time.Second} {
		inWorld(t, func(w *world) {
			since := startPeriod()
			forgotten := w.paidAndForgotten(payout("forgotten"))
			w.box.Solana.LagHistory(lag)
			knot := w.checked(oneAttempt)
			_, err := knot.Transfer(w.Context(), payout("forgotten"))
			w.wantHeld(err, "forgotten", forgotten)
			w.pay(knot, toOwnRecipient("1"))
			w.wantDifferences(w.reconcile(since, oneAttempt), "25 "+alice)

			_, err = knot.Transfer(w.within(2*time.Second), toOwnRecipient("no time"))
			wantError(w, err, payonce.Unknown, retryable)
			w.wantPaid(2)
		})
	}
}

func TestABatchOutlastsANodeThatBlocksItForAWhile(t *testing.T) {
	for _, after := range []time.Duration{time.Second, 70 * time.Second} {
		inWorld(t, func(w *world) {
			time.AfterFunc(after, func() { w.box.Solana.SetFaultFor(2*time.Minute, sandbox.NodeForbidden) })
			_, err := w.checked().TransferAll(w.Context(), payroll(300), nil)
			w.must(err)
			w.wantPaid(300)
			w.wantSends(300)
		}, sandbox.NoPolicy(), slowNode)
	}
}

func TestANodesBlockIsRetryableAndNoEvidence(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.FailAfterPaying, sandbox.FailBeforePaying} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(fault)
			knot := w.checked(w.atSend(sync.OnceFunc(func() { w.box.Solana.SetFaultFor(20*time.Minute, sandbox.NodeForbidden) })))
			_, err := knot.Transfer(w.Context(), payout("1"))
			wantError(w, err, payonce.Unknown, retryable)
			_, err = knot.Transfer(w.Context(), toOwnRecipient("2"))
			wantError(w, err, payonce.Unknown, retryable, payonce.ErrNotSent)
			if wantInError(w, err, "403"); w.entry("1").NeedsPerson || w.entry("2").NeedsPerson {
				w.Error("a record needs a person")
			}
			w.wantSends(1)

			time.Sleep(20 * time.Minute)
			w.pay(knot, payout("1"))
			w.wantPaid(1)
		})
	}
}

func TestWhichRefusalsAreNotWaitedOut(t *testing.T) {
	atOnce := func(w *world, call func(ctx context.Context) error) error {
		start := time.Now()
		err := call(w.Context())
		if took := time.Since(start); took > time.Second {
			w.Errorf("it took %v to end with: %v", took, err)
		}
		return err
	}
	inWorld(t, func(w *world) {
		knot := w.checked()
		transfer := func(ctx context.Context) error {
			_, err := knot.Transfer(ctx, toOwnRecipient("refused"))
			return err
		}
		w.box.Solana.SetFaultFor(time.Minute, sandbox.NodeForbidden) // It has never answered.
		wantError(w, atOnce(w, transfer), payonce.Unknown, notRetryable, payonce.ErrNotSent, payonce.ErrRejected)
		time.Sleep(time.Minute)
		w.pay(knot, payout("1"))

		w.box.Solana.SetFaultFor(time.Minute, sandbox.NodeForbidden.WithStatus(http.StatusUnauthorized))
		wantError(w, atOnce(w, transfer), payonce.Unknown, notRetryable, payonce.ErrNotSent, payonce.ErrRejected)
		time.Sleep(time.Minute)

		w.box.Solana.SetMethodFault("getTokenAccountsByOwner", sandbox.NodeForbidden)
		wantInError(w, atOnce(w, func(ctx context.Context) error {
			_, err := knot.Reconcile(ctx, time.Time{})
			return err
		}), "getTokenAccountsByOwner", "403")

		policy := w.box.Knot.Policy() // Knot refuses the payment with a 403 of its own.
		policy.AllowedRecipients = []string{alice}
		w.box.Knot.SetPolicy(policy)
		if e := wantError(w, atOnce(w, transfer), payonce.NotExecuted, notRetryable, payonce.ErrRejected); e.HTTPStatus != http.StatusForbidden {
			w.Errorf("Knot answered %d", e.HTTPStatus)
		}
		w.wantSends(2)
		w.wantPaid(1)
	})
}

func TestANodesTextIsMadePrintable(t *testing.T) {
	wantPrintable := func(w *world, err error) {
		w.Helper()
		if err == nil || strings.ContainsFunc(err.Error(), func(r rune) bool { return !unicode.IsPrint(r) }) {
			w.Errorf("the error is %q", err)
		}
	}
	const inJSON = `\u001b[2J\n\u202e`
	inWorld(t, func(w *world) {
		w.box.Solana.Reassign(alice, "USDC", bob)
		w.box.Solana.Hide(w.box.Solana.Send(bob, w.box.Knot.Wallet, "USDT", dec("3")))
		w.box.Solana.Pay(sandbox.Address("carol"), "USDC", dec("1"))
		time.Sleep(time.Minute)

		_, err := w.checked(w.editReplies(bob, inJSON)).Transfer(w.Context(), payout("1"))
		wantPrintable(w, err)
		for _, name := range []string{sandbox.USDT, w.box.Solana.TokenAccount(w.box.Knot.Wallet, "USDT")} {
			_, err = w.checked(w.editReplies(name, inJSON)).Reconcile(w.Context(), time.Time{})
			wantPrintable(w, err)
		}
		w.box.Solana.Restore()
		_, err = w.checked(w.editReplies(sandbox.Address("carol"), inJSON)).Reconcile(w.Context(), time.Time{})
		wantPrintable(w, err)

		for _, code := range []int{-32005, -32011, -32016} {
			fault := sandbox.NodeError(code).WithText("\x1b[2J\n\u202e")
			for _, fault := range []sandbox.NodeFault{fault, fault.WithStatus(403), fault.WithStatus(429), fault.WithStatus(500)} {
				w.box.Solana.SetMethodFault(accountsMethod, fault)
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				wantPrintable(w, err)
			}
		}
		w.wantPaid(1)
	})
}
