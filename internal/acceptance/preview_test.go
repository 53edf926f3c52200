package acceptance

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// preview previews a batch, and checks that nothing was sent or journalled.
func (w *world) preview(batch ...payonce.TransferRequest) *payonce.Plan {
	w.Helper()
	sent := len(sends(w.box.Knot.Requests()))
	w.journal.set(nil, nil)
	plan, err := w.checked().Preview(w.Context(), batch)
	w.must(err)
	if w.wantSends(sent); w.journal.saves > 0 || len(plan.Transfers) != len(batch) {
		w.Fatalf("%d saves, and %d rows for %d", w.journal.saves, len(plan.Transfers), len(batch))
	}
	for i, row := range plan.Transfers {
		if row.Request != batch[i] {
			w.Fatalf("row %d is %+v", i, row)
		}
	}
	return plan
}

func TestPreviewRefusesWhatTransferWould(t *testing.T) {
	for name, tt := range doomedTransfers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				req := payout("1")
				tt.arrange(w, &req)
				plan := w.preview(req)
				wantError(w, plan.Transfers[0].Err, payonce.NotExecuted, notRetryable, tt.cause)
				wantInError(w, plan.Transfers[0].Err, tt.text)
				if err := plan.Err(); !errors.Is(err, tt.cause) || errors.Is(err, payonce.ErrNotExecuted) {
					w.Errorf("the plan's error is %v", err)
				}
			})
		})
	}
}

func TestAPlanNeedsExactlyWhatTheBatchThenSpends(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "USDC")
		w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, "PYUSD")
		var batch []payonce.TransferRequest
		for i := range 60 {
			req := toOwnRecipient(fmt.Sprint(i % 20))
			req.Record = record(fmt.Sprint(i))
			req.Mint = []string{"USDC", "USDC", "PYUSD", "SOL"}[i%4]
			req.Amount = dec("0.5")
			batch = append(batch, req)
		}
		plan := w.preview(batch...)
		w.must(plan.Err())

		for _, req := range batch {
			_, err := w.checked().Transfer(w.Context(), req)
			w.must(err)
		}
		w.wantPaid(60)
		if len(plan.Assets) != 3 || plan.Assets[0].Mint != "SOL" {
			w.Fatalf("%+v", plan.Assets)
		}
		for _, a := range plan.Assets {
			left := w.box.Solana.Balance(w.box.Knot.Wallet, map[bool]string{false: a.Mint}[a.Mint == "SOL"])
			if !a.Balance.Sub(a.Owed).Sub(a.Fees).Equal(left) {
				w.Errorf("the plan had %+v, and %v is left", a, left)
			}
		}

		again := w.preview(batch...)
		for i, row := range again.Transfers {
			if !row.Paid || !row.Fee.Equal(plan.Transfers[i].Fee) || again.Assets != nil || again.Err() != nil {
				w.Fatalf("after paying, row %d is %+v, and the plan needs %+v", i, row, again.Assets)
			}
		}
	}, sandbox.NoLimits())
}

func TestPreviewShowsEveryProblemAtOnce(t *testing.T) {
	inWorld(t, func(w *world) {
		w.paidAndForgotten(toOwnRecipient("forgotten"))
		_, err := w.checked().Transfer(w.Context(), toOwnRecipient("changed"))
		w.must(err)
		w.leaveInDoubt(toOwnRecipient("paid in doubt"), sandbox.FailAfterPaying)
		w.leaveInDoubt(toOwnRecipient("unpaid in doubt"), sandbox.FailBeforePaying)
		w.stuck(sandbox.LoseRequest)
		policy := w.box.Knot.Policy()
		policy.AllowedRecipients = []string{alice, sandbox.Address("good")}
		w.box.Knot.SetPolicy(policy)

		with := func(req payonce.TransferRequest, amount, to string) payonce.TransferRequest {
			req.Amount = dec(amount)
			req.To = to
			return req
		}
		rows := []struct {
			req     payonce.TransferRequest
			outcome payonce.Outcome
			texts   []string
		}{
			{toOwnRecipient("good"), payonce.NotExecuted, nil},
			{toOwnRecipient("paid in doubt"), payonce.Succeeded, nil},
			{toOwnRecipient("unpaid in doubt"), payonce.Unknown, nil},
			{toOwnRecipient("forgotten"), payonce.Unknown, []string{"this journal does not have"}},
			{with(toOwnRecipient("changed"), "26", sandbox.Address("changed")), payonce.Succeeded, []string{"conflict"}},
			{payout("1"), payonce.Unknown, []string{"unlike this one"}},
			{payout("behind it"), payonce.NotExecuted, []string{"payout-1, a payment to the same recipient"}},
			{with(payout("two fields"), "-1", "nobody"), payonce.NotExecuted, []string{"To ", "Amount -1"}},
			{with(payout("two rules"), "101", bob), payonce.NotExecuted, []string{"allowed recipients", "limit of $100"}},
			{with(payout("~"), "0", bob), payonce.NotExecuted, []string{"Record.ID", "Amount"}},
			{toOwnRecipient("twice"), payonce.Unknown, []string{"batch[10] and batch[11]", "sent nothing"}},
			{toOwnRecipient("twice"), payonce.Unknown, []string{"batch[10] and batch[11]", "sent nothing"}},
		}
		var batch []payonce.TransferRequest
		for _, row := range rows {
			batch = append(batch, row.req)
		}
		plan := w.preview(batch...)
		for i, want := range rows {
			got := plan.Transfers[i]
			if got.Paid != (want.outcome == payonce.Succeeded) || (got.Err == nil) != (want.texts == nil) {
				w.Fatalf("row %d is %+v", i, got)
			}
			if want.texts != nil {
				wantError(w, got.Err, want.outcome, notRetryable)
				wantInError(w, got.Err, want.texts...)
			}
		}
		wantInError(w, plan.Err(), "9 of 12 rows")
		if usdc := plan.Assets[1]; !usdc.Owed.Equal(dec("176")) {
			w.Errorf("%+v", usdc)
		}
	})
}

func TestAPlanComparesTheWholeBatchWithFundsAndTheDailyLimit(t *testing.T) {
	for text, arrange := range map[string]func(*world){
		"": func(w *world) { w.box.Knot.SetBalance("USDC", dec("507")) },
		"the wallet has 506.99 USDC, and the batch needs 507":    func(w *world) { w.box.Knot.SetBalance("USDC", dec("506.99")) },
		"the wallet has 0.01 SOL, and the batch needs 0.0155191": func(w *world) { w.box.Knot.SetBalance("", dec("0.01")) },
		"$500 is over the policy's daily limit of $499": func(w *world) {
			policy := w.box.Knot.Policy()
			policy.DailyLimitUSD = 499
			w.box.Knot.SetPolicy(policy)
		},
	} {
		inWorld(t, func(w *world) {
			arrange(w)
			var batch []payonce.TransferRequest
			for i := range 20 {
				batch = append(batch, toOwnRecipient(fmt.Sprint(i)))
			}
			err := w.preview(batch...).Err()
			if wantInError(w, err, text); errors.Is(err, payonce.ErrRejected) != (text != "") {
				w.Errorf("want %q, got %v", text, err)
			}
		})
	}
}

func TestPreviewFailsWhereItCannotLook(t *testing.T) {
	for name, spoil := range map[string]func(*world){
		"the node":    func(w *world) { w.box.Solana.SetMethodFault(listMethod, sandbox.NodeFail) },
		"Knot":        func(w *world) { w.box.Knot.SetDown(true) },
		"the journal": func(w *world) { w.journal.set(errDisk, nil) },
	} {
		inWorld(t, func(w *world) {
			spoil(w)
			if plan, err := w.checked().Preview(w.within(time.Hour), []payonce.TransferRequest{payout("1")}); err == nil || plan != nil {
				w.Errorf("without %s: %+v, %v", name, plan, err)
			}
		})
	}
	inWorld(t, func(w *world) {
		_, err := w.trusting().Preview(w.Context(), nil)
		wantIs(w, err, payonce.ErrInvalid)
		w.must(w.preview().Err())
	})
}

// The rows share one listing of their recipient, and each must still be judged by itself.
func TestPreviewJudgesEachRowForOneRecipient(t *testing.T) {
	inWorld(t, func(w *world) {
		knot := w.checked()
		_, err := knot.Transfer(w.Context(), payout("earlier"))
		w.must(err)
		stray := w.box.Solana.Pay(alice, sandbox.USDC, dec("25"))
		time.Sleep(time.Minute)

		dismissed := payout("dismissed")
		_, err = knot.Transfer(w.Context(), dismissed)
		wantError(w, err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
		_, err = knot.Resolve(w.Context(), dismissed.Record, payonce.Resolution{Outcome: payonce.NotExecuted, By: "ann", Why: "that was a gift"})
		w.must(err)
		smaller := payout("smaller")
		smaller.Amount = dec("10")

		for _, batch := range [][]payonce.TransferRequest{{dismissed, smaller, payout("held")}, {payout("held"), smaller, dismissed}} {
			for _, row := range w.preview(batch...).Transfers {
				if row.Request.Record != record("held") {
					w.must(row.Err)
					continue
				}
				wantError(w, row.Err, payonce.Unknown, notRetryable, payonce.ErrBlocked)
				wantInError(w, row.Err, stray)
			}
		}
	})
}
