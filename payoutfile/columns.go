package payoutfile

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/payonce/payonce/internal/text"
)

// A column is one of a file's.
type column struct {
	name string // from the header, or empty
	role role
	// listed says that Options.Columns gave the role, so that nothing about it is a guess.
	listed bool
}

// A layout says where a line has each part of its payment. An index is -1 if the file lacks that column.
type layout struct {
	header  header
	columns []column

	toAt, amountAt, assetAt int
	recordAt                []int // the columns named "record", as a report's is

	limit        int // how many cells a line may fill, or 0 if any number
	named        int // how many columns the header names, or else the list
	firstPayment int // the number of the first line that has an address, or 0
}

// findColumns sets the layout. Its error is an [*Error], with all that is known to be wrong so far.
func (r *reader) findColumns(h header, lines []line) error {
	for _, title := range h.titles {
		if lineHoldsAddress(title) {
			r.add(title.number, fmt.Errorf("it is above the header on line %d, but has an address: move it below the header if it is a payment, and otherwise delete it", h.number))
		}
	}
	if err := r.assignRoles(h, lines); err != nil {
		whole := Problem{Line: h.number, Text: err.Error()}
		return &Error{Problems: append(r.problems, whole)}
	}
	if r.assetAt < 0 && r.asset == "" {
		r.add(0, errors.New("the file does not name the asset to pay: give it with --asset, or name its column with --columns"))
	}
	return nil
}

func (r *reader) assignRoles(h header, lines []line) error {
	if len(lines) == 0 {
		return errors.New("the file has no rows to pay: check that the right sheet was saved")
	}
	r.header = h
	if i := slices.IndexFunc(lines, lineHoldsAddress); i >= 0 {
		r.firstPayment = lines[i].number
	}
	r.nameColumns(lines)
	r.applyList()

	var err error
	if r.toAt, err = r.columnFor(roleTo, lines, holdsAddress); err != nil {
		return err
	}
	if r.amountAt, err = r.columnFor(roleAmount, lines, isNumberLike); err != nil {
		return err
	}
	if r.assetAt, err = r.columnFor(roleAsset, lines, nil); err != nil {
		return err
	}
	return r.checkRecipientColumn(lines)
}

// checkRecipientColumn returns an error if the addresses are not where the header or the
// list says, as when "Recipient" holds names. That would otherwise be a problem of every row.
func (r *reader) checkRecipientColumn(lines []line) error {
	isRecipient := func(l line) bool {
		asset, _ := r.readAsset(l.cell(r.assetAt))
		_, err := r.readRecipient(l.cell(r.toAt), asset)
		return err == nil || holdsAddress(l.cell(r.toAt))
	}
	if slices.ContainsFunc(lines, isRecipient) {
		return nil
	}
	for i, c := range r.columns {
		if c.role != roleAsset && holds(lines, i, isAddressLike) {
			return fmt.Errorf("%s should hold the recipients, but the addresses are in %s: %s", r.describe(r.toAt), r.describe(i), useColumns)
		}
	}
	return nil
}

// useColumns has no example, which would be copied for a file that it does not fit.
const useColumns = "say which is which with --columns: " + howToList

// nameColumns gives each column the role that the header does.
func (r *reader) nameColumns(lines []line) {
	width := max(len(r.header.cells), len(r.listed))
	for _, l := range lines {
		width = max(width, len(l.cells))
	}
	r.columns = make([]column, width)
	for i, name := range r.header.cells {
		r.columns[i] = column{name: name, role: roleOf(name)}
		if strings.EqualFold(name, resultNames[0]) {
			r.recordAt = append(r.recordAt, i)
		}
	}
	for _, first := range r.recordAt {
		if !beginsWithResults(r.header.cells[first:]) {
			continue
		}
		for i := range resultNames {
			r.columns[first+i].role = roleResult
		}
	}
	if r.header.known || r.listed != nil {
		r.limit = max(r.header.width, len(r.listed))
		r.named = cmp.Or(len(r.header.cells), len(r.listed))
	}
}

// applyList gives the columns the roles in Options.Columns, in place of the header's.
func (r *reader) applyList() {
	for i := range r.columns {
		c := &r.columns[i]
		switch {
		case i >= len(r.listed):
			if c.role.isRead() && slices.Contains(r.listed, c.role) {
				c.role = roleSkipped
			}
		case c.role == roleResult && r.listed[i] == roleSkipped:
			// It stays a result, for the next report to replace.
		case c.role == roleNetwork && r.listed[i] == roleSkipped:
			// The list has no word for a network, so a dash does not mean that it may be ignored.
			c.listed = true
		default:
			c.role, c.listed = r.listed[i], true
		}
	}
}

// columnFor returns the one column that has a role. If none has it, it gives the role to
// the one unclaimed column in which any cell fits. If fits is nil, the role is optional.
func (r *reader) columnFor(wanted role, lines []line, fits func(cell string) bool) (int, error) {
	found := r.columnsWhere(func(i int) bool { return r.columns[i].role == wanted })
	if len(found) == 0 && fits == nil {
		return -1, nil
	}
	if len(found) == 0 {
		found = r.columnsWhere(func(i int) bool { return r.columns[i].role == roleNone && holds(lines, i, fits) })
	}
	what := map[role]string{roleTo: "the recipients' addresses", roleAmount: "the amounts", roleAsset: "the asset"}[wanted]
	switch len(found) {
	case 0:
		return 0, fmt.Errorf("no column seems to hold %s: check that the right sheet was saved, with commas, semicolons or tabs between its cells, or %s", what, useColumns)
	case 1:
		r.columns[found[0]].role = wanted
		return found[0], nil
	}
	return 0, fmt.Errorf("both %s and %s could hold %s: %s", r.describeIn(lines, found[0], fits), r.describeIn(lines, found[1], fits), what, useColumns)
}

func (r *reader) columnsWhere(matches func(column int) bool) (found []int) {
	for i := range r.columns {
		if matches(i) {
			found = append(found, i)
		}
	}
	return found
}

// holds reports whether any cell of a column fits.
func holds(lines []line, column int, fits func(string) bool) bool {
	return slices.ContainsFunc(lines, func(l line) bool { return fits(l.cell(column)) })
}

// mostlyHolds reports whether over half of a column's cells fit.
func mostlyHolds(lines []line, column int, fits func(string) bool) bool {
	return 2*count(lines, func(l line) bool { return fits(l.cell(column)) }) > len(lines)
}

// describe names a column for a person.
func (l *layout) describe(column int) string {
	if name := l.columns[column].name; name != "" {
		return fmt.Sprintf("column %d (%s)", column+1, text.Quote(name))
	}
	return fmt.Sprintf("column %d", column+1)
}

// describeIn is describe, but shows the first cell that fits if the column has no name.
func (l *layout) describeIn(lines []line, column int, fits func(string) bool) string {
	if l.columns[column].name != "" {
		return l.describe(column)
	}
	example := lines[slices.IndexFunc(lines, func(candidate line) bool { return fits(candidate.cell(column)) })]
	return fmt.Sprintf("column %d (%s on line %d)", column+1, text.Quote(example.cell(column)), example.number)
}
