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
	upkeep := out.addGains(tx, wallet, asset.Mint)
	out.total = out.total.Sub(upkeep)

	switch paid := len(out.payments); {
	case paid == 0 && asset.Mint == knot.WrappedSOL:
		// It cannot be burned, so it was unwrapped, and paid only those who got the SOL. If the
		// wallet lost SOL of its own too, then that outflow names them.
		if !spendsSOL(tx, wallet) {
			out.addGains(tx, wallet, solana.Native)
		}
	case paid == 0:
		out.pay(tx, "", out.total)
	case paid == 2:
		out.dropKnotFee()
	}
	return out
}

// addGains adds a payment for each other owner who gained mint in tx. It returns the SOL that was only upkeep.
func (out *outflow) addGains(tx *solana.Transaction, wallet, mint string) (upkeep decimal.Decimal) {
	for _, c := range tx.Changes {
		isAnothersGain := c.Owner != wallet && c.Units.Sign() > 0
		if c.Mint != mint || !isAnothersGain {
			continue
		}
		gain := decimal.NewFromBigInt(c.Units, -out.decimals)
		if mint == solana.Native && isUpkeep(tx, wallet, c.Owner) {
			upkeep = upkeep.Add(gain)
		} else {
			out.pay(tx, c.Owner, gain)
		}
	}
	return upkeep
}

func (out *outflow) pay(tx *solana.Transaction, to string, amount decimal.Decimal) {
	out.payments = append(out.payments, Payment{Signature: tx.Signature, To: to, Mint: out.mint, Amount: amount, Time: tx.Time})
}

// spendsSOL reports whether the wallet lost more SOL in tx than the network's fee and upkeep.
func spendsSOL(tx *solana.Transaction, wallet string) bool {
	sol := &Totals{Mint: solana.Native, decimals: solana.NativeDecimals}
	lost := sol.whole(tx.Received(wallet, solana.Native)).Neg()
	return outflowOf(tx, wallet, sol, lost).total.IsPositive()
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
