package knot

import "github.com/payonce/payonce/internal/solana"

// symbolDecimals has the decimals of each symbol in listedMints. A mint's decimals never change.
var symbolDecimals = map[string]int32{
	"BONK": 5,
	"USDC": 6, "USDT": 6, "PYUSD": 6, "USDG": 6, "JUP": 6, "WIF": 6, "PYTH": 6, "W": 6, "RAY": 6, "ORCA": 6,
	"WBTC": 8, "WETH": 8,
	"POPCAT": 9, "JTO": 9, "TNSR": 9, "MSOL": 9, "JITOSOL": 9, "BSOL": 9,
}

// Decimals returns the decimals of a canonical mint, if they are known without asking a node.
func Decimals(mint string) (decimals int32, known bool) {
	if mint == solana.Native || mint == WrappedSOL {
		return solana.NativeDecimals, true
	}
	decimals, known = symbolDecimals[SymbolOf(mint)]
	return decimals, known
}
