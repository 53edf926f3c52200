package acceptance

import (
	"sync"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// failedAtFinrock sends a record whose transaction fails, and returns that transaction's id.
func (w *world) failedAtFinrock(finrock *payonce.Finrock) string {
	w.Helper()
	tx := w.created(finrock, "1", sandbox.EndFailed)
	time.Sleep(time.Minute)
	return tx.ID
}

func TestAFailedRecordIsPaidByReissueAloneAndOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failedID := w.failedAtFinrock(finrock)
		for range 2 {
			tx, err := finrock.CreateTransaction(w.Context(), withdrawal("1"))
			if wantError(w, err, payonce.Failed, notRetryable); tx.ID != failedID || tx.FailureReason == "" {
				w.Fatalf("got %+v", tx)
			}
		}
		w.wantPaid(0)

		w.box.Finrock.Script(sandbox.LoseReply, sandbox.FailAfterPaying)
		ids := make([]string, 8)
		var wg sync.WaitGroup
		for i := range ids {
			worker := w.finrock()
			wg.Go(func() {
				if tx, err := worker.Reissue(w.Context(), failedID, withdrawal("1")); err == nil {
					ids[i] = tx.ID
				}
			})
		}
		wg.Wait()
		_, err := finrock.Wait(w.Context(), failedID) // a late job must not bring the old outcome back
		w.must(err)
		for _, id := range append(ids, w.created(finrock, "1").ID) {
			wantStrings(w, "transactions", []string{id}, w.wantPaid(1)[0].Reference)
		}
	})
}

func TestAReissueThatFailsCanBeReissued(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		first := w.failedAtFinrock(finrock)
		w.box.Finrock.Script(sandbox.EndAs("Rejected"))
		second, err := finrock.Reissue(w.Context(), first, withdrawal("1"))
		w.must(err)
		w.wantPaid(0)
		_, err = finrock.Reissue(w.Context(), first, withdrawal("1")) // a repeat, not a new wish
		wantError(w, err, payonce.Failed, notRetryable)
		w.wantPaid(0)

		for _, failedID := range []string{second.ID, first, second.ID} {
			tx, err := finrock.Reissue(w.Context(), failedID, withdrawal("1"))
			w.must(err)
			wantStrings(w, "transactions", []string{tx.ID}, w.wantPaid(1)[0].Reference)
		}
	})
}

func TestAReissueMayCorrectThePayloadOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock, corrected := w.finrock(), withdrawal("1")
		failedID := w.failedAtFinrock(finrock)
		corrected.Destination = "0xtypo"
		w.box.Finrock.Script(sandbox.Refuse)
		_, err := finrock.Reissue(w.Context(), failedID, corrected)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
		_, err = finrock.CreateTransaction(w.Context(), withdrawal("1")) // a job that still has the old address
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrConflict)

		corrected.Destination = "0xb0b"
		_, err = finrock.Reissue(w.Context(), failedID, corrected)
		w.must(err)
		_, err = finrock.Reissue(w.Context(), failedID, withdrawal("1"))
		wantError(w, err, payonce.Pending, notRetryable, payonce.ErrConflict)
		wantStrings(w, "destinations", []string{w.wantPaid(1)[0].To}, "0xb0b")
	})
}

func TestAReissueInDoubtIsResumedByCreateTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock(finrockOnce)
		failedID := w.failedAtFinrock(finrock)
		w.box.Finrock.Script(sandbox.LoseReply)
		_, err := finrock.Reissue(w.Context(), failedID, withdrawal("1"))
		wantError(w, err, payonce.Unknown, retryable)
		wantStrings(w, "transactions", []string{w.created(finrock, "1").ID}, w.wantPaid(1)[0].Reference)
	})
}

func TestOnlyAFailedTransactionIsReissued(t *testing.T) {
	for status, outcome := range statusOutcomes {
		t.Run(string(status), func(t *testing.T) {
			// The first send may have gone through this journal, or through older code.
			withAndWithoutJournal(t, func(w *world, first *payonce.Finrock, _ bool) {
				id := w.created(first, "1", sandbox.EndAs(string(status))).ID
				time.Sleep(time.Minute)
				tx, err := w.finrock().Reissue(w.Context(), id, withdrawal("1"))
				if outcome == payonce.Failed {
					w.must(err)
					w.wantPaid(1)
					return
				}
				if wantError(w, err, outcome, notRetryable, payonce.ErrInvalid); tx == nil || tx.Status != status {
					w.Fatalf("got %+v", tx)
				}
				wantStrings(w, "ids", sends(w.box.Finrock.Requests()), "payout-1")
			})
		})
	}
}

func TestReissueNeedsAJournalAndTheRecordsOwnTransaction(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failedID := w.failedAtFinrock(finrock)
		w.created(finrock, "pending")
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("lost"))

		for id, outcome := range map[string]payonce.Outcome{"pending": payonce.Pending, "lost": payonce.Unknown, "new": payonce.NotExecuted} {
			_, err := finrock.Reissue(w.Context(), failedID, withdrawal(id))
			wantError(w, err, outcome, notRetryable, payonce.ErrInvalid)
		}
		_, err := w.finrock(withoutJournal).Reissue(w.Context(), failedID, withdrawal("1"))
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrInvalid)
		w.wantPaid(2)
	})
}

func TestReissueReadsTheFailureAfresh(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failedID := w.failedAtFinrock(finrock)
		_, err := finrock.Wait(w.Context(), failedID)
		wantError(w, err, payonce.Failed, notRetryable)

		w.box.Finrock.SetDown(true)
		_, err = finrock.Reissue(w.Context(), failedID, withdrawal("1"))
		wantError(w, err, payonce.Failed, retryable)
		w.box.Finrock.SetDown(false)

		w.box.Finrock.SetStatus(failedID, "Success")
		_, err = finrock.Reissue(w.Context(), failedID, withdrawal("1"))
		wantError(w, err, payonce.Succeeded, notRetryable, payonce.ErrInvalid)
		w.wantPaid(1)
	})
}

// An operator at Finrock may put a failed transaction back in the queue.
func TestATransactionThatRunsAgainIsNotReportedAsFailed(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failedID := w.failedAtFinrock(finrock)
		_, _ = finrock.Wait(w.Context(), failedID)
		w.box.Finrock.SetStatus(failedID, "Processing")
		_, err := finrock.Reissue(w.Context(), failedID, withdrawal("1"))
		wantStrings(w, "ids", sends(w.box.Finrock.Requests()), "payout-1")
		wantError(w, err, payonce.Pending, notRetryable, payonce.ErrInvalid)
	})
}
