package acceptance

import (
	"bytes"
	"encoding/json"
	"errors"
	"log/slog"
	"regexp"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

const customer, changedMind = "the customer", "they changed their mind"

func (w *world) cancelAt(knot *payonce.Knot, req payonce.TransferRequest) error {
	_, err := knot.Cancel(w.Context(), req, customer, changedMind)
	return err
}

func (w *world) cancelAtFinrock() error {
	_, err := w.finrock().Cancel(w.Context(), withdrawal("1"), customer, changedMind)
	return err
}

// wantEveryClientToRefuse calls for payout-1 in every way, with its own payload and with another.
func (w *world) wantEveryClientToRefuse(outcome payonce.Outcome) {
	w.Helper()
	other := payout("1")
	other.Amount = dec("-1")
	api := fakeapi.Stripe()
	_, trusted := w.trusting().Transfer(w.Context(), payout("1"))
	_, checked := w.checked().Transfer(w.Context(), payout("1"))
	_, invalid := w.checked().Transfer(w.Context(), other)
	_, traded := w.checked().Trade(w.Context(), payonce.TradeRequest{Record: record("1"), From: "USDT", To: "USDC", Amount: dec("20")})
	_, created := w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
	for _, err := range []error{trusted, checked, invalid, traded, created, w.payAt(api, recipes.Stripe)} {
		wantError(w, err, outcome, notRetryable, payonce.ErrCancelled)
	}
	w.wantNonePaidAt(api)

	e := w.entry("1")
	last := e.History[len(e.History)-1]
	if !e.Cancelled || e.NeedsPerson || e.Outcome != outcome || !last.Cancelled || last.By != customer || last.Why != changedMind {
		w.Errorf("%+v", e)
	}
	if !bytes.HasPrefix(w.storedData(), []byte(`{"format":3,`)) {
		w.Errorf("a released worker would pay %s", w.storedData())
	}
}

func TestACancelledRecordIsNeverPaid(t *testing.T) {
	for name, client := range map[string]struct{ refuse, cancel func(*world) error }{
		"SolanaRPC": {
			func(w *world) error { _, err := w.checked().Transfer(w.Context(), payout("1")); return err },
			func(w *world) error { return w.cancelAt(w.checked(), payout("1")) },
		},
		"TrustAPI": {
			func(w *world) error { _, err := w.trusting().Transfer(w.Context(), payout("1")); return err },
			func(w *world) error { return w.cancelAt(w.trusting(), payout("1")) },
		},
		"Finrock": {
			func(w *world) error {
				_, err := w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
				return err
			},
			(*world).cancelAtFinrock,
		},
		"Transport": {
			func(w *world) error { return w.payThrough(answering(canned(400, "")), keepsItsKey) },
			func(w *world) error {
				_, err := w.journalled(nil, keepsItsKey).Cancel(w.Context(), record("1"), customer, changedMind)
				return err
			},
		},
	} {
		for _, triedFirst := range []bool{false, true} {
			t.Run(name, func(t *testing.T) {
				inWorld(t, func(w *world) {
					if triedFirst {
						w.box.Knot.Script(sandbox.Refuse)
						w.box.Finrock.Script(sandbox.Refuse)
						if client.refuse(w) == nil {
							w.Fatal("it was not refused")
						}
					}
					w.must(client.cancel(w))
					w.box.Knot.SetDown(true)
					began := time.Now()
					if w.must(client.cancel(w)); time.Since(began) > time.Minute {
						w.Errorf("a repeat took %v", time.Since(began))
					}
					w.box.Knot.SetDown(false)
					w.wantEveryClientToRefuse(payonce.NotExecuted)
					w.wantPaid(0)
				})
			})
		}
	}
}

func TestCancelAndAJobNeverBothSucceed(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.Refuse, sandbox.FailAfterPaying, sandbox.LoseRequest, sandbox.Slow(2 * time.Minute)} {
		for _, jobAfter := range []time.Duration{-time.Minute, -time.Second, 0, time.Second, 2 * time.Minute} {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(fault)
				var cancelErr, payErr error
				var both sync.WaitGroup
				both.Go(func() {
					time.Sleep(time.Minute + jobAfter)
					_, payErr = w.checked(oneAttempt).Transfer(w.Context(), payout("1"))
				})
				both.Go(func() {
					time.Sleep(time.Minute)
					cancelErr = w.cancelAt(w.checked(), payout("1"))
				})
				both.Wait()
				time.Sleep(10 * time.Minute)
				paid := len(w.box.Payments())
				if cancelErr == nil && paid > 0 || errors.Is(cancelErr, payonce.ErrNotExecuted) || jobAfter > 0 && !errors.Is(payErr, payonce.ErrCancelled) {
					w.Errorf("%v, %v later: %d payments, Cancel gave %v, and the job %v", fault, jobAfter, paid, cancelErr, payErr)
				}
			})
		}
	}
}

func TestCancelChecksARecordInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseRequest, sandbox.LoseReply)
		paid := payout("2")
		paid.To = bob
		for _, req := range []payonce.TransferRequest{payout("1"), paid} {
			_, _ = w.checked().Transfer(w.within(time.Second), req)
		}
		wantError(w, w.cancelAt(w.checked(), paid), payonce.Succeeded, notRetryable, payonce.ErrConflict)

		// The proof and the cancellation's own wait may not fit in one call.
		if err := w.cancelAt(w.checked(), payout("1")); err != nil {
			wantError(w, err, payonce.Unknown, retryable)
			w.must(w.cancelAt(w.checked(), payout("1")))
		}
		w.wantEveryClientToRefuse(payonce.NotExecuted)
		w.wantPaid(1)
	})
}

func TestCancelRefusesWhatOnlyASendCanSettle(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
		wantError(w, w.cancelAtFinrock(), payonce.Unknown, notRetryable, payonce.ErrBlocked)

		_, err := w.finrock().Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "a guess"})
		w.must(err)
		wantError(w, w.cancelAtFinrock(), payonce.Unknown, notRetryable, payonce.ErrBlocked)
		w.created(w.finrock(), "1")
		w.wantPaid(1)
		wantError(w, w.cancelAtFinrock(), payonce.Succeeded, notRetryable, payonce.ErrConflict)
	})
}

func TestCancelNamesTheClientThatCanCancel(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.Script(sandbox.Refuse)
		_, _ = w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
		err := w.cancelAt(w.checked(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
		wantText(w, err, "Finrock client", "")

		_, err = w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Wallet = "other" }).Cancel(w.Context(), withdrawal("1"), customer, changedMind)
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
		_, err = w.finrock(withoutJournal).Cancel(w.Context(), withdrawal("1"), customer, changedMind)
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)
		_, err = w.finrock().Cancel(w.Context(), withdrawal("1"), customer, "")
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)
		if w.entry("1").Cancelled {
			w.Error("it is cancelled")
		}
	})
}

func TestCancelOfAFailedRecordReadsEveryTransaction(t *testing.T) {
	for _, revived := range []int{0, 1} {
		inWorld(t, func(w *world) {
			first, second := w.failedTwice(withdrawal("1"))
			_, _ = w.finrock().Check(w.Context(), record("1"))
			w.box.Finrock.SetDown(true)
			wantError(w, w.cancelAtFinrock(), payonce.Unknown, retryable)
			w.box.Finrock.SetDown(false)

			w.must(w.cancelAtFinrock())
			w.wantEveryClientToRefuse(payonce.Failed)
			_, err := w.finrock().Reissue(w.Context(), second, withdrawal("1"))
			wantError(w, err, payonce.Failed, notRetryable, payonce.ErrCancelled)
			w.wantPaid(0)

			w.box.Finrock.SetStatus([]string{first, second}[revived], "Success")
			wantError(w, w.cancelAtFinrock(), payonce.Succeeded, notRetryable, payonce.ErrDisputed)
			if e := w.entry("1"); e.Cancelled || !e.NeedsPerson {
				w.Errorf("%+v", e)
			}
			w.wantPaid(1)
		})
	}
}

func TestACancelledRecordThatIsImportedIsDisputed(t *testing.T) {
	inWorld(t, func(w *world) {
		w.must(w.cancelAt(w.checked(), payout("1")))
		byHand := w.box.Solana.Pay(alice, "USDC", dec("25"))
		time.Sleep(time.Minute)
		entry, err := w.checked().Import(w.Context(), payout("1"), paidWith(byHand))
		if w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrDisputed); !entry.NeedsPerson || entry.Cancelled {
			w.Errorf("%+v", entry)
		}
		w.wantPaid(1)
	})
}

func TestCancelFindsASendThatTheJournalHasForgotten(t *testing.T) {
	corrected := payout("1")
	corrected.Amount = dec("30")
	for name, test := range map[string]struct {
		faults    []sandbox.Fault
		sendFor   time.Duration
		cancelled payonce.TransferRequest
	}{
		"paid long ago":           {nil, time.Hour, payout("1")},
		"still on its way":        {[]sandbox.Fault{sandbox.Delayed(29 * time.Second).LandingLate()}, time.Second, payout("1")},
		"still running":           {[]sandbox.Fault{sandbox.Slow(100 * time.Second)}, time.Second, payout("1")},
		"paid behind a 500":       {[]sandbox.Fault{sandbox.FailAfterPaying.LandingLate()}, time.Second, payout("1")},
		"running under a new key": {[]sandbox.Fault{sandbox.FailBeforePaying, sandbox.Slow(8 * time.Minute)}, 4 * time.Minute, payout("1")},
		"with another amount":     {nil, time.Hour, corrected},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Knot.Script(test.faults...)
				_, _ = w.checked().Transfer(w.within(test.sendFor), payout("1"))
				w.journal.Journal = payonce.NewMemoryJournal()
				for range 3 {
					if err := w.cancelAt(w.checked(), test.cancelled); err == nil || errors.Is(err, payonce.ErrNotExecuted) {
						w.Fatalf("got %v", err)
					}
				}
				w.wantPaid(1)
			})
		})
	}
}

func TestCancelSearchesForTheRequestAndForTheJournalsPayload(t *testing.T) {
	toBob := payout("1")
	toBob.To = bob
	for _, paid := range []string{alice, bob} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(sandbox.Refuse)
			_, _ = w.checked().Transfer(w.Context(), payout("1"))
			w.box.Solana.Pay(paid, "USDC", dec("25"))
			wantError(w, w.cancelAt(w.checked(), toBob), payonce.Unknown, notRetryable, payonce.ErrBlocked)
			if e := w.entry("1"); len(e.LookAlikes) != 1 || e.Payload[0].Value != paid {
				w.Errorf("%+v", e)
			}
			w.wantPaid(1)
		})
	}
}

func TestHowLongCancelTakes(t *testing.T) {
	inWorld(t, func(w *world) {
		malformed := payout("2")
		malformed.To = "nobody"
		began := time.Now()
		w.box.Knot.SetDown(true)
		if w.must(w.cancelAt(w.checked(), malformed)); time.Since(began) > 0 {
			w.Errorf("a request that could never be sent took %v", time.Since(began))
		}
		w.box.Knot.SetDown(false)

		w.must(w.cancelAt(w.checked(func(cfg *payonce.KnotConfig) { cfg.Retry.MaxElapsed = time.Minute }), payout("1")))
		if took := time.Since(began); took < 2*time.Minute || took > 210*time.Second {
			w.Errorf("it took %v", took)
		}
		w.Logf("%v, with %d requests to Knot and %d to the node", time.Since(began), len(w.box.Knot.Requests()), w.box.Solana.Calls())
	})
}

func TestAClosedRecordThatCanStillBePaidSaysSo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ended(w.finrock(), "Failed")
		entry, err := payonce.CloseRecord(w.Context(), w.journal, record("1"), "on-call", "it is not owed")
		if w.must(err); !strings.Contains(entry.Advice, "can still pay it") || !strings.Contains(entry.Advice, "Cancel") {
			w.Error(entry.Advice)
		}
	})
}

func TestACallForACancelledRecordRaisesNoAlert(t *testing.T) {
	inWorld(t, func(w *world) {
		var out bytes.Buffer
		w.must(w.cancelAtFinrock())
		finrock := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Logger = slog.New(slog.NewTextHandler(&out, nil)) })
		_, _ = finrock.CreateTransaction(w.Context(), withdrawal("1"))
		if !strings.Contains(out.String(), "level=INFO") || !strings.Contains(out.String(), "cancelled") {
			w.Error(out.String())
		}
	})
}

func TestWaitSaysThatACancelledTransactionFailed(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failed := w.ended(finrock, "Failed")
		w.must(w.cancelAtFinrock())
		_, err := finrock.Wait(w.Context(), failed)
		wantError(w, err, payonce.Failed, notRetryable, payonce.ErrCancelled)
		w.wantPaid(0)
	})
}

func TestCancelNeedsTheRequestOfARecordThatTheJournalLacks(t *testing.T) {
	inWorld(t, func(w *world) {
		w.paidAndForgotten(payout("1"))
		err := w.cancelAt(w.checked(), payonce.TransferRequest{Record: record("1")})
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)

		w.box.Knot.Script(sandbox.Refuse)
		_, _ = w.checked().Transfer(w.Context(), toOwnRecipient("2"))
		w.must(w.cancelAt(w.checked(), payonce.TransferRequest{Record: record("2")}))
		w.wantPaid(1)
	})
}

func TestAPaymentThatCancelFindsUnderTheKeyHasItsTrueAmount(t *testing.T) {
	inWorld(t, func(w *world) {
		w.pay(w.checked(), payout("1"))
		w.loseJournal()
		wantError(w, w.cancelAt(w.checked(), payout("1")), payonce.Succeeded, notRetryable, payonce.ErrConflict)
		if entry := w.entry("1"); !entry.Delivered.Equal(dec("25")) || entry.NeedsPerson {
			w.Errorf("%+v", entry)
		}
		w.wantPaid(1)
	})
}

func TestManyCancellationsAtOnceAllEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		var calls sync.WaitGroup
		for i := range 100 {
			calls.Go(func() {
				if err := w.cancelAt(knot, toOwnRecipient(strconv.Itoa(i))); err != nil {
					w.Error(err)
				}
			})
		}
		calls.Wait()
		w.wantPaid(0)
	})
}

func TestCancelEndsBesideABatch(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		var batch []payonce.TransferRequest
		for i := range 600 {
			row := toOwnRecipient("row" + strconv.Itoa(i))
			row.Amount = dec("0.1")
			batch = append(batch, row)
		}
		var paying sync.WaitGroup
		paying.Go(func() { _, _ = knot.TransferAll(w.Context(), batch, nil) }) // The ledger is counted below.
		time.Sleep(time.Minute)
		w.must(w.cancelAt(knot, payout("1")))
		paying.Wait()
		w.wantPaid(len(batch))
	})
}

func TestCancelAllowsForMaxNodeLag(t *testing.T) {
	inWorld(t, func(w *world) {
		w.must(w.cancelAt(w.checked(maxNodeLag(15*time.Minute)), payout("1")))
		w.wantPaid(0)
	}, sandbox.ClockDrift(-12*time.Minute))
}

func TestCancelRefusesATradeThatTheJournalHasForgotten(t *testing.T) {
	inWorld(t, func(w *world) {
		trade := payonce.TradeRequest{Record: record("1"), From: "USDC", To: "SOL", Amount: dec("20")}
		w.box.Knot.Script(sandbox.RateLimited)
		_, _ = w.checked(oneAttempt).Trade(w.Context(), trade)
		restore := w.backUp()
		_, err := w.checked().Trade(w.Context(), trade)
		w.must(err)
		restore()
		wantError(w, w.cancelAt(w.checked(), payout("1")), payonce.Unknown, notRetryable, payonce.ErrBlocked)
		w.wantPaid(1)
	})
}

// The last release stored a 408 or a 499 as a refusal.
func TestCancelDoubtsARefusalThatAProxyMayHaveGiven(t *testing.T) {
	for _, status := range []string{"408", "499"} {
		inWorld(t, func(w *world) {
			w.box.Finrock.Script(sandbox.Refuse)
			_, _ = w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
			w.storeRefusalAs(status)
			wantError(w, w.cancelAtFinrock(), payonce.Unknown, notRetryable, payonce.ErrBlocked)
			w.ended(w.finrock(), "Failed")
			w.must(w.cancelAtFinrock())
			w.wantPaid(0)
		})
		inWorld(t, func(w *world) {
			_ = w.payThrough(answering(canned(400, "")), keepsItsKey)
			w.storeRefusalAs(status)
			_, err := w.journalled(nil, keepsItsKey).Cancel(w.Context(), record("1"), customer, changedMind)
			wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
		})
	}
}

func (w *world) storeRefusalAs(status string) {
	w.editEntry(func(fields map[string]json.RawMessage) {
		fields["history"] = regexp.MustCompile(`"http_status":\d+`).ReplaceAll(fields["history"], []byte(`"http_status":`+status))
	})
}

func TestCancelRefusesWhileAReissueIsUnanswered(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.ended(w.finrock(), "Failed")
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).Reissue(w.Context(), first, withdrawal("1"))
		_, err := w.finrock().Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "a guess"})
		w.must(err)
		for _, status := range []string{"Pending", "Failed"} {
			w.box.Finrock.SetStatus(first, status)
			_, _ = w.finrock().Check(w.Context(), record("1"))
		}
		wantError(w, w.cancelAtFinrock(), payonce.Unknown, notRetryable, payonce.ErrBlocked)

		w.box.Finrock.Script(sandbox.RateLimited)
		_, _ = w.finrock().Reissue(w.Context(), first, withdrawal("1"))
		wantError(w, w.cancelAtFinrock(), payonce.Unknown, notRetryable, payonce.ErrBlocked)
		w.wantPaid(1)
	})
}

func TestAFailedTransactionAnswersTheRequestThatWasResolvedAsUnpaid(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.ended(w.finrock(), "Failed")
		w.loseJournal()
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
		_, err := w.finrock().Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "a guess"})
		w.must(err)
		_, _ = w.finrock().Wait(w.Context(), id)
		w.must(w.cancelAtFinrock())
		w.wantPaid(0)
	})
}

func TestCancellationsWithDeadlinesDoNotStarveEachOther(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		var jobs sync.WaitGroup
		for i := range 150 {
			jobs.Go(func() {
				for range 12 {
					_, err := knot.Cancel(w.within(15*time.Minute), toOwnRecipient(strconv.Itoa(i)), customer, changedMind)
					if err == nil {
						return
					}
					wantError(w, err, payonce.Unknown, retryable)
				}
				w.Errorf("job %d never had its turn", i)
			})
			time.Sleep(5 * time.Second)
		}
		jobs.Wait()
		w.wantPaid(0)
	})
}

func TestCancelRefusesARecordWhoseFailedTransactionWasForAnotherPayload(t *testing.T) {
	inWorld(t, func(w *world) {
		w.ended(w.finrock(), "Failed")
		w.loseJournal()
		changed := withdrawal("1")
		changed.Amount = dec("80")
		_, _ = w.finrock().CreateTransaction(w.Context(), changed)
		_, err := w.finrock().Cancel(w.Context(), changed, customer, changedMind)
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrConflict)
	})
}
