package knot

import (
	"math"
	"strconv"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/solana"
)

// Knot computes in float64. This file does the same, to foresee its rounding errors.

// feeTerms returns the flat part of Knot's fee, and what Knot keeps back for the network fee.
func feeTerms(mint string) (flat, reserve decimal.Decimal) {
	if mint == solana.Native {
		return decimal.New(1, -3), decimal.New(1, -5)
	}
	return decimal.New(10, -2), decimal.Zero
}

// Fee returns Knot's fee for a transfer, in the asset sent: 1% and a flat part.
// Knot adds it to the amount, or deducts it if the wallet cannot pay both.
func Fee(sent decimal.Decimal, mint string) decimal.Decimal {
	flat, _ := feeTerms(mint)
	return sent.Shift(-2).Add(flat)
}

// AmountBeforeFee returns the amount that, with Knot's fee on top, costs total.
func AmountBeforeFee(total decimal.Decimal, mint string, decimals int32) decimal.Decimal {
	flat, _ := feeTerms(mint)
	return total.Sub(flat).DivRound(decimal.New(101, -2), decimals)
}

// delivers reports whether Knot pays exactly wanted when it is sent f.
func delivers(f float64, wanted decimal.Decimal, decimals int32) bool {
	units := wanted.Shift(decimals)
	return units.BigInt().IsUint64() && unitsPaid(f, decimals) == amount.Format(units)
}

// unitsPaid returns the base units that Knot pays for f. It rounds down a product of floats.
func unitsPaid(f float64, decimals int32) string {
	return strconv.FormatFloat(math.Floor(f*math.Pow10(int(decimals))), 'f', 0, 64)
}

// ExactAmount returns the number to send so that Knot delivers exactly wanted.
// Sent as it is, 2.01 would be paid as 2.009999.
func ExactAmount(wanted decimal.Decimal, decimals int32) (float64, error) {
	text := amount.Format(wanted)
	if !wanted.Shift(decimals).IsInteger() {
		return 0, cause.Invalidf("Amount %s: it has more than the %d decimals of its token", text, decimals)
	}
	nearest := toFloat(wanted)
	for _, f := range []float64{nearest, math.Nextafter(nearest, math.Inf(1))} {
		if delivers(f, wanted, decimals) {
			return f, nil
		}
	}
	return 0, cause.Invalidf("Amount %s: it has too many digits for Knot, which counts in floats, to pay exactly", text)
}

// AmountWithFeeOnTop returns the number to send so that Knot, with balance in the wallet, delivers
// exactly wanted and adds its fee. If there is none, it returns "". wanted has passed [ExactAmount].
func AmountWithFeeOnTop(wanted decimal.Decimal, mint string, decimals int32, balance decimal.Decimal) string {
	if needed := costWithReserve(wanted, mint); balance.LessThan(needed) {
		return ""
	}
	// With exactly enough, Knot's sum can come out a little too high. A slightly lower number may deliver the same.
	flat, reserve := feeTerms(mint)
	f, _ := ExactAmount(wanted, decimals)
	for range 4 {
		fee := float64(f*0.01) + toFloat(flat)
		if toFloat(balance) >= f+fee+toFloat(reserve) {
			return strconv.FormatFloat(f, 'f', -1, 64)
		}
		if f = math.Nextafter(f, 0); !delivers(f, wanted, decimals) {
			break
		}
	}
	return ""
}

// LeastBalance returns the balance from which [AmountWithFeeOnTop] has a number. It can
// be a base unit more than is then spent, as Knot compares floats and does not round its fee first.
func LeastBalance(wanted decimal.Decimal, mint string, decimals int32) decimal.Decimal {
	balance := costWithReserve(wanted, mint).RoundCeil(decimals)
	// The step doubles, because with many decimals a float's error is many base units.
	for step := decimal.New(1, -decimals); AmountWithFeeOnTop(wanted, mint, decimals, balance) == ""; step = step.Add(step) {
		balance = balance.Add(step)
	}
	return balance
}

// costWithReserve returns what Knot compares the balance with, but for the errors of its floats.
func costWithReserve(wanted decimal.Decimal, mint string) decimal.Decimal {
	_, reserve := feeTerms(mint)
	return wanted.Add(Fee(wanted, mint)).Add(reserve)
}

func toFloat(d decimal.Decimal) float64 {
	f, _ := strconv.ParseFloat(amount.Format(d), 64)
	return f
}
