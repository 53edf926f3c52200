package chaincheck

import (
	"fmt"
	"math/big"
	"slices"
	"testing"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
)

// The wallet closes an account that holds 5 wrapped SOL. The network fee and the rent are left out.
func TestWhomUnwrappedSOLPays(t *testing.T) {
	const sol = 1_000_000_000
	for name, tt := range map[string]struct {
		wallet, bob int64 // the SOL that each gains
		want        []string
	}{
		"the wallet keeps it":                 {5, 0, nil},
		"it goes to somebody else":            {0, 5, []string{"5 bob"}},
		"a part of it does":                   {4, 1, []string{"1 bob"}},
		"the outflow of SOL already names it": {-2, 7, nil},
	} {
		tx := &solana.Transaction{Signers: []string{"wallet"}, Changes: []solana.Change{
			{Owner: "wallet", Mint: knot.WrappedSOL, Units: big.NewInt(-5 * sol)},
			{Owner: "its account", Mint: solana.Native, Units: big.NewInt(-5 * sol)},
			{Owner: "wallet", Mint: solana.Native, Units: big.NewInt(tt.wallet * sol)},
			{Owner: "bob", Mint: solana.Native, Units: big.NewInt(tt.bob * sol)},
		}}
		var got []string
		for _, p := range outflowOf(tx, "wallet", &Totals{Mint: knot.WrappedSOL, decimals: 9}, decimal.NewFromInt(5)).payments {
			got = append(got, fmt.Sprint(p.Amount, " ", p.To))
		}
		if !slices.Equal(got, tt.want) {
			t.Errorf("%s: got %q, want %q", name, got, tt.want)
		}
	}
}
