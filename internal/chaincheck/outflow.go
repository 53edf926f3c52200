package chaincheck

import (
	"slices"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file says whom a transaction paid, where no record tells. It does no I/O.

// A Payment is an amount that left the wallet for someone else. To is empty if the
// tokens were burned, or the node does not show who got them.
type Payment struct {
	Signature, To, Mint string
	Amount              decimal.Decimal
	Time                time.Time
}

// An outflow is what one transaction took from the wallet of one asset, apart from the network's fee and rent.
type outflow struct {
	mint     string
	decimals int32
	total    decimal.Decimal
	payments []Payment // without Knot's fee
}

// outflowOf returns where the amount went that the wallet lost of an asset in tx.
func outflowOf(tx *solana.Transaction, wallet string, asset *Totals, lost decimal.Decimal) outflow {
	out := outflow{mint: asset.Mint, decimals: asset.decimals, total: lost}
	if asset.Mint == solana.Native {
		out.total = lost.Sub(NetworkFee(tx, wallet))
	}
	pay := func(to string, amount decimal.Decimal) {
		out.payments = append(out.payments, Payment{Signature: tx.Signature, To: to, Mint: asset.Mint, Amount: amount, Time: tx.Time})
	}
	for _, c := range tx.Changes {
		isAnothersGain := c.Owner != wallet && c.Units.Sign() > 0
		if c.Mint != asset.Mint || !isAnothersGain {
			continue
		}
		gain := asset.whole(c.Units)
		if c.Mint == solana.Native && isUpkeep(tx, wallet, c.Owner) {
			out.total = out.total.Sub(gain)
		} else {
			pay(c.Owner, gain)
		}
	}
	switch len(out.payments) {
	case 0:
		pay("", out.total)
	case 2:
		out.dropKnotFee()
	}
	return out
}

// isUpkeep reports whether the SOL that an account gained in tx pays nobody: the account is a
// token account, and it is the wallet's own, or the SOL is its rent or came with wrapped SOL.
func isUpkeep(tx *solana.Transaction, wallet, account string) bool {
	i := slices.IndexFunc(tx.Balances, func(b solana.Balance) bool { return b.Account == account && b.Mint != solana.Native })
	if i < 0 {
		return false
	}
	token := tx.Balances[i]
	if token.OwnerAfter == wallet {
		return true
	}
	sol, _ := tx.Balance(account, solana.Native)
	gain := sol.Change()
	if token.Mint == knot.WrappedSOL && tx.Received(wallet, knot.WrappedSOL).Sign() < 0 {
		gain.Sub(gain, token.Change())
	}
	isRent := sol.Before == 0 && decimal.NewFromBigInt(gain, -solana.NativeDecimals).LessThanOrEqual(plentyOfSOL.TokenAccount)
	return isRent || gain.Sign() <= 0
}

// dropKnotFee drops one of two payments if they are a transfer and Knot's fee for it, added
// or deducted. A token's transfer fee can make less of both arrive.
func (out *outflow) dropKnotFee() {
	atMost := func(got, sent decimal.Decimal) bool { return got.LessThan(sent) || isAbout(got, sent, out.decimals) }
	for _, sent := range []decimal.Decimal{
		knot.AmountBeforeFee(out.total, out.mint, out.decimals),
		out.total.Sub(knot.Fee(out.total, out.mint)),
	} {
		for i, p := range out.payments {
			if atMost(p.Amount, sent) && atMost(out.payments[1-i].Amount, out.total.Sub(sent)) {
				out.payments = []Payment{p}
				return
			}
		}
	}
}
