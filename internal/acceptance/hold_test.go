package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"slices"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

func journalSince(since time.Time) func(*payonce.KnotConfig) {
	return func(cfg *payonce.KnotConfig) { cfg.JournalSince = since }
}

// keepSignedIn keeps a client's session alive past the week that a token lasts.
func (w *world) keepSignedIn(cfg *payonce.KnotConfig) {
	source, err := payonce.RenewingToken(w.Context(), payonce.SessionConfig{
		Token: cfg.Token, HTTPTransport: w.box, Store: func(context.Context, string) error { return nil },
	})
	w.must(err)
	cfg.Token = ""
	cfg.TokenSource = source
}

// loseJournal empties the journal under all clients, those that are running included.
func (w *world) loseJournal() {
	w.journal.mu.Lock()
	defer w.journal.mu.Unlock()
	w.journal.Journal = payonce.NewMemoryJournal()
}

// paidAndForgotten pays a record, and has both the journal and Knot forget it. It returns the signature.
func (w *world) paidAndForgotten(req payonce.TransferRequest) string {
	w.Helper()
	receipt, err := w.checked().Transfer(w.Context(), req)
	w.must(err)
	w.loseJournal()
	w.box.Knot.Restart()
	return receipt.Signature
}

// wantHeld checks that a call's error and the record's entry both name the signatures, newest first.
func (w *world) wantHeld(err error, id string, signatures ...string) {
	w.Helper()
	wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
	wantInError(w, err, signatures...)
	entry := w.entry(id)
	var named []string
	for _, l := range entry.LookAlikes {
		named = append(named, l.Signature)
		wantInError(w, err, l.Time.Format(time.RFC3339))
	}
	if entry.Outcome != payonce.Unknown || !entry.NeedsPerson || !slices.Equal(named, signatures) {
		w.Fatalf("want it held by %q: %+v", signatures, entry)
	}
}

func (w *world) storedFormat(id string) string {
	row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-"+id)
	w.must(err)
	_, rest, _ := bytes.Cut(row.Data, []byte(`"format":`))
	return string(rest[:1])
}

func TestAForgottenPaymentHoldsItsRecord(t *testing.T) {
	for _, mint := range []string{"USDC", "PYUSD", "SOL"} {
		for _, after := range []time.Duration{0, 29 * day} {
			t.Run(fmt.Sprint(mint, after), func(t *testing.T) {
				inWorld(t, func(w *world) {
					req := payonce.TransferRequest{Record: record("1"), To: alice, Amount: dec("0.5"), Mint: mint}
					signature := w.paidAndForgotten(req)
					knot := w.checked(w.keepSignedIn)
					time.Sleep(after)
					for range 2 {
						_, err := knot.Transfer(w.Context(), req)
						w.wantHeld(err, "1", signature)
						// Neither time nor a list without the payment releases it.
						time.Sleep(40 * day)
						w.box.Solana.Hide(signature)
					}
					entry, err := knot.Check(w.Context(), record("1"))
					w.wantEntry(entry, err, payonce.Unknown, nil)
					wantStrings(w, "format", []string{w.storedFormat("1")}, "2")

					entry, err = knot.Resolve(w.Context(), record("1"), paidWith(signature))
					w.wantEntry(entry, err, payonce.Succeeded, nil)
					if receipt, err := knot.Transfer(w.Context(), req); err != nil || !receipt.Delivered.Equal(req.Amount) || !receipt.Fee.IsPositive() || entry.LookAlikes != nil {
						w.Errorf("%+v, %+v, %v", entry, receipt, err)
					}
					wantStrings(w, "format", []string{w.storedFormat("1")}, "1")
					w.wantPaid(1)
					w.wantSends(1)
				})
			})
		}
	}
}

func TestAForgottenPaymentThatKnotStillHasIsTheRecords(t *testing.T) {
	for fault, key := range map[sandbox.Fault]string{sandbox.None: "payout-1", sandbox.FailOnChain: "payout-1~2"} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(fault)
			knot := w.checked()
			first, err := knot.Transfer(w.Context(), payout("1"))
			w.must(err)
			sent := len(sends(w.box.Knot.Requests()))
			w.loseJournal() // The client keeps running, and must not trust what it has seen of the journal.
			again, err := knot.Transfer(w.Context(), payout("1"))
			if err != nil || again.Signature != first.Signature || again.Key != key || !again.Replayed {
				w.Errorf("%+v, %v", again, err)
			}
			w.wantPaid(1)
			w.wantSends(sent)
		})
	}
}

func TestAForgottenShortPaymentHoldsItsRecord(t *testing.T) {
	for name, cause := range map[string]func(*world){
		"a deducted fee": func(w *world) { w.box.Knot.SetBalance("USDC", dec("25")) },
		"another owner":  func(w *world) { w.box.Solana.Reassign(alice, "USDC", bob) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				receipt, err := w.checked(w.atSend(func() { cause(w) })).Transfer(w.Context(), payout("1"))
				wantIs(w, err, payonce.ErrShortPaid)
				w.loseJournal()
				w.box.Knot.Restart()
				// The checks before a send would refuse it too, and say that no money moved.
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.wantHeld(err, "1", receipt.Signature)
				w.wantPaid(1)
			})
		})
	}
}

func TestARecordThatWasRefusedInTheBackupIsHeldToo(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.Refuse)
		_, _ = w.checked().Transfer(w.Context(), payout("1"))
		restore := w.backUp()
		signature := w.paidAndForgotten(payout("1"))
		restore()
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.wantHeld(err, "1", signature)
		w.wantPaid(1)
	})
}

func TestWhatReleasesAHeldRecord(t *testing.T) {
	for name, release := range map[string]func(w *world, signature string) *payonce.Knot{
		"it is dismissed": func(w *world, _ string) *payonce.Knot {
			entry, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
			w.wantEntry(entry, err, payonce.NotExecuted, nil)
			wantStrings(w, "format", []string{w.storedFormat("1")}, "1")
			return w.checked()
		},
		"it is imported": func(w *world, signature string) *payonce.Knot {
			entry, err := w.checked().Import(w.Context(), payout("by-hand"), paidWith(signature))
			w.wantEntry(entry, err, payonce.Succeeded, nil)
			return w.checked()
		},
		"it is older than the journal": func(w *world, _ string) *payonce.Knot { return w.checked(journalSince(time.Now())) },
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				signature := w.box.Solana.Pay(alice, "USDC", dec("25"))
				time.Sleep(time.Minute)
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.wantHeld(err, "1", signature)

				// A held record has left its lane.
				other := payout("another amount")
				other.Amount = dec("7")
				_, err = w.checked().Transfer(w.Context(), other)
				w.must(err)

				receipt, err := release(w, signature).Transfer(w.Context(), payout("1"))
				if w.must(err); receipt.Key != "payout-1" || receipt.Signature != w.wantPaid(3)[2].Reference {
					w.Errorf("%+v", receipt)
				}
				if name == "it is dismissed" { // That counted for one record alone.
					_, err = w.checked().Transfer(w.Context(), payout("2"))
					w.wantHeld(err, "2", signature)
				}
			})
		})
	}
}

func TestOneForgottenPaymentSettlesOneOfTwoEqualRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("1"))
		for _, id := range []string{"1", "2"} {
			_, err := w.checked().Transfer(w.Context(), payout(id))
			w.wantHeld(err, id, signature)
		}
		entry, err := w.checked().Resolve(w.Context(), record("1"), paidWith(signature))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		entry, err = w.checked().Resolve(w.Context(), record("2"), paidWith(signature))
		w.wantEntry(entry, err, payonce.NotExecuted, payonce.ErrConflict)
		_, err = w.checked().Transfer(w.Context(), payout("2"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestNothingIsSentWhileALookAlikeCannotBeRuledOut(t *testing.T) {
	for _, method := range []string{"getTransaction", listMethod} {
		for _, fault := range []sandbox.NodeFault{sandbox.NodeNull, sandbox.NodeFail} {
			inWorld(t, func(w *world) {
				signature := w.paidAndForgotten(payout("1"))
				w.box.Solana.SetMethodFault(method, fault)
				other := payout("2")
				other.Amount = dec("7")
				for _, req := range []payonce.TransferRequest{payout("1"), other} {
					_, err := w.checked().Transfer(w.Context(), req)
					wantError(w, err, payonce.Unknown, retryable)
				}
				w.wantSends(1)

				w.box.Solana.Restore()
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.wantHeld(err, "1", signature)
				_, err = w.checked().Transfer(w.Context(), other)
				w.must(err)
				w.wantPaid(2)
			})
		}
	}
}

func TestAnUnreadLookAlikeThatTheNodeHasPrunedNeedsAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		signature := w.paidAndForgotten(payout("1"))
		w.box.Solana.SetMethodFault("getTransaction", sandbox.NodeNull)
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, retryable)

		w.box.Solana.Restore()
		w.box.Solana.Prune()
		time.Sleep(time.Minute)
		_, err = w.checked().Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, notRetryable)
		wantInError(w, err, "no longer reaches back to "+signature)
		if !w.entry("1").NeedsPerson {
			w.Error("the entry does not ask for a person")
		}
		entry, err := w.checked().Resolve(w.Context(), record("1"),
			payonce.Resolution{Outcome: payonce.Succeeded, Reference: signature, By: "ada", Why: "an explorer shows it"})
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		w.wantPaid(1)
	})
}

// The backup has record 1 in doubt. It was never paid, and two later payments to its recipient are forgotten.
func TestAForgottenPaymentHoldsItsRecordBehindOneThatNeedsAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
		backup := w.journal.Journal
		w.loseJournal()
		unlike := payout("3")
		unlike.Amount = dec("7")
		for _, req := range []payonce.TransferRequest{payout("2"), unlike} {
			w.box.Knot.Restart()
			_, err := w.checked().Transfer(w.Context(), req)
			w.must(err)
		}
		w.box.Knot.Restart()
		w.journal.Journal = backup

		_, err := w.checked().Transfer(w.Context(), payout("2"))
		w.wantHeld(err, "2", w.wantPaid(2)[0].Reference)
	})
}

func TestAForgottenPaymentIsNotCalledUnpaidWhileItsLaneIsTaken(t *testing.T) {
	for name, trouble := range map[string]func(*world){
		"it cannot be read": func(w *world) { w.box.Solana.SetMethodFault("getTransaction", sandbox.NodeNull) },
		"its hold cannot be saved": func(w *world) {
			w.journal.set(nil, func(row payonce.Row) error {
				if bytes.Contains(row.Data, []byte("held_by")) {
					return errors.New("the database is down")
				}
				return nil
			})
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.paidAndForgotten(payout("1"))
				unlike := payout("2")
				unlike.Amount = dec("7")
				w.leaveInDoubt(unlike, sandbox.FailBeforePaying)
				trouble(w)
				_, err := w.checked().Transfer(w.within(time.Second), payout("1"))
				wantIs(w, err, payonce.ErrOutcomeUnknown)
				w.wantPaid(1)
			})
		})
	}
}

// A settledElsewhereJournal shows record 1 as the owner of the first payment. That is what a worker sees if
// the journal is rolled back, and a second worker then settles the record at the version that the first one has.
type settledElsewhereJournal struct {
	payonce.Journal
	box *sandbox.Sandbox
}

func (j settledElsewhereJournal) Load(ctx context.Context, by payonce.Column, value string) (payonce.Row, error) {
	if paid := j.box.Payments(); by == payonce.ByReference && len(paid) > 0 && value == paid[0].Reference {
		return j.Journal.Load(ctx, payonce.ByID, "payout-1")
	}
	return j.Journal.Load(ctx, by, value)
}

func TestARecordsOwnClaimDoesNotHideItsPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		w.journal.Journal = settledElsewhereJournal{w.journal.Journal, w.box}
		w.box.Knot.Script(sandbox.FailAfterPaying)
		_, err := w.checked().Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}

func TestAWeeklyPaymentIsNeverHeld(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked(w.keepSignedIn)
		for week := range 8 {
			w.box.Knot.Script([]sandbox.Fault{sandbox.None, sandbox.FailAfterPaying, sandbox.FailOnChain}[week%3])
			w.box.Solana.Send(bob, alice, "USDC", dec("25"))
			_, err := knot.Transfer(w.Context(), payout(fmt.Sprint(week)))
			w.must(err)
			time.Sleep(7 * day)
		}
		w.wantPaid(8)
	})
}

func TestAPaymentOlderThanThirtyDaysHoldsNothing(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.Pay(alice, "USDC", dec("25"))
		knot := w.checked(w.keepSignedIn)
		time.Sleep(30*day + time.Minute)
		_, err := knot.Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestJournalSinceIsAPastDateForSolanaRPC(t *testing.T) {
	for _, cfg := range []payonce.KnotConfig{
		{SolanaRPC: "https://node.test", JournalSince: time.Now().Add(time.Hour)},
		{TrustAPI: true, JournalSince: time.Now()},
	} {
		cfg.BaseURL, cfg.Token, cfg.Journal = "https://knot.test", "token", payonce.NewMemoryJournal()
		_, err := payonce.NewKnot(cfg)
		wantIs(t, err, payonce.ErrInvalid)
		wantInError(t, err, "JournalSince")
	}
}

func TestImportTakesNoSignatureOnTrust(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		taken, err := knot.Transfer(w.Context(), payout("0"))
		w.must(err)
		ours := w.box.Solana.Pay(alice, "USDC", dec("25"))
		wrong := []string{
			taken.Signature, w.box.Solana.Pay(bob, "USDC", dec("25")), w.box.Solana.Pay(alice, "USDC", dec("26")),
			w.box.Solana.Pay(alice, "USDT", dec("25")), w.box.Solana.Send(bob, alice, "USDC", dec("25")),
			sandbox.New().Solana.Pay(bob, "USDC", dec("1")),
		}
		time.Sleep(time.Minute)
		for _, signature := range wrong {
			entry, err := knot.Import(w.Context(), payout("1"), paidWith(signature))
			if wantIs(w, err, payonce.ErrConflict); entry != nil {
				w.Errorf("a refusal left %+v", entry)
			}
		}
		for client, r := range map[*payonce.Knot]payonce.Resolution{w.checked(): unpaid, knot: paidWith("12345"), w.trusting(): paidWith(ours)} {
			_, err := client.Import(w.Context(), payout("1"), r)
			wantIs(w, err, payonce.ErrInvalid)
		}

		for range 2 {
			entry, err := knot.Import(w.Context(), payout("1"), paidWith(ours+"\n"))
			if w.wantEntry(entry, err, payonce.Succeeded, nil); len(entry.History) != 1 || entry.History[0].By == "" || !entry.Delivered.Equal(dec("25")) {
				w.Errorf("%+v", entry)
			}
		}
		entry, err := knot.Import(w.Context(), payout("0"), paidWith(ours))
		w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrConflict)
		if receipt, err := knot.Transfer(w.Context(), payout("1")); err != nil || receipt.Signature != ours {
			w.Errorf("%+v, %v", receipt, err)
		}
		w.wantPaid(5)
	})
}

// Were the payment taken from a record in doubt, that record would be proved unpaid and sent again.
func TestImportAndResolveDoNotTakeThePaymentOfARecordInDoubt(t *testing.T) {
	for name, claim := range map[string]func(w *world, req payonce.TransferRequest, signature string) (*payonce.Entry, error){
		"Import": func(w *world, _ payonce.TransferRequest, signature string) (*payonce.Entry, error) {
			return w.checked().Import(w.Context(), payout("imported"), paidWith(signature))
		},
		"Resolve": func(w *world, req payonce.TransferRequest, signature string) (*payonce.Entry, error) {
			return w.checked().Resolve(w.Context(), req.Record, paidWith(signature))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				held := payout("held")
				held.Amount = dec("7")
				w.paidAndForgotten(held)
				_, err := w.checked().Transfer(w.Context(), held)
				wantIs(w, err, payonce.ErrBlocked)

				w.leaveInDoubt(payout("1"), sandbox.FailAfterPaying)
				_, err = claim(w, held, w.wantPaid(2)[1].Reference)
				wantIs(w, err, payonce.ErrConflict)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(2)
			})
		})
	}
}

func TestImportSettlesARecordInAnyOpenState(t *testing.T) {
	for name, leave := range map[string]func(*world){
		"held": func(w *world) { _, _ = w.checked().Transfer(w.Context(), payout("1")) },
		"in doubt": func(w *world) {
			w.box.Knot.Script(sandbox.HangBeforePaying)
			_, _ = w.checked(journalSince(time.Now())).Transfer(w.within(time.Second), payout("1"))
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				signature := w.box.Solana.Pay(alice, "USDC", dec("25"))
				time.Sleep(time.Hour)
				leave(w)
				entry, err := w.checked().Import(w.Context(), payout("1"), paidWith(signature))
				w.wantEntry(entry, err, payonce.Succeeded, nil)
				_, err = w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

// backUp returns a function that replaces the journal with one that has only payout-1, as it is now.
func (w *world) backUp() (restore func()) {
	backup, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
	w.must(err)
	return func() {
		w.loseJournal()
		backup.Version = 1
		w.must(w.journal.Save(w.Context(), backup))
	}
}

func TestARestoredRecordInDoubtDoesNotTakeTheNextOnesPayment(t *testing.T) {
	inWorld(t, func(w *world) {
		w.leaveInDoubt(payout("1"), sandbox.FailBeforePaying)
		restore := w.backUp()
		w.must(w.cancelAt(w.checked(), payout("1")))
		signature := w.pay(w.checked(), payout("2")).Signature
		restore()
		w.box.Knot.Restart()

		wantError(w, w.cancelAt(w.checked(), payout("1")), payonce.Unknown, notRetryable)
		_, err := w.checked().Transfer(w.Context(), payout("2"))
		w.wantPaid(1)
		w.wantHeld(err, "2", signature)

		_, err = w.checked().Resolve(w.Context(), record("2"), paidWith(signature))
		w.must(err)
		w.must(w.cancelAt(w.checked(), payout("1")))
		w.wantPaid(1)
	})
}
