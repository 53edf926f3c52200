package payoutfile

import (
	"cmp"
	"crypto/sha256"
	"encoding/hex"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/cause"
	"github.com/payonce/payonce/internal/text"
)

// The records that this file derives are stored at the providers and in journals.
// Changing how they are derived would pay people twice. A sequence id is
//
//	payoutfile-NAME:DIGEST-RANK
//
// DIGEST is the start of the SHA-256, in hex, of the recipient, a space and the
// asset, both spelt as in a [Row]. RANK counts from 1, for the smallest amount.

const (
	recordKind  = "payoutfile"
	nameEnd     = ":" // No name has it, so one batch's prefix never begins another's.
	digestBytes = 12
	// maxName leaves room for a rank of six digits in a sequence id of 100 bytes.
	maxName = 56
	// namePunctuation is what a name may have besides letters, digits, spaces and dashes.
	namePunctuation = "_.,/#&+()"
)

var sequenceID = regexp.MustCompile(`^payoutfile-([^:]+):[0-9a-f]{24}-[1-9][0-9]*$`)

// A Batch names one payout, such as "payroll-2026-05". A new name is a new payment of
// every row. Two Batch values are equal exactly if they are the same batch.
type Batch struct{ name string }

// ParseBatch returns the batch with that name. Letter case, Unicode forms, padding
// and invisible characters do not count, and a run of spaces or dashes is one dash:
// " May  2026" is "may-2026".
//
// A name has letters and digits of any script, and any of _ . , / # & + ( ).
// It is at most 56 bytes long. The error is a [payonce.ErrInvalid].
func ParseBatch(name string) (Batch, error) {
	folded := foldName(name)
	for _, c := range folded {
		if !isAllowedInName(c) {
			return Batch{}, cause.Invalidf("--batch %s: a name cannot have %q: use letters, digits and dashes", text.Quote(name), c)
		}
	}
	if !strings.ContainsFunc(folded, isLetterOrDigit) {
		return Batch{}, cause.Invalidf("--batch %s: give the payout a name, such as payroll-2026-05", text.Quote(name))
	}
	if len(folded) > maxName {
		return Batch{}, cause.Invalidf("--batch %s: it has %d bytes, and the limit is %d: shorten it", text.Quote(name), len(folded), maxName)
	}
	return Batch{folded}, nil
}

// foldName returns the one spelling that stands for all spellings of a name.
func foldName(name string) string {
	name = strings.Map(dropInvisible, name)
	name = cases.Fold().String(norm.NFKD.String(name))
	// Folding keeps Turkish ı and İ apart from i, though MAYIS is Mayıs in capitals.
	name = strings.ToLower(strings.ToUpper(name))
	name = dottedI.ReplaceAllString(name, "i")
	words := strings.FieldsFunc(norm.NFKC.String(name), isSpaceOrDash)
	return strings.Join(words, "-")
}

var dottedI = regexp.MustCompile("i\u0307+")

func dropInvisible(c rune) rune {
	if unicode.In(c, unicode.Cf, unicode.Variation_Selector, unicode.Other_Default_Ignorable_Code_Point) {
		return -1
	}
	return c
}

func isSpaceOrDash(c rune) bool { return unicode.In(c, unicode.White_Space, unicode.Dash) }

func isLetterOrDigit(c rune) bool { return unicode.IsLetter(c) || unicode.IsDigit(c) }

func isAllowedInName(c rune) bool {
	return unicode.In(c, unicode.Letter, unicode.Digit, unicode.Mark) || strings.ContainsRune(namePunctuation+"-", c)
}

// BatchOf returns the batch that a record belongs to, or false if it is no file's record.
func BatchOf(record payonce.Record) (Batch, bool) {
	match := sequenceID.FindStringSubmatch(record.SequenceID())
	if match == nil {
		return Batch{}, false
	}
	return Batch{match[1]}, true
}

// String returns the batch's name, as its records spell it.
func (b Batch) String() string { return b.name }

// Prefix returns what the sequence ids of this batch begin with, and those of no other batch.
func (b Batch) Prefix() string { return recordKind + "-" + b.name + nameEnd }

// identify gives each row of a group from groupByPayee its rank and its record.
func (b Batch) identify(rows []Row, group []int) {
	first := rows[group[0]]
	sum := sha256.Sum256([]byte(first.To + " " + first.Asset))
	start := b.name + nameEnd + hex.EncodeToString(sum[:digestBytes]) + "-"
	for n, i := range group {
		rows[i].Rank = n + 1
		rows[i].Record = payonce.Record{Kind: recordKind, ID: start + strconv.Itoa(rows[i].Rank)}
	}
}

// groupByPayee returns, for each recipient and asset, the indexes of its rows, with the smallest amount first.
func groupByPayee(rows []Row) [][]int {
	type payee struct{ to, asset string }
	groups := make([][]int, 0, len(rows))
	numbers := make(map[payee]int, len(rows))
	for i, row := range rows {
		n, seen := numbers[payee{row.To, row.Asset}]
		if !seen {
			n = len(groups)
			numbers[payee{row.To, row.Asset}] = n
			groups = append(groups, nil)
		}
		groups[n] = append(groups[n], i)
	}
	for _, group := range groups {
		// Rows with equal amounts are the same payment, so their order cannot matter.
		slices.SortFunc(group, func(a, b int) int { return cmp.Or(rows[a].Amount.Cmp(rows[b].Amount), cmp.Compare(a, b)) })
	}
	return groups
}
