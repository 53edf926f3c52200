package chaincheck

import (
	"cmp"
	"context"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// This file works out what a wallet has for a transfer once its other transfers are paid.

// mostRent is more than a token account has ever needed. It stands in for the rent of another record's recipient.
var mostRent = decimal.New(3, -3)

// NewestFunds reads what the wallet holds now, final or not, from a node that has reached the snapshot.
func (c *Chain) NewestFunds(ctx context.Context, s *Snapshot) (Funds, error) {
	addresses := []string{s.Transfer.Wallet}
	if s.source.Address != "" {
		addresses = append(addresses, s.source.Address)
	}
	state, err := c.Node.Accounts(ctx, solana.Processed, s.Slot, addresses...)
	newest := Snapshot{Transfer: s.Transfer, wallet: state.Accounts[s.Transfer.Wallet], source: state.Accounts[s.source.Address]}
	return newest.Funds(), NodeError(err)
}

// Lower returns the lower of two readings, in each asset.
func (f Funds) Lower(other Funds) Funds {
	return Funds{SOL: decimal.Min(f.SOL, other.SOL), Token: decimal.Min(f.Token, other.Token)}
}

// After returns what is left of the funds for the snapshot's transfer once another transfer, of an amount of mint, is paid.
func (s *Snapshot) After(funds Funds, mint string, amount decimal.Decimal) Funds {
	withFee := amount.Add(knot.Fee(amount, mint))
	funds.SOL = funds.SOL.Sub(networkFee)
	if mint == solana.Native {
		funds.SOL = funds.SOL.Sub(withFee)
		return funds
	}
	funds.SOL = funds.SOL.Sub(mostRent)
	if mint == s.Transfer.Mint {
		funds.Token = funds.Token.Sub(withFee)
	}
	return funds
}

// RentToCheck returns a rent with which the checks before a send decide as they would with the
// true one. Most transfers pass whatever the rent is, and then the node need not be asked.
func (c *Chain) RentToCheck(ctx context.Context, s *Snapshot, leastFunds Funds) (Rent, error) {
	_, fundsErr := s.CheckFunds(leastFunds, plentyOfSOL)
	isRich := leastFunds.SOL.GreaterThan(plentyOfSOL.TokenAccount.Shift(3))
	if isRich && cmp.Or(fundsErr, s.CheckAccounts(plentyOfSOL)) == nil {
		return plentyOfSOL, nil
	}
	return c.RentFor(ctx, s)
}
