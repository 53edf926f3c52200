package acceptance

import (
	"bytes"
	"compress/gzip"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/examples/recipes"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

const threeDays = 72 * time.Hour

// journalled returns a new Transport over the world's journal, as after a restart.
func (w *world) journalled(base http.RoundTripper, style payonce.Style, changes ...func(*payonce.Transport)) *payonce.Transport {
	transport := &payonce.Transport{Base: base, Style: style, Journal: w.journal, Pays: recipes.IsPost}
	for _, change := range changes {
		change(transport)
	}
	return transport
}

func sendOnce(t *payonce.Transport) { t.Retry.MaxAttempts = 1 }

// post sends the usual write for payout-1.
func (w *world) post(transport http.RoundTripper) (bareReply, error) {
	return sendBare(w, transport, recordWrite(w, record("1"), pipeBody))
}

func (w *world) payAt(api *fakeapi.API, style payonce.Style, changes ...func(*payonce.Transport)) error {
	_, err := recipes.Pay(w.Context(), w.journalled(api, style, changes...), api.URL, record("1"))
	return err
}

func (w *world) wantPaidOnceAt(api *fakeapi.API) {
	w.Helper()
	time.Sleep(10 * time.Minute)
	if payments := api.Payments(); len(payments) != 1 {
		w.Fatalf("the ledger has %d payments, want 1: %+v", len(payments), payments)
	}
}

func (w *world) storedData() []byte {
	w.Helper()
	row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
	w.must(err)
	return row.Data
}

func TestEachRecipePaysOnceUnderAnyTwoFaults(t *testing.T) {
	faults := append([]fakeapi.Fault{fakeapi.None}, fakeapi.Faults...)
	for _, recipe := range recipes.All {
		for _, first := range faults {
			for _, second := range faults {
				synctest.Test(t, func(t *testing.T) {
					w := &world{T: t, journal: &flakyJournal{Journal: payonce.NewMemoryJournal()}}
					api := recipe.NewAPI()
					api.Script(first, second)
					var outcome payonce.Outcome
					for _, pause := range []time.Duration{time.Hour, time.Hour, threeDays, 40 * 24 * time.Hour, time.Hour} {
						err := w.payAt(api, recipe.Style)
						time.Sleep(pause)
						outcome = recipes.Outcome(err)
						if paid := len(api.Payments()); paid > 1 || outcome == payonce.Succeeded && paid == 0 || outcome == payonce.NotExecuted && paid > 0 {
							t.Fatalf("%s, %q then %q: %d payments, and %v", recipe.Name, first, second, paid, err)
						}
					}
					// Only an error that Stripe keeps under a key in doubt needs a person.
					kept := []fakeapi.Fault{fakeapi.FailBeforePaying, fakeapi.FailAfterPaying, fakeapi.Refuse}
					mayStay := recipe.Name == "stripe" && (slices.Contains(kept, first) || slices.Contains(kept, second))
					if outcome != payonce.Succeeded && (!mayStay || !w.entry("1").NeedsPerson) {
						t.Fatalf("%s, %q then %q: it is left as %+v", recipe.Name, first, second, w.entry("1"))
					}
				})
			}
		}
	}
}

func TestARecipeSeesThatItsKeyRanWithAnotherBody(t *testing.T) {
	for _, recipe := range recipes.All {
		inWorld(t, func(w *world) {
			api := recipe.NewAPI()
			older := &payonce.Transport{Base: api, Style: recipe.Style, Pays: recipes.IsPost}
			_, err := sendBare(w, older, recordWrite(w, record("1"), recipes.Body(record("1"))+" "))
			w.must(err)
			if err := w.payAt(api, recipe.Style); recipes.Outcome(err) != payonce.Unknown {
				w.Fatalf("%s: got %v", recipe.Name, err)
			}
			w.wantPaidOnceAt(api)
		})
	}
}

func TestAWriteIsCommittedFirstAndHasOneHolder(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		w.journal.set(nil, func(payonce.Row) error { return errDisk })
		wantError(w, w.payAt(api, recipes.Stripe), payonce.NotExecuted, retryable, errDisk)
		wantStrings(w, "keys", api.Sent())

		w.journal.set(nil, nil)
		api.Script(fakeapi.Slow)
		var wg sync.WaitGroup
		for range 8 {
			wg.Go(func() {
				transport := w.journalled(api, payonce.Style{}, func(t *payonce.Transport) { t.Retry.AttemptTimeout = 2 * time.Minute })
				if id, err := recipes.Pay(w.Context(), transport, api.URL, record("1")); id != "po_1" {
					w.Errorf("got %q and %v", id, err)
				}
			})
		}
		time.Sleep(time.Second)
		if e := w.entry("1"); e.Outcome != payonce.Unknown || !e.Held || e.NeedsPerson {
			w.Errorf("during the send, the entry is %+v", e)
		}
		wg.Wait()
		w.wantPaidOnceAt(api)
	})
}

func TestAResultThatCannotBeSavedIsUnknown(t *testing.T) {
	for _, fault := range []fakeapi.Fault{fakeapi.None, fakeapi.Refuse} {
		inWorld(t, func(w *world) {
			api := fakeapi.UUIDInHeader()
			api.Script(fault)
			w.journal.set(nil, func(row payonce.Row) error {
				if row.Version > 1 {
					return errDisk
				}
				return nil
			})
			wantError(w, w.payAt(api, recipes.UUIDInHeader), payonce.Unknown, fault == fakeapi.None, errDisk)
			w.journal.set(nil, nil)
			w.must(w.payAt(api, recipes.UUIDInHeader))
			w.wantPaidOnceAt(api)
		})
	}
}

func TestA2xxIsReplayedWithNoRequest(t *testing.T) {
	inWorld(t, func(w *world) {
		const body = "made \xff\x00"
		api := answering(canned(201, body, "Location", "/p/caf\xe9", "Set-Cookie", "session=abcdefgh", "Content-Type", "text/plain"))
		api.replies[0].header["X-Many"] = []string{"a", "b"}
		var attempts []payonce.Attempt
		transport := w.journalled(api, keepsItsKey, func(t *payonce.Transport) {
			t.Retry.OnAttempt = func(a payonce.Attempt) { attempts = append(attempts, a) }
		})
		first, err := w.post(transport)
		if err != nil || first.header.Get("Set-Cookie") == "" || first.request.Header.Get("Idempotency-Key") != "payout-1" {
			w.Fatalf("got %+v and %v", first, err)
		}
		time.Sleep(threeDays)
		again, err := w.post(transport)
		w.must(err)
		want := http.Header{"Location": {"/p/caf\xe9"}, "Content-Type": {"text/plain"}, "X-Many": {"a", "b"}, "Content-Length": {"7"}}
		if again.status != 201 || again.body != body || fmt.Sprint(again.header) != fmt.Sprint(want) || again.request == nil {
			w.Fatalf("the replay is %+v", again)
		}
		if len(api.keys) != 1 || len(attempts) != 1 {
			w.Fatalf("%d requests, and the attempts %+v", len(api.keys), attempts)
		}

		e := w.entry("1")
		got := fmt.Sprintln(e.Record, e.Outcome, e.Provider, e.Host, e.Wallet, e.Operation, e.Key, e.NeedsPerson)
		if got != "{payout 1} Succeeded HTTP api.test default request payout-1 false\n" || !bytes.HasPrefix(w.storedData(), []byte(`{"format":2,`)) {
			w.Fatalf("the entry is %s, stored as %s", got, w.storedData())
		}
	})
}

func TestACompressedReplyIsClassifiedAndReplayedByItsText(t *testing.T) {
	inWorld(t, func(w *world) {
		var zipped bytes.Buffer
		zip := gzip.NewWriter(&zipped)
		_, _ = io.WriteString(zip, "made")
		w.must(zip.Close())
		var seen string
		style := payonce.Style{Classify: func(_ int, _ http.Header, body []byte) payonce.Ending {
			seen = string(body)
			return ""
		}}
		transport := w.journalled(answering(canned(200, zipped.String(), "Content-Encoding", "gzip")), style)
		first, _ := w.post(transport)
		again, _ := w.post(transport)
		if seen != "made" || first.body != zipped.String() || again.body != "made" || again.header.Get("Content-Encoding") != "" {
			w.Fatalf("Classify saw %q, and the replies are %+v and %+v", seen, first, again)
		}
	})
}

func TestTheLimitOnAStoredReply(t *testing.T) {
	for size, kept := range map[int]bool{16_000: true, 16_001: false} {
		inWorld(t, func(w *world) {
			// All else in the entry is as long as it can be, too.
			noisy := strings.Repeat(`"`, 400)
			style := payonce.Style{Header: strings.Repeat("k", 200), Classify: saying(payonce.EndingRefused, 400)}
			body := strings.Repeat("\x01", size)
			api := answering(canned(500, noisy))
			transport := w.journalled(api, style, func(t *payonce.Transport) { t.Wallet = noisy[:300] })
			for range 4 {
				for _, status := range []int{500, 400, 502, 400} {
					api.replies[0].status = status
					_, _ = w.post(transport)
				}
				time.Sleep(threeDays)
				reason := strings.Repeat(`"`, 4096)
				_, err := transport.Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: reason, Why: reason})
				w.must(err)
			}
			api.replies[0] = canned(200, body)
			if first, err := w.post(transport); first.body != body {
				w.Fatalf("got %d bytes and %v", len(first.body), err)
			}
			sent := len(api.keys)
			again, err := w.post(transport)
			if !kept {
				wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrDuplicate)
			} else if again.body != body {
				w.Fatalf("got %d bytes and %v", len(again.body), err)
			}
			if len(w.storedData()) > 32_000 || len(api.keys) != sent || w.entry("1").NeedsPerson {
				w.Fatalf("the entry has %d bytes, after %d more sends", len(w.storedData()), len(api.keys)-sent)
			}
		})
	}
}

func TestAnotherRequestIsAConflictUnlessNothingWasPaid(t *testing.T) {
	type change func(*payonce.Transport, *http.Request)
	for name, change := range map[string]change{
		"Method":       func(_ *payonce.Transport, r *http.Request) { r.Method = "PUT" },
		"URL path":     func(_ *payonce.Transport, r *http.Request) { r.URL.Path += "s" },
		"URL query":    func(_ *payonce.Transport, r *http.Request) { r.URL.RawQuery = "amount=9" },
		"URL port":     func(_ *payonce.Transport, r *http.Request) { r.URL.Host += ":81" },
		"URL Host":     func(_ *payonce.Transport, r *http.Request) { r.Host = "other.test" },
		"host":         func(_ *payonce.Transport, r *http.Request) { r.URL.Host = "other.test" },
		"wallet":       func(t *payonce.Transport, _ *http.Request) { t.Wallet = "eu" },
		"KeyPlace":     func(t *payonce.Transport, _ *http.Request) { t.Style.Header = "X-Key" },
		"KeyPlace too": func(t *payonce.Transport, _ *http.Request) { t.Style.UUID = true },
		"Body": func(_ *payonce.Transport, r *http.Request) {
			r.Body = io.NopCloser(strings.NewReader(strings.ToUpper(pipeBody)))
		},
	} {
		for status, outcome := range map[int]payonce.Outcome{200: payonce.Succeeded, 500: payonce.Unknown, 400: payonce.NotExecuted} {
			inWorld(t, func(w *world) {
				api := answering(canned(status, ""), canned(200, ""))
				transport := w.journalled(api, keepsItsKey, sendOnce)
				transport.Pays = func(*http.Request) bool { return true }
				_, _ = w.post(transport)
				req := recordWrite(w, record("1"), pipeBody)
				change(transport, req)
				_, err := sendBare(w, transport, req)
				if outcome == payonce.NotExecuted {
					w.must(err)
					return
				}
				wantError(w, err, outcome, notRetryable, payonce.ErrConflict)
				if field := strings.Fields(name)[0]; !strings.Contains(err.Error(), field) || len(api.keys) != 1 || errors.Is(err, payonce.ErrDuplicate) {
					w.Fatalf("after %d sends, want %s in: %v", len(api.keys), field, err)
				}
			})
		}
	}
}

func TestNewCredentialsAreNoConflictWhereKeysArePerAccount(t *testing.T) {
	inWorld(t, func(w *world) {
		api := answering(canned(500, ""), canned(200, ""))
		_, _ = w.post(w.journalled(api, keepsItsKey, sendOnce))
		req := recordWrite(w, record("1"), pipeBody)
		req.Header.Set("Authorization", "Bearer renewed")
		req.URL.Host = strings.ToUpper(req.URL.Host)
		_, err := sendBare(w, w.journalled(api, payonce.Style{Header: "idempotency-key", KeysPerAccount: true}), req)
		w.must(err)
		wantStrings(w, "keys", api.keys, "payout-1", "payout-1")
	})
}

func TestATransportAndAClientDoNotPayEachOthersRecords(t *testing.T) {
	inWorld(t, func(w *world) {
		api := answering(canned(200, ""))
		_, err := w.trusting().Transfer(w.Context(), payout("1"))
		w.must(err)
		_, err = w.post(w.journalled(api, keepsItsKey))
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict)
		_, err = w.journalled(api, keepsItsKey).Check(w.Context(), record("1"))
		wantIs(w, err, payonce.ErrConflict)

		_, err = sendBare(w, w.journalled(api, keepsItsKey), recordWrite(w, record("2"), pipeBody))
		w.must(err)
		_, err = w.trusting().Transfer(w.Context(), payout("2"))
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrConflict)
		w.wantPaid(1)
		if len(api.keys) != 1 || !bytes.HasPrefix(w.storedData(), []byte(`{"format":1,`)) {
			w.Fatalf("%d sends, and Knot's entry is %s", len(api.keys), w.storedData())
		}
	}, sandbox.KnotKeepsItsWord())
}

func TestBadInputReportsTheRecordsOutcome(t *testing.T) {
	inWorld(t, func(w *world) {
		api := answering(canned(500, ""))
		_, _ = w.post(w.journalled(api, keepsItsKey, sendOnce))
		for _, spoil := range []func(*payonce.Transport){
			func(t *payonce.Transport) { t.Pays = nil },
			func(t *payonce.Transport) { t.Style.Field = "id" },
			func(t *payonce.Transport) { t.Style = payonce.Style{Field: "missing"} },
			func(t *payonce.Transport) { t.Retry.MaxElapsed = -1 },
			func(t *payonce.Transport) { t.Journal = (*flakyJournal)(nil) },
		} {
			_, err := w.post(w.journalled(api, keepsItsKey, spoil))
			wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)
		}
		wantStrings(w, "keys", api.keys, "payout-1")
	})
}

func TestAKeyInDoubtStopsBeforeTheAPIForgetsIt(t *testing.T) {
	const day = 24 * time.Hour
	for _, test := range []struct{ began, later, stops time.Duration }{
		{0, 0, 23 * time.Hour},
		{48 * time.Minute, 48 * time.Minute, 46 * time.Minute},
		{30 * day, 30 * day, 690 * time.Hour},
		{day, 30 * day, 23 * time.Hour},
		{30 * day, day, 23 * time.Hour},
	} {
		inWorld(t, func(w *world) {
			api := fakeapi.Stripe()
			api.KeyLife = test.stops / 23 * 24
			style := payonce.Style{Header: "Idempotency-Key", KeyLife: test.began}
			api.Script(fakeapi.LoseReply, fakeapi.LoseReply)
			wantError(w, w.payAt(api, style, sendOnce), payonce.Unknown, retryable)

			style.KeyLife = test.later
			time.Sleep(test.stops - time.Second)
			wantError(w, w.payAt(api, style, sendOnce), payonce.Unknown, retryable)
			for _, pause := range []time.Duration{time.Second, test.stops} {
				time.Sleep(pause)
				wantError(w, w.payAt(api, style), payonce.Unknown, notRetryable)
			}
			if len(api.Sent()) != 2 || !w.entry("1").NeedsPerson {
				w.Fatalf("%+v: after the keys %q, the entry is %+v", test, api.Sent(), w.entry("1"))
			}
			w.wantPaidOnceAt(api)
		})
	}
}

func TestALoweredKeyLifeStopsAKeyThatIsPastIt(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.LoseReply)
		_ = w.payAt(api, payonce.Style{Header: "Idempotency-Key", KeyLife: 10 * threeDays}, sendOnce)
		time.Sleep(threeDays)
		wantError(w, w.payAt(api, keepsItsKey), payonce.Unknown, notRetryable)
		if !w.entry("1").NeedsPerson {
			w.Fatalf("the entry is %+v", w.entry("1"))
		}
		w.wantPaidOnceAt(api)
	})
}

func TestAWriteWithNoKeyIsSentOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.RateLimited, fakeapi.LoseReply)
		wantIs(w, w.payAt(api, payonce.Style{}), recipes.ErrRefused)
		for range 2 {
			wantError(w, w.payAt(api, payonce.Style{}), payonce.Unknown, notRetryable)
		}
		wantStrings(w, "keys", api.Sent(), "", "")
		w.wantPaidOnceAt(api)
	})
}

func TestTheKeyOfTheNextCall(t *testing.T) {
	refusing := payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingRefused, 400)}
	for name, test := range map[string]struct {
		style    payonce.Style
		statuses []int // of one call each
		outcome  payonce.Outcome
		keys     string
	}{
		"a refusal":                     {keepsItsKey, []int{400}, payonce.NotExecuted, "payout-1 payout-1"},
		"a refusal, with Knot's rule":   {payonce.KnotStyle, []int{400}, payonce.NotExecuted, "payout-1 payout-1~2"},
		"a 5xx, with Knot's rule":       {payonce.KnotStyle, []int{500, 504}, payonce.Unknown, "payout-1 payout-1~2 payout-1~2"},
		"Classify's refusal":            {refusing, []int{400, 429, 500}, payonce.Unknown, "payout-1 payout-1~2 payout-1~2 payout-1~2"},
		"Classify's refusal, in doubt":  {refusing, []int{500, 400}, payonce.Unknown, "payout-1 payout-1 payout-1"},
		"a 409":                         {keepsItsKey, []int{409}, payonce.Unknown, "payout-1 payout-1"},
		"a 409, with Knot's rule":       {payonce.KnotStyle, []int{409}, payonce.Unknown, "payout-1 payout-1"},
		"a 409 that Classify explained": {payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingRefused, 409)}, []int{409}, payonce.NotExecuted, "payout-1 payout-1~2"},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				api := answering(canned(200, ""))
				for _, status := range test.statuses {
					api.replies[0] = canned(status, "{}")
					reply, err := w.post(w.journalled(api, test.style, sendOnce))
					if final := w.entry("1").Outcome == payonce.NotExecuted; final != (err == nil) || final && reply.status != status {
						w.Fatalf("a %d gave %+v and %v", status, reply, err)
					}
				}
				if got := w.entry("1").Outcome; got != test.outcome {
					w.Fatalf("it is %v, want %v", got, test.outcome)
				}
				api.replies[0] = canned(200, "")
				_, err := w.post(w.journalled(api, test.style))
				w.must(err)
				wantStrings(w, "keys", api.keys, strings.Fields(test.keys)...)
			})
		})
	}
}

func TestAKeyInABodyNeverChanges(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.KeyInBody()
		api.Script(fakeapi.Refuse, fakeapi.LoseRequest)
		style := payonce.Style{Field: recipes.KeyInBody.Field, Classify: saying(payonce.EndingRefused, 400)}
		wantIs(w, w.payAt(api, style), recipes.ErrRefused)
		w.must(w.payAt(api, style))
		wantStrings(w, "keys", append(api.Sent(), w.entry("1").Key), "payout-1", "payout-1", "payout-1", "payout-1")
	})
}

func TestADuplicateSettlesARecordInDoubt(t *testing.T) {
	for _, recipe := range recipes.All[2:] {
		inWorld(t, func(w *world) {
			api := recipe.NewAPI()
			api.Script(fakeapi.LoseReply)
			for range 2 {
				e := wantError(w, w.payAt(api, recipe.Style), payonce.Succeeded, notRetryable, payonce.ErrDuplicate)
				if !bytes.Contains(e.Body, []byte("po_1")) || e.HTTPStatus/100 != 4 || len(api.Sent()) != 2 || w.entry("1").NeedsPerson {
					w.Fatalf("after the keys %q: %#v", api.Sent(), e)
				}
			}
			w.wantPaidOnceAt(api)
		})
	}
}

func TestADuplicateWithNoDoubtNeedsAPerson(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.DuplicateIs409()
		_, err := sendBare(w, &payonce.Transport{Base: api, Style: keepsItsKey, Pays: recipes.IsPost}, recordWrite(w, record("1"), "another payment"))
		w.must(err)

		for call := range 2 {
			err = w.payAt(api, recipes.DuplicateIs409)
			e := wantError(w, err, payonce.Unknown, notRetryable)
			if errors.Is(err, payonce.ErrDuplicate) || !strings.Contains(err.Error(), "something else") || call == 0 && !bytes.Contains(e.Body, []byte("po_1")) {
				w.Fatalf("got %v, with the body %s", err, e.Body)
			}
		}
		if len(api.Sent()) != 2 || !w.entry("1").NeedsPerson {
			w.Fatalf("after the keys %q, the entry is %+v", api.Sent(), w.entry("1"))
		}

		time.Sleep(time.Minute)
		_, err = w.journalled(api, keepsItsKey).Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "ops", Why: "po_1 is another's"})
		w.must(err)
		w.must(w.payAt(api, recipes.DuplicateIs409))
		wantStrings(w, "keys", api.Sent(), "payout-1", "payout-1", "payout-1~2")
	})
}

func TestATransportResolvesItsRecords(t *testing.T) {
	unpaid := payonce.Resolution{Outcome: payonce.NotExecuted, By: "ops", Why: "not on the dashboard"}
	paid := payonce.Resolution{Outcome: payonce.Succeeded, Reference: "po_1", By: "ops", Why: "on the dashboard"}
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.FailAfterPaying)
		wantError(w, w.payAt(api, recipes.Stripe), payonce.Unknown, retryable)
		for transport, want := range map[*payonce.Transport]error{
			{}:                                    payonce.ErrInvalid,
			{Journal: payonce.NewMemoryJournal()}: payonce.ErrNotFound,
			{Journal: w.journal, Wallet: "other"}: payonce.ErrConflict,
		} {
			_, err := transport.Resolve(w.Context(), record("1"), paid)
			wantIs(w, err, want)
		}
		entry, err := (&payonce.Transport{Journal: w.journal}).Resolve(w.Context(), record("1"), paid)
		if err != nil || entry.Reference != "po_1" || !entry.History[len(entry.History)-1].Unverified {
			w.Fatalf("got %+v and %v", entry, err)
		}
		time.Sleep(threeDays)
		wantError(w, w.payAt(api, recipes.Stripe), payonce.Succeeded, notRetryable, payonce.ErrDuplicate)
		w.wantPaidOnceAt(api)
	})
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.FailBeforePaying)
		wantError(w, w.payAt(api, recipes.Stripe), payonce.Unknown, retryable)
		transport := &payonce.Transport{Journal: w.journal}
		time.Sleep(22 * time.Hour)
		_, err := transport.Resolve(w.Context(), record("1"), unpaid)
		wantIs(w, err, payonce.ErrBlocked)
		time.Sleep(threeDays)
		if entry, err := transport.Check(w.Context(), record("1")); err != nil || entry.Outcome != payonce.Unknown || !entry.NeedsPerson {
			w.Fatalf("got %+v and %v", entry, err)
		}
		_, err = transport.Resolve(w.Context(), record("1"), unpaid)
		w.must(err)

		api.Script(fakeapi.LoseReply) // The new doubt has a life of its own.
		w.must(w.payAt(api, recipes.Stripe))
		wantStrings(w, "keys", slices.Compact(api.Sent()), "payout-1")
		w.wantPaidOnceAt(api)
	})
}

func TestNoSecretOfARequestIsKeptOrShown(t *testing.T) {
	const body = `{"iban":"SECRET-body"}`
	credentials := "SECRET-bearer SECRET-header SECRET-cookie SECRET-query-key"
	for name, base := range map[string]http.RoundTripper{
		"an error that names the URL": baseFunc(func(req *http.Request) (*http.Response, error) {
			return nil, fmt.Errorf("no route for %s with %v", req.URL, req.Header["X-Auth-Token"])
		}),
		"a refusal that repeats them":  answering(canned(400, credentials+" SECRET-name "+body)),
		"a 500 that quotes the body":   answering(canned(500, fmt.Sprintf(`{"got":%q,"from":%q}`, body, credentials))),
		"a 200 that repeats them":      answering(canned(200, credentials)),
		"a 200 with them in headers":   answering(canned(200, "made", "X-Echo", credentials, "Set-Cookie", "s=SECRET-new")),
		"a duplicate that repeats one": answering(canned(500, ""), canned(409, "SECRET-header")),
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				var shown strings.Builder
				for range 2 {
					req := recordWrite(w, record("1"), body)
					req.URL.RawQuery = "name=SECRET-name&api_key=SECRET-query-key"
					req.Header = http.Header{"Authorization": {"Bearer SECRET-bearer"}, "X-Auth-Token": {"SECRET-header"}, "Cookie": {"a=SECRET-cookie; b=1"}}
					style := payonce.Style{Header: "Idempotency-Key", Classify: saying(payonce.EndingDuplicate, 409)}
					resp, err := w.journalled(base, style).RoundTrip(req)
					if e, ok := errors.AsType[*payonce.Error](err); ok {
						fmt.Fprintf(&shown, "%v %q %q\n", e, e.Code, e.Message)
						for credential := range strings.FieldsSeq(credentials) {
							if bytes.Contains(e.Body, []byte(credential)) {
								w.Errorf("the error's Body is %s", e.Body)
							}
						}
					} else {
						w.must(resp.Body.Close())
					}
				}
				var stored struct{ Response struct{ Header, Body []byte } }
				w.must(json.Unmarshal(w.storedData(), &stored))
				fmt.Fprintf(&shown, "%s %s", w.storedData(), stored.Response)
				if strings.Contains(shown.String(), "SECRET") || strings.Contains(string(w.storedData()), `/pay"`) {
					w.Fatal(shown.String())
				}
			})
		})
	}
}
