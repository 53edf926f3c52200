package acceptance

import (
	"encoding/json"
	"errors"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// ended sends payout-1, waits until it has the given status, and returns its transaction's id.
func (w *world) ended(finrock *payonce.Finrock, status string) string {
	w.Helper()
	id := w.created(finrock, "1", sandbox.EndAs(status)).ID
	_, _ = finrock.Wait(w.Context(), id)
	return id
}

// editEntry changes payout-1's stored JSON, to make it what another release would have left.
func (w *world) editEntry(edit func(fields map[string]json.RawMessage)) {
	w.Helper()
	row, err := w.journal.Load(w.Context(), payonce.ByID, record("1").SequenceID())
	w.must(err)
	var fields map[string]json.RawMessage
	w.must(json.Unmarshal(row.Data, &fields))
	edit(fields)
	row.Data, err = json.Marshal(fields)
	w.must(err)
	row.Version++
	w.must(w.journal.Save(w.Context(), row))
}

func wantText(t testing.TB, err error, has, lacks string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), has) || lacks != "" && strings.Contains(err.Error(), lacks) {
		t.Fatalf("want %q and not %q in: %v", has, lacks, err)
	}
}

// finrockCalls are all the calls that speak of payout-1, given its transaction's id.
var finrockCalls = map[string]func(w *world, finrock *payonce.Finrock, id string) error{
	"CreateTransaction": func(w *world, finrock *payonce.Finrock, _ string) error {
		_, err := finrock.CreateTransaction(w.Context(), withdrawal("1"))
		return err
	},
	"Check": func(w *world, finrock *payonce.Finrock, _ string) error {
		_, err := finrock.Check(w.Context(), record("1"))
		return err
	},
	"Wait": func(w *world, finrock *payonce.Finrock, id string) error {
		_, err := finrock.Wait(w.within(time.Hour), id)
		return err
	},
	"Reissue": func(w *world, finrock *payonce.Finrock, id string) error {
		_, err := finrock.Reissue(w.Context(), id, withdrawal("1"))
		return err
	},
}

func TestAFailedRecordIsReadAgain(t *testing.T) {
	for _, first := range []string{"Failed", "Blocked"} {
		for later, outcome := range map[string]payonce.Outcome{"Success": payonce.Succeeded, "Processing": payonce.Pending} {
			for _, call := range []string{"CreateTransaction", "Check"} {
				t.Run(first+"/"+later+"/"+call, func(t *testing.T) {
					inWorld(t, func(w *world) {
						id := w.ended(w.finrock(), first)
						w.box.Finrock.SetStatus(id, later)
						w.must(finrockCalls[call](w, w.finrock(), id))
						if entry := w.entry("1"); entry.Outcome != outcome || entry.NeedsPerson {
							w.Errorf("%+v", entry)
						}
						w.box.Finrock.SetStatus(id, "Success")
						w.wantPaid(1)
					})
				})
			}
		}
	}
}

func TestAFailedRecordIsAnsweredFromTheJournalWhileFinrockIsDown(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		w.ended(finrock, "Failed")
		w.box.Finrock.SetDown(true)
		_, err := finrock.CreateTransaction(w.Context(), withdrawal("1"))
		wantError(w, err, payonce.Failed, notRetryable)
		if entry, err := finrock.Check(w.Context(), record("1")); err == nil || entry.Outcome != payonce.Failed {
			w.Errorf("Check must say that it could not look: %+v, %v", entry, err)
		}
		w.wantPaid(0)
	})
}

func TestAPaymentThatWasReadIsNotCalledFailedWhenTheSaveFails(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.SetStatus(w.ended(w.finrock(), "Failed"), "Success")
		w.journal.set(nil, func(payonce.Row) error { return errDisk })
		_, err := w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
		wantError(w, err, payonce.Pending, retryable, errDisk)
		w.wantPaid(1)
	})
}

func TestAReplayedFailureIsReadAgain(t *testing.T) {
	withAndWithoutJournal(t, func(w *world, _ *payonce.Finrock, journalled bool) {
		id := w.ended(w.finrock(withoutJournal), "Success")
		finrock := w.finrock(func(cfg *payonce.FinrockConfig) {
			if !journalled {
				cfg.Journal = nil
			}
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if req.Method == http.MethodPost { // the first reply, from before the block was lifted
					return answering(canned(200, `{"id":"`+id+`","status":"Blocked"}`)).RoundTrip(req)
				}
				return w.box.RoundTrip(req)
			})
		})
		if tx := w.created(finrock, "1"); tx.Status != payonce.StatusSuccess {
			w.Errorf("%+v", tx)
		}
		w.wantPaid(1)
	})
}

func TestAReissuedTransactionThatPaysAfterAllStopsTheNextReissue(t *testing.T) {
	for name, fault := range map[string]sandbox.Fault{"failed": sandbox.EndFailed, "refused": sandbox.Refuse} {
		for _, call := range []string{"CreateTransaction", "Check", "Reissue"} {
			t.Run(name+"/"+call, func(t *testing.T) {
				inWorld(t, func(w *world) {
					finrock := w.finrock()
					first := w.ended(finrock, "Failed")
					w.box.Finrock.Script(fault)
					newest := first
					if tx, _ := finrock.Reissue(w.Context(), first, withdrawal("1")); tx != nil {
						newest = tx.ID
						_, _ = finrock.Wait(w.Context(), newest)
					}
					w.box.Finrock.SetStatus(first, "Success")
					w.must(finrockCalls[call](w, finrock, newest))
					if entry := w.entry("1"); entry.Outcome != payonce.Succeeded || entry.Reference != first {
						w.Errorf("%+v", entry)
					}
					w.wantPaid(1)
				})
			})
		}
	}
}

func TestAReissuedTransactionThatPaysBesideItsReissueNeedsAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		first := w.ended(finrock, "Failed")
		second, err := finrock.Reissue(w.Context(), first, withdrawal("1"))
		w.must(err)
		_, err = finrock.Wait(w.Context(), second.ID)
		w.must(err)
		w.box.Finrock.SetStatus(first, "Success")
		_, err = finrock.Wait(w.Context(), first)
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict)
		if entry := w.entry("1"); !entry.NeedsPerson || !strings.Contains(entry.Note, "paid twice") {
			w.Errorf("%+v", entry)
		}
		w.wantPaid(2)
	})
}

func TestASucceededRecordThatFinrockCallsFailedHasOneAnswer(t *testing.T) {
	for _, first := range []string{"Check", "Wait", "Reissue"} {
		for _, then := range []string{"stays", "is down", "says Success again"} {
			t.Run(first+"/Finrock "+then, func(t *testing.T) {
				inWorld(t, func(w *world) {
					id := w.ended(w.finrock(), "Success")
					want := func(call string) {
						w.Helper()
						err := finrockCalls[call](w, w.finrock(), id)
						if call != "Check" {
							wantError(w, err, payonce.Succeeded, notRetryable)
						}
						wantIs(w, err, payonce.ErrConflict, payonce.ErrDisputed)
						wantText(w, err, "shown it as Failed", "re-issue")
						if entry := w.entry("1"); entry.Outcome != payonce.Succeeded || !entry.NeedsPerson || len(entry.History) != 3 {
							w.Fatalf("after %s: %+v", call, entry)
						}
					}
					w.box.Finrock.SetStatus(id, "Failed")
					want(first)
					w.box.Finrock.SetDown(then == "is down")
					if then == "says Success again" {
						w.box.Finrock.SetStatus(id, "Success")
					}
					for call := range finrockCalls {
						want(call)
					}
					w.box.Finrock.SetStatus(id, "Success")
					w.wantPaid(1)
				})
			})
		}
	}
}

func TestARecordThatMayHaveReachedFinrockKeepsItsRequest(t *testing.T) {
	for _, stored := range []string{"by this release", "by commit 03081ca"} {
		t.Run(stored, func(t *testing.T) {
			inWorld(t, func(w *world) {
				finrock := w.finrock(finrockOnce)
				w.box.Finrock.Script(sandbox.LoseReply, sandbox.Refuse, sandbox.RateLimited)
				_, _ = finrock.CreateTransaction(w.Context(), withdrawal("1"))
				_, err := finrock.Resolve(w.Context(), record("1"), unpaid)
				w.must(err)

				moved, more := withdrawal("1"), withdrawal("1")
				moved.Destination = "0xb0b"
				more.Amount = dec("101")
				for range 2 { // the second time, after a refusal
					if stored == "by commit 03081ca" {
						w.editEntry(func(fields map[string]json.RawMessage) { delete(fields, "tied") })
					}
					_, err = w.checked().Transfer(w.Context(), payout("1"))
					wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrNotSent, payonce.ErrConflict)
					wantText(w, err, "may have reached Finrock", "")
					for _, req := range []payonce.TransactionRequest{moved, more} {
						_, err = finrock.CreateTransaction(w.Context(), req)
						wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrConflict)
					}
					_, err = w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Wallet = "another" }).CreateTransaction(w.Context(), withdrawal("1"))
					wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrConflict)
					_, err = finrock.CreateTransaction(w.Context(), withdrawal("1"))
					wantIs(w, err, payonce.ErrRejected)
				}
				wantStrings(w, "transactions", []string{w.created(finrock, "1").ID}, w.wantPaid(1)[0].Reference)
			})
		})
	}
}

func TestARecordThatFinrockOnlyRefusedMayBeCorrected(t *testing.T) {
	for name, before := range map[string]func(*world){
		"new": func(*world) {},
		"resolved as unpaid on Knot": func(w *world) {
			w.box.Knot.Script(sandbox.LoseRequest)
			_, _ = w.checked().Trade(w.Context(), swap)
			_, err := w.checked().Resolve(w.Context(), record("1"), unpaid)
			w.must(err)
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				before(w)
				req := withdrawal("1")
				for _, req.Destination = range []string{"0xtypo", "0xb0b"} {
					w.box.Finrock.Script(sandbox.Refuse)
					_, err := w.finrock().CreateTransaction(w.Context(), req)
					wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
				}
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

func TestAReissueIsNotTiedByDoubtAboutTheFirstID(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock(finrockOnce)
		w.box.Finrock.Script(sandbox.LoseRequest)
		_, _ = finrock.CreateTransaction(w.Context(), withdrawal("1"))
		_, err := finrock.Resolve(w.Context(), record("1"), unpaid)
		w.must(err)
		id, req := w.ended(finrock, "Failed"), withdrawal("1")
		w.box.Finrock.Script(sandbox.Refuse)
		_, _ = finrock.Reissue(w.Context(), id, req)
		w.editEntry(func(fields map[string]json.RawMessage) { delete(fields, "tied") })
		req.Destination = "0xb0b"
		_, err = finrock.Reissue(w.Context(), id, req)
		w.must(err)
		wantStrings(w, "destinations", []string{w.wantPaid(1)[0].To}, "0xb0b")
	})
}

func TestAUsedIDWithAnotherDestination(t *testing.T) {
	const (
		evm     = "0x52908400098527886E0F7030069857D2E4169EE7"
		segwit  = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4"
		bitcoin = "1BvBMSEYstWetqTFn5Au4m4GFg7xJaNVN2"
	)
	for name, tc := range map[string]struct {
		shown, asked string
		conflict     bool
	}{
		"EVM":                  {evm, "0xde709f2102306220921060314715629080e2fb77", true},
		"bech32":               {segwit, "bc1qar0srrr7xfkvy5l643lydnw9re59gtzzwf5mdq", true},
		"Bitcoin":              {bitcoin, "3J98t1WpEZ73CNmQviecrnyiWrnqRhWNLy", true},
		"Tron":                 {"TR7NHqjeKQxGTCi8q8ZY4pL8otSzgjLj6t", "TEkxiTehnzSmSe2XqrBj4w32RUN966rdz8", true},
		"Solana":               {alice, bob, true},
		"EVM in lower case":    {strings.ToLower(evm), evm, false},
		"bech32 in upper case": {segwit, strings.ToUpper(segwit), false},
		"an id of Finrock's":   {"6f1c1f0e-7f0b-4c57-9d3c-0c8f4b1f2a77", evm, false},
		"a number":             {"48151623", bitcoin, false},
		"another kind":         {evm, alice, false},
	} {
		t.Run(name, func(t *testing.T) {
			withAndWithoutJournal(t, func(w *world, finrock *payonce.Finrock, _ bool) {
				req := withdrawal("1")
				req.Destination = tc.shown
				_, err := w.finrock(withoutJournal).CreateTransaction(w.Context(), req)
				w.must(err)
				req.Destination = tc.asked
				if _, err = finrock.CreateTransaction(w.Context(), req); tc.conflict {
					wantError(w, err, payonce.Pending, notRetryable, payonce.ErrConflict)
					wantText(w, err, "its Destination is "+tc.shown, "")
				} else {
					w.must(err)
				}
				w.wantPaid(1)
			})
		})
	}
}

func TestWithoutAJournalFailedSpeaksForOneTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.ended(w.finrock(), "Failed")
		_, err := w.finrock().Reissue(w.Context(), id, withdrawal("1"))
		w.must(err)
		w.wantPaid(1)

		_, alone := w.finrock(withoutJournal).Wait(w.Context(), id)
		_, forgotten := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Journal = payonce.NewMemoryJournal() }).Wait(w.Context(), id)
		_, replayed := w.finrock(withoutJournal, answering(canned(200, finrockTx("Failed", ""))).asFinrock).CreateTransaction(w.Context(), withdrawal("1"))
		for _, err := range []error{alone, forgotten, replayed} {
			wantError(w, err, payonce.Failed, notRetryable)
			wantText(w, err, "a re-issue of it may have", "No money moved")
		}
	})
}

func TestAStatusIsReadInAnyLetterCase(t *testing.T) {
	for sent, want := range map[string]payonce.Status{
		"SUCCESS": payonce.StatusSuccess, "success": payonce.StatusSuccess, "FAILED": payonce.StatusFailed,
		"usercancelled": payonce.StatusUserCancelled, "aml_blocked": payonce.StatusAMLBlocked,
	} {
		t.Run(sent, func(t *testing.T) {
			inWorld(t, func(w *world) {
				finrock := w.finrock()
				tx, err := finrock.Wait(w.within(time.Hour), w.created(finrock, "1", sandbox.EndAs(sent)).ID)
				if tx.Status != want || w.entry("1").Outcome != want.Outcome() || payonce.Status(sent).Outcome() != want.Outcome() {
					w.Fatalf("got %+v and %+v", tx, w.entry("1"))
				}
				if want == payonce.StatusSuccess {
					w.must(err)
					w.wantPaid(1)
					return
				}
				wantError(w, err, want.Outcome(), notRetryable)
				w.wantPaid(0)
			})
		})
	}
}

func TestAStatusThatTheFirstReleaseStoredInAnotherCaseSettles(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.created(w.finrock(), "1", sandbox.EndAs("SUCCESS")).ID
		w.editEntry(func(fields map[string]json.RawMessage) {
			fields["transaction"] = json.RawMessage(`{"id":"` + id + `","status":"SUCCESS"}`)
		})
		w.wantPaid(1)
		entry, err := w.finrock().Check(w.Context(), record("1"))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
	})
}

// rotated returns a client with a new API key for the same wallet.
func (w *world) rotated() *payonce.Finrock {
	return w.finrock(finrockOnce, func(cfg *payonce.FinrockConfig) {
		cfg.APIKey = "a-new-key"
		cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
			req = req.Clone(req.Context())
			req.Header.Set("X-Api-Key", w.box.Finrock.APIKey)
			return w.box.RoundTrip(req)
		})
	})
}

func TestANewKeyFollowsTheRecordsThatFinrockShowsIt(t *testing.T) {
	for _, call := range []string{"CreateTransaction", "Check", "Wait"} {
		t.Run(call, func(t *testing.T) {
			inWorld(t, func(w *world) {
				id := w.created(w.finrock(), "1").ID
				wallet := w.entry("1").Wallet
				time.Sleep(time.Minute)
				for range 2 {
					w.must(finrockCalls[call](w, w.rotated(), id))
					if entry := w.entry("1"); entry.Outcome != payonce.Succeeded || entry.Wallet != wallet {
						w.Fatalf("%+v", entry)
					}
				}
				w.wantPaid(1)
			})
		})
	}
}

func TestANewKeyReissuesAndResumes(t *testing.T) {
	inWorld(t, func(w *world) {
		id := w.ended(w.finrock(), "Failed")
		w.box.Finrock.Script(sandbox.LoseReply)
		wantError(w, finrockCalls["Reissue"](w, w.rotated(), id), payonce.Unknown, retryable)
		w.must(finrockCalls["Reissue"](w, w.rotated(), id))
		w.wantPaid(1)
	})
}

func TestANewKeyDoesNotTakeARecordThatFinrockCannotShowIt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
		id := w.wantPaid(1)[0].Reference
		for _, call := range []string{"CreateTransaction", "Check", "Wait"} {
			if err := finrockCalls[call](w, w.rotated(), id); !errors.Is(err, payonce.ErrConflict) || w.entry("1").Outcome != payonce.Unknown {
				w.Errorf("%s of a record in doubt: %v", call, err)
			}
		}

		w.created(w.finrock(), "1")
		other := &world{w.T, sandbox.New(), w.journal}
		wantError(w, finrockCalls["CreateTransaction"](other, other.rotated(), id), payonce.Pending, notRetryable, payonce.ErrConflict)
		wantIs(w, finrockCalls["Check"](other, other.rotated(), id), payonce.ErrConflict)
		other.wantPaid(0)

		w.box.Finrock.SetDown(true)
		wantError(w, finrockCalls["CreateTransaction"](w, w.rotated(), id), payonce.Pending, retryable)
		w.wantPaid(1)
	})
}

func TestA401SaysWhenTheClockIsWrong(t *testing.T) {
	for skew, text := range map[time.Duration]string{
		3 * time.Minute: "clock is 3m0s behind", -7 * time.Minute: "clock is 7m0s ahead of", time.Second: "",
	} {
		inWorld(t, func(w *world) {
			api := answering(canned(401, `{"message":"Unauthorized"}`, "Date", time.Now().Add(skew).UTC().Format(http.TimeFormat)))
			finrock := w.finrock(api.asFinrock, func(cfg *payonce.FinrockConfig) {
				cfg.Token = ""
				cfg.PrivateKey = w.box.Finrock.PrivateKey()
			})
			_, sendErr := finrock.CreateTransaction(w.Context(), withdrawal("1"))
			wantError(w, sendErr, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
			_, readErr := finrock.GetTransaction(w.Context(), "tx1")
			for _, err := range []error{sendErr, readErr} {
				if text == "" {
					wantText(w, err, "401", "clock")
				} else {
					wantText(w, err, text+" the server's, and a JWT lives 25s", "")
				}
			}
			_, err := w.finrock(api.asFinrock).GetTransaction(w.Context(), "tx1")
			wantText(w, err, "401", "clock") // a fixed token holds no time
		})
	}
}

func TestABareReplayOfAnotherPaymentIsNotTakenForThisOne(t *testing.T) {
	for _, bareReads := range []bool{false, true} {
		inWorld(t, func(w *world) {
			id := w.ended(w.finrock(), "Success")
			w.loseJournal()
			bare := func(cfg *payonce.FinrockConfig) {
				cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
					if req.Method == http.MethodGet && !bareReads {
						return w.box.RoundTrip(req)
					}
					return answering(canned(200, `{"id":"`+id+`","status":"Success"}`)).RoundTrip(req)
				})
			}
			changed := withdrawal("1")
			changed.Amount = dec("250")
			_, err := w.finrock(bare).CreateTransaction(w.Context(), changed)
			if bareReads { // Nothing has shown the amount yet.
				w.must(err)
				_, _ = w.finrock().Check(w.Context(), record("1"))
				_, err = w.finrock().CreateTransaction(w.Context(), changed)
			}
			wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict)
			w.wantPaid(1)
		})
	}
}

func TestAPaymentThatFinrockTakesBackHasNoDelivered(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.SetStatus(w.ended(w.finrock(), "Success"), "Failed")
		if entry, _ := w.finrock().Check(w.Context(), record("1")); !entry.NeedsPerson || !entry.Delivered.IsZero() {
			w.Errorf("%+v", entry)
		}
	})
}
