package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/google/uuid"
	"github.com/shopspring/decimal"
	"github.com/spf13/cobra"

	"github.com/payonce/payonce"
	"github.com/payonce/payonce/internal/amount"
	"github.com/payonce/payonce/internal/knot"
	"github.com/payonce/payonce/internal/providers"
	"github.com/payonce/payonce/internal/solana"
	"github.com/payonce/payonce/internal/text"
	"github.com/payonce/payonce/payoutfile"
)

// This file has what cancel and import need for a record that the journal may lack.

// A payment is what a record's job asks for. It is zero for a record that is no transfer or transaction.
type payment struct {
	to, asset string
	amount    decimal.Decimal
}

func paymentOf(e *payonce.Entry) payment { return payment{e.Recipient, e.Asset, e.Amount} }

// addFlags gives cmd the flags that describe a payment.
func (p *payment) addFlags(cmd *cobra.Command) {
	cmd.Flags().StringVar(&p.to, "to", "", "the recipient's `address`, if the journal lacks the record")
	cmd.Flags().Var((*tokens)(&p.amount), "amount", "with --to, the amount in whole tokens, such as 25.50")
	cmd.Flags().StringVar(&p.asset, "asset", "", "with --to, the `asset`, such as USDC")
	cmd.MarkFlagsRequiredTogether("to", "amount", "asset")
}

func (p payment) isGiven() bool { return !p.amount.IsZero() }

// check refuses a payment that no job can have sent. Cancel would take it at its word, and look for no payment.
func (p payment) check(provider string) error {
	if lacksValue(p.to) || lacksValue(p.asset) {
		return exitf(exitUsage, "--to and --asset each need a value")
	}
	if provider != providers.Knot {
		return nil
	}
	if !solana.IsAddress(text.Trim(p.to)) {
		return exitf(exitUsage, "--to %s: it is not a Solana address", text.Quote(hidePassword(p.to)))
	}
	if mint, err := knot.CanonicalMint("--asset", p.asset); err != nil || knot.IsUnlisted(mint) {
		return exitf(exitUsage, "--asset %s: write a symbol that Knot lists, such as USDC or SOL, or the mint's address", text.Quote(hidePassword(p.asset)))
	}
	return nil
}

func (p payment) String() string {
	return fmt.Sprintf("%s %s to %s", amount.FormatCents(p.amount), knot.SymbolOf(p.asset), p.to)
}

func (p payment) transfer(record payonce.Record) payonce.TransferRequest {
	return payonce.TransferRequest{Record: record, To: p.to, Amount: p.amount, Mint: p.asset}
}

func (p payment) transaction(record payonce.Record) payonce.TransactionRequest {
	return payonce.TransactionRequest{Record: record, Destination: p.to, Amount: p.amount, Asset: p.asset}
}

// tokens is a flag that takes a positive amount.
type tokens decimal.Decimal

var plainNumber = regexp.MustCompile(`^\d*\.?\d+$`)

func (t *tokens) Set(typed string) error {
	if typed = text.Trim(typed); !plainNumber.MatchString(typed) {
		return errors.New("want a number with no mark but a decimal point, such as 1250.50")
	}
	value, parseErr := decimal.NewFromString(typed)
	_, err := amount.Check("amount", value)
	*t = tokens(value)
	return cmp.Or(parseErr, err)
}

func (*tokens) String() string { return "" }

func (*tokens) Type() string { return "number" }

var kindAndID = regexp.MustCompile(`^([A-Za-z]\w*)-(\S.*)$`)

// findOrName returns the record that was typed, with its entry, or with nil if the journal lacks it.
func findOrName(ctx context.Context, j journal, typed string) (payonce.Record, *payonce.Entry, error) {
	entry, err := find(ctx, j, typed)
	if err == nil {
		return entry.Record, entry, nil
	}
	// A new record needs its own id. A signature or a link would give a record that no job has.
	typed = text.Trim(typed)
	reference, linked := referenceIn(typed)
	isReference := linked || solana.IsSignature(reference) || strings.Contains(typed, "://")
	if codeOf(err) != exitNotFound || isReference {
		return payonce.Record{}, nil, err
	}
	// A file's record in another letter case would be a new record, and the row's own could still be paid.
	if lower := strings.ToLower(typed); lower != typed {
		if _, ofFile := payoutfile.BatchOf(payonce.Record{ID: lower}); ofFile {
			return payonce.Record{}, nil, exitf(exitUsage, "a file's record is in lower case: write %s", shellQuote(lower))
		}
	}
	if m := kindAndID.FindStringSubmatch(typed); m != nil && uuid.Validate(typed) != nil {
		return payonce.Record{Kind: m[1], ID: m[2]}, nil, nil
	}
	return payonce.Record{ID: typed}, nil, nil
}
