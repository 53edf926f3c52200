// Package table prints Markdown tables.
package table

import (
	"fmt"
	"strings"
)

// A Table is a title, a header and rows.
type Table struct{ text strings.Builder }

// New returns a table with no rows. All columns but the first are aligned right.
func New(title string, columns ...string) *Table {
	t := new(Table)
	fmt.Fprintf(&t.text, "%s\n\n| %s |\n| --- |%s\n", title, strings.Join(columns, " | "), strings.Repeat(" ---: |", len(columns)-1))
	return t
}

// Row adds a row, whose format has " | " between its cells.
func (t *Table) Row(format string, args ...any) {
	fmt.Fprintf(&t.text, "| %s |\n", fmt.Sprintf(format, args...))
}

// Print writes the table and an empty line to standard output.
func (t *Table) Print() { fmt.Println(t.text.String()) }
