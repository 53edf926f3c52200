package payoutfile

import (
	"regexp"
	"slices"
	"strings"
	"unicode"

	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// A role is what a column is for. A report's header spells it so.
type role string

const (
	roleNone    role = ""
	roleTo      role = "to"
	roleAmount  role = "amount"
	roleAsset   role = "asset"
	roleSkipped role = "skipped" // by Options.Columns
	roleNetwork role = "network" // It must agree with the asset.
	roleTag     role = "tag"     // It is a tag, a memo or a lockup, and must be empty.
	roleResult  role = "result"  // It is one of a report's own columns.
)

// isRead reports whether a payment is made of the column's cells.
func (r role) isRead() bool { return r == roleTo || r == roleAmount || r == roleAsset }

// usualNames are in lower case, without spaces and punctuation.
var usualNames = map[role][]string{
	roleTo: strings.Fields(`to recipient receiver address wallet destination pubkey publickey toaddress walletaddress
		recipientaddress receiveraddress destinationaddress payoutaddress recipientwallet`),
	roleAmount: strings.Fields(`amount value payamount payoutamount paymentamount netamount tokenamount amountdue amounttopay`),
	roleAsset:  strings.Fields(`asset currency token coin mint symbol paycurrency tokenaddress tokenmint tokensymbol mintaddress`),
}

var (
	// remark matches the end of a name such as "Amount (USDC)".
	remark  = regexp.MustCompile(`\(([^()]*)\)$`)
	tagName = regexp.MustCompile(`memo|lock ?up|\btags?\b|(dest|destination|address)tag`)
	// networkName matches a name without its spaces, such as "Payout chain" or "Network name".
	networkName = regexp.MustCompile(`(network|chain)(name|id|type|code)?$`)
)

// roleOf returns the role that a column's name gives it.
func roleOf(name string) role {
	name = strings.ToLower(name)
	bare, note := cutRemark(name)
	if stated := role(note); stated.isRead() || stated == roleSkipped {
		return stated
	}
	if tagName.MatchString(strings.Join(words(name), " ")) {
		return roleTag
	}
	key := strings.Join(words(bare), "")
	for r, names := range usualNames {
		if slices.Contains(names, key) {
			return r
		}
	}
	if networkName.MatchString(key) {
		return roleNetwork
	}
	return roleNone
}

// cutRemark splits a name into what is before its last brackets, and what is in them.
func cutRemark(name string) (bare, note string) {
	match := remark.FindStringSubmatch(name)
	if match == nil {
		return name, ""
	}
	return strings.TrimSuffix(name, match[0]), match[1]
}

// words returns the runs of letters and digits in s.
func words(s string) []string {
	return strings.FieldsFunc(s, func(c rune) bool { return !isLetterOrDigit(c) })
}

// parseColumns returns the roles that Options.Columns lists, or nil if it is empty.
func parseColumns(list string) ([]role, error) {
	if text.Trim(list) == "" {
		return nil, nil
	}
	var roles []role
	for word := range strings.SplitSeq(list, ",") {
		switch r := role(strings.ToLower(text.Trim(word))); {
		case r == "-":
			roles = append(roles, roleSkipped)
		case !r.isRead():
			return nil, cause.Invalidf("--columns %s: %s is not a column: %s", text.Quote(list), text.Quote(word), howToList)
		case slices.Contains(roles, r):
			return nil, cause.Invalidf("--columns %s: it lists %s twice: %s", text.Quote(list), r, howToList)
		default:
			roles = append(roles, r)
		}
	}
	if !slices.Contains(roles, roleTo) || !slices.Contains(roles, roleAmount) {
		return nil, cause.Invalidf("--columns %s: it needs both to and amount: %s", text.Quote(list), howToList)
	}
	return roles, nil
}

const howToList = "after --columns=, list each column in order as to, amount, asset, or - to skip it, with commas between"

// A header is what a file has above its payments.
type header struct {
	line        // the columns' names. It has no cells if the file has none
	known  bool // It has a usual name for the recipient or the amount.
	titles []line
}

// findHeader splits a file into its header and the lines that must be payments.
func findHeader(lines []line) (header, []line) {
	top := lines[:min(len(lines), maxTitles)]
	known := slices.IndexFunc(top, func(l line) bool { return usualNamesIn(l) == 2 })
	if known < 0 {
		known = slices.IndexFunc(top, func(l line) bool { return usualNamesIn(l) == 1 })
	}
	if known >= 0 {
		return header{line: lines[known], known: true, titles: lines[:known]}, lines[known+1:]
	}
	if len(lines) == 0 || hasDigits(lines[0]) || lineHoldsAddress(lines[0]) {
		return header{}, lines
	}
	if lines[0].filledCells() == 1 {
		return header{titles: lines[:1]}, lines[1:]
	}
	// The names are not the usual ones, but one may still be that of an asset or a memo.
	return header{line: lines[0]}, lines[1:]
}

// usualNamesIn counts which of the recipient and the amount a line names. A
// line that may be a payment, a total or a title names neither.
func usualNamesIn(l line) int {
	if l.filledCells() < 2 || lineHoldsAddress(l) {
		return 0
	}
	named := count([]role{roleTo, roleAmount}, func(r role) bool {
		return slices.ContainsFunc(l.cells, func(name string) bool { return roleOf(name) == r })
	})
	if named == 1 && slices.ContainsFunc(l.cells, isNumberLike) {
		return 0
	}
	return named
}

// looksLikeHeader reports whether a line has several cells, and nothing that a payment has.
func looksLikeHeader(l line) bool {
	return l.filledCells() >= 2 && !lineHoldsAddress(l) && !slices.ContainsFunc(l.cells, isNumberLike)
}

func hasDigits(l line) bool {
	return slices.ContainsFunc(l.cells, func(cell string) bool { return strings.ContainsFunc(cell, unicode.IsDigit) })
}

func lineHoldsAddress(l line) bool { return slices.ContainsFunc(l.cells, holdsAddress) }
