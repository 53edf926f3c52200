package acceptance

import (
	"errors"
	"flag"
	"fmt"
	"math/rand/v2"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

var batches = flag.Int("batches", 60, "how many random batches of each kind to pay with exactly the funds that Preview asks for")

// walletRent is the SOL that the sandbox's wallets must keep.
var walletRent = dec("0.0003296")

// randomBatch returns up to four rows, with amounts of the given decimals.
func randomBatch(seed int, decimals int32, mints ...string) (batch []payonce.TransferRequest) {
	rng := rand.New(rand.NewPCG(uint64(seed), 0))
	for i := range 1 + rng.IntN(4) {
		batch = append(batch, payonce.TransferRequest{
			Record: record(fmt.Sprint(i)),
			To:     sandbox.Address(fmt.Sprint("recipient ", rng.IntN(3))),
			Amount: decimal.NewFromFloat(1 + 98*rng.Float64()).Truncate(decimals),
			Mint:   mints[rng.IntN(len(mints))],
		})
	}
	return batch
}

// fundExactly leaves the wallet only what Preview asks for a batch, and the SOL that is kept.
func (w *world) fundExactly(batch []payonce.TransferRequest, kept decimal.Decimal) {
	for _, req := range batch {
		if req.Mint != "SOL" { // Preview cannot know whether Knot's fee wallet has an account.
			w.box.Solana.OpenTokenAccount(w.box.Knot.FeeWallet, req.Mint)
		}
	}
	for _, a := range w.preview(batch...).Assets {
		needed := a.Owed.Add(a.Fees)
		if a.Mint == "SOL" {
			needed = needed.Add(kept)
		}
		w.box.Knot.SetBalance(sandboxMint(a.Mint), needed)
	}
	time.Sleep(time.Minute)
}

func TestTheFundsThatPreviewAsksForPayEveryRow(t *testing.T) {
	for name, draw := range map[string]func(seed int) []payonce.TransferRequest{
		"cents of USDC":     func(seed int) []payonce.TransferRequest { return randomBatch(seed, 2, "USDC") },
		"any units, 3 ways": func(seed int) []payonce.TransferRequest { return randomBatch(seed, 6, "USDC", "PYUSD", "SOL") },
	} {
		refused := 0
		for seed := range *batches {
			inWorld(t, func(w *world) {
				batch := draw(seed)
				w.fundExactly(batch, walletRent)
				plan := w.preview(batch...)
				if _, err := w.checked().TransferAll(w.Context(), batch, nil); err != nil {
					refused++
					return
				}
				w.must(plan.Err())
				w.wantPaid(len(batch))
			}, sandbox.NoLimits())
		}
		if refused > 0 {
			t.Errorf("%s: a row was refused in %d of %d batches", name, refused, *batches)
		}
	}
}

func TestPreviewAsksForNoMoreThanTransferNeeds(t *testing.T) {
	for seed := range 30 {
		inWorld(t, func(w *world) {
			batch := randomBatch(seed, int32(2+seed%2*4), "USDC")[:1]
			w.fundExactly(batch, walletRent)
			w.box.Knot.SetBalance("USDC", w.box.Solana.Balance(w.box.Knot.Wallet, "USDC").Sub(dec("0.000001")))
			time.Sleep(time.Minute)
			asked := w.preview(batch...)
			_, err := w.checked().Transfer(w.Context(), batch[0])
			wantError(w, err, payonce.NotExecuted, notRetryable, payonce.ErrRejected)
			usdc := asked.Assets[1]
			wantInError(w, err, "needs "+usdc.Owed.Add(usdc.Fees).String())
			wantIs(w, asked.Err(), payonce.ErrRejected)
			w.wantPaid(0)
		})
	}
}

func TestPreviewAndTransferAgreeOnLeavingNoSOL(t *testing.T) {
	for name, tt := range map[string]struct {
		batch   []payonce.TransferRequest
		hasUSDC bool // alice has a token account already
		kept    string
		paid    int
	}{
		"one row":                        {[]payonce.TransferRequest{payout("1")}, true, "0", 1},
		"one row that opens an account":  {[]payonce.TransferRequest{payout("1")}, false, "0", 1},
		"two rows that open accounts":    {[]payonce.TransferRequest{payout("1"), toOwnRecipient("2")}, false, "0", 2},
		"too little between two rows":    {[]payonce.TransferRequest{payout("1"), payout("2")}, true, "0", 0},
		"one lamport":                    {[]payonce.TransferRequest{payout("1")}, true, "0.000000001", 0},
		"SOL, of which Knot keeps a bit": {[]payonce.TransferRequest{inNamedSOL}, true, "0", 0},
	} {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				if tt.hasUSDC {
					w.box.Solana.OpenTokenAccount(alice, "USDC")
				}
				w.fundExactly(tt.batch, dec(tt.kept))
				planErr := w.preview(tt.batch...).Err()
				_, err := w.checked().TransferAll(w.Context(), tt.batch, nil)
				if errors.Is(planErr, payonce.ErrRejected) != (err != nil) {
					w.Errorf("the plan says %v, and the batch %v", planErr, err)
				}
				w.wantPaid(tt.paid)
			})
		})
	}
}

func TestPreviewAsksEnoughSOLForATokenThatTheWalletLacks(t *testing.T) {
	inWorld(t, func(w *world) {
		req := payout("1")
		req.Mint = "PYUSD"
		w.box.Knot.SetBalance("PYUSD", dec("0"))
		w.fundExactly([]payonce.TransferRequest{req}, walletRent)
		w.pay(w.checked(), req)
		w.wantPaid(1)
	})
}
