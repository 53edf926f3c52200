package acceptance

import (
	"context"
	"errors"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

var unpaid = payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "the explorer shows nothing"}

func paidWith(reference string) payonce.Resolution {
	return payonce.Resolution{Outcome: payonce.Succeeded, Reference: reference, By: "on-call", Why: "the explorer shows it"}
}

func (w *world) wantEntry(entry *payonce.Entry, err error, outcome payonce.Outcome, cause error) {
	w.Helper()
	if !errors.Is(err, cause) || entry == nil || entry.Outcome != outcome || entry.Held {
		w.Fatalf("want %v and the error %v, got %+v and %v", outcome, cause, entry, err)
	}
}

func TestCheckSettlesAndNeverSends(t *testing.T) {
	for fault, outcome := range map[sandbox.Fault]payonce.Outcome{
		sandbox.LoseReply: payonce.Succeeded, sandbox.Crash.LandingLate(): payonce.Succeeded, sandbox.LoseRequest: payonce.NotExecuted,
	} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.leaveInDoubt(payout("1"), fault)
				for range 2 {
					entry, err := w.checked().Check(w.Context(), record("1"))
					w.wantEntry(entry, err, outcome, nil)
				}
				if got := sends(w.box.Knot.Requests()); len(got) != 1 {
					w.Errorf("sent %q", got)
				}
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

func TestCheckFailsWhereItCannotLook(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.LoseReply)
		_, err := w.checked().Check(w.Context(), record("2"))
		wantIs(w, err, payonce.ErrNotFound)

		other := &world{w.T, sandbox.New(sandbox.Wallet("other")), w.journal}
		for _, knot := range []*payonce.Knot{other.checked(), w.trusting()} {
			entry, err := knot.Check(w.Context(), record("1"))
			w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
			entry, err = knot.Resolve(w.Context(), record("1"), unpaid)
			w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		}
		entry, err := w.finrock().Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)

		knot := w.checked()
		w.box.Solana.SetDown(true)
		if entry, err := knot.Resolve(w.Context(), record("1"), unpaid); err == nil || entry.Outcome != payonce.Unknown {
			w.Errorf("with the node down: %+v, %v", entry, err)
		}
	})
}

func TestUnpaidIsRefusedOnceTheChainShowsThePayment(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.LoseReply, sandbox.Crash.LandingLate()} {
		t.Run(fault.String(), func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.leaveInDoubt(payout("1"), fault)
				entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
				w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrConflict)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

// stuck leaves payout-1 at a dead end: someone else has paid its recipient another amount.
func (w *world) stuck(fault sandbox.Fault) {
	w.Helper()
	w.leaveInDoubt(payout("1"), fault)
	stray := w.box.Solana.Pay(alice, "USDC", dec("3"))
	entry, err := w.checked().Check(w.Context(), record("1"))
	if w.wantEntry(entry, err, payonce.Unknown, nil); !entry.NeedsPerson || !strings.Contains(entry.Note, stray) {
		w.Fatalf("the entry does not explain itself: %+v", entry)
	}
}

func TestAnInterruptedCheckKeepsADeadEnd(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stuck(sandbox.LoseRequest)
		knot, before := w.checked(), w.entry("1")
		_, _ = knot.Check(w.Context(), record("1"))
		w.box.Solana.SetDown(true)
		entry, err := knot.Check(w.within(time.Second), record("1"))
		if w.wantEntry(entry, err, payonce.Unknown, context.DeadlineExceeded); !entry.NeedsPerson || entry.Note != before.Note {
			w.Errorf("%+v", entry)
		}
	})
}

func TestUnpaidLetsTheRecordBePaidUnderAFreshKey(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stuck(sandbox.LoseRequest)
		entry, err := w.checked().Resolve(w.within(20*time.Second), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrBlocked) // it may yet land

		entry, err = w.checked().Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.NotExecuted, nil)
		if last := entry.History[len(entry.History)-1]; last.By != unpaid.By || last.Why != unpaid.Why || entry.NeedsPerson {
			w.Errorf("%+v", entry)
		}
		receipt, err := w.checked().Transfer(w.Context(), payout("1"))
		if w.must(err); receipt.Key != "payout-1~2" {
			w.Errorf("paid under %s", receipt.Key)
		}
		w.wantPaid(2)
	})
}

// The person looked before the payment landed.
func TestUnpaidIsRefusedIfThePaymentLandsWhileResolveWaits(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stuck(sandbox.FailAfterPaying.LandingLate())
		entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		_, _ = w.checked().Transfer(w.Context(), payout("1"))
		w.wantPaid(2)
	})
}

func TestPaidNeedsAReferenceThatPaysThisRecordAlone(t *testing.T) {
	inWorld(t, func(w *world) {
		others, err := w.checked().Transfer(w.Context(), payout("0"))
		w.must(err)
		toBob := w.box.Solana.Pay(bob, "USDC", dec("25"))
		w.stuck(sandbox.FailAfterPaying)
		for reference, cause := range map[string]error{others.Signature: payonce.ErrConflict, toBob: payonce.ErrConflict, "12345": payonce.ErrInvalid} {
			entry, err := w.checked().Resolve(w.Context(), record("1"), paidWith(reference))
			w.wantEntry(entry, err, payonce.Unknown, cause)
		}

		ours := w.box.Payments()[2].Reference
		entry, err := w.checked().Resolve(w.Context(), record("1"), paidWith(ours+"\n"))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		receipt, err := w.checked().Transfer(w.Context(), payout("1"))
		if w.must(err); receipt.Signature != ours || !receipt.Delivered.Equal(dec("25")) {
			w.Errorf("%+v", receipt)
		}
		entry, err = w.checked().Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrConflict)
		w.wantPaid(4)
	})
}

func TestResolvingATrade(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseRequest)
		_, err := w.checked().Trade(w.Context(), swap)
		wantError(w, err, payonce.Unknown, notRetryable)
		start := time.Now()
		entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
		if w.wantEntry(entry, err, payonce.NotExecuted, nil); time.Since(start) < time.Minute {
			w.Errorf("resolved after %v, before a blockhash can expire", time.Since(start))
		}
		_, err = w.checked().Trade(w.Context(), swap)
		w.must(err)
		w.wantPaid(1)
	})
}

func TestAHeldRecordIsNotResolved(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.Hang)
		var wg sync.WaitGroup
		wg.Go(func() { _, _ = w.checked().Transfer(w.Context(), payout("1")) })
		time.Sleep(time.Second)
		if entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid); !errors.Is(err, payonce.ErrBlocked) || !entry.Held {
			w.Errorf("%+v, %v", entry, err)
		}
		entry, err := w.checked().Check(w.Context(), record("1")) // waits for the worker
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		wg.Wait()
	})
}

func TestWithTrustAPIUnpaidWaitsUntilTheKeyIsStopped(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseRequest)
		knot := w.trusting(oneAttempt)
		_, _ = knot.Transfer(w.Context(), payout("1"))
		time.Sleep(23*time.Hour - time.Second)
		entry, err := knot.Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrBlocked)

		if time.Sleep(time.Second); !w.entry("1").NeedsPerson {
			w.Error("the entry does not ask for a person")
		}
		entry, err = knot.Resolve(w.Context(), record("1"), unpaid)
		w.wantEntry(entry, err, payonce.NotExecuted, nil)
		_, err = knot.Transfer(w.Context(), payout("1"))
		if w.must(err); w.wantPaid(1)[0].Key != "payout-1~2" {
			w.Errorf("sent %q", sends(w.box.Knot.Requests()))
		}
	})
}

func TestCheckAndResolveOnFinrock(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Retry.MaxAttempts = 1 })
		w.box.Finrock.Script(sandbox.None, sandbox.LoseReply, sandbox.LoseRequest)
		for _, id := range []string{"pending", "lost", "unsent"} {
			_, _ = finrock.CreateTransaction(w.Context(), withdrawal(id))
		}
		entry, err := finrock.Resolve(w.Context(), record("pending"), unpaid)
		w.wantEntry(entry, err, payonce.Pending, payonce.ErrBlocked)
		paid := w.wantPaid(2)

		entry, err = finrock.Resolve(w.Context(), record("unsent"), paidWith(paid[1].Reference))
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		entry, err = finrock.Check(w.Context(), record("pending"))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		entry, err = finrock.Check(w.Context(), record("lost"))
		w.wantEntry(entry, err, payonce.Unknown, nil)
		entry, err = finrock.Resolve(w.Context(), record("lost"), paidWith(paid[1].Reference))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		entry, err = finrock.Resolve(w.Context(), record("unsent"), unpaid)
		w.wantEntry(entry, err, payonce.NotExecuted, nil)
		w.wantPaid(2)

		_, err = finrock.CreateTransaction(w.Context(), withdrawal("unsent"))
		if w.must(err); w.wantPaid(3)[2].Key != "payout-unsent" {
			w.Errorf("sent %q", sends(w.box.Finrock.Requests()))
		}
	})
}

func TestBadResolutions(t *testing.T) {
	inWorld(t, func(w *world) {
		for field, r := range map[string]payonce.Resolution{
			"Outcome":    {By: "a", Why: "b"},
			"Reference":  {Outcome: payonce.Succeeded, By: "a", Why: "b"},
			"takes none": {Outcome: payonce.NotExecuted, Reference: "x", By: "a", Why: "b"},
			"By":         {Outcome: payonce.NotExecuted, By: " ", Why: "b"},
			"Why":        {Outcome: payonce.NotExecuted, By: "a", Why: "\x1b[2J"},
			"limit":      {Outcome: payonce.NotExecuted, By: "a", Why: strings.Repeat("b", 5000)},
		} {
			_, err := w.checked().Resolve(w.Context(), record("1"), r)
			if wantIs(w, err, payonce.ErrInvalid); !strings.Contains(err.Error(), field) {
				w.Errorf("%s is not named: %v", field, err)
			}
		}
	})
}

func TestAnOutageDoesNotGrowTheHistory(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetDown(true)
		for range 100 {
			_, _ = w.trusting().Transfer(w.Context(), payout("1"))
		}
		w.box.Knot.SetDown(false)
		_, err := w.trusting().Transfer(w.Context(), payout("1"))
		w.must(err)
		history, attempts := w.entry("1").History, 0
		for _, e := range history {
			attempts += 1 + e.Repeats
		}
		if len(history) != 33 || attempts != 501 || history[32].Ending != payonce.EndingAccepted {
			w.Errorf("%d events count %d attempts", len(history), attempts)
		}
	})
}

func TestLookupAndList(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.FailBeforePaying)
		receipt, err := w.checked().Transfer(w.Context(), payout("old"))
		w.must(err)
		time.Sleep(time.Hour)
		w.leaveInDoubt(payout("new"), sandbox.LoseReply)

		entry, err := payonce.LookupReference(w.Context(), w.journal, receipt.Signature)
		w.must(err)
		want := []payonce.Field{{Name: "To", Value: alice}, {Name: "Amount", Value: "25"}, {Name: "Mint", Value: sandbox.USDC}}
		if entry.Record != record("old") || entry.Wallet != w.box.Knot.Wallet || entry.ExplorerURL != receipt.ExplorerURL || !slices.Equal(entry.Payload, want) {
			w.Errorf("%+v", entry)
		}
		var story []string
		for _, e := range entry.History {
			story = append(story, strings.TrimSpace(e.Key+" "+string(e.Ending)+" "+e.Outcome.String()))
		}
		if want := []string{"payout-old server_error Unknown", "NotExecuted", "payout-old~2 accepted Pending", "Succeeded"}; !slices.Equal(story, want) {
			w.Errorf("the history is %q", story)
		}
		_, err = payonce.Lookup(w.Context(), w.journal, record("never"))
		wantIs(w, err, payonce.ErrNotFound)

		for want, filter := range map[string]payonce.Filter{
			"old new ": {}, "new ": {Outcomes: []payonce.Outcome{payonce.Unknown, payonce.Pending}}, "old ": {OlderThan: time.Hour},
		} {
			got := ""
			for entry, err := range payonce.List(w.Context(), w.journal, filter) {
				w.must(err)
				got += entry.Record.ID + " "
			}
			if got != want {
				w.Errorf("%+v lists %q, want %q", filter, got, want)
			}
		}
	})
}

func TestAReferenceThatCannotBeLookedUpIsMarkedUnverified(t *testing.T) {
	elsewhere := sandbox.New().Solana.Pay(bob, "USDC", dec("1"))
	for name, resolve := range map[string]func(*world) (*payonce.Entry, error){
		"SolanaRPC": func(w *world) (*payonce.Entry, error) {
			w.stuck(sandbox.LoseRequest)
			w.box.Solana.Prune()
			return w.checked().Resolve(w.Context(), record("1"), paidWith(elsewhere))
		},
		"liquidity": func(w *world) (*payonce.Entry, error) {
			w.box.Knot.Script(sandbox.RefuseAfterPaying)
			_, _ = w.checked().AddLiquidity(w.Context(), deposit)
			return w.checked().Resolve(w.Context(), deposit.Record, paidWith("6f1c1f0e-7f0b-4c57-9d3c-0c8f4b1f2a77"))
		},
		"TrustAPI": func(w *world) (*payonce.Entry, error) {
			w.box.Knot.Script(sandbox.LoseReply)
			_, _ = w.trusting(oneAttempt).Transfer(w.Context(), payout("1"))
			return w.trusting().Resolve(w.Context(), record("1"), paidWith(elsewhere))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				entry, err := resolve(w)
				if w.wantEntry(entry, err, payonce.Succeeded, nil); !entry.History[len(entry.History)-1].Unverified {
					w.Errorf("%+v", entry.History)
				}
			})
		})
	}
}

func TestPaidOnFinrockIsRefusedForAnIDThatFinrockDoesNotKnow(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.Script(sandbox.LoseRequest)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
		entry, err := w.finrock().Resolve(w.Context(), record("1"), paidWith("0xdeadbeef"))
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		w.created(w.finrock(), "1")
		w.wantPaid(1)
	})
}

func TestPaidOnFinrockNeedsThisPaymentToHaveSucceeded(t *testing.T) {
	for name, reply := range map[string]string{
		"failed":         `{"id":"tx","status":"Failed"}`,
		"another amount": `{"id":"tx","status":"Success","amount":7}`,
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Finrock.Script(sandbox.Hang)
				_, _ = w.finrock().CreateTransaction(w.within(time.Second), withdrawal("1"))
				entry, err := w.finrock(answering(canned(200, reply)).asFinrock).Resolve(w.Context(), record("1"), paidWith("tx"))
				w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
			})
		})
	}
}

func TestAResolvedRecordsLatePaymentIsNotTheNextOnes(t *testing.T) {
	inWorld(t, func(w *world) {
		w.stuck(sandbox.FailAfterPaying.LandingLate())
		entry, err := w.checked().Resolve(w.Context(), record("1"), paidWith(w.box.Payments()[0].Reference))
		w.wantEntry(entry, err, payonce.Succeeded, nil)

		// The late payment belongs to no record, so it holds the next one until a person rules it out.
		_, err = w.checked().Transfer(w.Context(), payout("2"))
		w.wantHeld(err, "2", w.wantPaid(2)[1].Reference)
		entry, err = w.checked().Resolve(w.Context(), record("2"), unpaid)
		w.wantEntry(entry, err, payonce.NotExecuted, nil)

		w.box.Knot.Script(sandbox.FailBeforePaying)
		receipt, err := w.checked().Transfer(w.Context(), payout("2"))
		if w.must(err); w.wantPaid(3)[2].Reference != receipt.Signature {
			w.Errorf("%+v", receipt)
		}
	})
}
