package payonce

import (
	"testing"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/sandbox"
)

func TestWhichClaimsRuleOutALookAlike(t *testing.T) {
	transfer := payload{operation: knot.OpTransfer, fields: []Field{{fieldTo, "ann"}, {fieldAmount, "25"}, {fieldMint, sandbox.USDC}}}
	for c, want := range map[claim]bool{
		{to: "ann", mint: sandbox.USDC}:                true,
		{to: "ann", mint: "NEWCOIN"}:                   true,
		{to: "ann", mint: solana.Native}:               false,
		{to: "ben", mint: sandbox.USDC}:                false,
		{to: "ben", mint: sandbox.USDC, isKnots: true}: true,
		{}: false,
	} {
		if c.rulesOut(transfer) != want {
			t.Errorf("%+v: want %v", c, want)
		}
	}
}
