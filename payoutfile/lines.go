package payoutfile

import (
	"encoding/csv"
	"errors"
	"io"
	"slices"
	"strings"
	"unicode/utf8"

	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/payonce/payonce/internal/text"
)

const (
	// separators are those that a file may have. The first wins a tie.
	separators = ",;\t"
	// maxTitles is how far down a header may be, in lines that are not empty.
	maxTitles = 100
	// maxCells bounds memory, since even an empty cell takes some.
	maxCells = 100 * MaxRows
)

// A dialect is how a file was saved.
type dialect struct {
	separator     rune
	byteOrderMark bool
}

// A line is a row of the file that is not empty. A quoted cell can make it span lines of text.
type line struct {
	number int
	cells  []string // trimmed, and without the empty ones at the end
	width  int      // counts the empty cells at the end too
}

// cell returns the cell of a column, or "" if the line has no such column.
func (l line) cell(column int) string {
	if column < 0 || column >= len(l.cells) {
		return ""
	}
	return l.cells[column]
}

func (l line) filledCells() int {
	return count(l.cells, func(cell string) bool { return cell != "" })
}

func count[T any](items []T, matches func(T) bool) (n int) {
	for _, item := range items {
		if matches(item) {
			n++
		}
	}
	return n
}

func refuseSize() error {
	return refuse(0, "the file is too large: the limits are %d MiB and %d million cells: delete the columns that are not needed, or split it into several batches",
		MaxSize>>20, maxCells/1_000_000)
}

func refuseRowCount() error {
	return refuse(0, "the file has more than %d rows: split it, and pay each part as a batch of its own", MaxRows)
}

// readLines returns the lines of a file that are not empty.
func readLines(in io.Reader) ([]line, dialect, error) {
	raw, err := io.ReadAll(io.LimitReader(in, MaxSize+1))
	if err != nil {
		return nil, dialect{}, err
	}
	if len(raw) > MaxSize {
		return nil, dialect{}, refuseSize()
	}
	content, err := decode(raw)
	if err != nil {
		return nil, dialect{}, err
	}
	for _, separator := range separators {
		if strings.Count(content, string(separator)) > maxCells {
			return nil, dialect{}, refuseSize()
		}
	}

	d := dialect{separator: findSeparator(content), byteOrderMark: hasByteOrderMark(raw)}
	const most = maxTitles + MaxRows
	lines, problems := split(content, d.separator, most+1)
	if len(lines)+len(problems) > most {
		return nil, d, refuseRowCount()
	}
	if len(problems) > 0 {
		return nil, d, &Error{Problems: problems}
	}
	return lines, d, nil
}

// hasByteOrderMark reports whether a file that could be decoded begins with one.
func hasByteOrderMark(raw []byte) bool {
	first, _ := utf8.DecodeRune(raw)
	return first == '\ufeff' || first == utf8.RuneError // UTF-16's marks are not UTF-8.
}

// decode returns a file's text, with "\n" for every line end.
func decode(raw []byte) (string, error) {
	decoded, _, err := transform.Bytes(unicode.BOMOverride(transform.Nop), raw)
	if err != nil {
		return "", err
	}
	content := strings.ReplaceAll(string(decoded), "\r\n", "\n")
	content = strings.ReplaceAll(content, "\r", "\n")
	number := 0
	for s := range strings.Lines(content) {
		number++
		if !utf8.ValidString(s) || strings.Contains(s, "\x00") {
			return "", refuse(number, "it has a character that is not UTF-8 text: open the file in your spreadsheet, and save it as CSV UTF-8")
		}
	}
	return content, nil
}

// findSeparator returns the separator that sets the most addresses and column names apart.
// Counting separators would not do, since amounts and names have commas in them.
func findSeparator(content string) rune {
	best, bestScore := ',', 0
	for _, separator := range separators {
		sample, _ := split(content, separator, maxTitles)
		score := 0
		for _, l := range sample {
			if l.filledCells() < 2 {
				continue
			}
			score++
			if slices.ContainsFunc(l.cells, isAddressOrColumnName) {
				score += maxTitles
			}
		}
		if score > bestScore {
			best, bestScore = separator, score
		}
	}
	return best
}

func isAddressOrColumnName(cell string) bool {
	return isAddressLike(cell) || !strings.ContainsAny(cell, separators) && roleOf(cell).isRead()
}

// split returns the lines of content that are not empty, and the problems of
// those that cannot be split into cells. It stops when it has limit of them in all.
func split(content string, separator rune, limit int) (lines []line, problems []Problem) {
	lines = make([]line, 0, min(limit, strings.Count(content, "\n")+1))
	records := newCSVReader(content, separator)
	for len(lines)+len(problems) < limit {
		start := records.InputOffset()
		cells, err := records.Read()
		if errors.Is(err, io.EOF) {
			break
		}
		var number int
		if malformed, ok := errors.AsType[*csv.ParseError](err); ok {
			number = malformed.StartLine
		} else {
			number, _ = records.FieldPos(0)
		}
		if errors.Is(err, csv.ErrBareQuote) {
			// A mark inside a cell, as in Bob "B" Li, is only text. Reading the whole
			// file so would let a mark that is never closed hide the rows below it.
			lenient := newCSVReader(content[start:records.InputOffset()], separator)
			lenient.LazyQuotes = true
			cells, err = lenient.Read()
		}
		if err != nil || slices.ContainsFunc(cells, hidesRows) {
			problems = append(problems, problemf(number, `a quotation mark (") does not close where its cell ends, so other cells or rows would be read as part of that cell: remove the marks`))
			continue
		}
		if l := newLine(number, cells); len(l.cells) > 0 {
			lines = append(lines, l)
		}
	}
	return lines, problems
}

func newCSVReader(content string, separator rune) *csv.Reader {
	records := csv.NewReader(strings.NewReader(content))
	records.Comma = separator
	records.FieldsPerRecord = -1
	records.ReuseRecord = true
	records.TrimLeadingSpace = separator != '\t' // It would drop the tabs of empty cells.
	return records
}

func newLine(number int, cells []string) line {
	filled := 0
	for i := range cells {
		if cells[i] = text.Trim(cells[i]); cells[i] != "" {
			filled = i + 1
		}
	}
	return line{number: number, cells: slices.Clone(cells[:filled]), width: len(cells)}
}

// hidesRows reports whether a cell has several lines, of which one looks like a
// payment. Two stray quotation marks make such a cell of all that is between them.
func hidesRows(cell string) bool {
	if !strings.Contains(cell, "\n") {
		return false
	}
	for s := range strings.Lines(cell) {
		if strings.ContainsAny(s, separators) && holdsAddress(s) {
			return true
		}
	}
	return false
}
