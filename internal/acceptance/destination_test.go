package acceptance

import (
	"bytes"
	"strings"
	"testing"
	"time"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// These tests are of the checks on a recipient that need no node.

const (
	checksummed   = "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d359"
	wrongChecksum = "0xfB6916095ca1df60bB79Ce92cE3Ea74c37c5d360"
	xrpAddress    = "rPT1Sjq2YGrBMTttX4GZHjKu9dyfzbpAYe"
	incinerator   = "1nc1nerator11111111111111111111111111111111"
)

func withdrawalOf(asset, destination string) payonce.TransactionRequest {
	req := withdrawal("1")
	req.Asset = asset
	req.Destination = destination
	return req
}

func TestFinrockRefusesAPaymentThatWouldBeLost(t *testing.T) {
	for _, tc := range []struct{ asset, destination, cause string }{
		{"USDT_ETH", wrongChecksum, "EIP-55"},
		{"USDT_ETH", " 0X" + wrongChecksum[2:] + "\n", "EIP-55"},
		{"BNB", strings.Replace(checksummed, "fB", "FB", 1), "EIP-55"},
		{"ETH", "0x0000000000000000000000000000000000000000", "burn"},
		{"ETH", "0x0000000000000000000000000000000000000001", "burn"},
		{"ETH", "0x000000000000000000000000000000000000dEaD", "burn"},
		{"ETH", "0xdead000000000000000042069420694206942069", "burn"},
		{"ETH", "0xEeeeeEeeeEeEeeEeEeEeeEEEeeeeEeeeeeeeEEeE", "burn"},
		{"XRP", xrpAddress, "NoTagNeeded"},
		{" xrp ", xrpAddress, "NoTagNeeded"},
		{"XRP_TEST", xrpAddress, "NoTagNeeded"},
		{"RLUSD_XRPL", xrpAddress, "NoTagNeeded"},
		{"USDT_TON", "UQabc", "NoTagNeeded"},
		{"usdc-xlm", "GABC", "NoTagNeeded"},
		{"ETH_XLM", "GABC", "NoTagNeeded"},
		{"HBAR", checksummed, "NoTagNeeded"},
		{"INJ", "inj1abc", "NoTagNeeded"},
	} {
		t.Run(tc.asset+tc.destination, func(t *testing.T) {
			withAndWithoutJournal(t, func(w *world, finrock *payonce.Finrock, journalled bool) {
				req := withdrawalOf(tc.asset, tc.destination)
				req.NoTagNeeded = tc.cause != "NoTagNeeded" // It excuses no bad address.
				outcome := payonce.Unknown
				if journalled {
					outcome = payonce.NotExecuted
				}
				_, err := finrock.CreateTransaction(w.Context(), req)
				wantError(w, err, outcome, notRetryable, payonce.ErrInvalid)
				wantText(w, err, tc.cause, "")
				wantStrings(w, "sends", sends(w.box.Finrock.Requests()))
				w.wantPaid(0)

				w.created(finrock, "1") // The record can be corrected.
				w.wantPaid(1)
			})
		})
	}
}

func TestFinrockPaysWhatOnlyLooksWrong(t *testing.T) {
	for _, tc := range []struct{ asset, destination string }{
		{"USDT_ETH", checksummed},
		{"USDT_ETH", "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"},
		{"USDT_ETH", "0xdbF03B407c01E7cD3CBea99509d93f8DDDC8C6FB"},
		{"USDT_ETH", "0xD1220A0cf47c7B9Be7A2E6BA89F429762e7b9aDb"},
		{"USDT_ETH", strings.ToLower(checksummed)},
		{"USDT_ETH", "0x" + strings.ToUpper(checksummed[2:])},
		{"ETH", "0x00000000219ab540356cBB839Cbe05303d7705Fa"},
		{"SUI", checksummed + "aB6916095ca1df60bB79Ce92"},
		{"XRP_BSC", checksummed},
		{"XRP_BASE", checksummed},
		{"BNB", checksummed},
		{"USDT_BNB", checksummed},
		{"XRP_SOL", alice},
		{"TONIC", alice},
		{"USDT_TRX", "TEkxiTehnzSmSe2XqrBj4w32RUN966rdz8"},
	} {
		t.Run(tc.asset+tc.destination, func(t *testing.T) {
			inWorld(t, func(w *world) {
				_, err := w.finrock().CreateTransaction(w.Context(), withdrawalOf(tc.asset, tc.destination))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

func TestNoTagNeededIsNotPartOfTheRecord(t *testing.T) {
	inWorld(t, func(w *world) {
		req := withdrawalOf("XRP", xrpAddress)
		req.NoTagNeeded = true
		w.box.Finrock.Script(sandbox.Refuse)
		_, err := w.finrock().CreateTransaction(w.Context(), req)
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)

		_, err = w.finrock().CreateTransaction(w.Context(), withdrawalOf("XRP", xrpAddress))
		wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
		w.wantPaid(0)

		for _, req.NoTagNeeded = range []bool{true, false, false} { // It is new, Pending, and then Succeeded.
			_, err = w.finrock().CreateTransaction(w.Context(), req)
			w.must(err)
			w.wantPaid(1)
		}
	})
}

func TestAFinrockRecordInDoubtIsResumedThoughItWouldNowBeRefused(t *testing.T) {
	for _, resolved := range []bool{false, true} {
		inWorld(t, func(w *world) {
			finrock := w.finrock(func(cfg *payonce.FinrockConfig) { cfg.Retry.MaxAttempts = 1 })
			req := withdrawalOf("XRP", xrpAddress)
			req.NoTagNeeded = true
			w.box.Finrock.Script(sandbox.LoseReply)
			_, err := finrock.CreateTransaction(w.Context(), req)
			wantError(w, err, payonce.Unknown, retryable)
			if resolved { // The person is wrong, and only sending the same id again shows it.
				_, err = finrock.Resolve(w.Context(), req.Record, payonce.Resolution{Outcome: payonce.NotExecuted, By: "ops", Why: "not in the console"})
				w.must(err)
			}
			tx, err := finrock.CreateTransaction(w.Context(), withdrawalOf("XRP", xrpAddress))
			w.must(err)
			wantStrings(w, "transaction", []string{tx.ID}, w.wantPaid(1)[0].Reference)
		})
	}
}

func TestARefusedReissueLeavesTheRecordFailed(t *testing.T) {
	inWorld(t, func(w *world) {
		finrock := w.finrock()
		failedID := w.failedAtFinrock(finrock)
		req := withdrawalOf("XRP", xrpAddress)
		for _, refused := range []payonce.TransactionRequest{req, withdrawalOf("USDT_ETH", wrongChecksum)} {
			_, err := finrock.Reissue(w.Context(), failedID, refused)
			wantError(w, err, payonce.Failed, notRetryable, payonce.ErrInvalid)
			if entry := w.entry("1"); entry.Outcome != payonce.Failed || entry.Reference != failedID {
				w.Fatalf("got %+v", entry)
			}
		}
		w.wantPaid(0)

		for _, req.NoTagNeeded = range []bool{true, false} {
			_, err := finrock.Reissue(w.Context(), failedID, req)
			w.must(err)
			w.wantPaid(1)
		}
	})
}

func TestKnotRefusesWellKnownNonWallets(t *testing.T) {
	for _, tc := range []struct{ to, mint, cause string }{
		{sandbox.USDC, "usdc", "the token's mint"},
		{sandbox.USDC, "SOL", "mint"},
		{"So11111111111111111111111111111111111111112", "USDC", "mint"},
		{"11111111111111111111111111111111", "SOL", "program"},
		{"TokenkegQfeZyiNwAJbNbGKPFXCWuBvf9Ss623VQ5DA", "USDC", "program"},
		{"ATokenGPvbdGVxr1b2hvZbsiqW5xWH25efTNsLJA8knL", "USDC", "program"},
		{"SysvarRent111111111111111111111111111111111", "SOL", "sysvar"},
		{" " + incinerator, "SOL", "burn address"},
	} {
		t.Run(tc.to+tc.mint, func(t *testing.T) {
			inBothModes(t, func(w *world, knot *payonce.Knot) {
				_, err := knot.Transfer(w.Context(), payonce.TransferRequest{Record: record("1"), To: tc.to, Amount: dec("0.1"), Mint: tc.mint})
				wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrInvalid)
				wantText(w, err, tc.cause, "")
				wantStrings(w, "sends", sends(w.box.Knot.Requests()))
				w.wantPaid(0)

				_, err = knot.Transfer(w.Context(), payout("1"))
				w.must(err)
				w.wantPaid(1)
			})
		})
	}
}

func TestATrustedTransferInDoubtIsResumedThoughItWouldNowBeRefused(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.Script(sandbox.LoseRequest)
		_, err := w.trusting(oneAttempt).Transfer(w.Context(), payout("1"))
		wantError(w, err, payonce.Unknown, retryable)

		// This makes it the entry of an earlier release, which sent to any address.
		row, err := w.journal.Load(w.Context(), payonce.ByID, "payout-1")
		w.must(err)
		row.Data = bytes.ReplaceAll(row.Data, []byte(alice), []byte(incinerator))
		row.Version++
		w.must(w.journal.Save(w.Context(), row))

		req := payout("1")
		req.To = incinerator
		for range 2 {
			time.Sleep(time.Minute)
			_, err = w.trusting().Transfer(w.Context(), req)
			w.must(err)
			w.wantPaid(1)
		}
	})
}
