package acceptance

import (
	"errors"
	"fmt"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/sandbox"
)

// A doomedTransfer is a change to a good request, or to the chain, that makes the transfer lose money or fail.
type doomedTransfer struct {
	arrange func(*world, *payonce.TransferRequest)
	cause   error
	text    string
}

func inSOL(r *payonce.TransferRequest, amount string) {
	r.Mint = "SOL"
	r.Amount = dec(amount)
}

// sandboxMint returns the sandbox's name for an asset, in which "SOL" is the wrapped token.
func sandboxMint(mint string) string { return strings.TrimPrefix(mint, "SOL") }

// inToken makes a request pay a new Token-2022 token, which extend has changed.
func inToken(extend func(chain *sandbox.Solana, mint string)) func(*world, *payonce.TransferRequest) {
	return func(w *world, r *payonce.TransferRequest) {
		r.Mint = w.box.Solana.MakeToken("token", 6)
		extend(w.box.Solana, r.Mint)
	}
}

var doomedTransfers = map[string]doomedTransfer{
	"SOL to USDC's mint": {func(_ *world, r *payonce.TransferRequest) { inSOL(r, "0.1"); r.To = sandbox.USDC }, payonce.ErrInvalid, "mint"},
	"an unlisted mint":   {func(w *world, r *payonce.TransferRequest) { w.box.Solana.MakeMint(r.To) }, payonce.ErrInvalid, "it is a token's mint"},
	"a program":          {func(w *world, r *payonce.TransferRequest) { w.box.Solana.MakeProgram(r.To) }, payonce.ErrInvalid, "it is a program"},
	"a token account": {
		func(w *world, r *payonce.TransferRequest) { r.To = w.box.Solana.OpenTokenAccount(bob, "USDC") }, payonce.ErrInvalid, "give the wallet that owns it, " + bob,
	},
	"a frozen account":  {func(w *world, r *payonce.TransferRequest) { w.box.Solana.SetFrozen(r.To, "USDC", true) }, payonce.ErrInvalid, "its USDC account is frozen"},
	"a frozen wallet":   {func(w *world, _ *payonce.TransferRequest) { w.box.Solana.SetFrozen(w.box.Knot.Wallet, "USDC", true) }, payonce.ErrInvalid, "paying wallet's USDC account is frozen"},
	"a reassigned one":  {func(w *world, r *payonce.TransferRequest) { w.box.Solana.Reassign(r.To, "USDC", bob) }, payonce.ErrInvalid, "another owner, " + bob},
	"dust to a new one": {func(_ *world, r *payonce.TransferRequest) { inSOL(r, "0.0001") }, payonce.ErrInvalid, "send at least 0.0003296 SOL"},
	"the wallet's rent": {func(w *world, r *payonce.TransferRequest) { inSOL(r, "0.5"); w.box.Knot.SetBalance("", dec("0.5061")) }, payonce.ErrInvalid, "leave the wallet 0.000095 SOL"},
	"no room for the fee": {
		func(w *world, r *payonce.TransferRequest) {
			r.Amount = dec("100")
			w.box.Knot.SetBalance("USDC", dec("100"))
		},
		payonce.ErrRejected, "the wallet has 100 USDC, and this transfer needs 101.10 with Knot's fee",
	},
	"none of the token": {func(w *world, _ *payonce.TransferRequest) { w.box.Knot.SetBalance("USDC", dec("0")) }, payonce.ErrRejected, "the wallet has 0 USDC"},
	"no SOL":            {func(w *world, _ *payonce.TransferRequest) { w.box.Knot.SetBalance("", dec("0")) }, payonce.ErrRejected, "the wallet has 0 SOL"},
	"no SOL for rent":   {func(w *world, _ *payonce.TransferRequest) { w.box.Knot.SetBalance("", dec("0.001")) }, payonce.ErrRejected, "needs 0.001089075 for the network fee and rent"},

	"an empty mint": {func(_ *world, r *payonce.TransferRequest) { r.Mint = " \t" }, payonce.ErrInvalid, `write "SOL"`},
	"lamports in the account's place": {
		func(w *world, r *payonce.TransferRequest) {
			w.box.Solana.Send(bob, w.box.Solana.TokenAccount(r.To, "USDC"), "", dec("0.001"))
			time.Sleep(time.Minute)
		},
		payonce.ErrInvalid, "its address holds SOL",
	},
	"a transfer fee":  {inToken(func(c *sandbox.Solana, m string) { c.SetTransferFee(m, 100, dec("5")) }), payonce.ErrInvalid, "transfer fee of 1%"},
	"the least fee":   {inToken(func(c *sandbox.Solana, m string) { c.SetTransferFee(m, 1, dec("0.000001")) }), payonce.ErrInvalid, "transfer fee of 0.01%"},
	"a scheduled fee": {inToken(func(c *sandbox.Solana, m string) { c.ScheduleTransferFee(m, 250, dec("5")) }), payonce.ErrInvalid, "transfer fee of 2.5%"},
	"a fee that has not ended yet": {
		inToken(func(c *sandbox.Solana, m string) {
			c.SetTransferFee(m, 100, dec("5"))
			c.ScheduleTransferFee(m, 0, dec("0"))
		}),
		payonce.ErrInvalid, "transfer fee of 1%",
	},
	"a paused token":     {inToken(func(c *sandbox.Solana, m string) { c.SetPaused(m, true) }), payonce.ErrInvalid, "is paused"},
	"a soulbound token":  {inToken((*sandbox.Solana).SetNonTransferable), payonce.ErrInvalid, "non-transferable"},
	"a transfer hook":    {inToken(func(c *sandbox.Solana, m string) { c.SetTransferHook(m, bob) }), payonce.ErrInvalid, "transfer hook"},
	"frozen by default":  {inToken(func(c *sandbox.Solana, m string) { c.SetDefaultFrozen(m, true) }), payonce.ErrInvalid, "would be created frozen"},
	"a required memo":    {inToken(func(c *sandbox.Solana, m string) { c.SetMemoRequired(alice, m, true) }), payonce.ErrInvalid, "requires a memo"},
	"no plain transfers": {inToken(func(c *sandbox.Solana, m string) { c.SetPlainCredits(alice, m, false) }), payonce.ErrInvalid, "only confidential"},
	"a multiplier":       {inToken(func(c *sandbox.Solana, m string) { c.SetMultiplier(m, 4, time.Time{}) }), payonce.ErrInvalid, "multiplier of 4"},
	"a scheduled multiplier": {
		inToken(func(c *sandbox.Solana, m string) { c.SetMultiplier(m, 0.5, time.Now().Add(time.Hour)) }), payonce.ErrInvalid, "multiplier of 0.5",
	},
	"a multiplier that has not ended yet": {
		inToken(func(c *sandbox.Solana, m string) {
			c.SetMultiplier(m, 4, time.Time{})
			c.SetMultiplier(m, 1, time.Now().Add(time.Hour))
		}),
		payonce.ErrInvalid, "multiplier of 4",
	},
	"interest": {inToken(func(c *sandbox.Solana, m string) { c.SetInterest(m, 500) }), payonce.ErrInvalid, "with interest"},
	"interest that has accrued": {
		inToken(func(c *sandbox.Solana, m string) {
			c.SetInterest(m, 500)
			time.Sleep(time.Hour)
			c.SetInterest(m, 0)
		}),
		payonce.ErrInvalid, "with interest",
	},
	"a pause after an unknown extension": {
		inToken(func(c *sandbox.Solana, m string) {
			c.AddUnparseableExtension(m)
			c.SetPaused(m, true)
		}),
		payonce.ErrInvalid, "is paused",
	},
}

func TestADoomedTransferIsRefusedUnsent(t *testing.T) {
	for name, tt := range doomedTransfers {
		t.Run(name, func(t *testing.T) {
			inWorld(t, func(w *world) {
				req := payout("1")
				tt.arrange(w, &req)
				_, err := w.checked().Transfer(w.Context(), req)
				e := wantError(w, err, payonce.NotExecuted, notRetryable, tt.cause)
				if wantInError(w, err, tt.text); (e.Code == "INSUFFICIENT_FUNDS") != errors.Is(err, payonce.ErrRejected) {
					w.Errorf("the code is %q", e.Code)
				}
				w.wantSends(0)
				w.wantPaid(0)
			})
		})
	}
}

func TestAChecksRefusalHidesNoPayment(t *testing.T) {
	for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying} {
		inWorld(t, func(w *world) {
			w.box.Knot.Script(fault)
			_, _ = w.checked().Transfer(w.within(time.Second), payout("1"))
			w.box.Knot.SetBalance("USDC", dec("0"))
			w.box.Solana.SetFrozen(alice, "USDC", true)
			time.Sleep(time.Minute)
			for range 2 {
				_, err := w.checked().Transfer(w.Context(), payout("1"))
				w.must(err)
			}
			w.wantPaid(1)
		})
	}
}

func TestNewWalletsAndVaultsArePaid(t *testing.T) {
	inWorld(t, func(w *world) {
		unusedOffCurve := w.box.Solana.TokenAccount(bob, "USDT")
		n := 0
		for _, to := range []string{alice, w.box.Solana.MakeVault("team"), unusedOffCurve} {
			for mint, amount := range map[string]string{"SOL": "0.0003296", "USDC": "0.000001"} {
				n++
				_, err := w.checked().Transfer(w.Context(), payonce.TransferRequest{Record: record(fmt.Sprint(n)), To: to, Amount: dec(amount), Mint: mint})
				w.must(err)
			}
		}
		w.wantPaid(n)
	})
}

// Knot compares floats, so exactly enough can look like too little to it. It must then never deduct its fee.
func TestExactlyEnoughIsNeverPaidShort(t *testing.T) {
	refused := 0
	for cents := int64(190); cents < 290; cents++ {
		inWorld(t, func(w *world) {
			req := payout("1")
			req.Amount = decimal.New(cents, -2)
			enough := req.Amount.Mul(dec("1.01")).Add(dec("0.1"))
			w.box.Knot.SetBalance("USDC", enough)
			_, err := w.checked().Transfer(w.Context(), req)
			if errors.Is(err, payonce.ErrRejected) {
				refused++
				wantInError(w, err, "needs "+enough.Add(dec("0.000001")).String())
				w.box.Solana.Deposit(bob, "USDC", dec("0.000001"))
				time.Sleep(time.Second)
				_, err = w.checked().Transfer(w.Context(), req)
			}
			if w.must(err); !w.wantPaid(1)[0].Amount.Equal(req.Amount) {
				w.Errorf("%v arrived of %v", w.box.Payments()[0].Amount, req.Amount)
			}
		})
	}
	t.Logf("%d of 100 needed one more base unit", refused)
}

func TestConcurrentTransfersDoNotSpendTheSameFunds(t *testing.T) {
	for balance, want := range map[string]int{"96.9": 9, "102": 10} { // Each costs 10.20.
		for _, fault := range []sandbox.Fault{sandbox.None, sandbox.FailAfterPaying.LandingLate(), sandbox.Refuse} {
			t.Run(balance+"/"+fault.String(), func(t *testing.T) {
				inWorld(t, func(w *world) {
					w.box.Knot.SetBalance("USDC", dec(balance))
					w.box.Knot.Script(fault)
					knot := w.checked()
					var refused atomic.Int32
					shareOut(10, 10, func(_ int, id string) {
						req := toOwnRecipient(id)
						req.Amount = dec("10")
						if _, err := knot.Transfer(w.Context(), req); errors.Is(err, payonce.ErrNotExecuted) && errors.Is(err, payonce.ErrRejected) {
							refused.Add(1)
						} else if err != nil {
							w.Error(err)
						}
					})
					paid := want
					if fault == sandbox.Refuse {
						paid = 9 // The refused one's funds are free again.
					}
					for _, p := range w.wantPaid(paid) {
						if !p.Amount.Equal(dec("10")) || int(refused.Load()) != 10-paid {
							w.Errorf("%v arrived, and %d were refused", p.Amount, refused.Load())
						}
					}
				}, sandbox.LandingDelay(3), sandbox.Latency(20*time.Millisecond))
			})
		}
	}
}

func TestATopUpThatIsNotFinalYetIsWaitedFor(t *testing.T) {
	inWorld(t, func(w *world) {
		w.box.Knot.SetBalance("USDC", dec("1"))
		w.box.Solana.Deposit(bob, "USDC", dec("100"))
		_, err := w.checked().Transfer(w.within(time.Second), payout("1"))
		wantError(w, err, payonce.NotExecuted, retryable)
		_, err = w.checked().Transfer(w.Context(), payout("1"))
		w.must(err)
		w.wantPaid(1)
	})
}
