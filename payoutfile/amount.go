package payoutfile

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"
	"unicode"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/text"
)

// maxNumber is the length of the longest cell that is read as a number, in bytes.
const maxNumber = 100

// A number is a cell's digits, without the marks between its thousands.
type number struct {
	whole, fraction string
	// mark is the decimal mark. With no fraction it is a point, unless points are between the thousands.
	mark string
}

// groupedBefore matches a whole part with marks between its thousands, by the decimal mark that goes with them.
var groupedBefore = map[string]*regexp.Regexp{
	".": regexp.MustCompile(`^[1-9]\d{0,2}((,\d{3})+|([\p{Zs}'’]\d{3})+)$`),
	",": regexp.MustCompile(`^[1-9]\d{0,2}((\.\d{3})+|([\p{Zs}'’]\d{3})+)$`),
}

// readNumber returns the number in a cell. It takes the mark in 1,000 and in 1.000 as a decimal mark.
func readNumber(cell string) (number, bool) {
	cell = strings.TrimPrefix(cell, text.Mark) // A report puts it before some amounts.
	if len(cell) > maxNumber {
		return number{}, false
	}
	if fraction, ok := strings.CutPrefix(cell, "."); ok {
		return number{whole: "0", fraction: fraction, mark: "."}, isDigits(fraction)
	}
	for _, allowGroups := range []bool{false, true} {
		for _, mark := range []string{".", ","} {
			whole, fraction, hasMark := strings.Cut(cell, mark)
			if hasMark && !isDigits(fraction) {
				continue
			}
			if isDigits(whole) || allowGroups && groupedBefore[mark].MatchString(whole) {
				return number{whole: strings.Map(keepDigit, whole), fraction: fraction, mark: mark}, true
			}
		}
	}
	return number{}, false
}

func keepDigit(c rune) rune {
	if isDigit(c) {
		return c
	}
	return -1
}

// isAmbiguous reports whether the mark may as well be between thousands.
func (n number) isAmbiguous() bool {
	mayLeadThousands := len(n.whole) <= 3 && n.whole[0] != '0'
	return mayLeadThousands && len(n.fraction) == 3
}

// shortest returns n as a spreadsheet would save it, without needless zeros.
func (n number) shortest() number {
	n.whole = cmp.Or(strings.TrimLeft(n.whole, "0"), "0")
	n.fraction = strings.TrimRight(n.fraction, "0")
	return n
}

// unambiguous returns n without exactly three decimals, so that nobody can take them for thousands.
func (n number) unambiguous() number {
	if n = n.shortest(); len(n.fraction) == 3 {
		n.fraction += "0"
	}
	return n
}

func (n number) String() string {
	if n.fraction == "" {
		return n.whole
	}
	return n.whole + n.mark + n.fraction
}

// decimalMarks are those that a file's amounts show.
type decimalMarks struct{ point, comma bool }

func (m *decimalMarks) observe(n number) {
	switch {
	case n.isAmbiguous():
	case n.mark == ",":
		m.comma = true
	case n.fraction != "":
		m.point = true
	}
}

// explain reports whether the other amounts leave n with one meaning. 1,000 never has one:
// payout tools disagree about it even where the decimal mark is known.
func (m decimalMarks) explain(n number) bool {
	return !n.isAmbiguous() || n.mark == "." && m.point && !m.comma
}

// parseAmount returns the positive amount in a cell.
func parseAmount(cell string, marks decimalMarks) (decimal.Decimal, error) {
	if cell == "" {
		return decimal.Decimal{}, errors.New("the amount is empty: fill it in, or delete the row if nothing is owed")
	}
	n, ok := readNumber(cell)
	if !ok {
		return decimal.Decimal{}, fmt.Errorf("the amount %s %s", text.Quote(cell), whyNoNumber(cell))
	}
	if !marks.explain(n) {
		return decimal.Decimal{}, fmt.Errorf("the amount %s has two meanings, as its mark may be for thousands or for decimals: write %s or %s",
			text.Quote(cell), n.whole+n.fraction, n.unambiguous())
	}
	value, err := decimal.NewFromString(n.whole + "." + n.fraction)
	if err != nil {
		return decimal.Decimal{}, err
	}
	if value.IsZero() {
		return decimal.Decimal{}, errors.New("the amount is zero: correct it, or delete the row if nothing is owed")
	}
	if _, err := amount.Check("Amount", value); err != nil {
		return decimal.Decimal{}, fmt.Errorf("%w: write it in whole tokens, and round it", reword("the amount "+text.Quote(cell), err))
	}
	return value, nil
}

var (
	scientific = regexp.MustCompile(`^[-+]?\d+([.,]\d+)?[eE][-+]?\d{1,3}$`)
	negative   = regexp.MustCompile(`^[-−]\s*[\d.]|^\([\d.,]+\)$|^[\d.,]+-$`)
)

// whyNoNumber says what is wrong with a cell that readNumber refuses, and what to do.
func whyNoNumber(cell string) string {
	switch {
	case scientific.MatchString(cell):
		return "is in scientific notation, which may have lost digits: format the column as Number, and save the file again"
	case negative.MatchString(cell):
		return "is negative: correct it, or delete the row if nothing is owed"
	case hasUnit(cell):
		return "has a currency sign or name: write only the number, in whole tokens of the asset"
	}
	return "is not a number: write it with the digits 0 to 9, like 1234.56"
}

// hasUnit reports whether a cell is a number with a currency, such as $25 or 25 USDC.
func hasUnit(cell string) bool {
	first, last := strings.IndexFunc(cell, isDigit), strings.LastIndexFunc(cell, isDigit)
	if first < 0 {
		return false
	}
	unit := text.Trim(cell[:first] + cell[last+1:])
	if !strings.ContainsFunc(unit, isCurrencySign) && !isAssetName(unit) {
		return false
	}
	_, ok := readNumber(cell[first : last+1])
	return ok
}

// isNumberLike reports whether a cell was meant as an amount, valid or not.
func isNumberLike(cell string) bool {
	if !strings.ContainsFunc(cell, isDigit) {
		return false
	}
	if _, ok := readNumber(cell); ok {
		return true
	}
	return scientific.MatchString(cell) || negative.MatchString(cell) || hasUnit(cell)
}

func isCurrencySign(c rune) bool { return unicode.Is(unicode.Sc, c) }

func isDigit(c rune) bool { return '0' <= c && c <= '9' }

func isDigits(s string) bool { return s != "" && strings.TrimFunc(s, isDigit) == "" }

func startsWithDigit(s string) bool { return s != "" && isDigit(rune(s[0])) }
