package payoutfile_test

import (
	"errors"
	"regexp"
	"slices"
	"strings"
	"testing"
	"unicode"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce/payoutfile"
)

// FuzzRead checks that any file is either refused in printable words, or is read
// with no payment left out, under distinct records, and has a report that pays the same.
func FuzzRead(f *testing.F) {
	for _, form := range forms {
		f.Add(form.file, options(form.option).Columns, options(form.option).Asset)
	}
	f.Add("ALICE,1.125\nALICE,25.00\nALICE,25", "", "SOL")
	f.Fuzz(func(t *testing.T, content, list, assetName string) {
		changes := []option{columns(list), asset(assetName), allowDuplicates}
		file, err := read(content, changes...)
		if refusal, ok := errors.AsType[*payoutfile.Error](err); ok {
			for _, problem := range refusal.Problems {
				if problem.Text == "" || strings.ContainsFunc(problem.Text, unicode.IsControl) {
					t.Errorf("a problem says %q", problem.Text)
				}
			}
		}
		if err != nil {
			return
		}

		records := map[string]bool{}
		for _, row := range file.Rows {
			id := row.Record.SequenceID()
			if records[id] || !strings.HasPrefix(id, file.Batch.Prefix()) || !row.Amount.IsPositive() {
				t.Errorf("line %d pays %s as %s", row.Line, row.Amount, id)
			}
			records[id] = true
		}
		for n, line := range lineEnd.Split(content, -1) {
			isRow := slices.ContainsFunc(file.Rows, func(row payoutfile.Row) bool { return row.Line == n+1 })
			if plainPayment.MatchString(line) && !isRow {
				t.Errorf("line %d was skipped", n+1)
			}
		}
		wantPayableReport(t, file, options(changes...))
	})
}

var (
	lineEnd      = regexp.MustCompile(`\r\n|\r|\n`)
	plainPayment = regexp.MustCompile(`^(ALICE|BOB)[,;\t][\d.]+$`)
)

// FuzzAmount checks that an amount, however it is written, is read as its value or is refused.
func FuzzAmount(f *testing.F) {
	for style := range uint8(14) {
		f.Add(uint32(1), uint16(0), uint8(0), style)
		f.Add(uint32(1000), uint16(0), uint8(0), style)
		f.Add(uint32(25), uint16(500), uint8(3), style)
		f.Add(uint32(1234567), uint16(5), uint8(2), style)
	}
	f.Fuzz(func(t *testing.T, whole uint32, fraction uint16, decimals, style uint8) {
		places := int32(decimals % 6)
		want := decimal.New(int64(whole), 0).Add(decimal.New(int64(fraction), -5).Truncate(places))
		marks := [][2]string{{"", "."}, {"", ","}, {",", "."}, {".", ","}, {" ", ","}, {"\u00a0", "."}, {"'", "."}}[style%7]
		digits, after, hasFraction := strings.Cut(want.StringFixed(places), ".")
		for i := len(digits) - 3; i > 0; i -= 3 {
			digits = digits[:i] + marks[0] + digits[i:]
		}
		if hasFraction {
			digits += marks[1] + after
		}

		content := "to;amount\nALICE;" + digits + "\nBOB;2" + marks[1] + "50"
		if unquoted := style%14 >= 7; unquoted {
			content = "to,amount,note\nALICE," + digits + ",\nBOB,2,"
		}
		if file, err := read(content); err == nil && !file.Rows[0].Amount.Equal(want) {
			t.Errorf("%q pays %s, want %s", content, file.Rows[0].Amount, want)
		}
	})
}
