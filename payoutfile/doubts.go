package payoutfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// This file finds the second readings of a file whose cells are all valid.
// Options.Columns settles each of them.

// doubts are what a file's columns suggest, apart from their roles.
type doubts struct {
	// narrowest is the fewest cells that the header or any payment has.
	narrowest int
	// amountIsLabel says that the amounts' column has a name like "Employee no".
	amountIsLabel bool
	// unit is what the amounts' name says that they count, as in "Amount (EUR)".
	unit string
	// assetsAt are the unread columns that seem to name assets.
	assetsAt []int

	// These are the first signs that a row would be paid in the wrong asset.
	otherUnit    bool
	otherAsset   line
	otherAssetAt int
}

// labelName matches the names of columns whose numbers are not money that is owed.
var labelName = regexp.MustCompile(`(?i)#|\b(id|no|nr|number|index|row|rank|date|year|month|hours|phone|zip|fees?|balance|decimals|percent)\b|%`)

func (r *reader) findDoubts(lines []line) *doubts {
	d := &doubts{narrowest: r.header.width}
	for _, l := range lines {
		if l.width < d.narrowest && holdsAddress(l.cell(r.toAt)) {
			d.narrowest = l.width
		}
	}
	amounts := r.columns[r.amountAt]
	if _, note := cutRemark(amounts.name); !amounts.listed && !strings.EqualFold(note, string(roleAmount)) {
		d.unit = unitIn(amounts.name)
		d.amountIsLabel = roleOf(amounts.name) != roleAmount && labelName.MatchString(strings.ReplaceAll(amounts.name, "_", " "))
	}
	if r.assetAt < 0 {
		d.assetsAt = r.columnsWhere(func(i int) bool { return r.columns[i].role == roleNone && mostlyHolds(lines, i, isAssetName) })
	}
	return d
}

func (d *doubts) concernAsset() bool { return d.unit != "" || len(d.assetsAt) > 0 }

// observe compares the asset in which a line would be paid with what the line suggests.
func (d *doubts) observe(l line, asset string) {
	if d.unit != "" && !isUnitOf(d.unit, asset) {
		d.otherUnit = true
	}
	for _, i := range d.assetsAt {
		if d.otherAsset.number == 0 && isAssetName(l.cell(i)) && !isUnitOf(l.cell(i), asset) {
			d.otherAsset, d.otherAssetAt = l, i
		}
	}
}

func (r *reader) refuseDoubts(d *doubts) {
	if d.amountIsLabel {
		r.add(r.header.number, fmt.Errorf("only %s holds numbers, and its name is not that of an amount: add the amounts, or %s", r.describe(r.amountAt), useColumns))
	}
	if d.otherUnit {
		r.add(r.header.number, fmt.Errorf("%s seems to count %s, but amounts are paid as whole tokens of the asset: convert them and name the column \"amount\", or confirm it with --columns",
			r.describe(r.amountAt), text.Quote(d.unit)))
	}
	if l := d.otherAsset; l.number != 0 {
		r.add(l.number, fmt.Errorf("%s has %s, but --asset says %s: correct --asset, or %s",
			r.describe(d.otherAssetAt), text.Quote(l.cell(d.otherAssetAt)), r.rules.nameOf(r.asset), useColumns))
	}
}

var (
	// shortAmount and thousands match the two cells that an unquoted 1,000 or 1,234.56 or 25,50 becomes.
	shortAmount = regexp.MustCompile(`^\d{1,3}$`)
	thousands   = regexp.MustCompile(`^(\d{2}|\d{3}(\.\d+)?)$`)
)

// mayBeSplit reports whether a line's amount and its next cell may be one amount with an unquoted comma.
func (r *reader) mayBeSplit(l line, d *doubts) bool {
	whole, rest := l.cell(r.amountAt), l.cell(r.amountAt+1)
	if !r.commaSeparated || !startsWithDigit(rest) || !startsWithDigit(whole) {
		return false
	}
	if r.columns[r.amountAt+1].listed {
		return false
	}
	if shortAmount.MatchString(whole) && thousands.MatchString(rest) {
		return true
	}
	// Decimals can have any length, as in 1234,5. Then the line must seem to have a cell too many.
	n, _ := readNumber(whole)
	if hasDecimals := n.fraction != "" && !n.isAmbiguous(); hasDecimals || !isDigits(rest) {
		return false
	}
	return r.columns[r.amountAt+1].name == "" || l.width > d.narrowest
}

// moneyNames are the currencies, and the coins that are neither listed by Knot nor a network's own.
var moneyNames = strings.Fields(`USD EUR GBP CHF JPY CNY INR BRL CAD AUD SGD MXN NGN DAI BNB EURC`)

// baseUnits are the words for parts of a token.
var baseUnits = strings.Fields(`LAMPORTS WEI GWEI SATS SATOSHI SATOSHIS CENTS UNITS RAW`)

// isAssetName reports whether a cell names a well-known asset. People called Ray or Sol do not count.
func isAssetName(cell string) bool {
	if len(cell) >= minAddress {
		return knot.SymbolOf(cell) != cell
	}
	if !text.IsName(cell) || hasBothCases(cell) {
		return false
	}
	upper := strings.ToUpper(cell)
	if isListedSymbol(cell) || slices.Contains(moneyNames, upper) {
		return true
	}
	return finrockRules{}.networkOf(upper) != nil && finrockAsset.MatchString(upper)
}

// unitIn returns what a column's name says that its numbers count, or "".
func unitIn(name string) string {
	bare, note := cutRemark(name)
	if note != "" {
		return text.Trim(note)
	}
	for _, word := range words(strings.ToUpper(bare)) {
		if isAssetName(word) || slices.Contains(baseUnits, word) {
			return word
		}
	}
	if i := strings.IndexFunc(bare, isCurrencySign); i >= 0 {
		return string([]rune(bare[i:])[0])
	}
	return ""
}

var dollarCoins = strings.Fields(`USDC USDT PYUSD USDG DAI`)

// isUnitOf reports whether unit can stand for an asset, which is a name such as USDC or USDC_ETH.
func isUnitOf(unit, asset string) bool {
	symbol, _, _ := strings.Cut(asset, "_")
	if unit == "$" || strings.EqualFold(unit, "USD") {
		return slices.Contains(dollarCoins, symbol)
	}
	return strings.EqualFold(knot.SymbolOf(unit), symbol) || strings.EqualFold(unit, asset)
}
