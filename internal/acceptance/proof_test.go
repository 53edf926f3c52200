package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

const listMethod = "getSignaturesForAddress"

// slowNode makes each call to the node take 100 ms.
var slowNode = sandbox.NodeLatency(50 * time.Millisecond)

func (w *world) wantSends(n int) {
	w.Helper()
	if keys := sends(w.box.Knot.Requests()); len(keys) != n {
		w.Fatalf("it sent %q, want %d sends", keys, n)
	}
}

func wantInError(t testing.TB, err error, parts ...string) {
	t.Helper()
	for _, part := range parts {
		if !strings.Contains(fmt.Sprint(err), part) {
			t.Fatalf("want %q in: %v", part, err)
		}
	}
}

// Whichever reply leaves the payment out, and however many do, nothing is sent again.
func TestAListThatLeavesThePaymentOutProvesNothing(t *testing.T) {
	for _, wrong := range []int{1, 5, 15, 20, 25, 1000} {
		for _, mint := range []string{"USDC", "SOL"} {
			t.Run(fmt.Sprint(wrong, mint), func(t *testing.T) {
				inWorld(t, func(w *world) {
					req := payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec("0.25"), Mint: mint}
					w.box.Knot.Script(sandbox.FailAfterPaying)
					w.box.Solana.DepositWithNextPayment(bob, "USDC", dec("1"))
					knot := w.checked(w.atSend(func() {
						w.box.Solana.ScriptMethod(listMethod, slices.Repeat([]sandbox.NodeFault{sandbox.NodeOmitPayments}, wrong)...)
					}))
					if _, err := knot.Transfer(w.Context(), req); wrong > 20 && err != nil {
						wantError(w, err, payonce.Unknown, notRetryable)
						wantInError(w, err, "unexplained")
					} else {
						w.must(err)
					}
					if _, err := knot.Transfer(w.Context(), req); (err != nil) != (wrong == 1000) {
						w.Errorf("the next call: %v", err)
					}
					w.wantPaid(1)
					w.wantSends(1)
				})
			})
		}
	}
}

// A deposit of exactly the payment's cost hides it from one witness, but not from the other.
func TestOneWitnessCancelledOutProvesNothing(t *testing.T) {
	for mint, deposit := range map[string]string{"USDC": "25.35", "": "0.000005"} {
		inWorld(t, func(w *world) {
			for _, owner := range []string{alice, w.box.Knot.FeeWallet} {
				w.box.Solana.OpenTokenAccount(owner, "USDC")
			}
			w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
			w.box.Solana.Hide(w.box.Payments()[0].Reference)
			w.box.Solana.Hide(w.box.Solana.Deposit(bob, mint, dec(deposit)))
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			wantError(w, err, payonce.Unknown, notRetryable)
			wantInError(w, err, "unexplained a change of -"+map[string]string{"USDC": "0.000005 SOL", "": "25.35 USDC"}[mint])
			w.wantPaid(1)

			w.box.Solana.Restore()
			entry, err := w.checked().Check(w.Context(), record("1"))
			w.wantEntry(entry, err, payonce.Succeeded, nil)
		})
	}
}

// Commit 03081ca kept no opening balances, so they come from the wallet's last transactions before the send.
func TestAnOldEntryOpensAfterASlotWhoseChangesCancelOut(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.FailBeforePaying, sandbox.FailAfterPaying} {
		inWorld(t, func(w *world) {
			w.box.Solana.DepositWithNextPayment(bob, "USDC", dec("25.35"))
			_, err := w.checked().Transfer(w.Context(), toOwnRecipient("earlier"))
			w.must(err)
			w.leaveInDoubt(payout("1"), fault)
			w.editEntry(func(fields map[string]json.RawMessage) {
				fields["watch"] = regexp.MustCompile(`,"(opened|lamports|units)":\w+`).ReplaceAll(fields["watch"], nil)
			})
			if fault == sandbox.FailAfterPaying {
				w.box.Solana.Hide(w.box.Payments()[1].Reference)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				wantError(w, err, payonce.Unknown, notRetryable)
				wantInError(w, err, "unexplained")
				w.box.Solana.Restore()
			}
			_, err = w.checked().Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(2)
		})
	}
}

func TestALaggingIndexProvesNothing(t *testing.T) {
	for _, lag := range []time.Duration{150 * time.Second, time.Hour} {
		inWorld(t, func(w *world) {
			w.box.Solana.LagIndex(lag)
			w.box.Knot.Script(sandbox.FailAfterPaying.LandingLate())
			if _, err := w.checked().Transfer(w.Context(), payout("1")); err != nil {
				wantIs(w, err, payonce.ErrOutcomeUnknown)
			}
			time.Sleep(lag)
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(1)
			w.wantSends(1)
		})
	}
}

func TestAbsenceIsProvedPastOtherActivity(t *testing.T) {
	for _, fault := range []sandbox.NodeFault{sandbox.NodeOK, sandbox.NodeReordered} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(sandbox.FailBeforePaying, sandbox.FailOnChain)
			w.box.Solana.SetMethodFault(listMethod, fault)
			time.AfterFunc(time.Second, func() {
				w.box.Solana.Deposit(bob, "USDC", dec("25.35"))
				w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 1500)
				_, _ = w.checked(oneAttempt).Transfer(w.Context(), toOwnRecipient("fails on chain"))
			})
			_, err := w.checked().Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(1)
		})
	}
}

// The recipient hands their token account to someone else after the checks have passed.
func TestAPaymentThatGaveTheRecipientNothingIsNotSentAgain(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying, sandbox.RateLimitedAfterPaying} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(fault)
				knot := w.checked(w.atSend(func() { w.box.Solana.Reassign(alice, "USDC", bob) }))
				for range 2 {
					receipt, err := knot.Transfer(w.Context(), payout("1"))
					wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrShortPaid)
					if paid := w.wantPaid(1)[0]; paid.DivertedTo != bob || receipt.Signature != paid.Reference || !receipt.Delivered.IsZero() {
						w.Errorf("the receipt is %+v, and the ledger has %+v", receipt, paid)
					}
				}
			})
		})
	}
}

func TestAPaymentThatCannotBeDatedIsNotTakenForTheRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
		time.Sleep(3 * day)
		w.box.Solana.Pay(alice, "USDC", dec("25"))
		time.Sleep(time.Hour)
		w.box.Solana.SetMethodFault("getBlockTime", sandbox.NodeError(-32004))
		_, err := w.checked(w.editReplies(`"blockTime":`, `"x":`)).Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable)
		w.wantPaid(1)
	})
}

func TestOneBackendsErrorNeedsNoPerson(t *testing.T) {
	for _, method := range []string{listMethod, "getTransaction", "getMultipleAccounts"} {
		for _, code := range []int{-32011, -32001, -32602} {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(sandbox.FailAfterPaying)
				fail := func() { w.box.Solana.ScriptMethod(method, sandbox.NodeError(code)) }
				fail()
				_, err := w.checked(oneAttempt, w.atSend(fail)).Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		}
	}
}

func TestARecordBehindMuchDustSettlesInOneCall(t *testing.T) {
	for fault, paid := range map[sandbox.Fault]payonce.Outcome{sandbox.FailAfterPaying: payonce.Succeeded, sandbox.FailBeforePaying: payonce.NotExecuted} {
		inWorld(t, func(w *world) {
			w.leaveInDoubt(payout("1"), fault)
			for _, mint := range []string{"", "USDC"} {
				w.box.Solana.Flood(w.box.Knot.Wallet, mint, dec("0.000001"), 4000)
			}
			time.Sleep(time.Hour)
			start, calls := time.Now(), w.box.Solana.Calls()
			entry, err := w.checked().Check(w.Context(), record("1"))
			w.wantEntry(entry, err, paid, nil)
			w.Logf("%v after %v and %d node calls", paid, time.Since(start), w.box.Solana.Calls()-calls)
			_, err = w.checked().Transfer(w.Context(), payout("1"))
			w.must(err)
			w.wantPaid(1)
		}, slowNode)
	}
}

func TestWhatAnUntroubledPayoutCostsTheNode(t *testing.T) {
	for name, tt := range map[string]struct {
		before func(*world)
		calls  int
	}{
		"a new recipient":    {func(*world) {}, 7},
		"dust in the wallet": {func(w *world) { w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 4000) }, 7},
		"a busy recipient":   {func(w *world) { w.box.Solana.Flood(alice, "USDC", dec("25"), 4000) }, 60},
		"both, token dust too": {func(w *world) {
			w.box.Solana.Flood(alice, "USDC", dec("25"), 4000)
			w.box.Solana.Flood(w.box.Knot.Wallet, "USDC", dec("0.000001"), 4000)
			w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 4000)
		}, 60},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				tt.before(w)
				time.Sleep(time.Minute)
				start := time.Now()
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				took, calls := time.Since(start), w.box.Solana.Calls()
				if w.Logf("%v and %d node calls", took, calls); took > 30*time.Second || calls > tt.calls {
					w.Errorf("a new client's first payout made these calls: %v", w.box.Solana.CallsByMethod())
				}
				w.wantPaid(1)
			}, slowNode)
		})
	}
}

// An exchange's address, or a mint's, has more history than can ever be listed.
func TestAVeryBusyRecipientIsNotListedToItsEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("1"))
		w.box.Solana.Flood(alice, "USDC", dec("25"), 20_000)
		time.Sleep(time.Minute)
		before := w.box.Solana.CallsByMethod()[listMethod]
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.wantHeld(err, "1", signature)
		if pages := w.box.Solana.CallsByMethod()[listMethod] - before; pages > 8 {
			w.Errorf("it listed %d pages", pages)
		}
		w.wantPaid(1)
	})
}

func TestANodeThatGivesShortPagesIsListedToTheEnd(t *testing.T) {
	limit := regexp.MustCompile(`"limit":\d+`)
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("1"))
		w.box.Solana.Flood(alice, "USDC", dec("1"), 25)
		time.Sleep(time.Minute)
		_, err := w.checked(func(cfg *payonce.KnotConfig) {
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if req.Body != nil {
					body, _ := io.ReadAll(req.Body)
					body = limit.ReplaceAll(body, []byte(`"limit":10`))
					req.Body = io.NopCloser(bytes.NewReader(body))
					req.ContentLength = int64(len(body))
				}
				return w.box.RoundTrip(req)
			})
		}).Transfer(w.Context(), payout("1"))
		w.wantHeld(err, "1", signature)
		w.wantPaid(1)
	})
}

// Others pay these recipients too, so each search reads both their list and the wallet's.
func TestRegularPayoutsCostTheNodeEightCallsAtMost(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		w.box.Solana.Flood(w.box.Knot.Wallet, "", dec("0.000001"), 200)
		for i := range 30 {
			req := payout(fmt.Sprint(i))
			req.To = sandbox.Address(fmt.Sprint(i % 3))
			w.box.Solana.Send(bob, req.To, "USDC", dec("25"))
			time.Sleep(time.Minute)
			before := w.box.Solana.Calls()
			_, err := knot.Transfer(w.Context(), req)
			w.must(err)
			if calls := w.box.Solana.Calls() - before; i > 0 && calls > 8 {
				w.Errorf("payout %d made %d calls", i, calls)
			}
		}
		w.wantPaid(30)
	}, slowNode, sandbox.NoPolicy())
}

func TestReceiptsExplainAllThatLeftTheWallet(t *testing.T) {
	inWorld(t, func(w *world) {
		balance := func(mint string) string { return w.box.Solana.Balance(w.box.Knot.Wallet, mint).String() }
		usdc, sol := dec(balance("USDC")), dec(balance(""))
		w.box.Knot.Script(sandbox.None, sandbox.FailAfterPaying, sandbox.LoseReply)
		for i, mint := range []string{"USDC", "USDC", "SOL"} {
			id := fmt.Sprint(i)
			r, err := w.checked().Transfer(w.Context(), payonce.TransferRequest{Record: record(id), To: alice, Amount: dec("0.51"), Mint: mint})
			w.must(err)
			if e := w.entry(id); !e.Fee.Equal(r.Fee) || !e.NetworkCost.Equal(r.NetworkCost) || !r.Fee.IsPositive() {
				w.Errorf("the receipt is %+v, and the entry %+v", r, e)
			}
			if sol = sol.Sub(r.NetworkCost); mint == "SOL" {
				sol = sol.Sub(r.Delivered).Sub(r.Fee)
			} else {
				usdc = usdc.Sub(r.Delivered).Sub(r.Fee)
			}
		}
		w.wantPaid(3)
		wantStrings(w, "balances", []string{usdc.String(), sol.String()}, balance("USDC"), balance(""))

		req := payout("trusted")
		req.Amount = dec("2.01")
		if r, err := w.trusting().Transfer(w.Context(), req); err != nil && !errors.Is(err, payonce.ErrShortPaid) || !r.Fee.Equal(dec("0.1201")) {
			w.Errorf("with TrustAPI: %+v, %v", r, err)
		}
	})
}

func TestAFinrockEntryShowsItsHashAndNetworkFee(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		tx, err := finrock.Wait(w.Context(), w.created(finrock, "1").ID)
		w.must(err)
		if e := w.entry("1"); e.Hash == "" || e.Hash != tx.Hash || !e.NetworkFee.IsPositive() || !e.NetworkFee.Equal(tx.NetworkFee) {
			w.Errorf("the transaction is %+v, and the entry %+v", tx, e)
		}
	})
}
