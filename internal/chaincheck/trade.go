package chaincheck

import (
	"cmp"
	"maps"
	"math/big"
	"slices"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// TradeOutput returns how much of mint a trade gave the wallet, in whole tokens.
func TradeOutput(tx *solana.Transaction, wallet, mint string) decimal.Decimal {
	if mint == knot.WrappedSOL {
		return decimal.Max(solGained(tx, wallet), decimal.Zero)
	}
	var gained decimal.Decimal
	for _, b := range tx.Balances {
		if b.Mint == mint && isTokenAccountOf(wallet, b) {
			gained = gained.Add(decimal.NewFromBigInt(b.Change(), -b.Decimals))
		}
	}
	return decimal.Max(gained, decimal.Zero)
}

// solGained returns the SOL that the wallet gained in tx, before the network fee. It counts the lamports
// in the wallet's token accounts too, since a swap can leave SOL wrapped, and can pay or get back rent.
func solGained(tx *solana.Transaction, wallet string) decimal.Decimal {
	gained := new(big.Int).Set(tx.Received(wallet, solana.Native))
	for _, b := range tx.Balances {
		if b.Mint != solana.Native && isTokenAccountOf(wallet, b) {
			gained.Add(gained, tx.Received(b.Account, solana.Native))
		}
	}
	return decimal.NewFromBigInt(gained, -solana.NativeDecimals).Add(NetworkFee(tx, wallet))
}

// isTokenAccountOf reports whether a token balance is the wallet's. Where the node names no owner, the address tells.
func isTokenAccountOf(wallet string, b solana.Balance) bool {
	if owner := cmp.Or(b.OwnerAfter, b.OwnerBefore); owner != "" {
		return owner == wallet
	}
	return slices.Contains(slices.Collect(maps.Values(associatedAccounts(wallet, b.Mint))), b.Account)
}
