package payoutfile

import (
	"encoding/csv"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/text"
)

// resultNames are those of the columns that a report adds.
var resultNames = []string{"record", "outcome", "reference", "delivered", "fee", "network_cost", "paid_at", "note"}

// WriteReport writes each of f.Rows as CSV in UTF-8: the file's own columns, followed by record,
// outcome, reference, delivered, fee, network_cost, paid_at and note. result gives a row's result.
//
// The report can be paid as the same batch, with or without [Options.Columns], also after
// a spreadsheet has saved it. Under another batch's name it is refused. To that end:
//
//   - It has a header and no title. A name that would not be understood gains
//     its role, as in "From (to)" or "Memo (skipped)".
//   - The results of an earlier report are replaced.
//   - An apostrophe keeps a cell as text if a spreadsheet would run it as a formula,
//     or if it is an amount that a spreadsheet would round or leave with two meanings.
//   - An amount with three decimals gains a fourth, so that they are not taken for thousands.
//
// It keeps the file's decimal comma and semicolons, so that it opens as the file does.
func (f *File) WriteReport(w io.Writer, result func(Row) Result) error {
	if err := f.dialect.writeMark(w); err != nil {
		return err
	}
	r := f.newReport()
	out := csv.NewWriter(w)
	out.Comma = r.separator
	if err := out.Write(text.KeepAsText(r.header())); err != nil {
		return err
	}
	for _, row := range f.Rows {
		if err := out.Write(text.KeepAsText(r.line(row, result(row)))); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}

// writeMark begins a file with a byte order mark, if the dialect has one.
func (d dialect) writeMark(w io.Writer) (err error) {
	if d.byteOrderMark {
		_, err = io.WriteString(w, "\ufeff")
	}
	return err
}

// A report says how a file's report is written.
type report struct {
	columns     []column
	separator   rune
	decimalMark string
	// lastingMarks are those that the amounts still show once a spreadsheet has dropped their last zeros.
	lastingMarks decimalMarks
}

func (f *File) newReport() report {
	r := report{columns: f.columns, separator: ',', decimalMark: "."}
	if f.marks.comma && !f.marks.point {
		r.decimalMark = ","
	}
	// A spreadsheet does not split a .csv file at tabs, so tabs give way to what goes with the decimal mark.
	if f.dialect.separator == ';' || f.dialect.separator == '\t' && r.decimalMark == "," {
		r.separator = ';'
	}
	amountAt := slices.IndexFunc(f.columns, func(c column) bool { return c.role == roleAmount })
	r.lastingMarks.comma = f.marks.comma
	for _, row := range f.Rows {
		if n, ok := readNumber(row.source.cell(amountAt)); ok {
			r.lastingMarks.observe(n.shortest())
		}
	}
	return r
}

func (r report) header() []string {
	var names []string
	for i, c := range r.columns {
		if c.role != roleResult {
			names = append(names, c.nameInReport(i))
		}
	}
	return append(names, resultNames...)
}

// nameInReport returns a name that gives the column at index i its role again.
func (c column) nameInReport(i int) string {
	named := roleOf(c.name)
	switch {
	case c.name == "" && c.role.isRead():
		return string(c.role)
	case c.name == "":
		return fmt.Sprintf("column %d", i+1)
	case named == c.role, named == roleNone && c.role == roleSkipped:
		return c.name
	}
	return fmt.Sprintf("%s (%s)", c.name, c.role)
}

func (r report) line(row Row, result Result) []string {
	cells := make([]string, 0, len(r.columns)+len(resultNames))
	for i, c := range r.columns {
		switch cell := row.source.cell(i); c.role {
		case roleResult:
		case roleAmount:
			cells = append(cells, r.amountCell(cell))
		default:
			cells = append(cells, cell)
		}
	}
	paidAt := ""
	if !result.PaidAt.IsZero() {
		paidAt = result.PaidAt.UTC().Format(time.RFC3339)
	}
	return append(cells, row.Record.SequenceID(), result.Outcome.String(), oneLine(result.Reference),
		r.figure(result.Delivered), r.figure(result.Fee), r.figure(result.NetworkCost), paidAt, oneLine(result.Note))
}

// amountCell returns an amount as it was typed, unless it might not mean the same once a spreadsheet has saved it.
func (r report) amountCell(typed string) string {
	n, _ := readNumber(typed)
	switch short := n.shortest(); {
	case !r.lastingMarks.explain(short), isRoundedBySpreadsheets(short):
		return text.Mark + n.unambiguous().String()
	case len(n.fraction) == 3:
		// A spreadsheet that is set to the other decimal mark saves even 0,125 as 125.
		return n.unambiguous().String()
	}
	return typed
}

// isRoundedBySpreadsheets reports whether n may be saved with fewer digits, or in scientific
// notation. A spreadsheet saves what a cell shows, and Excel's General format shows 11 characters.
func isRoundedBySpreadsheets(n number) bool {
	const shown = 11
	isTiny := n.whole == "0" && strings.HasPrefix(n.fraction, "0000")
	return isTiny || len(n.String()) > shown
}

func (r report) figure(d decimal.Decimal) string {
	if d.IsZero() {
		return ""
	}
	return strings.Replace(amount.Format(d), ".", r.decimalMark, 1)
}

// oneLine returns a provider's text as one printable line, without cutting it short.
func oneLine(s string) string {
	parts := strings.Fields(s)
	for i, part := range parts {
		parts[i] = text.Printable(part)
	}
	return strings.Join(parts, " ")
}
