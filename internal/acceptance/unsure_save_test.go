package acceptance

import (
	"context"
	"errors"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/fakeapi"
	"github.com/payonce/payonce/sandbox"
)

// An unsureJournal reports an error for its first save, after it has run instead.
type unsureJournal struct {
	payonce.Journal
	instead func(payonce.Row)
}

func (j *unsureJournal) Save(ctx context.Context, row payonce.Row) error {
	instead := j.instead
	if j.instead = nil; instead == nil {
		return j.Journal.Save(ctx, row)
	}
	instead(row)
	return errDisk
}

func (w *world) losingFirstAck() *unsureJournal {
	return &unsureJournal{w.journal, func(row payonce.Row) { w.must(w.journal.Save(w.Context(), row)) }}
}

func usingJournal(j payonce.Journal) func(*payonce.Transport) {
	return func(t *payonce.Transport) { t.Journal = j }
}

func TestASendThatWasCommittedAndNeverMadeIsWrittenBack(t *testing.T) {
	t.Run("a write with no key", func(t *testing.T) {
		inWorld(t, func(w *world) {
			api := fakeapi.Stripe()
			wantError(w, w.payAt(api, payonce.Style{}, usingJournal(w.losingFirstAck())), payonce.NotExecuted, retryable, errDisk)
			w.must(w.payAt(api, payonce.Style{}))
			w.wantPaidOnceAt(api)
		})
	})
	t.Run("a trade", func(t *testing.T) {
		inWorld(t, func(w *world) {
			trade := payonce.TradeRequest{Record: record("1"), From: "USDT", To: "USDC", Amount: dec("20")}
			_, err := w.checked(func(cfg *payonce.KnotConfig) { cfg.Journal = w.losingFirstAck() }).Trade(w.Context(), trade)
			wantError(w, err, payonce.NotExecuted, retryable, errDisk)
			_, err = w.checked().Trade(w.Context(), trade)
			w.must(err)
			w.wantPaid(1)
		})
	})
}

// The other worker's row has the version, the times and the payload that the failed save would have stored.
func TestAWriteBackDoesNotUndoAnotherWorkersSend(t *testing.T) {
	inWorld(t, func(w *world) {
		api := fakeapi.Stripe()
		api.Script(fakeapi.Hang)
		other := make(chan error, 1)
		journal := &unsureJournal{w.journal, func(payonce.Row) {
			go func() { other <- w.payAt(api, payonce.Style{}) }()
			time.Sleep(time.Second)
		}}
		for _, err := range []error{w.payAt(api, payonce.Style{}, usingJournal(journal)), <-other, w.payAt(api, payonce.Style{})} {
			if !errors.Is(err, payonce.ErrOutcomeUnknown) {
				w.Error(err)
			}
		}
		w.wantPaidOnceAt(api)
	})
}

func TestASaveThatCommitsLateDoesNotStrandTheRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		journal := &unsureJournal{w.journal, func(row payonce.Row) {
			time.AfterFunc(time.Second, func() { _ = w.journal.Save(w.Context(), row) })
		}}
		api := fakeapi.Stripe()
		wantError(w, w.payAt(api, payonce.Style{}, usingJournal(journal)), payonce.NotExecuted, retryable, errDisk)
		time.Sleep(time.Minute)
		w.must(w.payAt(api, payonce.Style{}))
		w.wantPaidOnceAt(api)
	})
}

func TestAWriteBackKeepsEarlierDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Finrock.Script(sandbox.LoseReply)
		_, _ = w.finrock(finrockOnce).CreateTransaction(w.Context(), withdrawal("1"))
		_, err := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Journal = w.losingFirstAck() }).CreateTransaction(w.Context(), withdrawal("1"))
		if wantError(w, err, payonce.Unknown, retryable, errDisk); w.entry("1").Outcome != payonce.Unknown {
			w.Errorf("%+v", w.entry("1"))
		}
		w.wantPaid(1)
	})
}
