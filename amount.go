package payonce

import (
	"bytes"
	"encoding/json"
	"math"
	"strconv"
	"strings"

	"github.com/shopspring/decimal"
)

const (
	maxDigits = 18 // on each side of the point

	// Comparing or printing a decimal builds its whole power of ten, so size is
	// bounded before any other use.
	maxExponent = 100
	maxBits     = 512
)

func tractable(d decimal.Decimal) bool {
	return d.Exponent() >= -maxExponent && d.Exponent() <= maxExponent && d.Coefficient().BitLen() <= maxBits
}

// amountText checks a request's amount, and returns it as the wire and the journal hold it.
func amountText(field string, d decimal.Decimal) (json.Number, error) {
	if d.Sign() == 0 {
		return "", invalidf("%s: it is zero, and must be positive", field)
	}
	if !tractable(d) {
		return "", invalidf("%s: it has more than %d digits on one side of the point", field, maxDigits)
	}
	text := plain(d)
	if d.Sign() < 0 {
		return "", invalidf("%s %s: it must be positive", field, text)
	}
	if whole, fraction, _ := strings.Cut(text, "."); len(whole) > maxDigits || len(fraction) > maxDigits {
		return "", invalidf("%s %s: it has more than %d digits on one side of the point", field, text, maxDigits)
	}
	return json.Number(text), nil
}

// plain writes d exactly, with no exponent and no trailing zero, whatever
// package decimal's globals say. Equal amounts give equal text.
func plain(d decimal.Decimal) string {
	if d.Exponent() >= 0 {
		return d.StringFixed(0)
	}
	return strings.TrimSuffix(strings.TrimRight(d.StringFixed(-d.Exponent()), "0"), ".")
}

// parseAmount reads a number from a reply or the journal. It gives zero and
// false for one that is absent, malformed or absurd.
func parseAmount(text string) (decimal.Decimal, bool) {
	if text == "" || len(text) > maxExponent {
		return decimal.Decimal{}, false
	}
	d, err := decimal.NewFromString(text)
	if err != nil || !tractable(d) {
		return decimal.Decimal{}, false
	}
	return d, true
}

// A number is an optional amount in a reply, quoted or not. No value of it makes the reply unreadable.
type number string

func (n *number) UnmarshalJSON(data []byte) error {
	if text := bytes.Trim(data, `"`); string(text) != "null" && len(text) <= maxExponent {
		*n = number(text)
	}
	return nil
}

func (n number) decimal() decimal.Decimal {
	d, _ := parseAmount(string(n))
	return d
}

// differs reports whether n is a number, and not amount. Providers echo amounts
// through a float64, so the last bits do not count.
func (n number) differs(amount string) bool {
	if string(n) == amount {
		return false
	}
	got, err := strconv.ParseFloat(string(n), 64)
	want, _ := strconv.ParseFloat(amount, 64)
	return err == nil && math.Abs(got-want) > want*1e-15
}

// exactAmount returns the number that makes Knot deliver amount exactly. Knot
// floors a product of floats, which takes 2.01 for 2.009999.
func exactAmount(amount string, decimals int32) (json.Number, error) {
	units := number(amount).decimal().Shift(decimals)
	if !units.IsInteger() {
		return "", invalidf("Amount %s: it has more than the %d decimals of its token", amount, decimals)
	}
	delivers := func(f float64) bool {
		return units.BigInt().IsUint64() && strconv.FormatFloat(math.Floor(f*math.Pow10(int(decimals))), 'f', 0, 64) == plain(units)
	}
	f, _ := strconv.ParseFloat(amount, 64)
	if delivers(f) {
		return json.Number(amount), nil
	}
	if f = math.Nextafter(f, math.Inf(1)); delivers(f) {
		return json.Number(strconv.FormatFloat(f, 'f', -1, 64)), nil
	}
	return "", invalidf("Amount %s: it has too many digits for Knot, which counts in floats, to pay exactly", amount)
}
