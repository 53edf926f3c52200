package acceptance

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"iter"
	"log/slog"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A limitedPayer pays an amount of its asset to the n-th recipient, under the limit that it was made with.
type limitedPayer func(ctx context.Context, id string, recipient int, amount string) error

// inEachLimitedWay runs a test for each kind of client. newPayer makes one, as after a restart.
func inEachLimitedWay(t *testing.T, test func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer)) {
	for _, way := range []string{"SolanaRPC", "TrustAPI", "Finrock"} {
		t.Run(way, func(t *testing.T) {
			inWorld(t, func(w *world) {
				w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
				test(w, func(limit payonce.Limit, journal payonce.Journal) limitedPayer {
					return w.limitedPayer(way, limit, journal)
				})
			}, sandbox.NoPolicy(), sandbox.NoLimits(), sandbox.LandingDelay(2))
		})
	}
}

func (w *world) limitedPayer(way string, limit payonce.Limit, journal payonce.Journal) limitedPayer {
	if way == "Finrock" {
		limit.Asset = "usdt_eth"
		finrock := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Limits, cfg.Journal = []payonce.Limit{limit}, journal })
		return func(ctx context.Context, id string, recipient int, amount string) error {
			req := payonce.TransactionRequest{Record: record(id), Asset: "USDT_ETH", Amount: dec(amount), Destination: fmt.Sprint("0xa11ce", recipient)}
			_, err := finrock.CreateTransaction(ctx, req)
			return err
		}
	}
	limit.Asset = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
	newClient := map[string]func(...func(*payonce.KnotConfig)) *payonce.Knot{"SolanaRPC": w.checked, "TrustAPI": w.trusting}[way]
	knot := newClient(func(cfg *payonce.KnotConfig) { cfg.Limits, cfg.Journal = []payonce.Limit{limit}, journal })
	return func(ctx context.Context, id string, recipient int, amount string) error {
		_, err := knot.Transfer(ctx, payonce.TransferRequest{Record: record(id), To: sandbox.Address(fmt.Sprint(recipient)), Amount: dec(amount), Mint: "usdc"})
		return err
	}
}

func TestEachBoundOfALimit(t *testing.T) {
	inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
		limit := payonce.Limit{PerPayment: dec("30"), PerRecipient: dec("50"), PerDay: dec("80")}
		pay := func(id string, recipient int, amount string) error {
			return newPayer(limit, w.journal)(w.Context(), id, recipient, amount)
		}
		wantRefused := func(err error, retryable bool, text string, wait time.Duration) {
			w.Helper()
			e := wantError(w, err, payonce.NotExecuted, retryable, payonce.ErrOverLimit)
			if wantText(w, err, text, ""); (e.RetryAfter - wait).Abs() > 2*time.Minute {
				w.Errorf("RetryAfter is %v, want about %v", e.RetryAfter, wait)
			}
		}
		wantRefused(pay("big", 1, "30.01"), notRetryable, "is more than PerPayment, 30", 0)
		w.must(pay("1", 1, "30"))
		time.Sleep(time.Hour)
		w.must(pay("2", 1, "20"))
		wantRefused(pay("3", 1, "0.01"), retryable, "would pass PerRecipient, 50", 23*time.Hour)
		w.must(pay("4", 2, "30"))
		wantRefused(pay("5", 3, "30"), retryable, "would pass PerDay, 80", 23*time.Hour)
		w.must(pay("1", 1, "30")) // A record that is paid is still answered.
		w.wantPaid(3)

		time.Sleep(23 * time.Hour)
		w.must(pay("5", 3, "30"))
		wantRefused(pay("3", 1, "0.01"), retryable, "would pass PerDay", 50*time.Minute)
		w.wantPaid(4)
	})
}

func TestARunningClientSeesPaymentsComeAndGo(t *testing.T) {
	inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
		limit := payonce.Limit{PerDay: dec("20")}
		pay, other := newPayer(limit, w.journal), newPayer(limit, ignoringFilters{w.journal})
		for round := range 3 {
			id := func(n int) string { return fmt.Sprint(round, "-", n) }
			w.box.Knot.Script(sandbox.Refuse)
			w.box.Finrock.Script(sandbox.Refuse)
			wantError(w, other(w.Context(), id(0), 1, "20"), payonce.NotExecuted, notRetryable, payonce.ErrRejected)
			w.must(pay(w.Context(), id(1), 1, "10"))
			time.Sleep(time.Hour)
			w.must(other(w.Context(), id(2), 2, "10"))
			wantIs(w, pay(w.Context(), id(3), 3, "1"), payonce.ErrOverLimit)
			wantIs(w, other(w.Context(), id(3), 3, "1"), payonce.ErrOverLimit)
			time.Sleep(day + time.Minute)
		}
		w.wantPaid(6)
	})
}

// ignoringFilters is a journal from before a Filter had ChangedWithin and Prefix.
type ignoringFilters struct{ payonce.Journal }

func (j ignoringFilters) List(ctx context.Context, filter payonce.Filter) iter.Seq2[payonce.Row, error] {
	return j.Journal.List(ctx, payonce.Filter{Outcomes: filter.Outcomes, OlderThan: filter.OlderThan})
}

// A mortalJournal is that of a worker which is killed at its n-th use of the journal, just before it or just after.
type mortalJournal struct {
	payonce.Journal
	stepsLeft atomic.Int64
	kill      func()
}

func (j *mortalJournal) step() error {
	time.Sleep(time.Millisecond)
	if j.stepsLeft.Add(-1) >= 0 {
		return nil
	}
	j.kill()
	return errDisk
}

func (j *mortalJournal) Save(ctx context.Context, row payonce.Row) error {
	if err := j.step(); err != nil {
		return err
	}
	return errors.Join(j.Journal.Save(ctx, row), j.step())
}

func TestRacingWorkersFillALimitExactly(t *testing.T) {
	const replicas, calls, room, never = 10, 400, 10, 1 << 30
	for _, firstKill := range []int64{never, 1, 90} {
		inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
			limit := payonce.Limit{PerDay: dec("100")}
			var workers sync.WaitGroup
			for replica := range replicas {
				ctx, kill := context.WithCancel(w.Context())
				defer kill()
				journal := &mortalJournal{Journal: w.journal, kill: kill}
				journal.stepsLeft.Store(firstKill + 9*int64(replica))
				pay := newPayer(limit, journal)
				for n := replica; n < calls; n += replicas {
					workers.Go(func() { _ = pay(ctx, fmt.Sprint(n), n, "10") })
				}
			}
			workers.Wait()
			if firstKill == never {
				w.wantPaid(room)
			}

			// The jobs run again on a worker that lives, which also sends the records that were left in doubt.
			pay := newPayer(limit, w.journal)
			for range 2 {
				for n := range calls {
					workers.Go(func() { _ = pay(w.Context(), fmt.Sprint(n), n, "10") })
				}
				workers.Wait()
			}
			w.wantPaid(room)
		})
	}
}

// frozenBeforeSave stops its worker for an hour just before it stores a send.
type frozenBeforeSave struct {
	payonce.Journal
	frozen sync.Once
}

func (j *frozenBeforeSave) Save(ctx context.Context, row payonce.Row) error {
	if bytes.Contains(row.Data, []byte(`"unanswered"`)) {
		j.frozen.Do(func() { time.Sleep(time.Hour) })
	}
	return j.Journal.Save(context.WithoutCancel(ctx), row)
}

func TestAWorkerThatWakesAfterItsLeaseDoesNotPassALimit(t *testing.T) {
	inEachLimitedWay(t, func(w *world, newPayer func(payonce.Limit, payonce.Journal) limitedPayer) {
		limit := payonce.Limit{PerDay: dec("10")}
		var frozen sync.WaitGroup
		frozen.Go(func() { _ = newPayer(limit, &frozenBeforeSave{Journal: w.journal})(w.Context(), "1", 1, "10") })
		time.Sleep(10 * time.Minute)
		w.must(newPayer(limit, w.journal)(w.Context(), "2", 2, "10"))
		frozen.Wait()
		wantIs(w, newPayer(limit, w.journal)(w.Context(), "1", 1, "10"), payonce.ErrOverLimit)
		w.wantPaid(1)
	})
}

func finrockLimit(limit payonce.Limit) func(*payonce.FinrockConfig) {
	limit.Asset = "USDT_ETH"
	return func(cfg *payonce.FinrockConfig) { cfg.Limits = []payonce.Limit{limit} }
}

func (w *world) withdraw(finrock *payonce.Finrock, id string, changes ...func(*payonce.TransactionRequest)) error {
	req := withdrawal(id)
	for _, change := range changes {
		change(&req)
	}
	_, err := finrock.CreateTransaction(w.Context(), req)
	return err
}

func TestARecordThatMayBeSentAgainCountsForAsLongAsItIsInDoubt(t *testing.T) {
	inWorld(t, func(w *world) {
		limited := finrockLimit(payonce.Limit{PerDay: dec("100")})
		w.box.Finrock.Script(sandbox.LoseRequest)
		wantError(w, w.withdraw(w.finrock(limited, finrockOnce), "1"), payonce.Unknown, retryable)
		time.Sleep(3 * day)
		wantError(w, w.withdraw(w.finrock(limited), "2"), payonce.NotExecuted, retryable, payonce.ErrOverLimit)
		w.must(w.withdraw(w.finrock(finrockLimit(payonce.Limit{PerDay: dec("1")})), "1"))
		w.wantPaid(1)
	})
}

func TestAFailedRecordFreesItsRoomAndAReissueNeedsSome(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock(finrockLimit(payonce.Limit{PerDay: dec("100")}))
		failed := w.ended(finrock, "Failed")
		w.must(w.withdraw(finrock, "2"))
		_, err := finrock.Reissue(w.Context(), failed, withdrawal("1"))
		wantError(w, err, payonce.NotExecuted, retryable, payonce.ErrOverLimit)
		w.wantPaid(1)
		time.Sleep(day)
		_, err = finrock.Reissue(w.Context(), failed, withdrawal("1"))
		w.must(err)
		w.wantPaid(2)
	})
}

func TestALimitIsNotDoubledBySpellingOrByANewKey(t *testing.T) {
	inWorld(t, func(w *world) {
		limited := finrockLimit(payonce.Limit{PerRecipient: dec("100")})
		named := func(name string) func(*payonce.FinrockConfig) {
			return func(cfg *payonce.FinrockConfig) { cfg.Wallet = name }
		}
		w.must(w.withdraw(w.finrock(limited, named("an older key")), "1"))
		wantIs(w, w.withdraw(w.finrock(limited), "2", func(req *payonce.TransactionRequest) {
			req.Asset, req.Destination = "usdt_eth", "0xA11CE"
		}), payonce.ErrOverLimit)
		w.must(w.withdraw(w.finrock(limited, named("another wallet")), "2"))

		err := w.withdraw(w.finrock(limited), "3", func(req *payonce.TransactionRequest) { req.Asset = "ETH" })
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrOverLimit)
		wantText(w, err, "no Limit for the asset ETH", "")
		w.wantPaid(2)
	})
}

func TestARowThatCannotBeReadStopsLimitedSends(t *testing.T) {
	inWorld(t, func(w *world) {
		var log bytes.Buffer
		finrock := w.finrock(finrockLimit(payonce.Limit{PerDay: dec("200")}), func(cfg *payonce.FinrockConfig) {
			cfg.Logger = slog.New(slog.NewTextHandler(&log, nil))
		})
		w.must(w.withdraw(finrock, "1"))
		row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
		w.must(err)
		saveData := func(data []byte) {
			row.Version++
			w.must(w.journal.Save(w.Context(), payonce.Row{ID: row.ID, Version: row.Version, Outcome: row.Outcome, Reference: row.Reference, Data: data}))
		}
		saveData([]byte("{"))
		err = w.withdraw(finrock, "2")
		wantError(w, err, payonce.NotExecuted, notRetryable)
		wantText(w, err, "the entry for payout-1 is corrupt", "")
		w.wantPaid(1)

		saveData(row.Data)
		w.must(w.withdraw(finrock, "2"))
		log.Reset()
		if wantIs(w, w.withdraw(finrock, "3"), payonce.ErrOverLimit); !strings.Contains(log.String(), "level=ERROR") {
			w.Error(log.String())
		}
		w.wantPaid(2)
	})
}

func TestLimitsAreCheckedWithTheConfig(t *testing.T) {
	for want, limits := range map[string][]payonce.Limit{
		"Limits[0].Asset: it is empty":    {{PerDay: dec("1")}},
		"Limits[0].PerDay -1":             {{Asset: "USDC", PerDay: dec("-1")}},
		"Limits[0].Asset \"MEME\"":        {{Asset: "MEME"}},
		"usdc is the same asset, and has": {{Asset: "usdc"}, {Asset: "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"}},
	} {
		_, err := payonce.NewKnot(payonce.KnotConfig{Token: "t", BaseURL: "http://knot.test", SolanaRPC: "http://node.test", Journal: payonce.NewMemoryJournal(), Limits: limits})
		wantIs(t, err, payonce.ErrInvalid)
		wantText(t, err, want, "")
	}
	_, err := payonce.NewFinrock(payonce.FinrockConfig{APIKey: "k", Token: "t", BaseURL: "http://finrock.test", Limits: []payonce.Limit{{Asset: "ETH"}}})
	wantText(t, err, "Limits needs a Journal", "")
}

func usdcLimit(limit payonce.Limit) func(*payonce.KnotConfig) {
	limit.Asset = "USDC"
	return func(cfg *payonce.KnotConfig) { cfg.Limits = []payonce.Limit{limit} }
}

func TestOnlyPerDayStopsABatch(t *testing.T) {
	inWorld(t, func(w *world) {
		batch := append(payroll(3), payout("a"), payout("b"), payout("c"))
		batch[0].Amount = dec("31")
		limited := usdcLimit(payonce.Limit{PerPayment: dec("30"), PerRecipient: dec("50"), PerDay: dec("200")})
		results, err := w.checked(limited).TransferAll(w.Context(), batch, nil)
		wantBatchError(w, err)
		wantError(w, results[0].Err, payonce.NotExecuted, notRetryable, payonce.ErrOverLimit)
		wantError(w, results[5].Err, payonce.NotExecuted, retryable, payonce.ErrOverLimit)
		w.wantPaid(4)

		start := time.Now()
		batch = payroll(200)[3:]
		results, err = w.checked(limited).TransferAll(w.Context(), batch, nil)
		if wantIs(w, err, payonce.ErrOverLimit); time.Since(start) > 2*time.Minute {
			w.Errorf("it took %v to stop", time.Since(start))
		}
		for _, r := range results {
			if r.Err != nil {
				wantError(w, r.Err, payonce.NotExecuted, retryable, payonce.ErrOverLimit)
			}
		}
		if paid := w.wantTrueResults(batch, results); paid != 4 {
			w.Errorf("%d rows say that they are paid", paid)
		}
		w.wantPaid(8)
	}, sandbox.NoPolicy(), sandbox.LandingDelay(2))
}

func TestPreviewReportsTheRowsThatWouldNotFit(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked(usdcLimit(payonce.Limit{PerPayment: dec("30"), PerRecipient: dec("50"), PerDay: dec("100")}))
		w.pay(knot, payout("paid"))
		batch := append([]payonce.TransferRequest{payout("paid"), payout("a"), payout("b")}, payroll(4)...)
		batch[3].Amount = dec("31")
		plan, err := knot.Preview(w.Context(), batch)
		w.must(err)
		for row, bound := range []string{"", "", "PerRecipient", "PerPayment", "", "", "PerDay"} {
			got := plan.Transfers[row].Err
			if (got == nil) != (bound == "") {
				w.Fatalf("row %d: %v", row, got)
			}
			if got != nil {
				wantIs(w, got, payonce.ErrOverLimit, payonce.ErrNotExecuted)
				wantInError(w, got, bound)
			}
		}
		w.wantPaid(1)
	})
}

func TestAForgottenPaymentCountsFromItsOwnTime(t *testing.T) {
	inWorld(t, func(w *world) {
		limited := usdcLimit(payonce.Limit{PerDay: dec("25")})
		signature := w.paidAndForgotten(payout("1"))
		time.Sleep(20 * time.Hour)
		_, err := w.checked(limited).Transfer(w.Context(), payout("1"))
		w.wantHeld(err, "1", signature)
		_, err = w.checked(limited).Transfer(w.Context(), toOwnRecipient("2"))
		wantError(w, err, payonce.NotExecuted, retryable, payonce.ErrOverLimit)
		time.Sleep(4 * time.Hour)
		w.pay(w.checked(limited), toOwnRecipient("2"))
		w.wantPaid(2)
	})
}
