package knot

import (
	"encoding/json"
	"math/big"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/solana"
)

// IsLiquidity reports whether an operation is one of the three liquidity calls. Their replies have no signature.
func IsLiquidity(operation string) bool { return operation == OpAddLiquidity || PaysWallet(operation) }

// PaysWallet reports whether an operation is a withdrawal or a claim, whose proceeds Knot's own wallet pays out.
func PaysWallet(operation string) bool {
	return operation == OpRemoveLiquidity || operation == OpClaimRewards
}

// A Report is what Knot's reply to a liquidity call says has happened on chain.
type Report struct {
	// Position is the address of the position that a deposit has opened.
	Position string
	// Proceeds are what a withdrawal or a claim has paid the wallet of the pool's
	// two tokens, each in a transaction of its own. One that is zero is left out.
	Proceeds []decimal.Decimal
}

// ReadReport returns the report in the figures of a liquidity call, or nil if they lack any part of it.
func ReadReport(operation string, figures json.RawMessage) *Report {
	f := ReadFigures[struct {
		PositionPubkey                   string
		AmountXReturned, AmountYReturned amount.Number
		NetFeeX, NetFeeY                 amount.Number
	}](figures)
	switch {
	case operation == OpRemoveLiquidity:
		return reportOfProceeds(f.AmountXReturned, f.AmountYReturned)
	case operation == OpClaimRewards:
		return reportOfProceeds(f.NetFeeX, f.NetFeeY)
	case operation == OpAddLiquidity && solana.IsAddress(f.PositionPubkey):
		return &Report{Position: f.PositionPubkey}
	}
	return nil
}

func reportOfProceeds(amounts ...amount.Number) *Report {
	var r Report
	for _, n := range amounts {
		switch {
		case n.Decimal().IsPositive():
			r.Proceeds = append(r.Proceeds, n.Decimal())
		case n != "0":
			return nil
		}
	}
	return &r
}

// IsPaidAs reports whether Knot pays exactly these base units for an amount that it has reported.
func IsPaidAs(reported decimal.Decimal, units *big.Int, decimals int32) bool {
	return unitsPaid(toFloat(reported), decimals) == units.String()
}
