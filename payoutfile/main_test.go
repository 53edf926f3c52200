package payoutfile_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/payoutfile"
)

const (
	alice = "3x9az88Dkbxa6tkKByxqEn7jBTJCJCD4dVvou49L24ET"
	bob   = "9jLkNAaW9E47LQMHvjohy2uAAyr1331bAxgJKFRU7wF6"
	usdc  = "EPjFWdd5AufqSSqeM2qN1xzybapC8G4wEGGkZwyTDt1v"
	tron  = "TWjJfAde78HHmKFPpXyQNnfyP1T5fwTzox"
	// These three are test vectors of EIP-55, BIP 173 and BIP 350.
	evm     = "0x5aAeb6053F3E94C9b9A09f33669435E7Ef1BeAed"
	segwit  = "bc1qw508d6qejxtdg4y5r3zarvary0c5xw7kv8f3t4"
	taproot = "bc1p0xlxvlhemja6c4dqv22uapctqupfhlxm9h8z3k2e72q4k9hcz7vqzk5jj0"
)

// addresses writes out the names that the tests' files use.
var addresses = strings.NewReplacer("ALICE", alice, "BOB", bob, "EVM", evm, "TRON", tron)

// An option changes the tests' usual options, which are batch "may", on Knot, in USDC.
type option func(*payoutfile.Options)

func asset(name string) option   { return func(o *payoutfile.Options) { o.Asset = name } }
func batch(name string) option   { return func(o *payoutfile.Options) { o.Batch = name } }
func columns(list string) option { return func(o *payoutfile.Options) { o.Columns = list } }

func finrock(asset string) option {
	return func(o *payoutfile.Options) { o.Provider, o.Asset = payoutfile.Finrock, asset }
}

func allowDuplicates(o *payoutfile.Options) { o.AllowDuplicates = true }
func noTagNeeded(o *payoutfile.Options)     { o.NoTagNeeded = true }

func options(changes ...option) payoutfile.Options {
	o := payoutfile.Options{Batch: "may", Provider: payoutfile.Knot, Asset: "USDC"}
	for _, change := range changes {
		if change != nil {
			change(&o)
		}
	}
	return o
}

func read(content string, changes ...option) (*payoutfile.File, error) {
	return payoutfile.Read(strings.NewReader(addresses.Replace(content)), options(changes...))
}

func mustRead(t testing.TB, content string, changes ...option) *payoutfile.File {
	t.Helper()
	file, err := read(content, changes...)
	if err != nil {
		t.Fatalf("%q: %v", content, err)
	}
	return file
}

// payments returns what a file would pay, and under which records, in no order of its own.
func payments(file *payoutfile.File) []string {
	var list []string
	for _, row := range file.Rows {
		list = append(list, fmt.Sprint(row.Record.SequenceID(), " ", row.To, " ", row.Asset, " ", row.Amount))
	}
	slices.Sort(list)
	return list
}

func wantSamePayments(t testing.TB, got, want *payoutfile.File) {
	t.Helper()
	if !slices.Equal(payments(got), payments(want)) {
		t.Errorf("it pays\n%s\nwant\n%s", strings.Join(payments(got), "\n"), strings.Join(payments(want), "\n"))
	}
}

// problemsOf returns the problems of a file that must have been refused.
func problemsOf(t *testing.T, file *payoutfile.File, err error) []payoutfile.Problem {
	t.Helper()
	refusal, ok := errors.AsType[*payoutfile.Error](err)
	if !ok || file != nil || !errors.Is(err, payonce.ErrInvalid) {
		t.Fatalf("got %v and error %v, want only a refusal", file, err)
	}
	return refusal.Problems
}

// wantProblem checks that a file has one problem, on line, which says each of phrases.
func wantProblem(t *testing.T, content string, change option, line int, phrases ...string) {
	t.Helper()
	file, err := read(content, change)
	problems := problemsOf(t, file, err)
	if len(problems) != 1 || problems[0].Line != line {
		t.Fatalf("want one problem, on line %d, and %v", line, err)
	}
	for _, phrase := range phrases {
		if !strings.Contains(problems[0].Text, phrase) {
			t.Errorf("%q lacks %q", problems[0].Text, phrase)
		}
	}
}
