package payoutfile

import (
	"errors"
	"fmt"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/text"
)

// readRows returns the payments of the lines that have no problem, without their records.
func (r *reader) readRows(lines []line) []Row {
	for _, l := range lines {
		if n, ok := readNumber(l.cell(r.amountAt)); ok {
			r.marks.observe(n)
		}
		if !strings.EqualFold(l.cell(r.assetAt), lines[0].cell(r.assetAt)) {
			r.hasSeveralAssets = true
		}
	}
	doubts := r.findDoubts(lines)
	rows := make([]Row, 0, len(lines))
	for _, l := range lines {
		before := len(r.problems)
		row := r.readRow(l, doubts)
		if len(r.problems) == before && row.Asset != "" {
			rows = append(rows, row)
		}
	}
	r.refuseDoubts(doubts)
	return rows
}

// readRow returns as much of a line's payment as can be read, and notes each of its problems.
func (r *reader) readRow(l line, doubts *doubts) Row {
	reported := r.isReported(l)
	if err := r.checkCells(l, reported, doubts); err != nil {
		// The cells may be in the wrong columns, so more problems would only mislead.
		r.add(l.number, err)
		return Row{}
	}

	row := Row{Line: l.number, source: l, noTagNeeded: r.noTagNeeded}
	var assetErr, toErr, amountErr error
	row.Asset, assetErr = r.readAsset(l.cell(r.assetAt))
	row.To, toErr = r.readRecipient(l.cell(r.toAt), row.Asset)
	if toErr != nil && !isAddressLike(l.cell(r.toAt)) {
		// A total or a note needs one problem, and not one for each cell that it lacks.
		r.add(l.number, toErr)
		return Row{}
	}
	row.Amount, amountErr = r.readAmount(l.cell(r.amountAt), row.Asset)
	r.add(l.number, toErr)
	r.add(l.number, amountErr)
	r.add(l.number, assetErr)
	for i, cell := range l.cells {
		r.add(l.number, r.checkOtherCell(i, cell, row.Asset))
	}
	if !reported && row.Asset != "" && amountErr == nil {
		r.observe(doubts, l, row)
	}
	return row
}

// isReported reports whether a line is from a report, whose cells were checked before it was written.
// Paying a report under another name would pay all of it again, so that is a problem.
func (r *reader) isReported(l line) bool {
	for _, i := range r.recordAt {
		batch, ok := BatchOf(payonce.Record{ID: l.cell(i)})
		if !ok {
			continue
		}
		if batch != r.batch && !r.sawOtherBatch {
			r.sawOtherBatch = true
			r.add(l.number, fmt.Errorf("it is from the report of batch %s, and may be paid already: use that name for --batch, or delete %s if this is a new payout",
				text.Quote(batch.name), r.describe(i)))
		}
		return true
	}
	return false
}

// checkCells returns an error if a line's cells may not be in their columns.
func (r *reader) checkCells(l line, reported bool, doubts *doubts) error {
	if !reported && r.mayBeSplit(l, doubts) {
		whole, rest := l.cell(r.amountAt), l.cell(r.amountAt+1)
		advice := "write it with no comma"
		if r.fitsItsColumns(l, doubts) {
			advice += ", or use --columns if the next cell is another column in every row"
		} else {
			advice += ", and with a decimal point"
		}
		return fmt.Errorf("the amount may be %s, or %s split at its comma: %s", text.Quote(whole), text.Quote(whole+","+rest), advice)
	}
	if l.number < r.firstPayment && !r.header.known && looksLikeHeader(l) {
		return errors.New(`it looks like a header, but its names are not the usual ones: call the recipients' column "to", and the amounts' column "amount"`)
	}
	return r.checkLength(l)
}

// checkLength returns an error if a line is too long. Cells beyond the last
// named column are let pass only if they cannot have pushed the amount aside.
func (r *reader) checkLength(l line) error {
	if r.limit == 0 {
		return nil
	}
	const quote = "put quotation marks around any cell that has a comma or a semicolon"
	length := r.lengthOf(l)
	switch {
	case len(l.cells) <= r.limit && !r.mayBeShifted(l):
		return nil
	case len(r.header.cells) == 0:
		return fmt.Errorf("it has %d cells, and --columns lists %d: %s, and list every column", length, r.named, quote)
	}
	return fmt.Errorf("it has %d cells, and the header has %d: %s, and name every column", length, r.named, quote)
}

// lengthOf counts a line's cells. Empty ones at its end count too, unless they only pad it to the header's width.
func (r *reader) lengthOf(l line) int {
	if l.width == r.header.width {
		return len(l.cells)
	}
	return l.width
}

// mayBeShifted reports whether a line has extra cells, and a number where they would have pushed the amount or a part of it.
func (r *reader) mayBeShifted(l line) bool {
	for extra := range min(r.lengthOf(l)-r.named, len(l.cells)) {
		if cell := l.cell(r.amountAt + 1 + extra); startsWithDigit(cell) || isNumberLike(cell) {
			return true
		}
	}
	return false
}

// readAsset returns a row's asset. It returns "" and no error if the whole file lacks one.
func (r *reader) readAsset(cell string) (string, error) {
	if cell == "" && r.asset == "" && r.assetAt >= 0 {
		return "", errors.New("the asset is empty: fill it in, or give it with --asset")
	}
	if cell == "" {
		return r.asset, nil
	}
	asset, err := r.rules.parseAsset(cell)
	if err != nil {
		return "", r.withAssetAdvice(err, cell)
	}
	if r.asset != "" && asset != r.asset {
		return "", fmt.Errorf("the asset is %s, but --asset says %s: correct the row, or leave out --asset", r.rules.nameOf(asset), r.rules.nameOf(r.asset))
	}
	return asset, nil
}

// withAssetAdvice offers to skip the assets' column, unless that would pay several assets as one, or a currency as tokens.
func (r *reader) withAssetAdvice(err error, cell string) error {
	if r.hasSeveralAssets || isUnit(cell) {
		return err
	}
	return fmt.Errorf("%w; or, if that is the asset under another name, skip %s with --columns, and use --asset", err, r.describe(r.assetAt))
}

// notAPayment ends the problem of a line that has no recipient's address.
const notAPayment = "or delete the line if it is a total, a title or a note"

func (r *reader) readRecipient(cell, asset string) (string, error) {
	if cell == "" {
		return "", errors.New("the recipient is empty: fill in the address, " + notAPayment)
	}
	return r.rules.parseRecipient(cell, asset)
}

func (r *reader) readAmount(cell, asset string) (decimal.Decimal, error) {
	value, err := parseAmount(cell, r.marks)
	if err != nil {
		return decimal.Decimal{}, err
	}
	decimals, known := r.rules.decimalsOf(asset)
	if known && !value.Shift(decimals).IsInteger() {
		return decimal.Decimal{}, fmt.Errorf("the amount %s has more than the %d decimals of %s: round it", text.Quote(cell), decimals, r.rules.nameOf(asset))
	}
	return value, nil
}

// checkOtherCell returns an error if a cell asks for something that the payment would not do.
func (r *reader) checkOtherCell(column int, cell, asset string) error {
	if cell == "" {
		return nil
	}
	switch r.columns[column].role {
	case roleTag:
		return fmt.Errorf("%s has %s, and payonce cannot send a tag, a memo or a lockup: pay this row another way, or skip the column with --columns if it is only a note",
			r.describe(column), text.Quote(cell))
	case roleNetwork:
		if err := r.checkNetwork(cell, asset); err != nil {
			return fmt.Errorf("%s says %s, %w", r.describe(column), text.Quote(cell), err)
		}
	}
	return nil
}

// refuseDuplicates notes a problem for each row that repeats an earlier one, in a group from groupByPayee.
func (r *reader) refuseDuplicates(rows []Row, group []int) {
	first := rows[group[0]]
	for _, i := range group[1:] {
		if !rows[i].Amount.Equal(first.Amount) {
			first = rows[i]
			continue
		}
		r.add(rows[i].Line, fmt.Errorf("it pays %s %s to %s, as line %d does: delete one of them, or use --allow-duplicates if both are owed",
			amount.FormatCents(first.Amount), r.rules.nameOf(first.Asset), first.To, first.Line))
	}
}
