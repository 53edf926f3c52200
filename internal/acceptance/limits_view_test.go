package acceptance

import (
	"context"
	"fmt"
	"iter"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A restampedJournal has its own stamps for the saves, on a clock that can be stepped.
type restampedJournal struct {
	payonce.Journal
	mu      sync.Mutex
	offset  time.Duration
	updated map[string]time.Time
}

func restamped(j payonce.Journal) *restampedJournal {
	return &restampedJournal{Journal: j, updated: map[string]time.Time{}}
}

func (j *restampedJournal) step(by time.Duration) {
	j.mu.Lock()
	defer j.mu.Unlock()
	j.offset += by
}

func (j *restampedJournal) Save(ctx context.Context, row payonce.Row) error {
	j.mu.Lock()
	defer j.mu.Unlock()
	err := j.Journal.Save(ctx, row)
	if err == nil {
		j.updated[row.ID] = time.Now().Add(j.offset)
	}
	return err
}

func (j *restampedJournal) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return func(yield func(payonce.Row, error) bool) {
		for row, err := range j.Journal.List(ctx, payonce.Filter{Outcomes: filter.Outcomes}) {
			j.mu.Lock()
			row.Updated = j.updated[row.ID]
			age := time.Since(row.Updated) + j.offset
			j.mu.Unlock()
			if (filter.ChangedWithin == 0 || age <= filter.ChangedWithin) && !yield(row, err) {
				return
			}
		}
	}
}

// payTens tries to pay 10 under each of n new ids. The callers count the ledger.
func (w *world) payTens(pay limitedPayer, prefix string, n int) {
	for i := range n {
		_ = pay(w.Context(), fmt.Sprint(prefix, i), i, "10")
	}
}

func TestARowFromTheFutureDoesNotHideTheOthers(t *testing.T) {
	inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
		limit, journal := payonce.Limit{PerDay: dec("50")}, restamped(w.journal)
		journal.step(2 * day)
		w.payTens(newPayer(limit, journal), "future", 1)
		journal.step(-2 * day)
		w.payTens(newPayer(limit, journal), "now", 10)
		w.wantPaid(5)
	})
}

func TestAStepOfTheStoresClockHidesNoPayment(t *testing.T) {
	inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
		limit, journal := payonce.Limit{PerDay: dec("50")}, restamped(w.journal)
		pay := newPayer(limit, journal)
		w.payTens(pay, "before", 1)
		w.payTens(newPayer(limit, journal), "other", 4)
		journal.step(10 * time.Minute)
		time.Sleep(time.Hour)
		w.payTens(pay, "after", 4)
		w.wantPaid(5)
	})
}

func TestAClaimWhoseEndShowedLateKeepsNoRoom(t *testing.T) {
	inWorld(t, func(w *world) {
		limit, journal := payonce.Limit{PerDay: dec("50")}, restamped(w.journal)
		pay := w.limitedPayer("Finrock", limit, journal)
		w.journal.set(nil, func(row payonce.Row) error {
			if row.ID == "payout-big" && row.Lease == 0 {
				return errDisk
			}
			return nil
		})
		_ = w.limitedPayer("Finrock", limit, journal)(w.Context(), "big", 1, "5000")
		_ = pay(w.within(time.Second), "first", 1, "10") // It sees the claim.
		w.journal.set(nil, nil)
		time.Sleep(2 * time.Minute)
		_ = pay(w.within(time.Nanosecond), "second", 1, "100")

		journal.step(-time.Minute) // The save that ends the claim is stamped long before it shows.
		_ = w.limitedPayer("Finrock", limit, journal)(w.Context(), "big", 1, "5000")
		journal.step(time.Minute)
		w.must(pay(w.Context(), "first", 1, "10"))
		w.wantPaid(1)
	})
}

func TestARecordThatWasLeftInALaneClaimsItsRoomElsewhere(t *testing.T) {
	inWorld(t, func(w *world) {
		const records = 5
		for i := range records { // A worker for Knot dies after its first save.
			var saved atomic.Bool
			w.journal.set(nil, func(payonce.Row) error {
				if saved.Swap(true) {
					return errDisk
				}
				return nil
			})
			_, _ = w.checked().Transfer(w.Context(), toOwnRecipient(fmt.Sprint(i)))
		}
		w.journal.set(nil, nil)
		time.Sleep(5 * time.Minute)

		var workers sync.WaitGroup
		for i := range records {
			slow := &mortalJournal{Journal: w.journal}
			slow.stepsLeft.Store(1e6)
			pay := w.limitedPayer("Finrock", payonce.Limit{PerDay: dec("10")}, slow)
			workers.Go(func() { _ = pay(w.Context(), fmt.Sprint(i), i, "10") })
		}
		workers.Wait()
		w.wantPaid(1)
	}, sandbox.NoPolicy())
}

func TestAReissueCountsUnderTheWalletsNewName(t *testing.T) {
	inWorld(t, func(w *world) {
		failed := w.ended(w.finrock(), "Failed")
		named := func(cfg *payonce.FinrockConfig) {
			cfg.Wallet, cfg.Limits = "treasury", []payonce.Limit{{Asset: "USDT_ETH", PerDay: dec("200")}}
		}
		w.must(w.withdraw(w.finrock(named), "2"))
		_, err := w.finrock(named).Reissue(w.Context(), failed, withdrawal("1"))
		w.must(err)
		wantIs(w, w.withdraw(w.finrock(named), "3"), payonce.ErrOverLimit)
		w.wantPaid(2)
	})
}
