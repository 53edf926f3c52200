package payoutfile

import (
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/text"
)

// This file finds the second readings of a file whose cells are all valid.

// doubts are what a file's columns suggest, apart from their roles.
type doubts struct {
	// narrowest is the fewest cells that the header or any payment has.
	narrowest int
	// amountIsLabel says that the amounts' column has a name like "Employee no".
	amountIsLabel bool
	// unit is what the amounts' name says that they count, as in "Amount (EUR)".
	unit string
	// network is the one that the recipients' name gives, as in "Wallet (BEP20)". It is nil if a column does that.
	network *network
	// amountsAt and assetsAt are the unread columns that seem to hold what is owed, and to name assets.
	amountsAt, assetsAt []int

	// These are the first signs that a row would be paid in the wrong amount or asset.
	otherUnit               bool
	otherNetwork            *network
	otherAmount, otherAsset rival
}

// A rival is a cell that contradicts the one that was read. The zero value is none.
type rival struct {
	line   line
	column int
}

var (
	// labelName matches the names of columns whose numbers are not money that is owed.
	labelName = regexp.MustCompile(`(?i)#|\b(id|no|nr|number|ref|reference|period|index|row|rank|date|year|month|hours|phone|zip|fees?|balance|decimals|percent)\b|%`)
	// amountName and assetName match names that are not the usual ones, but could stand in for them.
	amountName = regexp.MustCompile(`(?i)amount|\b(amt|value|net|gross|total|sum|pay|payout|payment|payable|owed|due|tokens|quantity|qty)\b`)
	assetName  = regexp.MustCompile(`(?i)asset|currency|token|coin|crypto|symbol|ticker|\b(ccy|mint)\b`)
)

func (c column) isNamedLike(name *regexp.Regexp) bool {
	return name.MatchString(strings.ReplaceAll(c.name, "_", " "))
}

// isUnread reports whether nothing says what a column is for.
func (c column) isUnread() bool { return c.role == roleNone && !c.isNamedLike(labelName) }

// isChosen reports whether a person gave the column its role, in Options.Columns or in a name such as "Net (amount)".
func (c column) isChosen() bool { return c.listed || c.statesRole() }

func (c column) statesRole() bool {
	_, note := cutRemark(c.name)
	return strings.EqualFold(note, string(c.role))
}

func (r *reader) findDoubts(lines []line) *doubts {
	d := &doubts{narrowest: r.header.width}
	for _, l := range lines {
		if (d.narrowest == 0 || l.width < d.narrowest) && holdsAddress(l.cell(r.toAt)) {
			d.narrowest = l.width
		}
	}
	if !slices.ContainsFunc(r.columns, func(c column) bool { return c.role == roleNetwork }) {
		d.network = networkIn(r.columns[r.toAt].name)
	}
	amounts := r.columns[r.amountAt]
	// A list says which column has the amounts, but not that euros or base units are tokens.
	if unit := unitIn(amounts.name); !amounts.statesRole() && (!amounts.listed || isUnit(unit)) {
		d.unit = unit
	}
	if !amounts.isChosen() {
		d.amountIsLabel = roleOf(amounts.name) != roleAmount && amounts.isNamedLike(labelName)
		d.amountsAt = r.columnsWhere(func(i int) bool { return r.columns[i].mayHoldAmounts() })
	}
	if r.assetAt < 0 || !r.columns[r.assetAt].isChosen() {
		d.assetsAt = r.columnsWhere(func(i int) bool {
			c := r.columns[i]
			return c.isUnread() && (c.isNamedLike(assetName) || mostlyHolds(lines, i, isAssetName))
		})
	}
	return d
}

func (c column) mayHoldAmounts() bool {
	return c.isUnread() && (c.isNamedLike(amountName) || isUnit(unitIn(c.name)))
}

// observe compares the payment that was read from a line with what the line suggests.
func (r *reader) observe(d *doubts, l line, row Row) {
	for _, i := range d.amountsAt {
		if d.otherAmount.line.number == 0 && isOtherAmount(l.cell(i), row.Amount, r.marks) {
			d.otherAmount = rival{l, i}
		}
	}
	if d.network != nil && d.otherNetwork == nil && r.rules.networkOf(row.Asset) != d.network {
		d.otherNetwork = r.rules.networkOf(row.Asset)
	}
	if d.unit == "" && len(d.assetsAt) == 0 {
		return
	}
	asset := r.rules.nameOf(row.Asset)
	if d.unit != "" && !isUnitOf(d.unit, asset) {
		d.otherUnit = true
	}
	for _, i := range d.assetsAt {
		cell := l.cell(i)
		if len(cell) < minAddress && r.columns[i].isNamedLike(assetName) { // There, Sol is no person.
			cell = strings.ToUpper(cell)
		}
		if d.otherAsset.line.number == 0 && isAssetName(cell) && !isUnitOf(cell, asset) {
			d.otherAsset = rival{l, i}
		}
	}
}

func isOtherAmount(cell string, read decimal.Decimal, marks decimalMarks) bool {
	if !isNumberLike(cell) {
		return false
	}
	other, err := parseAmount(cell, marks)
	return err != nil || !other.Equal(read)
}

func (r *reader) refuseDoubts(d *doubts) {
	if d.amountIsLabel {
		r.add(r.header.number, fmt.Errorf("only %s holds numbers, and its name is not that of an amount: add the amounts, or name it \"amount\" if it holds them", r.describe(r.amountAt)))
	}
	if d.otherUnit {
		r.add(r.header.number, fmt.Errorf("%s seems to count %s, but amounts are paid as whole tokens of the asset: make sure that they are, and then name the column \"amount\"",
			r.describe(r.amountAt), text.Quote(d.unit)))
	}
	if d.otherNetwork != nil {
		r.add(r.header.number, fmt.Errorf("%s seems to hold addresses on %s, but a row would be paid on %s: correct the asset, or name the column \"wallet\" if that is meant",
			r.describe(r.toAt), d.network.name, d.otherNetwork.name))
	}
	r.refuseRival(d.otherAmount, r.amountAt, "amount")
	r.refuseRival(d.otherAsset, r.assetAt, "asset")
}

// refuseRival notes the problem of a cell that contradicts the column at readAt, or else --asset.
func (r *reader) refuseRival(other rival, readAt int, what string) {
	l := other.line
	if l.number == 0 {
		return
	}
	says := fmt.Sprintf("%s has %s", r.describe(other.column), text.Quote(l.cell(other.column)))
	if l.cell(readAt) == "" {
		r.add(l.number, fmt.Errorf("%s, but --asset says %s: correct --asset, or %s", says, r.rules.nameOf(r.asset), useColumns))
		return
	}
	r.add(l.number, fmt.Errorf("%s has %s, but %s, and either could be the %s to pay: delete one of the columns, or %s",
		r.describe(readAt), text.Quote(l.cell(readAt)), says, what, useColumns))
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
	if r.columns[r.amountAt+1].listed && r.fitsItsColumns(l, d) {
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

// fitsItsColumns reports whether a line is no longer than the header's names, or than any other payment.
func (r *reader) fitsItsColumns(l line, d *doubts) bool {
	if named := len(r.header.cells); named > 0 && len(l.cells) > named {
		return false
	}
	return l.width <= d.narrowest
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

// isUnit reports whether a word is known to be a currency, an asset or a part of one.
func isUnit(word string) bool {
	upper := strings.ToUpper(word)
	return isAssetName(upper) || slices.Contains(baseUnits, upper) || strings.ContainsFunc(word, isCurrencySign)
}

// unitIn returns what a column's name says that its numbers count, or "".
func unitIn(name string) string {
	bare, note := cutRemark(name)
	if note != "" {
		return text.Trim(note)
	}
	for _, word := range words(strings.ToUpper(bare)) {
		if isUnit(word) {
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
