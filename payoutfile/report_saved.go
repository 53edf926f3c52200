package payoutfile

import (
	"encoding/csv"
	"errors"
	"io"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// This file deals with the report that an earlier run has left.

// A savedReport is a report as it was read back. Its first line is the header.
type savedReport struct {
	lines    []line
	dialect  dialect
	recordAt int // the first of the columns in resultNames
}

// readReport returns the report at path. The error is a [payonce.ErrInvalid] unless all of that file is a report of b.
func (b Batch) readReport(path string) (*savedReport, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	refuse := func(what string) error {
		return cause.Invalidf("--report %s: that file exists and %s: give the report another name", text.Quote(path), what)
	}
	r := &savedReport{recordAt: -1}
	r.lines, r.dialect, err = readLines(in)
	if _, isRefused := errors.AsType[*Error](err); err != nil && !isRefused {
		return nil, err
	}
	if len(r.lines) > 1 {
		r.recordAt = resultsAt(r.lines[0].cells)
	}
	if r.recordAt < 0 {
		return nil, refuse("is not a report")
	}
	for _, l := range r.lines[1:] {
		switch other, ok := BatchOf(payonce.Record{ID: l.cell(r.recordAt)}); {
		case !ok:
			return nil, refuse("has rows that are not from a report")
		case other != b:
			return nil, refuse("is the report of batch " + text.Quote(other.name))
		}
	}
	return r, nil
}

// resultsAt returns where a header's last run of resultNames begins, or -1.
func resultsAt(names []string) int {
	for i := len(names) - len(resultNames); i >= 0; i-- {
		if beginsWithResults(names[i:]) {
			return i
		}
	}
	return -1
}

// beginsWithResults reports whether the first names are those of a report's own columns.
func beginsWithResults(names []string) bool {
	return slices.EqualFunc(names[:min(len(names), len(resultNames))], resultNames, strings.EqualFold)
}

// OutdateReport makes the batch's report at path, if there is one, say Unknown of each row that it calls unpaid
// and that can still be paid. Call it before a run, which may be refused or killed before it can save its own
// report. It changes no other file, and returns nil for one.
func (b Batch) OutdateReport(path string) error {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) || err == nil && !info.Mode().IsRegular() {
		return nil
	}
	r, err := b.readReport(path)
	if errors.Is(err, payonce.ErrInvalid) {
		return nil
	}
	if err != nil || !r.outdate() {
		return err
	}
	return replaceFile(path, r.write)
}

const outdatedNote = "This is out of date, as a later run may have paid it. Do not pay it another way. " + runAgain + " for a new report."

// outdate reports whether it has changed any row.
func (r *savedReport) outdate() (changed bool) {
	outcomeAt := r.recordAt + slices.Index(resultNames, "outcome")
	noteAt := r.recordAt + slices.Index(resultNames, "note")
	for i := range r.lines {
		l := &r.lines[i]
		l.cells = append(l.cells, make([]string, max(0, len(r.lines[0].cells)-len(l.cells)))...)
		isUnpaid := l.cells[outcomeAt] == payonce.NotExecuted.String() || l.cells[outcomeAt] == payonce.Failed.String()
		if isUnpaid && l.cells[noteAt] != cancelledNote {
			l.cells[outcomeAt], l.cells[noteAt] = payonce.Unknown.String(), outdatedNote
			changed = true
		}
	}
	return changed
}

func (r *savedReport) write(w io.Writer) error {
	if err := r.dialect.writeMark(w); err != nil {
		return err
	}
	out := csv.NewWriter(w)
	out.Comma = r.dialect.separator
	for _, l := range r.lines {
		if err := out.Write(text.KeepAsText(l.cells)); err != nil {
			return err
		}
	}
	out.Flush()
	return out.Error()
}
