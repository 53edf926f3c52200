package payoutfile

import (
	"cmp"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/shopspring/decimal"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/providers"
	"github.com/payonce/payonce/internal/text"
)

// A file that passes either limit is refused before any of its rows is checked.
const (
	// MaxRows is the most payments that a file may have. It is the limit of [payonce.Knot.TransferAll].
	MaxRows = 250_000
	// MaxSize is the most bytes that a file may have: 256 MiB, or about 1,000 for each of MaxRows rows.
	MaxSize = 256 << 20
)

// A Provider is who pays a file. It is spelt as in [payonce.Entry].
type Provider string

// The providers that can pay a file.
const (
	Knot    Provider = providers.Knot
	Finrock Provider = providers.Finrock
)

// Options say how to read a file. Problems name them by the flags in their comments.
type Options struct {
	// Batch (--batch) is required. See [ParseBatch].
	Batch string
	// Provider (--provider) is required. It decides what an address and an asset are.
	Provider Provider
	// Asset (--asset) is that of every row. It is required unless each row names its
	// own. If both are given, they must agree.
	Asset string
	// Columns (--columns) lists the columns by position, as in "-,to,amount,asset". A dash
	// skips a column. Without a header, the list must reach the last column that is filled.
	Columns string
	// AllowDuplicates (--allow-duplicates) accepts rows with the same recipient, asset and amount.
	AllowDuplicates bool
	// NoTagNeeded (--no-tag-needed) is [payonce.TransactionRequest.NoTagNeeded], for every row.
	NoTagNeeded bool
}

// A File is a payout file in which reading found no problem.
type File struct {
	Batch Batch
	// Rows are in the file's order. There is at least one.
	Rows []Row

	provider Provider
	columns  []column
	dialect  dialect
	marks    decimalMarks
	path     string // absolute, or empty unless ReadFile read it
}

// DescribeColumns tells a person which columns the payments were read from, and which of
// the others, by their names, hold an amount, an asset or a tag. It is one line, and safe to print.
func (f *File) DescribeColumns() string {
	l := layout{columns: f.columns}
	from := map[role]string{roleAsset: "--asset"}
	var unread []string
	for i, c := range f.columns {
		named := roleOf(c.name)
		switch {
		case c.role.isRead():
			from[c.role] = l.describe(i)
		case c.role == roleSkipped && named != roleNone, c.mayHoldAmounts():
			unread = append(unread, l.describe(i))
		}
	}
	line := fmt.Sprintf("The recipient is from %s, the amount from %s, and the asset from %s.", from[roleTo], from[roleAmount], from[roleAsset])
	if len(unread) > 0 {
		line += " Not used: " + strings.Join(unread, ", ") + "."
	}
	return line
}

// A Row is one payment. To and Asset are spelt as the journal will hold them.
type Row struct {
	// Line is where the row begins in the file. It counts from 1.
	Line   int
	Record payonce.Record
	// Rank is the row's place among the rows with its To and Asset. The smallest amount has 1.
	Rank int
	// To is the recipient's address. One in hex or bech32 is in lower case.
	To string
	// Asset is "SOL" or a mint's address on Knot, and a name in upper case on Finrock.
	Asset  string
	Amount decimal.Decimal

	source      line
	noTagNeeded bool
}

// Transfer returns the request that pays a row that was read for [Knot].
func (r Row) Transfer() payonce.TransferRequest {
	return payonce.TransferRequest{Record: r.Record, To: r.To, Amount: r.Amount, Mint: r.Asset}
}

// Transaction returns the request that pays a row that was read for [Finrock].
func (r Row) Transaction() payonce.TransactionRequest {
	return payonce.TransactionRequest{Record: r.Record, Asset: r.Asset, Amount: r.Amount, Destination: r.To, NoTagNeeded: r.noTagNeeded}
}

// ReadFile is [Read] for the file at path.
func ReadFile(path string, options Options) (*File, error) {
	in, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer in.Close()
	info, err := in.Stat()
	if err != nil {
		return nil, err
	}
	if info.Size() > MaxSize {
		return nil, refuseSize()
	}
	file, err := Read(in, options)
	if err != nil {
		return nil, err
	}
	if file.path, err = filepath.Abs(path); err != nil {
		return nil, err
	}
	return file, nil
}

// Read reads a payout file. If the file has any problem, the error is an [*Error].
// Bad options give another [payonce.ErrInvalid], and an error of in is returned as it is.
func Read(in io.Reader, options Options) (*File, error) {
	r, err := newReader(options)
	if err != nil {
		return nil, err
	}
	lines, dialect, err := readLines(in)
	if err != nil {
		return nil, err
	}
	header, lines := findHeader(lines)
	if len(lines) > MaxRows {
		return nil, refuseRowCount()
	}
	if err := r.findColumns(header, lines); err != nil {
		return nil, err
	}
	r.commaSeparated = dialect.separator == ','
	rows := r.readRows(lines)
	for _, group := range groupByPayee(rows) {
		r.batch.identify(rows, group)
		if !options.AllowDuplicates {
			r.refuseDuplicates(rows, group)
		}
	}
	file := &File{Batch: r.batch, Rows: rows, provider: options.Provider, columns: r.columns, dialect: dialect, marks: r.marks}
	if len(r.problems) > 0 {
		slices.SortStableFunc(r.problems, func(a, b Problem) int { return cmp.Compare(a.Line, b.Line) })
		return nil, &Error{Problems: r.problems, partial: file}
	}
	return file, nil
}

// A reader holds the state of one call to Read.
type reader struct {
	// These come from the options.
	batch       Batch
	rules       rules
	asset       string // empty if the rows must name it
	listed      []role // nil without Options.Columns
	noTagNeeded bool

	// These are learned from the file.
	layout
	commaSeparated   bool
	marks            decimalMarks
	sawOtherBatch    bool
	hasSeveralAssets bool
	problems         []Problem
}

func newReader(options Options) (*reader, error) {
	r := &reader{noTagNeeded: options.NoTagNeeded}
	switch options.Provider {
	case Knot:
		r.rules = knotRules{}
	case Finrock:
		r.rules = finrockRules{noTagNeeded: options.NoTagNeeded}
	default:
		return nil, cause.Invalidf("--provider %s: it must be Knot or Finrock", text.Quote(string(options.Provider)))
	}
	var err error
	if r.batch, err = ParseBatch(options.Batch); err != nil {
		return nil, err
	}
	if r.listed, err = parseColumns(options.Columns); err != nil {
		return nil, err
	}
	if typed := text.Trim(options.Asset); typed != "" {
		if r.asset, err = r.rules.parseAsset(typed); err != nil {
			return nil, cause.Invalidf("--asset: %v", err)
		}
	}
	return r, nil
}

// add notes err as a problem of a line, unless it is nil.
func (r *reader) add(line int, err error) {
	if err != nil {
		r.problems = append(r.problems, Problem{Line: line, Text: err.Error()})
	}
}
