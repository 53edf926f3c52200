package acceptance

import (
	"bytes"
	"context"
	"io"
	"net/http"
	"regexp"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// paidByReissue makes payout-1 fail, and pays it with a re-issue. It returns the id of the one that failed.
func (w *world) paidByReissue() string {
	w.Helper()
	first := w.ended(w.finrock(), "Failed")
	tx, err := w.finrock().Reissue(w.Context(), first, withdrawal("1"))
	w.must(err)
	_, err = w.finrock().Wait(w.Context(), tx.ID)
	w.must(err)
	return first
}

func TestWaitOnAReissuedTransactionFollowsTheNewest(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		first := w.ended(finrock, "Failed")
		_, err := finrock.Reissue(w.Context(), first, withdrawal("1"))
		w.must(err)
		for range 2 { // The re-issue is on its way, and then paid.
			tx, err := finrock.Wait(w.Context(), first)
			if w.must(err); tx.ID != w.wantPaid(1)[0].Reference || tx.Record != record("1") {
				w.Errorf("got %+v", tx)
			}
		}
	})
}

func TestWaitOnAReissueWithNoTransactionGivesTheRecordsOutcome(t *testing.T) {
	for _, test := range []struct {
		fault     sandbox.Fault
		want      payonce.Outcome
		retryable bool
		paid      int
	}{
		{sandbox.LoseReply, payonce.Unknown, retryable, 1},
		{sandbox.Refuse, payonce.NotExecuted, notRetryable, 0},
	} {
		inWorld(t, func(w *world) {
			first := w.ended(w.finrock(), "Failed")
			w.box.Finrock.Script(test.fault)
			_, _ = w.finrock(finrockOnce).Reissue(w.Context(), first, withdrawal("1"))
			_, err := w.finrock().Wait(w.Context(), first)
			wantError(w, err, test.want, test.retryable)
			w.wantPaid(test.paid)
		})
	}
}

// withoutSequenceIDs is a Finrock that shows no transaction's sequence_id.
func (w *world) withoutSequenceIDs(cfg *payonce.FinrockConfig) {
	field := regexp.MustCompile(`"sequence_id":"[^"]*"`)
	cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
		resp, err := w.box.RoundTrip(req)
		if err != nil {
			return nil, err
		}
		body, err := io.ReadAll(resp.Body)
		resp.Body = io.NopCloser(bytes.NewReader(field.ReplaceAll(body, []byte(`"sequence_id":null`))))
		resp.ContentLength = -1
		return resp, err
	})
}

func TestAFailedTransactionWhoseRecordCannotBeFoundIsUnknown(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.paidByReissue()
		_, err := w.finrock(w.withoutSequenceIDs).Wait(w.Context(), first)
		wantError(w, err, payonce.Unknown, notRetryable)
		wantText(w, err, "does not show its sequence_id", "")
		w.wantPaid(1)
	})
}

func TestCheckSeesASecondPaymentByAnyOfARecordsTransactions(t *testing.T) {
	for name, revive := range map[string]func(*world) (failedID string){
		"the original": (*world).paidByReissue,
		"a re-issue that was left": func(w *world) string {
			first, second := w.failedTwice(withdrawal("1"))
			w.box.Finrock.SetStatus(first, "Success")
			_, err := w.finrock().Check(w.Context(), record("1"))
			w.must(err)
			return second
		},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Finrock.SetStatus(revive(w), "Success")
				w.wantPaid(2)
				for range 2 {
					entry, err := w.finrock(w.withoutSequenceIDs).Check(w.Context(), record("1"))
					if w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrDisputed); !entry.NeedsPerson {
						w.Errorf("%+v", entry)
					}
				}
				if data := w.storedData(); bytes.HasPrefix(data, []byte(`{"format":1,`)) {
					w.Errorf("a worker that reads only format 1 would drop the dispute: %s", data)
				}
			})
		})
	}
}

func TestAReissueThatWasLeftCanBecomeTheRecordsAgain(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		first, second := w.failedTwice(withdrawal("1"))
		for _, status := range []string{"Processing", "Failed"} {
			w.box.Finrock.SetStatus(first, status)
			_, err := finrock.Check(w.Context(), record("1"))
			w.must(err)
		}
		w.box.Finrock.SetStatus(second, "Success")
		if tx := w.created(finrock, "1"); tx.ID != second {
			w.Errorf("got %+v", tx)
		}
		w.wantPaid(1)
	})
}

func TestAWebhookNamesTheRecordOfARevivedTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.paidByReissue()
		var named []payonce.Record
		r := w.receiver(w.finrock())
		r.Handler = w.finrock().Webhook(w.box.Finrock.WebhookKey(), func(_ context.Context, tx *payonce.Transaction) error {
			named = append(named, tx.Record)
			return nil
		})
		w.box.Finrock.SetStatus(first, "Success")
		r.wantAnswerToSigned(http.StatusOK, event(first, "Success"))
		other := w.created(w.finrock(withoutJournal), "other code's")
		r.wantAnswerToSigned(http.StatusOK, event(other.ID, "Pending"))

		if len(named) != 2 || named[0] != record("1") || named[1] != (payonce.Record{}) || !w.entry("1").NeedsPerson {
			w.Errorf("the handler got %v, and the entry is %+v", named, w.entry("1"))
		}
		w.wantPaid(3)
	})
}

func TestAfterARestoreFailedSpeaksForOneTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.ended(w.finrock(), "Failed")
		backup := w.storedData()
		second, err := w.finrock().Reissue(w.Context(), first, withdrawal("1"))
		w.must(err)
		w.wantPaid(1)
		w.journal.Journal = payonce.NewMemoryJournal()
		w.must(w.journal.Save(w.Context(), payonce.Row{ID: "payout-1", Version: 1, Outcome: payonce.Failed, Reference: first, Data: backup}))

		_, err = w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
		wantText(w, err, "a restored journal can lack its re-issue", "No money moved")
		wantText(w, err, "can revive it", "is final")

		// Any read of the forgotten re-issue repairs the record.
		_, err = w.finrock().Wait(w.Context(), second.ID)
		if w.must(err); w.entry("1").Outcome != payonce.Succeeded {
			w.Errorf("%+v", w.entry("1"))
		}
		w.wantPaid(1)
	})
}

// Commit 03081ca has none of these fields. It would drop them, and then send.
func TestAnEntryThatForbidsASendIsNotInFormat1(t *testing.T) {
	for name, test := range map[string]struct {
		make func(*world)
		paid int
	}{
		"a dispute in doubt": {func(w *world) {
			first := w.ended(w.finrock(), "Failed")
			w.box.Finrock.Script(sandbox.LoseRequest)
			_, _ = w.finrock(finrockOnce).Reissue(w.Context(), first, withdrawal("1"))
			w.box.Finrock.SetStatus(first, "Success")
			_, err := w.finrock().CreateTransaction(w.Context(), withdrawal("1"))
			wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrDisputed)
		}, 1},
		"a payload that is locked": {func(w *world) {
			w.box.Finrock.Script(sandbox.LoseRequest)
			_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
			_, err := w.finrock().Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "a guess"})
			w.must(err)
		}, 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				if test.make(w); !bytes.HasPrefix(w.storedData(), []byte(`{"format":2,`)) {
					w.Errorf("the entry is %s", w.storedData())
				}
				w.wantPaid(test.paid)
			})
		})
	}
}

func TestWaitOnAFailedReissueSeesTheOriginalThatWasDisputed(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		first := w.ended(finrock, "Failed")
		w.box.Finrock.Script(sandbox.EndFailed)
		second, err := finrock.Reissue(w.Context(), first, withdrawal("1"))
		w.must(err)
		w.box.Finrock.SetStatus(first, "Success")
		_, err = finrock.Check(w.Context(), record("1"))
		wantIs(w, err, payonce.ErrDisputed)

		tx, err := finrock.Wait(w.Context(), second.ID)
		if w.must(err); tx.ID != w.wantPaid(1)[0].Reference {
			w.Errorf("got %+v", tx)
		}
	})
}

func TestAnEarlierTransactionThatIsNotShownStopsAReissue(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second := w.failedTwice(withdrawal("1"))
		w.box.Finrock.SetStatus(first, "Success")
		hiding := func(cfg *payonce.FinrockConfig) {
			cfg.HTTPTransport = baseFunc(func(req *http.Request) (*http.Response, error) {
				if strings.HasSuffix(req.URL.Path, first) {
					return answering(canned(404, "<html>")).RoundTrip(req)
				}
				return w.box.RoundTrip(req)
			})
		}
		if _, err := w.finrock(hiding).Reissue(w.Context(), second, withdrawal("1")); err == nil {
			w.Error("it was re-issued")
		}
		w.wantPaid(1)
	})
}

func TestOneCheckSeesTwoRevivedTransactions(t *testing.T) {
	inWorld(t, func(w *world) {
		first, second := w.failedTwice(withdrawal("1"))
		w.box.Finrock.Script(sandbox.Refuse)
		_, _ = w.finrock().Reissue(w.Context(), second, withdrawal("1"))
		w.box.Finrock.SetStatus(first, "Success")
		w.box.Finrock.SetStatus(second, "Success")
		entry, err := w.finrock().Check(w.Context(), record("1"))
		w.wantEntry(entry, err, payonce.Succeeded, payonce.ErrDisputed)
		w.wantPaid(2)
	})
}

func TestCheckSaysThatItCouldNotReadAPaidRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		w.paidByReissue()
		w.box.Finrock.SetDown(true)
		if entry, err := w.finrock().Check(w.Context(), record("1")); err == nil || entry.Outcome != payonce.Succeeded {
			w.Errorf("got %+v and %v", entry, err)
		}
	})
}

func TestARecordWhoseOriginalHasPaidIsResolvedOnlyAsPaid(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.ended(w.finrock(), "Failed")
		w.box.Finrock.Script(sandbox.LoseRequest)
		_, _ = w.finrock(finrockOnce).Reissue(w.Context(), first, withdrawal("1"))
		w.box.Finrock.SetStatus(first, "Success")
		entry, err := w.finrock().Resolve(w.Context(), record("1"), payonce.Resolution{Outcome: payonce.NotExecuted, By: "on-call", Why: "a guess"})
		w.wantEntry(entry, err, payonce.Unknown, payonce.ErrConflict)
		entry, err = w.finrock().Resolve(w.Context(), record("1"), paidWith(first))
		w.wantEntry(entry, err, payonce.Succeeded, nil)
		w.wantPaid(1)
	})
}

func TestAReissueThatIsRefusedStillReadsTheRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		first := w.ended(w.finrock(), "Failed")
		w.box.Finrock.SetStatus(first, "Success")
		_, err := w.finrock().Reissue(w.Context(), "another-id", withdrawal("1"))
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrInvalid)
		w.wantPaid(1)
	})
}
