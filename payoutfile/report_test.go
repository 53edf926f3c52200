package payoutfile_test

import (
	"encoding/csv"
	"errors"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
)

// paid is a result with all that could confuse a reader: numbers, addresses, separators and a formula.
func paid(row payoutfile.Row) payoutfile.Result {
	return payoutfile.Result{
		Outcome: payonce.Succeeded, Reference: bob, Delivered: row.Amount, Fee: decimal.New(1125, -3), NetworkCost: decimal.New(5, -6),
		PaidAt: time.Date(2026, 5, 31, 23, 30, 0, 0, time.FixedZone("", -3600)), Note: "=1+1,\n" + alice + ";\t\"x\"",
	}
}

func unpaid(payoutfile.Row) payoutfile.Result { return payoutfile.Result{Outcome: payonce.NotExecuted} }

func reportOf(t testing.TB, file *payoutfile.File, result func(payoutfile.Row) payoutfile.Result) string {
	t.Helper()
	var report strings.Builder
	if err := file.WriteReport(&report, result); err != nil {
		t.Fatal(err)
	}
	return report.String()
}

// cellsOf splits a report, and returns its separator.
func cellsOf(t testing.TB, report string) ([][]string, rune) {
	t.Helper()
	in := csv.NewReader(strings.NewReader(strings.TrimPrefix(report, "\ufeff")))
	if strings.Contains(report, ";record;outcome;reference;delivered;fee;network_cost;paid_at;note\n") {
		in.Comma = ';'
	}
	rows, err := in.ReadAll()
	if err != nil {
		t.Fatalf("%q: %v", report, err)
	}
	return rows, in.Comma
}

var plainNumber = regexp.MustCompile(`^\d*[.,]?\d+$`)

// resave returns a report as a spreadsheet might save it: sorted the other way, and
// with each number rounded, without needless zeros, or in scientific notation.
func resave(t testing.TB, report string) string {
	t.Helper()
	rows, separator := cellsOf(t, report)
	var saved strings.Builder
	out := csv.NewWriter(&saved)
	out.Comma, out.UseCRLF = separator, true
	for n := range rows {
		row := rows[(len(rows)-n)%len(rows)]
		for i, cell := range row {
			if !plainNumber.MatchString(cell) {
				continue
			}
			value, _ := strconv.ParseFloat(strings.Replace(cell, ",", ".", 1), 64)
			if row[i] = strconv.FormatFloat(value, 'G', 11, 64); strings.Contains(cell, ",") {
				row[i] = strings.Replace(row[i], ".", ",", 1)
			}
		}
		if err := out.Write(row); err != nil {
			t.Fatal(err)
		}
	}
	out.Flush()
	return saved.String()
}

var threeDecimals = regexp.MustCompile(`(?m)((?:^|[,;])\d+)\.(\d{3}[,;])|((?:^|;)\d+),(\d{3};)`)

// resaveAbroad returns a report as a spreadsheet saves it that takes its decimal mark for one between thousands.
func resaveAbroad(report string) string { return threeDecimals.ReplaceAllString(report, "$1$2$3$4") }

// wantPayableReport checks that a file's report, and that report's, pay what the file pays.
func wantPayableReport(t testing.TB, file *payoutfile.File, o payoutfile.Options) {
	t.Helper()
	withoutColumns := o
	withoutColumns.Columns = ""
	for _, result := range []func(payoutfile.Row) payoutfile.Result{paid, unpaid} {
		report := reportOf(t, file, result)
		for _, content := range []string{resave(t, report), resaveAbroad(report), report} {
			for _, o := range []payoutfile.Options{o, withoutColumns} {
				again, err := payoutfile.Read(strings.NewReader(content), o)
				if err != nil {
					t.Fatalf("%s\n%v", content, err)
				}
				wantSamePayments(t, again, file)
				if second := reportOf(t, again, result); content == report && second != report {
					t.Errorf("the report of\n%s\nis\n%s", report, second)
				}
			}
		}
	}
}

func TestAReportPaysAsTheSameBatch(t *testing.T) {
	t.Parallel()
	for name, form := range forms {
		t.Run(name, func(t *testing.T) {
			wantPayableReport(t, mustRead(t, form.file, form.option), options(form.option))
		})
	}
	for _, amounts := range [][2]string{
		{"1.125", "25.00"}, {"1.125", "25.5"}, {"1.000", "25.00"}, {"25.500", "3.0"}, {"1,1250", "25,5"}, {"01.125", "2"}, {"1.1250", "2,5"},
		{"0,125", "1234,567"}, {"0.125", "1234.500"},
		{"3187.040443085624", "0.00000005"}, {"3187,040443085624", "2"}, {"123456789012345678", "1.125000"},
	} {
		t.Run(amounts[0]+" and "+amounts[1], func(t *testing.T) {
			file := mustRead(t, "EVM;"+amounts[0]+"\nEVM;"+amounts[1], finrock("ETH"))
			wantPayableReport(t, file, options(finrock("ETH")))
		})
	}
}

func TestAReportsText(t *testing.T) {
	t.Parallel()
	const results = "record,outcome,reference,delivered,fee,network_cost,paid_at,note\n"
	const record = "payoutfile-may:81cfea8f9717a1a631def039-1"
	result := func(row payoutfile.Row) payoutfile.Result {
		r := paid(row)
		r.Note = "late\x1b\n again"
		return r
	}
	const tail = record + ",Succeeded,BOB,25.5,1.125,0.000005,2026-06-01T00:30:00Z,late\ufffd again\n"
	for _, c := range []struct {
		file   string
		option option
		want   string
	}{
		{"May\nWallet,Amount,note\nALICE,25.50", nil, "Wallet,Amount,note," + results + "ALICE,25.50,," + tail},
		{"\ufeffAl\tALICE\t25.5", nil, "\ufeffcolumn 1,to,amount," + results + "Al,ALICE,25.5," + tail},
		{"From,Refund,Memo,x\nALICE,25.5,hi,y", columns("to,amount,-,-"), "From (to),Refund (amount),Memo (skipped),x," + results + "ALICE,25.5,hi,y," + tail},
		{"ALICE;25,50", nil, "to;amount;" + strings.NewReplacer(",", ";", ".", ",").Replace(results+"ALICE,25.50,"+tail)},
	} {
		if got := reportOf(t, mustRead(t, c.file, c.option), result); got != addresses.Replace(c.want) {
			t.Errorf("got\n%s\nwant\n%s", got, addresses.Replace(c.want))
		}
	}
}

func TestFormulasStayText(t *testing.T) {
	t.Parallel()
	for cell, want := range map[string]string{
		"=SUM(A1)": "'=SUM(A1)", "+49 30 1": "'+49 30 1", "-2+3": "'-2+3", "@ana": "'@ana", "\t =1": "'=1", "＝1": "'＝1",
		"a;=1": "a;'=1", "a\n=1": "a\n'=1", "-2.5": "-2.5", "a, -b = c": "a, -b = c", "'=1": "'=1",
	} {
		file := mustRead(t, `"`+cell+`",to,amount`+"\n"+`"`+cell+`",ALICE,5`)
		rows, _ := cellsOf(t, reportOf(t, file, paid))
		if note := rows[1][len(rows[1])-1]; rows[0][0] != want || rows[1][0] != want || !strings.HasPrefix(note, "'=") {
			t.Errorf("%q is reported as %q, want %q", cell, rows, want)
		}
	}
}

func TestAReportIsRefusedAsAnotherBatch(t *testing.T) {
	t.Parallel()
	wantProblem(t, reportOf(t, mustRead(t, "ALICE,5\nBOB,6"), paid), batch("may-rest"), 2, `batch "may"`, "--batch")
}

func TestAnEditedReportIsStillChecked(t *testing.T) {
	t.Parallel()
	report := reportOf(t, mustRead(t, "to,amount\nALICE,5"), unpaid)
	wantProblem(t, strings.Replace(report, ",5,", ",1,000,", 1), nil, 2, `"1,000"`)
	wantProblem(t, report+"BOB,1,000", nil, 3, `"1,000"`)
}

func TestSaveReportReplacesOnlyAReport(t *testing.T) {
	t.Parallel()
	dir := t.TempDir()
	at := func(name string) string { return filepath.Join(dir, name) }
	input := reportOf(t, mustRead(t, "ALICE,5"), unpaid) // Even an input that is a report must stay.
	err := errors.Join(os.WriteFile(at("in.csv"), []byte(input), 0o600), os.WriteFile(at("journal.db"), []byte("SQLite"), 0o600),
		os.Symlink(at("in.csv"), at("link.csv")), os.Link(at("in.csv"), at("twin.csv")))
	if err != nil {
		t.Fatal(err)
	}
	file, err := payoutfile.ReadFile(at("in.csv"), options())
	if err != nil {
		t.Fatal(err)
	}

	for _, path := range []string{at("in.csv"), dir + "/./in.csv", at("link.csv"), at("twin.csv"), at("journal.db"), dir, ""} {
		if check, save := file.CheckReportPath(path), file.SaveReport(path, paid); !errors.Is(check, payonce.ErrInvalid) || !errors.Is(save, payonce.ErrInvalid) {
			t.Errorf("%s: %v, and %v", path, check, save)
		}
	}
	if err := file.CheckReportPath(at("missing/out.csv")); !errors.Is(err, os.ErrNotExist) {
		t.Errorf("in a missing folder: %v", err)
	}
	if err := errors.Join(file.CheckReportPath(at("out.csv")), file.SaveReport(at("out.csv"), unpaid), file.SaveReport(at("out.csv"), paid)); err != nil {
		t.Fatal(err)
	}

	for name, want := range map[string]string{"in.csv": input, "journal.db": "SQLite", "out.csv": reportOf(t, file, paid)} {
		if got, err := os.ReadFile(at(name)); string(got) != want {
			t.Errorf("%s has %q, %v; want %q", name, got, err, want)
		}
	}
	if left, err := os.ReadDir(dir); len(left) != 5 {
		t.Errorf("the folder has %v, %v", left, err)
	}
}
