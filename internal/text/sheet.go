package text

import "regexp"

// Mark makes a spreadsheet keep the cell that it begins as text.
const Mark = "'"

var (
	// formula matches where a formula can begin: at the start of a cell, and after any
	// separator or line end in it, since a spreadsheet may split the file at another separator.
	formula = regexp.MustCompile(`(^|[,;\t\n])("*[-+=@－＋＝＠])`)
	// negativeNumber matches the cells that begin like a formula, and are none.
	negativeNumber = regexp.MustCompile(`^-\d+([.,]\d+)?$`)
)

// KeepAsText puts an apostrophe before every formula in the cells of a CSV file.
func KeepAsText(cells []string) []string {
	for i, cell := range cells {
		if formula.MatchString(cell) && !negativeNumber.MatchString(cell) {
			cells[i] = formula.ReplaceAllString(cell, "${1}"+Mark+"${2}")
		}
	}
	return cells
}
